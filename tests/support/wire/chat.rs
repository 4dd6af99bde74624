//! Chat Completions, with the rules of Mistral, DeepSeek and Gemini for models that have their
//! names.

use serde_json::{Value, json};

use super::{Calls, Reply, Request, Verdict, items, pieces, require, text};

pub fn events(reply: &Reply, number: usize) -> Vec<Value> {
    let mut deltas = vec![json!({ "role": "assistant", "content": null })];
    deltas.extend(
        reply
            .thinking
            .iter()
            .flat_map(|it| pieces(it))
            .map(|it| json!({ "reasoning_content": it })),
    );
    deltas.extend(pieces(&reply.text).map(|it| json!({ "content": it })));
    for (index, (name, input)) in reply.calls.iter().enumerate() {
        // Moonshot's shape, which Anthropic would reject.
        let id = format!("functions.{name}:{number}{index}");
        deltas.push(json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": "" } }] }));
        deltas.extend(pieces(input).map(
            |it| json!({ "tool_calls": [{ "index": index, "function": { "arguments": it } }] }),
        ));
    }
    let reason = [
        (reply.hit_output_limit, "length"),
        (!reply.calls.is_empty(), "tool_calls"),
    ];
    let reason = reason
        .iter()
        .find(|(applies, _)| *applies)
        .map_or("stop", |(_, reason)| reason);
    let (input, output) = reply.counts();
    let usage = reply
        .usage
        .clone()
        .unwrap_or(json!({ "prompt_tokens": input, "completion_tokens": output }));
    let chunks = deltas
        .iter()
        .map(|delta| json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] }));
    chunks
        .chain([
            json!({ "choices": [{ "delta": {}, "finish_reason": reason }] }),
            json!({ "choices": [], "usage": usage }),
        ])
        .collect()
}

pub fn validate(request: &Request) -> Verdict {
    let [mistral, deepseek, gemini] =
        ["mistral", "deepseek", "gemini-3"].map(|it| request.model().starts_with(it));
    require(
        !mistral || request.body.get("stream_options").is_none(),
        "extra inputs are not permitted",
    )?;
    let (mut calls, mut role) = (Calls::default(), "");
    for message in request.messages() {
        let previous = std::mem::replace(&mut role, text(&message["role"]));
        require(role != previous || role == "tool", "roles must alternate")?;
        require(
            !mistral || (previous, role) != ("tool", "user"),
            "the user cannot follow a result",
        )?;
        if role == "tool" {
            calls.answer(&message["tool_call_id"])?;
            continue;
        }
        calls.all_answered()?;
        let made = items(&message["tool_calls"]);
        let has_parts = message["role"] == "user" && message["content"].is_array();
        require(
            message["content"].is_string() || has_parts || !made.is_empty(),
            "a message needs content or calls",
        )?;
        for call in made {
            let id = text(&call["id"]);
            require(
                id.len() <= 40 || id.starts_with("functions."),
                "an id has at most 40 characters",
            )?;
            let suits_mistral = id.len() == 9 && id.chars().all(|it| it.is_ascii_alphanumeric());
            require(
                !mistral || suits_mistral,
                "an id must be nine letters and digits",
            )?;
            require(
                !deepseek || message["reasoning_content"].is_string(),
                "reasoning must be passed back",
            )?;
            require(
                !gemini || made[0]["extra_content"].is_object(),
                "the first call needs a signature",
            )?;
            let input =
                serde_json::from_str(text(&call["function"]["arguments"])).unwrap_or_default();
            calls.make(&call["id"], &input)?;
        }
    }
    calls.all_answered()?;
    require(role != "assistant", "the last word must not be the model's")
}
