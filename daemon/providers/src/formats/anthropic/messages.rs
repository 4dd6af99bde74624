//! Writes the conversation as Anthropic's alternating turns.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::protocol::Image;
use wstack_api::{Block, Message, Request};

use crate::wire::body::{Content, portable_id, replayable_input, result_text};

/// All that one side says before the other speaks. It is never empty.
#[derive(Serialize)]
pub(super) struct Turn<'a> {
    role: &'static str,
    content: Vec<MarkedPart<'a>>,
}

/// A part, and the mark that ends a cached prefix there.
#[derive(Serialize)]
struct MarkedPart<'a> {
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
        content: Content<'a>,
        is_error: bool,
    },
    #[serde(untagged)]
    Opaque(&'a Value),
}

/// Returns a request's turns, with `cache` as the mark on the ends of the user's last two.
pub(super) fn turns<'a>(request: &'a Request, cache: &'a Value) -> Vec<Turn<'a>> {
    let mut turns = Vec::new();
    for message in &request.messages {
        match &**message {
            Message::User { text, .. } => append(&mut turns, "user", Part::Text { text }),
            Message::ToolResult {
                call_id,
                content,
                is_error,
                images,
                ..
            } => {
                let images = images.iter().map(image_part).collect();
                let result = Part::ToolResult {
                    tool_use_id: portable_id(call_id),
                    content: Content::new(result_text(content), "text", images),
                    is_error: *is_error,
                };
                append(&mut turns, "user", result);
            }
            Message::Assistant { model, content, .. } => {
                for block in content {
                    if let Some(part) = reply_part(block, *model == request.model) {
                        append(&mut turns, "assistant", part);
                    }
                }
            }
            _ => {}
        }
    }
    // The earlier mark is where the last request ended: a lookup only reaches 20 blocks back.
    let user_turns = turns.iter_mut().rev().filter(|turn| turn.role == "user");
    for turn in user_turns.take(2) {
        if let Some(last) = turn.content.last_mut() {
            last.cache_control = Some(cache);
        }
    }
    turns
}

/// Whether the first reply to the last prompt began with thinking, or is still to come.
///
/// With a budget, thinking cannot start in the middle of a run of calls, such as one that another
/// model began.
pub(super) fn began_with_thinking(turns: &[Turn<'_>]) -> bool {
    let is_prompt =
        |turn: &Turn<'_>| turn.role == "user" && matches!(turn.content[0].part, Part::Text { .. });
    let since_prompt = turns.iter().rev().take_while(|turn| !is_prompt(turn));
    let Some(first_reply) = since_prompt.last() else {
        return true;
    };
    let first_part = &first_reply.content[0].part;
    matches!(first_part, Part::Thinking { .. } | Part::Opaque(_))
}

/// Adds a part to the last turn if that is `role`'s, and otherwise starts a turn with it.
fn append<'a>(turns: &mut Vec<Turn<'a>>, role: &'static str, part: Part<'a>) {
    let part = MarkedPart {
        part,
        cache_control: None,
    };
    match turns.last_mut() {
        Some(last) if last.role == role => last.content.push(part),
        _ => turns.push(Turn {
            role,
            content: vec![part],
        }),
    }
}

/// Converts one block of a reply. Reasoning goes back only to the model that wrote it.
fn reply_part(block: &Block, is_same_model: bool) -> Option<Part<'_>> {
    match block {
        Block::Text { text } if !text.trim().is_empty() => Some(Part::Text { text }),
        Block::Thinking {
            text,
            signature: Some(signature),
        } if is_same_model => Some(Part::Thinking {
            thinking: text,
            signature,
        }),
        Block::Opaque { data } if is_same_model && data["type"] == "redacted_thinking" => {
            Some(Part::Opaque(data))
        }
        Block::ToolCall(call) => Some(Part::ToolUse {
            id: portable_id(&call.id),
            name: &call.name,
            input: replayable_input(&call.input),
        }),
        _ => None,
    }
}

fn image_part(image: &Image) -> Value {
    json!({
        "type": "image",
        "source": { "type": "base64", "media_type": image.media_type, "data": image.data },
    })
}
