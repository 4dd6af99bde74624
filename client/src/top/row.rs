//! One row of the table: a session, a task, or both.

use std::cmp::Reverse;

use wstack_protocol::methods::Activity;
use wstack_protocol::text::headline;
use wstack_protocol::{SessionSummary, Status, TaskInfo, TaskReason, TaskState, Timestamp};

use crate::output::{self, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::tasks;
use crate::ui::{Line, parts};

const QUOTED_CHARS: usize = 200;

/// What `top` knows of one session or task.
#[derive(Clone)]
pub struct Row {
    /// For a task that has not started, this only has its name, its title and its project.
    pub activity: Activity,
    /// Set for a task, and for another session that has or had a worktree.
    pub task: Option<TaskInfo>,
}

/// The parts of the table, from top to bottom.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Waiting,
    Failed,
    Ready,
    Busy,
    Queued,
    AtRest,
}

impl Row {
    /// Returns the row of a task that has no session.
    pub fn of_task(task: TaskInfo) -> Self {
        let session = SessionSummary {
            id: task.session_id.clone(),
            name: Some(task.name.clone()),
            title: task.title.clone(),
            project: task.project.clone(),
            created_at: task.updated_at,
            updated_at: task.updated_at,
            ..SessionSummary::default()
        };
        Self {
            activity: Activity {
                session,
                ..Activity::default()
            },
            task: Some(task),
        }
    }

    /// Returns the session's id.
    pub fn id(&self) -> &str {
        &self.activity.session.id
    }

    /// Returns whether there is a session, which a task gets when it starts.
    pub fn has_session(&self) -> bool {
        self.activity.session.last_seq > 0
    }

    /// Returns the task, if it has work to review.
    pub fn work(&self) -> Option<&TaskInfo> {
        self.task.as_ref().filter(|task| tasks::has_work(task))
    }

    /// Returns the task, if its work is ready to land or its landing is held.
    pub fn landable(&self) -> Option<&TaskInfo> {
        let task = self.task_at_rest().filter(|task| tasks::has_work(task))?;
        let is_held = task.reason == Some(TaskReason::LandingHeld);
        (task.state == TaskState::Ready || is_held).then_some(task)
    }

    /// Returns the task unless a turn runs, of which the session's own news is fresher.
    fn task_at_rest(&self) -> Option<&TaskInfo> {
        let is_active = self.activity.session.status.is_active();
        self.task.as_ref().filter(|_| !is_active)
    }

    fn silent_task(&self) -> Option<&TaskInfo> {
        let task = self.task.as_ref()?;
        (task.reason == Some(TaskReason::Silent)).then_some(task)
    }

    /// Returns the part of the table that the row is in.
    pub fn section(&self) -> Section {
        let activity = &self.activity;
        let pause = activity.pause.as_ref();
        let needs_key = pause.is_some_and(|pause| pause.until.is_none());
        if activity.session.status == Status::Waiting || needs_key {
            return Section::Waiting;
        }
        match self.task_at_rest().map(|task| task.state) {
            Some(TaskState::Waiting) => Section::Waiting,
            Some(TaskState::Failed) => Section::Failed,
            Some(TaskState::Ready) => Section::Ready,
            Some(TaskState::Running) => Section::Busy,
            Some(TaskState::Queued) => Section::Queued,
            _ if is_busy(activity) => Section::Busy,
            _ => Section::AtRest,
        }
    }

    /// Returns whether a turn or a landing is under way, and not only a background command.
    pub fn is_running(&self) -> bool {
        let is_landing = |task: &TaskInfo| task.state == TaskState::Running;
        let is_active = self.activity.session.status.is_active();
        self.section() == Section::Busy && (is_active || self.task.as_ref().is_some_and(is_landing))
    }

    /// Returns the key that orders the rows.
    pub fn rank(&self) -> (Section, Reverse<Timestamp>) {
        let session = &self.activity.session;
        // Busy sessions go by a time that stands still, or their rows would jump about.
        let time = if is_busy(&self.activity) {
            session.created_at
        } else {
            session.updated_at
        };
        (self.section(), Reverse(time))
    }

    /// Returns the state in a word.
    pub fn state(&self) -> Line {
        let activity = &self.activity;
        if activity.session.status == Status::Waiting {
            return parts::state(&activity.session);
        }
        if let Some(pause) = &activity.pause {
            return match pause.until {
                Some(_) => Line::of(YELLOW, "paused"),
                None => Line::of(YELLOW.bold(), "waiting"),
            };
        }
        if self.silent_task().is_some() {
            return Line::of(YELLOW, "silent");
        }
        if activity.verifying.is_some() {
            return Line::of(GREEN, "verifying");
        }
        let Some(task) = self.task_at_rest() else {
            return parts::state(&activity.session);
        };
        match (task.state, task.reason) {
            (_, Some(TaskReason::Question)) => Line::of(YELLOW.bold(), "question"),
            (_, Some(TaskReason::Paused)) => Line::of(YELLOW, "paused"),
            (_, Some(TaskReason::Landing)) => Line::of(GREEN, "landing"),
            (TaskState::Waiting, _) => Line::of(YELLOW.bold(), "waiting"),
            (TaskState::Failed, _) => Line::of(RED, "failed"),
            (TaskState::Ready, _) => Line::of(GREEN.bold(), "ready"),
            (TaskState::Running, _) => Line::of(GREEN, "running"),
            (state, _) => Line::of(DIM, state.as_str()),
        }
    }

    /// Returns what it does, what it waits for, or how it has ended.
    pub fn doing(&self) -> Line {
        let activity = &self.activity;
        let session = &activity.session;
        if let Some(request) = activity.requests.first() {
            let subject = headline(&request.subject, QUOTED_CHARS);
            return Line::of(YELLOW, format!("? {} {subject}", request.tool));
        }
        if let Some(pause) = &activity.pause {
            return Line::of(YELLOW, &pause.message);
        }
        if let Some(task) = self.task_at_rest().or(self.silent_task()) {
            let situation = tasks::situation(task);
            return Line::listed([situation].into_iter().chain(tasks::conflicts(task)));
        }
        let time = parts::distance(session.updated_at);
        if let Some(command) = &activity.verifying {
            Line::of(PLAIN, format!("{time} {command}"))
        } else if let Some(call) = activity.calls.last() {
            let time = parts::distance(call.started_at);
            Line::of(PLAIN, format!("{time} {} {}", call.name, call.subject))
        } else if session.status.is_active() {
            Line::of(PLAIN, format!("{time} waiting for the model"))
        } else {
            let mut last = parts::ending(session, QUOTED_CHARS);
            if last.is_empty() {
                last.clone_from(&session.title);
            }
            Line::of(DIM, format!("{} · {last}", output::age(session.updated_at)))
        }
    }
}

/// Returns whether a session has a turn or a command in the background.
pub fn is_busy(activity: &Activity) -> bool {
    activity.session.status.is_active() || !activity.background.is_empty()
}
