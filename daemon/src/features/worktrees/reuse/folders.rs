//! Chooses the ignored folders that a new worktree gets.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use wstack_api::{follow_links, resolved, with_slashes};
use wstack_protocol::{Error, Result};

use super::{Order, cargo};
use crate::base::git::Git;
use crate::base::{rebuilt, storage};
use crate::features::worktrees::{WorktreeConfig, ignored};

/// How many entries of an ignored folder, such as `.direnv`, are looked at for a virtualenv.
const MAX_LOOKED_AT: usize = 100;

/// An ignored folder that is worth copying.
pub struct Folder {
    /// Its path from the root.
    pub name: PathBuf,
    pub kind: Kind,
}

/// What a folder holds, which says how it names its checkout. Those that a worktree needs most come
/// first, in case there is no room for all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    NodeModules,
    Virtualenv,
    /// Nothing is known of its files, so none of them may name the checkout.
    Other,
    /// Cargo's `target`.
    Cargo,
}

/// What config says about the folders.
#[derive(Clone)]
pub struct Choice {
    /// Matches the folders to add, and has exceptions for those to leave out.
    patterns: Gitignore,
    /// How much may be copied where nothing can be cloned.
    pub(super) max_bytes: u64,
}

impl Choice {
    /// Reads `worktree.reuseFolders` and `worktree.maxCopyMb`.
    pub fn of(config: &WorktreeConfig) -> Result<Self> {
        let invalid = |cause| Error::config(format!("`worktree.reuseFolders`: {cause}"));
        let mut builder = GitignoreBuilder::new("");
        for pattern in &config.reuse_folders {
            builder.add_line(None, pattern).map_err(invalid)?;
        }
        Ok(Self {
            patterns: builder.build().map_err(invalid)?,
            max_bytes: config.max_copy_mb.saturating_mul(1_000_000),
        })
    }

    /// Returns the choice for a copy of all that a task has installed, whether or not it was given
    /// those folders.
    pub fn for_verification(config: &WorktreeConfig) -> Result<Self> {
        let mut whole = config.clone();
        whole.reuse_folders.retain(|line| !line.starts_with('!'));
        whole.max_copy_mb = u64::MAX;
        Self::of(&whole)
    }

    /// Returns whether the folder with this path from `root` is one to copy.
    pub fn takes(&self, root: &Path, name: &Path) -> bool {
        self.kind_of(root, name).is_some()
    }

    fn kind_of(&self, root: &Path, name: &Path) -> Option<Kind> {
        let path = root.join(name);
        let matched = self.patterns.matched(name, true);
        if matched.is_whitelist() || !path.is_dir() {
            return None;
        }
        if name.ends_with("node_modules") {
            return Some(Kind::NodeModules);
        }
        if path.join("pyvenv.cfg").exists() {
            // On Windows its scripts are programs, in which the path cannot be replaced.
            return Some(if cfg!(windows) {
                Kind::Other
            } else {
                Kind::Virtualenv
            });
        }
        if cargo::is_target(&path) {
            return Some(Kind::Cargo);
        }
        (matched.is_ignore() || rebuilt::is_reusable(&path)).then_some(Kind::Other)
    }
}

/// Returns the folders that the source has and the worktree lacks, in the order to copy them.
pub fn find(order: &Order) -> Result<Vec<Folder>> {
    let source = Git::at(&order.source, &order.env);
    let Some((source, target)) = source.zip(Git::at(&order.target, &order.env)) else {
        return Ok(Vec::new());
    };
    let mut folders: Vec<Folder> = Vec::new();
    for name in ignored::list(&source)? {
        // Git also lists what lies in a folder that ignores itself.
        let is_taken = |folder: &Folder| name.starts_with(&folder.name);
        if folders.last().is_some_and(is_taken) || !has_place(order, &name) {
            continue;
        }
        match order.choice.kind_of(&order.source, &name) {
            Some(kind) => folders.push(Folder { name, kind }),
            None => folders.extend(virtualenvs_in(order, &name)),
        }
    }
    folders.retain(|folder| order.target.join(&folder.name).symlink_metadata().is_err());
    if folders.is_empty() {
        return Ok(folders);
    }

    // The worktree's commit may have other rules, and a folder that it does not ignore would be
    // committed with the agent's work.
    let as_folder = |folder: &Folder| format!("./{}/", with_slashes(&folder.name));
    let names = Vec::from_iter(folders.iter().map(as_folder));
    let ignored = target.ignored_among(&names)?;
    folders.retain(|folder| {
        ignored.contains(&as_folder(folder)) || ignores_itself(&order.source.join(&folder.name))
    });
    folders.sort_by(|a, b| a.kind.cmp(&b.kind).then_with(|| a.name.cmp(&b.name)));
    folders.dedup_by(|a, b| a.name == b.name);
    Ok(folders)
}

/// Whether the worktree has the folder that a name lies in.
fn has_place(order: &Order, name: &Path) -> bool {
    let place = order.target.join(name);
    let parent = place.parent().unwrap_or(&place);
    parent.is_dir() && follow_links(parent) == parent
}

/// Returns the virtualenvs that lie directly in an ignored folder which is no cache.
fn virtualenvs_in(order: &Order, name: &Path) -> Vec<Folder> {
    let path = order.source.join(name);
    let is_excluded = order.choice.patterns.matched(name, true).is_whitelist();
    if is_excluded || path.is_symlink() || rebuilt::has_cache_name(name) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for entry in storage::entries(&path).take(MAX_LOOKED_AT) {
        let name = name.join(entry.file_name());
        if let Some(kind @ Kind::Virtualenv) = order.choice.kind_of(&order.source, &name) {
            found.push(Folder { name, kind });
        }
    }
    found
}

fn ignores_itself(folder: &Path) -> bool {
    let rules = resolved::read(&folder.join(".gitignore")).unwrap_or_default();
    let rules = String::from_utf8_lossy(&rules);
    rules.lines().last() == Some("*")
}
