//! One run of a job, from its new session to its line in the history.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::blocking;
use wstack_protocol::methods::{JobRun, TurnOptions};
use wstack_protocol::{Error, Origin, Outcome, Result, Timestamp};

use super::job::ScheduledJob;
use super::{JobsConfig, Transcripts, log_failure};
use crate::base::config::ConfigLoader;
use crate::base::project::{Project, Projects};
use crate::features::news::News;
use crate::features::worktrees::Worktrees;
use crate::sessions::{CheckoutMaker, Initiator, NewSession, OnStop, Run, RunEnd, Runs, Sessions};

/// A run whose turn has ended keeps the job a moment longer, to record that and to trim.
const WINDING_UP: Duration = Duration::from_secs(10);

/// Begins and concludes runs. Whoever calls [`Self::begin`] and [`Self::conclude`] holds the job's
/// run lock.
pub(super) struct Runner {
    pub sessions: Arc<Sessions>,
    pub runs: Runs,
    pub projects: Arc<Projects>,
    pub configs: Arc<ConfigLoader>,
    pub worktrees: Arc<Worktrees>,
    pub transcripts: Arc<Transcripts>,
    pub news: Arc<News>,
}

/// Why a run begins.
pub(super) enum Cause {
    /// This many of the job's times have come, and `next` is the first that has not.
    Due { times: u64, next: Option<Timestamp> },
    /// These files have changed, in the words that the model gets.
    Changed(String),
    /// A person has asked for a run, and is watching.
    Rehearsal { no_prompts: bool },
}

impl Runner {
    pub fn project_of(&self, job: &ScheduledJob) -> Arc<Project> {
        self.projects.at(job.spec.project.clone())
    }

    pub fn config_of(&self, job: &ScheduledJob) -> Result<JobsConfig> {
        let config = self.configs.load(&self.project_of(job))?.config;
        Ok(config.section::<JobsConfig>().clone())
    }

    /// Returns whether the job's task should end. It looks whether the job's folder has been
    /// renamed, which hands the job over to another task.
    pub fn has_ended(&self, job: &ScheduledJob) -> bool {
        log_failure(self.projects.check_folder(&job.spec.project));
        job.removed.is_cancelled()
    }

    /// Begins a run at a person's request, and concludes it in the background.
    pub async fn rehearse(
        self: Arc<Self>,
        job: Arc<ScheduledJob>,
        no_prompts: bool,
    ) -> Result<JobRun> {
        let patience = match job.open_run() {
            Some(run) if self.runs.is_session_working(&run) => Duration::ZERO,
            _ => WINDING_UP,
        };
        let locking = job.run_lock.clone().lock_owned();
        let Ok(run_lock) = tokio::time::timeout(patience, locking).await else {
            let name = &job.spec.name;
            let run = job.open_run();
            let session = run.as_ref().map_or(name, |run| &run.session_id);
            return Err(Error::conflict(format!("{name} is running"))
                .hint(format!("`wstack attach {session}` shows it")));
        };
        let record = self.begin(&job, Cause::Rehearsal { no_prompts }).await?;
        tokio::spawn(async move {
            self.conclude(&job).await;
            drop(run_lock);
        });
        Ok(record)
    }

    /// Begins a run. One that cannot start is recorded as failed.
    pub async fn begin(&self, job: &Arc<ScheduledJob>, cause: Cause) -> Result<JobRun> {
        let before = job.state();
        let mut state = before.clone();
        let mut record = JobRun {
            job: job.spec.name.clone(),
            number: before.last_run.as_ref().map_or(0, |run| run.number) + 1,
            started_at: Timestamp::now(),
            rehearsal: matches!(cause, Cause::Rehearsal { .. }),
            ..JobRun::default()
        };
        if let Cause::Due { times, next } = cause {
            record.missed = state.skipped + times.saturating_sub(1);
            state.skipped = 0;
            state.next_at = next;
        }
        state.last_run = Some(record.clone());

        // The run is stored first, so that a crash can cut it short but never repeat it.
        let starting = async {
            job.update(move |stored| *stored = state).await?;
            self.start_turn(job, cause).await
        };
        let run = match starting.await {
            Ok(run) => run,
            Err(error) => {
                if self.sessions.admission().is_closed().await {
                    // The next daemon finds the job still due.
                    log_failure(job.update(move |state| *state = before).await);
                } else {
                    record.outcome = Some(Outcome::Failed);
                    record.error = Some(error.clone());
                    self.record_end(job, record).await;
                }
                return Err(error);
            }
        };

        record.session_id = Some(run.session_id.clone());
        record.turn_id = Some(run.turn_id.clone());
        let last_run = Some(record.clone());
        log_failure(job.update(move |state| state.last_run = last_run).await);
        // A removal that came while the run began found no session to cancel.
        if job.removed.is_cancelled() {
            log_failure(self.runs.cancel_session(&run).await);
        }
        Ok(record)
    }

    async fn start_turn(&self, job: &ScheduledJob, cause: Cause) -> Result<Run> {
        let spec = &job.spec;
        let cwd = job.cwd();
        if !cwd.is_dir() {
            let message = format!("its folder `{}` has gone", cwd.display());
            return Err(Error::not_found(message).hint("bring the folder back, or remove the job"));
        }
        let options = options_for(job, &cause, &self.config_of(job)?);
        let worktrees: Arc<dyn CheckoutMaker> = self.worktrees.clone();
        let new = NewSession {
            cwd: cwd.into(),
            env: options.env.clone().unwrap_or_default(),
            name: Some(spec.name.clone()),
            origin: Origin::Job,
            checkout: spec.worktree.then_some(worktrees),
            ..NewSession::default()
        };
        let session = self.sessions.create(new).await?;

        let initiator = match spec.agent {
            Some(_) => Initiator::AgentsJob,
            None => Initiator::Caller,
        };
        let prompt = prompt_for(job, &cause);
        let started = self.runs.start(&session, prompt, options, initiator).await;
        if started.is_err() {
            let summary = session.agent.summary();
            log_failure(self.transcripts.remove(&summary, job).await);
        }
        started
    }

    /// Waits for the end of the open run, which an earlier daemon may have begun, and records it.
    pub async fn conclude(&self, job: &Arc<ScheduledJob>) {
        let Some(mut record) = job.running() else {
            return;
        };
        let end = match job.open_run() {
            Some(run) => self.runs.wait(&run, OnStop::KeepWaiting).await,
            None => Err(Error::failed("the daemon died as the run began")),
        };
        match end {
            Ok(RunEnd::Finished(report)) => {
                record.outcome = Some(report.outcome);
                record.error = report.error;
                record.spend = report.spend;
            }
            // The run stays open, for the next daemon to conclude.
            Ok(RunEnd::Restarting) => return,
            Ok(RunEnd::SessionRemoved) => {
                record.outcome = Some(Outcome::Interrupted);
                record.error = Some(Error::not_found("its session was removed"));
            }
            Err(error) => {
                record.outcome = Some(Outcome::Interrupted);
                record.error = Some(error);
            }
        }
        self.record_end(job, record).await;
        if !self.sessions.admission().winding_down().is_cancelled() {
            let trimming = async { self.transcripts.trim(job, self.config_of(job)?).await };
            log_failure(trimming.await);
        }
    }

    /// Stores a run that has its outcome, and makes news of it if it went wrong unwatched.
    async fn record_end(&self, job: &Arc<ScheduledJob>, run: JobRun) {
        let went_well = matches!(run.outcome, Some(Outcome::Completed | Outcome::Cancelled));
        if !run.rehearsal && !went_well {
            log_failure(self.report_failure(job, &run).await);
        }
        // Times that came during a scheduled run are skipped, or a slow job would never rest.
        let took_time = !run.rehearsal && run.outcome != Some(Outcome::Interrupted);
        let passed = match (&job.schedule, job.state().next_at) {
            (Some(schedule), Some(due)) if took_time => {
                Some(schedule.passed(due, Timestamp::now()))
            }
            _ => None,
        };
        let storing = job.update(move |state| {
            state.last_run = Some(run);
            if let Some((times, next)) = passed {
                state.skipped += times;
                state.next_at = next;
            }
        });
        log_failure(storing.await);
    }

    async fn report_failure(&self, job: &ScheduledJob, run: &JobRun) -> Result<()> {
        let subject = format!("job {} in {}", run.job, job.spec.project.display());
        let mut text = format!("{subject}: {}", run.state());
        if let Some(error) = &run.error {
            text += &format!(": {}", error.message);
        }
        if let Some(id) = &run.session_id {
            text += &format!("; see `wstack attach {id}`");
        }
        let news = self.news.clone();
        blocking(move || {
            news.add(&subject, text);
            Ok(())
        })
        .await
    }
}

/// Returns a run's options. A rehearsal goes without the job's secrets, as a run after a reboot
/// does.
fn options_for(job: &ScheduledJob, cause: &Cause, config: &JobsConfig) -> TurnOptions {
    let mut options = job.spec.options.clone();
    options.cwd = None;
    let usual_timeout = config.approval_timeout_ms.get();
    options.approval_timeout_ms.get_or_insert(usual_timeout);
    let env = options.env.get_or_insert_default();
    if let Cause::Rehearsal { no_prompts } = cause {
        options.unattended = false;
        options.no_prompts |= no_prompts;
    } else {
        env.extend(job.secrets.clone());
        options.unattended = true;
    }
    options
}

fn prompt_for(job: &ScheduledJob, cause: &Cause) -> String {
    let mut prompt = job.spec.prompt.clone();
    if let Cause::Changed(files) = cause {
        prompt += &format!("\n\n[This turn was started by changes to these files:\n{files}]");
    }
    // This also keeps the prompt from being a slash command, which could change the mode or the
    // model that the agent was held to.
    if let Some(agent) = &job.spec.agent {
        prompt = format!("[A scheduled task from the agent {agent}.]\n\n{prompt}");
    }
    prompt
}
