//! Reads a reply from the lines of Ollama's response.

use serde_json::Value;
use wstack_api::{Block, Delta, Reply, Request, StopReason, Stream, ToolCall};

use crate::json::{count, items, text};
use crate::wire::reply::{TokenCounts, parse_input};
use crate::wire::{Fault, Flow, Reader};

/// A reply that is being read.
pub(super) struct LineReader<'a> {
    stream: Stream<'a>,
    reply: Reply,
    text: String,
    thinking: String,
    calls: Vec<Block>,
}

impl<'a> LineReader<'a> {
    /// Starts an empty reply to `request`.
    pub fn new(request: &Request, stream: Stream<'a>) -> Self {
        Self {
            stream,
            reply: Reply::new(request, Vec::new()),
            text: String::new(),
            thinking: String::new(),
            calls: Vec::new(),
        }
    }
}

impl Reader for LineReader<'_> {
    fn read(&mut self, data: &str) -> Result<Flow, Fault> {
        let line: Value = serde_json::from_str(data)?;
        if !line["error"].is_null() {
            return Err(Fault::Refused {
                status: 500,
                body: line,
            });
        }
        let message = &line["message"];
        (self.stream)(Delta::Thinking(text(&message["thinking"])));
        (self.stream)(Delta::Text(text(&message["content"])));
        self.thinking += text(&message["thinking"]);
        self.text += text(&message["content"]);
        for call in items(&message["tool_calls"]) {
            let function = &call["function"];
            let input = parse_input(function["arguments"].to_string());
            let call = ToolCall::new(text(&call["id"]), text(&function["name"]), input);
            self.calls.push(Block::ToolCall(call));
        }
        if line["done"] != true {
            return Ok(Flow::More);
        }
        let counts = TokenCounts {
            prompt: count(&line["prompt_eval_count"]),
            output: count(&line["eval_count"]),
            ..TokenCounts::default()
        };
        self.reply.usage = counts.usage();
        (self.stream)(Delta::Usage(self.reply.usage));
        self.reply.stop_reason = match text(&line["done_reason"]) {
            "length" => StopReason::OutputLimit,
            _ => StopReason::Finished,
        };
        Ok(Flow::Done)
    }

    fn finish(self: Box<Self>, flow: Flow) -> Option<Reply> {
        if flow != Flow::Done {
            return None;
        }
        let mut reply = self.reply;
        if !self.thinking.is_empty() {
            reply.content.push(Block::Thinking {
                text: self.thinking,
                signature: None,
            });
        }
        if !self.text.is_empty() {
            reply.content.push(Block::Text { text: self.text });
        }
        reply.content.extend(self.calls);
        Some(reply)
    }
}
