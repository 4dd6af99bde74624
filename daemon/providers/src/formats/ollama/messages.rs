//! Writes the conversation as Ollama's list of messages.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;
use wstack_api::{Block, Message, Request};

use crate::wire::body::{IMAGES_FOLLOW, replayable_input, result_text, with_gathered_images};

/// One entry of a request's `messages`.
#[derive(Default, Serialize)]
pub(super) struct Entry<'a> {
    role: &'a str,
    content: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<&'a str>,
    /// The images, in Base64.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a Value,
}

/// Returns the entries for a request's system prompt and messages.
pub(super) fn entries(request: &Request) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    if !request.system.is_empty() {
        entries.push(Entry::new("system", &request.system));
    }
    let mut tool_names = HashMap::new();
    for (message, images) in with_gathered_images(request) {
        match message {
            Message::User { text, .. } => add_user(&mut entries, text),
            Message::Assistant { model, content, .. } => {
                let entry = assistant(content, *model == request.model);
                for call in &entry.tool_calls {
                    tool_names.insert(call.id, call.function.name);
                }
                entries.push(entry);
            }
            Message::ToolResult {
                call_id, content, ..
            } => entries.push(Entry {
                tool_name: tool_names.get(call_id.as_str()).copied(),
                tool_call_id: Some(call_id),
                ..Entry::new("tool", result_text(content))
            }),
            _ => {}
        }
        // Many templates show only the images of a user's message.
        if !images.is_empty() {
            let images = images.into_iter().map(|image| &*image.data).collect();
            entries.push(Entry {
                images,
                ..Entry::new("user", IMAGES_FOLLOW)
            });
        }
    }
    entries
}

impl<'a> Entry<'a> {
    fn new(role: &'a str, content: &'a str) -> Self {
        Self {
            role,
            content: content.into(),
            ..Self::default()
        }
    }
}

/// Joins a text to the user's last one, because many templates insist that roles alternate.
fn add_user<'a>(entries: &mut Vec<Entry<'a>>, text: &'a str) {
    match entries.last_mut() {
        Some(last) if last.role == "user" => last.content.to_mut().extend(["\n\n", text]),
        _ => entries.push(Entry::new("user", text)),
    }
}

fn assistant(blocks: &[Block], is_same_model: bool) -> Entry<'_> {
    let mut entry = Entry {
        role: "assistant",
        content: Block::text_of(blocks).into(),
        ..Entry::default()
    };
    for block in blocks {
        match block {
            Block::Thinking { text, .. } if is_same_model => entry.thinking = Some(text),
            Block::ToolCall(call) => {
                let function = Function {
                    name: &call.name,
                    arguments: replayable_input(&call.input),
                };
                entry.tool_calls.push(Call {
                    id: &call.id,
                    function,
                });
            }
            _ => {}
        }
    }
    entry
}
