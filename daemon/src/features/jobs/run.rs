//! One run, from its new session to its line in the history. Whoever calls these holds the job's
//! turn.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::blocking;
use wstack_protocol::methods::{JobRun, StartTurn, TurnOptions};
use wstack_protocol::{Error, Origin, Outcome, Result, Timestamp, TurnReport};

use super::job::Job;
use super::{JobsConfig, transcripts};
use crate::daemon::Daemon;
use crate::sessions::{NewSession, Starter};

/// A run whose turn has ended keeps the job a moment longer, to record that and to trim.
const WINDING_UP: Duration = Duration::from_secs(10);

pub enum Cause {
    /// This many of its times have come; `next` is the first that has not.
    Due {
        times: u64,
        next: Option<Timestamp>,
    },
    /// The files, as the model is told of them.
    Changed(String),
    Rehearsal {
        no_prompts: bool,
    },
}

pub async fn rehearse(daemon: Arc<Daemon>, job: Arc<Job>, no_prompts: bool) -> Result<JobRun> {
    let live = job
        .running()
        .and_then(|run| daemon.sessions.in_memory(&run.session_id?));
    let patience = if live.is_some_and(|it| !it.agent.open_turns().is_empty()) {
        Duration::ZERO
    } else {
        WINDING_UP
    };
    let turn = tokio::time::timeout(patience, job.turn.clone().lock_owned())
        .await
        .map_err(|_| {
            let session = job
                .running()
                .and_then(|run| run.session_id)
                .unwrap_or_else(|| job.spec.name.clone());
            Error::conflict(format!("{} is running", job.spec.name))
                .hint(format!("`wstack attach {session}` shows it"))
        })?;
    let run = begin(&daemon, &job, Cause::Rehearsal { no_prompts }).await?;
    tokio::spawn(async move {
        conclude(&daemon, &job).await;
        drop(turn);
    });
    Ok(run)
}

/// A run that cannot start is recorded as failed.
pub async fn begin(daemon: &Arc<Daemon>, job: &Arc<Job>, cause: Cause) -> Result<JobRun> {
    let before = job.state();
    let mut state = before.clone();
    let mut run = JobRun {
        job: job.spec.name.clone(),
        number: before.last_run.as_ref().map_or(0, |run| run.number) + 1,
        started_at: Timestamp::now(),
        rehearsal: matches!(cause, Cause::Rehearsal { .. }),
        ..JobRun::default()
    };
    if let Cause::Due { times, next } = cause {
        (run.missed, state.skipped, state.next_at) =
            (state.skipped + times.saturating_sub(1), 0, next);
    }
    state.last_run = Some(run.clone());
    // Stored first, so that a crash can cut a run short but never repeat it.
    let started = async {
        job.update(move |stored| *stored = state).await?;
        start_turn(daemon, job, cause).await
    };
    match started.await {
        Ok((session, turn)) => {
            (run.session_id, run.turn_id) = (Some(session), Some(turn));
            let started = run.clone();
            log(job
                .update(move |state| state.last_run = Some(started))
                .await);
            // A removal that came while the run began found no session to cancel.
            let live = run
                .session_id
                .as_ref()
                .and_then(|id| daemon.sessions.in_memory(id));
            if let Some(live) = live.filter(|_| job.removed.is_cancelled()) {
                log(live.cancel(daemon, None).await.map(drop));
            }
            Ok(run)
        }
        // The next daemon finds the job still due.
        Err(error) if daemon.sessions.admit().await.is_err() => {
            log(job.update(move |state| *state = before).await);
            Err(error)
        }
        Err(error) => {
            record(
                daemon,
                job,
                run,
                TurnReport::new("", Outcome::Failed, Some(error.clone())),
            )
            .await;
            Err(error)
        }
    }
}

async fn start_turn(daemon: &Arc<Daemon>, job: &Job, cause: Cause) -> Result<(String, String)> {
    let (spec, cwd) = (&job.spec, job.cwd());
    if !cwd.is_dir() {
        return Err(
            Error::not_found(format!("its folder `{}` has gone", cwd.display()))
                .hint("bring the folder back, or remove the job"),
        );
    }
    let config = JobsConfig::of(daemon, &spec.project)?;
    let mut options = TurnOptions {
        cwd: None,
        unattended: true,
        ..spec.options.clone()
    };
    let (mut env, mut prompt) = (options.env.take().unwrap_or_default(), spec.prompt.clone());
    options
        .approval_timeout_ms
        .get_or_insert(config.approval_timeout_ms.get());
    match &cause {
        Cause::Rehearsal { no_prompts } => {
            (options.unattended, options.no_prompts) = (false, options.no_prompts || *no_prompts);
        }
        _ => env.extend(job.secrets.clone()),
    }
    if let Cause::Changed(files) = cause {
        prompt += &format!("\n\n[This turn was started by changes to these files:\n{files}]");
    }
    // A slash command could change the mode or the model that the agent was held to.
    if let Some(agent) = &spec.agent {
        prompt = format!("[A scheduled task from the agent {agent}.]\n\n{prompt}");
    }
    let (name, worktree) = (Some(spec.name.clone()), spec.worktree);
    let new = NewSession {
        cwd,
        env: env.clone(),
        name,
        origin: Origin::Job,
        worktree,
        ..NewSession::default()
    };
    let live = daemon.create_session(new).await?;
    options.env = Some(env);
    let starter = if spec.agent.is_some() {
        Starter::AgentsJob
    } else {
        Starter::Caller
    };
    match live
        .start_turn_for(
            daemon,
            StartTurn {
                prompt,
                options,
                ..StartTurn::default()
            },
            starter,
        )
        .await
    {
        Ok(turn) => Ok((live.agent.id().into(), turn.turn_id)),
        Err(error) => {
            log(
                transcripts::remove(daemon, &live.agent.summary(), job.spec.options.env.clone())
                    .await,
            );
            Err(error)
        }
    }
}

/// Waits for the open run's end and records it. The journal knows how it went, also if another
/// daemon began it.
pub async fn conclude(daemon: &Arc<Daemon>, job: &Arc<Job>) {
    let Some(run) = job.running() else { return };
    let ending = async {
        let ids = run.session_id.as_ref().zip(run.turn_id.as_ref());
        let (session, turn) =
            ids.ok_or_else(|| Error::failed("the daemon died as the run began"))?;
        let live = daemon.session(session).await?;
        let report = live.removed.run_until_cancelled(live.end_of(turn, 0)).await;
        report.ok_or_else(|| Error::not_found("its session was removed"))?
    };
    let report = ending
        .await
        .unwrap_or_else(|error| TurnReport::new("", Outcome::Interrupted, Some(error)));
    record(daemon, job, run, report).await;
    if !daemon.sessions.winding_down.is_cancelled() {
        log(transcripts::trim(daemon, job).await);
    }
}

async fn record(daemon: &Arc<Daemon>, job: &Arc<Job>, run: JobRun, report: TurnReport) {
    let run = JobRun {
        outcome: Some(report.outcome),
        error: report.error,
        spend: report.spend,
        ..run
    };
    if !run.rehearsal && !matches!(report.outcome, Outcome::Completed | Outcome::Cancelled) {
        let (daemon, about) = (
            daemon.clone(),
            format!("job {} in {}", run.job, job.spec.project.display()),
        );
        let why = run.error.as_ref().map_or_else(
            || run.state(),
            |it| format!("{}: {}", run.state(), it.message),
        );
        let look = run
            .session_id
            .as_ref()
            .map(|id| format!("; see `wstack attach {id}`"))
            .unwrap_or_default();
        let tell = move || {
            daemon
                .jobs
                .news
                .add(&about, format!("{about}: {why}{look}"));
            Ok(())
        };
        log(blocking(tell).await);
    }
    // Times that came during a scheduled run are skipped, or a slow job would never rest.
    let took_time = !run.rehearsal && report.outcome != Outcome::Interrupted;
    let due = job
        .schedule
        .as_ref()
        .zip(job.state().next_at)
        .filter(|_| took_time);
    let passed = due.map(|(schedule, due)| schedule.passed(due, Timestamp::now()));
    let stored = job.update(move |state| {
        state.last_run = Some(run);
        if let Some((times, next)) = passed {
            (state.skipped, state.next_at) = (state.skipped + times, next);
        }
    });
    log(stored.await);
}

pub fn log(result: Result<()>) {
    result.unwrap_or_else(|error| tracing::warn!("{}", error.message));
}
