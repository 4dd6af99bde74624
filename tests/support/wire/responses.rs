//! OpenAI's Responses API, with `store: false`.

use serde_json::{Value, json};

use super::{Calls, Reply, Request, Verdict, has_only, is_plain, items, pieces, require, text};

/// Models that do not reason reject the options for it.
fn reasons(request: &Request) -> bool {
    !request.model().starts_with("gpt-4")
}

/// An item's id ends in its reply's number, then `r` if that reply began with reasoning.
pub fn events(request: &Request, reply: &Reply, number: usize) -> Vec<Value> {
    let tag = format!(
        "{number}{}",
        if reply.thinking.is_some() { "r" } else { "" }
    );
    let deltas = |kind: &str, text: &str| {
        Vec::from_iter(pieces(text).map(|it| json!({ "type": kind, "delta": it })))
    };
    // Each item as it is added, its events, and the fields that it has when it is done.
    let mut outputs = Vec::new();
    if let Some(thinking) = &reply.thinking {
        let added = json!({ "id": format!("rs_{tag}"), "type": "reasoning", "summary": [], "encrypted_content": "partial" });
        let sealed =
            items(&request.body["include"]).contains(&json!("reasoning.encrypted_content"));
        let summary = json!([{ "type": "summary_text", "text": thinking }]);
        let done = json!({ "summary": summary, "encrypted_content": sealed.then(|| request.sign(thinking)) });
        outputs.push((
            added,
            deltas("response.reasoning_summary_text.delta", thinking),
            done,
        ));
    }
    if !reply.text.is_empty() {
        let phase = reasons(request).then_some(if reply.calls.is_empty() {
            "final_answer"
        } else {
            "commentary"
        });
        let added = json!({ "id": format!("msg_{tag}"), "type": "message", "status": "in_progress", "role": "assistant", "phase": phase, "content": [] });
        let part = |text: &str| json!({ "type": "output_text", "text": text, "annotations": [] });
        let mut events = vec![
            json!({ "type": "response.content_part.added", "content_index": 0, "part": part("") }),
        ];
        events.extend(deltas("response.output_text.delta", &reply.text));
        events.push(
            json!({ "type": "response.output_text.done", "content_index": 0, "text": reply.text }),
        );
        outputs.push((
            added,
            events,
            json!({ "status": "completed", "content": [part(&reply.text)] }),
        ));
    }
    for (index, (name, input)) in reply.calls.iter().enumerate() {
        let (id, call_id) = (
            format!("fc_{index}_{tag}"),
            format!("call_{number}_{index}"),
        );
        let added = json!({ "id": id, "type": "function_call", "status": "in_progress", "call_id": call_id, "name": name, "arguments": "" });
        let mut events = deltas("response.function_call_arguments.delta", input);
        events.push(json!({ "type": "response.function_call_arguments.done", "arguments": input }));
        outputs.push((
            added,
            events,
            json!({ "status": "completed", "arguments": input }),
        ));
    }

    let mut response = json!({ "id": format!("resp_{number}"), "object": "response", "status": "in_progress", "error": null, "output": [], "usage": null });
    let mut events = vec![json!({ "type": "response.created", "response": response })];
    for (index, (mut item, within, done)) in outputs.into_iter().enumerate() {
        events.push(
            json!({ "type": "response.output_item.added", "output_index": index, "item": item }),
        );
        for mut event in within {
            (event["output_index"], event["item_id"]) = (index.into(), item["id"].clone());
            events.push(event);
        }
        item.as_object_mut()
            .unwrap()
            .extend(done.as_object().unwrap().clone());
        events.push(
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        );
        response["output"].as_array_mut().unwrap().push(item);
    }
    let ((input, output), status) = (
        reply.counts(),
        if reply.hit_output_limit {
            "incomplete"
        } else {
            "completed"
        },
    );
    response["status"] = status.into();
    response["incomplete_details"] = json!(
        reply
            .hit_output_limit
            .then(|| json!({ "reason": "max_output_tokens" }))
    );
    response["usage"] = reply.usage.clone().unwrap_or(
        json!({ "input_tokens": input, "output_tokens": output, "total_tokens": input + output }),
    );
    events.push(json!({ "type": format!("response.{status}"), "response": response }));
    events
        .iter_mut()
        .enumerate()
        .for_each(|(number, event)| event["sequence_number"] = number.into());
    events
}

pub fn validate(request: &Request) -> Verdict {
    let body = &request.body;
    let has = |name: &str| body.get(name).is_some();
    require(
        body["store"] == false && body["stream"] == true,
        "this server stores nothing, and streams",
    )?;
    require(
        !["messages", "max_tokens", "reasoning_effort"]
            .into_iter()
            .any(has),
        "unknown parameter",
    )?;
    require(
        reasons(request) || !has("reasoning") && !has("include"),
        "this model does not reason",
    )?;
    require(
        body["max_output_tokens"].as_u64().is_none_or(|it| it >= 16),
        "the output limit is at least 16",
    )?;
    require(
        body["prompt_cache_key"]
            .as_str()
            .is_none_or(|it| it.len() <= 64),
        "the cache key is too long",
    )?;
    let is_lenient = |tool: &Value| tool["name"].is_string() && tool["strict"] == false;
    require(
        items(&body["tools"]).iter().all(is_lenient),
        "a strict tool cannot have optional fields",
    )?;

    let (mut calls, mut reasoned, input) = (Calls::default(), None, request.messages());
    let seal = request.sign("");
    for (at, item) in input.iter().enumerate() {
        match text(&item["type"]) {
            "reasoning" => {
                calls.all_answered()?;
                let content = item["encrypted_content"].as_str().unwrap_or_default();
                require(
                    content.starts_with(seal.trim_end_matches('=')),
                    "reasoning must come back to its model, whole",
                )?;
                require(item["summary"].is_array(), "reasoning needs a summary")?;
                reasoned = tag_of(item);
                require(
                    input
                        .get(at + 1)
                        .is_some_and(|next| tag_of(next) == reasoned),
                    "reasoning needs its following item",
                )?;
            }
            "function_call" => {
                require(
                    has_only(
                        item,
                        &["type", "id", "call_id", "name", "arguments", "status"],
                    ),
                    "unknown field",
                )?;
                require(
                    item["id"].as_str().is_none_or(|id| id.starts_with("fc_")),
                    "an item's id must begin with fc",
                )?;
                require(
                    is_plain(text(&item["call_id"])) && text(&item["call_id"]).len() <= 64,
                    "an id must be plain",
                )?;
                calls.make(
                    &item["call_id"],
                    &serde_json::from_str(text(&item["arguments"])).unwrap_or_default(),
                )?;
            }
            "function_call_output" => calls.answer(&item["call_id"])?,
            "message" => {
                calls.all_answered()?;
                let kind = if item["role"] == "assistant" {
                    "output_text"
                } else {
                    "input_text"
                };
                require(
                    items(&item["content"])
                        .iter()
                        .all(|part| part["type"] == kind),
                    "wrong type of content",
                )?;
            }
            _ => return Err("an item must be of a known type"),
        }
        let tag = tag_of(item).filter(|tag| tag.ends_with('r'));
        require(
            tag.is_none() || tag == reasoned,
            "an item needs its reasoning",
        )?;
    }
    calls.all_answered()?;
    require(
        input[input.len() - 1]["role"] != "assistant",
        "the last word must not be the model's",
    )
}

fn tag_of(item: &Value) -> Option<&str> {
    item["id"].as_str()?.rsplit('_').next()
}
