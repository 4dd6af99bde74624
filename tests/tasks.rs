//! Tasks: handing them out, reviewing them and landing them.

mod alerts;
mod checklists;
mod commands;
mod crew;
mod from_agents;
mod keys;
mod landing;
mod obstacles;
mod pull_requests;
mod queueing;
mod random;
mod review;
mod top;
#[cfg(unix)]
mod worktrees;

pub use self::crew::Crew;
