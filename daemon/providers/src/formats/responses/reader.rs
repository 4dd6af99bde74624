//! Reads a reply from the events of the Responses API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use wstack_api::{Block, Delta, Reply, Request, StopReason, Stream, ToolCall};

use crate::json::{count, items, text};
use crate::wire::reply::{TokenCounts, is_done_marker, parse_input};
use crate::wire::{Fault, Flow, Reader};

const PARAGRAPH_BREAK: &str = "\n\n";

/// A reply that is being read.
pub(super) struct EventReader<'a> {
    stream: Stream<'a>,
    reply: Reply,
    /// The items so far, by their index.
    outputs: BTreeMap<u64, Output>,
    has_text: bool,
}

impl<'a> EventReader<'a> {
    /// Starts an empty reply to `request`.
    pub fn new(request: &Request, stream: Stream<'a>) -> Self {
        Self {
            stream,
            reply: Reply::new(request, Vec::new()),
            outputs: BTreeMap::new(),
            has_text: false,
        }
    }

    fn open_item(&mut self, index: u64, item: &Value) {
        let output = self.outputs.entry(index).or_default();
        output.item = item.clone();
        // The encrypted reasoning may be incomplete until the item is closed.
        if let Some(fields) = output.item.as_object_mut() {
            fields.remove("encrypted_content");
        }
    }

    /// Takes in a finished item. Some servers send an item whole, with no deltas.
    fn close_item(&mut self, index: u64, item: &Value) {
        let output = self.outputs.entry(index).or_default();
        output.item = item.clone();
        let arguments = &item["arguments"];
        if !arguments.is_null() && arguments != "" {
            output.body = match arguments {
                Value::String(arguments) => arguments.clone(),
                other => other.to_string(),
            };
        } else if item["type"] == "message" && output.body.is_empty() {
            let whole: String = items(&item["content"])
                .iter()
                .flat_map(|part| [text(&part["text"]), text(&part["refusal"])])
                .collect();
            self.add_text(index, &whole);
        }
    }

    fn add_text(&mut self, index: u64, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let body = &mut self.outputs.entry(index).or_default().body;
        // A reply's messages are shown as one text.
        let piece = if body.is_empty() && self.has_text {
            &format!("{PARAGRAPH_BREAK}{piece}")
        } else {
            piece
        };
        *body += piece;
        (self.stream)(Delta::Text(piece));
        self.has_text = true;
    }

    fn add_thinking(&mut self, index: u64, piece: &str) {
        self.outputs.entry(index).or_default().body += piece;
        (self.stream)(Delta::Thinking(piece));
    }

    /// Takes in token counts. Reasoning is part of `output_tokens`.
    fn update_usage(&mut self, reported: &Value) {
        let Some(prompt) = reported["input_tokens"].as_u64() else {
            return;
        };
        let details = &reported["input_tokens_details"];
        let counts = TokenCounts {
            prompt,
            cache_read: count(&details["cached_tokens"]),
            cache_write: count(&details["cache_write_tokens"]),
            output: count(&reported["output_tokens"]),
        };
        self.reply.usage = counts.usage();
        (self.stream)(Delta::Usage(self.reply.usage));
    }

    /// Takes in the last event, which on some servers is the only one that has the items.
    fn end(&mut self, event: &Value) {
        let response = &event["response"];
        if self.outputs.is_empty() {
            for (index, item) in (0..).zip(items(&response["output"])) {
                self.close_item(index, item);
            }
        }
        self.reply.stop_reason = match text(&response["incomplete_details"]["reason"]) {
            "content_filter" => StopReason::Refused,
            "" if event["type"] == "response.completed" => StopReason::Finished,
            _ => StopReason::OutputLimit,
        };
    }
}

impl Reader for EventReader<'_> {
    fn read(&mut self, data: &str) -> Result<Flow, Fault> {
        if is_done_marker(data) {
            return Ok(Flow::More);
        }
        let event: Value = serde_json::from_str(data)?;
        let index = count(&event["output_index"]);
        let delta = text(&event["delta"]);
        let fail = |error: &Value| Err(Fault::reported(error, error));
        self.update_usage(&event["response"]["usage"]);
        match text(&event["type"]).trim_start_matches("response.") {
            "output_item.added" => self.open_item(index, &event["item"]),
            "output_item.done" => self.close_item(index, &event["item"]),
            "output_text.delta" | "refusal.delta" => self.add_text(index, delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.add_thinking(index, delta);
            }
            "reasoning_summary_part.added" if count(&event["summary_index"]) > 0 => {
                self.add_thinking(index, PARAGRAPH_BREAK);
            }
            "function_call_arguments.delta" => self.outputs.entry(index).or_default().body += delta,
            "completed" | "incomplete" => {
                self.end(&event);
                return Ok(Flow::Done);
            }
            "failed" => return fail(&event["response"]["error"]),
            _ if event["error"].is_object() => return fail(&event["error"]),
            "error" => return fail(&event),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>, flow: Flow) -> Option<Reply> {
        if flow != Flow::Done {
            return None;
        }
        let mut reply = self.reply;
        let is_whole = reply.stop_reason == StopReason::Finished;
        for output in self.outputs.into_values() {
            output.add_to(&mut reply.content, is_whole);
        }
        Some(reply)
    }
}

/// An item of the reply.
#[derive(Default)]
struct Output {
    item: Value,
    /// The text, the reasoning or a call's input, as it was streamed.
    body: String,
}

impl Output {
    /// Appends the item's blocks to a reply's content.
    fn add_to(self, content: &mut Vec<Block>, is_reply_whole: bool) {
        let Self { item, body } = self;
        match text(&item["type"]) {
            "reasoning" => {
                // The summary is kept apart from the item, where secrets can be taken out of it.
                if !body.is_empty() {
                    content.push(Block::Thinking {
                        text: body,
                        signature: None,
                    });
                }
                // A cut reply loses its calls, and reasoning cannot go back without what it led to.
                if is_reply_whole && !text(&item["encrypted_content"]).is_empty() {
                    let mut data = pick(&item, &["type", "id", "encrypted_content"]);
                    data["summary"] = json!([]);
                    content.push(Block::Opaque { data });
                }
            }
            "message" => {
                let data = pick(&item, &["type", "id", "phase"]);
                content.push(Block::Opaque { data });
                content.push(Block::Text { text: body });
            }
            "function_call" => {
                let id = text(&item["call_id"]);
                let mut call = ToolCall::new(id, text(&item["name"]), parse_input(body));
                call.extra = Some(pick(&item, &["id"]));
                content.push(Block::ToolCall(call));
            }
            _ => {}
        }
    }
}

/// Returns an object with those of the named fields that `item` has.
fn pick(item: &Value, names: &[&str]) -> Value {
    let mut picked = Map::new();
    for &name in names {
        if !item[name].is_null() {
            picked.insert(name.into(), item[name].clone());
        }
    }
    picked.into()
}
