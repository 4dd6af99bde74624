//! OpenAI's Responses API, with nothing stored on the server.

mod input;
mod reader;

use serde_json::{Value, json};
use wstack_api::{Message, Request, Result, Stream, ToolSpec};

use self::reader::EventReader;
use crate::digest::digest;
use crate::settings::{Runtime, Ttl};
use crate::wire::effort::Level;
use crate::wire::model::{openai_reasons, version};
use crate::wire::{Reader, Target, Wire, body};

/// The lowest limit on a reply that the API takes.
const MIN_OUTPUT_TOKENS: u32 = 16;

/// The Responses API.
pub(super) struct Responses;

impl Wire for Responses {
    fn target(&self, _request: &Request, _base_path: &str) -> Target {
        Target::Events("responses".into())
    }

    fn encode(&self, request: &Request, runtime: &Runtime) -> Result<Vec<u8>> {
        let model = request.model_id();
        let effort = Level::configured(runtime).and_then(|level| level.for_openai(model));
        let reasons = openai_reasons(model).unwrap_or(effort > Some(Level::None));
        let max_output_tokens = runtime
            .max_output_tokens
            .map(|limit| limit.get().max(MIN_OUTPUT_TOKENS));
        let wants_long_cache = runtime.cache.ttl == Ttl::OneHour && has_long_cache(model);
        let fields = json!({
            "model": model,
            "stream": true,
            "store": false,
            "instructions": (!request.system.is_empty()).then_some(&*request.system),
            "tools": body::tools(request, declare_tool),
            "reasoning": effort.map(|effort| json!({ "effort": effort })),
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "max_output_tokens": max_output_tokens,
            "prompt_cache_key": cache_key(request),
            "prompt_cache_retention": wants_long_cache.then_some("24h"),
        });
        body::encode(fields, &runtime.parameters, "input", input::items(request))
    }

    fn reader<'a>(&self, request: &Request, stream: Stream<'a>) -> Box<dyn Reader + 'a> {
        Box::new(EventReader::new(request, stream))
    }
}

fn declare_tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
        // Strict mode, the default, would make the model fill in every optional field.
        "strict": false,
    })
}

/// Returns a key that is the same for all requests that begin alike, so that they reach the machine
/// that has their prefix.
fn cache_key(request: &Request) -> String {
    let opening = match request.messages.first().map(|first| &**first) {
        Some(Message::User { text, .. }) => &text[..text.floor_char_boundary(1024)],
        _ => "",
    };
    digest(&[&request.system, opening], 32)
}

/// Whether a model can keep its cache for a day. Older and smaller models may reject the option.
fn has_long_cache(model: &str) -> bool {
    let is_minor = ["-mini", "-nano", "-chat"]
        .iter()
        .any(|suffix| model.contains(suffix));
    version(model, "gpt-") >= Some((5, 1)) && !is_minor
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"type":"response.output_item.added","output_index":0,"item":{"type":"message","id":"m"}}
            {"type":"response.output_text.delta","output_index":0,"delta":"é!"}
            {"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","name":"ls"}}
            {"type":"response.function_call_arguments.delta","output_index":1,"delta":"{\"a\":1}"}
            {"type":"response.completed","response":{"usage":{"input_tokens":5,"output_tokens":3}}}"#;
        trial::check(&Responses, events);
    }
}
