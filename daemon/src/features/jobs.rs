//! Turns that start without a person: schedules and watchers.
//!
//! Each job has one task, which waits for its trigger and then for its run. Without jobs there is
//! no task.

mod changes;
mod check;
mod job;
mod list;
mod on_change;
mod on_time;
mod pattern;
mod runner;
mod schedule;
mod seen;
mod services;
mod transcripts;
mod tree;
mod watches;

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::jobs::{Schedules, Watches};
use wstack_api::{BoxFuture, blocking};
use wstack_protocol::methods::{AddJob, JobAdded, JobInfo, JobRun};
use wstack_protocol::{Error, Result};

use self::check::{ByAgent, JobChecker};
use self::job::{RunLock, ScheduledJob, State};
pub use self::list::JobList;
use self::on_change::Watcher;
use self::runner::Runner;
use self::services::JobServices;
pub use self::transcripts::{Transcripts, is_older, with_subagents};
use self::tree::Trees;
use self::watches::MailedWatches;
use super::mail::PostOffice;
use super::news::News;
use super::worktrees::Worktrees;
use crate::base::config::{ConfigLoader, ConfigSection};
use crate::base::keys::Keys;
use crate::base::models::Models;
use crate::base::project::{ProjectListener, Projects};
use crate::base::storage::ModeFile;
use crate::sessions::{Additions, Feature, FollowUp, Removal, Runs, Sessions, Work};

/// The `jobs` key of a config file.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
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

/// Adds, removes and keeps going the jobs of every project.
pub struct Jobs {
    /// The jobs that there are.
    pub list: Arc<JobList>,
    /// The sessions that their runs have left behind.
    pub transcripts: Arc<Transcripts>,
    folder: PathBuf,
    checker: JobChecker,
    /// Held from the check of a name until its job is in the list.
    adding: tokio::sync::Mutex<()>,
    runner: Arc<Runner>,
    trees: Arc<Trees>,
    watches: Arc<MailedWatches>,
}

/// What [`Jobs`] is made from.
pub struct Dependencies {
    /// Makes a session for each run.
    pub sessions: Arc<Sessions>,
    /// Runs its turn.
    pub runs: Runs,
    /// The projects that jobs belong to.
    pub projects: Arc<Projects>,
    /// Loads their config.
    pub configs: Arc<ConfigLoader>,
    /// The stored keys, which are all that a job has after a restart.
    pub keys: Arc<Keys>,
    /// Says whether a new job would have a model.
    pub models: Arc<Models>,
    /// Says whether a new job's mode exists.
    pub modes: Arc<ModeFile>,
    /// Makes and removes the runs' worktrees.
    pub worktrees: Arc<Worktrees>,
    /// Carries word of changed files to agents.
    pub mail: Arc<PostOffice>,
    /// Where the person hears of failures.
    pub news: Arc<News>,
}

impl Jobs {
    /// Reads the stored jobs, but not their histories. None of them runs before [`Self::start`].
    pub fn load(needs: Dependencies) -> Self {
        let home = needs.projects.home();
        let folder = home.path().join("jobs");
        let list = Arc::new(JobList::load(&folder, &needs.news));
        let trees = Arc::new(Trees::new(home));
        let transcripts = Arc::new(Transcripts {
            sessions: needs.sessions.clone(),
            projects: needs.projects.clone(),
            worktrees: needs.worktrees.clone(),
            jobs: list.clone(),
        });
        let watches = MailedWatches::new(
            trees.clone(),
            needs.mail,
            needs.sessions.registry().clone(),
            needs.configs.clone(),
        );
        Self {
            list,
            transcripts: transcripts.clone(),
            folder,
            checker: JobChecker {
                projects: needs.projects.clone(),
                configs: needs.configs.clone(),
                keys: needs.keys,
                models: needs.models,
                modes: needs.modes,
            },
            adding: Default::default(),
            runner: Arc::new(Runner {
                sessions: needs.sessions,
                runs: needs.runs,
                projects: needs.projects,
                configs: needs.configs,
                worktrees: needs.worktrees,
                transcripts,
                news: needs.news,
            }),
            trees,
            watches: Arc::new(watches),
        }
    }

    /// Gives each loaded job its task.
    pub fn start(&self) {
        for job in self.list.of(None) {
            self.resume(job);
        }
    }

    /// Checks a person's job, stores it and sets it going.
    pub async fn add(&self, new: AddJob) -> Result<JobAdded> {
        self.add_for(new, None).await
    }

    async fn add_for(&self, new: AddJob, agent: Option<ByAgent>) -> Result<JobAdded> {
        let mut checked = self.checker.check(new).await?;
        let _one_at_a_time = self.adding.lock().await;
        let others = self.list.of(Some(&checked.root));
        let spec = checked.spec_beside(&others, agent)?;
        let next_at = checked.first_time.filter(|_| spec.enabled);
        let folder = self.folder.join(wstack_core::new_id());
        let job = ScheduledJob::new(folder, spec, State::default(), checked.secrets)?;

        let watcher = self.watcher_for(&job);
        let watching = match watcher {
            Some(watcher) => Some((watcher.subscribe_new().await?, watcher)),
            None => None,
        };
        job.update(move |state| state.next_at = next_at).await?;
        self.list.add(job.clone());
        match watching {
            Some((changes, watcher)) => tokio::spawn(watcher.keep(changes, Vec::new())),
            None => tokio::spawn(on_time::keep(self.runner.clone(), job.clone(), None)),
        };

        checked.warnings.extend(job.untold_problem());
        Ok(JobAdded {
            job: job.info(),
            warnings: checked.warnings,
        })
    }

    /// Removes a job. Its run, if it has one, is cancelled unless `caller` is that run's session.
    pub async fn remove(&self, job: Arc<ScheduledJob>, caller: Option<&str>) -> Result<JobInfo> {
        let to_erase = job.clone();
        blocking(move || to_erase.erase()).await?;
        self.list.remove(&job);
        if let Some(run) = job.open_run()
            && caller != Some(run.session_id.as_str())
        {
            self.runner.runs.cancel_session(&run).await?;
        }
        Ok(job.info())
    }

    /// Runs a job now, as it would run after a reboot, for a person who is watching.
    pub async fn rehearse(&self, job: Arc<ScheduledJob>, no_prompts: bool) -> Result<JobRun> {
        self.runner.clone().rehearse(job, no_prompts).await
    }

    /// Returns the news and the watchers' problems that no person has heard of. May block.
    pub fn take_news(&self) -> Result<Vec<String>> {
        let mut news = self.runner.news.take()?;
        for job in self.list.of(None) {
            news.extend(job.untold_problem());
        }
        Ok(news)
    }

    fn watcher_for(&self, job: &Arc<ScheduledJob>) -> Option<Watcher> {
        Watcher::new(job, &self.runner, &self.trees)
    }

    /// Starts the task of a job that was stored earlier.
    fn resume(&self, job: Arc<ScheduledJob>) {
        // The lock is taken now, so that no rehearsal gets ahead of a run that was left open.
        let open: Option<RunLock> = job
            .running()
            .and_then(|_| job.run_lock.clone().try_lock_owned().ok());
        let runner = self.runner.clone();
        let watcher = self.watcher_for(&job);
        tokio::spawn(async move {
            if runner.has_ended(&job) {
                return;
            }
            match watcher {
                Some(watcher) => watcher.resume(open).await,
                None => on_time::keep(runner, job, open).await,
            }
        });
    }
}

impl Feature for Jobs {
    fn equip(self: Arc<Self>, work: &Work<'_>, additions: &mut Additions) {
        let services = Arc::new(JobServices {
            jobs: Arc::downgrade(&self),
            turn: work.handle.clone(),
        });
        additions
            .services
            .add::<Arc<dyn Schedules>>(services.clone());
        additions.services.add::<Arc<dyn Watches>>(services);
    }

    fn removing<'a>(&'a self, removal: Removal<'a>) -> BoxFuture<'a, Result<Option<FollowUp>>> {
        self.watches.stop_all(removal.session_id);
        Box::pin(std::future::ready(Ok(None)))
    }
}

impl ProjectListener for Jobs {
    /// Replaces the jobs of the checkout with ones at its new root.
    fn project_moved(&self, from: &Path, to: &Path) -> Result<()> {
        for job in self.list.of(Some(from)) {
            if let Some(moved) = job.hand_over(to)? {
                self.list.replace(&job, moved.clone());
                self.resume(moved);
            }
        }
        Ok(())
    }
}

/// Logs a failure that nobody is waiting to hear of.
fn log_failure<T>(result: Result<T, Error>) {
    if let Err(error) = result {
        tracing::warn!("{}", error.message);
    }
}
