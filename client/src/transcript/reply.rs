//! The reply that the model is writing.

use wstack_protocol::Block;

use super::{Reply, Update};

/// How much of the reasoning is kept, in which to find its latest sentence.
const KEPT_THINKING_BYTES: usize = 1000;

/// What has been reported of the current reply, so that none of it is reported twice.
#[derive(Default)]
pub struct OpenReply {
    text: String,
    /// The end of the reasoning.
    thinking: String,
}

impl OpenReply {
    /// Takes more of the reasoning.
    pub fn add_thinking(&mut self, text: String) -> Vec<Update> {
        let is_first = self.thinking.is_empty();
        self.thinking += &text;
        let excess = self.thinking.len().saturating_sub(KEPT_THINKING_BYTES);
        self.thinking
            .drain(..self.thinking.floor_char_boundary(excess));
        vec![Update::Thinking { text, is_first }]
    }

    /// Takes text that starts `offset` bytes into the reply. After a new subscription, the text so
    /// far comes again.
    pub fn add_text(&mut self, text: &str, offset: usize) -> Vec<Update> {
        let known = self.text.len().checked_sub(offset);
        let new = known
            .and_then(|known| text.get(known..))
            .unwrap_or_default();
        if new.is_empty() {
            return Vec::new();
        }
        self.text += new;
        vec![Update::Text(new.to_owned())]
    }

    /// Reports what was not streamed of the complete reply, and then its end.
    pub fn finish(self, content: &[Block]) -> Vec<Update> {
        let mut updates = Vec::new();
        if self.thinking.is_empty() {
            for block in content {
                if let Block::Thinking { text, .. } = block {
                    updates.push(Update::StoredThinking(text.clone()));
                }
            }
        }
        // The text differs from what was streamed where a secret was recognised late.
        let text = Block::text_of(content);
        let rest = text.strip_prefix(&self.text).unwrap_or_default();
        if !rest.is_empty() {
            updates.push(Update::Text(rest.to_owned()));
        }
        let has_calls = content.iter().any(|block| block.as_call().is_some());
        updates.push(Update::ReplyEnded(Reply { text, has_calls }));
        updates
    }

    /// Returns the last sentence or line of the reasoning that has words in it.
    pub fn latest_thought(&self) -> Option<&str> {
        self.thinking
            .rsplit(['\n', '.'])
            .map(str::trim)
            .find(|sentence| !sentence.is_empty())
    }
}
