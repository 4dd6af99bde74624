//! Decides what to cut from a conversation that has outgrown the model's context window.

mod config;
mod crowding;
mod strategy;
mod summary;
pub(crate) mod tokens;

pub use self::config::{ContextConfig, ContextMode, Share, Thresholds};
pub(crate) use self::crowding::boundary;
pub use self::crowding::{Compaction, Compactor, Crowding, Urgency, elide};
pub use self::strategy::ElideThenSummarize;
