//! Turns that start without a person: schedules and watchers.
//!
//! Each job has one task, which waits for its trigger and then for its run. Without jobs there is
//! no task.

mod add;
mod changes;
pub mod gc;
mod job;
mod news;
mod on_change;
mod on_time;
mod pattern;
mod run;
mod schedule;
mod seen;
mod services;
mod transcripts;
mod tree;
mod watches;

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::{blocking, lock, suggest};
use wstack_protocol::methods::{JobInfo, Trigger};
use wstack_protocol::{Error, Home, Result};

pub use self::add::add;
use self::job::Job;
use self::news::News;
pub use self::run::rehearse;
pub use self::services::lend;
use crate::base::config::ConfigSection;
use crate::daemon::Daemon;

/// The `jobs` key of a config file.
#[derive(Clone, SmartDefault, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobsConfig {
    /// A run's call is refused once its approval has waited this long.
    #[default(NonZeroU64::new(600_000).unwrap())]
    approval_timeout_ms: NonZeroU64,
    /// A watcher runs once its files have been quiet this long.
    #[default(500)]
    debounce_ms: u64,
    /// How many transcripts each job keeps.
    #[default(NonZeroU32::new(50).unwrap())]
    keep_runs: NonZeroU32,
    /// For how many days it keeps them.
    #[default(NonZeroU32::new(30).unwrap())]
    keep_days: NonZeroU32,
}

impl ConfigSection for JobsConfig {
    const KEY: &'static str = "jobs";
}

impl JobsConfig {
    fn of(daemon: &Daemon, root: &Path) -> Result<Self> {
        Ok(daemon
            .configs
            .load(&daemon.projects.at(root.into()))?
            .config
            .section::<Self>()
            .clone())
    }
}

pub struct Jobs {
    folder: PathBuf,
    all: Mutex<Vec<Arc<Job>>>,
    /// Held from the check of a name until its job is in `all`.
    adding: tokio::sync::Mutex<()>,
    pub news: News,
    trees: tree::Trees,
    watches: watches::Registry,
}

impl Jobs {
    pub fn new(home: &Home) -> Self {
        let folder = home.path().join("jobs");
        Self {
            news: News::new(&folder),
            folder,
            all: Mutex::default(),
            adding: Default::default(),
            trees: tree::Trees::new(home),
            watches: Default::default(),
        }
    }

    /// By name; without a checkout, all.
    pub fn of(&self, root: Option<&Path>) -> Vec<Arc<Job>> {
        let mut jobs = lock(&self.all).clone();
        jobs.retain(|job| root.is_none_or(|root| job.spec.project == root));
        jobs.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        jobs
    }

    pub fn find(&self, root: &Path, name: &str) -> Result<Arc<Job>> {
        let jobs = self.of(Some(root));
        let by_glob = || {
            jobs.iter()
                .find(|job| job.spec.trigger == Trigger::OnChange(name.into()))
        };
        jobs.iter()
            .find(|job| job.spec.name == name)
            .or_else(by_glob)
            .cloned()
            .ok_or_else(|| {
                let names = jobs.iter().map(|job| job.spec.name.as_str());
                Error::not_found(format!("this project has no job `{name}`")).hint(suggest(
                    name,
                    names,
                    "`wstack cron list --all` and `wstack watch list --all` list them",
                ))
            })
    }

    /// Its run, if it has one, is cancelled unless `caller` is that run's session.
    pub async fn remove(
        &self,
        daemon: &Daemon,
        job: Arc<Job>,
        caller: Option<&str>,
    ) -> Result<JobInfo> {
        let removed = job.clone();
        blocking(move || removed.erase()).await?;
        lock(&self.all).retain(|other| !Arc::ptr_eq(other, &job));
        let session = job
            .running()
            .and_then(|run| run.session_id)
            .filter(|id| Some(&**id) != caller);
        if let Some(live) = session.and_then(|id| daemon.sessions.in_memory(&id)) {
            live.cancel(daemon, None).await?;
        }
        Ok(job.info())
    }

    /// May block.
    pub fn take_news(&self) -> Result<Vec<String>> {
        Ok(self
            .news
            .take()?
            .into_iter()
            .chain(self.of(None).iter().filter_map(|it| it.untold_problem()))
            .collect())
    }
}

/// Picks up the stored jobs. Their histories stay on disk.
pub fn load(daemon: &Daemon) {
    let jobs = &daemon.jobs;
    for entry in std::fs::read_dir(&jobs.folder)
        .into_iter()
        .flatten()
        .flatten()
    {
        let job = match Job::load(entry.path()) {
            Ok(Some(job)) => job,
            Ok(None) => continue,
            Err(error) => {
                jobs.news.add(
                    &entry.path().to_string_lossy(),
                    format!("a job cannot run: {}", error.message),
                );
                continue;
            }
        };
        lock(&jobs.all).push(job);
    }
}

/// Gives each loaded job its task.
pub fn start(daemon: &Arc<Daemon>) {
    for job in daemon.jobs.of(None) {
        resume(daemon.clone(), job);
    }
}

/// Replaces the jobs of a checkout that has a new root. May block.
pub fn relocate(daemon: &Daemon, from: &Path, to: &Path) -> Result<()> {
    for job in daemon.jobs.of(Some(from)) {
        let Some(moved) = job.hand_over(to)? else {
            continue;
        };
        let mut all = lock(&daemon.jobs.all);
        all.retain(|other| !Arc::ptr_eq(other, &job));
        all.push(moved.clone());
        if let Some(daemon) = daemon.me.upgrade() {
            resume(daemon, moved);
        }
    }
    Ok(())
}

fn resume(daemon: Arc<Daemon>, job: Arc<Job>) {
    // Taken now, so that no rehearsal gets ahead of a run that was left open.
    let open = job
        .running()
        .and_then(|_| job.turn.clone().try_lock_owned().ok());
    tokio::spawn(async move {
        // If its folder has been renamed, this hands the job over to another task.
        run::log(daemon.projects.check_folder(&job.spec.project));
        if job.removed.is_cancelled() {
            return;
        }
        if job.spec.trigger.is_watcher() {
            on_change::resume(daemon, job, open).await;
        } else {
            on_time::keep(daemon, job, open).await;
        }
    });
}
