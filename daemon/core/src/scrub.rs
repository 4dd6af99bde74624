//! Keeps secrets out of the journal and away from the provider.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use wstack_api::hooks::{Scrub, TextSource};
use wstack_api::{Block, Effects, Error, EventKind, Result};

use crate::turn::Turn;

const MARKER: &str = "[REDACTED:";
/// Shorter values, such as the password `postgres`, are also ordinary words.
const SHORTEST_SECRET: usize = 16;

/// The first pass over every text on its way to the journal and the provider; plugins' `Scrub` hooks follow.
pub trait SecretScrubber: Send + Sync {
    /// `None` if there is nothing to hide. `known` has the name and the value of each of the session's secrets.
    /// A marker of the form `[REDACTED:name]` is kept from being written back to a file.
    fn scrub(&self, text: &str, known: &[(&str, &str)]) -> Option<String>;
}

/// Hides the session's own secrets.
pub struct KnownSecrets;

impl SecretScrubber for KnownSecrets {
    fn scrub(&self, text: &str, known: &[(&str, &str)]) -> Option<String> {
        known.iter().fold(None, |clean: Option<String>, (name, value)| {
            let text = clean.as_deref().unwrap_or(text);
            let shows = value.len() >= SHORTEST_SECRET && text.contains(value) && !names_a_file(value);
            shows.then(|| text.replace(value, &format!("{MARKER}{name}]"))).or(clean)
        })
    }
}

impl Turn {
    pub async fn scrub_from(self: &Arc<Self>, text: String, source: TextSource) -> String {
        let (mut event, mut added) = (Scrub::fired_with(text, source), Vec::new());
        let mut adopt = |text: &mut String, clean: Option<String>| {
            let Some(clean) = clean else { return };
            let is_new = |marker: &&str| clean.matches(marker).count() > text.matches(marker).count();
            added.extend(markers(&clean).into_iter().filter(is_new).map(String::from));
            *text = clean;
        };
        let variables = self.setup.env.secrets().iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let known: Vec<_> =
            variables.chain(self.setup.secrets.iter().map(|it| ("config", it.as_str()))).collect();
        let clean = self.setup.parts.scrubber.scrub(&event.text, &known);
        adopt(&mut event.text, clean);
        for plugin in self.hooked::<Scrub>() {
            match plugin.fire(&event, &self.context()).await {
                Ok(clean) => adopt(&mut event.text, clean),
                Err(error) => {
                    return format!("[withheld: {} could not check it: {}]", plugin.name(), error.message);
                }
            }
        }
        for marker in added {
            let is_known = self.session.recorder.read(|state| state.markers.contains(&marker));
            if !is_known {
                self.record(EventKind::SecretRedacted { marker });
            }
        }
        event.text
    }

    pub async fn scrub(self: &Arc<Self>, text: String) -> String {
        if text.is_empty() { text } else { self.scrub_from(text, TextSource::Conversation).await }
    }

    pub async fn scrub_error(self: &Arc<Self>, mut error: Error) -> Error {
        error.message = self.scrub(error.message).await;
        error
    }

    pub async fn scrub_value(self: &Arc<Self>, mut value: Value) -> Value {
        let mut pending = vec![&mut value];
        while let Some(next) = pending.pop() {
            match next {
                Value::String(text) => *text = self.scrub(std::mem::take(text)).await,
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        value
    }

    /// Signed reasoning stays as it is: providers reject it once a byte has changed.
    pub async fn scrub_blocks(self: &Arc<Self>, mut blocks: Vec<Block>) -> Vec<Block> {
        for block in &mut blocks {
            match block {
                Block::Text { text } | Block::Thinking { text, signature: None } => {
                    *text = self.scrub(std::mem::take(text)).await;
                }
                Block::ToolCall(call) => call.input = self.scrub_value(call.input.take()).await,
                _ => {}
            }
        }
        blocks
    }

    /// Refuses to write or run a marker that the model saw in place of a secret, which would replace
    /// the secret or leave a broken copy of it.
    pub fn refuse_markers(&self, effects: &Effects) -> Result<()> {
        for marker in self.session.recorder.read(|state| state.markers.clone()) {
            if effects.adds(&marker) {
                return Err(Error::denied(format!("{marker} stands for a real secret, and is not the file's text"))
                    .hint("`edit` the other lines and leave the marker out; copy or move such a file with a command"));
            }
        }
        Ok(())
    }
}

fn markers(text: &str) -> BTreeSet<&str> {
    text.match_indices(MARKER).filter_map(|(at, _)| text[at..].split_inclusive(']').next()).collect()
}

/// Such as `GOOGLE_APPLICATION_CREDENTIALS`. A key in base64 may also start with a slash.
fn names_a_file(value: &str) -> bool {
    let path = Path::new(value);
    path.is_absolute() && path.exists()
}
