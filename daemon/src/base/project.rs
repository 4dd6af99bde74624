//! A project: where it is, and where its state is kept.

mod grants;
mod layout;
mod moves;
mod registry;
mod relocation;
mod roots;
mod saved_rules;
mod trust;
mod variables;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use wstack_api::{ProjectScope, Shared, Store, follow_links};
use wstack_protocol::Home;
use wstack_protocol::methods::Scope;

pub use self::layout::{
    checkout_around, current_branch, linked_worktrees, listed_worktree, main_checkout, main_of,
    private_git_folder, register_of,
};
pub use self::registry::{ProjectListener, Projects};
pub use self::relocation::Relocation;
pub use self::saved_rules::RuleFile;
pub use self::trust::{Offered, digest_of};
pub use self::variables::{shared_cargo_folders, variables_for_worktree};
use crate::base::storage::{self, Folder, MemoryFiles, PluginFiles};

/// How the names of our worktrees' branches start.
pub const BRANCHES: &str = "wstack/";

/// One checkout, or a folder without git, in which sessions work.
pub struct Project {
    /// Its top folder.
    pub root: PathBuf,
    /// Stands for the project in ids. Unlike `root`, it stays the same when the folder is renamed.
    pub origin: PathBuf,
    /// The roots that it has had, oldest first.
    former_roots: Vec<PathBuf>,
    /// The main checkout, which is `root` unless that is a linked worktree.
    pub main: PathBuf,
    /// The checkout whose `.wrongstack/config.json` holds. In a worktree of ours, the guards must
    /// be those that the person sees.
    config_root: PathBuf,
    /// The folder of this checkout's sessions, leases and undo data.
    pub state: PathBuf,
    /// The folder of trust, saved rules, memories, mail, plugins' documents and local config, which
    /// linked worktrees share with their main checkout.
    pub shared_state: PathBuf,
    /// What its plugins share.
    pub scope: Arc<ProjectScope>,
    /// The permission rules that have been saved for it.
    pub saved_rules: Arc<RuleFile>,
    /// Its memories and the user's.
    pub memory: Arc<MemoryFiles>,
    /// Whether this is a worktree that wstack made, inside its home.
    pub is_own_worktree: bool,
    /// The wstack home that holds the state.
    pub home: Home,
    /// What all projects share.
    pub shared: Arc<Shared>,
    /// What features keep for this checkout. See [`Self::attached`].
    attachments: Arc<Shared>,
}

/// Returns the folder that holds the worktrees that wstack makes, for all projects.
pub fn worktrees_folder(home: &Home) -> PathBuf {
    follow_links(home.path()).join("worktrees")
}

/// The store of plugins' documents for each state folder. Checkouts that share the documents must
/// also share the lock on them.
#[derive(Default)]
struct Stores(std::sync::Mutex<std::collections::HashMap<PathBuf, Store>>);

impl Project {
    /// Creates a checkout's project. `main` is the record of the main checkout, which may be
    /// `folder` itself.
    fn new(folder: &Folder, main: &Folder, home: &Home, shared: &Arc<Shared>) -> Self {
        let root = folder.root.as_path();
        let state = folder.state(home);
        let shared_state = main.state(home);
        let main = main.root.clone();
        let open = |folder: &PathBuf| Store::new(Arc::new(PluginFiles::new(folder)));
        let store = wstack_api::lock(&shared.get::<Stores>().0)
            .entry(shared_state.clone())
            .or_insert_with_key(open)
            .clone();
        let scope = Arc::new(ProjectScope::new(root.into(), store, shared.clone()));
        // A worktree's agent can read the main checkout's `.env`, which git did not bring along.
        scope.scrubber().add_checkout(&main);
        crate::base::logs::scrub_with(scope.scrubber());
        let is_own_worktree = root.starts_with(worktrees_folder(home));
        Self {
            root: root.into(),
            origin: folder.origin.clone(),
            former_roots: folder
                .former
                .iter()
                .map(|former| former.was.clone())
                .collect(),
            scope,
            saved_rules: shared
                .get::<saved_rules::RuleFiles>()
                .at(shared_state.join(saved_rules::FILE_NAME)),
            memory: Arc::new(MemoryFiles::new(home, &shared_state, shared.get())),
            is_own_worktree,
            home: home.clone(),
            shared: shared.clone(),
            attachments: Arc::default(),
            config_root: if is_own_worktree {
                main.clone()
            } else {
                root.into()
            },
            main,
            state,
            shared_state,
        }
    }

    /// Returns the one `T` that a feature keeps for this checkout, which `create` makes on first
    /// use. It lasts until the checkout itself moves, and so outlives a move of the main checkout.
    pub fn attached<T: Send + Sync + 'static>(&self, create: impl FnOnce() -> T) -> Arc<T> {
        let slot = self.attachments.get::<OnceLock<Arc<T>>>();
        slot.get_or_init(|| Arc::new(create())).clone()
    }

    /// Returns the folder in which wstack makes this repository's worktrees. It has the name of
    /// the main checkout's state folder, which a rename does not change.
    pub fn own_worktrees_folder(&self) -> PathBuf {
        let name = self.shared_state.file_name().unwrap_or_default();
        worktrees_folder(&self.home).join(name)
    }

    /// Returns the worktrees that wstack has made of this repository.
    pub fn own_worktrees(&self) -> Vec<PathBuf> {
        storage::entries(&self.own_worktrees_folder())
            .map(|entry| entry.path())
            .filter(|path| path.join(".git").is_file())
            .collect()
    }

    /// Returns where a directory is now that was stored before the project's folder was renamed.
    pub fn present_place(&self, stored: PathBuf) -> PathBuf {
        if stored.starts_with(&self.root) && stored.is_dir() {
            return stored;
        }
        let inside = self
            .former_roots
            .iter()
            .rev()
            .find_map(|root| stored.strip_prefix(root).ok());
        match inside {
            Some(inside) => self.root.iter().chain(inside).collect(),
            None => stored,
        }
    }

    /// Returns the config file that a change of this scope is written to.
    pub fn config_file(&self, scope: Scope) -> PathBuf {
        match scope {
            Scope::User => self.home.config_file(),
            Scope::Project => self.local_config(),
        }
    }

    /// Returns the file of the user's own config for this project, which is outside the repository.
    pub fn local_config(&self) -> PathBuf {
        self.shared_state.join("config.local.json")
    }

    /// Returns the file in which the repository lists its MCP servers.
    pub fn server_list(&self) -> PathBuf {
        self.config_root.join(".mcp.json")
    }

    /// Returns the repository's own config file.
    pub fn repository_config(&self) -> PathBuf {
        self.config_root.join(".wrongstack").join("config.json")
    }
}
