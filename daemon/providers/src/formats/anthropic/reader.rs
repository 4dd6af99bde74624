//! Reads a reply from the events of the Messages API.

use std::collections::BTreeMap;

use serde_json::Value;
use wstack_api::{Block, Delta, Reply, Request, StopReason, Stream, ToolCall};

use crate::json::{count, text};
use crate::wire::body::replayable_input;
use crate::wire::reply::parse_input;
use crate::wire::{Fault, Flow, Reader};

/// A reply that is being read.
pub(super) struct EventReader<'a> {
    stream: Stream<'a>,
    reply: Reply,
    /// The blocks so far, by their index.
    blocks: BTreeMap<u64, OpenBlock>,
}

impl<'a> EventReader<'a> {
    /// Starts an empty reply to `request`.
    pub fn new(request: &Request, stream: Stream<'a>) -> Self {
        Self {
            stream,
            reply: Reply::new(request, Vec::new()),
            blocks: BTreeMap::new(),
        }
    }

    fn extend_block(&mut self, index: u64, delta: &Value) {
        (self.stream)(Delta::Text(text(&delta["text"])));
        (self.stream)(Delta::Thinking(text(&delta["thinking"])));
        let block = self.blocks.entry(index).or_default();
        for field in ["text", "thinking", "partial_json"] {
            block.body += text(&delta[field]);
        }
        block.signature += text(&delta["signature"]);
    }

    /// Takes in token counts. They are totals so far, and `input_tokens` leaves out cached input.
    fn update_usage(&mut self, reported: &Value) {
        if !reported.is_object() {
            return;
        }
        let raise = |total: &mut u64, reported: &Value| *total = count(reported).max(*total);
        let usage = &mut self.reply.usage;
        raise(&mut usage.input_tokens, &reported["input_tokens"]);
        raise(&mut usage.output_tokens, &reported["output_tokens"]);
        raise(
            &mut usage.cache_read_tokens,
            &reported["cache_read_input_tokens"],
        );
        raise(
            &mut usage.cache_write_tokens,
            &reported["cache_creation_input_tokens"],
        );
        let long_writes = &reported["cache_creation"]["ephemeral_1h_input_tokens"];
        raise(&mut usage.long_cache_write_tokens, long_writes);
        (self.stream)(Delta::Usage(*usage));
    }
}

impl Reader for EventReader<'_> {
    fn read(&mut self, data: &str) -> Result<Flow, Fault> {
        let mut event: Value = serde_json::from_str(data)?;
        let index = count(&event["index"]);
        match text(&event["type"]) {
            "message_start" => self.update_usage(&event["message"]["usage"]),
            "content_block_start" => {
                self.extend_block(index, &event["content_block"]);
                self.blocks.entry(index).or_default().start = event["content_block"].take();
            }
            "content_block_delta" => self.extend_block(index, &event["delta"]),
            "message_delta" => {
                self.update_usage(&event["usage"]);
                self.reply.stop_reason = match text(&event["delta"]["stop_reason"]) {
                    "max_tokens" | "model_context_window_exceeded" => StopReason::OutputLimit,
                    "refusal" => StopReason::Refused,
                    _ => self.reply.stop_reason,
                };
            }
            "message_stop" => return Ok(Flow::Done),
            "error" => {
                return Err(Fault::Refused {
                    status: status_of(text(&event["error"]["type"])),
                    body: event,
                });
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>, flow: Flow) -> Option<Reply> {
        if flow != Flow::Done {
            return None;
        }
        let mut reply = self.reply;
        let blocks = self.blocks.into_values();
        reply.content = blocks.filter_map(OpenBlock::close).collect();
        Some(reply)
    }
}

/// A block whose pieces are still arriving.
#[derive(Default)]
struct OpenBlock {
    /// The block as its first event described it.
    start: Value,
    /// The text, the reasoning or a call's input.
    body: String,
    signature: String,
}

impl OpenBlock {
    /// Returns the finished block, or `None` if its type is unknown.
    fn close(self) -> Option<Block> {
        match text(&self.start["type"]) {
            "text" => Some(Block::Text { text: self.body }),
            "thinking" => Some(Block::Thinking {
                text: self.body,
                signature: (!self.signature.is_empty()).then_some(self.signature),
            }),
            "redacted_thinking" => Some(Block::Opaque { data: self.start }),
            "tool_use" => {
                let input = if self.body.is_empty() {
                    replayable_input(&self.start["input"]).clone()
                } else {
                    parse_input(self.body)
                };
                let id = text(&self.start["id"]);
                let name = text(&self.start["name"]);
                Some(Block::ToolCall(ToolCall::new(id, name, input)))
            }
            _ => None,
        }
    }
}

/// Returns the status that an error of this type has when it comes as a response.
fn status_of(error_type: &str) -> u16 {
    match error_type {
        "invalid_request_error" => 400,
        "authentication_error" => 401,
        "billing_error" => 402,
        "permission_error" => 403,
        "not_found_error" => 404,
        "request_too_large" => 413,
        "rate_limit_error" => 429,
        "overloaded_error" => 529,
        _ => 500,
    }
}
