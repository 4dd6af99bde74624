//! Plugins that fill and link documents.

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![]
}
