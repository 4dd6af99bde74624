//! Guards for what others rely on: a package's public surface, its documentation, and its
//! interfaces.

mod api_gate;
mod contract_guard;
mod doc_sync;
mod edit;
mod head;

use std::sync::Arc;
use std::time::Duration;

use wstack_api::PluginDefinition;

/// Enough for a first indexing.
const HOOK_TIME: Duration = Duration::from_secs(120);

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<doc_sync::DocSyncGuard>(),
        PluginDefinition::of::<api_gate::ApiGate>(),
        PluginDefinition::of::<contract_guard::ContractGuard>(),
    ]
}
