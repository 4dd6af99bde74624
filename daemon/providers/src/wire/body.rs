//! Helpers for writing the body of a request.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use wstack_api::protocol::Image;
use wstack_api::{Error, Message, Request, Result, ToolSpec};

use crate::digest::digest;

/// The text that introduces images in a format whose tool results cannot hold them.
pub(crate) const IMAGES_FOLLOW: &str = "[The images of the tool results above, in their order:]";

/// Writes a JSON object that has `fields`, and then the conversation under `conversation_key`.
///
/// The user's `parameters` replace fields of the same name, and a null removes one. The
/// conversation is written straight from its messages, because it is sent at every step.
pub(crate) fn encode(
    fields: Value,
    parameters: &Map<String, Value>,
    conversation_key: &str,
    conversation: impl Serialize,
) -> Result<Vec<u8>> {
    let Value::Object(mut fields) = fields else {
        return Err(Error::failed("a request must be an object"));
    };
    fields.extend(parameters.clone());
    fields.retain(|name, value| !value.is_null() && name != conversation_key);
    let mut serializer = serde_json::Serializer::new(Vec::new());
    let mut object = serializer.serialize_map(None).map_err(Error::failed)?;
    for (name, value) in &fields {
        object.serialize_entry(name, value).map_err(Error::failed)?;
    }
    object
        .serialize_entry(conversation_key, &conversation)
        .map_err(Error::failed)?;
    object.end().map_err(Error::failed)?;
    Ok(serializer.into_inner())
}

/// Returns the list of a request's tools, each as `declare` writes it, or `None` if it has none.
pub(crate) fn tools(request: &Request, declare: fn(&ToolSpec) -> Value) -> Option<Value> {
    if request.tools.is_empty() {
        return None;
    }
    Some(request.tools.iter().map(|tool| declare(tool)).collect())
}

/// Declares a tool as Chat Completions does. Ollama's own API takes the same form.
pub(crate) fn function_tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "function": {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.input_schema,
        },
    })
}

/// The content of a message. It is a string unless there are images, because some servers take
/// nothing else.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

impl<'a> Content<'a> {
    /// Makes content of a text and the parts for its images. If there are any, the text becomes a
    /// part whose type is `text_type`.
    pub fn new(text: &'a str, text_type: &str, images: Vec<Value>) -> Self {
        if images.is_empty() {
            return Self::Text(text.into());
        }
        let mut parts = vec![json!({ "type": text_type, "text": text })];
        parts.extend(images);
        Self::Parts(parts)
    }
}

/// Returns a call's input in a form that can be sent back. Servers parse it, and reject the whole
/// request if it is not an object.
pub(crate) fn replayable_input(input: &Value) -> &Value {
    static EMPTY: LazyLock<Value> = LazyLock::new(|| Map::new().into());
    if input.is_object() { input } else { &EMPTY }
}

/// Returns the text to send for a tool's result. Some servers reject an empty one.
pub(crate) fn result_text(content: &str) -> &str {
    if content.trim().is_empty() {
        "(no output)"
    } else {
        content
    }
}

/// Returns a call's id in a form that every provider takes. Another provider's id may be too long,
/// or have characters that this one rejects.
pub(crate) fn portable_id(id: &str) -> Cow<'_, str> {
    let is_plain = id
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    if is_plain && (1..=40).contains(&id.len()) {
        id.into()
    } else {
        format!("call_{}", digest(&[id], 24)).into()
    }
}

/// Pairs each message with the images to send after it, for a format whose tool results cannot hold
/// any. The last result of a reply's calls gets the images of them all.
pub(crate) fn with_gathered_images(request: &Request) -> Vec<(&Message, Vec<&Image>)> {
    let is_result = |message: &Arc<Message>| matches!(**message, Message::ToolResult { .. });
    let runs = request
        .messages
        .chunk_by(|first, second| is_result(first) && is_result(second));
    let mut paired = Vec::with_capacity(request.messages.len());
    for run in runs {
        paired.extend(run.iter().map(|message| (&**message, Vec::new())));
        if let Some((_, images)) = paired.last_mut() {
            images.extend(run.iter().flat_map(|message| message.images()));
        }
    }
    paired
}
