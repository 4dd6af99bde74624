//! Decides what a session's sandbox shows, hides and protects.

mod caches;
mod checkouts;
mod checkup;
mod credentials;
#[cfg(target_os = "linux")]
mod git_copy;
mod git_folder;
mod managers;
mod new_repositories;
mod provenance;
mod registries;
mod repository;
mod tokens;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::{Environment, Workspace, follow_links};
use wstack_core::permission::{Rule, RulePolicy};
use wstack_protocol::{Error, Home, Result};
use wstack_sandbox::{Access, Inspector, Layout, Mirror, Network, Provenance, Surveyor};

use self::caches::Caches;
use self::checkouts::Checkouts;
pub use self::checkup::check_up;
use self::managers::Settings;
use self::new_repositories::NewRepositories;
pub use self::provenance::Landings;
use self::provenance::UsersCommits;
pub use self::registries::Registries;
use self::repository::{Repository, protect_nested, protect_with_contents};
use crate::base::project::Project;

/// Where the machine's services have their sockets. On macOS, each user's programs also keep their
/// temporary files in `/var/folders`.
const SERVICE_FOLDERS: &[&str] = if cfg!(target_os = "macos") {
    &["/private/var/run", "/private/var/folders"]
} else {
    &["/run"]
};

/// What wstack and other agents read from a project, and run or obey without a sandbox.
const AGENTS_SETTINGS: [&str; 11] = [
    ".wrongstack",
    ".mcp.json",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".pi",
    ".vscode/mcp.json",
];

/// Variables that name files and folders which programs need, wherever those lie.
const NAMING_VARIABLES: [&str; 18] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "NPM_CONFIG_USERCONFIG",
    "PIP_CONFIG_FILE",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "RUSTUP_HOME",
    "GOROOT",
    "JAVA_HOME",
];

/// What a turn's layout depends on.
pub struct SurveyInput {
    /// The checkout that the turn works in.
    pub project: Arc<Project>,
    /// The folder of the turn's session.
    pub session_folder: PathBuf,
    /// The folder of the enclosure that it uses, which may be another session's.
    pub sandbox_folder: PathBuf,
    /// What the rules' patterns start from.
    pub workspace: Workspace,
    /// The turn's variables.
    pub env: Environment,
    /// The rules that open and hide places.
    pub policy: Arc<RulePolicy>,
    /// How much of the network the turn has.
    pub network: Network,
}

/// Works out the layout for one turn's commands.
pub struct Survey {
    project: Arc<Project>,
    workspace: Workspace,
    env: Environment,
    policy: Arc<RulePolicy>,
    session_folder: PathBuf,
    sandbox_folder: PathBuf,
    /// The part of the layout that does not change during a turn.
    fixed: Layout,
    /// The user's own settings, which may be links into a project, such as one of dotfiles.
    own_settings: Vec<PathBuf>,
    repository: Repository,
    caches: Caches,
    checkouts: Arc<Checkouts>,
    commits: Arc<UsersCommits>,
}

impl Survey {
    /// Looks up what will not change during a turn. May block.
    pub fn new(input: SurveyInput) -> Self {
        let SurveyInput {
            project,
            session_folder,
            sandbox_folder,
            workspace,
            env,
            policy,
            network,
        } = input;
        let caches_of = |settings| Caches::of(settings, &project, &sandbox_folder, network);
        let home = &project.home;
        let mut own_settings = vec![
            home.root_config_file(),
            home.config_file(),
            project.local_config(),
        ];
        own_settings.retain(|file| follow_links(file) != *file);
        let mut survey = Self {
            caches: Settings::of(&env).map(caches_of).unwrap_or_default(),
            checkouts: Arc::new(Checkouts::new(&project.root, &env)),
            commits: Arc::new(UsersCommits::of(&project, &env)),
            repository: Repository::of(&project, &env),
            fixed: Layout::default(),
            own_settings,
            session_folder: follow_links(&session_folder),
            sandbox_folder,
            project,
            workspace,
            env,
            policy,
        };
        let mut fixed = Layout::default();
        survey.hide_system_folders(&mut fixed);
        survey.hide_credentials(&mut fixed);
        survey.show_sessions_files(&mut fixed);
        survey.fixed = fixed;
        survey
    }

    /// Hides the machine's temporary files and its services' sockets, but not the programs and
    /// settings that happen to lie among them.
    fn hide_system_folders(&self, layout: &mut Layout) {
        hide_machines_folders(layout);
        layout.set(&self.project.root, Access::Writable);
        let named = NAMING_VARIABLES
            .iter()
            .filter_map(|name| self.env.get(name));
        for path in named.map(Path::new).chain([self.project.main.as_path()]) {
            show_unless_named(layout, path);
        }
        // A program needs the libraries beside its `bin` folder too.
        for folder in self.program_folders() {
            show_unless_named(layout, folder.parent().unwrap_or(&folder));
        }
    }

    fn hide_credentials(&self, layout: &mut Layout) {
        for store in credentials::stores(&self.env) {
            layout.set(store, Access::Hidden);
        }
        seal_home(&self.project.home, layout);
        layout.set(&self.project.root, Access::Writable);
    }

    /// Shows what the session needs from the folders that are hidden.
    fn show_sessions_files(&self, layout: &mut Layout) {
        layout.set(&self.session_folder, Access::ReadOnly);
        // A subagent's command would otherwise take the mounts in there from under its parent's.
        if let Some(owners_folder) = self.sandbox_folder.parent() {
            layout.set(owners_folder, Access::ReadOnly);
        }
        let skills = self.policy.skill_folders.iter().cloned();
        for folder in self.program_folders().chain(skills) {
            show_unless_named(layout, &folder);
        }
        for script in &self.policy.hook_scripts {
            // A script may load the files beside it.
            show_unless_named(layout, script.parent().unwrap_or(script));
            show_unless_named(layout, script);
        }
        // Config may hold keys, and may be among those files.
        let home = &self.project.home;
        for config in [home.config_file(), self.project.local_config()] {
            let config = follow_links(&config);
            if config.starts_with(follow_links(home.path())) {
                layout.set(config, Access::Sealed);
            }
        }
    }

    /// Opens the places that allow rules name, and closes those that deny rules name.
    fn apply_rules(&self, layout: &mut Layout) {
        let saved = self.policy.saved.current();
        let own = &self.policy.rules;
        let outside = |rule: &Rule| {
            let place = rule.place(&self.workspace)?;
            (!place.starts_with(&self.project.root)).then_some(place)
        };
        for rule in &self.policy.allow_rules() {
            let Some(place) = outside(rule) else { continue };
            // The session's own `/tmp` is open already, and file tools rely on its being there.
            let resolved = follow_links(&place);
            let is_tmp = layout.place_around(&resolved) == Some((&resolved, &Access::Temporary));
            if is_tmp || *layout.access_to(&resolved) == Access::Sealed {
                continue;
            }
            if rule.tool() == "read" {
                layout.show(&place);
            } else if resolved == place {
                layout.set(place, Access::Writable);
            }
        }
        for rule in own.deny.iter().chain(&saved.deny) {
            let Some(place) = outside(rule) else { continue };
            let place = follow_links(&place);
            let access = layout.access_to(&place);
            if rule.tool() == "read" && !access.conceals() {
                layout.set(place, Access::Hidden);
            } else if *access == Access::Writable {
                layout.set(place, Access::ReadOnly);
            }
        }
    }

    /// Protects what wstack or another agent would later run without a sandbox.
    fn protect_settings(&self, layout: &mut Layout) {
        let root = &self.project.root;
        let upwards = self.workspace.cwd.ancestors();
        for folder in upwards.take_while(|folder| folder.starts_with(root)) {
            for name in AGENTS_SETTINGS {
                protect_with_contents(&folder.join(name), layout);
            }
            // With a `HEAD`, git can take the folder for a repository. With a `.git`, a subfolder
            // is a project of its own, where the rules of this one do not hold.
            let marks = if folder == root {
                &["HEAD"][..]
            } else {
                &["HEAD", ".git"]
            };
            for mark in marks.iter().map(|mark| folder.join(mark)) {
                if mark.symlink_metadata().is_err() {
                    layout.protect(&mark);
                }
            }
        }
        for checkout in self.checkouts.all() {
            if checkout != *root {
                protect_nested(&checkout, layout);
            }
        }
        for file in self.own_settings.iter().chain(&self.policy.hook_scripts) {
            layout.protect(file);
        }
    }

    fn program_folders(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.env.get("PATH").unwrap_or_default())
    }
}

impl Surveyor for Survey {
    fn survey(&self) -> Layout {
        let mut layout = self.fixed.clone();
        let settings = Settings::of(&self.env);
        if let Some(settings) = settings {
            tokens::hide(settings, &mut layout);
        }
        self.apply_rules(&mut layout);
        self.repository.lay_out(&mut layout);
        self.protect_settings(&mut layout);
        self.caches.lay_out(&mut layout);
        if let Some(settings) = settings
            && cfg!(target_os = "macos")
        {
            tokens::point_to_copy(settings, &self.sandbox_folder, &mut layout);
        }
        layout
    }

    fn inspector(&self) -> Box<dyn Inspector> {
        Box::new(NewRepositories::from_now(self.checkouts.clone()))
    }

    fn provenance(&self) -> Arc<dyn Provenance> {
        self.commits.clone()
    }

    fn mirror(&self) -> Option<Arc<dyn Mirror>> {
        self.repository.mirror()
    }
}

/// Returns the folder for a sandbox's temporary files and caches, given its session's folder.
pub fn folder_in(session: &Path) -> PathBuf {
    follow_links(session).join("sandbox")
}

/// Returns the commits that a worktree's sandbox has stashed, which would go with the worktree. May
/// block.
#[cfg(target_os = "linux")]
pub fn stashed_in(project: &Project, env: &Environment) -> Vec<String> {
    let copy = git_copy::GitCopy::of(project, env);
    copy.map(|copy| copy.stashed()).unwrap_or_default()
}

/// Returns nothing, since a sandbox here uses the repository's own stash.
#[cfg(not(target_os = "linux"))]
pub fn stashed_in(_: &Project, _: &Environment) -> Vec<String> {
    Vec::new()
}

/// Fails if a sandbox that can write to the project could also write to wstack's own files.
pub fn check_apart(project: &Project) -> Result<()> {
    let root = &project.root;
    let home = follow_links(project.home.path());
    let socket = follow_links(&project.home.socket());
    // Our worktrees are in the home, but hold nothing else of it.
    let is_inside_home = root.starts_with(&home) && !project.is_own_worktree;
    let overlap = if is_inside_home || home.starts_with(root) {
        home
    } else if socket.starts_with(root) {
        socket
    } else {
        return Ok(());
    };
    let message = format!(
        "cannot sandbox `{}`: commands could write to wstack's own `{}`",
        root.display(),
        overlap.display()
    );
    Err(Error::config(message).hint("work in a folder that is apart from the wstack home"))
}

/// Hides the machine's temporary files and its services' sockets.
fn hide_machines_folders(layout: &mut Layout) {
    layout.set(follow_links("/tmp".as_ref()), Access::Temporary);
    for folder in SERVICE_FOLDERS {
        layout.set(folder, Access::Hidden);
    }
}

/// Hides wstack's own files, and the daemon's socket.
fn seal_home(home: &Home, layout: &mut Layout) {
    layout.set(follow_links(home.path()), Access::Sealed);
    layout.set(follow_links(&home.socket()), Access::Sealed);
}

/// Shows a path that lies in a hidden folder, but never such a folder as a whole.
fn show_unless_named(layout: &mut Layout, path: &Path) {
    if !path.is_absolute() {
        return;
    }
    let resolved = follow_links(path);
    let place = layout.place_around(&resolved);
    if place.is_none_or(|(place, access)| place != resolved || !access.conceals()) {
        layout.show(path);
    }
}
