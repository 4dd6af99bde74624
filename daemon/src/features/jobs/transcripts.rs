//! The sessions that runs leave behind: which may go, and removing them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::{Environment, blocking};
use wstack_protocol::methods::Variables;
use wstack_protocol::{ErrorKind, Origin, Result, SessionSummary, Timestamp};

use super::JobsConfig;
use super::job::Job;
use crate::base::project::main_of;
use crate::base::storage::Journal;
use crate::daemon::Daemon;
use crate::features::worktrees;
use crate::sessions::Settings;

/// Applies the caps to every job's transcripts in this job's project, removed jobs included.
pub async fn trim(daemon: &Arc<Daemon>, job: &Job) -> Result<()> {
    let (config, main) = (
        JobsConfig::of(daemon, &job.spec.project)?,
        main_of(&job.spec.project),
    );
    let looking = daemon.clone();
    let expired = blocking(move || {
        let all: Vec<_> = looking.sessions.of_team(&main).collect::<Result<_>>()?;
        let (mut counts, now) = (HashMap::<_, u32>::new(), Timestamp::now());
        let is_expired = |session: &&SessionSummary| {
            let count = counts.entry(session.name.clone()).or_default();
            *count += 1;
            // A job's latest stays, however seldom it runs.
            let is_old = *count > 1 && is_older(session.updated_at, config.keep_days.get(), now);
            (*count > config.keep_runs.get() || is_old) && may_go(&looking, session)
        };
        let runs = all
            .iter()
            .filter(|it| it.origin == Origin::Job)
            .filter(is_expired);
        Ok(runs
            .flat_map(|run| with_subagents(run, &all))
            .filter(|it| may_go(&looking, it))
            .collect::<Vec<_>>())
    });
    for session in expired.await? {
        match remove(daemon, &session, job.spec.options.env.clone()).await {
            Err(error) if !matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound) => {
                return Err(error);
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn is_older(time: Timestamp, days: u32, now: Timestamp) -> bool {
    days == 0 || now.duration_since(time).as_secs() >= i64::from(days) * 86_400
}

pub fn with_subagents(session: &SessionSummary, all: &[SessionSummary]) -> Vec<SessionSummary> {
    let children = all
        .iter()
        .filter(|it| it.parent.as_ref() == Some(&session.id));
    children
        .flat_map(|child| with_subagents(child, all))
        .chain([session.clone()])
        .collect()
}

pub fn directory(daemon: &Daemon, session: &SessionSummary) -> PathBuf {
    daemon
        .projects
        .folders()
        .get_or_new(&session.project)
        .state(&daemon.home)
        .join("sessions")
        .join(&session.id)
}

/// A run that a person has continued is that person's session. May block.
pub fn may_go(daemon: &Daemon, session: &SessionSummary) -> bool {
    let is_open = |job: &Arc<Job>| {
        job.running()
            .is_some_and(|run| run.session_id.as_ref() == Some(&session.id))
    };
    let has_one_turn = || {
        let journal = std::fs::read_to_string(Journal::path_in(&directory(daemon, session)));
        journal.is_ok_and(|text| text.matches(r#""type":"turn.queued""#).count() <= 1)
    };
    // A subagent may have had several tasks from its parent.
    let worked_only_for_parent = || {
        let settings = Settings::load(&directory(daemon, session)).ok().flatten();
        settings
            .is_some_and(|settings| settings.last_turn.for_parent && !settings.prompted_by_person)
    };
    let is_at_rest = !session.status.is_active() && !daemon.jobs.of(None).iter().any(is_open);
    is_at_rest && (worked_only_for_parent() || has_one_turn())
}

/// Removes its worktree too. If that has unmerged work or a person's session, both stay and the
/// error is a conflict.
pub async fn remove(
    daemon: &Arc<Daemon>,
    session: &SessionSummary,
    env: Option<Variables>,
) -> Result<()> {
    let worktree = session.main_checkout.clone().zip(session.branch.clone());
    if let Some((main, branch)) = worktree.filter(|_| session.project.is_dir()) {
        let (daemon, env) = (daemon.clone(), Environment::new(env.unwrap_or_default()));
        let checkout = session.project.clone();
        blocking(move || {
            if daemon
                .sessions
                .of_team(&main)
                .flatten()
                .any(|it| it.origin == Origin::Person && it.project == checkout)
            {
                return Err(wstack_protocol::Error::conflict(
                    "a person has worked in the run's worktree",
                ));
            }
            worktrees::remove(&daemon, &main, &branch, &env)
        })
        .await?;
    }
    daemon.remove_session(&session.id).await
}
