//! The files behind a call's targets, sorted by how badly a copy of each is needed.

use std::collections::BTreeMap;

use wstack_protocol::{Error, Result};

use super::Site;
use super::folders::{self, is_cache};
use super::survey::{Coverage, MAX_FOLDER_ENTRIES};
use super::targets::Targets;
use super::version::{Disk, Stamp, ancestors};

/// Committed files cost no copy, so a folder that is removed may have many.
const MAX_DOOMED_ENTRIES: usize = 500_000;
/// Build output is saved if there is this little, since what looks like it may be a person's own.
const MAX_OUTPUT_ENTRIES: usize = 2_000;
const MAX_OUTPUT_BYTES: u64 = 32 << 20;

/// The files and folders that one call may change or destroy.
#[derive(Default)]
pub struct Exposure {
    /// The files that the call destroys. It must not run unless git or undo can give them back.
    pub doomed: BTreeMap<String, Stamp>,
    /// The other files that it may change.
    pub touched: BTreeMap<String, Option<Stamp>>,
    /// The folders that were listed whole, each with the disposable folders in it that were not.
    pub folders: Vec<(String, Vec<String>)>,
    /// The folders that the call removes or moves, empty ones too.
    pub removed_folders: Vec<String>,
    /// The disposable folders that go without a copy.
    pub dropped: Vec<String>,
    output_bytes: u64,
}

impl Exposure {
    /// Looks on disk for what a call's targets stand for.
    pub fn of(targets: &Targets, site: &Site, coverage: &Coverage) -> Result<Self> {
        let mut exposure = Self::default();
        let mut disk = Disk::new(&site.root);
        for name in &targets.files {
            exposure.touched.insert(name.clone(), disk.stamp(name));
        }
        for name in &targets.moved {
            if disk.stamp(name).is_none() {
                exposure.add_moved_folder(name, site, &mut disk);
            }
        }
        for name in &targets.doomed {
            let is_disposable =
                |folder: &str| coverage.is_output(folder) || is_cache(&site.root, folder);
            let lies_in_disposable = ancestors(name).skip(1).any(is_disposable);
            match disk.stamp(name) {
                Some(stamp) if lies_in_disposable => {
                    _ = exposure.touched.insert(name.clone(), Some(stamp))
                }
                Some(stamp) => _ = exposure.doomed.insert(name.clone(), stamp),
                None if !disk.has_folder(name) => {}
                None if lies_in_disposable => {
                    let lies_in_cache = ancestors(name).any(|folder| is_cache(&site.root, folder));
                    if lies_in_cache || !exposure.add_output(name, site) {
                        exposure.dropped.push(name.clone());
                    }
                }
                None => exposure.add_doomed_folder(name, site, coverage)?,
            }
        }
        Ok(exposure)
    }

    /// Returns the names of the doomed and the touched files, each of them once.
    pub fn names(&self) -> Vec<String> {
        let touched = self
            .touched
            .keys()
            .filter(|name| !self.doomed.contains_key(*name));
        self.doomed.keys().chain(touched).cloned().collect()
    }

    /// Adds a folder that is moved, or the place that one may be moved or copied to.
    fn add_moved_folder(&mut self, folder: &str, site: &Site, disk: &mut Disk) {
        let mut skipped = Vec::new();
        if disk.has_folder(folder) {
            let enter = |name: &str| {
                let is_skipped = is_cache(&site.root, name);
                skipped.extend(is_skipped.then(|| name.to_owned()));
                !is_skipped
            };
            let Some(contents) = folders::walk(&site.root, folder, MAX_FOLDER_ENTRIES, enter)
            else {
                return;
            };
            self.touched.extend(
                contents
                    .files
                    .into_iter()
                    .map(|(name, stamp)| (name, Some(stamp))),
            );
            self.removed_folders.extend(contents.folders);
        }
        self.folders.push((folder.into(), skipped));
    }

    fn add_doomed_folder(&mut self, folder: &str, site: &Site, coverage: &Coverage) -> Result<()> {
        let mut skipped = Vec::new();
        let mut outputs = Vec::new();
        let enter = |name: &str| {
            if is_cache(&site.root, name) {
                skipped.push(name.to_owned());
            } else if coverage.is_output(name) {
                outputs.push(name.to_owned());
            } else {
                return true;
            }
            false
        };
        let contents =
            folders::walk(&site.root, folder, MAX_DOOMED_ENTRIES, enter).ok_or_else(|| {
                Error::limit(format!(
                    "`{folder}` has more than {MAX_DOOMED_ENTRIES} entries"
                ))
            })?;
        if let Some(problem) = contents.problem {
            return Err(Error::failed(problem));
        }
        self.doomed.extend(contents.files);
        self.removed_folders.extend(contents.folders);
        for output in outputs {
            if !self.add_output(&output, site) {
                skipped.push(output);
            }
        }
        self.dropped.extend(skipped.iter().cloned());
        self.folders.push((folder.into(), skipped));
        Ok(())
    }

    /// Adds all of a folder of build output, or returns false if it is too large.
    fn add_output(&mut self, folder: &str, site: &Site) -> bool {
        let Some(contents) = folders::walk(&site.root, folder, MAX_OUTPUT_ENTRIES, |_| true) else {
            return false;
        };
        let bytes: u64 = contents.files.iter().map(|(_, stamp)| stamp.size).sum();
        if self.output_bytes + bytes > MAX_OUTPUT_BYTES {
            return false;
        }
        self.output_bytes += bytes;
        self.touched.extend(
            contents
                .files
                .into_iter()
                .map(|(name, stamp)| (name, Some(stamp))),
        );
        self.removed_folders.extend(contents.folders);
        true
    }
}
