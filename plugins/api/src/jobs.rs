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

    /// Adds a job, whose runs get this turn's rights and limits.
    fn add(&self, schedule: NewSchedule) -> BoxFuture<'_, Result<JobAdded>>;

    /// Returns the checkout's scheduled jobs.
    fn list(&self) -> Result<Vec<JobInfo>>;

    /// Removes a job that an agent added. A person's job is refused.
    fn cancel<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>>;
}

/// A job that an agent asks to have run at an interval.
pub struct NewSchedule {
    /// The name by which the job is listed and cancelled.
    pub name: String,
    /// The prompt of each run.
    pub prompt: String,
    /// The milliseconds from one run to the next.
    pub every_ms: u64,
    /// The name of the job's time zone.
    pub time_zone: String,
    /// Whether the job runs at all.
    pub enabled: bool,
    /// Whether the job outlasts the daemon.
    pub survives_restarts: bool,
    /// How many jobs agents may have in the checkout, this one included.
    pub at_most: usize,
}

/// A session's file watches. The service is an `Arc<dyn Watches>`.
pub trait Watches: Send + Sync {
    /// Starts a watch. Asking for the same again returns the watch that there is.
    fn start(&self, watch: NewWatch) -> BoxFuture<'_, Result<WatchInfo>>;

    /// Returns the session's watches.
    fn list(&self) -> Result<Vec<WatchInfo>>;

    /// Ends a watch.
    fn stop(&self, id: &str) -> Result<()>;

    /// Mails changes of the checkout's dependency manifests to an agent, once for all sessions.
    fn report_manifests(&self, to: String, debounce: Duration) -> BoxFuture<'_, Result<()>>;
}

/// A watch that an agent asks for.
pub struct NewWatch {
    /// The files, folders or globs to watch, from the turn's directory.
    pub paths: Vec<String>,
    /// The kinds of change to report.
    pub events: Vec<FileEvent>,
    /// Whether the folders within a folder are watched too.
    pub recursive: bool,
    /// How long changes are gathered before they are reported.
    pub debounce: Duration,
    /// Whether the changes are kept in [`WatchInfo::changed`] instead of being mailed.
    pub index: bool,
    /// A token that ends the watch when it fires.
    pub until: CancellationToken,
}

/// A running watch, as the model is shown it.
#[derive(Debug, Clone, Serialize)]
pub struct WatchInfo {
    /// The id that [`Watches::stop`] takes.
    pub watch_id: String,
    /// The files, folders or globs that are watched.
    pub paths: Vec<String>,
    /// The kinds of change that are reported.
    pub events: Vec<FileEvent>,
    /// Whether the folders within a folder are watched too.
    pub recursive: bool,
    /// The files that have changed, if the watch keeps an index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<BTreeMap<String, FileEvent>>,
    /// The reason why changes may go unseen, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// A kind of change to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum FileEvent {
    Change,
    Add,
    Delete,
}

impl FileEvent {
    /// Every kind of change.
    pub const ALL: [Self; 3] = [Self::Change, Self::Add, Self::Delete];
}
