//! Finds out, and where need be raises, the size of context with which Ollama runs a model.

use serde_json::{Value, json};
use wstack_api::{Error, Result};

use crate::formats::ollama::{Ollama, common_fields};
use crate::json::{items, text};
use crate::local_server::serving::Serving;
use crate::settings::Runtime;
use crate::transport::endpoint::Endpoint;

/// The size that Ollama gives a model on most machines when nobody has chosen. A few files fill it.
const SMALL_DEFAULT: u64 = 4096;
/// The size that is asked for in its place, which is Ollama's default with 24 GB of video memory.
const WANTED: u64 = 32_768;

/// Loads one model on an Ollama server.
pub(super) struct Loader<'a> {
    pub endpoint: &'a Endpoint,
    pub runtime: &'a Runtime,
    pub model: &'a str,
}

impl Loader<'_> {
    /// Asks Ollama about the model, and loads it with a context that an agent can work in.
    pub async fn prepare(&self) -> Result<Serving> {
        let question = json!({ "model": self.model });
        let description = match self.endpoint.post_native("api/show", &question).await {
            Ok(description) if description["model_info"].is_object() => description,
            Err(error) if !is_missing(&error) => return Err(error),
            // A gateway may pass on only `/v1`. If it is the model that is missing, the request
            // will say so.
            _ => return Ok(Serving::Unknown),
        };
        let trained = trained_size(&description["model_info"]);
        // Ollama's cloud gives each model all of its context.
        if description["remote_host"].is_string() || self.endpoint.is_at("https://ollama.com/v1") {
            return Ok(trained.map_or(Serving::Unknown, Serving::Context));
        }
        let max_size = trained.unwrap_or(u64::MAX);
        let context_tokens = match self.size_set_by_user(&description) {
            Some(size) => size.min(max_size),
            None => self.choose_size(max_size).await?,
        };
        let capabilities = items(&description["capabilities"]);
        Ok(Serving::Ollama(Ollama {
            context_tokens,
            thinks: capabilities.iter().any(|name| name == "thinking"),
            has_efforts: matches!(
                text(&description["details"]["family"]),
                "gptoss" | "gpt-oss"
            ),
        }))
    }

    /// Returns `num_ctx` from `modelRuntime.parameters`, or else from the model's Modelfile.
    fn size_set_by_user(&self, description: &Value) -> Option<u64> {
        let fields = common_fields(self.runtime, self.model, None);
        let in_config = fields["options"]["num_ctx"].as_u64();
        let size = in_config.or_else(|| modelfile_size(text(&description["parameters"])))?;
        (size > 0).then_some(size)
    }

    /// Returns the server's own size. If that is the small default, it returns the largest size up
    /// to [`WANTED`] that the server can load.
    async fn choose_size(&self, max_size: u64) -> Result<u64> {
        let mut loaded = self.loaded_size().await;
        if loaded.is_none() {
            // Only a loaded model shows what `OLLAMA_CONTEXT_LENGTH` or the machine's memory has
            // decided.
            self.load(None).await?;
            loaded = self.loaded_size().await;
        }
        let own_size = loaded.unwrap_or(SMALL_DEFAULT).min(max_size);
        if own_size > SMALL_DEFAULT {
            return Ok(own_size);
        }
        let mut size = WANTED.min(max_size);
        while size > own_size {
            match self.load(Some(size)).await {
                Ok(()) => return Ok(size),
                // This is how Ollama says that the memory is not enough.
                Err(error) if error.status == Some(500) => size /= 2,
                Err(error) => return Err(error),
            }
        }
        Ok(own_size)
    }

    /// Loads the model, by sending a request without messages.
    async fn load(&self, context_tokens: Option<u64>) -> Result<()> {
        let mut request = common_fields(self.runtime, self.model, context_tokens);
        request["messages"] = json!([]);
        request["stream"] = json!(false);
        self.endpoint.post_native("api/chat", &request).await?;
        Ok(())
    }

    async fn loaded_size(&self) -> Option<u64> {
        let running = self.endpoint.get_native("api/ps", None).await?;
        let normalize = |name: &str| name.strip_suffix(":latest").unwrap_or(name).to_lowercase();
        let entry = items(&running["models"])
            .iter()
            .find(|entry| normalize(text(&entry["name"])) == normalize(self.model))?;
        entry["context_length"].as_u64().filter(|size| *size > 0)
    }
}

/// Returns the size of context that a model was trained with.
fn trained_size(model_info: &Value) -> Option<u64> {
    let architecture = text(&model_info["general.architecture"]);
    let size = model_info[format!("{architecture}.context_length")].as_u64()?;
    (size > 0).then_some(size)
}

fn modelfile_size(parameters: &str) -> Option<u64> {
    let value = parameters
        .lines()
        .find_map(|line| line.trim().strip_prefix("num_ctx "))?;
    // Go prints a large number as `1.048576e+06`.
    let size: f64 = value.trim().parse().ok()?;
    Some(size as u64)
}

/// Whether the address answered, but has no such route or model.
fn is_missing(error: &Error) -> bool {
    matches!(error.status, Some(200..=407 | 501))
}
