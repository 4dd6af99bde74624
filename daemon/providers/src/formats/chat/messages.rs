//! Writes the conversation as the list of messages of Chat Completions.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::protocol::Image;
use wstack_api::{Block, Message, Request};

use crate::digest::digest;
use crate::formats::chat::dialect::Requirements;
use crate::wire::body::{
    Content, IMAGES_FOLLOW, portable_id, replayable_input, result_text, with_gathered_images,
};
use crate::wire::thought_signature;

/// The `extra_content` of a call that needs a thought signature and has none.
static UNSIGNED: LazyLock<Value> =
    LazyLock::new(|| json!({ "google": { "thought_signature": thought_signature::PLACEHOLDER } }));

/// One entry of a request's `messages`.
#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Entry<'a> {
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

/// One reply of the model.
#[derive(Default, Serialize)]
pub(super) struct Assistant<'a> {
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

/// Returns the entries for a request's system prompt and messages.
pub(super) fn entries(request: &Request, requirements: Requirements) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    if !request.system.is_empty() {
        entries.push(Entry::System {
            content: &request.system,
        });
    }
    // Whether the latest reply came from the model that this request is for.
    let mut is_same_model = false;
    for (message, images) in with_gathered_images(request) {
        match message {
            Message::User { text, .. } => {
                add_user(&mut entries, Content::Text(text.into()), requirements);
            }
            Message::ToolResult {
                call_id, content, ..
            } => entries.push(Entry::Tool {
                tool_call_id: wire_id(call_id, is_same_model, requirements),
                content: result_text(content),
            }),
            Message::Assistant { model, content, .. } => {
                is_same_model = *model == request.model;
                let entry = assistant(content, is_same_model, requirements);
                if entry.content.is_some() || !entry.tool_calls.is_empty() {
                    entries.push(Entry::Assistant(entry));
                }
            }
            _ => {}
        }
        if !images.is_empty() {
            let images = images.into_iter().map(image_part).collect();
            let content = Content::new(IMAGES_FOLLOW, "text", images);
            add_user(&mut entries, content, requirements);
        }
    }
    entries
}

/// Adds what the user says. A text is joined to the user's last entry, because many chat templates
/// insist that roles alternate.
fn add_user<'a>(entries: &mut Vec<Entry<'a>>, content: Content<'a>, requirements: Requirements) {
    if let Content::Text(text) = &content
        && let Some(Entry::User { content: earlier }) = entries.last_mut()
    {
        match earlier {
            Content::Text(earlier) => earlier.to_mut().extend(["\n\n", text]),
            Content::Parts(parts) => parts.push(json!({ "type": "text", "text": text })),
        }
        return;
    }
    if requirements.mistral_rules && matches!(entries.last(), Some(Entry::Tool { .. })) {
        entries.push(Entry::Assistant(Assistant {
            content: Some("Noted.".into()),
            ..Assistant::default()
        }));
    }
    entries.push(Entry::User { content });
}

/// Converts one reply. Reasoning goes back only to the model that wrote it.
fn assistant(blocks: &[Block], is_same_model: bool, requirements: Requirements) -> Assistant<'_> {
    let text = Block::text_of(blocks);
    let mut entry = Assistant {
        content: (!text.trim().is_empty()).then_some(text),
        // Moonshot takes an empty string for a missing one.
        reasoning_content: requirements.reasoning_content.then_some(" "),
        ..Assistant::default()
    };
    for block in blocks {
        match block {
            Block::Thinking { text, .. } if is_same_model => entry.reasoning_content = Some(text),
            Block::Opaque { data } if is_same_model => {
                entry.reasoning_details = data.get("reasoning_details");
            }
            Block::ToolCall(call) => entry.tool_calls.push(Call {
                id: wire_id(&call.id, is_same_model, requirements),
                function: Function {
                    name: &call.name,
                    arguments: replayable_input(&call.input).to_string(),
                },
                extra_content: call.extra.as_ref().filter(|_| is_same_model),
            }),
            _ => {}
        }
    }
    if requirements.thought_signatures
        && let Some(first) = entry.tool_calls.first_mut()
    {
        first.extra_content.get_or_insert(&UNSIGNED);
    }
    entry
}

/// Returns the id to send for a call. A model's own ids stay as they are, because some have a
/// meaning to it.
fn wire_id(id: &str, is_same_model: bool, requirements: Requirements) -> Cow<'_, str> {
    let suits_mistral = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if requirements.mistral_rules && !suits_mistral {
        digest(&[id], 9).into()
    } else if is_same_model {
        id.into()
    } else {
        portable_id(id)
    }
}

fn image_part(image: &Image) -> Value {
    json!({ "type": "image_url", "image_url": { "url": image.data_url() } })
}
