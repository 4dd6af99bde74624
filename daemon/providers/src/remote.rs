//! One provider that is reached over HTTP: a wire format joined to an endpoint.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::json;
use wstack_api::{Message, Reply, Request, Result, Route, Stream, Usage, lock};

use crate::fallback;
use crate::local_server::LocalServer;
use crate::local_server::serving::Serving;
use crate::settings::{Family, Runtime};
use crate::transport::endpoint::Endpoint;
use crate::wire::{Fault, Flow, Target, Wire};

/// How long to wait for the end of a response whose reply is complete. A connection can be used
/// again only if its response was read to the end.
const TRAILER_TIMEOUT: Duration = Duration::from_millis(200);

/// Sends requests to one provider, and simplifies those that it refuses.
pub(crate) struct Remote {
    pub family: Family,
    pub wire: Box<dyn Wire>,
    pub endpoint: Endpoint,
    pub runtime: Runtime,
    /// Whether this is a known service at its maker's own address.
    pub is_hosted: bool,
    /// The server, if the user runs it. Such a server decides for itself how large a context is.
    pub local_server: Option<LocalServer>,
    /// The models that have refused images.
    pub text_only_models: Mutex<BTreeSet<String>>,
}

impl Remote {
    /// Asks for one reply. If the server refuses the request's images, it asks again without them.
    pub async fn complete(&self, request: &Request, stream: Stream<'_>) -> Result<Reply> {
        let opened = fallback::with_opening(request);
        let request = opened.as_ref().unwrap_or(request);
        let as_text = fallback::with_calls_as_text(request);
        let request = as_text.as_ref().unwrap_or(request);
        let Some(text_only) = fallback::without_images(request) else {
            return self.send_or_drop_reasoning(request, stream).await;
        };
        // No table knows every local or routed model, so the server's answer decides.
        let model = &request.model;
        if !lock(&self.text_only_models).contains(model) {
            match self.send_or_drop_reasoning(request, stream).await {
                Err(error) if fallback::may_reject_images(&error) => {}
                outcome => return outcome,
            }
        }
        let mut reply = self.send_or_drop_reasoning(&text_only, stream).await?;
        if lock(&self.text_only_models).insert(model.clone()) {
            let warning = format!("{model} refused an image, and goes on without images");
            reply.warnings.push(warning);
        }
        Ok(reply)
    }

    /// Returns the size of `model`'s context, if the server decides that and says so.
    pub async fn context_tokens(&self, model: &str) -> Result<Option<u64>> {
        Ok(self.serving(model).await?.context_tokens())
    }

    /// Describes what shapes a call beside its request.
    pub fn route(&self) -> Route {
        let mut route = Route::new(self.endpoint.account());
        route.settings = json!({
            "family": self.family,
            "reasoning": self.runtime.reasoning,
            "maxOutputTokens": self.runtime.max_output_tokens,
            "parameters": self.runtime.parameters,
        });
        route.temperature = self.wire.temperature(&self.runtime);
        route
    }

    /// Sends a request, and sends it again without its reasoning if the server refuses that.
    /// Otherwise a new key or address would end the session for good.
    async fn send_or_drop_reasoning(&self, request: &Request, stream: Stream<'_>) -> Result<Reply> {
        let outcome = self.send(request, stream).await;
        if outcome.as_ref().is_err_and(fallback::rejects_reasoning)
            && let Some(plain) = fallback::without_reasoning(request)
        {
            return self.send(&plain, stream).await;
        }
        outcome
    }

    /// Sends a request once, in the format that suits its model.
    async fn send(&self, request: &Request, stream: Stream<'_>) -> Result<Reply> {
        let serving = self.serving(request.model_id()).await?;
        let wire: &dyn Wire = match &serving {
            Serving::Ollama(ollama) => ollama,
            _ => &*self.wire,
        };
        let outcome = self.exchange(wire, request, stream).await;
        let mut reply = outcome.map_err(|error| wire.explain(error))?;
        reply.warnings.extend(wire.warning(request, &self.runtime));
        if !self.is_hosted && seems_truncated(request, &reply.usage) {
            reply.warnings.push(TRUNCATION_WARNING.into());
        }
        Ok(reply)
    }

    /// Posts a request, and gives each event of the response to the format's reader.
    async fn exchange(
        &self,
        wire: &dyn Wire,
        request: &Request,
        stream: Stream<'_>,
    ) -> Result<Reply> {
        let endpoint = &self.endpoint;
        let failures = endpoint.failures();
        let body = wire.encode(request, &self.runtime)?;
        let mut events = match wire.target(request, endpoint.base_path()) {
            Target::Events(path) => endpoint.stream_events(&path, body).await?,
            Target::NativeLines(path) => endpoint.stream_native_lines(&path, body).await?,
        };
        let mut reader = wire.reader(request, stream);
        let mut flow = Flow::More;
        while flow == Flow::More
            && let Some(data) = events.next().await
        {
            flow = reader.read(&data?).map_err(|fault| match fault {
                Fault::Unreadable(cause) => failures.unreadable(cause),
                Fault::Refused { status, body } => failures.refused(status, &body),
            })?;
        }
        if flow == Flow::Done {
            _ = tokio::time::timeout(TRAILER_TIMEOUT, events.next()).await;
        }
        reader.finish(flow).ok_or_else(|| failures.cut_off())
    }

    async fn serving(&self, model: &str) -> Result<Serving> {
        match &self.local_server {
            Some(server) => server.serving(&self.endpoint, &self.runtime, model).await,
            None => Ok(Serving::Unknown),
        }
    }
}

const TRUNCATION_WARNING: &str = "the server counted far fewer tokens than were sent, so it has \
    probably dropped part of the conversation; raise its context size (Ollama: \
    OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size; vLLM: --max-model-len)";

/// Whether the server counted far fewer tokens than were sent. A server behind a gateway cannot be
/// asked for its window, so only the count shows that it has dropped part of a prompt.
fn seems_truncated(request: &Request, usage: &Usage) -> bool {
    /// Real text has about four bytes for each token.
    const MAX_BYTES_PER_TOKEN: u64 = 10;
    let mut sent_bytes = request.system.len();
    for message in &request.messages {
        if let Message::User { text, .. } | Message::ToolResult { content: text, .. } = &**message {
            sent_bytes += text.len();
        }
    }
    let counted = usage.context_tokens();
    counted >= 500 && sent_bytes as u64 > counted.saturating_mul(MAX_BYTES_PER_TOKEN)
}
