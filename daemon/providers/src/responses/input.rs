//! The conversation as a list of items.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::{Block, Message, Request};

use crate::wire;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Item<'a> {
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
        output: wire::Content<'a>,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
    /// A message as the server sent it, which is the only form that takes an id.
    #[serde(untagged)]
    Output(Value),
}

pub fn of(request: &Request) -> Vec<Item<'_>> {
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
                let images = (images.iter())
                    .map(|it| json!({ "type": "input_image", "image_url": it.data_url(), "detail": "auto" }));
                items.push(Item::FunctionCallOutput {
                    call_id: wire::portable_id(call_id),
                    output: wire::Content::new(wire::output(content), "input_text", images),
                });
            }
            Message::Assistant { model, content, .. } => {
                items.extend(reply(content, *model == request.model))
            }
            _ => {}
        }
    }
    items
}

/// The server pairs reasoning with the next item by their ids, and rejects either one without the
/// other.
fn reply(blocks: &[Block], same_model: bool) -> Vec<Item<'_>> {
    let (mut items, mut heading, mut has_reasoned) = (Vec::new(), &Value::Null, false);
    for block in blocks {
        match block {
            Block::Opaque { data } if same_model && data["type"] == "reasoning" => {
                items.push(Item::Reasoning(data));
                has_reasoned = true;
            }
            Block::Opaque { data } if same_model && data["type"] == "message" => heading = data,
            Block::Text { text } => {
                let heading = std::mem::replace(&mut heading, &Value::Null);
                if has_reasoned && heading["id"].is_string() {
                    let mut message = heading.clone();
                    (message["role"], message["status"]) = ("assistant".into(), "completed".into());
                    message["content"] =
                        json!([{ "type": "output_text", "text": text, "annotations": [] }]);
                    items.push(Item::Output(message));
                } else if !text.trim().is_empty() {
                    items.push(Item::Message {
                        role: "assistant",
                        content: text,
                        phase: heading["phase"].as_str(),
                    });
                }
            }
            Block::ToolCall(call) => items.push(Item::FunctionCall {
                id: call
                    .extra
                    .as_ref()
                    .filter(|_| has_reasoned)
                    .and_then(|extra| extra["id"].as_str()),
                call_id: wire::portable_id(&call.id),
                name: &call.name,
                arguments: wire::replayable(&call.input).to_string(),
            }),
            _ => {}
        }
    }
    while items
        .pop_if(|last| matches!(last, Item::Reasoning(_)))
        .is_some()
    {}
    items
}
