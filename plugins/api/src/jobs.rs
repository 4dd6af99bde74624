//! Schedules and watchers, which the daemon owns and lends to plugins.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_protocol::methods::{JobAdded, JobInfo};

use crate::{BoxFuture, CancellationToken, Result};

/// The checkout's schedules, from one turn's side. The service is an `Arc<dyn Schedules>`.
pub trait Schedules: Send + Sync {
    /// Fails if this turn may not add a job.
    fn may_add(&self) -> Result<()>;

    /// The job's runs get this turn's rights and limits.
    fn add(&self, schedule: NewSchedule) -> BoxFuture<'_, Result<JobAdded>>;

    fn list(&self) -> Result<Vec<JobInfo>>;

    /// Refuses a person's job.
    fn cancel<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>>;
}

pub struct NewSchedule {
    pub name: String,
    pub prompt: String,
    pub every_ms: u64,
    pub time_zone: String,
    pub enabled: bool,
    pub survives_restarts: bool,
    /// How many jobs agents may have in the checkout, this one included.
    pub at_most: usize,
}

/// A session's file watches. The service is an `Arc<dyn Watches>`.
pub trait Watches: Send + Sync {
    /// Asking for the same again returns the watch that there is.
    fn start(&self, watch: NewWatch) -> BoxFuture<'_, Result<WatchInfo>>;

    fn list(&self) -> Result<Vec<WatchInfo>>;

    fn stop(&self, id: &str) -> Result<()>;

    /// Mails changes of the checkout's dependency manifests to an agent, once for all sessions.
    fn report_manifests(&self, to: String, debounce: Duration) -> BoxFuture<'_, Result<()>>;
}

pub struct NewWatch {
    /// Files, folders or globs, from the turn's directory.
    pub paths: Vec<String>,
    pub events: Vec<FileEvent>,
    pub recursive: bool,
    pub debounce: Duration,
    /// Keep the changes in [`WatchInfo::changed`] instead of mailing them.
    pub index: bool,
    /// Ends the watch when it fires.
    pub until: CancellationToken,
}

#[derive(Debug, Clone, Serialize)]
pub struct WatchInfo {
    pub watch_id: String,
    pub paths: Vec<String>,
    pub events: Vec<FileEvent>,
    pub recursive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<BTreeMap<String, FileEvent>>,
    /// Why changes may go unseen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileEvent {
    Change,
    Add,
    Delete,
}

impl FileEvent {
    pub const ALL: [Self; 3] = [Self::Change, Self::Add, Self::Delete];
}
