//! Clears away the locks of a git that was killed with its daemon.

use std::path::Path;
use std::time::SystemTime;

use wstack_api::git::GitFolders;
use wstack_api::resolved;

/// Removes the locks that were taken before `time` on a worktree's own files and on its branch.
/// That includes those in its sandbox's copy of git's data.
pub fn remove_locks(worktree: &Path, branch: &str, time: SystemTime) {
    let GitFolders { private, common } = GitFolders::of(worktree);
    // The person's own locks are in the shared folder.
    if private == common {
        return;
    }
    let inside = walkdir::WalkDir::new(private).into_iter();
    let inside = inside.filter_entry(|entry| entry.file_name() != "objects");
    let files = inside.flatten().map(|entry| entry.into_path());
    let of_branch = common
        .join("refs/heads")
        .join(branch)
        .with_added_extension("lock");
    for file in files.chain([of_branch]) {
        let is_lock = file.extension().is_some_and(|ending| ending == "lock");
        let taken_at = || file.symlink_metadata().and_then(|found| found.modified());
        if is_lock && taken_at().is_ok_and(|at| at < time) {
            _ = resolved::remove_file(&file);
        }
    }
}
