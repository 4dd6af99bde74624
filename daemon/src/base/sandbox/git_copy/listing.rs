//! Tells which files have changed, without reading them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// What changes whenever a file or a folder does. A command cannot set these values.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    seconds: i64,
    nanoseconds: i64,
}

impl Stamp {
    /// Returns the stamp of what is at a path, if anything is.
    pub fn of(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::from)
    }

    /// Whether it last changed at least this long ago.
    pub fn is_older_than(&self, age: Duration) -> bool {
        let changed = Duration::new(self.seconds as u64, self.nanoseconds as u32);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.saturating_sub(changed) >= age
    }

    /// Whether the next change is sure to give another stamp. A file system's clock moves in ticks,
    /// and on some a tick is a whole second or two.
    fn is_settled(&self) -> bool {
        let tick = if self.nanoseconds == 0 { 2000 } else { 20 };
        self.is_older_than(Duration::from_millis(tick))
    }
}

impl From<&Metadata> for Stamp {
    fn from(found: &Metadata) -> Self {
        Self {
            inode: found.ino(),
            size: found.size(),
            seconds: found.ctime(),
            nanoseconds: found.ctime_nsec(),
        }
    }
}

/// The regular files and the folders in one folder, by their paths from a root. Links, locks and
/// names that start with a dot are left out.
#[derive(Default)]
pub struct Entries {
    /// The files.
    pub files: BTreeMap<String, Stamp>,
    /// The folders.
    pub folders: Vec<String>,
}

impl Entries {
    /// Lists a folder under `root`. One that is missing is empty.
    pub fn of(root: &Path, folder: &str) -> io::Result<Self> {
        let mut entries = Self::default();
        let listed = match fs::read_dir(root.join(folder)) {
            Err(cause) if is_absent(&cause) => return Ok(entries),
            listed => listed?,
        };
        for entry in listed {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            if name.starts_with('.') || name.ends_with(".lock") {
                continue;
            }
            let path = match folder {
                "" => name,
                _ => format!("{folder}/{name}"),
            };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                entries.folders.push(path);
                continue;
            }
            match entry.metadata() {
                Ok(found) if found.is_file() => _ = entries.files.insert(path, Stamp::from(&found)),
                Err(cause) if !is_absent(&cause) => return Err(cause),
                _ => {}
            }
        }
        Ok(entries)
    }
}

/// Returns the files under `root`, but for those in the folders that `skipped` names.
pub fn files_under(root: &Path, skipped: &[&str]) -> io::Result<BTreeMap<String, Stamp>> {
    let mut files = BTreeMap::new();
    let mut waiting = vec![String::new()];
    while let Some(folder) = waiting.pop() {
        if !skipped.contains(&folder.as_str()) {
            let entries = Entries::of(root, &folder)?;
            files.extend(entries.files);
            waiting.extend(entries.folders);
        }
    }
    Ok(files)
}

/// Finds the files that git has replaced, added or removed. It lists only the folders that have
/// changed, so thousands of refs cost next to nothing.
#[derive(Default)]
pub struct Watch {
    folders: BTreeMap<String, Seen>,
}

#[derive(Default)]
struct Seen {
    /// The folder's stamp, if the next change will give another.
    stamp: Option<Stamp>,
    entries: Entries,
}

impl Watch {
    /// Returns the files under the folders `tops` that differ from the last call. The folder
    /// `skipped` is not entered.
    pub fn changes(
        &mut self,
        root: &Path,
        tops: &[&str],
        skipped: &str,
    ) -> io::Result<BTreeSet<String>> {
        let mut changed = BTreeSet::new();
        let mut earlier = std::mem::take(&mut self.folders);
        let mut waiting = Vec::from_iter(tops.iter().map(|top| top.to_string()));
        while let Some(folder) = waiting.pop() {
            let mut seen = earlier.remove(&folder).unwrap_or_default();
            let stamp = Stamp::of(&root.join(&folder));
            if stamp.is_none() || stamp != seen.stamp {
                seen.stamp = stamp.filter(Stamp::is_settled);
                let entries = Entries::of(root, &folder)?;
                for (name, stamp) in &entries.files {
                    if seen.entries.files.remove(name) != Some(*stamp) {
                        changed.insert(name.clone());
                    }
                }
                let removed = std::mem::replace(&mut seen.entries, entries);
                changed.extend(removed.files.into_keys());
            }
            let inner = seen.entries.folders.iter();
            waiting.extend(inner.filter(|name| *name != skipped).cloned());
            self.folders.insert(folder, seen);
        }
        for removed in earlier.into_values() {
            changed.extend(removed.entries.files.into_keys());
        }
        Ok(changed)
    }
}

/// Whether an error says that there is no such file.
pub fn is_absent(cause: &io::Error) -> bool {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound};

    matches!(cause.kind(), NotFound | NotADirectory | IsADirectory)
}
