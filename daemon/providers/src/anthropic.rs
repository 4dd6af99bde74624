//! Anthropic's Messages API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::protocol::Image;
use wstack_api::{
    Block, Delta, Error, Message, Reply, Request, Result, StopReason, Stream, ToolCall,
};

use crate::http::{Endpoint, Flow};
use crate::remote::Remote;
use crate::wire::{self, text};
use crate::{Effort, ReasoningMode, Runtime, Ttl};

pub(crate) async fn complete(
    remote: &Remote,
    request: &Request,
    stream: Stream<'_>,
) -> Result<Reply> {
    let (endpoint, reply) = (&remote.endpoint, Reply::new(request, Vec::new()));
    let mut reader = Reader {
        endpoint,
        stream,
        reply,
        blocks: BTreeMap::new(),
    };
    match remote
        .post("v1/messages", body(request, &remote.runtime)?, |data| {
            reader.event(data)
        })
        .await?
    {
        Flow::Done => Ok(reader.finish()),
        Flow::More => Err(endpoint.cut_off()),
    }
}

fn body(request: &Request, runtime: &Runtime) -> Result<Vec<u8>> {
    let cache = match runtime.cache.ttl {
        Ttl::FiveMinutes => json!({ "type": "ephemeral" }),
        Ttl::OneHour => json!({ "type": "ephemeral", "ttl": "1h" }),
    };
    let tools: Vec<_> = (request.tools.iter())
        .map(|it| json!({ "name": it.name, "description": it.description, "input_schema": it.input_schema }))
        .collect();
    let system = json!([{ "type": "text", "text": request.system, "cache_control": cache }]);
    let max_tokens = runtime.max_output_tokens.map_or(32_000, u32::from);
    let mut fields = json!({
        "model": request.model_id(),
        "max_tokens": max_tokens,
        "stream": true,
        "tools": Some(tools).filter(|tools| !tools.is_empty()),
        "system": (!request.system.is_empty()).then_some(system),
    });
    let turns = turns(request, &cache);
    add_thinking(&mut fields, request.model_id(), runtime, max_tokens);
    if fields["thinking"]["type"] == "enabled" && !began_with_thinking(&turns) {
        fields["thinking"] = Value::Null;
    }
    wire::encode(fields, &runtime.parameters, ("messages", turns))
}

/// From Claude 4.6 on a model decides how long to think; earlier ones need a budget.
fn add_thinking(fields: &mut Value, model: &str, runtime: &Runtime, max_tokens: u32) {
    let needs_budget = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025"]
        .iter()
        .any(|old| model.contains(old));
    let (mode, effort) = (runtime.reasoning.mode, runtime.reasoning.effort);
    if model.starts_with("claude-") && !needs_budget {
        fields["thinking"] =
            json!((mode != ReasoningMode::Off).then(|| json!({ "type": "adaptive" })));
        fields["output_config"] = json!(effort.map(|effort| json!({ "effort": effort })));
    } else if mode == ReasoningMode::On || mode == ReasoningMode::Auto && effort.is_some() {
        let budget: u32 = match effort {
            Some(Effort::Low) => 2048,
            None | Some(Effort::Medium) => 8192,
            Some(_) => 24_000,
        };
        fields["thinking"] =
            json!({ "type": "enabled", "budget_tokens": budget.min(max_tokens / 4 * 3).max(1024) });
    }
}

/// With a budget, thinking cannot start in the middle of a run of calls, such as one that another
/// model began.
fn began_with_thinking(turns: &[Turn<'_>]) -> bool {
    let is_prompt =
        |turn: &Turn<'_>| turn.role == "user" && matches!(turn.content[0].part, Part::Text { .. });
    let first_reply = turns
        .iter()
        .rev()
        .take_while(|turn| !is_prompt(turn))
        .last();
    first_reply.is_none_or(|turn| {
        matches!(
            turn.content[0].part,
            Part::Thinking { .. } | Part::Opaque(_)
        )
    })
}

#[derive(Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    part: Part<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<&'a Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: &'a str,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: wire::Content<'a>,
        is_error: bool,
    },
    #[serde(untagged)]
    Opaque(&'a Value),
}

fn image_part(image: &Image) -> Value {
    json!({ "type": "image", "source": { "type": "base64", "media_type": image.media_type, "data": image.data } })
}

fn turns<'a>(request: &'a Request, cache: &'a Value) -> Vec<Turn<'a>> {
    let mut turns: Vec<Turn<'a>> = Vec::new();
    for message in &request.messages {
        let (role, parts) = match &**message {
            Message::User { text, .. } => ("user", vec![Part::Text { text }]),
            Message::ToolResult {
                call_id,
                content,
                is_error,
                images,
                ..
            } => {
                let content = wire::Content::new(
                    wire::output(content),
                    "text",
                    images.iter().map(image_part),
                );
                (
                    "user",
                    vec![Part::ToolResult {
                        tool_use_id: wire::portable_id(call_id),
                        content,
                        is_error: *is_error,
                    }],
                )
            }
            Message::Assistant { model, content, .. } => (
                "assistant",
                content
                    .iter()
                    .filter_map(|block| part(block, *model == request.model))
                    .collect(),
            ),
            _ => continue,
        };
        let parts = parts.into_iter().map(|part| Marked {
            part,
            cache_control: None,
        });
        match turns.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(parts),
            None if parts.len() == 0 => {}
            None => turns.push(Turn {
                role,
                content: parts.collect(),
            }),
        }
    }
    // The earlier mark is where the last request ended: a lookup only reaches 20 blocks back.
    let ends = turns
        .iter_mut()
        .rev()
        .filter(|turn| turn.role == "user")
        .take(2);
    ends.filter_map(|turn| turn.content.last_mut())
        .for_each(|end| end.cache_control = Some(cache));
    turns
}

fn part(block: &Block, same_model: bool) -> Option<Part<'_>> {
    match block {
        Block::Text { text } if !text.trim().is_empty() => Some(Part::Text { text }),
        Block::Thinking {
            text,
            signature: Some(signature),
        } if same_model => Some(Part::Thinking {
            thinking: text,
            signature,
        }),
        Block::Opaque { data } if same_model && data["type"] == "redacted_thinking" => {
            Some(Part::Opaque(data))
        }
        Block::ToolCall(call) => Some(Part::ToolUse {
            id: wire::portable_id(&call.id),
            name: &call.name,
            input: wire::replayable(&call.input),
        }),
        _ => None,
    }
}

struct Reader<'a> {
    endpoint: &'a Endpoint,
    stream: Stream<'a>,
    reply: Reply,
    blocks: BTreeMap<u64, OpenBlock>,
}

#[derive(Default)]
struct OpenBlock {
    start: Value,
    /// Text, reasoning or a call's input.
    body: String,
    signature: String,
}

impl Reader<'_> {
    fn event(&mut self, data: &str) -> Result<Flow> {
        let mut event = self.endpoint.parse(data)?;
        let index = event["index"].as_u64().unwrap_or_default();
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => {
                self.grow(index, &event["content_block"]);
                self.blocks.entry(index).or_default().start = event["content_block"].take();
            }
            "content_block_delta" => self.grow(index, &event["delta"]),
            "message_delta" => {
                self.count(&event["usage"]);
                self.reply.stop_reason = match text(&event["delta"]["stop_reason"]) {
                    "max_tokens" | "model_context_window_exceeded" => StopReason::OutputLimit,
                    "refusal" => StopReason::Refused,
                    _ => self.reply.stop_reason,
                };
            }
            "message_stop" => return Ok(Flow::Done),
            "error" => return Err(self.failure(&event)),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn grow(&mut self, index: u64, delta: &Value) {
        (self.stream)(Delta::Text(text(&delta["text"])));
        (self.stream)(Delta::Thinking(text(&delta["thinking"])));
        let block = self.blocks.entry(index).or_default();
        block
            .body
            .extend(["text", "thinking", "partial_json"].map(|field| text(&delta[field])));
        block.signature += text(&delta["signature"]);
    }

    /// Counts are totals so far, and cached input is not part of `input_tokens`.
    fn count(&mut self, reported: &Value) {
        let usage = &mut self.reply.usage;
        for (ours, theirs) in [
            (&mut usage.input_tokens, &reported["input_tokens"]),
            (&mut usage.output_tokens, &reported["output_tokens"]),
            (
                &mut usage.cache_read_tokens,
                &reported["cache_read_input_tokens"],
            ),
            (
                &mut usage.cache_write_tokens,
                &reported["cache_creation_input_tokens"],
            ),
            (
                &mut usage.long_cache_write_tokens,
                &reported["cache_creation"]["ephemeral_1h_input_tokens"],
            ),
        ] {
            *ours = theirs.as_u64().unwrap_or_default().max(*ours);
        }
        if reported.is_object() {
            (self.stream)(Delta::Usage(*usage));
        }
    }

    fn failure(&self, event: &Value) -> Error {
        let status = match text(&event["error"]["type"]) {
            "invalid_request_error" => 400,
            "authentication_error" => 401,
            "billing_error" => 402,
            "permission_error" => 403,
            "not_found_error" => 404,
            "request_too_large" => 413,
            "rate_limit_error" => 429,
            "overloaded_error" => 529,
            _ => 500,
        };
        self.endpoint.failure(status, event)
    }

    fn finish(mut self) -> Reply {
        let blocks = self.blocks.into_values().filter_map(
            |OpenBlock {
                 start,
                 body,
                 signature,
             }| {
                match text(&start["type"]) {
                    "text" => Some(Block::Text { text: body }),
                    "thinking" => Some(Block::Thinking {
                        text: body,
                        signature: Some(signature).filter(|it| !it.is_empty()),
                    }),
                    "redacted_thinking" => Some(Block::Opaque { data: start }),
                    "tool_use" => {
                        let input = if body.is_empty() {
                            wire::replayable(&start["input"]).clone()
                        } else {
                            wire::parse_input(body)
                        };
                        Some(Block::ToolCall(ToolCall::new(
                            text(&start["id"]),
                            text(&start["name"]),
                            input,
                        )))
                    }
                    _ => None,
                }
            },
        );
        self.reply.content = blocks.collect();
        self.reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":2}}}
            {"type":"content_block_start","index":0,"content_block":{"type":"text","text":"é"}}
            {"type":"content_block_delta","index":0,"delta":{"text":"!"}}
            {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"c","name":"ls"}}
            {"type":"content_block_delta","index":1,"delta":{"partial_json":"{\"a\":1}"}}
            {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":3}}
            {"type":"message_stop"}"#;
        trial::check(events, |endpoint, events, stream| {
            let mut reader = Reader {
                endpoint,
                stream,
                reply: Reply::default(),
                blocks: BTreeMap::new(),
            };
            let flow = trial::feed(events, |data| reader.event(data))?;
            (flow == Flow::Done)
                .then(|| reader.finish())
                .ok_or_else(|| endpoint.cut_off())
        });
    }
}
