//! Tasks: sessions with a worktree, which are queued, reviewed and landed on a branch.
//!
//! A command only changes a task's record. From that record and the session's journal, `standing`
//! works out both the task's state and its next step, and the `scheduler` takes that step. Each
//! step can be repeated, so a daemon that starts after a crash has nothing else to do.
//!
//! | Module | Job |
//! |---|---|
//! | `task`, `book` | The records, and their store |
//! | `intake`, `desk` | The commands that make tasks, and those that act on one |
//! | `standing`, `scheduler` | Decide on each task's next step, and start it |
//! | `starter`, `catch_up` | Give a task its session and its turns |
//! | `keys` | Finds that a task has lost its key, and gives it another |
//! | `queue`, `loose`, `verifier` | Land work |
//! | `forge` | Reaches the remote, for a landing that opens a pull request |
//! | `tools` | Let an agent hand out tasks |
//! | `retirement` | Removes the worktree of a task that has landed or was dropped |
//! | `backlog` | Closes the backlog's item when its task has landed |
//! | `board`, `others`, `measurer`, `conflicts` | Work out what `wstack status` shows |
//! | `roll`, `announcer` | Find tasks by name, and tell subscribers of their states |

mod announcer;
mod backlog;
mod board;
mod book;
mod catch_up;
mod conflicts;
mod desk;
mod filters;
mod forge;
mod git;
mod intake;
mod keys;
mod loose;
mod measurer;
mod open_task;
mod others;
mod queue;
mod retirement;
mod roll;
mod scheduler;
mod standing;
mod starter;
mod task;
mod tools;
mod verifier;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::{BoxFuture, Environment};
use wstack_core::process::Processes;
use wstack_protocol::methods::Variables;
use wstack_protocol::{Error, Result, SessionSummary, TaskReason};

pub use self::board::Board;
use self::book::{Book, Entry, Until};
pub use self::desk::Desk;
use self::git::History;
pub use self::git::advance;
pub use self::intake::Intake;
pub use self::keys::Supplier;
use self::measurer::Measurer;
use self::roll::Roll;
use self::scheduler::Scheduler;
use self::standing::Standings;
use self::task::Task;
pub use self::tools::TaskTools;
use super::worktrees::Worktrees;
use crate::base::config::{ConfigLoader, ConfigSection, Loaded};
use crate::base::project::{ProjectListener, Projects};
use crate::sessions::{
    Additions, Feature, FollowUp, Removal, Sessions, Settings, SetupBuilder, Work, directory_in,
};

/// The `tasks` key of a config file.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TasksConfig {
    /// How many tasks may have a turn at once, in all projects together.
    #[default(NonZeroUsize::new(4).expect("it is not 0"))]
    max_running: NonZeroUsize,
    /// How often a landing may send work back to its agent.
    #[default(3)]
    max_returns: u32,
    /// How many tasks one session may hand out, and how many from agents a project may have open.
    #[default(20)]
    max_from_agents: usize,
    /// How long a running task may do nothing before it is flagged.
    #[default(NonZeroU64::new(600_000).expect("it is not 0"))]
    silent_after_ms: NonZeroU64,
}

impl ConfigSection for TasksConfig {
    const KEY: &'static str = "tasks";
}

/// What tasks need from the rest of the daemon.
pub struct Dependencies {
    /// Makes and loads their sessions.
    pub sessions: Arc<Sessions>,
    /// Checks their models, and opens their sandboxes outside a turn.
    pub setups: Arc<SetupBuilder>,
    /// The projects that they belong to.
    pub projects: Arc<Projects>,
    /// Loads config.
    pub configs: Arc<ConfigLoader>,
    /// Makes and removes their worktrees.
    pub worktrees: Arc<Worktrees>,
    /// Runs the programs of a landing.
    pub processes: Processes,
}

/// The parts that commands use.
pub struct Tasks {
    /// Makes tasks.
    pub intake: Intake,
    /// Lists them, and waits for them.
    pub board: Arc<Board>,
    /// Acts on them.
    pub desk: Desk,
    /// Gives them, and other sessions, the keys that they have lost.
    pub supplier: Supplier,
    services: Arc<Services>,
    scheduler: Arc<Scheduler>,
}

/// What every part of this feature is given.
struct Services {
    book: Arc<Book>,
    sessions: Arc<Sessions>,
    setups: Arc<SetupBuilder>,
    projects: Arc<Projects>,
    configs: Arc<ConfigLoader>,
    worktrees: Arc<Worktrees>,
    processes: Processes,
}

impl Tasks {
    /// Reads the records. Nothing happens to the tasks until [`Self::start`].
    pub fn load(dependencies: Dependencies) -> Self {
        let services = Arc::new(Services {
            book: Arc::new(Book::load(dependencies.projects.home())),
            sessions: dependencies.sessions,
            setups: dependencies.setups,
            projects: dependencies.projects,
            configs: dependencies.configs,
            worktrees: dependencies.worktrees,
            processes: dependencies.processes,
        });
        let roll = Roll::new(services.clone());
        let measurer = Measurer::new(services.clone());
        let board = Arc::new(Board::new(services.clone(), roll.clone(), measurer.clone()));
        Self {
            intake: Intake::new(services.clone(), roll.clone(), board.clone()),
            supplier: Supplier::new(services.clone(), roll.clone()),
            desk: Desk::new(services.clone(), roll.clone(), board.clone()),
            scheduler: Arc::new(Scheduler::new(services.clone(), roll, measurer)),
            board,
            services,
        }
    }

    /// Takes up what the last daemon left, and from then on whatever becomes due.
    pub fn start(&self) {
        tokio::spawn(self.scheduler.clone().run());
    }

    /// Returns whether the task or session with this id has a record.
    pub fn has(&self, id: &str) -> bool {
        self.services.book.get(id).is_some()
    }

    /// Returns the variables of a task that has yet to start.
    pub fn variables_of_unstarted(&self, id: &str) -> Option<Variables> {
        let task = self.services.book.get(id)?.task();
        let public = task.order.as_ref()?.options.env.as_ref()?;
        Some(self.services.setups.secrets.restore(id, public))
    }

    /// Returns whether a task is starting or landing, or is queued behind others that are.
    pub fn are_busy(&self) -> bool {
        let mut standings = Standings::new(&self.services);
        let all = self.services.book.all();
        all.iter().any(|entry| !standings.of(entry).is_settled())
    }
}

impl Services {
    /// Returns the config of a task's project.
    fn config_of(&self, task: &Task) -> Result<Loaded> {
        self.configs.load(&self.projects.at(task.main.clone()))
    }

    /// Returns a task's variables without the secret ones, whether or not it has a session.
    fn environment_of(&self, task: &Task) -> Environment {
        let of_session = || {
            let session = self.sessions.registry().summary_of(&task.id)?;
            Some(self.settings_of(&session)?.env)
        };
        let of_order = task
            .order
            .as_ref()
            .and_then(|order| order.options.env.clone());
        Environment::new(of_order.or_else(of_session).unwrap_or_default())
    }

    /// Returns the settings of a session, without loading it.
    fn settings_of(&self, session: &SessionSummary) -> Option<Settings> {
        let folder = self.projects.folders().get_or_new(&session.project);
        let state = folder.state(self.projects.home());
        Settings::load(&directory_in(&state, &session.id)).ok()?
    }

    /// Opens a task's repository, to look at it. May block.
    fn history_of(&self, task: &Task) -> Result<History> {
        History::open(&task.main, &self.environment_of(task), false)
    }

    /// Returns a task's record, once that tells of a landing which the last daemon died in.
    async fn up_to_date(self: &Arc<Self>, entry: &Entry) -> Result<Arc<Task>> {
        let task = entry.task();
        if task.attempts.is_empty() {
            return Ok(task);
        }
        let services = self.clone();
        wstack_api::blocking(move || {
            let branch = format!("refs/heads/{}", task.onto.as_deref().unwrap_or_default());
            match task.successful_attempt(&branch, &services.history_of(&task)?)? {
                Some(landed) => services
                    .book
                    .update_blocking(&task.id, |task| task.land(landed)),
                None => Ok(task),
            }
        })
        .await
    }

    /// Records why a task cannot start or land. If even that fails, as on a full disk, the task is
    /// held and tried again.
    async fn fail(&self, entry: &Entry, error: Error) {
        // Whatever a stop cuts short is for the next daemon.
        if self.sessions.admission().is_closed().await || entry.task().is_halted {
            return;
        }
        let stored = error.clone();
        match self
            .book
            .update(&entry.task().id, |task| task.fail(stored))
            .await
        {
            Ok(_) => self.book.lift(entry),
            Err(_) => self
                .book
                .hold(entry, TaskReason::Other, error, Until::Retry),
        }
    }
}

impl Feature for Tasks {
    fn equip(self: Arc<Self>, _: &Work<'_>, additions: &mut Additions) {
        additions.services.add(self);
    }

    fn removing<'a>(&'a self, removal: Removal<'a>) -> BoxFuture<'a, Result<Option<FollowUp>>> {
        Box::pin(async move {
            self.board.others.forget(removal.session_id);
            let book = &self.services.book;
            if let Some(entry) = book.get(removal.session_id) {
                let has_landed = entry.task().landed.is_some();
                book.remove(removal.session_id, !has_landed).await?;
            }
            Ok(None)
        })
    }
}

impl ProjectListener for Tasks {
    fn project_moved(&self, from: &Path, to: &Path) -> Result<()> {
        let book = &self.services.book;
        for task in book.all().iter().map(|entry| entry.task()) {
            if task.main == from {
                let main = to.to_owned();
                book.update_blocking(&task.id, |task| task.main = main)?;
            }
        }
        Ok(())
    }
}
