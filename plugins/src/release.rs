//! Plugins that commit, version and describe the work.

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![]
}
