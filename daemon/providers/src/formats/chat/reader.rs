//! Reads a reply from the chunks of Chat Completions.

use serde_json::{Value, json};
use wstack_api::{Block, Delta, Reply, Request, StopReason, Stream, ToolCall, Usage};

use crate::json::{count, items, text};
use crate::wire::reply::{TokenCounts, is_done_marker, parse_input};
use crate::wire::{Fault, Flow, Reader};

/// The values of `finish_reason` that stand for a failure of the server.
const FAILURES: &[&str] = &["error", "network_error", "insufficient_system_resource"];

/// A reply that is being read.
pub(super) struct ChunkReader<'a> {
    stream: Stream<'a>,
    reply: Reply,
    text: String,
    /// DeepSeek's `reasoning_content`, which it wants back.
    reasoning: String,
    /// OpenRouter's `reasoning_details`, which it wants back.
    details: Vec<Value>,
    calls: Vec<OpenCall>,
    /// Whether a chunk has given a reason for stopping. Not every server ends with `[DONE]`.
    has_stopped: bool,
}

impl<'a> ChunkReader<'a> {
    /// Starts an empty reply to `request`.
    pub fn new(request: &Request, stream: Stream<'a>) -> Self {
        Self {
            stream,
            reply: Reply::new(request, Vec::new()),
            text: String::new(),
            reasoning: String::new(),
            details: Vec::new(),
            calls: Vec::new(),
            has_stopped: false,
        }
    }

    fn add_text_and_thinking(&mut self, delta: &Value) {
        let mut new_text = [text(&delta["content"]), text(&delta["refusal"])].concat();
        // Mistral's reasoning models send a list of pieces.
        for piece in items(&delta["content"]) {
            for thought in items(&piece["thinking"]) {
                (self.stream)(Delta::Thinking(text(&thought["text"])));
            }
            new_text += text(&piece["text"]);
        }
        let reasoning = text(&delta["reasoning_content"]);
        let thinking = match reasoning {
            "" => text(&delta["reasoning"]),
            reasoning => reasoning,
        };
        (self.stream)(Delta::Thinking(thinking));
        (self.stream)(Delta::Text(&new_text));
        self.text += &new_text;
        self.reasoning += reasoning;
    }

    /// Adds a piece to the call that it continues, or starts a call with it.
    fn add_call_piece(&mut self, delta: &Value) {
        let index = delta["index"].as_u64();
        let latest = self
            .calls
            .iter_mut()
            .rfind(|open| index.is_none() || open.index == index);
        if let Some(open) = latest
            && open.is_continued_by(delta)
        {
            open.extend(delta);
            return;
        }
        let mut open = OpenCall {
            index,
            ..OpenCall::default()
        };
        open.extend(delta);
        self.calls.push(open);
    }

    /// Adds one of the `reasoning_details`. The pieces of one signed text arrive as separate ones.
    fn add_detail(&mut self, detail: &Value) {
        let continued = self.details.last_mut().filter(|last| {
            last["type"] == "reasoning.text"
                && last["type"] == detail["type"]
                && last["index"] == detail["index"]
        });
        let Some(last) = continued else {
            self.details.push(detail.clone());
            return;
        };
        for field in ["text", "signature"] {
            let piece = text(&detail[field]);
            if piece.is_empty() {
                continue;
            }
            match &mut last[field] {
                Value::String(so_far) => *so_far += piece,
                missing => *missing = piece.into(),
            }
        }
    }
}

impl Reader for ChunkReader<'_> {
    fn read(&mut self, data: &str) -> Result<Flow, Fault> {
        if is_done_marker(data) {
            return Ok(Flow::Done);
        }
        let chunk: Value = serde_json::from_str(data)?;
        let choice = &chunk["choices"][0];
        // Moonshot and Groq report usage in places of their own.
        let places = [&chunk["usage"], &choice["usage"], &chunk["x_groq"]["usage"]];
        if let Some(usage) = places.into_iter().find_map(parse_usage) {
            self.reply.usage = usage;
            (self.stream)(Delta::Usage(usage));
        }
        if !chunk["error"].is_null() {
            return Err(Fault::reported(&chunk["error"], &chunk));
        }
        let reason = text(&choice["finish_reason"]);
        if FAILURES.contains(&reason) {
            return Err(Fault::ended_with(reason));
        }
        let delta = &choice["delta"];
        self.add_text_and_thinking(delta);
        for detail in items(&delta["reasoning_details"]) {
            self.add_detail(detail);
        }
        for piece in items(&delta["tool_calls"]) {
            self.add_call_piece(piece);
        }
        if !reason.is_empty() {
            self.has_stopped = true;
            self.reply.stop_reason = stop_reason(reason);
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>, flow: Flow) -> Option<Reply> {
        if flow != Flow::Done && !self.has_stopped {
            return None;
        }
        let mut reply = self.reply;
        if !self.reasoning.is_empty() {
            reply.content.push(Block::Thinking {
                text: self.reasoning,
                signature: None,
            });
        }
        if !self.details.is_empty() {
            let data = json!({ "reasoning_details": self.details });
            reply.content.push(Block::Opaque { data });
        }
        if !self.text.is_empty() {
            reply.content.push(Block::Text { text: self.text });
        }
        let calls = self.calls.into_iter().map(OpenCall::close);
        reply.content.extend(calls);
        Some(reply)
    }
}

/// A call whose pieces are still arriving.
#[derive(Default)]
struct OpenCall {
    index: Option<u64>,
    call: ToolCall,
    arguments: String,
}

impl OpenCall {
    /// Whether a piece belongs to this call. The index does not settle that, because some servers
    /// leave it out, and some give every call the same one.
    fn is_continued_by(&self, delta: &Value) -> bool {
        let id = text(&delta["id"]);
        let name = text(&delta["function"]["name"]);
        if name.is_empty() || self.call.name.is_empty() {
            return true;
        }
        if !id.is_empty() && !self.call.id.is_empty() {
            return id == self.call.id;
        }
        delta["index"].is_u64()
    }

    fn extend(&mut self, delta: &Value) {
        if self.call.id.is_empty() {
            self.call.id += text(&delta["id"]);
        }
        if self.call.name.is_empty() {
            self.call.name += text(&delta["function"]["name"]);
        }
        match &delta["function"]["arguments"] {
            object @ Value::Object(_) => self.arguments = object.to_string(),
            piece => self.arguments += text(piece),
        }
        let extra = &delta["extra_content"];
        if self.call.extra.is_none() && !extra.is_null() {
            self.call.extra = Some(extra.clone());
        }
    }

    fn close(mut self) -> Block {
        self.call.input = parse_input(self.arguments);
        Block::ToolCall(self.call)
    }
}

fn stop_reason(finish_reason: &str) -> StopReason {
    match finish_reason {
        "length" | "model_length" | "model_context_window_exceeded" => StopReason::OutputLimit,
        "content_filter" | "sensitive" => StopReason::Refused,
        _ => StopReason::Finished,
    }
}

fn parse_usage(reported: &Value) -> Option<Usage> {
    let prompt = reported["prompt_tokens"].as_u64()?;
    let details = &reported["prompt_tokens_details"];
    let cache_read = count(&details["cached_tokens"])
        .max(count(&reported["prompt_cache_hit_tokens"]))
        .max(count(&reported["cached_tokens"]));
    // xAI and Google count reasoning in the total only.
    let beyond_prompt = count(&reported["total_tokens"]).saturating_sub(prompt);
    let counts = TokenCounts {
        prompt,
        cache_read,
        cache_write: count(&details["cache_write_tokens"]),
        output: count(&reported["completion_tokens"]).max(beyond_prompt),
    };
    Some(counts.usage())
}
