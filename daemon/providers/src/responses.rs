//! OpenAI's Responses API, with nothing stored on the server.

mod input;
mod reader;

use serde_json::json;
use wstack_api::{Message, Reply, Request, Result, Stream, ToolSpec};

use self::reader::Reader;
use crate::effort::{Level, openai_reasons};
use crate::http::Flow;
use crate::remote::Remote;
use crate::{Runtime, Ttl, wire};

/// A lower limit is rejected.
const FEWEST_OUTPUT_TOKENS: u32 = 16;

pub(crate) async fn complete(
    remote: &Remote,
    request: &Request,
    stream: Stream<'_>,
) -> Result<Reply> {
    let mut reader = Reader::new(&remote.endpoint, request, stream);
    match remote
        .post("responses", body(request, &remote.runtime)?, |data| {
            reader.event(data)
        })
        .await?
    {
        Flow::Done => Ok(reader.finish()),
        Flow::More => Err(remote.endpoint.cut_off()),
    }
}

fn body(request: &Request, runtime: &Runtime) -> Result<Vec<u8>> {
    let model = request.model_id();
    // Strict mode, the default, would make the model fill in every optional field.
    let function = |it: &ToolSpec| json!({ "type": "function", "name": it.name, "description": it.description, "parameters": it.input_schema, "strict": false });
    let tools: Vec<_> = request.tools.iter().map(|tool| function(tool)).collect();
    let effort = Level::asked(runtime).and_then(|level| level.for_openai(model));
    let reasons = openai_reasons(model).unwrap_or(effort > Some(Level::None));
    let fields = json!({
        "model": model,
        "stream": true,
        "store": false,
        "instructions": Some(&*request.system).filter(|system| !system.is_empty()),
        "tools": Some(tools).filter(|tools| !tools.is_empty()),
        "reasoning": effort.map(|effort| json!({ "effort": effort })),
        "include": reasons.then_some(["reasoning.encrypted_content"]),
        "max_output_tokens": runtime.max_output_tokens.map(|limit| limit.get().max(FEWEST_OUTPUT_TOKENS)),
        "prompt_cache_key": cache_key(request),
        "prompt_cache_retention": (runtime.cache.ttl == Ttl::OneHour && has_long_cache(model)).then_some("24h"),
    });
    wire::encode(fields, &runtime.parameters, ("input", input::of(request)))
}

/// The same for all requests that begin alike, so that they reach the machine that has their
/// prefix.
fn cache_key(request: &Request) -> String {
    let opening = match request.messages.first().map(|first| &**first) {
        Some(Message::User { text, .. }) => &text[..text.floor_char_boundary(1024)],
        _ => "",
    };
    wire::digest(&[&request.system, opening], 32)
}

/// Older and smaller models may reject the option.
fn has_long_cache(model: &str) -> bool {
    wire::version(model, "gpt-") >= Some((5, 1))
        && !["-mini", "-nano", "-chat"]
            .iter()
            .any(|it| model.contains(it))
}
