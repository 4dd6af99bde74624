//! Estimates how many tokens a request is.

use wstack_api::{Message, Request, json_bytes};

/// Estimates sizes between the counts that the provider reports. It is asked at every step, so it
/// must be quick.
pub trait TokenCounter: Send + Sync {
    /// Returns the size of one message.
    fn message(&self, message: &Message) -> u64;

    /// Returns the size of the system prompt and the tools.
    fn preamble(&self, request: &Request) -> u64;
}

/// Takes three and a half bytes for a token, which is about right for code and too many tokens for
/// prose.
pub struct ByteCounter;

impl TokenCounter for ByteCounter {
    fn message(&self, message: &Message) -> u64 {
        /// Roles, ids and separators.
        const FRAMING: u64 = 12;
        /// About what providers charge for a screenshot.
        const IMAGE: u64 = 1600;
        FRAMING + tokens_of(message.text_bytes()) + IMAGE * message.images().len() as u64
    }

    fn preamble(&self, request: &Request) -> u64 {
        let tools = request
            .tools
            .iter()
            .map(|tool| tool.description.len() + json_bytes(&tool.input_schema));
        tokens_of(request.system.len() + tools.sum::<usize>())
    }
}

fn tokens_of(bytes: usize) -> u64 {
    (bytes as u64 * 2).div_ceil(7)
}
