//! A git folder that has a repository's data, and a config of ours.
//!
//! `git status` runs filters, and they can only be switched off by name. A sandboxed command can
//! add one to a repository of its own making just after the names were listed. So `status` does not
//! get to see the repository's config.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use super::Setting;

/// What `status` reads from the folder that a repository's checkouts share.
const DATA: [&str; 6] = [
    "objects",
    "refs",
    "packed-refs",
    "reftable",
    "info",
    "shallow",
];
/// The sections that say how the files and the data are to be read.
const KEPT_SECTIONS: [&str; 4] = ["core", "extensions", "feature", "index"];
/// The settings in those that lead to other config or to other files.
const DROPPED_KEYS: [&str; 3] = ["extensions.worktreeconfig", "core.worktree", "core.bare"];

/// Makes a temporary folder that stands in for `common`, whose repository has these settings.
pub fn make(common: &Path, settings: &[Setting]) -> io::Result<TempDir> {
    let mut config = String::new();
    for setting in settings {
        if setting.is_the_repositorys()
            && KEPT_SECTIONS.contains(&setting.section())
            && !DROPPED_KEYS.contains(&setting.key.as_str())
        {
            config += &setting.to_lines();
        }
    }
    let folder = TempDir::with_prefix("wstack-git-")?;
    fs::write(folder.path().join("config"), config)?;
    for name in DATA {
        symlink(common.join(name), folder.path().join(name))?;
    }
    Ok(folder)
}
