//! What the sandbox has to know of the files in a git folder. Asking git would cost more than a
//! step.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::base::storage;

/// The files of a git folder that name programs, or say where to find those that do.
pub const SETTINGS: [&str; 5] = ["config", "config.worktree", "hooks", "commondir", "gitdir"];
/// The folder of the branches of wstack's worktrees.
pub const OUR_BRANCHES: &str = "refs/heads/wstack";

/// Whether the full name of a ref is that of a branch such as wstack's worktrees have.
pub fn is_our_branch(name: &str) -> bool {
    let rest = name.strip_prefix(OUR_BRANCHES);
    rest.is_some_and(|rest| rest.starts_with('/') && !rest.contains(".."))
}

/// Creates a folder of refs that stays when its last ref is deleted or packed. Git would remove it
/// then, and a mount on it with it. Git ignores the empty folder that holds it open.
pub fn hold_open(folder: &Path) {
    let holder = folder.join(".keep");
    if holder.symlink_metadata().is_err() {
        _ = wstack_api::resolved::create_dir_all(&holder);
    }
}

/// Returns the git folders of all of a repository's checkouts but the one whose folder is `own`.
pub fn other_checkouts(common: &Path, own: &Path) -> Vec<PathBuf> {
    let linked = storage::entries(&common.join("worktrees")).map(|entry| entry.path());
    let all = linked.chain([common.to_owned()]);
    all.filter(|folder| folder != own).collect()
}

/// Returns what `packed-refs` says of a ref.
pub fn packed_ref(common: &Path, name: &str) -> io::Result<Option<String>> {
    let file = common.join("packed-refs");
    // A pipe in its place would block.
    if !file.is_file() {
        return Ok(None);
    }
    let packed = fs::read(file)?;
    let Some(end) = memchr::memmem::find(&packed, format!(" {name}\n").as_bytes()) else {
        return Ok(None);
    };
    let start = memchr::memrchr(b'\n', &packed[..end]).map_or(0, |at| at + 1);
    Ok(Some(String::from_utf8_lossy(&packed[start..end]).into()))
}
