//! What every command is given: the way to the daemon, and the way to report.

use std::path::PathBuf;

use serde::Serialize;
use wstack_protocol::methods::{FileChanged, GetConfig, GetSession, Method, Variables};
use wstack_protocol::{Error, Home, Result, SessionSummary};

use super::job_news;
use crate::connection::Connection;
use crate::printer::{Mode, Printer};
use crate::{launch, output};

/// The surroundings of one command.
pub struct Context {
    pub home: Home,
    /// Whether `--json` was given.
    pub json: bool,
}

impl Context {
    /// Connects to the daemon, which it starts if need be, and mentions jobs that have failed.
    pub async fn connect(&self) -> Result<Connection> {
        let connection = launch::connect(&self.home).await?;
        job_news::mention(&connection, self).await;
        Ok(connection)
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
        let get = GetSession {
            session_id: reference.into(),
            cwd: self.cwd().ok(),
        };
        let session = connection.call(get).await?;
        Ok((connection, session))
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
