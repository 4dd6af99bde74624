//! Plugins that fill and link documents.

mod spec_linker;
mod template_engine;

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<template_engine::TemplateEngine>(),
        PluginDefinition::of::<spec_linker::SpecLinker>(),
    ]
}
