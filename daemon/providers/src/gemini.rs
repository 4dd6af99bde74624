//! Google's Gemini API.

mod contents;
mod reader;

use serde_json::{Map, Value, json};
use wstack_api::{Reply, Request, Result, Stream, ToolSpec};

use self::reader::Reader;
use crate::effort::Level;
use crate::remote::Remote;
use crate::{Runtime, wire};

/// What Google takes in place of a signature on a call that the model did not make itself.
pub(crate) const UNSIGNED: &str = "skip_thought_signature_validator";
const SIGNATURE: &str = "thoughtSignature";
/// The parameters that do not belong in `generationConfig`.
const TOP_LEVEL: &[&str] = &[
    "safetySettings",
    "toolConfig",
    "tools",
    "systemInstruction",
    "cachedContent",
    "serviceTier",
    "labels",
];

pub(crate) async fn complete(
    remote: &Remote,
    request: &Request,
    stream: Stream<'_>,
) -> Result<Reply> {
    let has_version = ["/v1", "/v1beta", "/v1alpha"]
        .iter()
        .any(|it| remote.endpoint.path().ends_with(it));
    let (version, model) = (
        if has_version { "" } else { "v1beta/" },
        request.model_id().trim_start_matches("models/"),
    );
    let path = format!("{version}models/{model}:streamGenerateContent?alt=sse");
    let mut reader = Reader::new(&remote.endpoint, request, stream);
    // No event marks the end, and the last count may follow the reason for stopping.
    remote
        .post(&path, body(request, model, &remote.runtime)?, |data| {
            reader.chunk(data)
        })
        .await?;
    reader.finish()
}

/// Gemini 3 and later reject a call without a signature. A name with no version stands for a recent
/// model.
pub(crate) fn checks_signatures(model: &str) -> bool {
    model.starts_with("gemini-")
        && wire::version(model, "gemini-").is_none_or(|(major, _)| major >= 3)
}

fn body(request: &Request, model: &str, runtime: &Runtime) -> Result<Vec<u8>> {
    let mut generation = Map::new();
    generation.insert("maxOutputTokens".into(), json!(runtime.max_output_tokens));
    generation.insert(
        "thinkingConfig".into(),
        thinking(model, Level::asked(runtime)),
    );
    let mut parameters = Map::new();
    for (name, value) in &runtime.parameters {
        let name = camel_case(name);
        match value {
            Value::Object(inner) if name == "generationConfig" => generation.extend(inner.clone()),
            _ if TOP_LEVEL.contains(&name.as_str()) => _ = parameters.insert(name, value.clone()),
            _ => _ = generation.insert(name, value.clone()),
        }
    }
    generation.retain(|_, value| !value.is_null());
    let functions: Vec<_> = request.tools.iter().map(|tool| declaration(tool)).collect();
    let fields = json!({
        "systemInstruction": (!request.system.is_empty()).then(|| json!({ "parts": [{ "text": request.system }] })),
        "tools": (!functions.is_empty()).then(|| json!([{ "functionDeclarations": functions }])),
        "generationConfig": generation,
    });
    wire::encode(
        fields,
        &parameters,
        ("contents", contents::of(request, checks_signatures(model))),
    )
}

/// `parameters` takes only a subset of OpenAPI's schemas; this field takes JSON Schema, for an
/// object.
fn declaration(tool: &ToolSpec) -> Value {
    let mut schema = tool.input_schema.as_object().cloned().unwrap_or_default();
    schema.shift_remove("$schema");
    schema.entry("type").or_insert("object".into());
    json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": schema })
}

/// Gemini 3 and later take a level, and 2.5 a budget. Only Flash 2.5 can stop thinking altogether.
fn thinking(model: &str, level: Option<Level>) -> Value {
    let (version, is_pro) = (wire::version(model, "gemini-"), model.contains("-pro"));
    if !model.starts_with("gemini-") || version.is_some_and(|version| version < (2, 5)) {
        return Value::Null;
    }
    let mut config = json!({ "includeThoughts": level != Some(Level::None) });
    let Some(level) = level else { return config };
    if version >= Some((3, 0)) {
        config["thinkingLevel"] = json!(match level {
            Level::None | Level::Minimal if !is_pro => "MINIMAL",
            Level::None | Level::Minimal | Level::Low => "LOW",
            Level::Medium if !is_pro || version > Some((3, 0)) => "MEDIUM",
            _ => "HIGH",
        });
    } else {
        config["thinkingBudget"] = json!(match level {
            Level::None if is_pro => 128,
            Level::None => 0,
            Level::Minimal | Level::Low => 2048,
            Level::Medium => 8192,
            _ => 24_576,
        });
    }
    config
}

/// So that `top_p` means the same on every wire.
fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut name, word| {
        let mut letters = word.chars();
        name.extend(
            letters
                .next()
                .map(|letter| letter.to_ascii_uppercase())
                .into_iter()
                .chain(letters),
        );
        name
    })
}
