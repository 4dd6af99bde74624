//! Helpers for reading a reply.

use serde_json::{Map, Value};
use wstack_api::Usage;

/// Whether an event is the `[DONE]` with which many servers end a stream.
pub(crate) fn is_done_marker(data: &str) -> bool {
    data.trim() == "[DONE]"
}

/// Parses a call's input from its streamed text. A text that is not JSON stays a string, so that
/// the model is told about it.
pub(crate) fn parse_input(arguments: String) -> Value {
    if arguments.trim().is_empty() {
        return Map::new().into();
    }
    match serde_json::from_str(&arguments) {
        Ok(Value::Null) => Map::new().into(),
        // Some models encode their arguments twice.
        Ok(Value::String(inner)) => {
            serde_json::from_str(&inner).unwrap_or(Value::String(arguments))
        }
        Ok(input) => input,
        Err(_) => Value::String(arguments),
    }
}

/// The token counts of a provider that counts cached tokens as part of the prompt.
#[derive(Default)]
pub(crate) struct TokenCounts {
    pub prompt: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl TokenCounts {
    /// Converts the counts to a [`Usage`], in which no token is counted twice.
    pub fn usage(self) -> Usage {
        let mut usage = Usage::default();
        usage.cache_read_tokens = self.cache_read.min(self.prompt);
        let not_read = self.prompt - usage.cache_read_tokens;
        usage.cache_write_tokens = self.cache_write.min(not_read);
        usage.input_tokens = not_read - usage.cache_write_tokens;
        usage.output_tokens = self.output;
        usage
    }
}
