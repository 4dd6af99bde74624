//! The jobs that exist.

use std::path::Path;
use std::sync::{Arc, Mutex};

use wstack_api::{lock, suggest};
use wstack_protocol::methods::Trigger;
use wstack_protocol::{Error, Result};

use super::job::ScheduledJob;
use crate::features::news::News;

/// Every project's schedules and watchers.
pub struct JobList(Mutex<Vec<Arc<ScheduledJob>>>);

impl JobList {
    /// Reads the jobs in `folder`. One that cannot be read becomes news, and holds up no other.
    pub(super) fn load(folder: &Path, news: &News) -> Self {
        let mut jobs = Vec::new();
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            match ScheduledJob::load(entry.path()) {
                Ok(job) => jobs.extend(job),
                Err(error) => {
                    let text = format!("a job cannot run: {}", error.message);
                    news.add(&entry.path().to_string_lossy(), text);
                }
            }
        }
        Self(jobs.into())
    }

    /// Returns the jobs of one checkout or of all, in the order of their names.
    pub fn of(&self, root: Option<&Path>) -> Vec<Arc<ScheduledJob>> {
        let mut jobs = lock(&self.0).clone();
        jobs.retain(|job| root.is_none_or(|root| job.spec.project == root));
        jobs.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        jobs
    }

    /// Finds a checkout's job by its name, or a watcher by its glob.
    pub fn find(&self, root: &Path, name: &str) -> Result<Arc<ScheduledJob>> {
        let jobs = self.of(Some(root));
        let as_glob = Trigger::OnChange(name.into());
        let by_name = jobs.iter().find(|job| job.spec.name == name);
        let has_glob = |job: &&Arc<ScheduledJob>| job.revision().definition.trigger == as_glob;
        let found = by_name.or_else(|| jobs.iter().find(has_glob));
        found.cloned().ok_or_else(|| {
            let hint = suggest(
                name,
                jobs.iter().map(|job| job.spec.name.as_str()),
                "`wstack cron list --all` and `wstack watch list --all` list them",
            );
            Error::not_found(format!("this project has no job `{name}`")).hint(hint)
        })
    }

    pub(super) fn add(&self, job: Arc<ScheduledJob>) {
        lock(&self.0).push(job);
    }

    pub(super) fn remove(&self, job: &Arc<ScheduledJob>) {
        lock(&self.0).retain(|other| !Arc::ptr_eq(other, job));
    }

    pub(super) fn replace(&self, old: &Arc<ScheduledJob>, new: Arc<ScheduledJob>) {
        let mut jobs = lock(&self.0);
        jobs.retain(|other| !Arc::ptr_eq(other, old));
        jobs.push(new);
    }
}
