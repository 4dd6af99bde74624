//! What a compactor is asked, what it answers, and the two cuts that it can make.

use std::collections::BTreeMap;
use std::sync::Arc;

use wstack_api::protocol::text::keep_ends;
use wstack_api::{BoxFuture, Context, Message, Result};

use super::config::Thresholds;
use super::tokens::TokenCounter;

/// Decides what the model no longer gets. Whatever it answers, a call and its result stay together.
pub trait Compactor: Send + Sync {
    /// Returns the cuts to make, which may be none.
    fn compact<'a>(
        &'a self,
        crowding: &'a Crowding,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Compaction>>;
}

/// A conversation that needs room.
#[non_exhaustive]
pub struct Crowding {
    /// The conversation.
    pub messages: Vec<Arc<Message>>,
    /// The messages from here on hold a prompt that the model has not seen, and cannot be
    /// summarised.
    pub unread_from: usize,
    /// Why room is needed.
    pub urgency: Urgency,
    /// The size of the context window, in tokens.
    pub window: u64,
    /// The size of the next request.
    pub tokens: u64,
    /// When to compact, and how much to keep.
    pub thresholds: Thresholds,
    pub(crate) counter: Arc<dyn TokenCounter>,
    pub(crate) preamble: u64,
    /// How many of the provider's tokens one of the counter's has turned out to be.
    pub(crate) scale: f64,
}

/// Why a conversation needs room.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Urgency {
    /// Past the soft threshold. Any change costs a miss in the provider's cache, so a small one is
    /// not worth it.
    Soft,
    /// Past the hard threshold.
    Hard,
    /// The provider has refused the request.
    Overflow,
    /// A person asked, perhaps saying what matters.
    Requested {
        /// What matters most, or nothing.
        focus: String,
    },
}

/// The cuts that a compactor wants.
#[derive(Debug, Clone, Default)]
pub struct Compaction {
    /// By call, how many bytes of its result stay.
    pub elided: BTreeMap<String, usize>,
    /// A text that stands for this many messages from the start.
    pub summary: Option<(String, usize)>,
}

impl Crowding {
    /// Estimates how many tokens these messages are.
    pub fn size_of(&self, messages: &[Arc<Message>]) -> u64 {
        self.scaled(self.count(messages))
    }

    /// Returns the size of the system prompt and the tools.
    pub fn preamble(&self) -> u64 {
        self.scaled(self.preamble)
    }

    /// Returns about how many bytes of text these tokens are.
    pub fn bytes_for(&self, tokens: u64) -> usize {
        (tokens as f64 * 3.0 / self.scale) as usize
    }

    /// Returns how many tokens this share of the window is.
    pub fn share(&self, of_window: f64) -> u64 {
        (self.window as f64 * of_window) as u64
    }

    /// Whether the next request would fill at least this share of the window.
    pub(crate) fn is_past(&self, share: f64) -> bool {
        self.tokens >= self.share(share)
    }

    /// Whether what may not be cut is too much by itself, even if the estimate is a third too high.
    pub(crate) fn is_hopeless(&self, window: u64) -> bool {
        let unread = self.messages.get(self.unread_from..).unwrap_or_default();
        self.count(unread) * 3 / 4 > window
    }

    fn count(&self, messages: &[Arc<Message>]) -> u64 {
        messages
            .iter()
            .map(|message| self.counter.message(message))
            .sum()
    }

    fn scaled(&self, tokens: u64) -> u64 {
        (tokens as f64 * self.scale) as u64
    }
}

/// Cuts the named results to their ends.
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

/// Returns the nearest place at or before `at` that does not part a result from its call.
pub(crate) fn boundary(messages: &[Arc<Message>], at: usize) -> usize {
    let is_result = |message: &Arc<Message>| matches!(**message, Message::ToolResult { .. });
    let mut at = at.min(messages.len());
    while at > 0 && messages.get(at).is_some_and(is_result) {
        at -= 1;
    }
    at
}
