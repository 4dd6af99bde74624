//! Saves the files that a call names, before it runs.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

use wstack_protocol::{Error, Result};

use super::budget::Budget;
use super::notes::Notes;
use crate::features::undo::baseline::{Content, Seen};
use crate::features::undo::copies::{Copies, Hold};
use crate::features::undo::exposure::Exposure;
use crate::features::undo::targets::Targets;
use crate::features::undo::version::{MAX_FILE_BYTES, Stamp, Version};
use crate::features::undo::{Site, list_names};

/// How much is copied because a command destroys it. Beyond that the command is blocked.
const RESCUE_BYTES: u64 = MAX_FILE_BYTES;
const RESCUE_FILES: usize = 20_000;

/// Copies files into a checkout's store ahead of the call that will change or destroy them.
pub struct Rescuer {
    site: Arc<Site>,
    copies: Arc<Copies>,
    hold: Arc<Hold>,
}

impl Rescuer {
    /// Creates a rescuer whose copies are kept as long as `hold` is.
    pub fn new(site: Arc<Site>, copies: Arc<Copies>, hold: Arc<Hold>) -> Self {
        Self { site, copies, hold }
    }

    /// Durably saves the doomed files that git cannot give back, and returns them. It fails unless
    /// all of them are saved.
    pub fn rescue_doomed(
        &self,
        notes: &mut Notes,
        exposure: &Exposure,
    ) -> Result<Vec<(String, Version)>> {
        let mut at_risk = Vec::new();
        for (name, stamp) in &exposure.doomed {
            if needs_rescue(notes, name, *stamp) {
                at_risk.push((name, *stamp));
            }
        }
        check_size(&at_risk)?;

        let mut rescued = Vec::new();
        for (name, stamp) in at_risk {
            let at = SystemTime::now();
            let path = self.site.root.join(name);
            let version = self.hold.rescue_file(&path, Some(stamp))?;
            if let Version::Unsaved { why } = version {
                return Err(Error::failed(format!("`{name}` cannot be saved: {why}")));
            }
            rescued.push((name.clone(), version.clone()));
            let seen = Seen {
                stamp: Some(stamp),
                at,
                content: Content::Known(version),
                is_ignored: false,
            };
            notes.add_file(name, seen);
        }
        let digests = rescued.iter().filter_map(|(_, version)| version.digest());
        self.copies.sync(digests)?;
        Ok(rescued)
    }

    /// Saves the rest of what a call may change, as far as the budget goes.
    pub fn save_touched(
        &self,
        notes: &mut Notes,
        exposure: &Exposure,
        targets: &Targets,
    ) -> Result<()> {
        let mut files = Vec::new();
        for (name, stamp) in &exposure.doomed {
            if !needs_rescue(notes, name, *stamp) {
                files.push((name, Some(*stamp)));
            }
        }
        for (name, stamp) in &exposure.touched {
            if !exposure.doomed.contains_key(name) {
                files.push((name, *stamp));
            }
        }
        // Copying a few files is quicker than asking git for them, and works under a filter too.
        files.retain(|(name, _)| targets.files.contains(*name) || !notes.baseline.is_in_git(name));
        files.sort_by_key(|(_, stamp)| stamp.map(|stamp| stamp.size));

        let mut budget = Budget::FULL;
        for (name, stamp) in files {
            let at = SystemTime::now();
            let content = budget.save(&notes.baseline, &self.site.root, name, stamp)?;
            let is_unsaved = content.version().is_some_and(Version::is_unsaved);
            let is_better_known = notes
                .baseline
                .get(name)
                .is_some_and(|seen| !seen.is_ignored);
            if is_unsaved && is_better_known {
                continue;
            }
            let seen = Seen {
                stamp,
                at,
                content,
                is_ignored: false,
            };
            notes.add_file(name, seen);
        }
        Ok(())
    }
}

/// Returns whether a doomed file must be saved. What the turn has made itself, it may also remove,
/// however large it is.
fn needs_rescue(notes: &Notes, name: &str, stamp: Stamp) -> bool {
    let is_new = match stamp.born {
        Some(born) => !notes.is_before_turn(born),
        None => {
            let change = notes.record.files.get(name);
            change.is_some_and(|change| change.before == Version::Absent)
        }
    };
    !is_new && !notes.baseline.is_in_git(name)
}

/// Fails if these files are too many or too large to rescue, and names the largest.
fn check_size(at_risk: &[(&String, Stamp)]) -> Result<()> {
    let bytes: u64 = at_risk.iter().map(|(_, stamp)| stamp.size).sum();
    if bytes <= RESCUE_BYTES && at_risk.len() <= RESCUE_FILES {
        return Ok(());
    }
    let mut largest = at_risk.to_vec();
    largest.sort_by_key(|(_, stamp)| Reverse(stamp.size));
    Err(Error::limit(format!(
        "git has no copy of {} ({} MiB in all), and undo saves at most {} MiB in {RESCUE_FILES} \
         files",
        list_names(largest.iter().map(|(name, _)| name)),
        bytes >> 20,
        RESCUE_BYTES >> 20,
    )))
}
