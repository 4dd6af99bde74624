//! The messages that the model gets, in an order that every provider accepts.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use wstack_api::protocol::ToolResult;
use wstack_api::{Block, Message, ToolCall};

use crate::compaction::{boundary, elide};

/// How many images a conversation holds before the old ones are dropped.
const MAX_IMAGES: usize = 12;
/// How many images stay then, unless more than that are new.
const KEPT_IMAGES: usize = 4;

/// A session's messages. Each call is followed by its result, with nothing in between.
#[derive(Default)]
pub(crate) struct Conversation {
    pub messages: Vec<Arc<Message>>,
    /// The last reply's calls, until all of them have results.
    open_calls: Vec<OpenCall>,
    /// Text that arrived between a call and its result, where no provider accepts it.
    held: Vec<Arc<Message>>,
    /// The hashes of all calls' ids, since a long session has very many. A collision only gives a
    /// call another id.
    call_ids: HashSet<u64>,
}

struct OpenCall {
    id: String,
    name: String,
    started: bool,
    /// Whether a person has been asked about it, and has not refused.
    is_asked_about: bool,
    result: Option<Message>,
}

impl Conversation {
    /// Whether the model has made a call with this id.
    pub fn has_seen_call(&self, id: &str) -> bool {
        self.call_ids.contains(&self.hash_of(id))
    }

    /// Adds a text on the user's side, unless it is blank.
    pub(super) fn say(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let message = Arc::new(Message::user(text));
        if self.open_calls.is_empty() {
            self.messages.push(message);
        } else {
            self.held.push(message);
        }
    }

    /// Adds a reply, unless it is blank, and opens its calls.
    pub(super) fn add_reply(&mut self, model: &str, content: &[Block]) {
        for call in content.iter().filter_map(Block::as_call) {
            self.call_ids.insert(self.hash_of(&call.id));
            self.open_calls.push(OpenCall {
                id: call.id.clone(),
                name: call.name.clone(),
                started: false,
                is_asked_about: false,
                result: None,
            });
        }
        if !self.open_calls.is_empty() || !Block::text_of(content).trim().is_empty() {
            self.messages
                .push(Arc::new(Message::assistant(model, content.into())));
        }
    }

    pub(super) fn mark_started(&mut self, call_id: &str) {
        for call in &mut self.open_calls {
            call.started |= call.id == call_id;
        }
    }

    pub(super) fn mark_asked_about(&mut self, call_id: &str, is_asked_about: bool) {
        for call in &mut self.open_calls {
            if call.id == call_id {
                call.is_asked_about = is_asked_about;
            }
        }
    }

    /// Returns the calls that have no result, if they were only waiting for an approval. None of
    /// them has started, so they can go through the pipeline again.
    pub fn calls_awaiting_approval(&self) -> Vec<ToolCall> {
        let is_waiting = self.unanswered().any(|call| call.is_asked_about)
            && !self.unanswered().any(|call| call.started);
        let content = match self.messages.last().map(|message| &**message) {
            Some(Message::Assistant { content, .. }) if is_waiting => content,
            _ => return Vec::new(),
        };
        let mut calls = Vec::new();
        for call in content.iter().filter_map(Block::as_call) {
            if !self.unanswered().any(|open| open.id == call.id) {
                continue;
            }
            // The journal has a marker where the call had a secret, so it is not the same call.
            if call.input.to_string().contains("[REDACTED") {
                return Vec::new();
            }
            calls.push(call.clone());
        }
        calls
    }

    /// Returns the tool of the first call that has no result, unless that waits for an approval.
    pub(super) fn next_tool(&self) -> Option<&str> {
        let call = self.unanswered().next()?;
        (!call.is_asked_about).then_some(&call.name)
    }

    /// Returns the text of the model's latest reply.
    pub fn last_reply(&self) -> String {
        let mut newest_first = self.messages.iter().rev();
        let text = newest_first.find_map(|message| match &**message {
            Message::Assistant { content, .. } => Some(Block::text_of(content)),
            _ => None,
        });
        text.unwrap_or_default()
    }

    fn unanswered(&self) -> impl Iterator<Item = &OpenCall> {
        self.open_calls.iter().filter(|call| call.result.is_none())
    }

    /// Gives an open call its result. Returns false for the result of any other call, such as a
    /// plugin's.
    pub(super) fn add_result(&mut self, result: &ToolResult) -> bool {
        let call = self
            .open_calls
            .iter_mut()
            .find(|call| call.id == result.call_id);
        let is_open = call.is_some();
        if let Some(call) = call {
            call.result = Some(message_of(result.clone()));
        }
        if self.open_calls.iter().all(|call| call.result.is_some()) {
            let new_from = self.messages.len();
            self.close_calls();
            self.drop_old_images(new_from);
        }
        is_open
    }

    /// Returns, for each open call that has no result, one that says it was interrupted.
    pub(super) fn missing_results(&self) -> impl Iterator<Item = ToolResult> {
        self.unanswered().map(OpenCall::interrupted)
    }

    /// Adds the results in the order of their calls. One is missing only where the journal was
    /// damaged.
    pub(super) fn close_calls(&mut self) {
        for mut call in self.open_calls.drain(..) {
            let result = call
                .result
                .take()
                .unwrap_or_else(|| message_of(call.interrupted()));
            self.messages.push(Arc::new(result));
        }
        self.messages.append(&mut self.held);
    }

    /// Cuts the named calls' results to so many bytes.
    pub(super) fn elide(&mut self, elided: &BTreeMap<String, usize>) {
        self.close_calls();
        elide(&mut self.messages, elided);
    }

    /// Puts a summary in place of all but the last messages. Returns how many it stands for.
    pub(super) fn summarise(&mut self, summary: &str, kept: usize) -> usize {
        let cut = boundary(&self.messages, self.messages.len().saturating_sub(kept));
        self.messages
            .splice(..cut, [Arc::new(Message::user(summary))]);
        cut
    }

    /// Returns the ids of the calls whose results are in the conversation.
    pub(super) fn answered_calls(&self) -> HashSet<&str> {
        let ids = self.messages.iter().filter_map(|message| match &**message {
            Message::ToolResult { call_id, .. } => Some(call_id.as_str()),
            _ => None,
        });
        ids.collect()
    }

    /// Keeps requests within providers' size limits. Many images go at once, because each change
    /// costs the cache.
    fn drop_old_images(&mut self, new_from: usize) {
        let count = |messages: &[Arc<Message>]| -> usize {
            messages.iter().map(|message| message.images().len()).sum()
        };
        let new = count(&self.messages[new_from..]);
        if new == 0 || count(&self.messages) <= MAX_IMAGES {
            return;
        }
        let mut seen = 0;
        for message in self.messages.iter_mut().rev() {
            seen += message.images().len();
            if seen > new.clamp(KEPT_IMAGES, MAX_IMAGES)
                && let Some(plain) = message.without_images("newer ones have taken its place")
            {
                *message = Arc::new(plain);
            }
        }
    }

    fn hash_of(&self, call_id: &str) -> u64 {
        self.call_ids.hasher().hash_one(call_id)
    }
}

impl OpenCall {
    fn interrupted(&self) -> ToolResult {
        let text = if self.started {
            "This call was interrupted and may have had effects. Check before repeating it."
        } else {
            "This call did not run, because the work was interrupted before it."
        };
        ToolResult::new(&self.id, &self.name, text, true)
    }
}

fn message_of(result: ToolResult) -> Message {
    Message::tool_result(result.call_id, result.content, result.is_error).with_images(result.images)
}
