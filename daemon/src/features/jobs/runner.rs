//! One run of a job, from its new session to its line in the history.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::blocking;
use wstack_protocol::methods::{JobRun, TurnOptions, Variables};
use wstack_protocol::{Error, Origin, Outcome, Result, Status, Timestamp};

use super::definition::{Definition, Revision};
use super::job::ScheduledJob;
use super::state::{Beginning, State};
use super::{JobsConfig, Transcripts, log_failure};
use crate::base::config::ConfigLoader;
use crate::base::project::{Project, Projects};
use crate::features::alerts::Alerts;
use crate::features::news::News;
use crate::features::undo::Ledger;
use crate::features::worktrees::Worktrees;
use crate::sessions::{CheckoutMaker, Initiator, NewSession, OnStop, Run, RunEnd, Runs, Sessions};

/// A run whose turn has ended keeps the job a moment longer, to record that and to trim.
const WINDING_UP: Duration = Duration::from_secs(10);
/// A run whose beginning has seen this many daemons end may be the cause, and is given up.
const MAX_FALSE_STARTS: u32 = 3;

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
    pub alerts: Arc<Alerts>,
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

    /// Returns whether the task of this revision must begin no more runs.
    pub async fn must_stop(&self, job: &ScheduledJob, revision: &Revision) -> bool {
        self.has_ended(job)
            || revision.ended.is_cancelled()
            || self.sessions.admission().is_closed().await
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
        let cause = Cause::Rehearsal { no_prompts };
        let record = self.begin(&job, &job.revision(), cause).await?;
        tokio::spawn(async move {
            self.conclude(&job).await;
            drop(run_lock);
        });
        Ok(record)
    }

    /// Begins a run, unless the revision has ended. One that cannot start is recorded as failed.
    pub async fn begin(
        &self,
        job: &Arc<ScheduledJob>,
        revision: &Revision,
        cause: Cause,
    ) -> Result<JobRun> {
        let session_id = wstack_core::new_id();
        let enter = |state: &mut State| enter_run(state, &job.spec.name, &session_id, &cause);
        let Some(mut record) = job.change_under(revision, enter) else {
            let message = format!("{} has just been changed or removed", job.spec.name);
            return Err(Error::conflict(message).hint("try again"));
        };

        // The run is stored first, so that a crash can cut it short but never repeat it.
        let starting = async {
            job.save().await?;
            if revision.definition.trigger.is_watcher() {
                job.trace.clear();
                job.trace.record(&Ledger::of(&self.project_of(job)));
            }
            let definition = &revision.definition;
            self.start_turn(job, definition, &session_id, cause).await
        };
        let run = match starting.await {
            Ok(run) => run,
            Err(error) => {
                if self.sessions.admission().is_closed().await {
                    // The next daemon finds the job still due.
                    log_failure(job.update(|state, _| state.take_back_run()).await);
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
        let started = record.clone();
        log_failure(job.update(move |state, _| state.set_run(started)).await);
        // A removal that came while the run began found no session to cancel.
        if job.removed.is_cancelled() {
            log_failure(self.runs.cancel_session(&run).await);
        }
        Ok(record)
    }

    /// Picks up where the last daemon left a job. A run that it stored, but never gave a turn, is
    /// taken back, so that the job is still due. Any other open run is left to [`Self::conclude`].
    pub async fn take_up(&self, job: &Arc<ScheduledJob>) {
        if job.revision().definition.trigger.is_watcher() {
            job.trace.load();
            if job.open_run().is_some() {
                job.trace.record(&Ledger::of(&self.project_of(job)));
            }
        }
        let state = job.state();
        let Some(Beginning { session_id, .. }) = state.beginning else {
            return;
        };
        if let Ok(session) = self.sessions.registry().find(&session_id, None) {
            if session.status != Status::Idle || session.outcome.is_some() {
                let naming = job.update(|state, _| {
                    if let Some(run) = &mut state.last_run {
                        run.session_id = Some(session_id);
                    }
                });
                return log_failure(naming.await);
            }
            log_failure(self.transcripts.remove(&session, job).await);
        }
        if state.false_starts + 1 < MAX_FALSE_STARTS {
            let taking_back = job.update(|state, _| {
                state.take_back_run();
                state.false_starts += 1;
            });
            log_failure(taking_back.await);
        }
    }

    async fn start_turn(
        &self,
        job: &ScheduledJob,
        definition: &Definition,
        session_id: &str,
        cause: Cause,
    ) -> Result<Run> {
        let spec = &job.spec;
        let cwd = definition.cwd(&spec.project);
        if !cwd.is_dir() {
            let message = format!("its folder `{}` has gone", cwd.display());
            return Err(Error::not_found(message).hint("bring the folder back, or remove the job"));
        }
        let config = self.config_of(job)?;
        let secrets = self.sessions.secrets();
        let secrets = secrets.restore(&job.secrets_id(), &Variables::new());
        let options = options_for(definition, secrets, &cause, &config);
        let worktrees: Arc<dyn CheckoutMaker> = self.worktrees.clone();
        let new = NewSession {
            id: Some(session_id.into()),
            cwd: cwd.into(),
            env: options.env.clone().unwrap_or_default(),
            name: Some(spec.name.clone()),
            origin: Origin::Job,
            checkout: definition.worktree.then_some(worktrees),
            ..NewSession::default()
        };
        let session = self.sessions.create(new).await?;

        let initiator = match spec.agent {
            Some(_) => Initiator::AgentsJob,
            None => Initiator::Caller,
        };
        let prompt = prompt_for(job, definition, &cause);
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
        job.trace.stop();
        let went_well = matches!(run.outcome, Some(Outcome::Completed | Outcome::Cancelled));
        if !run.rehearsal && !went_well {
            log_failure(self.report_failure(job, &run).await);
        }
        // Times that came during a scheduled run are skipped, or a slow job would never rest.
        let took_time = !run.rehearsal && run.outcome != Some(Outcome::Interrupted);
        // A daemon may have died between the run's end and this, and the times since are due.
        let registry = self.sessions.registry();
        let session = run.session_id.as_ref().map(|id| registry.find(id, None));
        let ended_at = match session {
            Some(Ok(session)) => session.updated_at.min(Timestamp::now()),
            _ => Timestamp::now(),
        };
        let storing = job.update(move |state, revision| {
            state.set_run(run);
            if took_time
                && let Some(schedule) = &revision.schedule
                && let Some(due) = state.next_at
            {
                let (times, next) = schedule.passed(due, ended_at);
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
        if let (None, Some(error)) = (&run.session_id, &run.error) {
            let revision = job.revision();
            let public = revision.definition.options.env.clone().unwrap_or_default();
            let env = self.sessions.secrets().restore(&job.secrets_id(), &public);
            let project = &job.spec.project;
            self.alerts.job_did_not_start(&run.job, project, env, error);
        }
        let news = self.news.clone();
        let session_id = run.session_id.clone();
        blocking(move || {
            news.add_about(session_id, &subject, text);
            Ok(())
        })
        .await
    }
}

/// Enters a new run in a job's state, with what it takes to undo that, and returns its record.
fn enter_run(state: &mut State, job: &str, session_id: &str, cause: &Cause) -> JobRun {
    let before = Box::new(state.clone());
    let mut record = JobRun {
        job: job.into(),
        number: state.last_run.as_ref().map_or(0, |run| run.number) + 1,
        started_at: Timestamp::now(),
        ..JobRun::default()
    };
    match cause {
        Cause::Due { times, next } => {
            record.missed = state.skipped + times.saturating_sub(1);
            state.skipped = 0;
            state.next_at = *next;
        }
        Cause::Changed(_) => state.batches += 1,
        Cause::Rehearsal { .. } => record.rehearsal = true,
    }
    state.last_run = Some(record.clone());
    state.beginning = Some(Beginning {
        session_id: session_id.into(),
        before,
    });
    record
}

/// Returns a run's options. A rehearsal goes without the job's secrets, as a run after a reboot
/// does.
fn options_for(
    definition: &Definition,
    secrets: Variables,
    cause: &Cause,
    config: &JobsConfig,
) -> TurnOptions {
    let mut options = definition.options.clone();
    options.cwd = None;
    let usual_timeout = config.approval_timeout_ms.get();
    options.approval_timeout_ms.get_or_insert(usual_timeout);
    let env = options.env.get_or_insert_default();
    if let Cause::Rehearsal { no_prompts } = cause {
        options.unattended = false;
        options.no_prompts |= no_prompts;
    } else {
        env.extend(secrets);
        options.unattended = true;
    }
    options
}

fn prompt_for(job: &ScheduledJob, definition: &Definition, cause: &Cause) -> String {
    let mut prompt = definition.prompt.clone();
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
