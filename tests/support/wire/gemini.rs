//! Google's Gemini API.

use serde_json::{Value, json};

use super::{Reply, Request, Verdict, has_only, items, pieces, require, text};

pub fn model_in(path: &str) -> Option<&str> {
    path.strip_prefix("/v1beta/models/")?
        .strip_suffix(":streamGenerateContent?alt=sse")
}

/// Gemini 3 gives calls ids, insists on signatures, and takes a level of thinking.
fn is_recent(request: &Request) -> bool {
    request.model().starts_with("gemini-3")
}

/// The first call is signed, with its name; without calls, an empty text at the end is.
pub fn events(request: &Request, reply: &Reply, number: usize) -> Vec<Value> {
    let thoughts = reply
        .thinking
        .iter()
        .flat_map(|it| pieces(it))
        .map(|it| json!({ "text": it, "thought": true }));
    let mut parts: Vec<_> = thoughts
        .chain(pieces(&reply.text).map(|it| json!({ "text": it })))
        .collect();
    let mut reason = if reply.hit_output_limit {
        "MAX_TOKENS"
    } else {
        "STOP"
    };
    for (index, (name, input)) in reply.calls.iter().enumerate() {
        let Ok(args) = serde_json::from_str::<Value>(input) else {
            reason = if reply.hit_output_limit {
                reason
            } else {
                "MALFORMED_FUNCTION_CALL"
            };
            break;
        };
        let mut part = json!({ "functionCall": { "name": name, "args": args } });
        if is_recent(request) {
            part["functionCall"]["id"] = format!("g{number}x{index}").into();
        }
        if index == 0 {
            part["thoughtSignature"] = request.sign(name).into();
        }
        parts.push(part);
    }
    parts.push(match reply.calls.is_empty() && is_recent(request) {
        true => json!({ "text": "", "thoughtSignature": request.sign("") }),
        false => json!({ "text": "" }),
    });

    let (input, output) = reply.counts();
    let chunk = |part: &Value| {
        let candidate = json!({ "content": { "parts": [part], "role": "model" }, "index": 0 });
        let usage = json!({ "promptTokenCount": input, "totalTokenCount": input });
        json!({ "candidates": [candidate], "usageMetadata": usage, "modelVersion": request.model() })
    };
    let mut chunks: Vec<_> = parts.iter().map(chunk).collect();
    let (last, thought) = (
        chunks.last_mut().unwrap(),
        if reply.thinking.is_some() {
            output / 2
        } else {
            0
        },
    );
    last["candidates"][0]["finishReason"] = reason.into();
    last["usageMetadata"] = reply.usage.clone().unwrap_or(json!({
        "promptTokenCount": input,
        "candidatesTokenCount": output - thought,
        "thoughtsTokenCount": thought,
        "totalTokenCount": input + output,
    }));
    chunks
}

pub fn validate(request: &Request) -> Verdict {
    validate_options(request)?;
    let (mut open, mut role) = (Vec::new(), "model");
    for content in request.messages() {
        let (previous, parts) = (
            std::mem::replace(&mut role, text(&content["role"])),
            items(&content["parts"]),
        );
        require(
            role == "user" || role == "model" && previous == "user",
            "the model's turn must follow the user's",
        )?;
        require(!parts.is_empty(), "parts must not be empty")?;
        let named = |kind: &str| {
            Vec::from_iter(
                parts
                    .iter()
                    .filter_map(|it| it.get(kind))
                    .map(|it| (&it["name"], &it["id"])),
            )
        };
        let results = named("functionResponse");
        require(
            results == open,
            "each call needs its response, in the very next turn",
        )?;
        require(
            results.is_empty() || results.len() == parts.len(),
            "responses must be alone in their turn",
        )?;
        open = named("functionCall");
        // Google checks only the current turn, but any step may become part of it.
        let first_call = parts.iter().find(|it| it.get("functionCall").is_some());
        let is_signed = first_call.is_none_or(|it| it["thoughtSignature"].is_string());
        require(
            is_signed || !is_recent(request),
            "a step's first call is missing its signature",
        )?;
        parts
            .iter()
            .try_for_each(|part| validate_part(request, part))?;
    }
    require(role == "user", "the last word must not be the model's")
}

fn validate_part(request: &Request, part: &Value) -> Verdict {
    require(
        has_only(
            part,
            &[
                "text",
                "thought",
                "thoughtSignature",
                "functionCall",
                "functionResponse",
                "inlineData",
            ],
        ),
        "unknown field",
    )?;
    require(
        part.get("functionCall")
            .is_none_or(|it| it["args"].is_object()),
        "an input must be an object",
    )?;
    require(
        part.get("functionResponse")
            .is_none_or(|it| it["response"].is_object()),
        "a response must be an object",
    )?;
    let signed = part["text"]
        .as_str()
        .or(part["functionCall"]["name"].as_str())
        .unwrap_or_default();
    match part["thoughtSignature"].as_str() {
        None => require(part["text"] != "", "text must not be empty"),
        Some("skip_thought_signature_validator") => Ok(()),
        Some(signature) => require(
            signature == request.sign(signed),
            "a signature must stay on its part, with its model",
        ),
    }
}

fn validate_options(request: &Request) -> Verdict {
    let (body, generation) = (&request.body, &request.body["generationConfig"]);
    let top = [
        "contents",
        "systemInstruction",
        "tools",
        "toolConfig",
        "safetySettings",
        "generationConfig",
    ];
    let within = [
        "temperature",
        "topP",
        "topK",
        "seed",
        "stopSequences",
        "maxOutputTokens",
        "thinkingConfig",
    ];
    require(
        has_only(body, &top) && has_only(generation, &within),
        "unknown field",
    )?;
    let [level, budget] =
        ["thinkingLevel", "thinkingBudget"].map(|it| generation["thinkingConfig"].get(it));
    require(
        level.is_none() || is_recent(request) && budget.is_none(),
        "this model takes no thinking level",
    )?;
    let stops_thinking =
        level.is_some_and(|it| it == "MINIMAL") || budget.is_some_and(|it| it == 0);
    require(
        !stops_thinking || !request.model().contains("-pro"),
        "this model only works in thinking mode",
    )?;
    for function in items(&body["tools"][0]["functionDeclarations"]) {
        let (subset, schema) = (
            function["parameters"].to_string(),
            &function["parametersJsonSchema"],
        );
        require(
            !["additionalProperties", "$ref", "$schema"]
                .iter()
                .any(|it| subset.contains(it)),
            "unknown field in a schema",
        )?;
        require(
            schema.is_null() || schema["type"] == "object",
            "a schema must describe an object",
        )?;
    }
    Ok(())
}
