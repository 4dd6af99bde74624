//! Plugins that measure code: its copies, its complexity, what is worth cleaning up, and its flags.

mod flag_files;

// The plugins, in the order in which their hooks run.
pub mod duplicates;
pub mod metrics;
pub mod refactors;
pub mod flags;

use std::time::Duration;

use crate::report::capped;

/// A hook that compares with the whole project may have to index it first.
const FIRST_INDEXING: Duration = Duration::from_secs(180);

/// The first `limit`, and how many are left out.
fn listed(items: impl ExactSizeIterator<Item = String>, limit: usize) -> String {
    capped(items, limit, "").join(", ")
}
