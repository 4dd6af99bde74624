//! Writes the conversation as the Responses API's list of items.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::protocol::Image;
use wstack_api::{Block, Message, Request};

use crate::wire::body::{Content, portable_id, replayable_input, result_text};

/// One item of a request's `input`.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item<'a> {
    Message {
        role: &'static str,
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a>,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
    /// A message as the server sent it, which is the only form that takes an id.
    #[serde(untagged)]
    Output(Value),
}

/// Returns the items for a request's messages.
pub(super) fn items(request: &Request) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    for message in &request.messages {
        match &**message {
            Message::User { text, .. } => items.push(Item::Message {
                role: "user",
                content: text,
                phase: None,
            }),
            Message::ToolResult {
                call_id,
                content,
                images,
                ..
            } => {
                let images = images.iter().map(image_part).collect();
                items.push(Item::FunctionCallOutput {
                    call_id: portable_id(call_id),
                    output: Content::new(result_text(content), "input_text", images),
                });
            }
            Message::Assistant { model, content, .. } => {
                items.extend(reply_items(content, *model == request.model));
            }
            _ => {}
        }
    }
    items
}

/// Converts one reply. The server pairs reasoning with the next item by their ids, and rejects
/// either one without the other.
fn reply_items(blocks: &[Block], is_same_model: bool) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    // The server's id and phase for the text that comes next.
    let mut next_heading = None;
    let mut has_reasoned = false;
    for block in blocks {
        match block {
            Block::Opaque { data } if is_same_model && data["type"] == "reasoning" => {
                items.push(Item::Reasoning(data));
                has_reasoned = true;
            }
            Block::Opaque { data } if is_same_model && data["type"] == "message" => {
                next_heading = Some(data);
            }
            Block::Text { text } => {
                let heading = next_heading.take().unwrap_or(&Value::Null);
                if has_reasoned && heading["id"].is_string() {
                    items.push(output_message(heading, text));
                } else if !text.trim().is_empty() {
                    items.push(Item::Message {
                        role: "assistant",
                        content: text,
                        phase: heading["phase"].as_str(),
                    });
                }
            }
            Block::ToolCall(call) => {
                let id = match &call.extra {
                    Some(extra) if has_reasoned => extra["id"].as_str(),
                    _ => None,
                };
                items.push(Item::FunctionCall {
                    id,
                    call_id: portable_id(&call.id),
                    name: &call.name,
                    arguments: replayable_input(&call.input).to_string(),
                });
            }
            _ => {}
        }
    }
    while matches!(items.last(), Some(Item::Reasoning(_))) {
        items.pop();
    }
    items
}

fn output_message(heading: &Value, text: &str) -> Item<'static> {
    let mut message = heading.clone();
    message["role"] = json!("assistant");
    message["status"] = json!("completed");
    message["content"] = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
    Item::Output(message)
}

fn image_part(image: &Image) -> Value {
    json!({ "type": "input_image", "image_url": image.data_url(), "detail": "auto" })
}
