//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Calls, Reply, Request, Verdict, is_plain, items, pieces, require, text};

pub fn events(request: &Request, reply: &Reply, number: usize) -> Vec<Value> {
    let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
    if let Some(thinking) = &reply.thinking {
        let deltas = pieces(thinking).map(|it| json!({ "type": "thinking_delta", "thinking": it }));
        let signature = json!({ "type": "signature_delta", "signature": request.sign(thinking) });
        blocks.push((
            json!({ "type": "thinking", "thinking": "" }),
            deltas.chain([signature]).collect(),
        ));
    }
    if !reply.text.is_empty() {
        let deltas = pieces(&reply.text).map(|it| json!({ "type": "text_delta", "text": it }));
        blocks.push((json!({ "type": "text", "text": "" }), deltas.collect()));
    }
    for (index, (name, input)) in reply.calls.iter().enumerate() {
        let deltas =
            pieces(input).map(|it| json!({ "type": "input_json_delta", "partial_json": it }));
        blocks.push((
            json!({ "type": "tool_use", "id": format!("toolu_{number}_{index}"), "name": name, "input": {} }),
            deltas.collect(),
        ));
    }
    let (input, output) = reply.counts();
    let usage = reply
        .usage
        .clone()
        .unwrap_or(json!({ "input_tokens": input, "output_tokens": output.min(1) }));
    let mut events = vec![
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "ping" }),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let reason = [
        (reply.hit_output_limit, "max_tokens"),
        (!reply.calls.is_empty(), "tool_use"),
    ];
    let reason = reason
        .iter()
        .find(|(applies, _)| *applies)
        .map_or("end_turn", |(_, reason)| reason);
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": output } }));
    events.push(json!({ "type": "message_stop" }));
    events
}

pub fn failure(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({ "type": "error", "error": { "type": kind, "message": message } })
}

pub fn validate(request: &Request) -> Verdict {
    let (mut calls, mut role, mut began_with_thinking) = (Calls::default(), "assistant", None);
    for message in request.messages() {
        let (previous, parts) = (
            std::mem::replace(&mut role, text(&message["role"])),
            items(&message["content"]),
        );
        require(
            role != previous,
            "roles must alternate, starting with the user's",
        )?;
        require(!parts.is_empty(), "content must not be empty")?;
        match (role, text(&parts[0]["type"])) {
            ("user", "text") => began_with_thinking = None,
            ("assistant", first) => {
                _ = began_with_thinking.get_or_insert(first.ends_with("thinking"))
            }
            _ => {}
        }
        for part in parts {
            match text(&part["type"]) {
                "tool_result" => calls.answer(&part["tool_use_id"])?,
                "tool_use" => {
                    require(is_plain(text(&part["id"])), "an id must be plain")?;
                    require(request.body["tools"].is_array(), "calls need tools")?;
                    calls.make(&part["id"], &part["input"])?;
                }
                "text" => {
                    require(
                        role == "assistant" || calls.unanswered.is_empty(),
                        "results must come first",
                    )?;
                    require(
                        !text(&part["text"]).trim().is_empty(),
                        "text must not be blank",
                    )?;
                }
                "thinking" => require(
                    part["signature"] == request.sign(text(&part["thinking"])),
                    "thinking must come back as it was signed",
                )?,
                kind => require(
                    kind == "redacted_thinking",
                    "a block must be of a known type",
                )?,
            }
        }
        if role == "user" {
            calls.all_answered()?;
        }
    }
    require(role == "user", "the last word must not be the model's")?;
    require(
        request.body["thinking"]["type"] != "enabled" || began_with_thinking != Some(false),
        "with a thinking budget, a run of calls must begin with thinking",
    )?;
    let blocks = request
        .blocks("text")
        .into_iter()
        .chain(request.blocks("tool_result"));
    require(
        blocks
            .filter(|it| it.get("cache_control").is_some())
            .count()
            <= 3,
        "at most four cache marks are allowed",
    )
}
