//! The conversation as a list of messages.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::{Block, Message, Request};

use super::dialect::Demands;
use crate::wire::{self, Content};
use crate::{gemini, history};

pub fn of(request: &Request, demands: Demands) -> Vec<Entry<'_>> {
    let mut entries = Vec::from_iter((!request.system.is_empty()).then(|| Entry::System {
        content: &request.system,
    }));
    let mut same_model = false;
    for (message, images) in history::with_gathered_images(request) {
        match message {
            Message::User { text, .. } => {
                add_user(&mut entries, Content::Text(text.into()), demands)
            }
            Message::ToolResult {
                call_id, content, ..
            } => entries.push(Entry::Tool {
                tool_call_id: id(call_id, same_model, demands),
                content: wire::output(content),
            }),
            Message::Assistant { model, content, .. } => {
                same_model = *model == request.model;
                let entry = assistant(content, same_model, demands);
                if entry.content.is_some() || !entry.tool_calls.is_empty() {
                    entries.push(Entry::Assistant(entry));
                }
            }
            _ => {}
        }
        if !images.is_empty() {
            let images = images
                .iter()
                .map(|it| json!({ "type": "image_url", "image_url": { "url": it.data_url() } }));
            add_user(
                &mut entries,
                Content::new(wire::IMAGES_FOLLOW, "text", images),
                demands,
            );
        }
    }
    entries
}

/// Many chat templates insist that roles alternate.
fn add_user<'a>(entries: &mut Vec<Entry<'a>>, content: Content<'a>, demands: Demands) {
    match (entries.last_mut(), content) {
        (Some(Entry::User { content }), Content::Text(text)) => match content {
            Content::Text(earlier) => earlier.to_mut().extend(["\n\n", &text]),
            Content::Parts(parts) => parts.push(json!({ "type": "text", "text": text })),
        },
        (last, content) => {
            if demands.mistral && matches!(last, Some(Entry::Tool { .. })) {
                entries.push(Entry::Assistant(Assistant {
                    content: Some("Noted.".into()),
                    ..Assistant::default()
                }));
            }
            entries.push(Entry::User { content });
        }
    }
}

fn assistant(blocks: &[Block], same_model: bool, demands: Demands) -> Assistant<'_> {
    static UNSIGNED: LazyLock<Value> =
        LazyLock::new(|| json!({ "google": { "thought_signature": gemini::UNSIGNED } }));
    let mut entry = Assistant {
        content: Some(Block::text_of(blocks)).filter(|text| !text.trim().is_empty()),
        // Moonshot takes an empty one for none.
        reasoning_content: demands.reasoning.then_some(" "),
        ..Assistant::default()
    };
    for block in blocks {
        match block {
            Block::Thinking { text, .. } if same_model => entry.reasoning_content = Some(text),
            Block::Opaque { data } if same_model => {
                entry.reasoning_details = data.get("reasoning_details")
            }
            Block::ToolCall(call) => entry.tool_calls.push(Call {
                id: id(&call.id, same_model, demands),
                function: Function {
                    name: &call.name,
                    arguments: wire::replayable(&call.input).to_string(),
                },
                extra_content: call.extra.as_ref().filter(|_| same_model),
            }),
            _ => {}
        }
    }
    if let Some(first) = entry.tool_calls.first_mut().filter(|_| demands.signatures) {
        first.extra_content.get_or_insert(&UNSIGNED);
    }
    entry
}

/// A model's own ids stay as they are, because some have a meaning to it.
fn id(id: &str, same_model: bool, demands: Demands) -> Cow<'_, str> {
    let suits_mistral = id.len() == 9 && id.bytes().all(|it| it.is_ascii_alphanumeric());
    match same_model {
        _ if demands.mistral && !suits_mistral => wire::digest(&[id], 9).into(),
        true => id.into(),
        false => wire::portable_id(id),
    }
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Entry<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Content<'a>,
    },
    Assistant(Assistant<'a>),
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
    },
}

#[derive(Default, Serialize)]
pub struct Assistant<'a> {
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}
