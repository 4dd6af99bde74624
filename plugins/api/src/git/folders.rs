//! Where git keeps a checkout's data, read from git's files without starting it.

use std::path::{Path, PathBuf};

use crate::{follow_links, resolved};

/// The resolved paths of a checkout's git folders. They need not exist.
pub struct GitFolders {
    /// The folder of its index and its `HEAD`.
    pub private: PathBuf,
    /// The folder of its config, hooks and objects, which differs only for a linked worktree.
    pub common: PathBuf,
}

impl GitFolders {
    /// Returns the folders that a checkout's `.git` stands for.
    pub fn of(checkout: &Path) -> Self {
        let entry = checkout.join(".git");
        let private = pointed_to(&entry).unwrap_or_else(|| follow_links(&entry));
        let common = pointed_to(&private.join("commondir")).unwrap_or_else(|| private.clone());
        Self { private, common }
    }

    /// Returns the repository's main checkout and its linked worktrees.
    pub(crate) fn checkouts(&self) -> Vec<PathBuf> {
        let register = self.common.join("worktrees").read_dir();
        let mut entries = vec![self.common.clone()];
        for listed in register.into_iter().flatten().flatten() {
            entries.extend(pointed_to(&listed.path().join("gitdir")));
        }
        entries.retain(|entry| entry.ends_with(".git"));
        let checkouts = entries.iter().filter_map(|entry| entry.parent());
        checkouts.map(Path::to_owned).collect()
    }
}

/// Returns the path that one of git's pointer files holds.
fn pointed_to(file: &Path) -> Option<PathBuf> {
    let text = String::from_utf8(resolved::read(&follow_links(file)).ok()?).ok()?;
    let line = text.trim_end_matches(['\r', '\n']);
    let target = line.strip_prefix("gitdir: ").unwrap_or(line);
    Some(follow_links(&file.parent()?.join(target)))
}
