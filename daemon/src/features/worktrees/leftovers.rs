//! Keeps the ignored files of a removed worktree for a while, but for its packages and caches.
//!
//! Nothing tells a compiler's `out/` from one that holds a night's results. Keeping every worktree
//! that has such a folder would keep nearly all of them, so the folder is moved aside and the
//! worktree goes.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wstack_api::follow_links;
use wstack_protocol::{Error, Home, Result, create_private_dir};

use crate::base::storage;

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const MAX_BYTES: u64 = 4 << 30;

/// The folder that has one entry for each removed worktree.
pub fn folder(home: &Home) -> PathBuf {
    follow_links(home.path()).join("leftovers")
}

/// The place for what is kept of one worktree. It may hold what an earlier attempt has moved there.
pub struct Leftovers {
    folder: PathBuf,
    moves: Vec<Move>,
}

struct Move {
    from: PathBuf,
    to: PathBuf,
}

impl Leftovers {
    /// Returns the place for the worktree at this path.
    pub fn of(home: &Home, worktree: &Path) -> Self {
        Self {
            folder: folder(home).join(worktree.file_name().unwrap_or_default()),
            moves: Vec::new(),
        }
    }

    /// Moves a file or a folder here under this name, or under a like one if that is taken.
    pub fn take(&mut self, from: &Path, name: &Path) -> Result<()> {
        let first: PathBuf = self.folder.iter().chain(name).collect();
        let later = (2..100).map(|number| self.folder.join(format!("again-{number}")).join(name));
        let mut places = [first].into_iter().chain(later);
        let Some(to) = places.find(|place| is_vacant(place)) else {
            let folder = self.folder.display();
            return Err(Error::failed(format!(
                "cannot put anything into `{folder}`"
            )));
        };
        move_to(from, &to)?;
        self.moves.push(Move {
            from: from.into(),
            to,
        });
        Ok(())
    }

    /// Moves back what was taken.
    pub fn give_back(self) -> Result<()> {
        for Move { from, to } in self.moves.iter().rev() {
            move_to(to, from)?;
            let emptied = to.ancestors().skip(1);
            for folder in emptied.take_while(|folder| folder.starts_with(&self.folder)) {
                _ = fs::remove_dir(folder);
            }
        }
        Ok(())
    }

    /// Makes room among the other worktrees' leftovers, and returns the folder if it has anything.
    pub fn keep(self, home: &Home) -> Option<PathBuf> {
        if !self.folder.exists() {
            return None;
        }
        expire_others(home, &self.folder);
        Some(self.folder)
    }
}

/// Whether something can be put at a path, without going through a link that was moved here.
fn is_vacant(path: &Path) -> bool {
    let is_missing =
        matches!(path.symlink_metadata(), Err(cause) if cause.kind() == ErrorKind::NotFound);
    is_missing && follow_links(path) == path
}

fn move_to(from: &Path, to: &Path) -> Result<()> {
    if let Some(parent) = to.parent() {
        create_private_dir(parent)?;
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
