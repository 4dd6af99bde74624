//! The built-in tools. They are plugins like any other, except that they are always on.

mod bash;
mod browser;
mod command;
mod discovery;
mod e2e_plan;
mod edit;
mod exec;
mod git;
mod glob;
mod grep;
mod input;
mod json;
mod memory;
mod modes;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod patch;
mod picture;
mod project;
mod read;
mod replace;
mod text;
mod todo;
mod tree;
mod walk;
mod web;
mod worker;
mod write;

use std::sync::Arc;

use wstack_api::{Host, Nothing, Plugin, PluginDefinition, Registry, Result};

pub use self::bash::BackgroundJobs;
pub use self::browser::{BrowserConfig, BrowserLoan};
pub use self::exec::ExecConfig;
pub use self::picture::attach as attach_picture;
pub use self::web::gate::Gate;
pub use self::web::{SearchConfig, addresses};
pub use self::worker::Worker;

/// In the order in which models are told about their tools.
pub fn built_in() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<Files>(),
        PluginDefinition::of::<bash::Shell>(),
        PluginDefinition::of::<todo::Todos>(),
        PluginDefinition::of::<discovery::Discovery>(),
        PluginDefinition::of::<exec::Programs>(),
        PluginDefinition::of::<git::Git>(),
        PluginDefinition::of::<web::Web>(),
        PluginDefinition::of::<web::WebSearch>(),
        PluginDefinition::of::<browser::Browser>(),
        PluginDefinition::of::<project::Project>(),
        PluginDefinition::of::<memory::Memories>(),
        PluginDefinition::of::<modes::Modes>(),
    ]
}

struct Files;

impl Plugin for Files {
    const NAME: &str = "files";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<read::Read>()
            .tool::<write::Write>()
            .tool::<edit::Edit>()
            .tool::<glob::Glob>()
            .tool::<grep::Grep>()
            .tool::<replace::Replace>()
            .tool::<patch::Patch>()
            .tool::<tree::Tree>()
            .tool::<json::Json>();
    }
}
