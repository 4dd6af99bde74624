//! Files' times, and how they relate to the daemon's clock.
//!
//! A network share or a virtual machine's mount stamps files by another computer's clock. Whose
//! change a file's is follows from when it was made, so the difference is measured.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// The kernel stamps files with a clock that can be one tick behind.
pub const TICK: Duration = Duration::from_millis(10);
/// Within the coarsest file times, a file can change again and keep its stamp.
const SETTLES_IN: Duration = Duration::from_secs(2);

/// Nanoseconds since 1970, by the file system's clock.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileTime(i64);

impl FileTime {
    /// Returns when a file last changed.
    #[cfg(unix)]
    pub fn of_change(found: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;

        Self(
            found
                .ctime()
                .saturating_mul(1_000_000_000)
                .saturating_add(found.ctime_nsec()),
        )
    }

    /// Returns when a file last changed.
    #[cfg(windows)]
    pub fn of_change(found: &Metadata) -> Self {
        Self(found.modified().map_or(0, nanoseconds))
    }

    /// Returns when a file was made, if the file system says.
    pub fn of_birth(found: &Metadata) -> Option<Self> {
        found.created().ok().map(nanoseconds).map(Self)
    }
}

/// The clock of a project's file system.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FileClock {
    /// How many nanoseconds it is ahead of the daemon's.
    ahead: i64,
}

impl FileClock {
    /// Reads the clock from a new file that has no name. The file is made in `spare`, a folder of
    /// ours, if that is on the project's file system, so that nobody who watches the project is
    /// disturbed.
    pub fn measure(root: &Path, spare: &Path) -> Self {
        let folder = if is_same_file_system(root, spare) {
            spare
        } else {
            root
        };
        let before = nanoseconds(SystemTime::now());
        let probe = tempfile::tempfile_in(folder).and_then(|file| file.metadata());
        let after = nanoseconds(SystemTime::now());
        let Ok(probe) = probe else {
            return Self::default();
        };
        // The smallest difference that explains the reading, so that clocks that agree give none.
        let stamped = FileTime::of_change(&probe).0;
        let earliest = before - TICK.as_nanos() as i64;
        if (earliest..=after).contains(&stamped) {
            return Self::default();
        }
        Self {
            ahead: stamped - before,
        }
    }

    /// Converts a file's time to the daemon's clock.
    pub fn convert(self, time: FileTime) -> SystemTime {
        let nanoseconds = time.0.saturating_sub(self.ahead).max(0);
        SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds.unsigned_abs())
    }

    /// Whether a file's time is clearly earlier than a moment by the daemon's clock.
    pub fn is_before(self, time: FileTime, moment: SystemTime) -> bool {
        self.convert(time) + TICK < moment
    }

    /// Whether a file that last changed at `changed` gets a new stamp if it changes after `moment`.
    pub fn has_settled(self, changed: FileTime, moment: SystemTime) -> bool {
        self.convert(changed) + SETTLES_IN < moment
    }

    /// Returns how far a converted time can be later than the truth, since the probe's time was
    /// coarse too.
    pub fn slack(self) -> Duration {
        if self.ahead == 0 {
            Duration::ZERO
        } else {
            TICK
        }
    }
}

fn nanoseconds(time: SystemTime) -> i64 {
    let since_1970 = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    i64::try_from(since_1970.as_nanos()).unwrap_or(i64::MAX)
}

#[cfg(unix)]
fn is_same_file_system(one: &Path, other: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    matches!((one.metadata(), other.metadata()), (Ok(one), Ok(other)) if one.dev() == other.dev())
}

#[cfg(windows)]
fn is_same_file_system(one: &Path, other: &Path) -> bool {
    one.components().next() == other.components().next()
}
