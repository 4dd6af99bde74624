//! Offers the starter model to a person who has no other.

use wstack_protocol::StarterOffer;
use wstack_protocol::methods::OfferModel;
use wstack_protocol::starter::size;

use super::Context;
use crate::connection::Connection;
use crate::output;
use crate::terminal::Terminal;

/// Returns the model if it was offered and accepted. Whatever fails here, the turn will say.
pub async fn offer(
    terminal: &mut Terminal,
    connection: &Connection,
    cx: &Context,
) -> Option<String> {
    let asking = OfferModel {
        cwd: cx.cwd().ok()?,
        env: cx.env(),
    };
    let StarterOffer {
        model,
        title,
        download_bytes,
    } = connection.call(asking).await.ok()??;
    output::note(format!(
        "There is no API key, and no local server is running. wstack can run {title} on this \
         machine, which manages only small tasks.\n\
         For real work, run `wstack auth set PROVIDER` with a key, or start Ollama."
    ));
    let question = match download_bytes {
        0 => "Use it now? `--model local` skips this question.".into(),
        bytes => format!("Download it ({}) and use it?", size(bytes)),
    };
    terminal.confirm(&question).await.then_some(model)
}
