//! Marks the work on files that is under way, so that the next daemon finds what this one did not
//! finish.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wstack_protocol::{Home, Result};

use super::copies::Hold;
use super::record::Change;
use crate::base::storage::{self, document};

const HEARTBEAT: &str = "heartbeat";

/// Work on files that a daemon's death could leave half done.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// A turn that has begun to change files.
    Turn { session: String, directory: PathBuf },
    /// Files that a tool or an undo is writing.
    Writes {
        session: String,
        began: SystemTime,
        changes: Vec<(String, Change)>,
    },
}

/// The content of a marker: a piece of work, and the root of its checkout.
#[derive(Serialize, Deserialize)]
pub struct Marked {
    pub root: PathBuf,
    pub work: Work,
}

/// The file that marks one piece of work. It stays until it is removed, which is the point of it.
pub struct Marker {
    path: PathBuf,
    /// Keeps the copies that rolling the work back would need.
    _hold: Option<Arc<Hold>>,
}

impl Marker {
    /// Keeps the copies in `hold` for as long as the marker is in memory.
    pub fn holding(self, hold: Arc<Hold>) -> Self {
        Self {
            _hold: Some(hold),
            ..self
        }
    }

    /// Marks the work as finished.
    pub fn remove(self) {
        _ = fs::remove_file(self.path);
    }
}

/// The folder of markers. It is one for all projects, so that a start has one place to look.
pub struct Unfinished(PathBuf);

impl Unfinished {
    /// Returns the markers of a home.
    pub fn of(home: &Home) -> Self {
        Self(home.path().join("unfinished"))
    }

    /// Marks work in the checkout at `root`. With `sync`, the marker survives a power cut too.
    pub(super) fn add(&self, root: &Path, work: Work, sync: bool) -> Result<Marker> {
        let path = self
            .0
            .join(format!("{}.json", uuid::Uuid::new_v4().simple()));
        let marked = Marked {
            root: root.into(),
            work,
        };
        if sync {
            document::write(&path, &marked)?;
        } else {
            document::create_unsynced(&path, &marked)?;
        }
        Ok(Marker { path, _hold: None })
    }

    /// Returns each marker, with its work or the reason why that cannot be read.
    pub(super) fn all(&self) -> Vec<(Marker, Result<Option<Marked>>)> {
        let paths = fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let paths = paths.filter(|path| !path.ends_with(HEARTBEAT));
        paths
            .map(|path| {
                (
                    Marker {
                        path: path.clone(),
                        _hold: None,
                    },
                    document::read(&path),
                )
            })
            .collect()
    }

    /// Notes that the daemon is alive. What changes long after the last beat is no dead command's
    /// doing.
    pub fn beat(&self) {
        if let Ok(file) = storage::private_file()
            .write(true)
            .open(self.0.join(HEARTBEAT))
        {
            _ = file.set_modified(SystemTime::now());
        }
    }

    /// Returns when a daemon was last known to be alive and at work.
    pub(super) fn last_beat(&self) -> SystemTime {
        let found = self.0.join(HEARTBEAT).metadata();
        found
            .and_then(|found| found.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH)
    }
}
