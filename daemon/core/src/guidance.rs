//! Skills and slash commands, which are files in the project and in the user's folders.

pub mod commands;
mod front_matter;
mod library;
pub mod skills;

pub use self::library::Guidance;
