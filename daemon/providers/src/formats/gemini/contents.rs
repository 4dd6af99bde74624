//! Writes the conversation as Gemini's list of contents.

use serde::Serialize;
use serde_json::Value;
use wstack_api::protocol::Image;
use wstack_api::{Block, Message, Request, ToolCall};

use crate::json::count;
use crate::wire::body::{IMAGES_FOLLOW, replayable_input, result_text, with_gathered_images};
use crate::wire::thought_signature::{FIELD as SIGNATURE, PLACEHOLDER};

/// One entry of a request's `contents`.
#[derive(Serialize)]
pub(super) struct Content<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

impl<'a> Part<'a> {
    fn new(data: Data<'a>) -> Self {
        Self::signed(data, None)
    }

    fn signed(data: Data<'a>, thought_signature: Option<&'a str>) -> Self {
        Self {
            data,
            thought: false,
            thought_signature,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Data<'a> {
    Text(&'a str),
    #[serde(rename = "inlineData", rename_all = "camelCase")]
    Inline {
        mime_type: &'a str,
        data: &'a str,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        args: &'a Value,
    },
    FunctionResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        response: Outcome<'a>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

/// Returns the contents for a request's messages.
pub(super) fn contents(request: &Request, needs_signatures: bool) -> Vec<Content<'_>> {
    let mut contents = Vec::new();
    let mut last_reply: &[Block] = &[];
    // Whether that reply came from the model that this request is for.
    let mut is_same_model = false;
    for (message, images) in with_gathered_images(request) {
        match message {
            Message::User { text, .. } => {
                append(&mut contents, "user", vec![Part::new(Data::Text(text))]);
            }
            Message::Assistant { model, content, .. } => {
                last_reply = content;
                is_same_model = *model == request.model;
                let parts = reply_parts(content, is_same_model, needs_signatures);
                append(&mut contents, "model", parts);
            }
            Message::ToolResult {
                call_id,
                content,
                is_error,
                ..
            } => {
                let mut calls = last_reply.iter().filter_map(Block::as_call);
                let Some(call) = calls.find(|call| call.id == *call_id) else {
                    continue;
                };
                let response = if *is_error {
                    Outcome::Error(result_text(content))
                } else {
                    Outcome::Output(result_text(content))
                };
                let result = Data::FunctionResponse {
                    id: own_field(call, "id", is_same_model),
                    name: &call.name,
                    response,
                };
                append(&mut contents, "user", vec![Part::new(result)]);
            }
            _ => continue,
        }
        if !images.is_empty() {
            contents.push(image_content(&images));
        }
    }
    contents
}

/// Adds parts to the last content if they can go with it, and otherwise starts a content. The
/// results of one reply's calls make one content, with nothing else in it.
fn append<'a>(contents: &mut Vec<Content<'a>>, role: &'static str, parts: Vec<Part<'a>>) {
    if parts.is_empty() {
        return;
    }
    match contents.last_mut() {
        Some(last) if last.role == role && are_results(&last.parts) == are_results(&parts) => {
            last.parts.extend(parts);
        }
        _ => contents.push(Content { role, parts }),
    }
}

fn are_results(parts: &[Part<'_>]) -> bool {
    parts
        .first()
        .is_some_and(|part| matches!(part.data, Data::FunctionResponse { .. }))
}

fn image_content<'a>(images: &[&'a Image]) -> Content<'a> {
    let mut parts = vec![Part::new(Data::Text(IMAGES_FOLLOW))];
    for image in images {
        parts.push(Part::new(Data::Inline {
            mime_type: &image.media_type,
            data: &image.data,
        }));
    }
    Content {
        role: "user",
        parts,
    }
}

/// Converts one reply. Signatures go back only to the model that wrote them.
fn reply_parts(blocks: &[Block], is_same_model: bool, needs_signatures: bool) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    // The signatures on the text that comes next.
    let mut marks = Vec::new();
    let mut placeholder = needs_signatures.then_some(PLACEHOLDER);
    for block in blocks {
        match block {
            Block::Thinking {
                text,
                signature: Some(signature),
            } if is_same_model => parts.push(Part {
                data: Data::Text(text),
                thought: true,
                thought_signature: Some(signature),
            }),
            Block::Opaque { data } if is_same_model && data[SIGNATURE].is_string() => {
                marks.push(data);
            }
            Block::Text { text } => {
                parts.extend(text_parts(text, &marks));
                marks.clear();
            }
            Block::ToolCall(call) => {
                // Of parallel calls, only the first is signed.
                let signature = own_field(call, SIGNATURE, is_same_model).or(placeholder.take());
                let data = Data::FunctionCall {
                    id: own_field(call, "id", is_same_model),
                    name: &call.name,
                    args: replayable_input(&call.input),
                };
                parts.push(Part::signed(data, signature));
            }
            _ => {}
        }
    }
    parts
}

/// Cuts a text so that each signature is on the piece that it came with. Redaction may have moved
/// the places that the marks name.
fn text_parts<'a>(text: &'a str, marks: &[&'a Value]) -> Vec<Part<'a>> {
    let is_blank = text.trim().is_empty();
    let unsigned =
        |piece: &'a str| (!piece.is_empty() && !is_blank).then(|| Part::new(Data::Text(piece)));
    let boundary = |offset: &Value| text.floor_char_boundary(count(offset) as usize);
    let mut parts = Vec::new();
    let mut done = 0;
    for mark in marks {
        let start = boundary(&mark["start"]).max(done);
        let end = boundary(&mark["end"]).max(start);
        parts.extend(unsigned(&text[done..start]));
        let signature = mark[SIGNATURE].as_str();
        parts.push(Part::signed(Data::Text(&text[start..end]), signature));
        done = end;
    }
    parts.extend(unsigned(&text[done..]));
    parts
}

/// Returns a field that came with a call, if the model that made the call is the one being asked.
fn own_field<'a>(call: &'a ToolCall, name: &str, is_same_model: bool) -> Option<&'a str> {
    if !is_same_model {
        return None;
    }
    call.extra.as_ref()?[name].as_str()
}
