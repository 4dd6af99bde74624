//! Notices the files that someone else has saved between a turn's commands, before the next one can
//! overwrite them.
//!
//! It compares the times of files and folders and starts no process, so that a step stays cheap.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::baseline::Baseline;
use super::clock::{FileClock, FileTime};
use super::folders::{is_cache, is_repository, last_part, name_of};
use super::survey::{Coverage, MAX_FINAL_ENTRIES};
use super::version::{Disk, Stamp};

/// So many files are looked at before every command.
const FREE_FILES: usize = 500;
/// The least time between two looks, for each further file. A look takes about a tenth of that.
const PAUSE_PER_FILE: Duration = Duration::from_micros(20);
/// A larger ignored file is a log or a database, which programs write all the time.
const MAX_IGNORED_BYTES: u64 = 64 << 10;

/// The folders that a turn keeps an eye on, and when it last looked.
pub struct Lookout {
    clock: FileClock,
    /// The folders in which a new file is noticed.
    folders: BTreeSet<String>,
    /// When the last look began, and when it ended.
    began: SystemTime,
    ended: Instant,
}

/// The files that were written since they were last seen, each with its present stamp.
#[derive(Default)]
pub struct Written {
    pub known: Vec<(String, Stamp)>,
    pub new: Vec<(String, Stamp)>,
}

impl Lookout {
    /// Creates a lookout that has not looked yet.
    pub fn new(clock: FileClock) -> Self {
        // The first look lists every folder, since git tells nothing of the empty ones.
        Self {
            clock,
            folders: [String::new()].into(),
            began: SystemTime::UNIX_EPOCH,
            ended: Instant::now(),
        }
    }

    /// Has a folder looked into from now on.
    pub fn add_folder(&mut self, name: &str) {
        self.folders.insert(name.into());
    }

    /// Finds the written files. Returns `None` if the project is large and was looked at a moment
    /// ago.
    pub fn look(
        &mut self,
        root: &Path,
        baseline: &Baseline,
        coverage: &Coverage,
    ) -> Option<Written> {
        let further_files = baseline.len().saturating_sub(FREE_FILES);
        if self.ended.elapsed()
            < PAUSE_PER_FILE.saturating_mul(further_files.try_into().unwrap_or(u32::MAX))
        {
            return None;
        }
        let began = SystemTime::now();
        let mut written = Written {
            known: Vec::new(),
            new: self.new_files(root, baseline, coverage),
        };
        let mut disk = Disk::new(root);
        for (name, seen) in baseline.iter() {
            let Some(stamp) = disk.stamp(name) else {
                continue;
            };
            if seen.stamp != Some(stamp) && (!seen.is_ignored || stamp.size <= MAX_IGNORED_BYTES) {
                written.known.push((name.clone(), stamp));
            }
        }
        self.began = began;
        self.ended = Instant::now();
        Some(written)
    }

    /// Lists the folders that have changed since the last look, and the new folders in them.
    fn new_files(
        &mut self,
        root: &Path,
        baseline: &Baseline,
        coverage: &Coverage,
    ) -> Vec<(String, Stamp)> {
        let has_changed = |folder: &&String| {
            let found = root
                .join(folder)
                .symlink_metadata()
                .ok()
                .filter(|found| found.is_dir());
            found.is_some_and(|found| {
                !self
                    .clock
                    .is_before(FileTime::of_change(&found), self.began)
            })
        };
        let folders = self
            .folders
            .iter()
            .filter(|folder| !coverage.is_unseen(folder));
        let mut pending: Vec<_> = folders.filter(has_changed).cloned().collect();
        let mut files = Vec::new();
        while let Some(folder) = pending.pop().filter(|_| files.len() < MAX_FINAL_ENTRIES) {
            for entry in root
                .join(&folder)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
            {
                let Some(name) = name_of(&Path::new(&folder).join(entry.file_name())) else {
                    continue;
                };
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if self.folders.contains(&name) || !is_worth_entering(root, &name, coverage) {
                        continue;
                    }
                    self.folders.insert(name.clone());
                    pending.push(name);
                } else if baseline.get(&name).is_none() && last_part(&name) != ".git" {
                    let stamp = entry.metadata().ok().and_then(|found| Stamp::of(&found));
                    files.extend(stamp.map(|stamp| (name, stamp)));
                }
            }
        }
        files
    }
}

fn is_worth_entering(root: &Path, folder: &str, coverage: &Coverage) -> bool {
    let is_foreign = last_part(folder) == ".git" || is_repository(root, folder);
    !is_foreign && !is_cache(root, folder) && !coverage.is_unseen(folder)
}
