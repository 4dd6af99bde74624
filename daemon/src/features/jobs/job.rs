//! One job and its folder: `job.json` says what it is and where it stands, `runs.json` is its
//! history.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use wstack_api::{blocking, lock};
use wstack_protocol::methods::{JobInfo, JobRun, Trigger, TurnOptions, Variables};
use wstack_protocol::{Error, Result, Timestamp};

use super::schedule::{self, Schedule};
use super::tree::Problem;
use crate::base::storage::{self, document};

const MAX_RUNS: usize = 200;

pub struct Job {
    pub spec: Spec,
    pub schedule: Option<Schedule>,
    /// The secret variables of whoever added it. They end with this daemon.
    pub secrets: Variables,
    /// Held for the length of a run.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    pub removed: CancellationToken,
    pub problem: Mutex<Problem>,
    told_problem: Mutex<Option<String>>,
    folder: PathBuf,
    state: Mutex<State>,
}

pub type Turn = tokio::sync::OwnedMutexGuard<()>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub name: String,
    pub project: PathBuf,
    pub prompt: String,
    pub trigger: Trigger,
    pub time_zone: String,
    pub enabled: bool,
    pub survives_restarts: bool,
    pub agent: Option<String>,
    pub worktree: bool,
    /// Its environment has no secrets.
    pub options: TurnOptions,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub next_at: Option<Timestamp>,
    /// Times that came during the last run.
    pub skipped: u64,
    /// It has no outcome while it runs.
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

impl Job {
    pub fn new(folder: PathBuf, spec: Spec, state: State, secrets: Variables) -> Result<Arc<Self>> {
        let (schedule, state) = (Schedule::of(&spec.trigger, &spec.time_zone)?, state.into());
        let (turn, removed, problem, told_problem) = Default::default();
        Ok(Arc::new(Self {
            spec,
            schedule,
            secrets,
            turn,
            removed,
            problem,
            told_problem,
            folder,
            state,
        }))
    }

    pub fn load(folder: PathBuf) -> Result<Option<Arc<Self>>> {
        let stored = if folder.is_dir() {
            document::read(&folder.join("job.json"))?
        } else {
            None
        };
        let Some(Stored { spec, state }) = stored else {
            return Ok(None);
        };
        let job = Self::new(folder, spec, state, Variables::new())?;
        if job.spec.survives_restarts {
            Ok(Some(job))
        } else {
            job.erase().map(|()| None)
        }
    }

    /// Ends this job, and returns the same one for its checkout's new root, unless it has been
    /// removed. May block.
    pub fn hand_over(&self, root: &Path) -> Result<Option<Arc<Self>>> {
        let state = lock(&self.state);
        if self.removed.is_cancelled() {
            return Ok(None);
        }
        let mut spec = self.spec.clone();
        let cwd = self.cwd();
        let inside = cwd.strip_prefix(&spec.project).unwrap_or(Path::new(""));
        spec.options.cwd = Some(root.iter().chain(inside).collect());
        spec.project = root.into();
        document::write(
            &self.folder.join("job.json"),
            &Stored {
                spec: spec.clone(),
                state: state.clone(),
            },
        )?;
        self.removed.cancel();
        Self::new(
            self.folder.clone(),
            spec,
            state.clone(),
            self.secrets.clone(),
        )
        .map(Some)
    }

    pub fn cwd(&self) -> PathBuf {
        self.spec
            .options
            .cwd
            .clone()
            .unwrap_or_else(|| self.spec.project.clone())
    }

    /// When it was added, or a run last began or ended, by the file system's clock.
    pub fn last_stored(&self) -> Option<std::time::SystemTime> {
        self.folder
            .join("job.json")
            .metadata()
            .ok()?
            .modified()
            .ok()
    }

    /// Reads another document in the job's folder. May block.
    pub fn read_beside<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        document::read(&self.folder.join(name))
    }

    /// Writes another document into the job's folder, unless the job has been removed. May block.
    pub fn write_beside(&self, name: &str, content: &impl Serialize) -> Result<()> {
        let _no_removal = lock(&self.state);
        if self.removed.is_cancelled() {
            return Ok(());
        }
        document::write(&self.folder.join(name), content)
    }

    pub fn state(&self) -> State {
        lock(&self.state).clone()
    }

    pub fn running(&self) -> Option<JobRun> {
        self.state().last_run.filter(|run| run.outcome.is_none())
    }

    /// The change holds in memory even if it cannot be stored, or a full disk would keep a job due
    /// for ever.
    pub async fn update(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State) + Send + 'static,
    ) -> Result<()> {
        let job = self.clone();
        blocking(move || {
            let mut state = lock(&job.state);
            let was_running = state
                .last_run
                .as_ref()
                .is_some_and(|run| run.outcome.is_none());
            change(&mut state);
            if job.removed.is_cancelled() {
                return Ok(());
            }
            let ended = state
                .last_run
                .as_ref()
                .filter(|run| was_running && run.outcome.is_some());
            let remembered = ended.map_or(Ok(()), |run| job.remember(run));
            let stored = Stored {
                spec: job.spec.clone(),
                state: state.clone(),
            };
            document::write(&job.folder.join("job.json"), &stored).and(remembered)
        })
        .await
    }

    fn remember(&self, run: &JobRun) -> Result<()> {
        let runs = self.history_with(Some(run.clone()))?;
        document::write(&self.folder.join("runs.json"), &History { runs })
    }

    /// Newest first. May block.
    pub fn runs(&self) -> Result<Vec<JobRun>> {
        self.history_with(self.state().last_run)
    }

    fn history_with(&self, last: Option<JobRun>) -> Result<Vec<JobRun>> {
        let History { mut runs } =
            document::read(&self.folder.join("runs.json"))?.unwrap_or_default();
        runs.retain(|run| last.as_ref().is_none_or(|last| run.number < last.number));
        Ok(last.into_iter().chain(runs).take(MAX_RUNS).collect())
    }

    /// May block.
    pub fn erase(&self) -> Result<()> {
        let _no_update = lock(&self.state);
        match std::fs::remove_dir_all(&self.folder) {
            Err(cause) if self.folder.exists() => Err(Error::io(
                format!("remove `{}`", self.folder.display()),
                cause,
            )),
            _ => {
                self.removed.cancel();
                storage::sync_parent(&self.folder)
            }
        }
    }

    pub fn info(&self) -> JobInfo {
        let Spec {
            name,
            project,
            prompt,
            trigger,
            time_zone,
            enabled,
            agent,
            worktree,
            options,
            ..
        } = self.spec.clone();
        let State {
            next_at, last_run, ..
        } = self.state();
        let local = next_at
            .zip(schedule::zone(&time_zone).ok())
            .map(|(time, zone)| time.to_zoned_datetime(zone));
        JobInfo {
            next_local: local.map(|time| time.strftime("%F %T %Z").to_string()),
            problem: lock(&self.problem).get(),
            options: TurnOptions {
                env: None,
                ..options
            },
            name,
            project,
            prompt,
            trigger,
            time_zone,
            enabled,
            agent,
            worktree,
            next_at,
            last_run,
        }
    }

    pub fn untold_problem(&self) -> Option<String> {
        let problem = lock(&self.problem).get();
        let told = std::mem::replace(&mut *lock(&self.told_problem), problem.clone());
        problem
            .filter(|it| Some(it) != told.as_ref())
            .map(|it| format!("watcher {}: {it}", self.spec.name))
    }
}
