//! Asking a server that the user runs how large a context it gives a model.
//!
//! That is a setting of the server, and often far less than the model could take, so no table can
//! know it.

use serde_json::Value;
use wstack_api::Result;

use crate::http::Endpoint;
use crate::ollama;
use crate::remote::Remote;
use crate::wire::items;

/// The program behind an address that speaks Chat Completions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Server {
    Ollama,
    LlamaCpp,
    LmStudio,
    Vllm,
    /// It goes by another name, and may be any of these.
    Unnamed,
}

/// What a server says about one model.
#[derive(Clone)]
pub(crate) enum Serving {
    /// Ollama has loaded it, and is spoken to through its own API.
    Ollama(ollama::Model),
    /// A request and its reply may have this many tokens together.
    Context(u64),
    /// The server will know once the first request has loaded the model.
    NotLoaded,
    Unknown,
}

impl Serving {
    pub fn context_tokens(&self) -> Option<u64> {
        match self {
            Self::Ollama(model) => Some(model.context_tokens),
            Self::Context(tokens) => Some(*tokens),
            Self::NotLoaded | Self::Unknown => None,
        }
    }
}

impl Server {
    /// `None` for a service on the internet, which is not to be sent questions that it does not
    /// know.
    pub fn of(provider: &str, endpoint: &Endpoint) -> Option<Self> {
        match provider {
            "ollama" => Some(Self::Ollama),
            "llamacpp" => Some(Self::LlamaCpp),
            "lmstudio" => Some(Self::LmStudio),
            "vllm" => Some(Self::Vllm),
            _ => endpoint.is_plain_http().then_some(Self::Unnamed),
        }
    }

    /// Fails only if Ollama cannot be asked, since a request that it got the usual way might be
    /// cut.
    pub async fn ask(self, remote: &Remote, model: &str) -> Result<Serving> {
        let endpoint = &remote.endpoint;
        let serving = match self {
            Self::Ollama => return ollama::prepare(remote, model).await,
            Self::LlamaCpp => ask_llama_cpp(endpoint, model).await,
            Self::LmStudio => ask_lm_studio(endpoint, model).await,
            Self::Vllm => ask_vllm(endpoint, model).await,
            Self::Unnamed => {
                let (version, llama_cpp, lm_studio, vllm) = tokio::join!(
                    endpoint.look("api/version", None),
                    ask_llama_cpp(endpoint, model),
                    ask_lm_studio(endpoint, model),
                    ask_vllm(endpoint, model),
                );
                match version {
                    Some(answer) if answer["version"].is_string() => {
                        return ollama::prepare(remote, model).await;
                    }
                    _ => llama_cpp.or(lm_studio).or(vllm),
                }
            }
        };
        // A server that is only starting must be asked again.
        Ok(serving.unwrap_or(if endpoint.has_answered() {
            Serving::Unknown
        } else {
            Serving::NotLoaded
        }))
    }
}

/// `/props` has the size of one slot. A server with several models needs to be told which is meant.
async fn ask_llama_cpp(endpoint: &Endpoint, model: &str) -> Option<Serving> {
    let properties = endpoint.look("props", Some(("model", model))).await?;
    context(&properties["default_generation_settings"]["n_ctx"])
}

async fn ask_lm_studio(endpoint: &Endpoint, model: &str) -> Option<Serving> {
    let listing = endpoint.look("api/v0/models", None).await?;
    let entry = entry_of(&listing, model)?;
    entry["state"].as_str()?;
    Some(context(&entry["loaded_context_length"]).unwrap_or(Serving::NotLoaded))
}

async fn ask_vllm(endpoint: &Endpoint, model: &str) -> Option<Serving> {
    let listing = endpoint.look("v1/models", None).await?;
    context(&entry_of(&listing, model)?["max_model_len"])
}

fn entry_of<'a>(listing: &'a Value, model: &str) -> Option<&'a Value> {
    items(&listing["data"])
        .iter()
        .find(|entry| entry["id"] == model)
}

fn context(tokens: &Value) -> Option<Serving> {
    tokens
        .as_u64()
        .filter(|tokens| *tokens > 0)
        .map(Serving::Context)
}
