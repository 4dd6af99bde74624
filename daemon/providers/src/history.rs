//! Plainer forms of a conversation, for requests that cannot carry all of it.

use std::sync::Arc;

use wstack_api::protocol::Image;
use wstack_api::{Block, Message, Request};

use crate::wire;

/// A damaged journal can lose the first prompt, and Gemini and others insist that the user begins.
/// `None` if the request can go as it is.
pub(crate) fn with_opening(request: &Request) -> Option<Request> {
    matches!(**request.messages.first()?, Message::Assistant { .. }).then(|| {
        let mut request = request.clone();
        request.messages.insert(
            0,
            Arc::new(Message::user(
                "[The start of this conversation is missing.]",
            )),
        );
        request
    })
}

/// Some servers reject calls in a request that declares no tools, and some models answer them with
/// more calls. `None` if the request can go as it is.
pub(crate) fn calls_in_words(request: &Request) -> Option<Request> {
    let has_calls = || {
        request
            .messages
            .iter()
            .any(|it| matches!(**it, Message::ToolResult { .. }))
    };
    let words = |block: &Block| match block {
        Block::Text { text } => Some(text.clone()),
        Block::ToolCall(call) => Some(format!("[Called {} with {}]", call.name, call.input)),
        _ => None,
    };
    (request.tools.is_empty() && has_calls()).then(|| {
        rewritten(request, |message| match message {
            Message::Assistant { model, content, .. } => {
                let text = content
                    .iter()
                    .filter_map(words)
                    .collect::<Vec<_>>()
                    .join("\n");
                Some(Message::assistant(model, vec![Block::Text { text }]))
            }
            Message::ToolResult {
                content, is_error, ..
            } => {
                let outcome = if *is_error { "failed" } else { "returned" };
                Some(Message::user(format!(
                    "[The call {outcome}:]\n{}",
                    wire::output(content)
                )))
            }
            _ => None,
        })
    })
}

/// The conversation as if another model had written it. `None` if one did.
pub(crate) fn without_reasoning(request: &Request) -> Option<Request> {
    let plain = rewritten(request, |message| match message {
        Message::Assistant { model, content, .. } if *model == request.model => {
            Some(Message::assistant("", content.clone()))
        }
        _ => None,
    });
    (plain.messages != request.messages).then_some(plain)
}

/// `None` if the request has no images.
pub(crate) fn without_images(request: &Request) -> Option<Request> {
    let has_images = request.messages.iter().any(|it| !it.images().is_empty());
    has_images.then(|| {
        rewritten(request, |message| {
            message.without_images("this model does not take it")
        })
    })
}

/// Each message, and with the last result of a reply's calls, the images of them all.
pub(crate) fn with_gathered_images(
    request: &Request,
) -> impl Iterator<Item = (&Message, Vec<&Image>)> {
    let is_result = |message: &Arc<Message>| matches!(**message, Message::ToolResult { .. });
    request
        .messages
        .chunk_by(move |a, b| is_result(a) && is_result(b))
        .flat_map(|run| {
            run.iter().enumerate().map(move |(at, message)| {
                let gathered = if at + 1 == run.len() { run } else { &[] };
                (
                    &**message,
                    gathered.iter().flat_map(|it| it.images()).collect(),
                )
            })
        })
}

fn rewritten(request: &Request, replace: impl Fn(&Message) -> Option<Message>) -> Request {
    let mut request = request.clone();
    for message in &mut request.messages {
        if let Some(other) = replace(message) {
            *message = Arc::new(other);
        }
    }
    request
}
