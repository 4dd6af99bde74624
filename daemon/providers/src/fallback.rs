//! Simpler forms of a conversation, for a server that would refuse the whole of it.
//!
//! Each function that rewrites a request returns `None` if it would change nothing.

use std::sync::Arc;

use wstack_api::{Block, Error, ErrorKind, Message, Request};

use crate::wire::body::result_text;

/// Puts a user's message before a conversation that begins with a reply. A damaged journal can lose
/// the first prompt, and Gemini and others insist that the user begins.
pub(crate) fn with_opening(request: &Request) -> Option<Request> {
    if !matches!(**request.messages.first()?, Message::Assistant { .. }) {
        return None;
    }
    let opening = Message::user("[The start of this conversation is missing.]");
    let mut request = request.clone();
    request.messages.insert(0, Arc::new(opening));
    Some(request)
}

/// Tells calls and results as text, in a request that declares no tools. Some servers reject calls
/// there, and some models answer them with more calls.
pub(crate) fn with_calls_as_text(request: &Request) -> Option<Request> {
    let is_result = |message: &Arc<Message>| matches!(**message, Message::ToolResult { .. });
    if !request.tools.is_empty() || !request.messages.iter().any(is_result) {
        return None;
    }
    Some(rewrite(request, message_as_text))
}

fn message_as_text(message: &Message) -> Option<Message> {
    match message {
        Message::Assistant { model, content, .. } => {
            let lines: Vec<_> = content.iter().filter_map(block_as_text).collect();
            let text = lines.join("\n");
            Some(Message::assistant(model, vec![Block::Text { text }]))
        }
        Message::ToolResult {
            content, is_error, ..
        } => {
            let outcome = if *is_error { "failed" } else { "returned" };
            let content = result_text(content);
            Some(Message::user(format!("[The call {outcome}:]\n{content}")))
        }
        _ => None,
    }
}

fn block_as_text(block: &Block) -> Option<String> {
    match block {
        Block::Text { text } => Some(text.clone()),
        Block::ToolCall(call) => Some(format!("[Called {} with {}]", call.name, call.input)),
        _ => None,
    }
}

/// Presents the model's replies as another model's, so that their reasoning is not sent.
pub(crate) fn without_reasoning(request: &Request) -> Option<Request> {
    let plain = rewrite(request, |message| match message {
        Message::Assistant { model, content, .. } if *model == request.model => {
            Some(Message::assistant("", content.clone()))
        }
        _ => None,
    });
    (plain.messages != request.messages).then_some(plain)
}

/// Whether a server has refused signed or encrypted reasoning. That is good only for the account
/// that it was made for.
pub(crate) fn rejects_reasoning(error: &Error) -> bool {
    let message = error.message.to_lowercase();
    let signs = [
        "could not be verified",
        "could not be decrypted",
        "thought signature",
        "`signature` in `thinking`",
    ];
    error.status == Some(400) && signs.iter().any(|sign| message.contains(sign))
}

/// Replaces each result's images with a remark.
pub(crate) fn without_images(request: &Request) -> Option<Request> {
    let mut messages = request.messages.iter();
    if messages.all(|message| message.images().is_empty()) {
        return None;
    }
    let why = "this model does not take it";
    Some(rewrite(request, |message| message.without_images(why)))
}

/// Whether a refusal could be about the request's images. Many servers only say that a message has
/// the wrong shape. llama.cpp and Ollama say more, but with status 500.
pub(crate) fn may_reject_images(error: &Error) -> bool {
    let message = error.message.to_lowercase();
    let names_images = ["image", "vision", "multimodal"]
        .iter()
        .any(|word| message.contains(word));
    match error.status {
        Some(400 | 415 | 422) => error.kind != ErrorKind::Overflow,
        Some(404 | 500 | 501) => names_images && !message.contains("overloaded"),
        _ => false,
    }
}

/// Copies a request, and replaces each message for which `replace` returns another.
fn rewrite(request: &Request, replace: impl Fn(&Message) -> Option<Message>) -> Request {
    let mut request = request.clone();
    for message in &mut request.messages {
        if let Some(replacement) = replace(message) {
            *message = Arc::new(replacement);
        }
    }
    request
}
