//! Several agents in one project: their mail, their leases, and the subagents that they start.

mod checkouts;
pub mod guests;
mod leases;
mod mail;
pub mod rights;
mod roster;
mod subagents;

use std::sync::Arc;

use wstack_api::PluginDefinition;

pub use self::leases::{Claim, Leases, excuses};
pub use self::mail::{
    MailConfig, Mailboxes, Postbox, Screen, Sender, inbound, lend, wake_if_asked,
};
pub use self::roster::members;
pub use self::subagents::{OwnRole, SubagentConfig, sponsors};

/// The built-in tools that need the daemon.
pub fn tools() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<mail::tools::MailTools>(),
        PluginDefinition::of::<leases::tools::LeaseTools>(),
        PluginDefinition::of::<checkouts::Checkouts>(),
        PluginDefinition::of::<subagents::fleet::Subagents>(),
        PluginDefinition::of::<crate::worktrees::Signpost>(),
    ]
}
