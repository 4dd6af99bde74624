//! Follows tasks across daemon restarts, and says on stderr how they get on.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use wstack_protocol::methods::{
    DaemonEvent, GetSession, ListTasks, SubscribeToDaemon, WaitForTasks,
};
use wstack_protocol::{Error, ErrorKind, Home, Result, TaskInfo, TaskReason, TaskState};

use crate::connection::Connection;
use crate::output::{self, BOLD, CYAN, GREEN, RED, Stream, YELLOW};
use crate::ui::Line;
use crate::{launch, printer, progress, tasks};

/// How many daemons in a row may go away without having answered.
const MAX_RECONNECTIONS: u32 = 20;
const RECONNECTION_PAUSE: Duration = Duration::from_millis(100);

/// Some tasks that a command waits for.
pub struct Watch<'a> {
    home: &'a Home,
    cwd: PathBuf,
    /// The tasks' ids. A name may pass to another task while the command waits.
    ids: Vec<String>,
    /// By id, what was last said of each task.
    said: HashMap<String, String>,
    reconnections: u32,
}

/// When a [`Watch`] ends, if the tasks have not come to rest before.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// Only then.
    Settled,
    /// One of them has a running turn.
    Started,
}

impl<'a> Watch<'a> {
    /// Returns a watch over these tasks.
    pub fn new(home: &'a Home, cwd: PathBuf, tasks: &[TaskInfo]) -> Self {
        Self {
            home,
            cwd,
            ids: tasks.iter().map(|task| task.session_id.clone()).collect(),
            said: HashMap::new(),
            reconnections: 0,
        }
    }

    /// Waits, and returns the tasks as they then are. `doing` is what the spinner says.
    pub async fn run(mut self, until: Until, doing: &str) -> Result<Vec<TaskInfo>> {
        let watching = async {
            loop {
                let connection = launch::connect(self.home).await?;
                match self.follow(&connection, until).await {
                    Err(error)
                        if error.kind == ErrorKind::Unavailable
                            && self.reconnections < MAX_RECONNECTIONS =>
                    {
                        self.reconnections += 1;
                        tokio::time::sleep(RECONNECTION_PAUSE).await;
                    }
                    outcome => return outcome,
                }
            }
        };
        progress::during(doing, watching).await
    }

    async fn follow(&mut self, connection: &Connection, until: Until) -> Result<Vec<TaskInfo>> {
        let mut events = connection.subscribe(SubscribeToDaemon {}).await?;
        let list = ListTasks {
            cwd: self.cwd.clone(),
            names: self.ids.clone(),
            all: false,
        };
        let wait = WaitForTasks {
            cwd: self.cwd.clone(),
            names: self.ids.clone(),
        };
        let mut settled = std::pin::pin!(connection.call(wait));
        let mut news = connection.call(list.clone()).await?;
        self.reconnections = 0;
        loop {
            if until == Until::Started && has_turn(&news, connection).await {
                return Ok(news);
            }
            for task in &news {
                self.mention(task);
            }
            let event = tokio::select! {
                biased;
                event = events.next() => event,
                tasks = &mut settled => return tasks,
            };
            news = match event {
                Some(Ok(DaemonEvent::TaskState { task })) => vec![*task],
                // No `task.state` comes for a session without a worktree, nor for a turn's start.
                Some(Ok(DaemonEvent::SessionState { session, .. }))
                    if self.ids.contains(&session.id)
                        && (session.branch.is_none() || until == Until::Started) =>
                {
                    connection.call(list.clone()).await?
                }
                Some(_) => Vec::new(),
                None => {
                    events = connection.subscribe(SubscribeToDaemon {}).await?;
                    connection.call(list.clone()).await?
                }
            };
            news.retain(|task| self.ids.contains(&task.session_id));
        }
    }

    /// Says what a task does or waits for, if that is new. Its end is for the command to report.
    fn mention(&mut self, task: &TaskInfo) {
        let only_works =
            task.state == TaskState::Running && task.reason.is_none() && task.detail.is_none();
        if task.is_settled() || only_works {
            self.said.remove(&task.session_id);
            return;
        }
        let situation = tasks::situation(task);
        let text = match &task.request {
            Some(request) => request.request_id.clone(),
            // What an agent does at this moment is no news.
            None => match &task.detail {
                Some(detail) => detail.message.clone(),
                None => situation.text(),
            },
        };
        if self.said.insert(task.session_id.clone(), text.clone()) == Some(text) {
            return;
        }
        let name = Line::of(BOLD, format!("{}: ", task.name));
        let Some(request) = &task.request else {
            Stream::Err.styled(&name.then(&situation));
            return;
        };
        Stream::Err.styled(&name.and(YELLOW, "needs approval"));
        printer::print_request(request);
        printer::print_how_to_answer(&task.session_id, request);
    }
}

async fn has_turn(tasks: &[TaskInfo], connection: &Connection) -> bool {
    for task in tasks {
        let get = GetSession {
            session_id: task.session_id.clone(),
            cwd: None,
        };
        let session = connection.call(get).await;
        if session.is_ok_and(|session| session.status.is_active()) {
            return true;
        }
    }
    false
}

/// Prints a line on stdout that says how a task has ended.
pub fn print_end(task: &TaskInfo) {
    let end = match (task.state, task.reason) {
        (TaskState::Ready, _) if tasks::has_work(task) => {
            Line::listed([Line::of(GREEN, "ready"), tasks::situation(task)])
        }
        (_, Some(TaskReason::LandingHeld)) => Line::of(YELLOW, "held"),
        (TaskState::Failed, _) => Line::of(RED, "failed"),
        (state, _) if problem(task).is_some() => Line::of(YELLOW, state.as_str()),
        _ => tasks::situation(task),
    };
    Stream::Out.styled(&Line::of(BOLD, format!("{}: ", task.name)).then(&end));
}

/// Prints on stderr why a task gets no further, its notes, and what to do about it.
pub fn explain(task: &TaskInfo) {
    if let Some(problem) = problem(task) {
        let mut error = problem.clone();
        error.message = format!("{}: {}", task.name, problem.message);
        error.hint = tasks::advice(task).map(String::from);
        output::error(&error);
    }
    for note in &task.notes {
        Stream::Err.line(YELLOW, format!("  {note}"));
    }
    let commands = tasks::next_commands(task, &tasks::argument(task));
    if !commands.is_empty() && task.state != TaskState::Ready {
        Stream::Err.line(CYAN, format!("  {}", commands.join(" · ")));
    }
}

/// Returns what has gone wrong for a task that has come to rest. A question is no fault.
fn problem(task: &TaskInfo) -> Option<&Error> {
    let detail = task.detail.as_ref();
    detail.filter(|_| task.reason != Some(TaskReason::Question))
}
