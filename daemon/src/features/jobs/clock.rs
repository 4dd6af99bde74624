//! The wall clock that jobs go by.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wstack_protocol::{Home, Timestamp};

/// Timers stand still while the machine sleeps, so a long wait is made of naps with a look at the
/// time between.
const LONGEST_NAP: Duration = Duration::from_secs(20);
const TEST_FILE: &str = "clock-for-tests";
const TEST_PREAMBLE: &str = "Jobs in this home ignore the real time. It is now ";

pub enum Clock {
    System,
    /// The time is what this file says. It must say so, in full, before the daemon starts.
    File(PathBuf),
}

impl Clock {
    pub fn of(home: &Home) -> Self {
        let path = home.path().join(TEST_FILE);
        if time_in(&path).is_none() {
            return Self::System;
        }
        tracing::warn!("jobs take the time from `{}`", path.display());
        Self::File(path)
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::File(path) => time_in(path).unwrap_or_else(Timestamp::now),
        }
    }

    /// How long to wait before looking again whether `time` has come.
    pub fn nap_before(&self, time: Timestamp) -> Duration {
        match self {
            Self::System => Duration::try_from(time.duration_since(self.now()))
                .unwrap_or_default()
                .min(LONGEST_NAP),
            Self::File(_) => Duration::from_millis(10),
        }
    }
}

fn time_in(path: &Path) -> Option<Timestamp> {
    std::fs::read_to_string(path)
        .ok()?
        .strip_prefix(TEST_PREAMBLE)?
        .trim()
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_is_never_left_to_one_timer() {
        let (now, day) = (Timestamp::now(), Duration::from_secs(86_400));
        assert_eq!(Clock::System.nap_before(now + day), LONGEST_NAP);
        assert_eq!(Clock::System.nap_before(now - day), Duration::ZERO);
    }

    #[test]
    fn a_time_alone_does_not_set_the_clock() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "2026-01-01T00:00:00Z").unwrap();
        assert_eq!(time_in(file.path()), None);
    }
}
