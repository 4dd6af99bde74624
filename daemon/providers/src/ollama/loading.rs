//! Finding out, and where need be raising, the size of context with which Ollama runs a model.

use serde_json::{Value, json};
use wstack_api::{Error, Result};

use super::fields;
use crate::remote::Remote;
use crate::serving::Serving;
use crate::wire::{items, text};

/// What Ollama gives a model on most machines when nobody has chosen. A few files fill it.
const OLLAMAS_DEFAULT: u64 = 4096;
/// What is asked for in its place. Ollama's own default with 24 GB of video memory is the same.
const WANTED: u64 = 32_768;

/// A model as Ollama runs it.
#[derive(Clone)]
pub(crate) struct Model {
    /// Sent with every request as `num_ctx`.
    pub context_tokens: u64,
    pub thinks: bool,
    /// Whether it takes an effort, and cannot be told not to think.
    pub has_efforts: bool,
}

/// Asks Ollama about a model, and loads it with a context that an agent can work in.
pub(crate) async fn prepare(remote: &Remote, name: &str) -> Result<Serving> {
    let shown = match remote
        .endpoint
        .call("api/show", &json!({ "model": name }), remote.idle_timeout())
        .await
    {
        Ok(shown) if shown["model_info"].is_object() => shown,
        Err(error) if !is_missing(&error) => return Err(error),
        // A gateway may pass on only `/v1`. If it is the model that is missing, the request will
        // say so.
        _ => return Ok(Serving::Unknown),
    };
    let facts = &shown["model_info"];
    let trained =
        facts[format!("{}.context_length", text(&facts["general.architecture"]))].as_u64();
    let trained = trained.filter(|tokens| *tokens > 0);
    // Ollama's cloud gives each model all of its context.
    if shown["remote_host"].is_string() || remote.endpoint.is_at("https://ollama.com/v1") {
        return Ok(trained.map_or(Serving::Unknown, Serving::Context));
    }
    let most = trained.unwrap_or(u64::MAX);
    let context_tokens = match chosen_by_user(remote, name, &shown) {
        Some(chosen) => chosen.min(most),
        None => choose(remote, name, most).await?,
    };
    Ok(Serving::Ollama(Model {
        context_tokens,
        thinks: items(&shown["capabilities"])
            .iter()
            .any(|capability| capability == "thinking"),
        has_efforts: matches!(text(&shown["details"]["family"]), "gptoss" | "gpt-oss"),
    }))
}

/// `num_ctx` from `modelRuntime.parameters`, else from the model's Modelfile.
fn chosen_by_user(remote: &Remote, name: &str, shown: &Value) -> Option<u64> {
    let in_modelfile = || {
        let value = text(&shown["parameters"])
            .lines()
            .find_map(|line| line.trim().strip_prefix("num_ctx "))?;
        // Go prints a large number as `1.048576e+06`.
        value.trim().parse::<f64>().ok().map(|tokens| tokens as u64)
    };
    let in_config = fields(&remote.runtime, name, None)["options"]["num_ctx"].as_u64();
    in_config.or_else(in_modelfile).filter(|tokens| *tokens > 0)
}

/// The server's own size, unless that is the small default; then the largest up to [`WANTED`] that
/// it can load.
async fn choose(remote: &Remote, name: &str, most: u64) -> Result<u64> {
    let mut loaded = loaded_size(remote, name).await;
    if loaded.is_none() {
        // Only a loaded model shows what `OLLAMA_CONTEXT_LENGTH` or the machine's memory has
        // decided.
        load(remote, name, None).await?;
        loaded = loaded_size(remote, name).await;
    }
    let own = loaded.unwrap_or(OLLAMAS_DEFAULT).min(most);
    if own > OLLAMAS_DEFAULT {
        return Ok(own);
    }
    let mut size = WANTED.min(most);
    while size > own {
        match load(remote, name, Some(size)).await {
            Ok(()) => return Ok(size),
            // That is how it says that the memory is not enough.
            Err(error) if error.status == Some(500) => size /= 2,
            Err(error) => return Err(error),
        }
    }
    Ok(own)
}

/// A request without messages only loads the model.
async fn load(remote: &Remote, name: &str, context_tokens: Option<u64>) -> Result<()> {
    let mut request = fields(&remote.runtime, name, context_tokens);
    request["messages"] = json!([]);
    request["stream"] = json!(false);
    remote
        .endpoint
        .call("api/chat", &request, remote.idle_timeout())
        .await
        .map(drop)
}

async fn loaded_size(remote: &Remote, name: &str) -> Option<u64> {
    let running = remote.endpoint.look("api/ps", None).await?;
    let plain = |name: &str| name.strip_suffix(":latest").unwrap_or(name).to_lowercase();
    let entry = items(&running["models"])
        .iter()
        .find(|entry| plain(text(&entry["name"])) == plain(name))?;
    entry["context_length"]
        .as_u64()
        .filter(|tokens| *tokens > 0)
}

/// Whether the address answered, but has no such route or model.
fn is_missing(error: &Error) -> bool {
    matches!(error.status, Some(200..=407 | 501))
}
