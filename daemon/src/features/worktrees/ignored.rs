//! The files in a worktree that git does not look at, and that nothing would bring back once it is
//! removed.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wstack_protocol::{Error, Result};

use crate::base::git::Git;
use crate::base::project::private_git_folder;
use crate::base::rebuilt;

/// How many files are named. One is enough to keep the worktree.
const MAX_NAMED: usize = 20;
const MAX_COMPARED_BYTES: u64 = 16 << 20;
/// An empty file in the worktree's git folder, made when the set-up ended.
const PREPARED: &str = "wstack-prepared";

/// The ignored files and folders of a worktree that are no caches, by their names from its root.
#[derive(Default)]
pub struct Ignored {
    /// The first few files that exist nowhere else.
    pub irreplaceable: Vec<String>,
    /// What seems to be build output and logs.
    pub output: Vec<String>,
}

/// Notes that all that the worktree holds now came from git, `worktree.copy` or `worktree.setup`.
pub fn mark_prepared(worktree: &Path) -> Result<()> {
    let Some(folder) = private_git_folder(worktree) else {
        return Ok(());
    };
    let mark = folder.join(PREPARED);
    fs::write(&mark, "").map_err(|cause| Error::io(format!("write `{}`", mark.display()), cause))
}

/// Sorts out what git does not look at in a worktree. May block.
pub fn find(git: &Git, worktree: &Path, main: &Path) -> Result<Ignored> {
    let ignored = git.run_with_input(
        &[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ],
        "",
    )?;
    let mut pending: Vec<_> = ignored
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(as_path)
        .collect();
    // Git does not look for changes in a file that is `--skip-worktree` or `--assume-unchanged`.
    let tracked = git.run_with_input(&["ls-files", "-z", "-v"], "")?;
    let unwatched = tracked
        .split(|byte| *byte == 0)
        .filter(|line| !line.starts_with(b"H "));
    let unwatched: BTreeSet<_> = unwatched
        .filter_map(|line| line.get(2..))
        .map(as_path)
        .collect();
    pending.extend(unwatched.iter().cloned());
    pending.sort_by(|a, b| b.cmp(a));
    pending.dedup();

    let mark =
        private_git_folder(worktree).and_then(|folder| folder.join(PREPARED).metadata().ok());
    let prepared_at = mark.and_then(|mark| mark.modified().ok());
    let mut found = Ignored::default();
    while let Some(name) = pending
        .pop()
        .filter(|_| found.irreplaceable.len() < MAX_NAMED)
    {
        let path = worktree.join(&name);
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        let is_set_aside = found.output.iter().any(|output| name.starts_with(output));
        if is_set_aside || metadata.is_symlink() || rebuilt::is_cache(&path) {
            continue;
        }
        // Moving a tracked file away would be a change, and git would then keep the worktree.
        if rebuilt::is_output(&path) && !unwatched.contains(&name) {
            found.output.push(wstack_api::with_slashes(&name));
            continue;
        }
        if metadata.is_dir() {
            let entries = path
                .read_dir()
                .map_err(|cause| Error::io(format!("read `{}`", path.display()), cause))?;
            pending.extend(entries.flatten().map(|entry| name.join(entry.file_name())));
            continue;
        }
        let is_from_set_up = last_change(&metadata)
            .zip(prepared_at)
            .is_some_and(|(changed, end)| changed <= end);
        let holds_something = metadata.is_file() && metadata.len() > 0;
        if holds_something && !is_from_set_up && !is_copy(&path, &metadata, &main.join(&name)) {
            found.irreplaceable.push(wstack_api::with_slashes(&name));
        }
    }
    found.irreplaceable.sort();
    found.irreplaceable.dedup();
    Ok(found)
}

fn is_copy(path: &Path, metadata: &Metadata, original: &Path) -> bool {
    metadata.len() <= MAX_COMPARED_BYTES
        && original
            .symlink_metadata()
            .is_ok_and(|other| other.is_file() && other.len() == metadata.len())
        && fs::read(path).is_ok_and(|bytes| fs::read(original).is_ok_and(|other| bytes == other))
}

/// Unlike the time of modification, this is new for a file that was moved here or unpacked.
#[cfg(unix)]
fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;

    let since_epoch = std::time::Duration::new(
        metadata.ctime().try_into().ok()?,
        metadata.ctime_nsec().try_into().ok()?,
    );
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

#[cfg(not(unix))]
fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok().max(metadata.created().ok())
}

#[cfg(unix)]
fn as_path(name: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into()
}

#[cfg(not(unix))]
fn as_path(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).into_owned().into()
}
