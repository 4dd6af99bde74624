//! From a name, the config and the session's environment to a provider.

use futures_util::future::join_all;
use wstack_api::{Environment, Error, Result, suggest};

use crate::chat::Dialect;
use crate::http::{Endpoint, Key};
use crate::presets::{self, OPENAI_URL, PRESETS, canonical};
use crate::remote::Remote;
use crate::serving::Server;
use crate::{Connections, Family, ProviderConfig, Settings, key_variable, wire};

/// Names the local servers to look for, joined by commas; `none` looks for none.
const LOCAL_SERVERS: &str = "WRONGSTACK_LOCAL_SERVERS";
const COMPATIBLE: &str = "openai-compatible";
/// How a key starts that the npm WrongStack has encrypted.
const ENCRYPTED: &str = "enc:";
pub(crate) const STARTER: &str = "local";

/// A provider's id, and its model if that is known yet.
type Name<'a> = (&'a str, Option<String>);

pub(crate) struct Chooser<'a> {
    pub settings: Settings<'a>,
    pub env: &'a Environment,
    pub connections: &'a Connections,
    pub has_starter: bool,
}

impl<'a> Chooser<'a> {
    pub async fn name(&self, requested: Option<&'a str>) -> Result<Name<'a>> {
        match (requested, self.settings.provider, self.settings.model) {
            (Some(name), ..) | (None, None, Some(name)) => self.split(name),
            (None, Some(id), model) => {
                let bare = model.map(|name| match name.split_once('/') {
                    Some((prefix, model)) if canonical(prefix) == canonical(id) => model,
                    _ => name,
                });
                Ok((canonical(id), bare.map(String::from)))
            }
            (None, None, None) => self.detect().await?.ok_or_else(|| self.no_model()),
        }
    }

    pub fn split(&self, name: &'a str) -> Result<Name<'a>> {
        let (id, model) = match (name.split_once('/'), self.settings.provider) {
            (Some(both), _) => both,
            _ if self.ids().any(|id| id == canonical(name)) => (name, ""),
            (None, Some(id)) => (id, name),
            _ if name.starts_with("claude-") => ("anthropic", name),
            _ if name.starts_with("gemini-") => ("google", name),
            _ if wire::version(name, "gpt-").is_some() => (
                if self.is_openai_elsewhere() {
                    COMPATIBLE
                } else {
                    "openai"
                },
                name,
            ),
            _ => {
                return Err(Error::invalid(format!(
                    "`{name}` does not say which provider serves it"
                ))
                .hint(format!(
                    "write it as PROVIDER/MODEL, such as `ollama/{name}`"
                )));
            }
        };
        Ok((
            canonical(id),
            Some(model.to_owned()).filter(|model| !model.is_empty()),
        ))
    }

    fn ids(&self) -> impl Iterator<Item = &'a str> {
        let configured = self
            .settings
            .providers
            .keys()
            .map(String::as_str)
            .chain(self.settings.provider);
        PRESETS
            .iter()
            .map(|preset| preset.id)
            .chain(configured)
            .chain(self.has_starter.then_some(STARTER))
    }

    pub async fn detect(&self) -> Result<Option<Name<'a>>> {
        let has_key = |id: &str| self.key(id, &[key_variable(id)]).is_some();
        // The two share their variables, and few servers but OpenAI's own speak the Responses API.
        let is_passed_over =
            |id: &str| id == "openai" && self.is_openai_elsewhere() && has_key(COMPATIBLE);
        if let Some(preset) = PRESETS
            .iter()
            .find(|it| !it.is_local() && has_key(it.id) && !is_passed_over(it.id))
        {
            return Ok(Some((preset.id, None)));
        }
        let wanted = |id: &str| {
            self.env
                .get(LOCAL_SERVERS)
                .is_none_or(|ids| ids.split(',').any(|it| it.trim() == id))
        };
        let local = PRESETS
            .iter()
            .filter(|it| it.is_local() && wanted(it.id))
            .map(|it| it.id);
        let mut probes = Vec::new();
        for id in self
            .is_openai_elsewhere()
            .then_some(COMPATIBLE)
            .into_iter()
            .chain(local)
        {
            let endpoint = self.remote(id)?.endpoint;
            probes.push(async move { Some((id, Some(endpoint.first_model().await?))) });
        }
        Ok(join_all(probes).await.into_iter().flatten().next())
    }

    fn no_model(&self) -> Error {
        let starter = if self.has_starter {
            "pass `--model local` to download a small model and run it here; or "
        } else {
            ""
        };
        Error::config("no model to use: there is no API key in the environment, and no local server answered").hint(format!(
            "{starter}set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY, or run `wstack auth set \
             PROVIDER`; or start Ollama, llama.cpp, LM Studio or vLLM; or set OPENAI_BASE_URL and pass `--model \
             openai-compatible/NAME`",
        ))
    }

    fn is_openai_elsewhere(&self) -> bool {
        self.address(COMPATIBLE)
            .is_some_and(|url| url.trim_end_matches('/') != OPENAI_URL)
    }

    pub async fn default_model(
        &self,
        id: &str,
        Remote {
            endpoint, family, ..
        }: &Remote,
    ) -> Result<String> {
        let preset = presets::find(id);
        let is_usual_place = matches!(family, Family::Anthropic | Family::Google)
            || preset.is_some_and(|it| endpoint.is_at(it.base_url));
        let usual = preset
            .and_then(|preset| preset.default_model)
            .map(String::from);
        let model = match self.config(id).and_then(|config| config.model.clone()) {
            Some(model) => Some(model),
            None if is_usual_place && usual.is_some() => usual,
            // A gateway lists hundreds of models, and its first is no better a guess than ours.
            None => match endpoint.models().await {
                listed
                    if usual
                        .as_ref()
                        .is_some_and(|usual| listed.is_empty() || listed.contains(usual)) =>
                {
                    usual
                }
                listed => listed.into_iter().next(),
            },
        };
        model.ok_or_else(|| {
            Error::config(format!("{id} did not say which models it has")).hint(format!(
                "check that it is running, or name one with `--model {id}/NAME`"
            ))
        })
    }

    pub fn remote(&self, id: &str) -> Result<Remote> {
        let (preset, config, address) = (presets::find(id), self.config(id), self.address(id));
        let base_url = address
            .as_deref()
            .or(preset.map(|it| it.base_url))
            .ok_or_else(|| self.unknown(id))?;
        let key = self.key(id, &presets::key_variables(id));
        if key.is_none() && address.is_none() && preset.is_some_and(|preset| !preset.is_local()) {
            let top_key = self.settings.api_key.filter(|_| self.is_configured(id));
            let is_encrypted = |key: &str| key.starts_with(ENCRYPTED);
            let own_key = config.and_then(|config| config.api_key.as_deref());
            let message = if top_key.is_some_and(is_encrypted) || own_key.is_some_and(is_encrypted)
            {
                format!(
                    "WrongStack has encrypted the API key for {id} in config, and wstack cannot read it"
                )
            } else {
                format!("there is no API key for {id}")
            };
            return Err(Error::config(message).hint(presets::how_to_add_key(id)));
        }
        let family = config
            .and_then(|it| it.family)
            .or(preset.map(|it| it.family))
            .unwrap_or(Family::OpenaiCompatible);
        let mut endpoint = Endpoint::new(id, base_url, self.env, self.connections)?;
        endpoint.authenticate(family, key)?;
        config
            .into_iter()
            .flat_map(|it| &it.headers)
            .try_for_each(|(name, value)| endpoint.add_header(name, value))?;
        // A service keeps its ways under any name.
        let is_there = |url: &str| endpoint.is_at(url) || endpoint.is_at(&format!("{url}/v1"));
        let dialect = PRESETS
            .iter()
            .find(|it| is_there(it.base_url))
            .or(preset)
            .map_or(Dialect::Plain, |it| it.dialect);
        let is_hosted = preset.is_some_and(|it| !it.is_local() && is_there(it.base_url));
        let runtime = self.settings.runtime.clone();
        let server = if family == Family::OpenaiCompatible {
            Server::of(id, &endpoint)
        } else {
            None
        };
        let (text_only, served) = Default::default();
        Ok(Remote {
            family,
            dialect,
            endpoint,
            runtime,
            is_hosted,
            server,
            served,
            text_only,
        })
    }

    fn config(&self, id: &str) -> Option<&'a ProviderConfig> {
        let providers = self.settings.providers;
        providers
            .get(id)
            .or_else(|| Some(providers.iter().find(|(name, _)| canonical(name) == id)?.1))
    }

    /// Whether the top-level `apiKey` and `baseUrl` are this provider's.
    fn is_configured(&self, id: &str) -> bool {
        self.settings.provider.map(canonical) == Some(id)
    }

    /// The address that the person gave, if any.
    fn address(&self, id: &str) -> Option<String> {
        let from_env = presets::find(id)
            .and_then(|it| it.url_variables.iter().find_map(|name| self.env.get(name)));
        let from_env = from_env.map(|url| {
            if id == "ollama" {
                presets::ollama_url(url)
            } else {
                url.to_owned()
            }
        });
        let configured = self
            .settings
            .base_url
            .filter(|_| self.is_configured(id))
            .map(String::from);
        from_env
            .or(configured)
            .or_else(|| self.config(id)?.base_url.clone())
    }

    fn key(&self, id: &str, usual_variables: &[String]) -> Option<Key> {
        let config = self.config(id);
        let stored = [
            (
                self.settings.api_key.filter(|_| self.is_configured(id)),
                "`apiKey`".to_owned(),
            ),
            (
                config.and_then(|it| it.api_key.as_deref()),
                format!("`providers.{id}.apiKey`"),
            ),
        ];
        let stored = stored
            .into_iter()
            .find_map(|(key, source)| Some((key.filter(|it| !it.starts_with(ENCRYPTED))?, source)));
        let mut variables = config
            .into_iter()
            .flat_map(|it| &it.env_vars)
            .chain(usual_variables);
        let (value, source) = stored
            .or_else(|| variables.find_map(|name| Some((self.env.get(name)?, name.clone()))))?;
        Some(Key {
            value: value.trim().into(),
            source,
        })
    }

    fn unknown(&self, id: &str) -> Error {
        let known: Vec<_> = PRESETS.iter().map(|preset| preset.id).collect();
        let otherwise = format!(
            "use one of {}, or set `providers.{id}.baseUrl`",
            known.join(", ")
        );
        let hint = suggest(id, self.ids().filter(|other| *other != id), &otherwise);
        Error::config(format!("there is no provider `{id}`")).hint(hint)
    }
}
