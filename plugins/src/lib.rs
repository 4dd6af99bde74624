//! The plugins that ship with wstack, in families by job.
//!
//! A plugin is a file in a family's folder and a `pub mod` line in that family's file. `build.rs`
//! makes the [`catalog`] from those lines.

mod answer;
#[cfg(test)]
#[path = "../../tests/support/mutation.rs"]
mod mutation;
mod options;
mod outcome;
mod report;
mod status;

// The families, in the order in which their hooks run.
mod guards;
mod undo;
mod edits;
mod code;
mod text;
mod evidence;
mod dependencies;
mod release;
mod memory;
mod model;
mod jobs;
mod team;

use std::sync::Arc;

pub use wstack_analysis::IndexSettings;
use wstack_api::PluginDefinition;

pub use self::guards::branch_guard::is_protected_branch;
pub use self::team::notify_hub::{AlertHook, Outboxes, Unfollowed};
pub use self::undo::copies_of_checkpoints;

/// Returns every plugin, in the order in which their hooks run.
pub fn catalog() -> Vec<Arc<PluginDefinition>> {
    include!(concat!(env!("OUT_DIR"), "/plugins.rs"))
}
