//! What a person is told about work that nobody is following.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One thing that a person should hear of. Its texts are single lines without secrets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Alert {
    pub kind: AlertKind,
    /// The name of the task, the session or the job, or else the start of the session's id.
    pub name: String,
    /// A job's run that could not start has no session.
    pub session_id: Option<String>,
    /// The project's main checkout.
    pub project: PathBuf,
    /// What has happened, such as `fix-login is ready`.
    pub title: String,
    /// The call, the question, the error or the start of the answer.
    pub message: String,
    /// What to type next.
    pub next: String,
}

/// The kinds of alert, in the order in which they need a person.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum AlertKind {
    /// A call waits for approval.
    Approval,
    /// A turn has ended on a question.
    Question,
    /// A turn waits for its model's key.
    Key,
    /// Something other than the agent keeps work from landing.
    Held,
    /// Work has failed or stopped short.
    Failed,
    /// Nothing has happened in a running task for a while.
    Silent,
    /// An agent has finished.
    Ready,
    /// A task has landed by itself.
    Landed,
    /// A kind from a later version.
    #[default]
    #[serde(other)]
    Other,
}

impl Alert {
    /// Returns the whole alert as one line.
    pub fn line(&self) -> String {
        if self.message.is_empty() {
            return format!("{} · {}", self.title, self.next);
        }
        format!("{}: {} · {}", self.title, self.message, self.next)
    }
}
