//! What the file system says of a file's version, and of when it came or went.

use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// What tells one version of a file from the next.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    bytes: u64,
    /// The time of modification, in nanoseconds since 1970.
    written: i64,
}

impl Stamp {
    /// A stamp that no file has, for a version of which nothing is known.
    pub const UNKNOWN: Self = Self {
        bytes: u64::MAX,
        written: 0,
    };

    /// Returns the stamp of a file.
    pub fn of(found: &Metadata) -> Self {
        Self {
            bytes: found.len(),
            written: found.modified().map_or(0, nanoseconds),
        }
    }

    /// Returns whether the file was written after `time`. A time in the future tells nothing.
    pub fn is_written_after(self, time: SystemTime) -> bool {
        nanoseconds(time) < self.written && self.written <= nanoseconds(SystemTime::now())
    }
}

/// Returns when a file last changed. Unlike the time of modification, `mv` and `cp -p` do not keep
/// this.
#[cfg(unix)]
pub fn changed_at(found: &Metadata) -> SystemTime {
    use std::os::unix::fs::MetadataExt;
    use std::time::Duration;

    SystemTime::UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32)
}

/// Returns when a file last changed.
#[cfg(not(unix))]
pub fn changed_at(found: &Metadata) -> SystemTime {
    found.modified().unwrap_or_else(|_| SystemTime::now())
}

/// Returns when a path was removed, which shows in the time of the nearest folder that is left.
pub fn removed_at(path: &Path) -> SystemTime {
    path.ancestors()
        .skip(1)
        .find_map(|folder| folder.metadata().ok())
        .map_or_else(SystemTime::now, |found| changed_at(&found))
}

fn nanoseconds(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i64,
        Err(before) => (before.duration().as_nanos() as i64).wrapping_neg(),
    }
}
