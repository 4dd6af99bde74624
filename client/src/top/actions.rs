//! The requests that `top` sends for a key, while the screen goes on.

use std::path::PathBuf;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use wstack_protocol::methods::{
    CancelTurn, DiffTask, FindTestCommand, LandTasks, Method, Respond, StopBackgroundJob, TellTask,
    Variables,
};
use wstack_protocol::{Decision, PermissionRequest, TaskInfo};

use super::question::Question;
use super::review::Review;
use crate::link::Link;
use crate::output::{BOLD, RED};
use crate::tasks;
use crate::ui::Line;

/// The requests that are under way.
pub struct Actions {
    link: Link,
    /// This process's environment, whose keys a session may need after a restart.
    env: Variables,
    running: FuturesUnordered<LocalBoxFuture<'static, Outcome>>,
}

/// What a request comes to on the screen.
pub enum Outcome {
    Message(Line),
    Review(Review),
    Question(Question),
}

impl Actions {
    /// Returns an empty set, whose requests go over `link`.
    pub fn new(link: Link, env: Variables) -> Self {
        Self {
            link,
            env,
            running: FuturesUnordered::new(),
        }
    }

    /// Waits until a request has been answered. Returns `None` at once if none is under way.
    pub async fn next(&mut self) -> Option<Outcome> {
        self.running.next().await
    }

    /// Answers a session's request for approval.
    pub fn respond(&self, session_id: &str, request: &PermissionRequest, decision: Decision) {
        let verb = match decision {
            Decision::Deny => "Refused",
            _ => "Allowed",
        };
        let done = format!("{verb} {}.", request.tool);
        let answer = Respond {
            session_id: session_id.into(),
            request_id: Some(request.request_id.clone()),
            decision,
            reason: None,
        };
        self.send(answer, move |_| message(&done));
    }

    /// Cancels a session's turns.
    pub fn cancel(&self, session_id: String) {
        let cancel = CancelTurn {
            session_id,
            turn_id: None,
        };
        self.send(cancel, |_| message("Cancelled."));
    }

    /// Stops one of a session's background jobs.
    pub fn stop_job(&self, session_id: String, id: u32) {
        let stop = StopBackgroundJob { session_id, id };
        self.send(stop, move |_| message(&format!("Stopped job {id}.")));
    }

    /// Fetches a task's diff.
    pub fn review(&self, task: &TaskInfo) {
        let name = task.name.clone();
        let request = DiffTask {
            cwd: task.project.clone(),
            name: task.session_id.clone(),
            stat: false,
        };
        self.send(request, move |diff| {
            if diff.files.is_empty() {
                return message(&format!("{name} has changed nothing."));
            }
            Outcome::Review(Review::new(name, &diff))
        });
    }

    /// Sends a text to a session.
    pub fn tell(&self, session_id: String, project: PathBuf, text: &str) {
        let request = TellTask {
            cwd: project,
            name: session_id,
            text: text.into(),
            env: self.env.clone(),
        };
        self.send(request, |told| message(&tasks::delivery(&told)));
    }

    /// Looks for a check to offer for a task that has none, and then asks whether to land it.
    pub fn offer_check(&self, task: &TaskInfo) {
        let cwd = task.project.clone();
        let task = Box::new(task.clone());
        self.send(FindTestCommand { cwd }, move |found| {
            let offer = found.command;
            Outcome::Question(Question::Land { task, offer })
        });
    }

    /// Puts a task in the queue for its branch.
    pub fn land(&self, task: &TaskInfo, verify: Option<String>) {
        let done = format!("{} is in the queue for its branch.", task.name);
        let request = LandTasks {
            cwd: task.project.clone(),
            names: vec![task.session_id.clone()],
            verify,
            env: self.env.clone(),
            ..LandTasks::default()
        };
        self.send(request, move |_| message(&done));
    }

    /// Sends a request. Its outcome is what `then` makes of the result, or else the error.
    fn send<M: Method>(&self, request: M, then: impl FnOnce(M::Result) -> Outcome + 'static) {
        let link = self.link.clone();
        let sending = async move {
            match link.call_if_running(request).await {
                Ok(result) => then(result),
                Err(error) => Outcome::Message(Line::of(RED, error.message)),
            }
        };
        self.running.push(sending.boxed_local());
    }
}

fn message(text: &str) -> Outcome {
    Outcome::Message(Line::of(BOLD, text))
}
