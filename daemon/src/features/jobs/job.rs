//! One job and its folder: `job.json` says what it is and where it stands, and `runs.json` is its
//! history.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use wstack_api::{blocking, lock};
use wstack_protocol::methods::{JobInfo, JobRun, TurnOptions};
use wstack_protocol::{Error, Result};

use super::definition::{Definition, Revision};
use super::schedule;
use super::state::State;
use super::trace::RunTrace;
use crate::base::storage::{self, document};
use crate::sessions::Run;

const JOB_FILE: &str = "job.json";
const HISTORY_FILE: &str = "runs.json";
const MAX_RUNS: usize = 200;

/// A schedule or a watcher.
pub struct ScheduledJob {
    /// Which job it is, which never changes.
    pub spec: Spec,
    /// Held for the length of a run.
    pub(super) run_lock: Arc<tokio::sync::Mutex<()>>,
    /// Held from the check of a new revision until that has its task.
    pub(super) revising: Arc<tokio::sync::Mutex<()>>,
    /// Fires when it is removed, or replaced because its checkout has moved.
    pub(super) removed: CancellationToken,
    /// What happened during a watcher's latest run.
    pub(super) trace: Arc<RunTrace>,
    told_problem: Mutex<Option<String>>,
    folder: PathBuf,
    /// Also held while the folder is written to, so that a removal comes wholly before or after.
    current: Mutex<Current>,
}

/// The fixed part of `job.json`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Its name, which no other job of the checkout has.
    pub name: String,
    /// The root of its checkout.
    pub project: PathBuf,
    /// Whether a later daemon takes it up.
    pub survives_restarts: bool,
    /// The address of the agent that added it, if no person did.
    pub agent: Option<String>,
}

struct Current {
    revision: Arc<Revision>,
    state: State,
}

/// The content of `job.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    #[serde(flatten)]
    pub spec: Spec,
    #[serde(flatten)]
    pub definition: Definition,
    pub state: State,
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    runs: Vec<JobRun>,
}

impl ScheduledJob {
    /// Creates a job in memory. [`Self::save`] stores it.
    pub(super) fn new(folder: PathBuf, stored: Stored) -> Result<Arc<Self>> {
        let removed = CancellationToken::new();
        let current = Current {
            revision: Revision::new(stored.definition, &removed)?,
            state: stored.state,
        };
        Ok(Arc::new(Self {
            spec: stored.spec,
            run_lock: Arc::default(),
            revising: Arc::default(),
            removed,
            trace: Arc::new(RunTrace::new(&folder)),
            told_problem: Mutex::default(),
            folder,
            current: current.into(),
        }))
    }

    /// Reads the job in a folder, if it has one. One that was not to outlive its daemon is erased.
    pub(super) fn load(folder: PathBuf) -> Result<Option<Arc<Self>>> {
        if !folder.is_dir() {
            return Ok(None);
        }
        let Some(stored) = document::read(&folder.join(JOB_FILE))? else {
            return Ok(None);
        };
        let job = Self::new(folder, stored)?;
        if !job.spec.survives_restarts {
            job.erase()?;
            return Ok(None);
        }
        Ok(Some(job))
    }

    /// Ends this job, and returns the same one for its checkout's new root, unless it has been
    /// removed. May block.
    pub(super) fn hand_over(&self, root: &Path) -> Result<Option<Arc<Self>>> {
        let current = lock(&self.current);
        if self.removed.is_cancelled() {
            return Ok(None);
        }
        let mut moved = self.stored(&current.revision, &current.state);
        let cwd = current.revision.definition.cwd(&self.spec.project);
        let inside = cwd
            .strip_prefix(&self.spec.project)
            .unwrap_or(Path::new(""));
        moved.definition.options.cwd = Some(root.iter().chain(inside).collect());
        moved.spec.project = root.into();
        self.store(&moved)?;
        self.removed.cancel();
        Self::new(self.folder.clone(), moved).map(Some)
    }

    /// Returns the id under which the daemon holds the secret variables of whoever added it.
    pub(super) fn secrets_id(&self) -> String {
        let name = self.folder.file_name().unwrap_or_default();
        format!("job/{}", name.display())
    }

    /// Returns its present revision.
    pub(super) fn revision(&self) -> Arc<Revision> {
        lock(&self.current).revision.clone()
    }

    /// Stores the next revision and ends the present one. After an error, nothing has changed. May
    /// block.
    pub(super) fn revise(&self, next: Arc<Revision>) -> Result<()> {
        let mut current = lock(&self.current);
        if self.removed.is_cancelled() {
            let message = format!(
                "the job `{}` has just been removed or moved",
                self.spec.name
            );
            return Err(Error::not_found(message));
        }
        let mut state = current.state.clone();
        if !next.definition.has_times_of(&current.revision.definition) {
            state.reschedule(next.first_time());
        }
        self.store(&self.stored(&next, &state))?;
        current.revision.ended.cancel();
        *current = Current {
            revision: next,
            state,
        };
        Ok(())
    }

    /// Returns when it was added, or a run last began or ended, by the file system's clock.
    pub(super) fn last_stored(&self) -> Option<SystemTime> {
        let metadata = self.folder.join(JOB_FILE).metadata().ok()?;
        metadata.modified().ok()
    }

    /// Reads another document in the job's folder. May block.
    pub(super) fn read_beside<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        document::read(&self.folder.join(name))
    }

    /// Writes another document into the job's folder, unless `revision` has ended. May block.
    pub(super) fn write_beside(
        &self,
        revision: &Revision,
        name: &str,
        content: &impl Serialize,
    ) -> Result<()> {
        let _no_ending = lock(&self.current);
        if revision.ended.is_cancelled() {
            return Ok(());
        }
        document::write(&self.folder.join(name), content)
    }

    /// Removes another document from the job's folder, if it is there. May block.
    pub(super) fn remove_beside(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        match std::fs::remove_file(&path) {
            Err(cause) if path.exists() => {
                Err(Error::io(format!("remove `{}`", path.display()), cause))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn state(&self) -> State {
        lock(&self.current).state.clone()
    }

    /// Returns the record of the run that has begun and not ended.
    pub(super) fn running(&self) -> Option<JobRun> {
        lock(&self.current).state.running().cloned()
    }

    /// Returns the handle of the run that has not ended, once that has a turn.
    pub(super) fn open_run(&self) -> Option<Run> {
        let record = self.running()?;
        Some(Run {
            turn_id: record.turn_id?,
            session_id: record.session_id?,
            // The session was made for this run.
            after_seq: 0,
        })
    }

    /// Changes the state in memory, unless `revision` has ended. [`Self::save`] stores it.
    pub(super) fn change_under<T>(
        &self,
        revision: &Revision,
        change: impl FnOnce(&mut State) -> T,
    ) -> Option<T> {
        let mut current = lock(&self.current);
        (!revision.ended.is_cancelled()).then(|| change(&mut current.state))
    }

    /// Changes the state and stores it, and adds a run that has just ended to the history. `change`
    /// also gets the present revision.
    ///
    /// The change holds in memory even if it cannot be stored, or a full disk would keep a job due
    /// for ever.
    pub(super) async fn update(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State, &Revision) + Send + 'static,
    ) -> Result<()> {
        let job = self.clone();
        blocking(move || {
            let Current { revision, state } = &mut *lock(&job.current);
            let running = state.running().map(|run| run.number);
            change(state, revision);
            if job.removed.is_cancelled() {
                return Ok(());
            }
            let remembered = match &state.last_run {
                Some(run) if running == Some(run.number) && run.outcome.is_some() => {
                    job.remember(run)
                }
                _ => Ok(()),
            };
            job.store(&job.stored(revision, state))?;
            remembered
        })
        .await
    }

    /// Stores the job as it is.
    pub(super) async fn save(self: &Arc<Self>) -> Result<()> {
        self.update(|_, _| {}).await
    }

    fn stored(&self, revision: &Revision, state: &State) -> Stored {
        Stored {
            spec: self.spec.clone(),
            definition: revision.definition.clone(),
            state: state.clone(),
        }
    }

    fn store(&self, stored: &Stored) -> Result<()> {
        document::write(&self.folder.join(JOB_FILE), stored)
    }

    fn remember(&self, run: &JobRun) -> Result<()> {
        let runs = self.history_with(Some(run.clone()))?;
        document::write(&self.folder.join(HISTORY_FILE), &History { runs })
    }

    /// Returns its runs, newest first. May block.
    pub fn runs(&self) -> Result<Vec<JobRun>> {
        self.history_with(self.state().last_run)
    }

    fn history_with(&self, last: Option<JobRun>) -> Result<Vec<JobRun>> {
        let History { mut runs } = self.read_beside(HISTORY_FILE)?.unwrap_or_default();
        runs.retain(|run| last.as_ref().is_none_or(|last| run.number < last.number));
        Ok(last.into_iter().chain(runs).take(MAX_RUNS).collect())
    }

    /// Deletes its folder, which ends its task. May block.
    pub(super) fn erase(&self) -> Result<()> {
        let _no_update = lock(&self.current);
        if let Err(cause) = std::fs::remove_dir_all(&self.folder)
            && self.folder.exists()
        {
            let action = format!("remove `{}`", self.folder.display());
            return Err(Error::io(action, cause));
        }
        self.removed.cancel();
        storage::sync_parent(&self.folder)
    }

    /// Describes it for a client.
    pub fn info(&self) -> JobInfo {
        let current = lock(&self.current);
        let problem = current.revision.problem();
        let Stored {
            spec,
            definition,
            state,
        } = self.stored(&current.revision, &current.state);
        drop(current);
        let zone = schedule::zone(&definition.time_zone).ok();
        let local = state.next_at.zip(zone);
        let local = local.map(|(time, zone)| time.to_zoned_datetime(zone));
        JobInfo {
            name: spec.name,
            project: spec.project,
            prompt: definition.prompt,
            trigger: definition.trigger,
            time_zone: definition.time_zone,
            enabled: definition.enabled,
            agent: spec.agent,
            worktree: definition.worktree,
            options: TurnOptions {
                env: None,
                ..definition.options
            },
            next_at: state.next_at,
            next_local: local.map(|time| time.strftime("%F %T %Z").to_string()),
            last_run: state.last_run,
            problem,
        }
    }

    /// Returns a watcher's problem, unless the last call returned the same one.
    pub(super) fn untold_problem(&self) -> Option<String> {
        let problem = self.revision().problem();
        let told = std::mem::replace(&mut *lock(&self.told_problem), problem.clone());
        if problem == told {
            return None;
        }
        Some(format!("watcher {}: {}", self.spec.name, problem?))
    }
}
