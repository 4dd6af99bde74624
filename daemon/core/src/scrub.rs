//! Keeps secrets out of the journal and away from the provider.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use serde_json::Value;
use wstack_api::hooks::{Scrub, TextSource};
use wstack_api::secrets::{self, KnownValues, Scrubber, Valve};
use wstack_api::{
    Block, Delta, Effect, Effects, Error, EventKind, Message, Result, blocking, lock,
};

use crate::turn::Turn;

/// The first pass over every text on its way to the journal and the provider; plugins' `Scrub`
/// hooks follow.
pub trait SecretScrubber: Send + Sync {
    /// `None` if there is nothing to hide. `known` has the name and the value of each of the
    /// session's secrets. A marker of the form `[REDACTED:name]` is kept from being written back to
    /// a file.
    fn scrub(&self, text: &str, known: &[(&str, &str)]) -> Option<String>;

    /// What a turn calls. `known` also has the values that are like ordinary words, and knows where
    /// to hide those.
    fn scrub_known(&self, text: &str, known: &KnownValues) -> Option<String> {
        self.scrub(text, &Vec::from_iter(known.distinct()))
    }
}

/// Hides the secret values of the environment, of config and of the project's `.env` files.
pub struct KnownSecrets;

impl SecretScrubber for KnownSecrets {
    fn scrub(&self, text: &str, known: &[(&str, &str)]) -> Option<String> {
        let mut values = KnownValues::default();
        for (name, value) in known {
            values.add_variable(name, value);
        }
        values.redact(text)
    }

    fn scrub_known(&self, text: &str, known: &KnownValues) -> Option<String> {
        known.redact(text)
    }
}

impl Turn {
    /// The project's scrubber, once it knows this turn's variables.
    pub fn scrubber(&self) -> Arc<Scrubber> {
        let scrubber = self.session.scrubber();
        self.told_secrets.call_once(|| {
            let variables = self
                .setup
                .env
                .secrets()
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()));
            let from_config = self
                .setup
                .secrets
                .iter()
                .map(|value| ("config", value.as_str()));
            scrubber.learn(variables.chain(from_config));
        });
        scrubber
    }

    /// Learns the `.env` files as they are before a prompt is stored or a call can change them.
    pub async fn refresh_secrets(&self) -> Result<()> {
        let scrubber = self.scrubber();
        let session = self.session.clone();
        blocking(move || {
            scrubber.refresh();
            // After a restart, only the stored calls still tell which passwords the model made up.
            session.recalled_passwords.call_once(|| {
                let history = session.recorder.read(|state| state.messages.clone());
                for message in history {
                    if let Message::Assistant { content, .. } = &*message {
                        note_made_up(content, &scrubber);
                    }
                }
            });
            Ok(())
        })
        .await
    }

    /// Scrubs a text that joins the conversation, and records the markers that are new to it.
    pub async fn scrub_from(self: &Arc<Self>, text: String, source: TextSource) -> String {
        if let TextSource::ToolOutput { effects, .. } = &source {
            // A few `stat` calls, which cost less than another thread would.
            self.scrubber().refresh_after(effects, &text);
        }
        let (clean, added) = self.hide(text, source).await;
        for marker in added {
            let is_known = self
                .session
                .recorder
                .read(|state| state.markers.contains(&marker));
            if !is_known {
                self.record(EventKind::SecretRedacted { marker });
            }
        }
        clean
    }

    /// The text without its secrets, and the markers that this added.
    async fn hide(self: &Arc<Self>, text: String, source: TextSource) -> (String, Vec<String>) {
        let mut added = Vec::new();
        let mut adopt = |text: &mut String, clean: Option<String>| {
            let Some(clean) = clean else { return };
            let is_new =
                |marker: &&str| clean.matches(marker).count() > text.matches(marker).count();
            added.extend(
                secrets::markers(&clean)
                    .into_iter()
                    .filter(is_new)
                    .map(String::from),
            );
            *text = clean;
        };
        let mut event = Scrub { text, source };
        let clean = self
            .setup
            .parts
            .scrubber
            .scrub_known(&event.text, &self.scrubber().known());
        adopt(&mut event.text, clean);
        for plugin in self.hooked::<Scrub>() {
            match plugin.fire(&event, &self.context()).await {
                Ok(clean) => adopt(&mut event.text, clean),
                Err(error) => {
                    let note = format!(
                        "[withheld: {} could not check it: {}]",
                        plugin.name(),
                        error.message
                    );
                    return (note, Vec::new());
                }
            }
        }
        (event.text, added)
    }

    /// Scrubs a text that is only shown, for a caller that cannot wait. `None` if a plugin's hook
    /// would have to, which no built-in one does.
    pub fn scrub_now(self: &Arc<Self>, text: &str) -> Option<String> {
        let hiding = tokio::task::unconstrained(self.hide(text.into(), TextSource::Conversation));
        hiding.now_or_never().map(|(clean, _)| clean)
    }

    pub async fn scrub(self: &Arc<Self>, text: String) -> String {
        if text.is_empty() {
            text
        } else {
            self.scrub_from(text, TextSource::Conversation).await
        }
    }

    pub async fn scrub_error(self: &Arc<Self>, mut error: Error) -> Error {
        error.message = self.scrub(error.message).await;
        if let Some(hint) = error.hint.take() {
            error.hint = Some(self.scrub(hint).await);
        }
        error
    }

    pub async fn scrub_value(self: &Arc<Self>, mut value: Value) -> Value {
        let mut texts = Vec::new();
        secrets::visit_strings(&mut value, &mut |text| texts.push(text.clone()));
        for text in &mut texts {
            *text = self.scrub(std::mem::take(text)).await;
        }
        let mut clean = texts.into_iter();
        secrets::visit_strings(&mut value, &mut |text| {
            *text = clean.next().unwrap_or_default()
        });
        value
    }

    /// Scrubs a model's reply. Signed reasoning stays as it is: providers reject it once a byte has
    /// changed.
    pub async fn scrub_blocks(self: &Arc<Self>, mut blocks: Vec<Block>) -> Vec<Block> {
        note_made_up(&blocks, &self.scrubber());
        for block in &mut blocks {
            match block {
                Block::Text { text }
                | Block::Thinking {
                    text,
                    signature: None,
                } => {
                    *text = self.scrub(std::mem::take(text)).await;
                }
                Block::ToolCall(call) => call.input = self.scrub_value(call.input.take()).await,
                _ => {}
            }
        }
        blocks
    }

    /// Refuses to write, run or hand to another program a marker that the model saw in place of a
    /// secret, which would replace the secret or leave a broken copy of it. So would a placeholder
    /// of the model's own making.
    pub fn refuse_markers(self: &Arc<Self>, effects: &Effects, input: &Value) -> Result<()> {
        const HINT: &str = "`edit` the other lines and leave the marker out; copy or move such a file with a command";
        let is_opaque = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Opaque));
        let handed_over = if is_opaque {
            input.to_string()
        } else {
            String::new()
        };
        for marker in self.real_markers(effects) {
            if effects.adds(&marker) || handed_over.contains(&marker) {
                let problem =
                    format!("{marker} stands for a real secret, and is not the file's text");
                return Err(Error::denied(problem).hint(HINT));
            }
        }
        match effects.writes().find_map(secrets::replaced_by_placeholder) {
            Some(name) => Err(Error::denied(format!(
                "this would replace the real value of {name} with a placeholder"
            ))
            .hint("`edit` the other lines, and leave that one as it is")),
            None => Ok(()),
        }
    }

    /// The markers that this agent or one above it has seen, and those that stand for what a write
    /// replaces.
    fn real_markers(self: &Arc<Self>, effects: &Effects) -> Vec<String> {
        let sessions = self
            .setup
            .sponsors
            .iter()
            .map(|sponsor| &sponsor.session)
            .chain([&self.session]);
        let mut real: Vec<_> = sessions
            .flat_map(|session| session.recorder.read(|state| state.markers.clone()))
            .collect();
        for write in effects.writes() {
            let (Some(before), Some(after)) = (&write.before, &write.after) else {
                continue;
            };
            if !secrets::markers(&String::from_utf8_lossy(after)).is_empty() {
                let hiding = self.hide(
                    String::from_utf8_lossy(before).into(),
                    TextSource::Conversation,
                );
                real.extend(
                    hiding
                        .now_or_never()
                        .into_iter()
                        .flat_map(|(_, added)| added),
                );
            }
        }
        real
    }
}

/// Tells the scrubber of the passwords that the model made up for the calls in a reply.
fn note_made_up(reply: &[Block], scrubber: &Scrubber) {
    for block in reply {
        if let Block::ToolCall(call) = block {
            scrubber.note_made_up(&call.input);
        }
    }
}

/// Shows a reply as it arrives, without its secrets.
pub(crate) struct ScrubbedStream<'a> {
    turn: &'a Arc<Turn>,
    text: Mutex<Valve>,
    thinking: Mutex<Valve>,
}

impl<'a> ScrubbedStream<'a> {
    pub fn new(turn: &'a Arc<Turn>) -> Self {
        Self {
            turn,
            text: Mutex::default(),
            thinking: Mutex::default(),
        }
    }

    pub fn push(&self, delta: Delta<'_>) {
        let recorder = &self.turn.session.recorder;
        let pass = |valve: &Mutex<Valve>, piece| {
            lock(valve).push(piece, &self.turn.scrubber().known(), |text| {
                self.scrub(text)
            })
        };
        match delta {
            Delta::Text(piece) => {
                self.finish_thinking();
                recorder.stream(Delta::Text(&pass(&self.text, piece)));
            }
            Delta::Thinking(piece) => {
                recorder.stream(Delta::Thinking(&pass(&self.thinking, piece)))
            }
            other => recorder.stream(other),
        }
    }

    /// Shows what was held back. After a failure it is not called, since that may be the first half
    /// of a secret.
    pub fn finish(&self) {
        self.finish_thinking();
        let rest = lock(&self.text).finish(|text| self.scrub(text));
        self.turn.session.recorder.stream(Delta::Text(&rest));
    }

    fn finish_thinking(&self) {
        let rest = lock(&self.thinking).finish(|text| self.scrub(text));
        self.turn.session.recorder.stream(Delta::Thinking(&rest));
    }

    /// What cannot be checked now is not streamed. The whole reply follows in its event.
    fn scrub(&self, text: &str) -> String {
        self.turn.scrub_now(text).unwrap_or_default()
    }
}
