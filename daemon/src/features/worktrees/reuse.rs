//! Gives a new worktree its own copy of the packages that another checkout has installed.
//!
//! A copy is the one form that every program sees alike, with or without a sandbox, and that
//! neither checkout can change for the other. It is a clone where the file system has those. It is
//! made in the staging folder while the first request is on its way, and each folder then moves
//! into the worktree whole.

mod cargo;
mod copier;
mod folders;
mod listing;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use wstack_api::{CancellationToken, Environment, follow_links, lock, resolved};
use wstack_protocol::{Error, Result, create_private_dir};

use self::copier::{Allowance, Copier, Obstacle};
pub use self::folders::Choice;
use self::folders::{Folder, Kind};
use super::ignored;
use super::staging::Staging;
use crate::base::project::Relocation;

/// What a worktree is made for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Session,
    Scratch,
}

impl Purpose {
    /// Returns how much of the free space its copies may take. Any number of sessions must leave
    /// room, while a branch has only one scratch worktree, which cannot do without them.
    fn share_of(self, free: u64) -> u64 {
        match self {
            Self::Session => free / 10,
            Self::Scratch => free / 2,
        }
    }
}

/// What to copy into one worktree.
#[derive(Clone)]
pub struct Order {
    /// The checkout that has the folders. An agent may have worked there.
    pub source: PathBuf,
    /// The repository's main checkout.
    pub main: PathBuf,
    /// The worktree.
    pub target: PathBuf,
    /// Which folders it gets.
    pub choice: Choice,
    /// The session's variables.
    pub env: Environment,
}

/// A folder that a worktree did not get.
pub struct LeftOut {
    /// Its path from the root.
    name: PathBuf,
    kind: Kind,
    obstacle: Obstacle,
}

/// Copies folders into worktrees, and knows which copies are under way.
pub struct Reuse {
    staging: Arc<Staging>,
    /// The copies that no turn has heard the end of, by worktree.
    pending: Mutex<HashMap<PathBuf, Arc<Pending>>>,
    /// Held while files are written, so that each copy sees the room that the last one has left.
    disk: Mutex<()>,
}

/// A copy that runs in the background.
#[derive(Default)]
struct Pending {
    ended: CancellationToken,
    /// Fires when the worktree is being removed.
    unwanted: CancellationToken,
    /// Held while folders move into the worktree.
    placing: Mutex<()>,
    /// What the person and the model must be told, once it has ended.
    notice: Mutex<Option<String>>,
}

impl Reuse {
    /// Creates the copier that works in this staging folder.
    pub fn new(staging: Arc<Staging>) -> Self {
        Self {
            staging,
            pending: Mutex::default(),
            disk: Mutex::default(),
        }
    }

    /// Starts to fill a session's worktree, unless that is under way.
    pub fn start(self: &Arc<Self>, mut order: Order) {
        let mut all = lock(&self.pending);
        if all.contains_key(&order.target) {
            return;
        }
        let pending = Arc::new(Pending::default());
        all.insert(order.target.clone(), pending.clone());
        self.staging.note_unfilled(&order.target, &order.source);
        let reuse = self.clone();
        // A daemon that stops does not wait for this thread, and the next one starts the copy
        // again.
        std::thread::spawn(move || {
            let _ends = pending.ended.clone().drop_guard();
            let mut filled = reuse.fill(&order, Purpose::Session, &pending);
            // The source may be the worktree of a task that has landed meanwhile.
            if !order.source.exists() {
                order.source = order.main.clone();
                filled = reuse.fill(&order, Purpose::Session, &pending);
            }
            *lock(&pending.notice) = match filled {
                Ok(left_out) => notice(&left_out),
                Err(error) => Some(format!(
                    "this worktree got none of the installed packages: {}",
                    error.message
                )),
            };
            reuse.staging.note_filled(&order.target);
        });
    }

    /// Returns whether a worktree has a copy that no turn has heard the end of.
    pub fn is_pending(&self, worktree: &Path) -> bool {
        lock(&self.pending).contains_key(worktree)
    }

    /// Waits until a worktree has its folders.
    pub async fn wait(&self, worktree: &Path) {
        let pending = lock(&self.pending).get(worktree).cloned();
        if let Some(pending) = pending {
            pending.ended.cancelled().await;
        }
    }

    /// Returns, once, what a copy that has ended left out.
    pub fn take_notice(&self, worktree: &Path) -> Option<String> {
        let pending = lock(&self.pending).remove(worktree)?;
        lock(&pending.notice).take()
    }

    /// Ends the copy for a worktree. Nothing moves into the worktree afterwards. May block.
    pub fn abandon(&self, worktree: &Path) {
        let pending = lock(&self.pending).remove(worktree);
        if let Some(pending) = pending {
            let _nothing_moves = lock(&pending.placing);
            pending.unwanted.cancel();
        }
        self.staging.note_filled(worktree);
    }

    /// Fills a scratch worktree. Fails if it lacks packages that the source has, since its commit
    /// would be blamed for that. Blocks.
    pub fn fill_scratch(&self, order: &Order) -> Result<()> {
        for folder in self.fill(order, Purpose::Scratch, &Pending::default())? {
            let name = folder.name.display();
            match folder.obstacle {
                _ if folder.kind == Kind::Cargo => {}
                Obstacle::Tied | Obstacle::Link | Obstacle::HasLinks => {}
                Obstacle::Failed(cause) => return Err(Error::io(format!("copy `{name}`"), cause)),
                obstacle => return Err(Error::failed(format!("cannot copy `{name}`: {obstacle}"))),
            }
        }
        Ok(())
    }

    /// Copies the folders that the worktree lacks, and returns those that it has left out.
    fn fill(&self, order: &Order, purpose: Purpose, pending: &Pending) -> Result<Vec<LeftOut>> {
        let folders = folders::find(order)?;
        if folders.is_empty() {
            return Ok(Vec::new());
        }
        let stage = self.staging.new_place()?;
        create_private_dir(stage.path())?;
        let only_writer = lock(&self.disk);
        let free = fs4::available_space(stage.path())
            .map_err(|cause| Error::io("find out how much of the disk is free", cause))?;
        let origins = vec![order.source.clone(), order.main.clone()];
        let mut copier = Copier {
            source: &order.source,
            relocation: Relocation::new(origins, &order.target),
            allowance: Allowance::new(order.choice.max_bytes, purpose.share_of(free)),
            unwanted: &pending.unwanted,
        };
        let mut staged = Vec::new();
        let mut left_out = Vec::new();
        for (number, folder) in folders.into_iter().enumerate() {
            let copy = stage.path().join(number.to_string());
            match copier.copy(&folder, &copy) {
                Ok(()) => staged.push(Staged { folder, copy }),
                Err(obstacle) => left_out.push(LeftOut::new(folder, obstacle)),
            }
        }
        drop(only_writer);

        // After a power cut, a file that had not reached the disk would be there but empty. A
        // scratch worktree is made anew then.
        #[cfg(target_os = "linux")]
        if purpose == Purpose::Session && !staged.is_empty() {
            let synced = fs::File::open(stage.path()).and_then(|on| Ok(rustix::fs::syncfs(on)?));
            synced.map_err(|cause| Error::io("write the copies to the disk", cause))?;
        }
        let _placing = lock(&pending.placing);
        if pending.unwanted.is_cancelled() {
            return Ok(Vec::new());
        }
        let mut placed = Vec::new();
        for Staged { folder, copy } in staged {
            match place(&copy, &order.target.join(&folder.name)) {
                Ok(()) => placed.push(folder.name),
                Err(cause) => left_out.push(LeftOut::new(folder, cause.into())),
            }
        }
        ignored::mark_reused(&order.target, &placed)?;
        Ok(left_out)
    }
}

/// A folder whose copy is complete, and is not in the worktree yet.
struct Staged {
    folder: Folder,
    copy: PathBuf,
}

impl LeftOut {
    fn new(folder: Folder, obstacle: Obstacle) -> Self {
        Self {
            name: folder.name,
            kind: folder.kind,
            obstacle,
        }
    }
}

/// Moves a copy to its place, unless someone has put something there meanwhile.
fn place(copy: &Path, place: &Path) -> io::Result<()> {
    let parent = place.parent().unwrap_or(place);
    resolved::create_dir_all(parent)?;
    if follow_links(place) != place || place.exists() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    fs::rename(copy, place)
}

/// Says what was left out and why, if anything was.
fn notice(left_out: &[LeftOut]) -> Option<String> {
    const MAX_NAMED: usize = 5;

    let mut parts = Vec::new();
    for folder in left_out.iter().take(MAX_NAMED) {
        parts.push(format!("`{}` ({})", folder.name.display(), folder.obstacle));
    }
    if left_out.len() > MAX_NAMED {
        parts.push(format!("{} more", left_out.len() - MAX_NAMED));
    }
    let names = parts.join(", ");
    (!parts.is_empty())
        .then(|| format!("this worktree starts without {names}; install or build what it needs"))
}
