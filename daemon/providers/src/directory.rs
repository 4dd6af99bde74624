//! Finds a provider's address and key in the config, the environment and the presets.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wstack_api::{Environment, Error, Provider, Result, lock, suggest};

use crate::formats;
use crate::formats::chat::dialect::Dialect;
use crate::local_server::LocalServer;
use crate::presets::{self, PRESETS, Preset, canonical};
use crate::remote::Remote;
use crate::settings::{Family, ProviderConfig, Runtime, Settings};
use crate::transport::connections::Connections;
use crate::transport::endpoint::{Endpoint, EndpointConfig};

/// The one model of the provider `local`.
pub const STARTER_MODEL: &str = "local/smollm2-1.7b";
/// The id of the starter model's provider.
pub(crate) const STARTER_ID: &str = "local";
/// The start of a key that the npm WrongStack has encrypted.
const ENCRYPTED_PREFIX: &str = "enc:";
/// The variables that can name a proxy. One that holds a login is a secret.
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

/// The providers that one session can name.
#[derive(Default)]
pub(crate) struct Directory {
    /// The config's `provider`, to which `api_key` and `base_url` belong.
    default_provider: Option<String>,
    api_key: Option<String>,
    base_url: Option<String>,
    providers: BTreeMap<String, ProviderConfig>,
    runtime: Runtime,
    env: Environment,
    connections: Connections,
    starter: Option<Arc<dyn Provider>>,
    /// The providers that have been used, by id. Each keeps what it has learnt about its server.
    remotes: Mutex<HashMap<String, Arc<Remote>>>,
}

/// An API key.
struct Key {
    value: String,
    /// The variable or config key that it came from.
    source: String,
}

impl Key {
    fn new(value: &str, source: impl Into<String>) -> Self {
        Self {
            value: value.trim().into(),
            source: source.into(),
        }
    }
}

impl Directory {
    /// Makes a directory that takes keys and addresses only from `env`.
    pub fn new(env: Environment) -> Self {
        Self {
            env,
            ..Self::default()
        }
    }

    /// Makes a directory that also reads the config, and shares `connections`.
    pub fn with_settings(
        settings: Settings<'_>,
        env: Environment,
        connections: &Connections,
    ) -> Self {
        Self {
            default_provider: settings.provider.map(String::from),
            api_key: settings.api_key.map(String::from),
            base_url: settings.base_url.map(String::from),
            providers: settings.providers.clone(),
            runtime: settings.runtime.clone(),
            connections: connections.clone(),
            ..Self::new(env)
        }
    }

    /// Adds the starter model's provider, unless the config has another with its id.
    pub fn offer_starter(&mut self, starter: Arc<dyn Provider>) {
        let is_default = self.default_provider() == Some(STARTER_ID) && self.base_url.is_some();
        if !is_default && !self.providers.contains_key(STARTER_ID) {
            self.starter = Some(starter);
        }
    }

    /// Returns the starter model's provider, if it is on offer.
    pub fn starter(&self) -> Option<&dyn Provider> {
        self.starter.as_deref()
    }

    /// Returns the config's `provider`, as it is written there.
    pub fn default_provider(&self) -> Option<&str> {
        self.default_provider.as_deref()
    }

    /// Returns the session's environment.
    pub fn env(&self) -> &Environment {
        &self.env
    }

    /// Returns the id of every provider that can be named.
    pub fn ids(&self) -> Vec<&str> {
        let mut ids: Vec<_> = PRESETS.iter().map(|preset| preset.id).collect();
        ids.extend(self.providers.keys().map(String::as_str));
        ids.extend(self.default_provider());
        if self.starter.is_some() {
            ids.push(STARTER_ID);
        }
        ids
    }

    /// Returns a provider's entry in the config's `providers`.
    pub fn config(&self, id: &str) -> Option<&ProviderConfig> {
        if let Some(config) = self.providers.get(id) {
            return Some(config);
        }
        let (_, config) = self
            .providers
            .iter()
            .find(|(name, _)| canonical(name) == id)?;
        Some(config)
    }

    /// Returns the address that the person has given a provider, if any.
    pub fn custom_address(&self, id: &str) -> Option<String> {
        if let Some(address) = presets::find(id).and_then(|preset| preset.address_in(&self.env)) {
            return Some(address);
        }
        if self.is_default(id) && self.base_url.is_some() {
            return self.base_url.clone();
        }
        self.config(id)?.base_url.clone()
    }

    /// Whether a provider has a key in the config, or in its usual variable.
    pub fn has_key(&self, id: &str) -> bool {
        self.key(id, &[presets::key_variable(id)]).is_some()
    }

    /// Returns the one of the `lost` variables that a provider cannot be reached without, as it
    /// was before: its address, its proxy or its key.
    pub fn missing_variable<'a>(&self, id: &str, lost: &'a [String]) -> Option<&'a str> {
        let addresses = presets::find(id).map_or(&[][..], |preset| preset.url_variables);
        let mut keys = presets::key_variables(id);
        if self.key(id, &keys).is_some() {
            keys.clear();
        } else if let Some(config) = self.config(id) {
            keys.extend(config.env_vars.iter().cloned());
        }
        let is_needed = |name: &&String| {
            addresses.contains(&name.as_str())
                || PROXY_VARIABLES.contains(&name.to_lowercase().as_str())
                || keys.contains(name)
        };
        let mut missing = lost.iter().filter(|name| self.env.get(name).is_none());
        missing.find(is_needed).map(String::as_str)
    }

    /// Returns the provider with this id, and sets it up when it is first asked for.
    pub fn remote(&self, id: &str) -> Result<Arc<Remote>> {
        let mut remotes = lock(&self.remotes);
        if let Some(remote) = remotes.get(id) {
            return Ok(remote.clone());
        }
        let remote = Arc::new(self.set_up(id)?);
        remotes.insert(id.into(), remote.clone());
        Ok(remote)
    }

    fn set_up(&self, id: &str) -> Result<Remote> {
        let preset = presets::find(id);
        let config = self.config(id);
        let key = self.key(id, &presets::key_variables(id));
        let base_url = match (self.custom_address(id), preset) {
            (Some(address), _) => address,
            (None, Some(preset)) if key.is_some() || preset.is_local() => preset.base_url.into(),
            (None, Some(_)) => return Err(self.missing_key(id)),
            (None, None) => return Err(self.unknown_provider(id)),
        };
        let key_advice = match &key {
            Some(key) if self.env.is_stored_key(&key.source) => {
                format!("check the stored key, which `wstack auth set {id}` replaces")
            }
            Some(key) => format!("check the key in {}", key.source),
            None => format!("no key was sent; {}", presets::how_to_add_key(id)),
        };
        let endpoint_config = EndpointConfig {
            provider: id,
            base_url: &base_url,
            idle_timeout: Duration::from_millis(self.runtime.idle_timeout_ms.get()),
            key: key.as_ref().map(|key| key.value.as_str()),
            key_advice: &key_advice,
        };
        let mut endpoint = Endpoint::new(endpoint_config, &self.env, &self.connections)?;

        let family = config
            .and_then(|config| config.family)
            .or(preset.map(|preset| preset.family))
            .unwrap_or(Family::OpenaiCompatible);
        // A service keeps its dialect under any name.
        let service = PRESETS.iter().find(|known| is_at_preset(&endpoint, known));
        let dialect = service
            .or(preset)
            .map_or(Dialect::Plain, |preset| preset.dialect);
        let wire = formats::for_family(family, dialect);

        for header in wire.fixed_headers() {
            endpoint.add_header(header.name, &header.value)?;
        }
        if let Some(key) = &key {
            let header = wire.key_header(&key.value);
            let added = endpoint.add_header(header.name, &header.value);
            added.map_err(|error| error.hint(&key_advice))?;
        }
        for (name, value) in config.into_iter().flat_map(|config| &config.headers) {
            endpoint.add_header(name, value)?;
        }

        let is_hosted =
            preset.is_some_and(|preset| !preset.is_local() && is_at_preset(&endpoint, preset));
        let local_server = match family {
            Family::OpenaiCompatible => LocalServer::new(id, &endpoint),
            _ => None,
        };
        Ok(Remote {
            family,
            wire,
            endpoint,
            runtime: self.runtime.clone(),
            is_hosted,
            local_server,
            text_only_models: Mutex::default(),
        })
    }

    /// Whether the top-level `apiKey` and `baseUrl` are this provider's.
    fn is_default(&self, id: &str) -> bool {
        self.default_provider().map(canonical) == Some(id)
    }

    /// Finds a provider's key: in the config, then in the variables that the config names, and then
    /// in `usual_variables`.
    fn key(&self, id: &str, usual_variables: &[String]) -> Option<Key> {
        let is_readable = |key: &&str| !key.starts_with(ENCRYPTED_PREFIX);
        if let Some(key) = self.top_level_key(id).filter(is_readable) {
            return Some(Key::new(key, "`apiKey`"));
        }
        if let Some(key) = self.own_key(id).filter(is_readable) {
            return Some(Key::new(key, format!("`providers.{id}.apiKey`")));
        }
        let named = self
            .config(id)
            .into_iter()
            .flat_map(|config| &config.env_vars);
        named
            .chain(usual_variables)
            .find_map(|name| Some(Key::new(self.env.get(name)?, name)))
    }

    fn top_level_key(&self, id: &str) -> Option<&str> {
        self.api_key.as_deref().filter(|_| self.is_default(id))
    }

    fn own_key(&self, id: &str) -> Option<&str> {
        self.config(id)?.api_key.as_deref()
    }

    fn missing_key(&self, id: &str) -> Error {
        let is_encrypted = [self.top_level_key(id), self.own_key(id)]
            .into_iter()
            .flatten()
            .any(|key| key.starts_with(ENCRYPTED_PREFIX));
        let message = if is_encrypted {
            format!(
                "WrongStack has encrypted the API key for {id} in config, and wstack cannot read it"
            )
        } else {
            format!("there is no API key for {id}")
        };
        Error::config(message).hint(presets::how_to_add_key(id))
    }

    fn unknown_provider(&self, id: &str) -> Error {
        let known: Vec<_> = PRESETS.iter().map(|preset| preset.id).collect();
        let known = known.join(", ");
        let otherwise = format!("use one of {known}, or set `providers.{id}.baseUrl`");
        let others = self.ids().into_iter().filter(|other| *other != id);
        let hint = suggest(id, others, &otherwise);
        Error::config(format!("there is no provider `{id}`")).hint(hint)
    }
}

fn is_at_preset(endpoint: &Endpoint, preset: &Preset) -> bool {
    endpoint.is_at(preset.base_url) || endpoint.is_at(&format!("{}/v1", preset.base_url))
}
