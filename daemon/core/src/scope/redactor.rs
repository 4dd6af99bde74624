//! Keeps secrets out of the journal and away from the provider.

use std::sync::{Arc, Once};

use futures_util::FutureExt;
use serde_json::Value;
use wstack_api::hooks::{Scrub, TextSource};
use wstack_api::secrets::{self, KnownValues, Scrubber};
use wstack_api::{Block, Error, EventKind, Message, Result, blocking};

use super::settings::ScopeSettings;
use crate::hooks::Hooks;
use crate::journal::Recorder;
use crate::session::{Plugins, Session};

/// The first pass over every text on its way to the journal and the provider; plugins' `Scrub`
/// hooks follow.
pub trait SecretScrubber: Send + Sync {
    /// Returns the text without its secrets, or `None` if there is nothing to hide. `known` has the
    /// name and the value of each of the session's secrets. A marker of the form `[REDACTED:name]`
    /// is kept from being written back to a file.
    fn scrub(&self, text: &str, known: &[(&str, &str)]) -> Option<String>;

    /// Does the same, and is what a turn calls. `known` also has the values that are like ordinary
    /// words, and knows where to hide those.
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

/// Takes texts through the [`SecretScrubber`] and the `Scrub` hooks.
pub(crate) struct Redactor {
    settings: Arc<ScopeSettings>,
    first_pass: Arc<dyn SecretScrubber>,
    hooks: Arc<Hooks>,
    /// Knows the session's project, which can change.
    plugins: Arc<Plugins>,
    recorder: Arc<Recorder>,
    recalled_passwords: Arc<Once>,
    /// Done once the project's scrubber has been told this scope's secrets.
    told_secrets: Once,
}

/// A text without its secrets, and the markers that took their places.
struct Hidden {
    text: String,
    markers: Vec<String>,
}

impl Redactor {
    pub(super) fn new(
        session: &Session,
        settings: Arc<ScopeSettings>,
        hooks: Arc<Hooks>,
        first_pass: Arc<dyn SecretScrubber>,
    ) -> Self {
        Self {
            settings,
            first_pass,
            hooks,
            plugins: session.plugins.clone(),
            recorder: session.recorder.clone(),
            recalled_passwords: session.recalled_passwords.clone(),
            told_secrets: Once::new(),
        }
    }

    /// Returns the project's scrubber, once it knows this scope's secrets.
    pub fn project_scrubber(&self) -> Arc<Scrubber> {
        let scrubber = self.plugins.project().scrubber().clone();
        self.told_secrets.call_once(|| {
            let ScopeSettings { env, secrets, .. } = &*self.settings;
            let variables = env
                .secrets()
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()));
            let from_config = secrets.iter().map(|value| ("config", value.as_str()));
            scrubber.learn(variables.chain(from_config));
        });
        scrubber
    }

    /// Learns the `.env` files as they are, before a prompt is stored or a call can change them.
    pub async fn refresh(&self) -> Result<()> {
        let scrubber = self.project_scrubber();
        let recorder = self.recorder.clone();
        let recalled_passwords = self.recalled_passwords.clone();
        blocking(move || {
            scrubber.refresh();
            // After a restart, only the stored calls still tell which passwords the model made up.
            recalled_passwords.call_once(|| {
                for message in recorder.messages() {
                    if let Message::Assistant { content, .. } = &*message {
                        note_made_up(content, &scrubber);
                    }
                }
            });
            Ok(())
        })
        .await
    }

    /// Scrubs a text of the person's, the model's or a plugin's.
    pub async fn scrub(&self, text: String) -> String {
        if text.is_empty() {
            return text;
        }
        self.scrub_from(text, TextSource::Conversation).await
    }

    /// Scrubs a text that joins the conversation, and records the markers that are new to it.
    pub async fn scrub_from(&self, text: String, source: TextSource) -> String {
        if let TextSource::ToolOutput { effects, .. } = &source {
            // This makes a few `stat` calls, which cost less than another thread would.
            self.project_scrubber().refresh_after(effects, &text);
        }
        let hidden = self.hide(text, source).await;
        for marker in hidden.markers {
            if !self.recorder.read(|state| state.markers.contains(&marker)) {
                self.recorder.record(EventKind::SecretRedacted { marker });
            }
        }
        hidden.text
    }

    /// Scrubs a text that is only shown, for a caller that cannot wait. Returns `None` if a
    /// plugin's hook would have to, which no built-in one does.
    pub fn scrub_now(&self, text: &str) -> Option<String> {
        let hiding = tokio::task::unconstrained(self.hide(text.into(), TextSource::Conversation));
        hiding.now_or_never().map(|hidden| hidden.text)
    }

    /// Returns the markers that would stand for the secrets in a text, without waiting for a hook.
    pub fn markers_for(&self, text: &str) -> Vec<String> {
        let hidden = self
            .hide(text.into(), TextSource::Conversation)
            .now_or_never();
        hidden.map(|hidden| hidden.markers).unwrap_or_default()
    }

    /// Scrubs an error's message and hint.
    pub async fn scrub_error(&self, mut error: Error) -> Error {
        error.message = self.scrub(error.message).await;
        if let Some(hint) = error.hint.take() {
            error.hint = Some(self.scrub(hint).await);
        }
        error
    }

    /// Scrubs each string in a JSON value.
    pub async fn scrub_value(&self, value: Value) -> Value {
        secrets::scrub_strings(value, |text| self.scrub(text)).await
    }

    /// Scrubs a model's reply. Signed reasoning stays as it is, because providers reject it once a
    /// byte has changed.
    pub async fn scrub_blocks(&self, mut blocks: Vec<Block>) -> Vec<Block> {
        note_made_up(&blocks, &self.project_scrubber());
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

    /// Runs the first pass and then each hook. If a hook fails, the whole text is withheld.
    async fn hide(&self, text: String, source: TextSource) -> Hidden {
        let mut event = Scrub { text, source };
        let mut markers = Vec::new();
        let clean = self
            .first_pass
            .scrub_known(&event.text, &self.project_scrubber().known());
        adopt(&mut event.text, clean, &mut markers);
        for plugin in self.hooks.plugins_at::<Scrub>() {
            match plugin.fire(&event, &self.hooks.context()).await {
                Ok(clean) => adopt(&mut event.text, clean, &mut markers),
                Err(error) => {
                    let name = plugin.name();
                    let text = format!("[withheld: {name} could not check it: {}]", error.message);
                    return Hidden {
                        text,
                        markers: Vec::new(),
                    };
                }
            }
        }
        Hidden {
            text: event.text,
            markers,
        }
    }
}

/// Replaces a text by its cleaner version, if there is one, and collects the markers that this
/// adds.
fn adopt(text: &mut String, clean: Option<String>, markers: &mut Vec<String>) {
    let Some(clean) = clean else {
        return;
    };
    for marker in secrets::markers(&clean) {
        if clean.matches(marker).count() > text.matches(marker).count() {
            markers.push(marker.into());
        }
    }
    *text = clean;
}

/// Tells the scrubber of the passwords that the model made up for the calls in a reply.
fn note_made_up(reply: &[Block], scrubber: &Scrubber) {
    for block in reply {
        if let Block::ToolCall(call) = block {
            scrubber.note_made_up(&call.input);
        }
    }
}
