//! Keeps the build output and the logs of a removed worktree for a while.
//!
//! Nothing tells a compiler's `out/` from one that holds a night's results. Keeping every worktree
//! that has such a folder would keep nearly all of them, so the folder is moved aside and the
//! worktree goes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wstack_protocol::{Error, Home, Result};

use crate::base::storage;

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const MAX_BYTES: u64 = 4 << 30;

/// The folder that has one entry for each removed worktree.
pub fn folder(home: &Home) -> PathBuf {
    home.path().join("leftovers")
}

/// Moves the named files and folders out of a worktree, and then calls `remove`. Returns where they
/// are now.
///
/// If anything fails, they go back.
pub fn set_aside(
    home: &Home,
    worktree: &Path,
    names: &[String],
    remove: impl FnOnce() -> Result<()>,
) -> Result<Option<PathBuf>> {
    if names.is_empty() {
        remove()?;
        return Ok(None);
    }
    let place = folder(home).join(worktree.file_name().unwrap_or_default());
    let moved = names
        .iter()
        .try_for_each(|name| move_to(&worktree.join(name), &place.join(name)));
    if let Err(error) = moved.and_then(|()| remove()) {
        for name in names.iter().filter(|name| place.join(name).exists()) {
            move_to(&place.join(name), &worktree.join(name))?;
        }
        _ = fs::remove_dir_all(&place);
        return Err(error);
    }
    expire_others(home, &place);
    Ok(Some(place))
}

fn move_to(from: &Path, to: &Path) -> Result<()> {
    if let Some(parent) = to.parent() {
        storage::create_directory(parent)?;
    }
    fs::rename(from, to).map_err(|cause| {
        Error::io(
            format!("move `{}` to `{}`", from.display(), to.display()),
            cause,
        )
    })
}

/// Removes the leftovers that are too old, and the oldest of those that take too much room.
fn expire_others(home: &Home, newest: &Path) {
    let entries = storage::entries(&folder(home));
    let mut others: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|path| path != newest)
        .collect();
    others.sort_by_cached_key(|path| std::cmp::Reverse(set_aside_at(path)));
    let mut bytes = 0;
    for path in others {
        bytes += storage::size_of(&path);
        let is_old = set_aside_at(&path)
            .elapsed()
            .is_ok_and(|age| age > KEPT_FOR);
        if is_old || bytes > MAX_BYTES {
            _ = fs::remove_dir_all(path);
        }
    }
}

/// When an entry of [`folder`] was made.
pub fn set_aside_at(entry: &Path) -> SystemTime {
    entry
        .symlink_metadata()
        .and_then(|found| found.modified())
        .unwrap_or_else(|_| SystemTime::now())
}
