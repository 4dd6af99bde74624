//! Keeps the versions that files had between two of a turn's commands.
//!
//! What a person saves while a command runs cannot be told from that command's work. The next
//! command may overwrite it, and the turn's record would then know only the first version and the
//! last.

use std::collections::HashMap;
use std::path::Path;

use wstack_protocol::Result;

use super::clock::FileClock;
use super::copies::Hold;
use super::record::{Aside, Change};
use super::version::{Disk, Stamp, Version, ancestors};
use crate::base::rebuilt::has_output_name;

/// People do not type larger files, nor more at a time.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES_AT_ONCE: usize = 1000;
const MAX_BYTES_IN_A_TURN: u64 = 128 << 20;
const OBJECTION: &str = "this is what it held between two of the turn's commands";

/// The versions that one turn has saved between its commands.
#[derive(Default)]
pub struct Interim {
    /// The version of each file that was saved last.
    saved: HashMap<String, (Stamp, Version)>,
    bytes: u64,
}

impl Interim {
    /// Saves the files that were written during a command, and returns an entry of the record for
    /// each.
    pub fn save(
        &mut self,
        mut files: Vec<(String, Stamp)>,
        root: &Path,
        hold: &Hold,
        clock: FileClock,
    ) -> Result<Vec<Aside>> {
        files.retain(|(name, stamp)| {
            let is_saved = self
                .saved
                .get(name)
                .is_some_and(|(saved, _)| saved == stamp);
            !is_saved && stamp.size <= MAX_FILE_BYTES
        });
        // If there are too many, build output is what goes without a copy.
        files.sort_by_key(|(name, _)| ancestors(name).any(has_output_name));
        files.truncate(MAX_FILES_AT_ONCE);

        let mut asides = Vec::new();
        for (path, stamp) in files {
            if self.bytes + stamp.size > MAX_BYTES_IN_A_TURN {
                continue;
            }
            self.bytes += stamp.size;
            let version = hold.save_file(&root.join(&path), Some(stamp), clock)?;
            self.saved.insert(path.clone(), (stamp, version.clone()));
            if !version.is_unsaved() {
                let change = Change::new(version, Version::Absent, true);
                asides.push(Aside {
                    path,
                    change,
                    objection: Some(OBJECTION.into()),
                });
            }
        }
        Ok(asides)
    }

    /// Takes the versions that no later command has replaced out of a record's entries.
    pub fn drop_present(&self, asides: &mut Vec<Aside>, root: &Path) {
        let mut disk = Disk::new(root);
        asides.retain(|aside| {
            let Some((stamp, version)) = self.saved.get(&aside.path) else {
                return true;
            };
            aside.change.before != *version || disk.stamp(&aside.path) != Some(*stamp)
        });
    }
}
