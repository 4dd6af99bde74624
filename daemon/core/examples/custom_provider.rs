//! A provider that needs no network. It has a file read, and answers with what came back:
//! `cargo run --example custom_provider -- README.md`.

use std::sync::Arc;

use serde_json::json;
use wstack_core::Agent;
use wstack_core::api::{
    Block, BoxFuture, Delta, Error, Message, Provider, Reply, Request, Result, Stream, ToolCall,
};

struct Reader;

impl Provider for Reader {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let block = match request.messages.last().map(|message| &**message) {
                // The agent gives an id to a call that has none.
                Some(Message::User { text, .. }) => {
                    Block::ToolCall(ToolCall::new("", "read", json!({ "path": text })))
                }
                Some(Message::ToolResult { content, .. }) => {
                    stream(Delta::Text(content));
                    Block::Text {
                        text: content.clone(),
                    }
                }
                // `Error::unavailable` would be retried, and `Error::overflow` would compact the
                // conversation.
                _ => return Err(Error::failed("there is nothing to answer")),
            };
            Ok(Reply::new(request, vec![block]))
        })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let agent = Agent::builder(".")
        .model("own/reader", Arc::new(Reader))
        .plugins(wstack_tools::built_in())
        .build()
        .await?;

    let report = agent
        .run(&std::env::args().nth(1).unwrap_or_default())
        .await?;
    println!("{}", report.answer);
    report.error.map_or(Ok(()), Err)
}
