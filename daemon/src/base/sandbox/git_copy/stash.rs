//! Gives a worktree a stash of its own, so that no command can drop what someone else has stashed.
//!
//! It starts as a copy of the repository's. Git in the sandbox sees a packed `refs/stash` in any
//! case, and would fail to delete that when it pops what it takes for the last entry.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wstack_api::resolved;

use super::places::Places;
use super::staged::{Lock, Staged, is_object_name};

/// The ref of the stash.
pub const STASH: &str = "refs/stash";
/// Its log, whose lines are the entries.
const LOG: &str = "logs/refs/stash";
/// A ref of the worktree alone, whose log keeps `git gc` from removing the worktree's entries.
const KEEPER: &str = "refs/worktree/stash";

/// What is known of the stash from earlier syncs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stash {
    /// The entries that were copied from the repository's stash.
    copied: Vec<String>,
    /// The worktree's own entries that the repository keeps.
    kept: BTreeSet<String>,
}

impl Stash {
    /// Returns the worktree's own entries that the repository does not keep yet, oldest first.
    pub fn new_entries(&self, places: &Places) -> Vec<String> {
        let mut entries = entries_in(&log_in(&places.copy));
        entries.retain(|commit| !self.copied.contains(commit) && !self.kept.contains(commit));
        entries
    }

    /// Returns the worktree's own entries that the repository keeps, and that are still stashed.
    pub fn own_entries(&self, places: &Places) -> Vec<String> {
        let mut entries = entries_in(&log_in(&places.copy));
        entries.retain(|commit| self.kept.contains(commit));
        entries
    }

    /// Has the repository keep the new entries. A stash with no entry of the worktree's own follows
    /// the repository's.
    pub fn settle(&mut self, new_entries: Vec<String>, places: &Places) -> io::Result<()> {
        for commit in new_entries {
            if places.has_all(std::slice::from_ref(&commit), None)? {
                let keeping = [
                    "update-ref",
                    "--no-deref",
                    "--create-reflog",
                    KEEPER,
                    &commit,
                ];
                places.run(&places.own, &keeping)?;
            }
            self.kept.insert(commit);
        }
        if let Err(cause) = self.follow_repository(places) {
            tracing::debug!("cannot bring the stash into the sandbox: {cause}");
        }
        Ok(())
    }

    fn follow_repository(&mut self, places: &Places) -> io::Result<()> {
        let log = log_in(&places.common);
        let entries = entries_in(&log);
        let is_behind = || {
            let inside = entries_in(&log_in(&places.copy));
            inside != entries && inside.iter().all(|commit| self.copied.contains(commit))
        };
        if !is_behind() {
            return Ok(());
        }
        let file = places.copy.join(STASH);
        let _lock = Lock::take(&file)?;
        if !is_behind() {
            return Ok(());
        }
        if let Some(latest) = entries.last() {
            Staged::with_bytes(&places.copy.join(LOG), &log)?.commit()?;
            Staged::with_bytes(&file, format!("{latest}\n").as_bytes())?.commit()?;
        } else {
            resolved::remove_file(&places.copy.join(LOG))?;
            resolved::remove_file(&file)?;
        }
        self.copied = entries;
        Ok(())
    }
}

fn log_in(folder: &Path) -> Vec<u8> {
    resolved::read(&folder.join(LOG)).unwrap_or_default()
}

/// Returns the commits in a log. Each line starts with the one before, and then has its own.
fn entries_in(log: &[u8]) -> Vec<String> {
    let log = String::from_utf8_lossy(log);
    let commits = log.lines().filter_map(|line| line.split(' ').nth(1));
    let commits = commits.filter(|commit| is_object_name(commit));
    commits.map(String::from).collect()
}
