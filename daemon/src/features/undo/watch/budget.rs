//! The limit on what is copied only in case it changes.

use std::path::Path;

use wstack_protocol::Result;

use crate::features::undo::baseline::{Baseline, Content};
use crate::features::undo::version::{Stamp, Version};

const PRECAUTION_BYTES: u64 = 128 << 20;

/// How many more bytes may be copied as a precaution. Callers offer the smallest files first.
#[derive(Clone, Copy)]
pub struct Budget(u64);

impl Budget {
    /// A budget of which nothing has been spent.
    pub const FULL: Self = Self(PRECAUTION_BYTES);

    /// Saves a file if it fits in what is left, and otherwise returns why it is not saved.
    pub fn save(
        &mut self,
        baseline: &Baseline,
        root: &Path,
        name: &str,
        stamp: Option<Stamp>,
    ) -> Result<Content> {
        let size = stamp.map_or(0, |stamp| stamp.size);
        let Some(rest) = self.0.checked_sub(size) else {
            let most = PRECAUTION_BYTES >> 20;
            let why = format!("the files that git does not have exceeded {most} MiB");
            return Ok(Content::Known(Version::unsaved(why)));
        };
        self.0 = rest;
        baseline.save(root, name, stamp)
    }
}
