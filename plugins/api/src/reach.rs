//! What one tool call may read beyond what the rules allow.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::{ProjectPath, lock};

/// The paths that a person has opened for one call, and those that its plan could not load.
#[doc(hidden)]
#[derive(Default)]
pub struct Reach {
    opened: Mutex<Vec<PathBuf>>,
    wanted: Mutex<Option<ProjectPath>>,
}

impl Reach {
    /// Lets the call read a file, or the files under a folder.
    pub fn open(&self, path: &ProjectPath) {
        lock(&self.opened).push(path.absolute().into());
    }

    /// Returns the opened path that covers this one, if there is one.
    pub fn opened_around(&self, path: &Path) -> Option<PathBuf> {
        let opened = lock(&self.opened);
        opened.iter().find(|open| path.starts_with(open)).cloned()
    }

    /// Takes the path that the call was last kept from reading.
    pub fn take_wanted(&self) -> Option<ProjectPath> {
        lock(&self.wanted).take()
    }

    pub(crate) fn want(&self, path: &ProjectPath) {
        *lock(&self.wanted) = Some(path.clone());
    }
}
