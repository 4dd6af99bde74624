//! Guards for what others rely on: a package's public surface, its documentation, and its
//! interfaces.

mod edit;
mod head;

// The plugins, in the order in which their hooks run.
pub mod doc_sync;
pub mod api_gate;
pub mod contract_guard;

use std::time::Duration;

/// Enough for a first indexing.
const HOOK_TIME: Duration = Duration::from_secs(120);
