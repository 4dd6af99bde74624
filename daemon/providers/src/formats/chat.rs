//! OpenAI's Chat Completions API, as OpenAI and the many servers that imitate it speak it.

pub(crate) mod dialect;
mod messages;
mod reader;

use serde_json::json;
use wstack_api::{Request, Result, Stream};

use self::dialect::Dialect;
use self::reader::ChunkReader;
use crate::settings::Runtime;
use crate::wire::effort::Level;
use crate::wire::{Reader, Target, Wire, body};

/// The Chat Completions API of one service.
pub(super) struct ChatCompletions {
    pub dialect: Dialect,
}

impl Wire for ChatCompletions {
    fn target(&self, _request: &Request, _base_path: &str) -> Target {
        Target::Events("chat/completions".into())
    }

    fn encode(&self, request: &Request, runtime: &Runtime) -> Result<Vec<u8>> {
        let mut fields = json!({
            "model": request.model_id(),
            "stream": true,
            "tools": body::tools(request, body::function_tool),
        });
        self.dialect.add_options(&mut fields, request, runtime);
        let entries = messages::entries(request, self.dialect.requirements(request));
        body::encode(fields, &runtime.parameters, "messages", entries)
    }

    fn reader<'a>(&self, request: &Request, stream: Stream<'a>) -> Box<dyn Reader + 'a> {
        Box::new(ChunkReader::new(request, stream))
    }

    fn warning(&self, request: &Request, runtime: &Runtime) -> Option<String> {
        let wants_reasoning = Level::configured(runtime) > Some(Level::None);
        if !wants_reasoning || !self.dialect.forbids_reasoning(request) {
            return None;
        }
        Some(format!(
            "reasoning is off: OpenAI's Chat Completions API does not allow it with tools; use \
             `--model openai/{}`",
            request.model_id()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"choices":[{"delta":{"content":"é","reasoning_details":[{"type":"reasoning.text","text":"a"}]}}]}
            {"choices":[{"delta":{"content":"!","reasoning_details":[{"type":"reasoning.text","signature":"s"}]}}]}
            {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"ls","arguments":"{\"a"}}]}}]}
            {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\":1}"}}]}}]}
            {"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"cached_tokens":2,"total_tokens":8}}"#;
        let dialect = Dialect::Plain;
        trial::check(&ChatCompletions { dialect }, events);
    }
}
