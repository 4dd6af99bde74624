//! The plugins that follow names to what they are bound to.

mod dead_code;
mod rename;

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<dead_code::DeadCodeDetector>(),
        PluginDefinition::of::<rename::SmartRename>(),
    ]
}
