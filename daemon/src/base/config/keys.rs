//! The keys of a config file. `docs/reference/config.md` says what each does.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::Environment;
use wstack_core::Caps;
use wstack_core::compaction::ContextConfig;
use wstack_protocol::methods::Variables;
use wstack_providers::{ProviderConfig, Runtime, Settings};

use super::section::{ConfigSection, SectionValues};

/// The merged keys of the config files.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The version of the file format.
    #[default(1)]
    pub version: u32,
    provider: Option<String>,
    model: Option<String>,
    api_key: Option<String>,
    base_url: Option<String>,
    providers: BTreeMap<String, ProviderConfig>,
    /// How models are called.
    pub model_runtime: Runtime,
    context: ContextConfig,
    spending: Caps,
    /// How long an unattended turn outwaits an outage.
    #[default(3_600_000)]
    outage_wait_ms: u64,
    /// Whether calls run without approval.
    pub yolo: bool,
    /// Whether edits and sandboxed commands run without approval. It wins over `yolo`.
    pub auto: bool,
    /// Whether commands run in the sandbox.
    pub sandbox: bool,
    /// The limits and options of the built-in tools.
    pub tools: Tools,
    permissions: Permissions,
    env: Env,
    /// Read by [`Choices`](super::plugins::Choices), as is `extensions`.
    plugins: Value,
    extensions: BTreeMap<String, Value>,
    /// The MCP servers, by name.
    pub mcp_servers: BTreeMap<String, wstack_mcp::ServerConfig>,
    verify: Verify,
    /// The settings of the code index.
    pub index: wstack_plugins::IndexSettings,
    /// Which parts of wstack are on.
    pub features: Features,
    log: Log,
    #[serde(skip)]
    pub(super) sections: SectionValues,
}

impl Config {
    /// Returns a feature's own part of the config.
    pub fn section<T: ConfigSection>(&self) -> &T {
        self.sections
            .get()
            .expect("every section is added to the loader when the daemon starts")
    }

    /// Returns every key with its value, those of the sections included.
    pub fn to_json(&self) -> Value {
        let mut config = serde_json::json!(self);
        if let Some(keys) = config.as_object_mut() {
            self.sections.show(keys);
        }
        config
    }

    /// Returns a client's variables as an environment that knows which of them are secret.
    pub fn environment(&self, variables: Variables) -> Environment {
        let keys: Vec<_> = self.key_variables().collect();
        Environment::with_secrets(variables, &keys).passing(&self.env.pass)
    }

    /// Returns the variables that config names as holding a provider's key.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.providers
            .values()
            .flat_map(|provider| &provider.env_vars)
            .map(String::as_str)
    }

    /// Returns whether config mentions this provider.
    pub fn names_provider(&self, id: &str) -> bool {
        self.provider.as_deref() == Some(id) || self.providers.contains_key(id)
    }

    /// Returns the ids of the known and the configured providers, sorted.
    pub fn provider_ids(&self) -> Vec<String> {
        let configured = self.providers.keys().chain(&self.provider).cloned();
        let known = wstack_providers::known_providers()
            .into_iter()
            .map(|provider| provider.id.to_owned());
        let ids: BTreeSet<_> = known.chain(configured).collect();
        ids.into_iter().collect()
    }

    /// Returns the limits of a turn, before the turn's own options.
    pub fn limits(&self) -> wstack_core::Config {
        let mut limits = wstack_core::Config::default();
        limits.max_steps = self.tools.max_iterations.get();
        limits.max_retries = self.model_runtime.max_retries.unwrap_or(limits.max_retries);
        limits.outage_wait = Duration::from_millis(self.outage_wait_ms);
        limits.context = self.context.clone();
        limits.caps = self.spending;
        limits
    }

    /// Returns how a turn's work is verified. `command` replaces that of config, and an empty one
    /// means not at all.
    pub fn verify(&self, command: Option<&str>) -> Option<wstack_core::Verify> {
        let command = command.unwrap_or(&self.verify.command);
        if command.trim().is_empty() {
            return None;
        }
        let timeout = Duration::from_millis(self.verify.timeout_ms);
        let attempts = self.verify.max_attempts.get();
        Some(wstack_core::Verify::new(command, timeout, attempts))
    }

    /// Returns the keys and headers that config itself holds.
    pub fn secrets(&self) -> Vec<String> {
        let of_providers = self
            .providers
            .values()
            .flat_map(|provider| provider.api_key.iter().chain(provider.headers.values()));
        self.api_key.iter().chain(of_providers).cloned().collect()
    }

    /// Returns the value of every provider's key, in config or in `env`.
    pub fn provider_keys(&self, env: &Environment) -> Vec<String> {
        let usual = self
            .provider_ids()
            .into_iter()
            .flat_map(|id| wstack_providers::key_variables(&id));
        let variables = usual.chain(self.key_variables().map(String::from));
        variables
            .filter_map(|name| env.get(&name).map(String::from))
            .chain(self.secrets())
            .collect()
    }

    /// Returns the keys by which a provider and a model are chosen.
    pub fn model_settings(&self) -> Settings<'_> {
        Settings {
            provider: self.provider.as_deref(),
            model: self.model.as_deref(),
            api_key: self.api_key.as_deref(),
            base_url: self.base_url.as_deref(),
            providers: &self.providers,
            runtime: &self.model_runtime,
        }
    }
}

/// The `tools` key.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tools {
    /// How many steps a turn may take.
    #[default(NonZeroU32::new(wstack_core::Config::DEFAULT_MAX_STEPS).unwrap())]
    pub max_iterations: NonZeroU32,
    /// Whether file tools are kept inside the project.
    #[default(true)]
    pub restrict_to_project_root: bool,
    browser: wstack_tools::BrowserConfig,
    exec: wstack_tools::ExecConfig,
    search: wstack_tools::SearchConfig,
}

/// The `verify` key.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Verify {
    command: String,
    #[default(600_000)]
    timeout_ms: u64,
    #[default(NonZeroU32::new(5).unwrap())]
    max_attempts: NonZeroU32,
}

/// The `permissions` key, by tool.
pub type Permissions = BTreeMap<String, ToolRules>;

/// The rules for one tool.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolRules {
    /// The patterns that need no approval.
    pub allow: Vec<String>,
    /// The patterns that are refused.
    pub deny: Vec<String>,
    /// Whether no call needs approval.
    pub auto: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Env {
    pass: Vec<String>,
}

/// The `features` key.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Features {
    /// Whether plugins run.
    #[default(true)]
    pub plugins: bool,
    /// Whether MCP servers are started.
    #[default(true)]
    pub mcp: bool,
    /// Whether memories are kept and shown to the model.
    #[default(true)]
    pub memory: bool,
    /// Whether skills are offered.
    #[default(true)]
    pub skills: bool,
    /// Whether the list of models is fetched and used.
    #[default(true)]
    pub models_registry: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Log {
    level: LogLevel,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}
