//! Follows tasks across daemon restarts, and says on stderr how they get on.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use wstack_protocol::methods::{DaemonEvent, ListTasks, SubscribeToDaemon, WaitForTasks};
use wstack_protocol::{ErrorKind, Home, Result, TaskInfo};

use crate::connection::Connection;
use crate::output::{self, BOLD, Stream};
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
    /// One of them has a session.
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
            for task in &news {
                self.mention(task);
            }
            if until == Until::Started && news.iter().any(|task| task.worktree.is_some()) {
                return Ok(news);
            }
            let event = tokio::select! {
                biased;
                event = events.next() => event,
                tasks = &mut settled => return tasks,
            };
            news = match event {
                Some(Ok(DaemonEvent::TaskState { task })) => vec![*task],
                // A session without a worktree has no `task.state`.
                Some(Ok(DaemonEvent::SessionState { session, .. }))
                    if session.branch.is_none() && self.ids.contains(&session.id) =>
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
        if task.is_settled() {
            self.said.remove(&task.session_id);
            return;
        }
        let situation = tasks::situation(task);
        let text = match &task.request {
            Some(request) => request.request_id.clone(),
            None => situation.text(),
        };
        if self.said.insert(task.session_id.clone(), text.clone()) == Some(text) {
            return;
        }
        let name = Line::of(BOLD, format!("{}: ", task.name));
        let Some(request) = &task.request else {
            Stream::Err.styled(&name.then(&situation));
            return;
        };
        Stream::Err.styled(&name.and(output::YELLOW, "needs approval"));
        printer::print_request(request);
        printer::print_how_to_answer(&tasks::argument(task), request);
    }
}

/// Prints on stdout how a task has ended. Its notes, and what to do about it, go to stderr.
pub fn print_end(task: &TaskInfo) {
    let name = Line::of(BOLD, format!("{}: ", task.name));
    Stream::Out.styled(&name.then(&tasks::situation(task)));
    if let Some(detail) = &task.detail {
        for line in detail.message.trim().lines().skip(1) {
            Stream::Err.line(output::DIM, format!("  {line}"));
        }
    }
    print_advice(task);
}

/// Prints a task's notes, and what to do about it if it has not ended well.
pub fn print_advice(task: &TaskInfo) {
    for note in &task.notes {
        Stream::Err.line(output::YELLOW, format!("  {note}"));
    }
    if let Some(hint) = task.detail.as_ref().and_then(|detail| detail.hint.as_ref()) {
        output::note(format!("  {hint}"));
    }
    let commands = tasks::next_commands(task, &tasks::argument(task));
    if !commands.is_empty() {
        Stream::Err.line(output::CYAN, format!("  {}", commands.join(" · ")));
    }
}
