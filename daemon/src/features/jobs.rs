//! Turns that start without a person: schedules and watchers.
//!
//! Each job has one task, which waits for its trigger and then for its run. Without jobs there is
//! no task, and a paused job has none.

mod changes;
mod check;
mod definition;
mod job;
mod list;
mod on_change;
mod on_time;
mod pattern;
mod runner;
mod schedule;
mod seen;
mod services;
mod stamp;
mod state;
mod trace;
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
use wstack_protocol::methods::{AddJob, JobAdded, JobChanges, JobInfo, JobRun};
use wstack_protocol::{Error, Result};

use self::check::{ByAgent, JobChecker};
use self::definition::{Definition, Revision};
use self::job::{ScheduledJob, Stored};
pub use self::list::JobList;
use self::on_change::{Start, Subscription, Watcher};
use self::runner::Runner;
use self::services::JobServices;
use self::state::State;
pub use self::transcripts::{Transcripts, is_older, with_subagents};
use self::tree::Trees;
use self::watches::MailedWatches;
use super::alerts::Alerts;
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

/// Adds, changes, removes and keeps going the jobs of every project.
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
    /// The stored keys, which are all that a job has after a crash or a reboot.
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
    /// Tells the person of a run that could not start.
    pub alerts: Arc<Alerts>,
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
                sessions: needs.sessions.clone(),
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
                alerts: needs.alerts,
            }),
            trees,
            watches: Arc::new(watches),
        }
    }

    /// Gives each loaded job its task.
    pub fn start(&self) {
        for job in self.list.of(None) {
            self.take_up(job);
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
        checked.definition.enabled = agent.as_ref().is_none_or(|agent| agent.enabled);
        let stored = Stored {
            spec: checked.spec_beside(&others, agent)?,
            definition: checked.definition,
            state: State::default(),
        };
        let folder = self.folder.join(wstack_core::new_id());
        let job = ScheduledJob::new(folder, stored)?;

        let _revising = job.revising.lock().await;
        let revision = job.revision();
        let watching = self.subscribe(&job, &revision, true).await?;
        job.update(|state, revision| state.next_at = revision.first_time())
            .await?;
        let secrets = self.runner.sessions.secrets();
        secrets.keep(&job.secrets_id(), &checked.env);
        self.list.add(job.clone());
        self.set_going(&job, revision, watching, Start::Afresh)
            .await;

        checked.warnings.extend(job.untold_problem());
        Ok(JobAdded {
            job: job.info(),
            warnings: checked.warnings,
        })
    }

    /// Pauses or resumes a job. What came while it was paused starts no run.
    pub async fn set_enabled(&self, job: &Arc<ScheduledJob>, enabled: bool) -> Result<JobInfo> {
        let _revising = job.revising.lock().await;
        let mut definition = job.revision().definition.clone();
        if definition.enabled != enabled {
            definition.enabled = enabled;
            self.revise(job, definition).await?;
        }
        Ok(job.info())
    }

    /// Changes a job from its next run on, if the outcome passes the checks of a new job.
    pub async fn edit(&self, job: &Arc<ScheduledJob>, changes: JobChanges) -> Result<JobAdded> {
        let _revising = job.revising.lock().await;
        let edited = job.revision().definition.edited(changes)?;
        let mut warnings = self.checker.check_edit(job, &edited).await?;
        self.revise(job, edited).await?;
        warnings.extend(job.untold_problem());
        Ok(JobAdded {
            job: job.info(),
            warnings,
        })
    }

    /// Gives a job its next revision. The caller holds the job's `revising` lock.
    async fn revise(&self, job: &Arc<ScheduledJob>, definition: Definition) -> Result<()> {
        let present = job.revision();
        let has_new_trigger = definition.trigger != present.definition.trigger;
        let next = Revision::new(definition, &job.removed)?;
        let mut watching = None;
        if next.definition.enabled || has_new_trigger {
            watching = self.subscribe(job, &next, has_new_trigger).await?;
        }
        let start = if present.definition.enabled {
            Start::CatchingUp
        } else {
            Start::Afresh
        };

        let to_revise = job.clone();
        let to_store = next.clone();
        blocking(move || {
            // After a crash, the list from before the pause would bring a backlog.
            if start == Start::Afresh {
                to_revise.remove_beside(seen::FILE)?;
            }
            to_revise.revise(to_store)
        })
        .await?;
        self.set_going(job, next, watching, start).await;
        Ok(())
    }

    /// Puts the watches of a revision in place, if it is a watcher's.
    async fn subscribe(
        &self,
        job: &Arc<ScheduledJob>,
        revision: &Arc<Revision>,
        must_exist: bool,
    ) -> Result<Option<Watching>> {
        let Some(watcher) = Watcher::new(job, revision, &self.runner, &self.trees) else {
            return Ok(None);
        };
        let subscription = watcher.subscribe(must_exist).await?;
        Ok(Some(Watching {
            watcher,
            subscription,
        }))
    }

    /// Starts the task of a revision that has been stored, unless the job is paused.
    async fn set_going(
        &self,
        job: &Arc<ScheduledJob>,
        revision: Arc<Revision>,
        watching: Option<Watching>,
        start: Start,
    ) {
        if !revision.definition.enabled {
            return;
        }
        if let Some(watching) = watching {
            watching.watcher.start(watching.subscription, start).await;
        } else {
            tokio::spawn(on_time::keep(self.runner.clone(), job.clone(), revision));
        }
    }

    /// Removes a job. Its run, if it has one, is cancelled unless `caller` is that run's session.
    pub async fn remove(&self, job: Arc<ScheduledJob>, caller: Option<&str>) -> Result<JobInfo> {
        let to_erase = job.clone();
        blocking(move || to_erase.erase()).await?;
        self.list.remove(&job);
        self.runner.sessions.secrets().forget(&job.secrets_id());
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

    /// Returns the news and the watchers' problems that no person has heard of, apart from the news
    /// of the runs in the sessions `except`. May block.
    pub fn take_news(&self, except: &[String]) -> Result<Vec<String>> {
        let mut news = self.runner.news.take(except)?;
        for job in self.list.of(None) {
            news.extend(job.untold_problem());
        }
        Ok(news)
    }

    /// Starts the task of a job that was stored earlier, and concludes a run that was left open.
    fn take_up(&self, job: Arc<ScheduledJob>) {
        // The locks are taken at once, so that no rehearsal and no edit gets ahead of this.
        let running = job.run_lock.clone().try_lock_owned();
        let revising = job.revising.clone().try_lock_owned();
        let revision = job.revision();
        let runner = self.runner.clone();
        let watcher = Watcher::new(&job, &revision, &runner, &self.trees);
        tokio::spawn(async move {
            if runner.has_ended(&job) {
                return;
            }
            runner.take_up(&job).await;
            drop(revising);
            let concluding = async {
                runner.conclude(&job).await;
                drop(running);
            };
            let keeping = async {
                runner.sessions.secrets().settled().await;
                match watcher {
                    _ if !revision.definition.enabled => {}
                    Some(watcher) => watcher.resume().await,
                    None => on_time::keep(runner.clone(), job.clone(), revision).await,
                }
            };
            tokio::join!(concluding, keeping);
        });
    }
}

/// A watcher whose watches are in place, and whose task has not started.
struct Watching {
    watcher: Watcher,
    subscription: Subscription,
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
                self.take_up(moved);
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
