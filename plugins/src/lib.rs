//! The plugins that ship with wstack, in folders by job.

mod code;
mod edits;
mod guards;
mod jobs;
mod memory;
mod model;
mod status;
mod team;
mod undo;

use std::sync::Arc;

pub use wstack_analysis::IndexSettings;
use wstack_api::PluginDefinition;

/// Every plugin, in the order in which their hooks run.
pub fn catalog() -> Vec<Arc<PluginDefinition>> {
    [
        guards::all(),
        undo::all(),
        edits::all(),
        code::all(),
        memory::all(),
        model::all(),
        jobs::all(),
        team::all(),
    ]
    .concat()
}
