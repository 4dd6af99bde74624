//! What a watch has learnt about its turn.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use wstack_protocol::{Error, Result};

use crate::features::undo::baseline::{Baseline, Seen};
use crate::features::undo::clock::{FileClock, FileTime};
use crate::features::undo::copies::Hold;
use crate::features::undo::record::{Finding, Record};
use crate::features::undo::survey::{Coverage, Unseen};
use crate::features::undo::trail::{Entry, Trail};
use crate::features::undo::version::{Version, mode_of};

/// The state of a watch that survives the daemon.
///
/// While the turn runs, whatever is learnt passes through [`Self::add`], so that replaying the
/// trail gives the same notes.
pub struct Notes {
    /// The changes that have been found so far.
    pub record: Record,
    /// What was last seen of each file.
    pub baseline: Baseline,
    /// Which parts of the checkout have been listed.
    pub coverage: Coverage,
    /// The folders that were there before the turn, and their modes.
    pub folders: BTreeMap<String, u32>,
    /// How the checkout's file times relate to the daemon's clock.
    pub clock: FileClock,
    trail: Option<Trail>,
}

impl Notes {
    /// Creates notes that build on `record`, and that have no trail yet.
    pub fn new(record: Record, clock: FileClock, hold: Arc<Hold>) -> Self {
        Self {
            record,
            baseline: Baseline::new(hold, clock),
            coverage: Coverage::default(),
            folders: BTreeMap::new(),
            clock,
            trail: None,
        }
    }

    /// Writes the record to `trail`, and from then on all that is added.
    pub fn start_trail(&mut self, mut trail: Trail) {
        trail.append(&Entry::Began {
            record: Box::new(self.record.clone()),
            clock: self.clock,
        });
        self.trail = Some(trail);
    }

    /// Marks the turn as over. What is seen from then on never has to be put back.
    pub fn end_trail(&mut self) {
        self.trail = None;
    }

    /// Returns whether the turn is still running.
    pub fn is_running(&self) -> bool {
        self.trail.is_some()
    }

    /// Returns whether a file's time lies before the start of the turn.
    pub fn is_before_turn(&self, time: FileTime) -> bool {
        self.clock.is_before(time, self.record.began)
    }

    /// Returns what a file held when it was last seen, unless that was left to git.
    pub fn last_version(&self, name: &str) -> Option<&Version> {
        self.baseline.get(name)?.content.version()
    }

    /// Applies an entry, and appends it to the trail.
    pub fn add(&mut self, entry: Entry) {
        if let Some(trail) = &mut self.trail {
            trail.append(&entry);
        }
        match entry {
            Entry::Covered(coverage) => self.coverage = coverage,
            Entry::Seen(name, seen) => self.baseline.insert(name, seen),
            Entry::Folder(name, mode) => {
                self.folders.insert(name, mode);
            }
            Entry::Found(finding) => self.record.learn(finding),
            Entry::Began { .. } | Entry::Committed => {}
        }
    }

    /// Makes the entries so far survive the daemon, and with `sync` a power cut too.
    pub fn commit(&mut self, sync: bool) -> Result<()> {
        match &mut self.trail {
            Some(trail) => trail.commit(sync),
            None => Ok(()),
        }
    }

    /// Adds a finding to the record.
    pub fn learn(&mut self, finding: Finding) {
        self.add(Entry::Found(finding));
    }

    /// Notes what has been seen of a file.
    pub fn add_file(&mut self, name: impl Into<String>, seen: Seen) {
        self.add(Entry::Seen(name.into(), seen));
    }

    /// Notes a folder's mode, unless the turn has made it.
    pub fn add_folder(&mut self, root: &Path, name: &str) {
        if name.is_empty() || self.folders.contains_key(name) {
            return;
        }
        let Ok(found) = root.join(name).symlink_metadata() else {
            return;
        };
        let is_old = FileTime::of_birth(&found).is_none_or(|born| self.is_before_turn(born));
        if found.is_dir() && is_old {
            self.add(Entry::Folder(name.into(), mode_of(&found)));
        }
    }

    /// Notes that a folder has gone whose files were not saved.
    pub fn add_unsaved_folder(&mut self, folder: &str, why: Unseen) {
        let left = |why: &str| Finding::Left {
            path: folder.into(),
            why: why.into(),
        };
        let finding = match why {
            Unseen::Disposable => Finding::Gap(format!(
                "`{folder}` held build output or packages, which undo does not bring back"
            )),
            Unseen::Repository => left("it was another repository, and no command named it"),
            Unseen::TooLarge => left("it had too many files, and no command named it"),
        };
        self.learn(finding);
    }

    /// Notes that changes may be missing from the record.
    pub fn add_failure(&mut self, error: &Error) {
        let gap = format!("some changes were not recorded: {}", error.message);
        self.learn(Finding::Gap(gap));
    }
}
