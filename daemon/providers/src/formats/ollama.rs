//! Ollama's own API.
//!
//! Its imitation of Chat Completions cannot be given a context size, and silently drops the oldest
//! messages of a request that does not fit.

mod messages;
mod reader;

use serde_json::{Map, Value, json};
use wstack_api::{Error, ErrorKind, Request, Result, Stream};

use self::reader::LineReader;
use crate::settings::Runtime;
use crate::wire::effort::Level;
use crate::wire::{Reader, Target, Wire, body};

/// The parameters that stand beside `options`, and not in it.
const TOP_LEVEL: &[&str] = &["keep_alive", "think", "format"];

/// Ollama's API for one model, as the server has loaded it.
#[derive(Clone)]
pub(crate) struct Ollama {
    /// The size of the context, which every request states as `num_ctx`.
    pub context_tokens: u64,
    /// Whether the model can think. Ollama refuses the option for one that cannot.
    pub thinks: bool,
    /// Whether the model takes an effort, and cannot be told not to think.
    pub has_efforts: bool,
}

impl Wire for Ollama {
    fn target(&self, _request: &Request, _base_path: &str) -> Target {
        Target::NativeLines("api/chat".into())
    }

    fn encode(&self, request: &Request, runtime: &Runtime) -> Result<Vec<u8>> {
        let mut fields = common_fields(runtime, request.model_id(), Some(self.context_tokens));
        if let Some(tools) = body::tools(request, body::function_tool) {
            fields["tools"] = tools;
        }
        if self.thinks
            && fields["think"].is_null()
            && let Some(level) = Level::configured(runtime)
        {
            fields["think"] = if self.has_efforts {
                json!(level.clamp(Level::Low, Level::High))
            } else {
                json!(level != Level::None)
            };
        }
        body::encode(fields, &Map::new(), "messages", messages::entries(request))
    }

    fn reader<'a>(&self, request: &Request, stream: Stream<'a>) -> Box<dyn Reader + 'a> {
        Box::new(LineReader::new(request, stream))
    }

    /// Adds the size of the context to an overflow, since Ollama's refusal does not name it.
    fn explain(&self, error: Error) -> Error {
        if error.kind != ErrorKind::Overflow {
            return error;
        }
        let tokens = self.context_tokens;
        let message = format!("{}; its context has {tokens} tokens", error.message);
        Error::overflow(message, tokens.try_into().ok())
    }
}

/// Returns the fields of every request, including one that only loads the model. A change to any of
/// them would make Ollama load the model again.
pub(crate) fn common_fields(runtime: &Runtime, model: &str, context_tokens: Option<u64>) -> Value {
    // Without these two options it drops messages before the reply, and tokens during it.
    let mut fields = json!({ "model": model, "truncate": false, "shift": false });
    let mut options = json!({});
    if let Some(tokens) = runtime.max_output_tokens {
        options["num_predict"] = json!(tokens);
    }
    for (name, value) in &runtime.parameters {
        match name.as_str() {
            _ if value.is_null() => {}
            name if TOP_LEVEL.contains(&name) => fields[name] = value.clone(),
            "options" => {
                for (name, value) in value.as_object().into_iter().flatten() {
                    options[name] = value.clone();
                }
            }
            "max_tokens" => options["num_predict"] = value.clone(),
            "stop" if value.is_string() => options["stop"] = json!([value]),
            name => options[name] = value.clone(),
        }
    }
    if let Some(tokens) = context_tokens {
        options["num_ctx"] = json!(tokens);
    }
    fields["options"] = options;
    fields
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let lines = r#"{"message":{"content":"é","thinking":"a"},"done":false}
            {"message":{"content":"!","tool_calls":[{"id":"c","function":{"name":"ls","arguments":{"a":1}}}]}}
            {"message":{"content":""},"done":true,"done_reason":"stop","prompt_eval_count":5,"eval_count":3}"#;
        let wire = Ollama {
            context_tokens: 4096,
            thinks: true,
            has_efforts: false,
        };
        trial::check(&wire, lines);
    }
}
