//! What every command is given: the way to the daemon, and the way to report.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use serde::Serialize;
use wstack_protocol::methods::{FileChanged, GetConfig, GetSession, ListTasks, Method, Variables};
use wstack_protocol::{Error, ErrorKind, Home, Result, SessionSummary, TaskInfo};

use super::news;
use crate::connection::Connection;
use crate::printer::{Mode, Printer};
use crate::{launch, output, tasks};

/// The surroundings of one command.
pub struct Context {
    pub home: Home,
    /// Whether `--json` was given.
    pub json: bool,
    has_connected: Cell<bool>,
    /// The ids of the sessions that the command shows or acts on.
    shown: RefCell<Vec<String>>,
}

/// What a name stands for.
pub enum Found {
    Session(Box<SessionSummary>),
    /// A task, which gets its session when it starts.
    Unstarted(Box<TaskInfo>),
}

impl Found {
    /// Returns the session, or an error that says what the task waits for.
    pub fn into_session(self) -> Result<SessionSummary> {
        let task = match self {
            Self::Session(session) => return Ok(*session),
            Self::Unstarted(task) => task,
        };
        let name = tasks::argument(&task);
        let situation = tasks::situation(&task).text();
        let message = format!("the task `{}` has not started: {situation}", task.name);
        Err(Error::conflict(message).hint(format!(
            "`wstack tell {name} \"…\"` adds to its prompt, and `wstack drop {name}` removes it"
        )))
    }
}

impl Context {
    /// Returns the context of a command that has done nothing yet.
    pub fn new(home: Home, json: bool) -> Self {
        Self {
            home,
            json,
            has_connected: Cell::default(),
            shown: RefCell::default(),
        }
    }

    /// Connects to the daemon, which it starts if need be, and mentions jobs that have failed.
    pub async fn connect(&self) -> Result<Connection> {
        let connection = self.connect_quietly().await?;
        news::mention(&connection, self).await;
        Ok(connection)
    }

    /// Connects to the daemon, for a command that mentions the news itself.
    pub async fn connect_quietly(&self) -> Result<Connection> {
        let connection = launch::connect(&self.home).await?;
        self.has_connected.set(true);
        Ok(connection)
    }

    /// Returns whether the command has used the daemon.
    pub fn has_connected(&self) -> bool {
        self.has_connected.get()
    }

    /// Notes that the command shows a session, so that no news of it is printed as well.
    pub fn note_shown(&self, session_id: &str) {
        self.shown.borrow_mut().push(session_id.into());
    }

    /// Does as [`Self::note_shown`] for each of these tasks.
    pub fn note_tasks_shown(&self, tasks: &[TaskInfo]) {
        for task in tasks {
            self.note_shown(&task.session_id);
        }
    }

    /// Returns the ids of the sessions that the command has shown.
    pub fn shown(&self) -> Vec<String> {
        self.shown.borrow().clone()
    }

    /// Connects and calls one method, for a command that needs no more.
    pub async fn call<M: Method>(&self, params: M) -> Result<M::Result> {
        self.connect().await?.call(params).await
    }

    /// Returns the current directory.
    pub fn cwd(&self) -> Result<PathBuf> {
        std::env::current_dir().map_err(|cause| {
            Error::io("find the current directory", cause).hint("`cd` to one that exists")
        })
    }

    /// Returns the environment, without the variables that JSON cannot hold for not being Unicode.
    pub fn env(&self) -> Variables {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// Connects, and finds the session with this id, start of an id, or name.
    pub async fn session(&self, reference: &str) -> Result<(Connection, SessionSummary)> {
        let connection = self.connect().await?;
        let session = self.find(reference, &connection).await?.into_session()?;
        Ok((connection, session))
    }

    /// Finds the session, or the task that has none yet, with this id, start of an id, or name.
    pub async fn find(&self, reference: &str, connection: &Connection) -> Result<Found> {
        let get = |reference: &str| GetSession {
            session_id: reference.into(),
            cwd: self.cwd().ok(),
        };
        let session = connection.call(get(reference)).await;
        // A queued task may have taken over the name of a session that has ended.
        let is_certain = session
            .as_ref()
            .is_ok_and(|session| session.id == reference || session.status.is_active());
        if !is_certain
            && let Some(task) = self.task(reference, connection).await
            && task.is_task
            && let Err(error) = connection.call(get(&task.session_id)).await
            && error.kind == ErrorKind::NotFound
        {
            return Ok(Found::Unstarted(task.into()));
        }
        let session = session?;
        self.note_shown(&session.id);
        Ok(Found::Session(session.into()))
    }

    /// Returns the tasks or sessions with these ids, starts of ids, or names. Without any, it
    /// returns those that `wstack status` shows.
    pub async fn tasks(&self, names: &[String], connection: &Connection) -> Result<Vec<TaskInfo>> {
        let list = ListTasks {
            cwd: self.cwd()?,
            names: names.to_vec(),
            all: false,
        };
        let tasks = connection.call(list).await?;
        if !names.is_empty() {
            self.note_tasks_shown(&tasks);
        }
        Ok(tasks)
    }

    /// Returns what is known of a session as a task, for commands that can do without that.
    pub async fn task(&self, reference: &str, connection: &Connection) -> Option<TaskInfo> {
        self.tasks(&[reference.into()], connection)
            .await
            .ok()?
            .pop()
    }

    /// Prints the config's warnings, for commands that would otherwise act on a typo in silence.
    pub async fn warn_about_config(&self, connection: &Connection) -> Result<()> {
        let config = connection.call(GetConfig { cwd: self.cwd()? }).await?;
        output::warnings(&config.warnings);
        Ok(())
    }

    /// Returns a printer of JSON events, or else one in the mode `for_people`.
    pub fn printer(&self, for_people: Mode) -> Printer {
        Printer::new(if self.json { Mode::Json } else { for_people })
    }

    /// Prints `value` as JSON, or else as `for_people` does.
    pub fn report<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T)) -> Result<()> {
        if self.json {
            return output::json(value);
        }
        for_people(value);
        Ok(())
    }

    /// Reports that `what` has been done in a config file.
    pub fn report_change(&self, change: &FileChanged, what: &str) -> Result<()> {
        output::warnings(&change.warnings);
        self.report(change, |change| {
            output::note(format!("{what} in {}.", change.file.display()));
        })
    }
}
