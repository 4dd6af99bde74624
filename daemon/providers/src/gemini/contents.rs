//! The conversation as a list of contents.

use serde::Serialize;
use serde_json::Value;
use wstack_api::{Block, Message, Request, ToolCall};

use super::{SIGNATURE, UNSIGNED};
use crate::wire::{self, count};

#[derive(Serialize)]
pub struct Content<'a> {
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

pub fn of(request: &Request, needs_signatures: bool) -> Vec<Content<'_>> {
    let mut contents: Vec<Content<'_>> = Vec::new();
    let (mut last_reply, mut same_model): (&[Block], _) = (&[], false);
    for (message, images) in crate::history::with_gathered_images(request) {
        let (role, parts) = match message {
            Message::User { text, .. } => ("user", vec![Data::Text(text).signed(None)]),
            Message::Assistant { model, content, .. } => {
                (last_reply, same_model) = (content, *model == request.model);
                ("model", reply(content, same_model, needs_signatures))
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
                let content = wire::output(content);
                let response = if *is_error {
                    Outcome::Error(content)
                } else {
                    Outcome::Output(content)
                };
                let id = kept(call, "id", same_model);
                (
                    "user",
                    vec![
                        Data::FunctionResponse {
                            id,
                            name: &call.name,
                            response,
                        }
                        .signed(None),
                    ],
                )
            }
            _ => continue,
        };
        // The results of one reply's calls make one content, with nothing else in it.
        let are_results = |parts: &[Part<'_>]| {
            matches!(
                parts,
                [
                    Part {
                        data: Data::FunctionResponse { .. },
                        ..
                    },
                    ..
                ]
            )
        };
        match contents.last_mut() {
            _ if parts.is_empty() => {}
            Some(last) if last.role == role && are_results(&last.parts) == are_results(&parts) => {
                last.parts.extend(parts)
            }
            _ => contents.push(Content { role, parts }),
        }
        if !images.is_empty() {
            let images = images.iter().map(|it| Data::Inline {
                mime_type: &it.media_type,
                data: &it.data,
            });
            let parts = [Data::Text(wire::IMAGES_FOLLOW)].into_iter().chain(images);
            contents.push(Content {
                role: "user",
                parts: parts.map(|it| it.signed(None)).collect(),
            });
        }
    }
    contents
}

fn reply(blocks: &[Block], same_model: bool, needs_signatures: bool) -> Vec<Part<'_>> {
    let (mut parts, mut marks, mut stand_in) =
        (Vec::new(), Vec::new(), needs_signatures.then_some(UNSIGNED));
    for block in blocks {
        match block {
            Block::Thinking {
                text,
                signature: Some(signature),
            } if same_model => {
                parts.push(Part {
                    thought: true,
                    ..Data::Text(text).signed(Some(signature))
                });
            }
            Block::Opaque { data } if same_model && data[SIGNATURE].is_string() => marks.push(data),
            Block::Text { text } => parts.extend(text_parts(text, &std::mem::take(&mut marks))),
            Block::ToolCall(call) => {
                // Of parallel calls, only the first is signed.
                let signature = kept(call, SIGNATURE, same_model).or(stand_in);
                let (id, args) = (kept(call, "id", same_model), wire::replayable(&call.input));
                parts.push(
                    Data::FunctionCall {
                        id,
                        name: &call.name,
                        args,
                    }
                    .signed(signature),
                );
                stand_in = None;
            }
            _ => {}
        }
    }
    parts
}

/// Cuts the text so that each signature is on the piece that it came with. Redaction may have moved
/// the places.
fn text_parts<'a>(text: &'a str, marks: &[&'a Value]) -> Vec<Part<'a>> {
    let unsigned = |piece: &'a str| {
        (!piece.is_empty() && !text.trim().is_empty()).then(|| Data::Text(piece).signed(None))
    };
    let (mut parts, mut done) = (Vec::new(), 0);
    for mark in marks {
        let place = |name: &str, least: usize| {
            text.floor_char_boundary(count(&mark[name]) as usize)
                .max(least)
        };
        let start = place("start", done);
        parts.extend(unsigned(&text[done..start]));
        done = place("end", start);
        parts.push(Data::Text(&text[start..done]).signed(mark[SIGNATURE].as_str()));
    }
    parts.extend(unsigned(&text[done..]));
    parts
}

fn kept<'a>(call: &'a ToolCall, name: &str, same_model: bool) -> Option<&'a str> {
    call.extra.as_ref().filter(|_| same_model)?[name].as_str()
}

impl<'a> Data<'a> {
    fn signed(self, thought_signature: Option<&'a str>) -> Part<'a> {
        Part {
            data: self,
            thought: false,
            thought_signature,
        }
    }
}
