//! Guards for what others rely on: a package's public surface, its documentation, and its interfaces.

mod api_gate;
mod contract_guard;
mod doc_sync;
mod edit;
mod head;

use std::sync::Arc;
use std::time::Duration;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use wstack_api::{Error, PluginDefinition, Result};

/// Enough for a first indexing.
const HOOK_TIME: Duration = Duration::from_secs(120);

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<doc_sync::DocSyncGuard>(),
        PluginDefinition::of::<api_gate::ApiGate>(),
        PluginDefinition::of::<contract_guard::ContractGuard>(),
    ]
}

pub fn globs(option: &str, patterns: impl Iterator<Item = String>, ignores_case: bool) -> Result<GlobSet> {
    let invalid = |cause: globset::Error| {
        Error::config(format!("`{option}` has a bad pattern: {cause}"))
            .hint("write globs such as `src/**/name`")
    };
    let mut all = GlobSetBuilder::new();
    for pattern in patterns {
        let mut glob = GlobBuilder::new(pattern.trim_start_matches("./"));
        all.add(glob.literal_separator(true).case_insensitive(ignores_case).build().map_err(invalid)?);
    }
    all.build().map_err(invalid)
}
