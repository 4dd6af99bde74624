//! Anthropic's Messages API.

mod messages;
mod reader;

use serde_json::{Value, json};
use wstack_api::{Request, Result, Stream, ToolSpec};

use self::reader::EventReader;
use crate::settings::{Effort, ReasoningMode, Runtime, Ttl};
use crate::wire::{Header, Reader, Target, Wire, body};

/// The API requires a limit on the reply, so this one is sent if the user has set none.
const DEFAULT_MAX_TOKENS: u32 = 32_000;

/// The Messages API.
pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn target(&self, _request: &Request, _base_path: &str) -> Target {
        Target::Events("v1/messages".into())
    }

    fn encode(&self, request: &Request, runtime: &Runtime) -> Result<Vec<u8>> {
        let cache = match runtime.cache.ttl {
            Ttl::FiveMinutes => json!({ "type": "ephemeral" }),
            Ttl::OneHour => json!({ "type": "ephemeral", "ttl": "1h" }),
        };
        let system = (!request.system.is_empty())
            .then(|| json!([{ "type": "text", "text": request.system, "cache_control": cache }]));
        let max_tokens = runtime
            .max_output_tokens
            .map_or(DEFAULT_MAX_TOKENS, u32::from);
        let mut fields = json!({
            "model": request.model_id(),
            "max_tokens": max_tokens,
            "stream": true,
            "tools": body::tools(request, declare_tool),
            "system": system,
        });
        let turns = messages::turns(request, &cache);
        add_thinking(&mut fields, request.model_id(), runtime, max_tokens);
        if fields["thinking"]["type"] == "enabled" && !messages::began_with_thinking(&turns) {
            fields["thinking"] = Value::Null;
        }
        body::encode(fields, &runtime.parameters, "messages", turns)
    }

    fn reader<'a>(&self, request: &Request, stream: Stream<'a>) -> Box<dyn Reader + 'a> {
        Box::new(EventReader::new(request, stream))
    }

    fn fixed_headers(&self) -> Vec<Header> {
        vec![Header::new("anthropic-version", "2023-06-01")]
    }

    fn key_header(&self, key: &str) -> Header {
        Header::new("x-api-key", key)
    }

    fn lists_models(&self) -> bool {
        false
    }
}

fn declare_tool(tool: &ToolSpec) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "input_schema": tool.input_schema,
    })
}

/// Adds the options for reasoning. From Claude 4.6 on a model decides how long to think, and
/// earlier ones need a budget.
fn add_thinking(fields: &mut Value, model: &str, runtime: &Runtime, max_tokens: u32) {
    let needs_budget = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025"]
        .iter()
        .any(|old| model.contains(old));
    let mode = runtime.reasoning.mode;
    let effort = runtime.reasoning.effort;
    if model.starts_with("claude-") && !needs_budget {
        fields["thinking"] = match mode {
            ReasoningMode::Off => Value::Null,
            ReasoningMode::Auto | ReasoningMode::On => json!({ "type": "adaptive" }),
        };
        fields["output_config"] = match effort {
            Some(effort) => json!({ "effort": effort }),
            None => Value::Null,
        };
    } else if mode == ReasoningMode::On || (mode == ReasoningMode::Auto && effort.is_some()) {
        let wanted: u32 = match effort {
            Some(Effort::Low) => 2048,
            None | Some(Effort::Medium) => 8192,
            Some(_) => 24_000,
        };
        let budget = wanted.min(max_tokens / 4 * 3).max(1024);
        fields["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":2}}}
            {"type":"content_block_start","index":0,"content_block":{"type":"text","text":"é"}}
            {"type":"content_block_delta","index":0,"delta":{"text":"!"}}
            {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"c","name":"ls"}}
            {"type":"content_block_delta","index":1,"delta":{"partial_json":"{\"a\":1}"}}
            {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":3}}
            {"type":"message_stop"}"#;
        trial::check(&Anthropic, events);
    }
}
