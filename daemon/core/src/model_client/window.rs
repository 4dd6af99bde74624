//! Keeps the conversation within the model's context window. The journal keeps all of it.

use std::sync::Arc;

use wstack_api::protocol::text::keep_ends;
use wstack_api::protocol::{Compacted, ModelInfo};
use wstack_api::{Error, EventKind, Message, Request, Result, hooks};

use super::retries::NoReply;
use super::system_prompts::SystemPrompts;
use crate::basics::Basics;
use crate::compaction::tokens::TokenCounter;
use crate::compaction::{Compaction, Compactor, ContextConfig, Crowding, Urgency, boundary, elide};
use crate::control::Control;
use crate::hooks::Hooks;
use crate::journal::Recorder;
use crate::models::ModelsRegistry;
use crate::notices::Notices;
use crate::scope::Redactor;
use crate::session::KnownWindows;
use crate::setup::{CallSetup, Model};

/// The window of a model that no registry knows. If it is too much, the provider's first refusal
/// corrects it.
const ASSUMED_WINDOW: u64 = 128_000;

/// Measures the conversation against the window, and has it compacted when it needs room.
pub(crate) struct ContextWindow {
    config: ContextConfig,
    model: Option<Model>,
    compactor: Arc<dyn Compactor>,
    tokens: Arc<dyn TokenCounter>,
    models: Arc<dyn ModelsRegistry>,
    known: Arc<KnownWindows>,
    hooks: Arc<Hooks>,
    redactor: Arc<Redactor>,
    notices: Arc<Notices>,
    recorder: Arc<Recorder>,
    control: Control,
}

/// A refusal that the conversation has been compacted for.
pub(super) struct Overflow {
    /// The size of the refused request, if that is all there is to tell the window by.
    suspect_tokens: Option<u64>,
}

impl ContextWindow {
    pub(super) fn new(basics: &Basics, setup: &CallSetup) -> Self {
        Self {
            config: setup.limits.context.clone(),
            model: setup.model.clone(),
            compactor: setup.parts.compactor.clone(),
            tokens: setup.parts.tokens.clone(),
            models: setup.parts.models.clone(),
            known: basics.session.windows.clone(),
            hooks: basics.hooks.clone(),
            redactor: basics.scope.redactor.clone(),
            notices: basics.notices.clone(),
            recorder: basics.session.recorder.clone(),
            control: basics.control.clone(),
        }
    }

    /// Measures how full the window would be with this request.
    pub async fn measure(&self, request: &Request) -> Result<Crowding> {
        self.ask_server(&request.model).await?;
        Ok(self.crowding(request))
    }

    /// Compacts because a person has asked. Returns `None` if nothing changed.
    pub async fn compact_on_request(
        &self,
        focus: &str,
        prompts: &SystemPrompts,
    ) -> Result<Option<Compacted>> {
        let mut request = prompts.frozen_request()?;
        let mut crowding = self.measure(&request).await?;
        if crowding.messages.len() < 2 {
            return Ok(None);
        }
        crowding.urgency = Urgency::Requested {
            focus: focus.into(),
        };
        self.compact(crowding, &mut request, prompts).await
    }

    /// Compacts before a call if the conversation is past a threshold, or warns that it is near.
    pub(super) async fn make_room(
        &self,
        request: &mut Request,
        prompts: &SystemPrompts,
    ) -> Result<(), NoReply> {
        let mut crowding = self.measure(request).await?;
        if let Some(window) = self.known_window(&request.model)
            && crowding.is_hopeless(window)
        {
            let message = format!("the prompt is too long for a context of {window} tokens");
            return Err(NoReply::Crowded(Error::overflow(message, None)));
        }
        let thresholds = crowding.thresholds;
        if self.config.auto_compact && crowding.is_past(thresholds.soft) {
            if crowding.is_past(thresholds.hard) {
                crowding.urgency = Urgency::Hard;
            }
            self.compact(crowding, request, prompts).await?;
        } else if crowding.is_past(thresholds.warn) {
            let percent = thresholds.warn * 100.0;
            self.notices.inform(format!(
                "the conversation fills over {percent:.0}% of the context"
            ));
        }
        Ok(())
    }

    /// Compacts after the provider has refused a request. Returns `None` if another try is of no
    /// use.
    pub(super) async fn recover(
        &self,
        request: &mut Request,
        refusal: &Error,
        prompts: &SystemPrompts,
    ) -> Result<Option<Overflow>> {
        if !self.config.auto_compact {
            return Ok(None);
        }
        let stated = refusal.window_tokens.map(u64::from);
        if let Some(window) = usable_window(stated) {
            self.learn_window(&request.model, window);
        }
        let mut crowding = self.crowding(request);
        if stated.is_some_and(|window| crowding.is_hopeless(window)) {
            return Ok(None);
        }
        let refused = crowding.tokens;
        let least = crowding.preamble() * 4;
        crowding.urgency = Urgency::Overflow;
        crowding.window = crowding.window.min(refused.max(least));
        if stated.is_none() {
            // There is only one more try, so it stays near a size that is known to fit.
            let fitted = self.recorder.read(|state| state.measured.tokens);
            crowding.window = crowding.window.min((fitted * 3 / 2).max(16_000));
        }
        // A small request was refused for some other reason than its size.
        let tells_size = stated.is_none() && refused > least.max(4000);
        let compacted = self.compact(crowding, request, prompts).await?;
        Ok(compacted.map(|_| Overflow {
            suspect_tokens: tells_size.then_some(refused),
        }))
    }

    /// Takes a refused size for the window, once a smaller request has succeeded.
    pub(super) fn learn_from(&self, overflow: Overflow, model: &str) {
        if let Some(tokens) = overflow.suspect_tokens {
            self.learn_window(model, tokens);
        }
    }

    /// Says what a person can do about a conversation that does not fit.
    pub(super) fn hint_for_overflow(&self) -> &'static str {
        if self.config.auto_compact {
            "compaction could not make enough room; send a shorter prompt, use a model with a \
             larger context, or set `context.effectiveMaxContext` to what this one takes"
        } else {
            "continue the session with `/compact`, or set `context.autoCompact`"
        }
    }

    fn crowding(&self, request: &Request) -> Crowding {
        let (messages, measured, unread_from) = self.recorder.read(|state| {
            (
                state.conversation.messages.clone(),
                state.measured,
                state.unread_from(),
            )
        });
        let count = |messages: &[Arc<Message>]| -> u64 {
            messages
                .iter()
                .map(|message| self.tokens.message(message))
                .sum()
        };
        let (older, newer) = messages.split_at(measured.messages.min(messages.len()));
        let preamble = self.tokens.preamble(request);
        let estimated = preamble + count(older);
        // A server that drops part of a request reports too little, so the larger figure counts.
        let scale = (measured.tokens as f64 / estimated.max(1) as f64).clamp(1.0, 2.0);
        Crowding {
            tokens: measured.tokens.max(estimated) + (count(newer) as f64 * scale) as u64,
            window: self.known_window(&request.model).unwrap_or(ASSUMED_WINDOW),
            urgency: Urgency::Soft,
            thresholds: self.config.thresholds(),
            messages,
            unread_from,
            counter: self.tokens.clone(),
            preamble,
            scale,
        }
    }

    fn configured_window(&self) -> Option<u64> {
        self.config.effective_max_context.map(u64::from)
    }

    fn known_window(&self, model: &str) -> Option<u64> {
        let found_out = self.known.smallest(model, self.configured_window());
        found_out.or_else(|| self.models.find(model)?.window())
    }

    fn learn_window(&self, model: &str, at_most: u64) {
        let window = self
            .known_window(model)
            .map_or(at_most, |known| known.min(at_most));
        self.known
            .note_learnt(model, self.configured_window(), window);
    }

    /// Asks the model's server for its window. A local one has its own, and may cut what does not
    /// fit in silence.
    async fn ask_server(&self, model: &str) -> Result<()> {
        let Some(Model { provider, .. }) = &self.model else {
            return Ok(());
        };
        let served = self
            .control
            .unless_stopped(provider.context_tokens(model))
            .await?;
        if let Some(window) = usable_window(served) {
            self.known.note_served(model, window);
        }
        Ok(())
    }

    /// Asks the compactor, and records what it cuts. Returns `None` if nothing changed. After a
    /// summary, `request` has the prompt as it is frozen anew.
    async fn compact(
        &self,
        crowding: Crowding,
        request: &mut Request,
        prompts: &SystemPrompts,
    ) -> Result<Option<Compacted>> {
        let cx = self.hooks.context();
        let Compaction { elided, summary } = self.compactor.compact(&crowding, &cx).await?;
        let mut after = crowding.messages.clone();
        elide(&mut after, &elided);
        let (summary, wanted) = summary.unwrap_or_default();
        let cut = boundary(&after, wanted.min(crowding.unread_from));
        if cut == 0 && elided.is_empty() {
            return Ok(None);
        }

        let mut compacted = Compacted::default();
        let mut frozen = None;
        if cut > 0 {
            let text = self.frame(&summary, cut, &crowding).await;
            after.splice(..cut, [Arc::new(Message::user(&text))]);
            compacted.summary = Some(text);
            frozen = Some(prompts.freeze().await?);
        }
        compacted.elided = elided;
        compacted.tokens_before = crowding.tokens;
        compacted.tokens_after = crowding.preamble() + crowding.size_of(&after);
        self.recorder.record_with(|state, batch| {
            compacted.kept_messages = state.conversation.messages.len() - cut;
            batch.push(EventKind::ContextCompacted(compacted.clone()));
            batch.extend(frozen);
        });
        *request = prompts.frozen_request()?;
        Ok(Some(compacted))
    }

    /// Returns the summary with what must not depend on it: the task in the user's words, and what
    /// plugins carry over.
    async fn frame(&self, summary: &str, cut: usize, crowding: &Crowding) -> String {
        let mut parts = vec![format!(
            "[This summary stands for the conversation so far.]\n{}",
            summary.trim()
        )];
        if let Some(task) = self.task_missing_from(&crowding.messages[cut..]) {
            let task = keep_ends(task, crowding.bytes_for(crowding.share(0.08)));
            parts.push(format!("[You are working on this request:]\n{task}"));
        }
        let manual = matches!(crowding.urgency, Urgency::Requested { .. });
        for answer in self.hooks.notify(&hooks::Compaction { manual }).await {
            if let Some(text) = answer.value {
                parts.push(format!("[{}] {text}", answer.plugin));
            }
        }
        self.redactor.scrub(parts.join("\n\n")).await
    }

    /// Returns the running turn's task, unless it is among the messages that are kept.
    fn task_missing_from(&self, kept: &[Arc<Message>]) -> Option<String> {
        self.recorder.read(|state| {
            let is_task = |message: &Arc<Message>| {
                matches!(&**message, Message::User { text, .. } if *text == state.task)
            };
            let is_missing = state.turn.as_ref()?.has_task && !kept.iter().any(is_task);
            is_missing.then(|| state.task.clone())
        })
    }
}

/// Returns how much a request may fill of a context of this size.
fn usable_window(context_tokens: Option<u64>) -> Option<u64> {
    let mut info = ModelInfo::default();
    info.context_tokens = context_tokens;
    info.window()
}
