//! The built-in tools. They are plugins like any other, except that they are always on.
//!
//! A plugin is a file here and a `mod` line below. `plugins/build.rs` makes the list that
//! [`built_in`] returns from those lines.

mod command;
mod e2e_plan;
mod input;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod picture;
mod text;
mod walk;
mod worker;

// The plugins, in the order in which models are told about their tools.
mod files;
mod bash;
mod todo;
mod discovery;
mod exec;
mod git;
mod web;
mod browser;
mod project;
mod memory;
mod modes;

use std::sync::Arc;

use wstack_api::PluginDefinition;
pub use wstack_toolchain::test_command;

pub use self::bash::BackgroundJobs;
pub use self::browser::{BrowserConfig, BrowserLoan};
pub use self::exec::ExecConfig;
pub use self::picture::attach as attach_picture;
pub use self::todo::TodoList;
pub use self::web::gate::Gate;
pub use self::web::{SearchConfig, addresses};
pub use self::worker::Worker;

/// Returns the plugins that hold the tools, in the order in which models are told about them.
pub fn built_in() -> Vec<Arc<PluginDefinition>> {
    include!(concat!(env!("OUT_DIR"), "/plugins.rs"))
}
