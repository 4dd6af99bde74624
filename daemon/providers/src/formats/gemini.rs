//! Google's Gemini API.

mod contents;
mod reader;

use serde_json::{Map, Value, json};
use wstack_api::{Request, Result, Stream, ToolSpec};

use self::reader::ChunkReader;
use crate::settings::Runtime;
use crate::wire::effort::Level;
use crate::wire::model::version;
use crate::wire::{Header, Reader, Target, Wire, body, thought_signature};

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

/// The Gemini API.
pub(super) struct Gemini;

impl Wire for Gemini {
    fn target(&self, request: &Request, base_path: &str) -> Target {
        let has_version = ["/v1", "/v1beta", "/v1alpha"]
            .iter()
            .any(|version| base_path.ends_with(version));
        let version = if has_version { "" } else { "v1beta/" };
        let model = model_name(request);
        Target::Events(format!(
            "{version}models/{model}:streamGenerateContent?alt=sse"
        ))
    }

    fn encode(&self, request: &Request, runtime: &Runtime) -> Result<Vec<u8>> {
        let model = model_name(request);
        let thinking = thinking_config(model, Level::configured(runtime));
        let mut generation = Map::new();
        generation.insert("maxOutputTokens".into(), json!(runtime.max_output_tokens));
        generation.insert("thinkingConfig".into(), thinking);
        let mut top_level = Map::new();
        for (name, value) in &runtime.parameters {
            let name = camel_case(name);
            if name == "generationConfig"
                && let Value::Object(options) = value
            {
                generation.extend(options.clone());
            } else if TOP_LEVEL.contains(&name.as_str()) {
                top_level.insert(name, value.clone());
            } else {
                generation.insert(name, value.clone());
            }
        }
        generation.retain(|_, value| !value.is_null());
        let system =
            (!request.system.is_empty()).then(|| json!({ "parts": [{ "text": request.system }] }));
        let tools = body::tools(request, declare_tool)
            .map(|functions| json!([{ "functionDeclarations": functions }]));
        let fields = json!({
            "systemInstruction": system,
            "tools": tools,
            "generationConfig": generation,
        });
        let contents = contents::contents(request, thought_signature::is_required_by(model));
        body::encode(fields, &top_level, "contents", contents)
    }

    fn reader<'a>(&self, request: &Request, stream: Stream<'a>) -> Box<dyn Reader + 'a> {
        Box::new(ChunkReader::new(request, stream))
    }

    fn key_header(&self, key: &str) -> Header {
        Header::new("x-goog-api-key", key)
    }

    fn lists_models(&self) -> bool {
        false
    }

    fn temperature(&self, runtime: &Runtime) -> Option<f64> {
        let parameters = &runtime.parameters;
        let nested = parameters
            .get("generationConfig")
            .and_then(|config| config["temperature"].as_f64());
        nested.or_else(|| parameters.get("temperature")?.as_f64())
    }
}

fn model_name(request: &Request) -> &str {
    request.model_id().trim_start_matches("models/")
}

/// Declares a tool with `parametersJsonSchema`, which takes the JSON Schema of an object. The field
/// `parameters` takes only a subset of OpenAPI's schemas.
fn declare_tool(tool: &ToolSpec) -> Value {
    let mut schema = tool.input_schema.as_object().cloned().unwrap_or_default();
    schema.shift_remove("$schema");
    schema.entry("type").or_insert("object".into());
    json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": schema })
}

/// Returns the options for reasoning. Gemini 3 and later take a level, and 2.5 takes a budget. Only
/// Flash 2.5 can stop thinking altogether.
fn thinking_config(model: &str, level: Option<Level>) -> Value {
    let version = version(model, "gemini-");
    if !model.starts_with("gemini-") || version.is_some_and(|version| version < (2, 5)) {
        return Value::Null;
    }
    let mut config = json!({ "includeThoughts": level != Some(Level::None) });
    let Some(level) = level else {
        return config;
    };
    let is_pro = model.contains("-pro");
    if version >= Some((3, 0)) {
        let name = match level {
            Level::None | Level::Minimal if !is_pro => "MINIMAL",
            Level::None | Level::Minimal | Level::Low => "LOW",
            Level::Medium if !is_pro || version > Some((3, 0)) => "MEDIUM",
            _ => "HIGH",
        };
        config["thinkingLevel"] = json!(name);
    } else {
        let budget = match level {
            Level::None if is_pro => 128,
            Level::None => 0,
            Level::Minimal | Level::Low => 2048,
            Level::Medium => 8192,
            _ => 24_576,
        };
        config["thinkingBudget"] = json!(budget);
    }
    config
}

/// Converts a name such as `top_p` to `topP`, so that a parameter means the same in every format.
fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut converted = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        if let Some(first) = letters.next() {
            converted.push(first.to_ascii_uppercase());
        }
        converted.extend(letters);
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"candidates":[{"content":{"parts":[{"text":"a","thought":true},{"text":"é"}]}}]}
            {"candidates":[{"content":{"parts":[{"text":"!","thoughtSignature":"s"}]}}]}
            {"candidates":[{"content":{"parts":[{"functionCall":{"name":"ls","args":{"a":1}}}]}}]}
            {"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":5,"thoughtsTokenCount":2}}"#;
        trial::check(&Gemini, events);
    }
}
