//! Tools that read, search and change files.

mod edit;
mod glob;
mod grep;
pub mod json;
mod patch;
mod read;
mod replace;
mod tree;
mod write;

use wstack_api::{Host, Nothing, Plugin, Registry, Result};

/// The plugin that holds the file tools.
pub struct Files;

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
