//! Plugins that let a change be taken back.

mod shelf;

pub mod checkpoint;

pub use self::shelf::copies_of_checkpoints;
