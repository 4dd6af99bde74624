//! One service: where it is, which wire it speaks, and the options that go with each request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;
use wstack_api::{Error, ErrorKind, Message, Reply, Request, Result, Route, Stream, Usage, lock};

use crate::chat::Dialect;
use crate::http::{Endpoint, Flow};
use crate::serving::{Server, Serving};
use crate::{Family, Runtime, anthropic, chat, gemini, history, ollama, responses};

pub(crate) struct Remote {
    pub family: Family,
    pub dialect: Dialect,
    pub endpoint: Endpoint,
    pub runtime: Runtime,
    pub is_hosted: bool,
    /// Set for a server that the user runs, which decides for itself how large a context is.
    pub server: Option<Server>,
    /// What that server has said, by model. Held while it is asked.
    pub served: tokio::sync::Mutex<BTreeMap<String, Serving>>,
    /// The models that have refused images.
    pub text_only: Mutex<BTreeSet<String>>,
}

impl Remote {
    pub async fn complete(&self, request: &Request, stream: Stream<'_>) -> Result<Reply> {
        let opened = history::with_opening(request);
        let request = opened.as_ref().unwrap_or(request);
        let in_words = history::calls_in_words(request);
        let request = in_words.as_ref().unwrap_or(request);
        let Some(plain) = history::without_images(request) else {
            return self.send_adapted(request, stream).await;
        };
        // No table knows every local or routed model, so the server's answer decides.
        if !lock(&self.text_only).contains(&request.model) {
            match self.send_adapted(request, stream).await {
                Err(error) if may_be_over_images(&error) => {}
                outcome => return outcome,
            }
        }
        let mut reply = self.send_adapted(&plain, stream).await?;
        if lock(&self.text_only).insert(request.model.clone()) {
            reply.warnings.push(format!(
                "{} refused an image, and goes on without images",
                request.model
            ));
        }
        Ok(reply)
    }

    async fn send_adapted(&self, request: &Request, stream: Stream<'_>) -> Result<Reply> {
        match self.send(request, stream).await {
            // Otherwise a new key or address would end the session for good.
            Err(error) if disowns_reasoning(&error) => match history::without_reasoning(request) {
                Some(plain) => self.send(&plain, stream).await,
                None => Err(error),
            },
            outcome => outcome,
        }
    }

    async fn send(&self, request: &Request, stream: Stream<'_>) -> Result<Reply> {
        let mut reply = match self.family {
            Family::Anthropic => anthropic::complete(self, request, stream).await,
            Family::Openai => responses::complete(self, request, stream).await,
            Family::OpenaiCompatible => match self.serving(request.model_id()).await? {
                Serving::Ollama(model) => ollama::complete(self, &model, request, stream).await,
                _ => chat::complete(self, request, stream).await,
            },
            Family::Google => gemini::complete(self, request, stream).await,
        }?;
        if !self.is_hosted {
            reply
                .warnings
                .extend(truncation_warning(request, &reply.usage));
        }
        Ok(reply)
    }

    pub async fn post(
        &self,
        path: &str,
        body: Vec<u8>,
        handle: impl FnMut(&str) -> Result<Flow>,
    ) -> Result<Flow> {
        self.endpoint
            .stream(path, body, self.idle_timeout(), handle)
            .await
    }

    /// How long the server may be silent.
    pub fn idle_timeout(&self) -> Duration {
        Duration::from_millis(self.runtime.idle_timeout_ms.get())
    }

    /// How the server runs this model. It is asked until it has given a lasting answer.
    pub async fn serving(&self, model: &str) -> Result<Serving> {
        let Some(server) = self.server else {
            return Ok(Serving::Unknown);
        };
        let mut served = self.served.lock().await;
        if let Some(serving) = served.get(model) {
            return Ok(serving.clone());
        }
        let serving = server.ask(self, model).await?;
        if !matches!(serving, Serving::NotLoaded) {
            served.insert(model.into(), serving.clone());
        }
        Ok(serving)
    }

    pub fn route(&self) -> Route {
        let Runtime {
            reasoning,
            max_output_tokens,
            parameters,
            ..
        } = &self.runtime;
        let mut route = Route::new(self.endpoint.account());
        route.settings = json!({
            "family": self.family,
            "reasoning": reasoning,
            "maxOutputTokens": max_output_tokens,
            "parameters": parameters,
        });
        let parameters = &route.settings["parameters"];
        let for_gemini = parameters["generationConfig"]["temperature"].as_f64();
        route.temperature = for_gemini
            .filter(|_| self.family == Family::Google)
            .or(parameters["temperature"].as_f64());
        route
    }
}

/// Many servers only say that a message has the wrong shape; llama.cpp and Ollama say more, with
/// status 500.
fn may_be_over_images(error: &Error) -> bool {
    let said = error.message.to_lowercase();
    let names_images = ["image", "vision", "multimodal"]
        .iter()
        .any(|word| said.contains(word));
    match error.status {
        Some(400 | 415 | 422) => error.kind != ErrorKind::Overflow,
        Some(404 | 500 | 501) => names_images && !said.contains("overloaded"),
        _ => false,
    }
}

/// Signed and encrypted reasoning is good only for the account that it was made for.
fn disowns_reasoning(error: &Error) -> bool {
    let said = error.message.to_lowercase();
    let signs = [
        "could not be verified",
        "could not be decrypted",
        "thought signature",
        "`signature` in `thinking`",
    ];
    error.status == Some(400) && signs.iter().any(|sign| said.contains(sign))
}

/// A server behind a gateway cannot be asked for its window. If it drops part of a prompt, only the
/// count shows that.
fn truncation_warning(request: &Request, usage: &Usage) -> Option<String> {
    /// Real text has about four; beyond this, tokens are missing.
    const MOST_BYTES_PER_TOKEN: u64 = 10;
    let sizes = request.messages.iter().map(|message| match &**message {
        Message::User { text, .. } | Message::ToolResult { content: text, .. } => text.len(),
        _ => 0,
    });
    let (sent, counted) = (
        (request.system.len() + sizes.sum::<usize>()) as u64,
        usage.context_tokens(),
    );
    (counted >= 500 && sent > counted * MOST_BYTES_PER_TOKEN).then(|| {
        "the server counted far fewer tokens than were sent, so it has probably dropped part of the conversation; raise \
         its context size (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size; vLLM: --max-model-len)"
            .into()
    })
}
