//! Asks a server that the user runs how large a context it gives a model.
//!
//! That is a setting of the server, and often far less than the model could take, so no table can
//! know it.

mod ollama;
pub(crate) mod serving;

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::sync::Mutex;
use wstack_api::Result;

use self::serving::Serving;
use crate::json::items;
use crate::settings::Runtime;
use crate::transport::endpoint::Endpoint;

/// A server that the user runs, and what it has said about its models.
pub(crate) struct LocalServer {
    program: Program,
    /// The lasting answers, by model. The lock is held while the server is asked.
    answers: Mutex<BTreeMap<String, Serving>>,
}

/// The program behind an address that speaks Chat Completions.
#[derive(Clone, Copy)]
enum Program {
    Ollama,
    LlamaCpp,
    LmStudio,
    Vllm,
    /// The provider goes by another name, and may be any of these.
    Unnamed,
}

impl LocalServer {
    /// Returns the server behind a provider. A service on the internet gets `None`, so that it is
    /// not sent questions that it does not know.
    pub fn new(provider: &str, endpoint: &Endpoint) -> Option<Self> {
        let program = match provider {
            "ollama" => Program::Ollama,
            "llamacpp" => Program::LlamaCpp,
            "lmstudio" => Program::LmStudio,
            "vllm" => Program::Vllm,
            _ if endpoint.is_plain_http() => Program::Unnamed,
            _ => return None,
        };
        Some(Self {
            program,
            answers: Mutex::default(),
        })
    }

    /// Returns how the server runs `model`. The server is asked until it gives a lasting answer.
    ///
    /// This fails only if Ollama cannot be asked, because Ollama might cut a request that it got
    /// through Chat Completions.
    pub async fn serving(
        &self,
        endpoint: &Endpoint,
        runtime: &Runtime,
        model: &str,
    ) -> Result<Serving> {
        let mut answers = self.answers.lock().await;
        if let Some(serving) = answers.get(model) {
            return Ok(serving.clone());
        }
        let serving = self.ask(endpoint, runtime, model).await?;
        if !matches!(serving, Serving::NotLoaded) {
            answers.insert(model.into(), serving.clone());
        }
        Ok(serving)
    }

    async fn ask(&self, endpoint: &Endpoint, runtime: &Runtime, model: &str) -> Result<Serving> {
        let loader = ollama::Loader {
            endpoint,
            runtime,
            model,
        };
        let answer = match self.program {
            Program::Ollama => return loader.prepare().await,
            Program::LlamaCpp => ask_llama_cpp(endpoint, model).await,
            Program::LmStudio => ask_lm_studio(endpoint, model).await,
            Program::Vllm => ask_vllm(endpoint, model).await,
            Program::Unnamed => {
                let (ollama, llama_cpp, lm_studio, vllm) = tokio::join!(
                    endpoint.get_native("api/version", None),
                    ask_llama_cpp(endpoint, model),
                    ask_lm_studio(endpoint, model),
                    ask_vllm(endpoint, model),
                );
                if ollama.is_some_and(|answer| answer["version"].is_string()) {
                    return loader.prepare().await;
                }
                llama_cpp.or(lm_studio).or(vllm)
            }
        };
        match answer {
            Some(serving) => Ok(serving),
            None if endpoint.has_answered() => Ok(Serving::Unknown),
            // A server that is only starting must be asked again.
            None => Ok(Serving::NotLoaded),
        }
    }
}

/// Reads the size of one slot from `/props`. A server with several models must be told which one is
/// meant.
async fn ask_llama_cpp(endpoint: &Endpoint, model: &str) -> Option<Serving> {
    let properties = endpoint.get_native("props", Some(("model", model))).await?;
    context_of(&properties["default_generation_settings"]["n_ctx"])
}

async fn ask_lm_studio(endpoint: &Endpoint, model: &str) -> Option<Serving> {
    let listing = endpoint.get_native("api/v0/models", None).await?;
    let entry = find_model(&listing, model)?;
    if !entry["state"].is_string() {
        return None;
    }
    Some(context_of(&entry["loaded_context_length"]).unwrap_or(Serving::NotLoaded))
}

async fn ask_vllm(endpoint: &Endpoint, model: &str) -> Option<Serving> {
    let listing = endpoint.get_native("v1/models", None).await?;
    context_of(&find_model(&listing, model)?["max_model_len"])
}

fn find_model<'a>(listing: &'a Value, model: &str) -> Option<&'a Value> {
    items(&listing["data"])
        .iter()
        .find(|entry| entry["id"] == model)
}

fn context_of(tokens: &Value) -> Option<Serving> {
    let tokens = tokens.as_u64()?;
    (tokens > 0).then_some(Serving::Context(tokens))
}
