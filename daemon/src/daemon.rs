use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, SystemTime};

use tokio_util::sync::CancellationToken;
use wstack_api::{Environment, PluginDefinition, Shared, lock, suggest};
use wstack_core::permission::Rule;
use wstack_core::process::Processes;
use wstack_core::{Backoff, PathLocks};
use wstack_protocol::methods::{ResumeTurn, StopMode};
use wstack_protocol::{Counters, Error, Home, Result};
use wstack_providers::{Connections, Switchboard};

use crate::base::children::Children;
use crate::base::config::Config;
use crate::base::keys::Keys;
use crate::base::models::Catalog;
use crate::base::project::{self, Project, Roots};
use crate::base::spending::Books;
use crate::base::starter::Starter;
use crate::base::storage::{Folders, ModeFile};
use crate::features::extensions::{scripts::Installed, shell_hooks};
use crate::sessions::{Secrets, Sessions};

/// What all connections share.
pub struct Daemon {
    pub me: Weak<Self>,
    pub home: Home,
    pub started: Instant,
    pub umask: Option<u32>,
    pub built_in: Vec<Arc<PluginDefinition>>,
    pub catalog: Vec<Arc<PluginDefinition>>,
    pub scripts: Installed,
    pub counters: Arc<Mutex<Counters>>,
    pub sessions: Sessions,
    pub secrets: Secrets,
    pub keys: Keys,
    pub mailboxes: crate::features::mail::Mailboxes,
    pub jobs: crate::features::jobs::Jobs,
    pub models: Arc<Catalog>,
    pub starter: Arc<Starter>,
    pub modes: Arc<ModeFile>,
    pub books: Arc<Books>,
    pub backoff: Arc<Backoff>,
    pub children: Arc<Children>,
    pub connections: Arc<Connections>,
    pub locks: Arc<PathLocks>,
    /// Fires once no turn is running any more.
    pub stopped: CancellationToken,
    pub roots: Roots,
    pub folders: Folders,
    /// Held while `folders` is compared with the disk, and while a project moves.
    pub checking_folders: Mutex<()>,
    projects: Mutex<HashMap<PathBuf, Arc<Project>>>,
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
        let folders = Folders::open(&home)?;
        let daemon = Arc::new_cyclic(|me| Self {
            me: me.clone(),
            children,
            sessions,
            mailboxes: Default::default(),
            jobs: crate::features::jobs::Jobs::new(&home),
            secrets: Secrets::default(),
            keys: Keys::new(&home),
            models: Arc::new(Catalog::new(&home)),
            modes: Arc::new(ModeFile::new(&home)),
            books: Arc::new(Books::new(&home)),
            backoff: Arc::default(),
            roots: Roots::new(&home),
            folders,
            checking_folders: Mutex::default(),
            home,
            started: Instant::now(),
            umask,
            built_in,
            catalog,
            scripts,
            counters: Arc::default(),
            connections,
            starter: Arc::new(starter),
            locks: Arc::default(),
            stopped: CancellationToken::new(),
            projects: Mutex::default(),
            shared: Arc::default(),
            program,
        });
        crate::features::jobs::load(&daemon);
        if daemon.folders.is_stored() {
            daemon
                .folders
                .forget_unused(|root| !daemon.jobs.of(Some(root)).is_empty());
        } else {
            daemon.record_earlier_folders();
        }
        crate::features::undo::recover(&daemon);
        crate::features::jobs::start(&daemon);
        Ok(daemon)
    }

    pub fn project_of(&self, cwd: &Path) -> Result<Arc<Project>> {
        if !cwd.is_absolute() || !cwd.is_dir() {
            return Err(Error::invalid(format!(
                "`{}` is not the absolute path of a directory",
                cwd.display()
            ))
            .hint("give the directory to work in as `cwd`"));
        }
        Ok(self.project_at(self.root_of(cwd)?))
    }

    /// The root of a directory's project, whose state has followed it if it was renamed. It need
    /// not exist.
    pub fn root_of(&self, directory: &Path) -> Result<PathBuf> {
        let root = self.roots.of(directory);
        self.check_folder(&root)?;
        Ok(root)
    }

    pub fn project_at(&self, root: PathBuf) -> Arc<Project> {
        let folder = self.folders.get_or_new(&root);
        let main = self.folders.get_or_new(
            &folder
                .main
                .clone()
                .unwrap_or_else(|| project::main_of(&root)),
        );
        let mut projects = lock(&self.projects);
        let known = projects
            .get(&root)
            .filter(|known| known.origin == folder.origin);
        if let Some(known) = known.filter(|known| known.main == main.root) {
            return known.clone();
        }
        let mut project = Project::new(&folder, &main, &self.home, &self.shared);
        // Only the main checkout has moved, and a turn may be running here.
        if let Some(known) = known {
            project.leases = known.leases.clone();
            project.undo = known.undo.clone();
        }
        let project = Arc::new(project);
        projects.insert(root, project.clone());
        project
    }

    /// Drops what is held in memory for a root that its project has left.
    pub fn forget_project(&self, root: &Path) {
        lock(&self.projects).remove(root);
    }

    /// Every provider that a session with this config and environment can reach.
    pub fn switchboard(&self, config: &Arc<Config>, env: &Environment) -> Switchboard {
        Switchboard::with_settings(config.model_settings(), env.clone(), &self.connections)
            .with_starter(self.starter.provider(config, env))
    }

    /// A warning, if the rule names what looks like a misspelt tool.
    pub fn doubt(&self, rule: &Rule, plugins: &[Arc<PluginDefinition>]) -> Option<String> {
        let names = || {
            self.built_in
                .iter()
                .chain(&self.catalog)
                .flat_map(|it| it.tools())
                .map(|tool| tool.name.as_str())
        };
        let tool = rule.tool();
        let lifts_a_guard =
            tool == shell_hooks::NAME || plugins.iter().any(|plugin| plugin.name() == tool);
        if lifts_a_guard
            || tool.contains('*')
            || tool.starts_with(wstack_mcp::TOOL_PREFIX)
            || names().any(|name| name == tool)
        {
            return None;
        }
        // A script's tools are known only once it runs.
        if plugins.iter().any(|it| it.is_dynamic())
            && !names().any(|name| strsim::damerau_levenshtein(name, tool) == 1)
        {
            return None;
        }
        let guess = suggest(rule.tool(), names(), "`wstack tool list` has the names");
        Some(format!("the rule `{rule}` names no tool; {guess}"))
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

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
