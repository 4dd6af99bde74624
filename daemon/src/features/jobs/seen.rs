//! The version of each file that a watcher has dealt with, kept in `files.json` beside its job.
//!
//! Whatever differs on disk is a change that it has yet to deal with, however its last daemon
//! ended.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wstack_api::jobs::FileEvent;

use super::changes::Change;
use super::job::ScheduledJob;
use super::pattern::Pattern;
use super::stamp::{Stamp, changed_at, removed_at};

/// The name of the document in the job's folder.
pub const FILE: &str = "files.json";

/// The watched files, by their names from the checkout's root.
pub type Present = BTreeMap<String, Stamp>;

/// The content of `files.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Seen {
    /// The glob that the files were listed for.
    glob: String,
    stamps: Present,
    /// The changes that the next run is to be told of.
    pub untold: BTreeMap<String, FileEvent>,
    /// The number of the batch that `untold` is, once that calls for a run. The job's state counts
    /// the batches whose runs have begun, so a run begins and takes its batch in one write.
    pub due_batch: Option<u64>,
}

/// `files.json` as it may be found.
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    /// A list of version 0.1, which has no stamps.
    Names {
        names: BTreeSet<String>,
    },
    Stamps(Seen),
}

impl Seen {
    /// Returns the list of a watcher that has dealt with all that is there.
    pub fn all(glob: &str, present: Present) -> Self {
        Self {
            glob: glob.into(),
            stamps: present,
            ..Self::default()
        }
    }

    /// Reads a job's list, and fits it to the job's present glob. May block.
    pub fn load(job: &ScheduledJob, glob: &str, present: &Present) -> Self {
        let since = job.last_stored();
        let mut seen = match job.read_beside(FILE) {
            Ok(Some(Stored::Stamps(seen))) => seen,
            Ok(Some(Stored::Names { names })) => Self::by_times(glob, names, present, since),
            Ok(None) | Err(_) => Self::by_times(glob, present.keys().cloned(), present, since),
        };
        let begun = job.state().batches;
        if seen.due_batch.is_some_and(|batch| batch <= begun) {
            seen.finish_batch();
        }
        if seen.glob != glob {
            seen.change_glob(job, glob, present);
        }
        // A file that is only ignored has not been deleted.
        let root = &job.spec.project;
        seen.stamps.retain(|name, _| {
            present.contains_key(name) || root.join(name).symlink_metadata().is_err()
        });
        seen
    }

    /// Makes a list for files whose stamps are not known. Those that were written after `since`
    /// count as changed.
    fn by_times(
        glob: &str,
        names: impl IntoIterator<Item = String>,
        present: &Present,
        since: Option<SystemTime>,
    ) -> Self {
        let is_old = |stamp: &Stamp| since.is_none_or(|since| !stamp.is_written_after(since));
        let mut stamps = Present::new();
        for name in names {
            let stamp = present.get(&name).copied().filter(is_old);
            stamps.insert(name, stamp.unwrap_or(Stamp::UNKNOWN));
        }
        Self::all(glob, stamps)
    }

    /// Drops the files that only the former glob covers, and takes those that only the new one
    /// covers as they are. A change to a file that both cover is still to be dealt with.
    fn change_glob(&mut self, job: &ScheduledJob, glob: &str, present: &Present) {
        let root = &job.spec.project;
        let revision = job.revision();
        let pattern_of = |glob| Pattern::new(glob, revision.definition.cwd(root), root, true).ok();
        let former = pattern_of(&self.glob);
        let current = pattern_of(glob);
        let covers = |pattern: &Option<Pattern>, name: &str| {
            let pattern = pattern.as_ref();
            pattern.is_some_and(|pattern| pattern.matches(&root.join(name)))
        };
        self.stamps.retain(|name, _| covers(&current, name));
        self.untold.retain(|name, _| covers(&current, name));
        for (name, stamp) in present {
            if !covers(&former, name) {
                self.stamps.insert(name.clone(), *stamp);
            }
        }
        self.glob = glob.into();
    }

    /// Returns the changes that are yet to be dealt with: a batch whose run never began, and all
    /// that differs from `present`. `traced` says what happened to some files, and when. May block.
    pub fn missed(&self, root: &Path, present: &Present, traced: Vec<Change>) -> VecDeque<Change> {
        let mut missed = VecDeque::new();
        if self.due_batch.is_some() {
            for (path, event) in &self.untold {
                missed.push_back(Change {
                    path: path.clone(),
                    event: *event,
                    stamp: self.stamps.get(path).copied(),
                    // No call was running then, so these are not put down to the job again.
                    at: SystemTime::UNIX_EPOCH,
                    is_by_rules: false,
                });
            }
        }

        let mut histories = HashMap::<String, Vec<Change>>::new();
        for change in traced {
            let history = histories.entry(change.path.clone()).or_default();
            history.push(change);
        }
        let gone = self.stamps.keys();
        let gone = gone.filter(|name| !present.contains_key(*name));
        for name in present.keys().chain(gone) {
            let mut before = self.stamps.get(name).copied();
            let now = present.get(name).copied();
            if before == now {
                continue;
            }
            for change in histories.remove(name).unwrap_or_default() {
                before = change.stamp;
                missed.push_back(change);
            }
            if before != now {
                missed.push_back(unseen_change(root, name, before, now));
            }
        }
        missed
    }

    /// Enters the versions that a batch has left.
    pub fn note(&mut self, batch: &[Change]) {
        for change in batch {
            match change.stamp {
                Some(stamp) => self.stamps.insert(change.path.clone(), stamp),
                None => self.stamps.remove(&change.path),
            };
        }
    }

    /// Forgets the changes that a run has been told of.
    pub fn finish_batch(&mut self) {
        self.untold.clear();
        self.due_batch = None;
    }
}

/// Describes a change that no daemon saw, and dates it by the file system's times.
fn unseen_change(root: &Path, name: &str, before: Option<Stamp>, now: Option<Stamp>) -> Change {
    let file = root.join(name);
    let event = match (before, now) {
        (_, None) => FileEvent::Delete,
        (None, Some(_)) => FileEvent::Add,
        (Some(_), Some(_)) => FileEvent::Change,
    };
    let at = match file.symlink_metadata() {
        Ok(found) => changed_at(&found),
        Err(_) => removed_at(&file),
    };
    Change {
        path: name.into(),
        event,
        stamp: now,
        at,
        is_by_rules: false,
    }
}
