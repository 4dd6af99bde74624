//! From events to a reply.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use wstack_api::{Block, Delta, Error, Reply, Request, Result, StopReason, Stream, ToolCall};

use crate::http::{Endpoint, Flow};
use crate::refusal::status_within;
use crate::wire::{self, count, items, text};

const BETWEEN_PARTS: &str = "\n\n";

pub struct Reader<'a> {
    endpoint: &'a Endpoint,
    stream: Stream<'a>,
    reply: Reply,
    outputs: BTreeMap<u64, Output>,
    has_spoken: bool,
}

#[derive(Default)]
struct Output {
    item: Value,
    /// Text, reasoning or a call's input, as it was streamed.
    body: String,
}

impl<'a> Reader<'a> {
    pub fn new(endpoint: &'a Endpoint, request: &Request, stream: Stream<'a>) -> Self {
        Self {
            endpoint,
            stream,
            reply: Reply::new(request, Vec::new()),
            outputs: BTreeMap::new(),
            has_spoken: false,
        }
    }

    pub fn event(&mut self, data: &str) -> Result<Flow> {
        if data.trim() == "[DONE]" {
            return Ok(Flow::More);
        }
        let event = self.endpoint.parse(data)?;
        let (index, delta, response) = (
            count(&event["output_index"]),
            text(&event["delta"]),
            &event["response"],
        );
        self.count(&response["usage"]);
        match text(&event["type"]).trim_start_matches("response.") {
            "output_item.added" => {
                let output = self.outputs.entry(index).or_default();
                output.item = event["item"].clone();
                // At this point it may be incomplete.
                output
                    .item
                    .as_object_mut()
                    .and_then(|item| item.remove("encrypted_content"));
            }
            "output_item.done" => self.close(index, &event["item"]),
            "output_text.delta" | "refusal.delta" => self.say(index, delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => self.think(index, delta),
            "reasoning_summary_part.added" if count(&event["summary_index"]) > 0 => {
                self.think(index, BETWEEN_PARTS)
            }
            "function_call_arguments.delta" => self.outputs.entry(index).or_default().body += delta,
            "completed" | "incomplete" => {
                if self.outputs.is_empty() {
                    (0..)
                        .zip(items(&response["output"]))
                        .for_each(|(index, item)| self.close(index, item));
                }
                self.reply.stop_reason = match text(&response["incomplete_details"]["reason"]) {
                    "content_filter" => StopReason::Refused,
                    "" if event["type"] == "response.completed" => StopReason::Finished,
                    _ => StopReason::OutputLimit,
                };
                return Ok(Flow::Done);
            }
            "failed" => return Err(self.failure(&response["error"])),
            _ if event["error"].is_object() => return Err(self.failure(&event["error"])),
            "error" => return Err(self.failure(&event)),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn say(&mut self, index: u64, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let body = &mut self.outputs.entry(index).or_default().body;
        // A reply's messages are shown as one text.
        let gap = if body.is_empty() && self.has_spoken {
            BETWEEN_PARTS
        } else {
            ""
        };
        body.extend([gap, piece]);
        (self.stream)(Delta::Text(&[gap, piece].concat()));
        self.has_spoken = true;
    }

    fn think(&mut self, index: u64, piece: &str) {
        self.outputs.entry(index).or_default().body += piece;
        (self.stream)(Delta::Thinking(piece));
    }

    /// Some servers send an item whole, with no deltas.
    fn close(&mut self, index: u64, item: &Value) {
        let output = self.outputs.entry(index).or_default();
        output.item = item.clone();
        if let Some(arguments) = item
            .get("arguments")
            .filter(|it| !it.is_null() && **it != "")
        {
            output.body = arguments
                .as_str()
                .map_or_else(|| arguments.to_string(), String::from);
        } else if item["type"] == "message" && output.body.is_empty() {
            let parts = items(&item["content"])
                .iter()
                .flat_map(|it| [text(&it["text"]), text(&it["refusal"])]);
            self.say(index, &parts.collect::<String>());
        }
    }

    /// Reasoning is part of `output_tokens`.
    fn count(&mut self, reported: &Value) {
        let Some(input) = reported["input_tokens"].as_u64() else {
            return;
        };
        let [read, written] = ["cached_tokens", "cache_write_tokens"]
            .map(|it| count(&reported["input_tokens_details"][it]));
        self.reply.usage = wire::usage(input, read, written, count(&reported["output_tokens"]));
        (self.stream)(Delta::Usage(self.reply.usage));
    }

    fn failure(&self, error: &Value) -> Error {
        self.endpoint.failure(status_within(error), error)
    }

    pub fn finish(mut self) -> Reply {
        // A cut reply loses its calls, and reasoning cannot go back without what it led to.
        let is_whole = self.reply.stop_reason == StopReason::Finished;
        let content = &mut self.reply.content;
        for Output { item, body } in self.outputs.into_values() {
            match text(&item["type"]) {
                "reasoning" => {
                    // The summary is kept apart from the item, where secrets can be taken out of
                    // it.
                    content.extend((!body.is_empty()).then_some(Block::Thinking {
                        text: body,
                        signature: None,
                    }));
                    if is_whole && !text(&item["encrypted_content"]).is_empty() {
                        let mut data = only(&item, &["type", "id", "encrypted_content"]);
                        data["summary"] = json!([]);
                        content.push(Block::Opaque { data });
                    }
                }
                "message" => {
                    content.push(Block::Opaque {
                        data: only(&item, &["type", "id", "phase"]),
                    });
                    content.push(Block::Text { text: body });
                }
                "function_call" => {
                    let mut call = ToolCall::new(
                        text(&item["call_id"]),
                        text(&item["name"]),
                        wire::parse_input(body),
                    );
                    call.extra = Some(only(&item, &["id"]));
                    content.push(Block::ToolCall(call));
                }
                _ => {}
            }
        }
        self.reply
    }
}

fn only(item: &Value, names: &[&str]) -> Value {
    let present = names.iter().filter(|name| !item[name].is_null());
    present
        .map(|name| ((*name).to_owned(), item[name].clone()))
        .collect::<Map<_, _>>()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"type":"response.output_item.added","output_index":0,"item":{"type":"message","id":"m"}}
            {"type":"response.output_text.delta","output_index":0,"delta":"é!"}
            {"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","name":"ls"}}
            {"type":"response.function_call_arguments.delta","output_index":1,"delta":"{\"a\":1}"}
            {"type":"response.completed","response":{"usage":{"input_tokens":5,"output_tokens":3}}}"#;
        trial::check(events, |endpoint, events, stream| {
            let mut reader = Reader::new(endpoint, &Request::default(), stream);
            let flow = trial::feed(events, |data| reader.event(data))?;
            (flow == Flow::Done)
                .then(|| reader.finish())
                .ok_or_else(|| endpoint.cut_off())
        });
    }
}
