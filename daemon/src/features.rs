//! What the daemon adds to sessions, one module for each feature.
//!
//! A feature is given the handles that it needs, and takes part in turns through
//! [`Feature`](crate::sessions::Feature). Features may import each other, but not in a circle.

pub mod alerts;
pub mod checkouts;
pub mod extensions;
pub mod gc;
pub mod guests;
pub mod heap;
pub mod jobs;
pub mod leases;
pub mod mail;
pub mod news;
pub mod plugins;
pub mod roster;
pub mod subagents;
pub mod tasks;
pub mod undo;
pub mod worktrees;
