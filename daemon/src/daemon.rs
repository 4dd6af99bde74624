use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, SystemTime};

use tokio_util::sync::CancellationToken;
use wstack_api::Shared;
use wstack_core::process::Processes;
use wstack_core::{Backoff, PathLocks};
use wstack_protocol::methods::{ResumeTurn, StopMode};
use wstack_protocol::{Counters, Error, Home, Origin, Result, Timestamp};
use wstack_providers::Connections;

use crate::base::children::Children;
use crate::base::config::{ConfigLoader, Plugins, Sections};
use crate::base::keys::Keys;
use crate::base::models::Models;
use crate::base::project::{ProjectListener, Projects, main_checkout};
use crate::base::spending::SpendingLog;
use crate::base::starter::{Starter, StarterConfig};
use crate::base::storage::ModeFile;
use crate::features::extensions::scripts::{self, Installed};
use crate::features::extensions::shell_hooks;
use crate::features::{jobs, mail, subagents, worktrees};
use crate::sessions::{Secrets, Sessions};

/// What all connections share.
pub struct Daemon {
    pub me: Weak<Self>,
    pub home: Home,
    pub started: Instant,
    pub umask: Option<u32>,
    pub configs: Arc<ConfigLoader>,
    pub scripts: Arc<Installed>,
    pub counters: Arc<Mutex<Counters>>,
    pub sessions: Sessions,
    pub secrets: Secrets,
    pub keys: Keys,
    pub mailboxes: mail::Mailboxes,
    pub jobs: jobs::Jobs,
    pub models: Arc<Models>,
    pub modes: Arc<ModeFile>,
    pub spending: Arc<SpendingLog>,
    pub backoff: Arc<Backoff>,
    pub children: Arc<Children>,
    pub locks: Arc<PathLocks>,
    /// Fires once no turn is running any more.
    pub stopped: CancellationToken,
    pub projects: Arc<Projects>,
    pub shared: Arc<Shared>,
    program: Option<(PathBuf, SystemTime)>,
}

impl Daemon {
    pub fn start(home: Home) -> Result<Arc<Self>> {
        let umask = wstack_protocol::current_umask();
        let program = std::env::current_exe()
            .ok()
            .and_then(|path| Some((path.clone(), modified(&path)?)));
        let (children, sessions) = (Arc::new(Children::start()?), Sessions::open(&home)?);
        let (built_in, catalog) = (
            [wstack_tools::built_in(), crate::features::tools()].concat(),
            wstack_plugins::catalog(),
        );
        let (own_path, processes) = (
            program.as_ref().map(|(path, _)| &**path),
            Processes::watched_by(children.clone()),
        );
        let connections = Arc::<Connections>::default();
        let starter = Starter::new(
            &home,
            own_path,
            Processes::watched_by(children.clone()),
            connections.clone(),
        );
        let scripts = Installed::new(
            &home,
            own_path,
            processes,
            [&built_in[..], &catalog].concat(),
        );
        let scripts = Arc::new(scripts);
        let plugins = Plugins {
            built_in,
            first_party: catalog,
            installed: scripts.clone(),
            other_guards: vec![shell_hooks::NAME],
        };
        let shared = Arc::<Shared>::default();
        let projects = Arc::new(Projects::open(&home, shared.clone())?);
        let daemon = Arc::new_cyclic(|me| Self {
            me: me.clone(),
            children,
            sessions,
            mailboxes: Default::default(),
            jobs: jobs::Jobs::new(&home),
            secrets: Secrets::default(),
            keys: Keys::new(&home),
            models: Arc::new(Models::new(&home, starter, connections)),
            modes: Arc::new(ModeFile::new(&home)),
            spending: Arc::new(SpendingLog::new(&home)),
            backoff: Arc::default(),
            configs: Arc::new(ConfigLoader::new(&home, plugins, config_sections())),
            home,
            started: Instant::now(),
            umask,
            scripts,
            counters: Arc::default(),
            locks: Arc::default(),
            stopped: CancellationToken::new(),
            projects,
            shared,
            program,
        });
        daemon.projects.listen(daemon.me.clone());
        jobs::load(&daemon);
        if daemon.projects.folders().is_stored() {
            daemon
                .projects
                .folders()
                .forget_unused(|root| !daemon.jobs.of(Some(root)).is_empty());
        } else {
            daemon.record_earlier_folders();
        }
        crate::features::undo::recover(&daemon);
        jobs::start(&daemon);
        Ok(daemon)
    }

    /// Records the folders of an earlier version's sessions and jobs, so that they are known when
    /// renamed.
    fn record_earlier_folders(&self) {
        for session in self.sessions.index.recent(None).flatten() {
            if let Some(main) = &session.main_checkout {
                self.projects.record_earlier_folder(main, None);
            }
            self.projects
                .record_earlier_folder(&session.project, session.main_checkout);
        }
        for job in self.jobs.of(None) {
            let root = &job.spec.project;
            self.projects
                .record_earlier_folder(root, main_checkout(root));
        }
        self.projects.folders().save();
    }

    /// Whether a newer install has replaced the program that is running.
    pub fn is_outdated(&self) -> bool {
        self.program
            .as_ref()
            .is_some_and(|(path, at_start)| modified(path).is_some_and(|now| now != *at_start))
    }

    pub fn background(&self) -> Arc<wstack_tools::BackgroundJobs> {
        self.shared.get()
    }

    pub async fn stop(&self, mode: StopMode) -> Result<Vec<ResumeTurn>> {
        if mode == StopMode::IfIdle && !self.background().running().is_empty() {
            return Err(Error::conflict("a background command is running")
                .hint("`wstack daemon restart` ends it"));
        }
        let suspended = self.sessions.stop(mode).await?;
        self.stopped.cancel();
        Ok(suspended)
    }

    /// The last thing that a daemon does.
    pub fn close(&self) {
        self.children.end_all();
        self.sessions.index.close();
    }
}

impl ProjectListener for Daemon {
    fn project_moved(&self, from: &Path, to: &Path) -> Result<()> {
        jobs::relocate(self, from, to)?;
        self.sessions.relocate(from, to)
    }

    fn has_work_since(&self, main: &Path, time: Timestamp) -> bool {
        let mut sessions = self.sessions.of_team(main).flatten();
        sessions.any(|session| session.origin == Origin::Person && session.updated_at > time)
    }
}

/// Returns the config keys that belong to features, each with its place in `wstack config show`.
fn config_sections() -> Sections {
    let mut sections = Sections::default();
    sections.add::<StarterConfig>("context");
    sections.add::<mail::MailConfig>("outageWaitMs");
    sections.add::<subagents::SubagentConfig>("outageWaitMs");
    sections.add::<worktrees::WorktreeConfig>("outageWaitMs");
    sections.add::<jobs::JobsConfig>("outageWaitMs");
    sections.add::<scripts::Limits>("mcpServers");
    sections.add::<shell_hooks::HooksConfig>("mcpServers");
    sections
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
