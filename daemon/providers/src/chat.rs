//! OpenAI's Chat Completions API, as OpenAI and the many servers that imitate it speak it.

mod dialect;
mod entries;
mod reader;

use serde_json::json;
use wstack_api::{Reply, Request, Result, Stream, ToolSpec};

pub(crate) use self::dialect::Dialect;
use self::reader::Reader;
use crate::effort::Level;
use crate::http::Flow;
use crate::remote::Remote;
use crate::wire;

pub(crate) async fn complete(
    remote: &Remote,
    request: &Request,
    stream: Stream<'_>,
) -> Result<Reply> {
    let mut reader = Reader::default();
    let read = |data: &str| reader.chunk(data, &remote.endpoint, stream);
    let flow = remote
        .post("chat/completions", body(remote, request)?, read)
        .await?;
    if flow == Flow::More && reader.stop_reason.is_none() {
        return Err(remote.endpoint.cut_off());
    }
    let mut reply = reader.finish(request);
    if Level::asked(&remote.runtime) > Some(Level::None)
        && remote.dialect.forbids_reasoning(request)
    {
        reply.warnings.push(format!(
            "reasoning is off: OpenAI's Chat Completions API does not allow it with tools; use `--model openai/{}`",
            request.model_id()
        ));
    }
    Ok(reply)
}

fn body(
    Remote {
        runtime, dialect, ..
    }: &Remote,
    request: &Request,
) -> Result<Vec<u8>> {
    let function = |it: &ToolSpec| json!({ "name": it.name, "description": it.description, "parameters": it.input_schema });
    let tools: Vec<_> = request
        .tools
        .iter()
        .map(|tool| json!({ "type": "function", "function": function(tool) }))
        .collect();
    let mut fields = json!({
        "model": request.model_id(),
        "stream": true,
        "tools": Some(tools).filter(|tools| !tools.is_empty()),
    });
    dialect.add_options(&mut fields, request, runtime);
    wire::encode(
        fields,
        &runtime.parameters,
        ("messages", entries::of(request, dialect.demands(request))),
    )
}
