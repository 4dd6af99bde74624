//! The sessions that runs leave behind: which may go, and removing them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::{Environment, blocking};
use wstack_protocol::{Error, ErrorKind, EventKind, Origin, Result, SessionSummary, Timestamp};

use super::job::ScheduledJob;
use super::{JobList, JobsConfig};
use crate::base::project::{Projects, main_of};
use crate::base::storage::Journal;
use crate::features::worktrees::Worktrees;
use crate::sessions::{Sessions, Settings, directory_in};

const SECONDS_IN_A_DAY: i64 = 86_400;

/// Decides which of the runs' sessions nobody will miss, and removes them.
pub struct Transcripts {
    pub(super) sessions: Arc<Sessions>,
    pub(super) projects: Arc<Projects>,
    pub(super) worktrees: Arc<Worktrees>,
    pub(super) jobs: Arc<JobList>,
}

impl Transcripts {
    /// Applies the caps to every job's transcripts in this job's project, removed jobs included.
    pub(super) async fn trim(self: &Arc<Self>, job: &ScheduledJob, caps: JobsConfig) -> Result<()> {
        let main = main_of(&job.spec.project);
        let transcripts = self.clone();
        for session in blocking(move || transcripts.expired(&main, &caps)).await? {
            if let Err(error) = self.remove(&session, job).await
                && !matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound)
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Returns the runs that are beyond the caps, each after its subagents. May block.
    fn expired(&self, main: &Path, caps: &JobsConfig) -> Result<Vec<SessionSummary>> {
        let team = self.sessions.registry().of_team(main);
        let all: Vec<_> = team.collect::<Result<_>>()?;
        let mut counts = HashMap::new();
        let mut expired = Vec::new();
        for run in all.iter().filter(|session| session.origin == Origin::Job) {
            let count = counts.entry(&run.name).or_insert(0);
            *count += 1;
            // A job's latest stays, however seldom it runs.
            let is_old = *count > 1 && is_older(run.updated_at, caps.keep_days.get());
            if (*count > caps.keep_runs.get() || is_old) && self.may_go(run) {
                expired.extend(with_subagents(run, &all));
            }
        }
        expired.retain(|session| self.may_go(session));
        Ok(expired)
    }

    /// Returns the folder that holds a session's files.
    pub fn directory(&self, session: &SessionSummary) -> PathBuf {
        let folder = self.projects.folders().get_or_new(&session.project);
        directory_in(&folder.state(self.projects.home()), &session.id)
    }

    /// Returns whether a run's session, or its subagent's, is at rest and is no person's. One that
    /// a person has continued is theirs. May block.
    pub fn may_go(&self, session: &SessionSummary) -> bool {
        let jobs = self.jobs.of(None);
        let mut open_runs = jobs.iter().filter_map(|job| job.open_run());
        if session.status.is_active() || open_runs.any(|run| run.session_id == session.id) {
            return false;
        }
        let directory = self.directory(session);
        worked_only_for_parent(&directory) || has_one_turn_at_most(&directory)
    }

    /// Removes a run's session and its worktree. If that has unmerged work or a person's session,
    /// both stay and the error is a conflict.
    pub(super) async fn remove(&self, session: &SessionSummary, job: &ScheduledJob) -> Result<()> {
        if let Some(main) = session.main_checkout.clone()
            && let Some(branch) = session.branch.clone()
            && session.project.is_dir()
        {
            let registry = self.sessions.registry().clone();
            let worktrees = self.worktrees.clone();
            let variables = job.revision().definition.options.env.clone();
            let env = Environment::new(variables.unwrap_or_default());
            let checkout = session.project.clone();
            blocking(move || {
                let mut team = registry.of_team(&main).flatten();
                if team.any(|other| other.origin == Origin::Person && other.project == checkout) {
                    return Err(Error::conflict("a person has worked in the run's worktree"));
                }
                worktrees.remove(&main, &branch, &env)
            })
            .await?;
        }
        self.sessions.remove(&session.id).await
    }
}

/// Returns whether `time` is at least this many days ago. With 0 days, any time is.
pub fn is_older(time: Timestamp, days: u32) -> bool {
    let age = Timestamp::now().duration_since(time);
    days == 0 || age.as_secs() >= i64::from(days) * SECONDS_IN_A_DAY
}

/// Returns a session's descendants among `all`, each before its parent, and then the session.
pub fn with_subagents(session: &SessionSummary, all: &[SessionSummary]) -> Vec<SessionSummary> {
    let mut family = Vec::new();
    for child in all {
        if child.parent.as_ref() == Some(&session.id) {
            family.extend(with_subagents(child, all));
        }
    }
    family.push(session.clone());
    family
}

/// Returns whether this is a subagent whose every task came from its parent.
fn worked_only_for_parent(directory: &Path) -> bool {
    let settings = Settings::load(directory).ok().flatten();
    settings.is_some_and(|settings| settings.last_turn.for_parent && !settings.prompted_by_person)
}

fn has_one_turn_at_most(directory: &Path) -> bool {
    let Ok(events) = Journal::scan(&Journal::path_in(directory)) else {
        return false;
    };
    let mut prompts = 0;
    for event in events {
        let Ok(event) = event else {
            return false;
        };
        // A damaged line may have been a prompt, and so counts as one.
        if event.is_none_or(|event| matches!(event.kind, EventKind::TurnQueued { .. })) {
            prompts += 1;
        }
    }
    prompts <= 1
}
