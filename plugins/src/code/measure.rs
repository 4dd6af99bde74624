//! Plugins that measure code: its copies, its complexity, what is worth cleaning up, and its flags.

mod duplicates;
mod flag_files;
mod flags;
mod metrics;
mod refactors;

use std::sync::Arc;
use std::time::Duration;

use wstack_api::PluginDefinition;

use crate::report::capped;

/// A hook that compares with the whole project may have to index it first.
const FIRST_INDEXING: Duration = Duration::from_secs(180);

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<duplicates::DuplicateCodeDetector>(),
        PluginDefinition::of::<metrics::CodeMetrics>(),
        PluginDefinition::of::<refactors::RefactorSuggester>(),
        PluginDefinition::of::<flags::FeatureFlagTracker>(),
    ]
}

/// The first `limit`, and how many are left out.
fn listed(items: impl ExactSizeIterator<Item = String>, limit: usize) -> String {
    capped(items, limit, "").join(", ")
}
