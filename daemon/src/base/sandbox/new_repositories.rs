//! Keeps a repository that a sandboxed command has made from running programs outside the sandbox.
//!
//! Commands may run `git init` and `git clone`, so the config and hooks of a new repository are
//! theirs to write. The user's next `git status` obeys them, if that repository is the project or
//! is listed in its index. So all but plain settings are set aside, under names that git ignores.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::git::GitFolders;
use wstack_api::{follow_links, replace_file, resolved};
use wstack_sandbox::Inspector;

use super::checkouts::Checkouts;
use super::repository::Modules;
use crate::base::git::{Git, Setting};
use crate::base::project::main_checkout;

const SUFFIX: &str = "made-in-sandbox";
const WHY: &str = "git would obey it outside the sandbox";

/// The settings that name no program and no other file, as a section and the names in it.
const PLAIN: [(&str, &str); 15] = [
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode \
         symlinks autocrlf safecrlf eol sparsecheckout sparsecheckoutcone quotepath",
    ),
    ("extensions", "objectformat refstorage partialclone"),
    (
        "remote",
        "url pushurl fetch push mirror tagopt prune promisor partialclonefilter",
    ),
    ("branch", "remote pushremote merge rebase description"),
    ("submodule", "url active branch"),
    ("user", "name email"),
    ("init", "defaultbranch"),
    ("commit", "gpgsign"),
    ("tag", "gpgsign"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote"),
    ("fetch", "prune"),
    ("gc", "auto"),
    ("index", "sparse"),
    ("lfs", "repositoryformatversion"),
];

/// Inspects the repositories that appear in a project while sandboxed programs run.
pub struct NewRepositories {
    checkouts: Arc<Checkouts>,
    /// The git folders that were there before, and whose settings the layout protects.
    known: BTreeSet<PathBuf>,
    /// Whether the project was a linked worktree, whose `.git` the layout protects.
    is_linked: bool,
}

impl NewRepositories {
    /// Notes the repositories that are there at this moment.
    pub fn from_now(checkouts: Arc<Checkouts>) -> Self {
        Self {
            known: git_folders(&checkouts.all(), &checkouts),
            is_linked: checkouts.root.join(".git").is_file(),
            checkouts,
        }
    }

    /// Returns whether a git folder is a known one, or belongs to one of its linked worktrees.
    fn is_known(&self, folder: &Path) -> bool {
        let register = folder.parent().filter(|above| above.ends_with("worktrees"));
        let common = register.and_then(Path::parent);
        self.known.contains(folder) || common.is_some_and(|common| self.known.contains(common))
    }

    /// Returns whether a folder lies where a repository of the project may keep its data.
    fn is_the_projects(&self, folder: &Path) -> bool {
        let modules = |known: &PathBuf| folder.starts_with(known.join("modules"));
        folder.starts_with(&self.checkouts.root) || self.known.iter().any(modules)
    }

    fn inspect_checkout(&self, checkout: &Path, news: &mut Vec<String>) {
        let folder = self.checkouts.git_folders_of(checkout).private;
        if self.is_known(&folder) {
            return;
        }
        let disarmed = if self.is_the_projects(&folder) && folder.is_dir() {
            self.disarm(&folder, |work_tree| work_tree == checkout, news)
        } else {
            Err(io::Error::other("it leads to no folder of the project"))
        };
        if let Err(cause) = disarmed {
            news.push(set_whole_aside(&checkout.join(".git"), &cause));
        }
    }

    /// Sets aside the hooks in a git folder, and the settings that are not plain.
    fn disarm(
        &self,
        folder: &Path,
        may_be_work_tree: impl Fn(&Path) -> bool,
        news: &mut Vec<String>,
    ) -> io::Result<()> {
        if folder.join("commondir").symlink_metadata().is_ok() {
            return Err(io::Error::other("it takes its settings from elsewhere"));
        }
        let hooks = folder.join("hooks");
        if has_hooks(&hooks) {
            let aside = rename_aside(&hooks)?;
            news.push(format!(
                "the sandbox renamed the new `{}` to `{}`, since {WHY}",
                hooks.display(),
                aside.display()
            ));
        }

        let file = folder.join("config");
        let text = match resolved::read(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => String::from_utf8(read?).map_err(io::Error::other)?,
        };
        let Checkouts { root, env, .. } = &*self.checkouts;
        let settings = Git::settings_in(&text, root, env).map_err(io::Error::other)?;
        let mut kept = String::new();
        let mut removed = BTreeSet::new();
        for setting in &settings {
            let is_own_work_tree = setting.key == "core.worktree"
                && may_be_work_tree(&follow_links(&folder.join(&setting.value)));
            if is_plain(setting) || is_own_work_tree {
                kept += &setting.to_lines();
            } else {
                removed.insert(format!("`{}`", setting.key.escape_debug()));
            }
        }
        if removed.is_empty() {
            return Ok(());
        }
        let aside = rename_aside(&file)?;
        replace_file(&file, kept.as_bytes(), 0o666)?;
        news.push(format!(
            "the sandbox took {} out of the new `{}`, since {WHY}. The whole file is kept as `{}`",
            Vec::from_iter(removed).join(", "),
            file.display(),
            aside.display()
        ));
        Ok(())
    }
}

impl Inspector for NewRepositories {
    fn inspect(&mut self) -> Vec<String> {
        let checkouts = self.checkouts.all();
        let present = git_folders(&checkouts, &self.checkouts);
        // A repository that has left the index is not protected while it is away.
        self.known.retain(|folder| present.contains(folder));
        // A worktree is pointed at its repository's new place when that is renamed.
        let root = &self.checkouts.root;
        if self.is_linked
            && !self
                .known
                .contains(&self.checkouts.git_folders_of(root).private)
            && main_checkout(root).is_some()
        {
            self.known
                .extend(git_folders(std::slice::from_ref(root), &self.checkouts));
        }

        let mut news = Vec::new();
        let mut inspected = BTreeSet::new();
        for checkout in &checkouts {
            self.inspect_checkout(checkout, &mut news);
            let GitFolders { private, common } = self.checkouts.git_folders_of(checkout);
            inspected.extend([private, common]);
        }
        // `git submodule update` would use a folder that waits for it here.
        for folder in present.difference(&inspected) {
            let is_in_project = |work_tree: &Path| work_tree.starts_with(&self.checkouts.root);
            if !self.is_known(folder)
                && self.is_the_projects(folder)
                && let Err(cause) = self.disarm(folder, is_in_project, &mut news)
            {
                news.push(set_whole_aside(folder, &cause));
            }
        }
        news
    }
}

/// Returns the git folders of these checkouts, and those that they keep for submodules.
fn git_folders(checkouts: &[PathBuf], finder: &Checkouts) -> BTreeSet<PathBuf> {
    let mut all = BTreeSet::new();
    for checkout in checkouts {
        let GitFolders { private, common } = finder.git_folders_of(checkout);
        all.extend(Modules::of(&private).folders);
        all.extend([private, common]);
    }
    all
}

fn is_plain(setting: &Setting) -> bool {
    PLAIN.iter().any(|(section, names)| {
        *section == setting.section() && names.split(' ').any(|name| name == setting.name())
    })
}

/// Returns whether a folder of hooks may hold anything but git's samples.
fn has_hooks(folder: &Path) -> bool {
    if folder.is_symlink() {
        return true;
    }
    match folder.read_dir() {
        Ok(entries) => entries
            .flatten()
            .any(|entry| entry.path().extension() != Some("sample".as_ref())),
        Err(cause) => cause.kind() != io::ErrorKind::NotFound,
    }
}

/// Renames what makes a folder a repository, and returns the sentence that says so.
fn set_whole_aside(entry: &Path, cause: &io::Error) -> String {
    let outcome = match rename_aside(entry) {
        Ok(aside) => format!("It was renamed to `{}`", aside.display()),
        Err(cause) => format!("It could not be renamed ({cause}), so the user must check it"),
    };
    format!(
        "the sandbox cannot vouch for the new `{}` ({cause}), and {WHY}. {outcome}",
        entry.display()
    )
}

/// Renames something within its folder, to a name that is free, and returns that name.
fn rename_aside(path: &Path) -> io::Result<OsString> {
    // A command may have made the folder read-only.
    #[cfg(unix)]
    if let Some(folder) = path.parent() {
        use std::os::unix::fs::PermissionsExt;

        let mut permissions = folder.metadata()?.permissions();
        if permissions.mode() & 0o200 == 0 {
            permissions.set_mode(permissions.mode() | 0o200);
            resolved::set_permissions(folder, permissions)?;
        }
    }
    let mut aside = path.with_added_extension(SUFFIX);
    for number in 2.. {
        if aside.symlink_metadata().is_err() {
            break;
        }
        aside = path.with_added_extension(format!("{SUFFIX}-{number}"));
    }
    let name = aside.file_name().unwrap_or_default();
    resolved::rename(path, name)?;
    Ok(name.into())
}
