//! Turns a partial name, or none, into a provider and a model.

use futures_util::future::join_all;
use wstack_api::{Error, Result};

use crate::directory::Directory;
use crate::presets::{self, OPENAI_URL, PRESETS, canonical};
use crate::remote::Remote;
use crate::wire::model::version;

/// The variable that names the local servers to look for, joined by commas. `none` looks for none.
const LOCAL_SERVERS: &str = "WRONGSTACK_LOCAL_SERVERS";
const OPENAI_COMPATIBLE: &str = "openai-compatible";

/// Chooses among the providers of a directory.
pub(crate) struct Chooser<'a> {
    pub directory: &'a Directory,
    /// The config's `model`.
    pub configured_model: Option<&'a str>,
}

/// A provider, and its model if that is known yet.
pub(crate) struct PartialName<'a> {
    pub provider: &'a str,
    pub model: Option<String>,
}

impl<'a> Chooser<'a> {
    /// Returns the name that was asked for, or else the configured one, or else a detected one.
    pub async fn name(&self, requested: Option<&'a str>) -> Result<PartialName<'a>> {
        if let Some(name) = requested {
            return self.parse(name);
        }
        if let Some(provider) = self.directory.default_provider() {
            let provider = canonical(provider);
            let model = self
                .configured_model
                .map(|name| match name.split_once('/') {
                    Some((prefix, model)) if canonical(prefix) == provider => model.to_owned(),
                    _ => name.to_owned(),
                });
            return Ok(PartialName { provider, model });
        }
        match self.configured_model {
            Some(name) => self.parse(name),
            None => self.detect().await?.ok_or_else(|| self.no_model()),
        }
    }

    /// Reads `provider/model`, or a provider or a model alone.
    pub fn parse(&self, name: &'a str) -> Result<PartialName<'a>> {
        let (provider, model) = match name.split_once('/') {
            Some(both) => both,
            None if self.directory.ids().contains(&canonical(name)) => (name, ""),
            None => (self.provider_of(name)?, name),
        };
        Ok(PartialName {
            provider: canonical(provider),
            model: (!model.is_empty()).then(|| model.to_owned()),
        })
    }

    /// Finds the first service that has a key, or else the first local server that lists a model.
    pub async fn detect(&self) -> Result<Option<PartialName<'a>>> {
        if let Some(provider) = self.first_with_key() {
            return Ok(Some(PartialName {
                provider,
                model: None,
            }));
        }
        let mut probes = Vec::new();
        for provider in self.servers_to_probe() {
            let remote = self.directory.remote(provider)?;
            probes.push(async move {
                let first = remote.endpoint.models().await.into_iter().next()?;
                Some(PartialName {
                    provider,
                    model: Some(first),
                })
            });
        }
        Ok(join_all(probes).await.into_iter().flatten().next())
    }

    /// Returns the model to use when only a provider is named.
    pub async fn default_model(&self, provider: &str, remote: &Remote) -> Result<String> {
        let config = self.directory.config(provider);
        if let Some(model) = config.and_then(|config| config.model.clone()) {
            return Ok(model);
        }
        let preset = presets::find(provider);
        let usual = preset.and_then(|preset| preset.default_model);
        let is_at_usual_address =
            preset.is_some_and(|preset| remote.endpoint.is_at(preset.base_url));
        if let Some(usual) = usual
            && (is_at_usual_address || !remote.wire.lists_models())
        {
            return Ok(usual.into());
        }
        let listed = remote.endpoint.models().await;
        // A gateway lists hundreds of models, and its first is no better a guess than the usual.
        if let Some(usual) = usual
            && (listed.is_empty() || listed.iter().any(|model| model == usual))
        {
            return Ok(usual.into());
        }
        listed.into_iter().next().ok_or_else(|| {
            Error::config(format!("{provider} did not say which models it has")).hint(format!(
                "check that it is running, or name one with `--model {provider}/NAME`"
            ))
        })
    }

    /// Returns the provider for a model that is named alone.
    fn provider_of(&self, model: &str) -> Result<&'a str> {
        if let Some(provider) = self.directory.default_provider() {
            Ok(provider)
        } else if model.starts_with("claude-") {
            Ok("anthropic")
        } else if model.starts_with("gemini-") {
            Ok("google")
        } else if version(model, "gpt-").is_none() {
            let message = format!("`{model}` does not say which provider serves it");
            let hint = format!("write it as PROVIDER/MODEL, such as `ollama/{model}`");
            Err(Error::invalid(message).hint(hint))
        } else if self.is_openai_redirected() {
            Ok(OPENAI_COMPATIBLE)
        } else {
            Ok("openai")
        }
    }

    fn first_with_key(&self) -> Option<&'static str> {
        // The two share their variables, and few servers but OpenAI's own speak the Responses API.
        let skips_openai = self.is_openai_redirected() && self.directory.has_key(OPENAI_COMPATIBLE);
        PRESETS
            .iter()
            .filter(|preset| !preset.is_local())
            .map(|preset| preset.id)
            .filter(|id| !(skips_openai && *id == "openai"))
            .find(|id| self.directory.has_key(id))
    }

    fn servers_to_probe(&self) -> Vec<&'static str> {
        let mut servers = Vec::new();
        if self.is_openai_redirected() {
            servers.push(OPENAI_COMPATIBLE);
        }
        let wanted = self.directory.env().get(LOCAL_SERVERS);
        for preset in PRESETS.iter().filter(|preset| preset.is_local()) {
            if wanted.is_none_or(|ids| ids.split(',').any(|id| id.trim() == preset.id)) {
                servers.push(preset.id);
            }
        }
        servers
    }

    /// Whether the person has pointed `openai-compatible` at a server that is not OpenAI's.
    fn is_openai_redirected(&self) -> bool {
        self.directory
            .custom_address(OPENAI_COMPATIBLE)
            .is_some_and(|url| url.trim_end_matches('/') != OPENAI_URL)
    }

    fn no_model(&self) -> Error {
        let starter = match self.directory.starter() {
            Some(_) => "pass `--model local` to download a small model and run it here; or ",
            None => "",
        };
        let message =
            "no model to use: there is no API key in the environment, and no local server answered";
        Error::config(message).hint(format!(
            "{starter}set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or \
             OPENROUTER_API_KEY, or run `wstack auth set PROVIDER`; or start Ollama, llama.cpp, \
             LM Studio or vLLM; or set OPENAI_BASE_URL and pass `--model openai-compatible/NAME`",
        ))
    }
}
