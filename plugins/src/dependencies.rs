//! Plugins that watch what a project depends on.

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![]
}
