//! Where a task stands.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Origin, Outcome, PermissionRequest, Spend};

/// A task, or another session that `wstack status` shows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskInfo {
    /// The session's name, or else its id.
    pub name: String,
    /// A task that has not started has its id already, but no session.
    pub session_id: String,
    pub state: TaskState,
    /// Why it is in that state, if there is more to say.
    pub reason: Option<TaskReason>,
    /// The reason in words, and what to do next.
    pub detail: Option<Error>,
    /// What a running one is doing, in a few words.
    pub doing: Option<String>,
    /// The oldest request that waits for an approval.
    pub request: Option<PermissionRequest>,
    /// The start of the first prompt.
    pub title: String,
    /// The project's main checkout.
    pub project: PathBuf,
    pub origin: Origin,
    /// Whether `task/create` made it. Other sessions are listed too.
    pub is_task: bool,
    /// Whether its last turn was started with nobody following it.
    pub unattended: bool,
    /// Its own branch and worktree, while it has them.
    pub branch: Option<String>,
    pub worktree: Option<PathBuf>,
    /// The branch that it lands on.
    pub onto: Option<String>,
    /// The tasks that it comes after.
    pub after: Vec<String>,
    /// Whether it lands by itself once it is ready.
    pub lands: bool,
    /// The lines and files that it had changed when it last came to rest.
    pub added: u64,
    pub removed: u64,
    pub files: u64,
    /// The command that checks its work, if there is one.
    pub verify: Option<String>,
    /// Whether the work, as it is now or as it landed, has passed that check.
    pub verified: bool,
    /// The other tasks whose changes git cannot merge with its own.
    pub conflicts_with: Vec<String>,
    /// How its last turn ended, and that turn's last reply.
    pub outcome: Option<Outcome>,
    pub answer: String,
    /// What all of its turns have cost.
    pub spend: Spend,
    /// Its last commit on the branch, once it has landed with any change.
    pub commit: Option<String>,
    /// The address of its pull request, once it has one.
    pub pull_request: Option<String>,
    /// What else a person should know of its landing.
    pub notes: Vec<String>,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

/// The states of a task, in the order in which they need a person.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum TaskState {
    /// It needs a person in order to go on.
    Waiting,
    Failed,
    /// Its agent has finished, and its work has not landed.
    Ready,
    Running,
    #[default]
    Queued,
    Landed,
}

/// Why a task is in its state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum TaskReason {
    /// Waiting: a call needs approval.
    Approval,
    /// Waiting: its last turn ended on a question.
    Question,
    /// Waiting: it has no key for its model.
    Key,
    /// Waiting: something other than its agent keeps it from landing.
    LandingHeld,
    /// Queued: a task that it comes after has not finished.
    Dependency,
    /// Queued: a task that it comes after has failed, was dropped or needs a person.
    DependencyStuck,
    /// Queued: a usage limit has paused it.
    Paused,
    /// Running: it is in the queue for its branch.
    Landing,
    /// Running: nothing has happened in it for `tasks.silentAfterMs`.
    Silent,
    /// A reason that has no name here, such as a full disk.
    #[serde(other)]
    Other,
}

impl TaskInfo {
    /// Returns whether it will get no further until a person does more than approve a call.
    pub fn is_settled(&self) -> bool {
        self.state.is_settled(self.reason)
    }
}

impl TaskState {
    /// Does as [`TaskInfo::is_settled`], for a task that is in this state for this reason.
    pub fn is_settled(self, reason: Option<TaskReason>) -> bool {
        match self {
            Self::Failed | Self::Ready | Self::Landed => true,
            Self::Waiting => reason != Some(TaskReason::Approval),
            Self::Queued => reason == Some(TaskReason::DependencyStuck),
            Self::Running => false,
        }
    }

    /// Returns the state's name, as JSON has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Ready => "ready",
            Self::Running => "running",
            Self::Queued => "queued",
            Self::Landed => "landed",
        }
    }
}
