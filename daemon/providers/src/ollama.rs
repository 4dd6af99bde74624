//! Ollama's own API. Through its imitation of Chat Completions, it cannot be given a context size,
//! and it drops the oldest messages of a request that does not fit without a word.

mod loading;
mod messages;

use serde_json::{Map, Value, json};
use wstack_api::{
    Block, Delta, Error, ErrorKind, Reply, Request, Result, StopReason, Stream, ToolCall, Usage,
};

pub(crate) use self::loading::{Model, prepare};
use crate::Runtime;
use crate::effort::Level;
use crate::http::{Endpoint, Flow};
use crate::remote::Remote;
use crate::wire::{self, count, items, text};

/// The `parameters` that stand beside `options`, and not in it.
const TOP_LEVEL: [&str; 3] = ["keep_alive", "think", "format"];

pub(crate) async fn complete(
    remote: &Remote,
    model: &Model,
    request: &Request,
    stream: Stream<'_>,
) -> Result<Reply> {
    let endpoint = &remote.endpoint;
    let mut reader = Reader::default();
    let read = |line: &str| reader.line(line, endpoint, stream);
    let body = body(&remote.runtime, model, request)?;
    match endpoint
        .stream_lines("api/chat", body, remote.idle_timeout(), read)
        .await
    {
        Ok(Flow::Done) => Ok(reader.finish(request)),
        Ok(Flow::More) => Err(endpoint.cut_off()),
        // Its refusal does not name the size.
        Err(error) if error.kind == ErrorKind::Overflow => {
            let message = format!(
                "{}; its context has {} tokens",
                error.message, model.context_tokens
            );
            Err(Error::overflow(
                message,
                model.context_tokens.try_into().ok(),
            ))
        }
        Err(error) => Err(error),
    }
}

/// The fields of every request, those that load a model too. A change to any would make Ollama load
/// it again.
fn fields(runtime: &Runtime, model: &str, context_tokens: Option<u64>) -> Value {
    let mut options = Map::new();
    options.extend(
        runtime
            .max_output_tokens
            .map(|tokens| ("num_predict".to_owned(), json!(tokens))),
    );
    // Without these two it drops messages before the reply, and tokens during it.
    let mut fields = json!({ "model": model, "truncate": false, "shift": false });
    for (name, value) in runtime
        .parameters
        .iter()
        .filter(|(_, value)| !value.is_null())
    {
        match name.as_str() {
            name if TOP_LEVEL.contains(&name) => fields[name] = value.clone(),
            "options" => options.extend(value.as_object().cloned().unwrap_or_default()),
            "max_tokens" => _ = options.insert("num_predict".into(), value.clone()),
            "stop" if value.is_string() => _ = options.insert("stop".into(), json!([value])),
            _ => _ = options.insert(name.clone(), value.clone()),
        }
    }
    options.extend(context_tokens.map(|tokens| ("num_ctx".to_owned(), json!(tokens))));
    fields["options"] = options.into();
    fields
}

fn body(runtime: &Runtime, model: &Model, request: &Request) -> Result<Vec<u8>> {
    let mut fields = fields(runtime, request.model_id(), Some(model.context_tokens));
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.input_schema });
            json!({ "type": "function", "function": function })
        });
        fields["tools"] = tools.collect();
    }
    // It refuses the option for a model that cannot think.
    if let Some(level) = Level::asked(runtime).filter(|_| model.thinks && fields["think"].is_null())
    {
        fields["think"] = if model.has_efforts {
            json!(level.clamp(Level::Low, Level::High))
        } else {
            json!(level != Level::None)
        };
    }
    wire::encode(fields, &Map::new(), ("messages", messages::of(request)))
}

/// Gathers a reply from the lines of a response.
#[derive(Default)]
struct Reader {
    text: String,
    thinking: String,
    calls: Vec<ToolCall>,
    usage: Usage,
    stop_reason: StopReason,
}

impl Reader {
    fn line(&mut self, line: &str, endpoint: &Endpoint, stream: Stream<'_>) -> Result<Flow> {
        let part = endpoint.parse(line)?;
        if !part["error"].is_null() {
            return Err(endpoint.failure(500, &part));
        }
        let message = &part["message"];
        stream(Delta::Thinking(text(&message["thinking"])));
        stream(Delta::Text(text(&message["content"])));
        self.thinking += text(&message["thinking"]);
        self.text += text(&message["content"]);
        for call in items(&message["tool_calls"]) {
            let function = &call["function"];
            let input = wire::parse_input(function["arguments"].to_string());
            self.calls.push(ToolCall::new(
                text(&call["id"]),
                text(&function["name"]),
                input,
            ));
        }
        if part["done"] != true {
            return Ok(Flow::More);
        }
        self.usage = wire::usage(
            count(&part["prompt_eval_count"]),
            0,
            0,
            count(&part["eval_count"]),
        );
        stream(Delta::Usage(self.usage));
        self.stop_reason = if part["done_reason"] == "length" {
            StopReason::OutputLimit
        } else {
            StopReason::Finished
        };
        Ok(Flow::Done)
    }

    fn finish(self, request: &Request) -> Reply {
        let mut content = Vec::new();
        if !self.thinking.is_empty() {
            content.push(Block::Thinking {
                text: self.thinking,
                signature: None,
            });
        }
        if !self.text.is_empty() {
            content.push(Block::Text { text: self.text });
        }
        content.extend(self.calls.into_iter().map(Block::ToolCall));
        let mut reply = Reply::new(request, content);
        reply.stop_reason = self.stop_reason;
        reply.usage = self.usage;
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let lines = r#"{"message":{"content":"é","thinking":"a"},"done":false}
            {"message":{"content":"!","tool_calls":[{"id":"c","function":{"name":"ls","arguments":{"a":1}}}]}}
            {"message":{"content":""},"done":true,"done_reason":"stop","prompt_eval_count":5,"eval_count":3}"#;
        trial::check(lines, |endpoint, lines, stream| {
            let mut reader = Reader::default();
            match trial::feed(lines, |line| reader.line(line, endpoint, stream))? {
                Flow::Done => Ok(reader.finish(&Request::default())),
                Flow::More => Err(endpoint.cut_off()),
            }
        });
    }
}
