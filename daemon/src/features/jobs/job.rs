//! One job and its folder: `job.json` says what it is and where it stands, and `runs.json` is its
//! history.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use wstack_api::{blocking, lock};
use wstack_protocol::methods::{JobInfo, JobRun, Trigger, TurnOptions, Variables};
use wstack_protocol::{Error, Result, Timestamp};

use super::schedule::{self, Schedule};
use super::tree::Problem;
use crate::base::storage::{self, document};
use crate::sessions::Run;

const JOB_FILE: &str = "job.json";
const HISTORY_FILE: &str = "runs.json";
const MAX_RUNS: usize = 200;

/// A schedule or a watcher.
pub struct ScheduledJob {
    /// What it is, which never changes.
    pub spec: Spec,
    /// When it is due. A watcher has none.
    pub(super) schedule: Option<Schedule>,
    /// The secret variables of whoever added it. They end with this daemon.
    pub(super) secrets: Variables,
    /// Held for the length of a run.
    pub(super) run_lock: Arc<tokio::sync::Mutex<()>>,
    /// Fires when it is removed, or replaced because its checkout has moved.
    pub(super) removed: CancellationToken,
    problem: Mutex<Problem>,
    told_problem: Mutex<Option<String>>,
    folder: PathBuf,
    /// Also held while the folder is written to, so that a removal comes wholly before or after.
    state: Mutex<State>,
}

/// The right to run a job.
pub type RunLock = tokio::sync::OwnedMutexGuard<()>;

/// The fixed part of `job.json`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Its name, which no other job of the checkout has.
    pub name: String,
    /// The root of its checkout.
    pub project: PathBuf,
    /// What each run is asked to do.
    pub prompt: String,
    /// What starts a run.
    pub trigger: Trigger,
    /// The zone in which a cron expression is read.
    pub time_zone: String,
    /// Whether it is ever due.
    pub enabled: bool,
    /// Whether a later daemon takes it up.
    pub survives_restarts: bool,
    /// The address of the agent that added it, if no person did.
    pub agent: Option<String>,
    /// Whether each run gets a worktree.
    pub worktree: bool,
    /// The options of each run. Their environment has no secrets.
    pub options: TurnOptions,
}

/// The changing part of `job.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// When it is next due.
    pub next_at: Option<Timestamp>,
    /// How many of its times came during the last run.
    pub skipped: u64,
    /// The latest run, which has no outcome while it runs.
    pub last_run: Option<JobRun>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    spec: Spec,
    state: State,
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    runs: Vec<JobRun>,
}

impl ScheduledJob {
    /// Creates a job in memory. It is stored by its first [`update`](Self::update).
    pub(super) fn new(
        folder: PathBuf,
        spec: Spec,
        state: State,
        secrets: Variables,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            schedule: Schedule::of(&spec.trigger, &spec.time_zone)?,
            spec,
            secrets,
            run_lock: Arc::default(),
            removed: CancellationToken::new(),
            problem: Mutex::default(),
            told_problem: Mutex::default(),
            folder,
            state: state.into(),
        }))
    }

    /// Reads the job in a folder, if it has one. One that was not to outlive its daemon is erased.
    pub(super) fn load(folder: PathBuf) -> Result<Option<Arc<Self>>> {
        if !folder.is_dir() {
            return Ok(None);
        }
        let Some(Stored { spec, state }) = document::read(&folder.join(JOB_FILE))? else {
            return Ok(None);
        };
        let job = Self::new(folder, spec, state, Variables::new())?;
        if !job.spec.survives_restarts {
            job.erase()?;
            return Ok(None);
        }
        Ok(Some(job))
    }

    /// Ends this job, and returns the same one for its checkout's new root, unless it has been
    /// removed. May block.
    pub(super) fn hand_over(&self, root: &Path) -> Result<Option<Arc<Self>>> {
        let state = lock(&self.state);
        if self.removed.is_cancelled() {
            return Ok(None);
        }
        let mut spec = self.spec.clone();
        let cwd = self.cwd();
        let inside = cwd.strip_prefix(&spec.project).unwrap_or(Path::new(""));
        spec.options.cwd = Some(root.iter().chain(inside).collect());
        spec.project = root.into();
        self.store(&spec, &state)?;
        self.removed.cancel();
        let secrets = self.secrets.clone();
        Self::new(self.folder.clone(), spec, state.clone(), secrets).map(Some)
    }

    /// Returns the directory that its runs work in.
    pub(super) fn cwd(&self) -> &Path {
        let cwd = self.spec.options.cwd.as_deref();
        cwd.unwrap_or(&self.spec.project)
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

    /// Writes another document into the job's folder, unless the job has been removed. May block.
    pub(super) fn write_beside(&self, name: &str, content: &impl Serialize) -> Result<()> {
        let _no_removal = lock(&self.state);
        if self.removed.is_cancelled() {
            return Ok(());
        }
        document::write(&self.folder.join(name), content)
    }

    pub(super) fn state(&self) -> State {
        lock(&self.state).clone()
    }

    /// Returns the record of the run that has begun and not ended.
    pub(super) fn running(&self) -> Option<JobRun> {
        self.state().last_run.filter(|run| run.outcome.is_none())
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

    /// Changes the state and stores it, and adds a run that has just ended to the history.
    ///
    /// The change holds in memory even if it cannot be stored, or a full disk would keep a job due
    /// for ever.
    pub(super) async fn update(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State) + Send + 'static,
    ) -> Result<()> {
        let job = self.clone();
        blocking(move || {
            let mut state = lock(&job.state);
            let last_run = state.last_run.as_ref();
            let was_running = last_run.is_some_and(|run| run.outcome.is_none());
            change(&mut state);
            if job.removed.is_cancelled() {
                return Ok(());
            }
            let remembered = match &state.last_run {
                Some(run) if was_running && run.outcome.is_some() => job.remember(run),
                _ => Ok(()),
            };
            job.store(&job.spec, &state)?;
            remembered
        })
        .await
    }

    fn store(&self, spec: &Spec, state: &State) -> Result<()> {
        let stored = Stored {
            spec: spec.clone(),
            state: state.clone(),
        };
        document::write(&self.folder.join(JOB_FILE), &stored)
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
        let _no_update = lock(&self.state);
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
        let spec = self.spec.clone();
        let state = self.state();
        let local = state.next_at.zip(schedule::zone(&spec.time_zone).ok());
        let local = local.map(|(time, zone)| time.to_zoned_datetime(zone));
        JobInfo {
            name: spec.name,
            project: spec.project,
            prompt: spec.prompt,
            trigger: spec.trigger,
            time_zone: spec.time_zone,
            enabled: spec.enabled,
            agent: spec.agent,
            worktree: spec.worktree,
            options: TurnOptions {
                env: None,
                ..spec.options
            },
            next_at: state.next_at,
            next_local: local.map(|time| time.strftime("%F %T %Z").to_string()),
            last_run: state.last_run,
            problem: lock(&self.problem).get(),
        }
    }

    /// Replaces the reason why a watcher may miss changes, or does not act on them.
    pub(super) fn set_problem(&self, problem: Problem) {
        *lock(&self.problem) = problem;
    }

    /// Returns a watcher's problem, unless the last call returned the same one.
    pub(super) fn untold_problem(&self) -> Option<String> {
        let problem = lock(&self.problem).get();
        let told = std::mem::replace(&mut *lock(&self.told_problem), problem.clone());
        if problem == told {
            return None;
        }
        Some(format!("watcher {}: {}", self.spec.name, problem?))
    }
}
