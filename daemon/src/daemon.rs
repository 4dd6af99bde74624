//! Builds the daemon's parts and wires them together. Nothing below this module names [`Daemon`].

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use tokio_util::sync::CancellationToken;
use wstack_api::{PluginDefinition, Shared};
use wstack_core::PathLocks;
use wstack_core::process::Processes;
use wstack_protocol::methods::{DaemonStopped, StopMode};
use wstack_protocol::{Counters, Error, Home, Result};
use wstack_providers::Connections;
use wstack_tools::BackgroundJobs;

use crate::base::children::Children;
use crate::base::config::{ConfigLoader, Plugins, Sections};
use crate::base::keys::Keys;
use crate::base::models::Models;
use crate::base::project::{ProjectListener, Projects, main_checkout};
use crate::base::sandbox::Registries;
use crate::base::spending::SpendingLog;
use crate::base::starter::{Starter, StarterConfig};
use crate::base::storage::{Index, ModeFile};
use crate::features::alerts::{self, Alerts};
use crate::features::checkouts;
use crate::features::extensions::scripts::{self, Installed};
use crate::features::extensions::{Extensions, shell_hooks};
use crate::features::gc::Collector;
use crate::features::heap::HeapTrimmer;
use crate::features::jobs::{self, Jobs};
use crate::features::leases::{self, Leasing};
use crate::features::mail::{self, PostOffice};
use crate::features::news::News;
use crate::features::plugins::PluginManager;
use crate::features::subagents::{self, Subagents};
use crate::features::tasks::{self, Tasks};
use crate::features::undo::{self, Undo};
use crate::features::worktrees::{self, Worktrees};
use crate::sessions::{
    Feature, Features, Resumables, Resumer, Runs, Secrets, SessionRegistry, SessionServices,
    Sessions, SetupBuilder, SharedResources,
};

/// The parts that the RPC methods and the daemon's life cycle use.
pub struct Daemon {
    /// The home that it serves.
    pub home: Home,
    /// When it started.
    pub started: Instant,
    /// Fires once no turn is running any more.
    pub stopped: CancellationToken,
    /// Says which project a directory belongs to.
    pub projects: Arc<Projects>,
    /// Loads config.
    pub configs: Arc<ConfigLoader>,
    /// The stored keys.
    pub keys: Arc<Keys>,
    /// The models, their prices and the connections to them.
    pub models: Arc<Models>,
    /// The modes, such as `plan`.
    pub modes: Arc<ModeFile>,
    /// The record of what model calls have cost.
    pub spending: Arc<SpendingLog>,
    /// The processes that agents have started.
    pub children: Arc<Children>,
    /// The commands that agents have left running in the background.
    pub background: Arc<BackgroundJobs>,
    /// The counts that `daemon status` shows.
    pub counters: Arc<Mutex<Counters>>,
    /// Finds and lists sessions.
    pub registry: Arc<SessionRegistry>,
    /// Loads, creates and removes sessions.
    pub sessions: Arc<Sessions>,
    /// Sets up direct tool calls.
    pub setups: Arc<SetupBuilder>,
    /// Lists, switches and reloads plugins.
    pub plugins: Arc<PluginManager>,
    /// Mail between agents and the user.
    pub mail: Arc<PostOffice>,
    /// Schedules and watchers.
    pub jobs: Arc<Jobs>,
    /// Tasks, and the queues that land them.
    pub tasks: Arc<Tasks>,
    /// Tells the person about work that nobody is following.
    pub alerts: Arc<Alerts>,
    /// Undo and redo.
    pub undo: Arc<Undo>,
    /// The checkouts that wstack makes.
    pub worktrees: Arc<Worktrees>,
    /// Trims the home.
    pub collector: Arc<Collector>,
    /// Owns the features, which sessions hold only weakly.
    _features: Vec<Arc<dyn Feature>>,
    program: Option<Program>,
}

/// The file that this process was started from, as it was then.
struct Program {
    path: PathBuf,
    modified: SystemTime,
}

impl Daemon {
    /// Builds each layer from the one below, and then takes up what the last daemon left.
    pub fn start(home: Home) -> Result<Arc<Self>> {
        let umask = wstack_protocol::current_umask();
        let program = Program::current();
        let own_path = program.as_ref().map(|program| program.path.as_path());

        let children = Arc::new(Children::start()?);
        let processes = || Processes::watched_by(children.clone());
        let index = Arc::new(Index::open(&home)?);
        let shared = Arc::<Shared>::default();
        let background = shared.get::<BackgroundJobs>();
        let projects = Arc::new(Projects::open(&home, shared.clone())?);
        let (configs, scripts) = config_loader(&home, own_path, processes());
        let connections = Arc::<Connections>::default();
        let starter = Starter::new(&home, own_path, processes(), connections.clone());
        let models = Arc::new(Models::new(&home, starter, connections.clone()));
        let keys = Arc::new(Keys::new(&home));
        let modes = Arc::new(ModeFile::new(&home));
        let spending = Arc::new(SpendingLog::new(&home));
        let counters = Arc::<Mutex<Counters>>::default();
        let locks = Arc::<PathLocks>::default();

        let registered = Arc::<Features>::default();
        let resumables = Arc::new(Resumables::load(&home));
        let registry = Arc::new(SessionRegistry::new(index.clone(), resumables.clone()));
        let setups = Arc::new(SetupBuilder {
            projects: projects.clone(),
            configs: configs.clone(),
            keys: keys.clone(),
            models: models.clone(),
            modes: modes.clone(),
            spending: spending.clone(),
            secrets: Arc::<Secrets>::default(),
            enclosures: Arc::default(),
            registries: Arc::new(Registries::new(processes())),
            features: registered.clone(),
            umask,
        });
        let sessions = Arc::new(Sessions::new(
            registry.clone(),
            SessionServices {
                admission: Arc::default(),
                setups: setups.clone(),
                features: registered.clone(),
                resumables,
            },
            SharedResources {
                children: children.clone(),
                counters: counters.clone(),
                locks: locks.clone(),
                backoff: Arc::default(),
            },
            background.clone(),
        ));
        let runs = Runs::new(sessions.clone());

        let news = Arc::new(News::new(&home));
        let leasing = Arc::new(Leasing {
            projects: projects.clone(),
            registry: registry.clone(),
        });
        let undo = Arc::new(Undo {
            registry: registry.clone(),
            locks,
        });
        let worktrees = Arc::new(Worktrees::new(worktrees::Dependencies {
            projects: projects.clone(),
            configs: configs.clone(),
            children: children.clone(),
            registry: registry.clone(),
            admission: sessions.admission().clone(),
            background: background.clone(),
        }));
        let mail = Arc::new(PostOffice::new(mail::Dependencies {
            sessions: sessions.clone(),
            projects: projects.clone(),
            index: index.clone(),
            configs: configs.clone(),
            modes: modes.clone(),
            news: news.clone(),
        }));
        let subagents = Arc::new(Subagents {
            sessions: sessions.clone(),
            runs: runs.clone(),
            configs: configs.clone(),
            worktrees: worktrees.clone(),
        });
        let tasks = Arc::new(Tasks::load(tasks::Dependencies {
            sessions: sessions.clone(),
            setups: setups.clone(),
            projects: projects.clone(),
            configs: configs.clone(),
            worktrees: worktrees.clone(),
            processes: processes(),
        }));
        let alerts = Arc::new(Alerts::start(alerts::Dependencies {
            sessions: sessions.clone(),
            tasks: tasks.clone(),
            projects: projects.clone(),
            configs: configs.clone(),
            connections: connections.clone(),
            outboxes: shared.get(),
            processes: processes(),
            news: news.clone(),
        }));
        let jobs = Arc::new(Jobs::load(jobs::Dependencies {
            sessions: sessions.clone(),
            runs,
            projects: projects.clone(),
            configs: configs.clone(),
            keys: keys.clone(),
            models: models.clone(),
            modes: modes.clone(),
            worktrees: worktrees.clone(),
            mail: mail.clone(),
            news,
            alerts: alerts.clone(),
        }));
        let collector = Arc::new(Collector {
            sessions: sessions.clone(),
            projects: projects.clone(),
            transcripts: jobs.transcripts.clone(),
            worktrees: worktrees.clone(),
            shared,
        });
        let plugins = Arc::new(PluginManager {
            sessions: sessions.clone(),
            setups: setups.clone(),
            projects: projects.clone(),
            configs: configs.clone(),
            scripts,
        });

        let features: Vec<Arc<dyn Feature>> = vec![
            Arc::new(Extensions { connections }),
            leasing,
            undo.clone(),
            worktrees.clone(),
            mail.clone(),
            subagents,
            jobs.clone(),
            tasks.clone(),
            alerts.clone(),
            Arc::new(HeapTrimmer {
                registry: registry.clone(),
            }),
        ];
        for feature in &features {
            registered.register(feature);
        }
        let listeners: [Arc<dyn ProjectListener>; _] =
            [jobs.clone(), tasks.clone(), registry.clone()];
        for listener in &listeners {
            projects.listen(Arc::downgrade(listener));
        }

        settle_folders(&projects, &index, &jobs);
        undo::recover(&projects);
        Resumer::start(&sessions);
        jobs.start();
        tasks.start();
        mail.start();
        Ok(Arc::new(Self {
            home,
            started: Instant::now(),
            stopped: CancellationToken::new(),
            projects,
            configs,
            keys,
            models,
            modes,
            spending,
            children,
            background,
            counters,
            registry,
            sessions,
            setups,
            plugins,
            mail,
            jobs,
            tasks,
            alerts,
            undo,
            worktrees,
            collector,
            _features: features,
            program,
        }))
    }

    /// Returns whether a newer install has replaced the program that is running.
    pub fn is_outdated(&self) -> bool {
        self.program.as_ref().is_some_and(Program::has_changed)
    }

    /// Ends or suspends all work, and returns what a client should give to the next daemon.
    pub async fn stop(&self, mode: StopMode) -> Result<DaemonStopped> {
        if mode == StopMode::IfIdle && !self.background.running().is_empty() {
            return Err(Error::conflict("a background command is running")
                .hint("`wstack daemon restart` ends it"));
        }
        if mode == StopMode::IfIdle && self.tasks.are_busy() {
            return Err(Error::conflict("tasks are under way")
                .hint("`wstack daemon restart` hands them to the next daemon"));
        }
        let mut stopped = DaemonStopped {
            suspended: self.sessions.stop(mode).await?,
            ..DaemonStopped::default()
        };
        if mode != StopMode::Interrupt {
            stopped.secrets = self.setups.secrets.hand_over();
        }
        self.stopped.cancel();
        Ok(stopped)
    }

    /// Ends all work because the system says so. The next daemon resumes the unattended turns.
    pub async fn shut_down(&self) -> Result<()> {
        self.sessions.shut_down().await?;
        self.stopped.cancel();
        Ok(())
    }

    /// Ends the remaining processes and closes the index. It is the last thing that a daemon does.
    pub fn close(&self) {
        self.children.end_all();
        self.registry.close();
    }
}

/// Returns the built-in tools that need the daemon. Their features lend them what they need.
fn feature_tools() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<mail::tools::MailTools>(),
        PluginDefinition::of::<leases::tools::LeaseTools>(),
        PluginDefinition::of::<checkouts::Checkouts>(),
        PluginDefinition::of::<subagents::Fleet>(),
        PluginDefinition::of::<tasks::TaskTools>(),
        PluginDefinition::of::<worktrees::WorktreePlugin>(),
    ]
}

/// Returns the config keys that belong to features, each with its place in `wstack config show`.
fn config_sections() -> Sections {
    let mut sections = Sections::default();
    sections.add::<StarterConfig>("context");
    sections.add::<mail::MailConfig>("outageWaitMs");
    sections.add::<subagents::SubagentConfig>("outageWaitMs");
    sections.add::<worktrees::WorktreeConfig>("outageWaitMs");
    sections.add::<tasks::TasksConfig>("outageWaitMs");
    sections.add::<jobs::JobsConfig>("outageWaitMs");
    sections.add::<alerts::NotificationConfig>("outageWaitMs");
    sections.add::<scripts::Limits>("mcpServers");
    sections.add::<shell_hooks::HooksConfig>("mcpServers");
    sections
}

/// Returns a loader that knows every plugin and every key, and the user's installed plugins.
fn config_loader(
    home: &Home,
    own_path: Option<&Path>,
    processes: Processes,
) -> (Arc<ConfigLoader>, Arc<Installed>) {
    let built_in = [wstack_tools::built_in(), feature_tools()].concat();
    let first_party = wstack_plugins::catalog();
    let reserved = [built_in.clone(), first_party.clone()].concat();
    let scripts = Arc::new(Installed::new(home, own_path, processes, reserved));
    let plugins = Plugins {
        built_in,
        first_party,
        installed: scripts.clone(),
        other_guards: vec![shell_hooks::NAME],
    };
    let loader = ConfigLoader::new(home, plugins, config_sections());
    (Arc::new(loader), scripts)
}

/// Drops the records of folders that nothing uses. A home from before there were such records gets
/// them for its sessions and jobs, so that their folders are known when renamed.
fn settle_folders(projects: &Projects, index: &Index, jobs: &Jobs) {
    let folders = projects.folders();
    if folders.is_stored() {
        folders.forget_unused(|root| !jobs.list.of(Some(root)).is_empty());
        return;
    }
    for session in index.recent(None).flatten() {
        if let Some(main) = &session.main_checkout {
            projects.record_earlier_folder(main, None);
        }
        projects.record_earlier_folder(&session.project, session.main_checkout);
    }
    for job in jobs.list.of(None) {
        let root = &job.spec.project;
        projects.record_earlier_folder(root, main_checkout(root));
    }
    folders.save();
}

impl Program {
    fn current() -> Option<Self> {
        let path = std::env::current_exe().ok()?;
        let modified = modified(&path)?;
        Some(Self { path, modified })
    }

    fn has_changed(&self) -> bool {
        modified(&self.path).is_some_and(|now| now != self.modified)
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
