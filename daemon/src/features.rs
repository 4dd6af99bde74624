//! What the daemon adds to sessions, one module for each feature.

pub mod checkouts;
pub mod extensions;
pub mod guests;
pub mod jobs;
pub mod leases;
pub mod mail;
pub mod roster;
pub mod subagents;
pub mod undo;
pub mod worktrees;

use std::sync::Arc;

use wstack_api::PluginDefinition;

/// The built-in tools that need the daemon.
pub fn tools() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<mail::tools::MailTools>(),
        PluginDefinition::of::<leases::tools::LeaseTools>(),
        PluginDefinition::of::<checkouts::Checkouts>(),
        PluginDefinition::of::<subagents::fleet::Subagents>(),
        PluginDefinition::of::<worktrees::Signpost>(),
    ]
}
