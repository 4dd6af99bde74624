//! Plugins that draft doc comments and tests.

// The plugins, in the order in which their hooks run.
pub mod auto_doc;
pub mod test_generator;

use wstack_analysis::{Gap, IndexSettings, Input, Source, Text};
use wstack_api::{Context, Error, Result, Snapshot};

use super::changes;
use crate::answer::unfenced;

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
