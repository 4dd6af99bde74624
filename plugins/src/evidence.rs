//! Plugins that read what tests, benchmarks and schemas show of a change.

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![]
}
