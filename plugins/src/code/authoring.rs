//! Plugins that draft doc comments and tests.

mod auto_doc;
mod test_generator;

use std::sync::Arc;

use wstack_analysis::{Gap, IndexSettings, Input, Source, Text};
use wstack_api::{Context, Error, PluginDefinition, Result, Snapshot};

use super::changes;
use crate::answer::unfenced;

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<auto_doc::AutoDoc>(),
        PluginDefinition::of::<test_generator::TestGenerator>(),
    ]
}

/// It parses, so call it within `off_thread`.
fn parse(file: &Snapshot, settings: IndexSettings) -> Result<Source, Gap> {
    let bytes = file.bytes.as_deref().ok_or(Gap::TooLarge)?;
    changes::parse(file.path.relative(), bytes, settings.max_file_bytes)
}

/// Whether a text has no syntax error, in the language of `path`.
fn is_sound(path: &str, text: &str) -> bool {
    Text::decode(path, text.as_bytes())
        .and_then(Source::from_text)
        .is_ok_and(|it| it.flaw().is_none())
}

async fn load(path: &str, cx: &Context) -> Result<Snapshot> {
    if super::scope::Scope::new(Some(path), cx)?.is_file {
        return cx.load(path).await;
    }
    Err(Error::invalid(format!("`{path}` is a folder")).hint("name its files; `glob` lists them"))
}
