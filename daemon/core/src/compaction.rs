//! Keeps the conversation within the model's context window. The journal keeps all of it.

mod config;
mod strategy;
mod summary;

use std::collections::BTreeMap;
use std::sync::Arc;

use wstack_api::protocol::text::keep_ends;
use wstack_api::protocol::{Compacted, ModelInfo};
use wstack_api::{
    BoxFuture, Context, ContextBackend, Error, EventKind, Message, Reply, Request, Result, hooks,
    lock,
};

pub use self::config::{ContextConfig, ContextMode, Share, Thresholds};
pub use self::strategy::ElideThenSummarize;
use crate::TokenCounter;
use crate::model_call::NoReply;
use crate::turn::Turn;

/// For a model that no registry knows. If it is too much, the provider's first refusal corrects it.
const ASSUMED_WINDOW: u64 = 128_000;

/// Decides what the model no longer gets. Whatever it answers, a call and its result stay together.
pub trait Compactor: Send + Sync {
    fn compact<'a>(
        &'a self,
        crowding: &'a Crowding,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Compaction>>;
}

/// A conversation that needs room.
#[non_exhaustive]
pub struct Crowding {
    pub messages: Vec<Arc<Message>>,
    /// The messages from here on hold a prompt that the model has not seen, and cannot be
    /// summarised.
    pub unread_from: usize,
    pub urgency: Urgency,
    pub window: u64,
    /// The size of the next request.
    pub tokens: u64,
    pub thresholds: Thresholds,
    counter: Arc<dyn TokenCounter>,
    preamble: u64,
    /// How many of the provider's tokens one of the counter's has turned out to be.
    scale: f64,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Urgency {
    /// Past the soft threshold. Any change costs a miss in the provider's cache, so a small one is
    /// not worth it.
    Soft,
    Hard,
    /// The provider has refused the request.
    Overflow,
    /// A person asked, perhaps saying what matters.
    Requested {
        focus: String,
    },
}

#[derive(Debug, Clone, Default)]
pub struct Compaction {
    /// By call, how many bytes of its result stay.
    pub elided: BTreeMap<String, usize>,
    /// A text that stands for this many messages from the start.
    pub summary: Option<(String, usize)>,
}

impl Crowding {
    pub fn size_of(&self, messages: &[Arc<Message>]) -> u64 {
        self.scaled(
            messages
                .iter()
                .map(|message| self.counter.message(message))
                .sum(),
        )
    }

    /// The system prompt and the tools.
    pub fn preamble(&self) -> u64 {
        self.scaled(self.preamble)
    }

    /// About how many bytes of text these tokens are.
    pub fn bytes_for(&self, tokens: u64) -> usize {
        (tokens as f64 * 3.0 / self.scale) as usize
    }

    pub fn share(&self, of_window: f64) -> u64 {
        (self.window as f64 * of_window) as u64
    }

    /// Whether what may not be cut is too much by itself, even if the estimate is a third too high.
    fn is_hopeless(&self, window: u64) -> bool {
        let unread = self.messages.get(self.unread_from..).unwrap_or_default();
        unread
            .iter()
            .map(|message| self.counter.message(message))
            .sum::<u64>()
            * 3
            / 4
            > window
    }

    fn scaled(&self, tokens: u64) -> u64 {
        (tokens as f64 * self.scale) as u64
    }
}

/// The messages with the named results cut to their ends.
pub fn elide(messages: &mut [Arc<Message>], elided: &BTreeMap<String, usize>) {
    for message in messages {
        if let Message::ToolResult {
            call_id,
            content,
            is_error,
            ..
        } = &**message
            && let Some(bytes) = elided.get(call_id)
        {
            if content.len() > *bytes {
                let text = keep_ends(content.clone(), *bytes) + "\n[cut to fit the context window]";
                *message = Arc::new(Message::tool_result(call_id, text, *is_error));
            } else if let Some(plain) = message.without_images("it does not fit the context window")
            {
                *message = Arc::new(plain);
            }
        }
    }
}

/// Keeps requests within providers' size limits. Many images go at once, because each change costs
/// the cache.
pub(crate) fn drop_old_images(messages: &mut [Arc<Message>], new_from: usize) {
    const MOST: usize = 12;
    const KEPT: usize = 4;
    let count =
        |messages: &[Arc<Message>]| messages.iter().map(|it| it.images().len()).sum::<usize>();
    let new = count(&messages[new_from..]);
    if new == 0 || count(messages) <= MOST {
        return;
    }
    let mut seen = 0;
    for message in messages.iter_mut().rev() {
        seen += message.images().len();
        if seen > new.clamp(KEPT, MOST)
            && let Some(plain) = message.without_images("newer ones have taken its place")
        {
            *message = Arc::new(plain);
        }
    }
}

/// The nearest place at or before `at` that does not part a result from its call.
pub(crate) fn boundary(messages: &[Arc<Message>], at: usize) -> usize {
    let is_result = |at: &usize| {
        matches!(
            messages.get(*at).map(|it| &**it),
            Some(Message::ToolResult { .. })
        )
    };
    (0..=at.min(messages.len()))
        .rev()
        .find(|at| !is_result(at))
        .unwrap_or_default()
}

impl Turn {
    /// The next reply, with room made for it before, or after the provider has refused. `None` to
    /// suspend.
    pub(crate) async fn reply_within_window(
        self: &Arc<Self>,
        request: &mut Request,
    ) -> Result<Option<Reply>> {
        let suspended = |no_reply| {
            match no_reply {
            NoReply::Suspended => Ok(None),
            // A summary's wait for the provider ends in an error.
            NoReply::Failed(_) if self.control.suspending.is_cancelled() && self.control.check().is_ok() => Ok(None),
            NoReply::Failed(error) => Err(error),
            NoReply::Crowded(error) if !self.setup.config.context.auto_compact => {
                Err(error.hint("continue the session with `/compact`, or set `context.autoCompact`"))
            }
            NoReply::Crowded(error) => Err(error.hint(
                "compaction could not make enough room; send a shorter prompt, use a model with a larger context, or \
                 set `context.effectiveMaxContext` to what this one takes",
            )),
        }
        };
        self.try_within_window(request)
            .await
            .map(Some)
            .or_else(suspended)
    }

    async fn try_within_window(self: &Arc<Self>, request: &mut Request) -> Result<Reply, NoReply> {
        self.ask_for_window(&request.model).await?;
        let (mut crowding, automatic) = (
            self.crowding(request),
            self.setup.config.context.auto_compact,
        );
        let Thresholds {
            warn, soft, hard, ..
        } = crowding.thresholds;
        if let Some(window) = self
            .known_window(&request.model)
            .filter(|window| crowding.is_hopeless(*window))
        {
            let message = format!("the prompt is too long for a context of {window} tokens");
            return Err(NoReply::Crowded(Error::overflow(message, None)));
        }
        if crowding.tokens >= crowding.share(soft) && automatic {
            crowding.urgency = if crowding.tokens >= crowding.share(hard) {
                Urgency::Hard
            } else {
                Urgency::Soft
            };
            self.compact(crowding, request).await?;
        } else if crowding.tokens >= crowding.share(warn) {
            let share = warn * 100.0;
            self.inform(format!(
                "the conversation fills over {share:.0}% of the context"
            ));
        }
        let error = match self.ask(request).await {
            Err(NoReply::Crowded(error)) if automatic => error,
            reply => return reply,
        };
        let (crowding, refused_tokens) = self.after_overflow(request, &error);
        let is_hopeless = error
            .window_tokens
            .is_some_and(|window| crowding.is_hopeless(window.into()));
        // A small request was refused for some other reason than its size.
        let tells_size = refused_tokens > (crowding.preamble() * 4).max(4000);
        if is_hopeless || self.compact(crowding, request).await?.is_none() {
            return Err(NoReply::Crowded(error));
        }
        let reply = self.ask(request).await?;
        if tells_size && error.window_tokens.is_none() {
            self.learn_window(&request.model, refused_tokens);
        }
        Ok(reply)
    }

    pub(crate) fn crowding(&self, request: &Request) -> Crowding {
        let (messages, measured, unread_from) = self.session.recorder.read(|state| {
            let is_unread = state
                .turn
                .as_ref()
                .is_some_and(|turn| turn.steps == 0 && turn.has_task);
            (
                state.messages.clone(),
                state.measured,
                if is_unread {
                    state.task_at
                } else {
                    state.messages.len()
                },
            )
        });
        let counter = self.setup.parts.tokens.clone();
        let (known, reported) = measured.unwrap_or_default();
        let (counted, newer) = messages.split_at(known.min(messages.len()));
        let [counted, newer] =
            [counted, newer].map(|part| part.iter().map(|it| counter.message(it)).sum::<u64>());
        let preamble = counter.preamble(request);
        // A server that drops part of a request reports too little, so the larger figure counts.
        let scale = (reported as f64 / (preamble + counted).max(1) as f64).clamp(1.0, 2.0);
        Crowding {
            tokens: reported.max(preamble + counted) + (newer as f64 * scale) as u64,
            window: self.known_window(&request.model).unwrap_or(ASSUMED_WINDOW),
            urgency: Urgency::Soft,
            thresholds: self.setup.config.context.thresholds(),
            messages,
            unread_from,
            counter,
            preamble,
            scale,
        }
    }

    fn known_window(&self, model: &str) -> Option<u64> {
        let configured = self
            .setup
            .config
            .context
            .effective_max_context
            .map(u64::from);
        let learnt = lock(&self.session.windows)
            .get(&(model.into(), configured))
            .copied();
        let served = lock(&self.session.served_windows).get(model).copied();
        let smallest = learnt.or(configured).into_iter().chain(served).min();
        smallest.or_else(|| self.setup.parts.models.find(model)?.window())
    }

    /// Asks the model's server for its window. A local one has its own, and may cut what does not
    /// fit in silence.
    pub(crate) async fn ask_for_window(&self, model: &str) -> Result<()> {
        let Some(own) = &self.setup.model else {
            return Ok(());
        };
        let mut served = ModelInfo::default();
        served.context_tokens = self
            .control
            .unless_stopped(own.provider.context_tokens(model))
            .await?;
        let Some(window) = served.window() else {
            return Ok(());
        };
        let before = lock(&self.session.served_windows).insert(model.into(), window);
        // What its refusals showed holds no more once the server has been given another size.
        if before != Some(window) {
            lock(&self.session.windows).retain(|(refusing, _), _| refusing != model);
        }
        Ok(())
    }

    fn learn_window(&self, model: &str, at_most: u64) {
        let window = self
            .known_window(model)
            .map_or(at_most, |known| known.min(at_most));
        let configured = self
            .setup
            .config
            .context
            .effective_max_context
            .map(u64::from);
        lock(&self.session.windows).insert((model.into(), configured), window);
    }

    /// Also returns the size of the request that was refused.
    fn after_overflow(&self, request: &Request, error: &Error) -> (Crowding, u64) {
        let mut stated = ModelInfo::default();
        stated.context_tokens = error.window_tokens.map(u64::from);
        stated
            .window()
            .into_iter()
            .for_each(|window| self.learn_window(&request.model, window));
        let mut crowding = self.crowding(request);
        // There is one more try, so without a stated size it stays near one that is known to fit.
        let fitted = self
            .session
            .recorder
            .read(|state| state.measured.map_or(0, |(_, tokens)| tokens));
        let careful = if error.window_tokens.is_some() {
            u64::MAX
        } else {
            (fitted * 3 / 2).max(16_000)
        };
        let refused = crowding.tokens;
        crowding.window = crowding
            .window
            .min(careful)
            .min(refused.max(crowding.preamble() * 4));
        crowding.urgency = Urgency::Overflow;
        (crowding, refused)
    }

    /// `None` if nothing changed. After a summary, `request` has the prompt as it is frozen anew.
    pub(crate) async fn compact(
        self: &Arc<Self>,
        crowding: Crowding,
        request: &mut Request,
    ) -> Result<Option<Compacted>> {
        let Compaction { elided, summary } = self
            .setup
            .parts
            .compactor
            .compact(&crowding, &self.context())
            .await?;
        let (mut compacted, mut after) = (Compacted::default(), crowding.messages.clone());
        let summary =
            summary.map(|(text, count)| (text, boundary(&after, count.min(crowding.unread_from))));
        let (mut cut, mut frozen) = (0, None);
        elide(&mut after, &elided);
        if let Some((text, count)) = summary.filter(|(_, count)| *count > 0) {
            let text = self.frame(text, count, &crowding).await;
            after.splice(..count, [Arc::new(Message::user(&text))]);
            (compacted.summary, cut, frozen) = (Some(text), count, Some(self.freeze().await?));
        } else if elided.is_empty() {
            return Ok(None);
        }
        (compacted.elided, compacted.tokens_before) = (elided, crowding.tokens);
        compacted.tokens_after = crowding.preamble() + crowding.size_of(&after);
        self.session.recorder.record_with(|state| {
            compacted.kept_messages = state.messages.len() - cut;
            (
                [EventKind::ContextCompacted(compacted.clone())]
                    .into_iter()
                    .chain(frozen),
                (),
            )
        });
        *request = self.frozen_request()?;
        Ok(Some(compacted))
    }

    /// The summary, with what must not depend on it: the task in the user's words, and what plugins
    /// carry over.
    async fn frame(self: &Arc<Self>, summary: String, count: usize, crowding: &Crowding) -> String {
        let mut parts = vec![format!(
            "[This summary stands for the conversation so far.]\n{}",
            summary.trim()
        )];
        let task = self.session.recorder.read(|state| {
            let is_task =
                |it: &Arc<Message>| matches!(&**it, Message::User { text, .. } if *text == state.task);
            (state.turn.as_ref()?.has_task && !crowding.messages[count..].iter().any(is_task))
                .then(|| state.task.clone())
        });
        let limit = crowding.bytes_for(crowding.share(0.08));
        parts.extend(task.map(|task| {
            format!(
                "[You are working on this request:]\n{}",
                keep_ends(task, limit)
            )
        }));
        let manual = matches!(crowding.urgency, Urgency::Requested { .. });
        let carried = self.poll(&hooks::Compaction { manual }).await;
        parts.extend(
            carried
                .into_iter()
                .filter_map(|(plugin, text)| Some(format!("[{plugin}] {}", text?))),
        );
        self.scrub(parts.join("\n\n")).await
    }
}
