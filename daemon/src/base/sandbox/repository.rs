//! Which of a repository's files a sandboxed command may change.
//!
//! A commit needs the objects, the index and the checkout's own branch. Hooks and config name
//! programs that git later runs outside the sandbox, and other checkouts' branches are their own.
//! On Linux, a worktree that wstack made changes nothing of the repository but through a copy.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::git::GitFolders;
use wstack_api::{Environment, Workspace, follow_links};
use wstack_sandbox::{Access, Layout, Mirror};

#[cfg(target_os = "linux")]
use super::git_copy::GitCopy;
use super::git_folder::{
    OUR_BRANCHES, SETTINGS, hold_open, is_our_branch, other_checkouts, packed_ref,
};
use crate::base::git::Git;
use crate::base::project::{Project, private_git_folder};
use crate::base::{scripts, storage};

/// The folders of a repository that a commit in any of its checkouts adds to.
const SHARED_FOLDERS: [&str; 5] = ["objects", "refs", "logs", "lfs", "rr-cache"];
/// The folder of the refs in which the daemon keeps work, such as that of dropped tasks.
const DAEMONS_REFS: &str = "refs/wstack";
/// How the names of the settings end that hold a command which git runs in everyday use.
const COMMAND_ENDINGS: [&str; 9] = [
    ".fsmonitor",
    ".clean",
    ".smudge",
    ".process",
    ".textconv",
    ".driver",
    ".external",
    ".helper",
    "command",
];
/// The signing keys are hidden, and housekeeping would stumble over the protected branches. A
/// switch that cannot write its upstream into the config would stop with the files half changed.
const SANDBOX_SETTINGS: &str = "'commit.gpgsign=false' 'tag.gpgsign=false' 'gc.auto=0' \
                                'maintenance.auto=false' 'branch.autosetupmerge=false'";
/// How deep submodules' folders are searched. A name may have several parts, and they nest.
const MAX_SUBMODULE_DEPTH: usize = 8;

/// The repository that a project is a checkout of, if it is one.
pub struct Repository {
    root: PathBuf,
    main: PathBuf,
    is_own_worktree: bool,
    /// The folder of the worktrees that wstack has made of the repository.
    own_worktrees: PathBuf,
    #[cfg(target_os = "linux")]
    copy: Option<Arc<GitCopy>>,
    /// The config files that git reads, and the folder of hooks and the scripts that they name.
    named_by_config: Vec<PathBuf>,
    /// The value for `GIT_CONFIG_PARAMETERS`.
    settings: String,
}

impl Repository {
    /// May block.
    pub fn of(project: &Project, env: &Environment) -> Self {
        let own_settings = env.get("GIT_CONFIG_PARAMETERS");
        Self {
            root: project.root.clone(),
            main: project.main.clone(),
            is_own_worktree: project.is_own_worktree,
            own_worktrees: project.own_worktrees_folder(),
            #[cfg(target_os = "linux")]
            copy: GitCopy::of(project, env).map(Arc::new),
            named_by_config: named_by_config(project, env),
            settings: Vec::from_iter(own_settings.into_iter().chain([SANDBOX_SETTINGS])).join(" "),
        }
    }

    /// Returns what keeps the sandbox's copy of git's data in step, if it works on one.
    pub fn mirror(&self) -> Option<Arc<dyn Mirror>> {
        #[cfg(target_os = "linux")]
        if let Some(copy) = &self.copy {
            return Some(copy.clone());
        }
        None
    }

    /// Adds the repository's places to a layout in which the project is writable.
    pub fn lay_out(&self, layout: &mut Layout) {
        layout.set_variable("GIT_CONFIG_PARAMETERS", &self.settings);
        let entry = self.root.join(".git");
        if entry.is_dir() {
            let folder = follow_links(&entry);
            layout.protect(&entry.join("config"));
            self.lay_out_main(&folder, layout);
        } else if let Some(folder) = private_git_folder(&self.root) {
            layout.protect(&entry);
            if self.main != self.root {
                self.lay_out_linked(&folder, layout);
            } else if checkout_of_submodule(&folder).as_ref() == Some(&self.root) {
                layout.set(&folder, Access::Writable);
                self.lay_out_main(&folder, layout);
            }
        }
        for path in &self.named_by_config {
            protect_with_contents(path, layout);
        }
    }

    /// Lays out the git folder of a main checkout, which is writable but for what is named here.
    fn lay_out_main(&self, folder: &Path, layout: &mut Layout) {
        protect_settings(folder, layout);
        // Wstack itself adds to this folder at any time, so it is there beforehand.
        let register = folder.join("worktrees");
        if folder.join("config").is_file() && *layout.access_to(&register) == Access::Writable {
            _ = fs::create_dir(&register);
            layout.set(register, Access::ReadOnly);
        }
        let others = other_checkouts(folder, folder);
        if !others.is_empty() {
            // This format keeps all branches in the same files.
            keep_read_only(&folder.join("reftable"), layout);
        }
        // Our own worktrees lie in the wstack home, which is sealed, and there may be hundreds.
        let ours = storage::entries(&self.own_worktrees).map(|entry| entry.file_name());
        let ours = BTreeSet::from_iter(ours);
        for other in &others {
            if !ours.contains(other.file_name().unwrap_or_default())
                && let Some(entry) = read_regular(&other.join("gitdir"))
                && let Some(checkout) = follow_links(&other.join(entry.trim())).parent()
            {
                keep_read_only(checkout, layout);
            }
        }
        keep_tasks_refs(folder, folder, layout);
        keep_branches_of(&others, folder, layout);
    }

    /// Lays out a linked worktree's repository, which is read-only but for what is named here.
    fn lay_out_linked(&self, private: &Path, layout: &mut Layout) {
        let Some(common) = private.ancestors().nth(2) else {
            return;
        };
        layout.set(common, Access::SharedGit);
        #[cfg(target_os = "linux")]
        if let Some(copy) = &self.copy {
            copy.lay_out(layout);
            protect_submodules(private, layout);
            return;
        }
        _ = fs::create_dir(common.join("logs"));
        for name in SHARED_FOLDERS {
            layout.set(common.join(name), Access::Writable);
        }
        layout.set(private, Access::Writable);
        protect_settings(private, layout);
        // A replacement would change what another checkout's branch seems to hold.
        _ = fs::create_dir(common.join("refs/replace"));
        keep_read_only(&common.join("refs/replace"), layout);

        let branches = common.join("refs/heads");
        if self.is_own_worktree && branches.is_dir() {
            let ours = common.join(OUR_BRANCHES);
            hold_open(&ours);
            layout.set(branches, Access::ReadOnly);
            layout.set(ours, Access::Writable);
        }
        keep_tasks_refs(common, private, layout);
        keep_branches_of(&other_checkouts(common, private), common, layout);
    }
}

/// Protects the settings in a git folder, and those of its submodules.
fn protect_settings(folder: &Path, layout: &mut Layout) {
    for name in SETTINGS {
        protect_with_contents(&folder.join(name), layout);
    }
    protect_submodules(folder, layout);
}

/// Protects the settings of the submodules that a git folder keeps.
fn protect_submodules(folder: &Path, layout: &mut Layout) {
    let modules = Modules::of(folder);
    for folder in &modules.folders {
        for name in SETTINGS {
            protect_with_contents(&folder.join(name), layout);
        }
    }
    for closed in modules.closed {
        keep_read_only(&closed, layout);
    }
    for submodule in modules.folders {
        if let Some(checkout) = checkout_of_submodule(&submodule) {
            keep_read_only(&checkout.join(".git"), layout);
        }
    }
}

/// Protects the settings of a repository that lies in the project, and that its index lists.
pub fn protect_nested(checkout: &Path, layout: &mut Layout) {
    let entry = checkout.join(".git");
    if !entry.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        layout.protect(&entry);
    }
    let GitFolders { private, common } = GitFolders::of(checkout);
    protect_settings(&private, layout);
    if common != private {
        protect_settings(&common, layout);
    }
}

/// The git folders that a git folder keeps for its submodules, and for theirs.
#[derive(Default)]
pub struct Modules {
    /// Those that were found.
    pub folders: Vec<PathBuf>,
    /// The folders that could not be looked into.
    closed: Vec<PathBuf>,
}

impl Modules {
    /// Searches a git folder.
    pub fn of(folder: &Path) -> Self {
        let mut modules = Self::default();
        modules.search(folder);
        modules
    }

    fn search(&mut self, folder: &Path) {
        let mut found = walkdir::WalkDir::new(folder.join("modules"))
            .follow_root_links(false)
            .max_depth(MAX_SUBMODULE_DEPTH)
            .into_iter();
        while let Some(entry) = found.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(closed) => {
                    self.closed.push(closed.path().unwrap_or(folder).into());
                    continue;
                }
            };
            if entry.file_type().is_dir() && may_exist(&entry.path().join("config")) {
                found.skip_current_dir();
                self.search(entry.path());
                self.folders.push(entry.into_path());
            }
        }
    }
}

/// Protects a path, and also what the links in it lead to, since hooks are often links.
pub fn protect_with_contents(path: &Path, layout: &mut Layout) {
    layout.protect(path);
    for entry in storage::entries(path) {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            layout.protect(&entry.path());
        }
    }
}

/// Keeps commands from changing something that exists, and that others may remove or create.
fn keep_read_only(path: &Path, layout: &mut Layout) {
    if *layout.access_to(path) == Access::Writable && may_exist(path) {
        layout.set(path, Access::ReadOnly);
    }
}

/// Whether a path exists, or lies in a folder that has been closed.
fn may_exist(path: &Path) -> bool {
    path.try_exists()
        .unwrap_or_else(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

/// Keeps commands from changing the daemon's refs and the branches of wstack's worktrees, unless
/// the checkout whose git folder is `own` is on such a branch. Each kind is one place, however many
/// tasks come and go.
fn keep_tasks_refs(common: &Path, own: &Path, layout: &mut Layout) {
    if !common.join("refs/heads").is_dir() {
        return;
    }
    let mut folders = vec![DAEMONS_REFS];
    if !branches_held_by(own).any(|name| is_our_branch(&name)) {
        folders.push(OUR_BRANCHES);
    }
    for name in folders {
        let folder = common.join(name);
        if *layout.access_to(&folder) == Access::Writable {
            hold_open(&folder);
            keep_read_only(&folder, layout);
        }
    }
}

/// Keeps commands from changing the branches of the checkouts that have these git folders.
fn keep_branches_of(checkouts: &[PathBuf], common: &Path, layout: &mut Layout) {
    for folder in checkouts {
        for name in branches_held_by(folder) {
            let file = common.join(&name);
            if *layout.access_to(&file) != Access::Writable && !is_our_branch(&name) {
                continue;
            }
            if !file.exists() {
                _ = unpack_branch(common, &name);
            }
            keep_read_only(&file, layout);
        }
    }
}

/// Returns the full names of the branch that a checkout is on, and of one that it is rebasing.
fn branches_held_by(folder: &Path) -> impl Iterator<Item = String> {
    ["HEAD", "rebase-merge/head-name"]
        .into_iter()
        .filter_map(|file| read_regular(&folder.join(file)))
        .map(|text| text.trim().trim_start_matches("ref: ").to_owned())
        .filter(|name| name.starts_with("refs/heads/") && !name.contains(".."))
}

/// Gives a packed branch a file of its own, as git does when the branch next moves. Only a file
/// can be protected, and git prefers it to the packed entry.
fn unpack_branch(common: &Path, name: &str) -> io::Result<()> {
    let file = common.join(name);
    let packed_commit = || {
        let commit = packed_ref(common, name).ok()??;
        Some(format!("{commit}\n"))
    };
    if follow_links(&file) != file || packed_commit().is_none() {
        return Ok(());
    }
    fs::create_dir_all(file.parent().unwrap_or(common))?;
    let lock = file.with_added_extension("lock");
    let mut locked = File::create_new(&lock)?;
    // The branch may have moved or gone before the lock was taken.
    let commit = packed_commit().filter(|_| !file.exists());
    let unpacked = commit
        .ok_or(io::ErrorKind::NotFound.into())
        .and_then(|commit| {
            locked.write_all(commit.as_bytes())?;
            locked.sync_all()?;
            fs::rename(&lock, &file)
        });
    unpacked.or_else(|_| fs::remove_file(&lock))
}

/// Returns the checkout that a submodule's git folder says it belongs to.
fn checkout_of_submodule(folder: &Path) -> Option<PathBuf> {
    let config = read_regular(&folder.join("config"))?;
    let mut lines = config.lines();
    let path = lines.find_map(|line| line.trim().strip_prefix("worktree = "))?;
    Some(follow_links(&folder.join(path)))
}

/// Asks git which config files it reads in a checkout, and which hooks and scripts they name.
fn named_by_config(project: &Project, env: &Environment) -> Vec<PathBuf> {
    let root = &project.root;
    // Git would pass over the repository's config if a command had spoilt `HEAD`.
    let config = project.main.join(".git/config");
    let config = format!("include.path={}", config.display());
    let listing = ["-c", &config, "config", "--list", "--show-origin", "-z"];
    let printed = Git::at(root, env).and_then(|git| git.run_with_input(&listing, "").ok());
    let printed = String::from_utf8_lossy(&printed.unwrap_or_default()).into_owned();
    let from = |folder: &Path, path: &str| match (path.strip_prefix("~/"), env.user_home()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    };

    let mut paths = Vec::new();
    let fields: Vec<_> = printed.split('\0').collect();
    for [origin, setting] in fields.as_chunks().0 {
        let Some(file) = origin.strip_prefix("file:").map(|file| root.join(file)) else {
            continue;
        };
        match setting.split_once('\n').unwrap_or_default() {
            ("core.hookspath", value) => {
                let mut hooks = from(root, value);
                // Husky's hooks are stubs in `_`, which run the scripts beside that folder.
                if hooks.ends_with("_") {
                    hooks.pop();
                }
                paths.push(hooks);
            }
            (key, value) if key.starts_with("include") && key.ends_with(".path") => {
                paths.push(from(file.parent().unwrap_or(root), value));
            }
            (key, value) if COMMAND_ENDINGS.iter().any(|ending| key.ends_with(ending)) => {
                let workspace = Workspace::new(root, root, env.user_home());
                let words = ["sh", "-c", value.trim_start_matches('!')].map(String::from);
                paths.extend(scripts::sources_run_by(&words, &workspace));
            }
            _ => {}
        }
        paths.push(file);
    }
    paths.sort();
    paths.dedup();
    paths.retain(|path| follow_links(path) != *root);
    paths
}

/// Reads only a regular file, since a pipe in its place would block.
fn read_regular(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}
