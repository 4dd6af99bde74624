//! Which copies are still needed, and removing the others.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use wstack_api::lock;
use wstack_protocol::Result;
use wstack_protocol::methods::Pile;

use super::copies::Copies;
use super::history::History;
use crate::base::storage::PluginFiles;

const CHECKPOINT_INDEX: &str = "checkpoint.index.json";
const MAX_TOTAL_BYTES: u64 = 4 << 30;
/// How long a copy that no record names stays. The next turn would probably make it again.
const SPARE_FOR: Duration = Duration::from_secs(86_400);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const SWEEP_AFTER_BYTES: u64 = 128 << 20;

/// When a store was last swept, and how many bytes it has gained since.
#[derive(Default)]
pub struct Schedule(Mutex<(Option<Instant>, u64)>);

impl Schedule {
    /// Notes that this many bytes have been added to the store.
    pub fn count(&self, bytes: u64) {
        lock(&self.0).1 += bytes;
    }

    /// Whether it is time to sweep. If so, the wait begins again.
    fn take_turn(&self) -> bool {
        let (last, gained) = &mut *lock(&self.0);
        if last.is_some_and(|last| last.elapsed() < SWEEP_EVERY) && *gained < SWEEP_AFTER_BYTES {
            return false;
        }
        *last = Some(Instant::now());
        *gained = 0;
        true
    }
}

struct StoredCopy {
    path: PathBuf,
    size: u64,
    made: SystemTime,
    /// A running turn relies on it, or is still writing it.
    is_held: bool,
    /// The time of the newest record or checkpoint that names it.
    needed: Option<SystemTime>,
}

/// Keeps a store within its limits. This runs in the background, and mostly it is too soon to look.
pub fn sweep_when_due(copies: &Arc<Copies>) {
    if !copies.schedule.take_turn() {
        return;
    }
    let copies = copies.clone();
    std::thread::spawn(move || {
        let mut total = 0;
        let swept = with_inventory(&copies, |copy| {
            let is_recent = copy.made.elapsed().unwrap_or_default() < SPARE_FOR;
            let is_wanted = copy.needed.is_some() || is_recent;
            if copy.is_held || is_wanted && total + copy.size <= MAX_TOTAL_BYTES {
                total += copy.size;
            } else {
                _ = fs::remove_file(&copy.path);
            }
        });
        if let Err(error) = swept {
            tracing::warn!("old undo data stays: {}", error.message);
        }
    });
}

/// Whether a session has made copies, as far as its folder shows at a glance.
pub fn may_have_copies(session: &Path) -> bool {
    History::exists(session) || session.join("plugin-data").join(CHECKPOINT_INDEX).exists()
}

/// Removes every copy that nothing names, so that a removed session leaves none behind.
pub fn remove_unneeded(copies: &Copies) -> Result<()> {
    with_inventory(copies, |copy| {
        if !copy.is_held && copy.needed.is_none() {
            _ = fs::remove_file(&copy.path);
        }
    })
}

/// Adds a store to `gc`'s pile. The copies that nothing newer than `is_old` needs can go, and with
/// `apply` they do.
pub fn trim(copies: &Copies, is_old: impl Fn(SystemTime) -> bool, apply: bool, pile: &mut Pile) {
    let mut count = |copy: StoredCopy| {
        pile.count += 1;
        pile.bytes += copy.size;
        if copy.is_held || !is_old(copy.needed.unwrap_or(copy.made)) {
            return;
        }
        if apply && let Err(cause) = fs::remove_file(&copy.path) {
            pile.problems
                .push(format!("cannot remove `{}`: {cause}", copy.path.display()));
            return;
        }
        pile.trim_count += 1;
        pile.trim_bytes += copy.size;
    };
    for session in sessions(copies) {
        for document in checkpoint_documents(&session) {
            count(document);
        }
    }
    if let Err(error) = with_inventory(copies, count) {
        pile.problems.push(error.message);
    }
}

/// Shows `visit` every copy, the most recently needed first. Fails if a record cannot be read,
/// since it might name any of them.
fn with_inventory(copies: &Copies, mut visit: impl FnMut(StoredCopy)) -> Result<()> {
    if !copies.directory().exists() {
        return Ok(());
    }
    copies.while_unchanged(|held| {
        let needs = needs(copies)?;
        let mut inventory = Vec::new();
        for (name, mut copy) in files_in(copies.directory()) {
            let is_being_written =
                name.starts_with('.') && copy.made.elapsed().unwrap_or_default() < SWEEP_EVERY;
            copy.is_held = held.contains(&name) || is_being_written;
            copy.needed = needs.get(&name).copied();
            inventory.push(copy);
        }
        inventory.sort_by_key(|copy| Reverse((copy.needed, copy.made)));
        for copy in inventory {
            visit(copy);
        }
        Ok(())
    })
}

/// Returns the digests that the checkout's sessions name, each with the newest time at which one
/// did.
fn needs(copies: &Copies) -> Result<HashMap<String, SystemTime>> {
    let mut needs = HashMap::new();
    for session in sessions(copies) {
        let for_checkpoints = wstack_plugins::copies_of_checkpoints(&PluginFiles::new(&session))?;
        let for_checkpoints = for_checkpoints
            .into_iter()
            .filter_map(|(digest, at)| Some((digest, at.try_into().ok()?)));
        let for_undo = History::load(&session)?.needed_copies();
        for (digest, time) in for_checkpoints.chain(for_undo) {
            let newest = needs.entry(digest).or_insert(time);
            *newest = time.max(*newest);
        }
    }
    Ok(needs)
}

fn sessions(copies: &Copies) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(copies.directory().with_file_name("sessions"))
        .into_iter()
        .flatten();
    entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
}

/// Returns the checkpoints that have their contents in a document of their own, as version 0.1.0
/// saved them.
fn checkpoint_documents(session: &Path) -> impl Iterator<Item = StoredCopy> {
    files_in(&session.join("plugin-data"))
        .filter(|(name, _)| name.starts_with("checkpoint.") && name != CHECKPOINT_INDEX)
        .map(|(_, document)| document)
}

fn files_in(folder: &Path) -> impl Iterator<Item = (String, StoredCopy)> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| {
            let found = entry.metadata().ok()?;
            let made = found.modified().ok()?;
            let copy = StoredCopy {
                path: entry.path(),
                size: found.len(),
                made,
                is_held: false,
                needed: None,
            };
            Some((entry.file_name().into_string().ok()?, copy))
        })
}
