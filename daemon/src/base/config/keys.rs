//! The keys of a config file. `docs/reference/config.md` says what each does.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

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

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    #[default(1)]
    pub version: u32,
    provider: Option<String>,
    model: Option<String>,
    api_key: Option<String>,
    base_url: Option<String>,
    providers: BTreeMap<String, ProviderConfig>,
    pub model_runtime: Runtime,
    context: ContextConfig,
    spending: Caps,
    /// How long an unattended turn outwaits an outage.
    #[default(3_600_000)]
    outage_wait_ms: u64,
    pub yolo: bool,
    pub sandbox: bool,
    pub tools: Tools,
    permissions: Permissions,
    env: Env,
    /// Read by [`Choices`](super::plugins::Choices), as is `extensions`.
    plugins: Value,
    extensions: BTreeMap<String, Value>,
    pub mcp_servers: BTreeMap<String, wstack_mcp::ServerConfig>,
    verify: Verify,
    pub index: wstack_plugins::IndexSettings,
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

    pub fn environment(&self, variables: Variables) -> Environment {
        let keys: Vec<_> = self.key_variables().collect();
        Environment::with_secrets(variables, &keys).passing(&self.env.pass)
    }

    /// The variables that config names as holding a provider's key.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.providers
            .values()
            .flat_map(|it| &it.env_vars)
            .map(String::as_str)
    }

    pub fn names_provider(&self, id: &str) -> bool {
        self.provider.as_deref() == Some(id) || self.providers.contains_key(id)
    }

    pub fn provider_ids(&self) -> Vec<String> {
        let configured = self.providers.keys().chain(&self.provider).cloned();
        let known = wstack_providers::known_providers()
            .into_iter()
            .map(|it| it.id.to_owned());
        let ids: std::collections::BTreeSet<_> = known.chain(configured).collect();
        ids.into_iter().collect()
    }

    pub fn limits(&self) -> wstack_core::Config {
        let mut limits = wstack_core::Config::default();
        limits.max_steps = self.tools.max_iterations.get();
        limits.max_retries = self.model_runtime.max_retries.unwrap_or(limits.max_retries);
        limits.outage_wait = std::time::Duration::from_millis(self.outage_wait_ms);
        (limits.context, limits.caps) = (self.context.clone(), self.spending);
        limits
    }

    /// With another command than that of config, if one is given. An empty one is none.
    pub fn verify(&self, command: Option<&str>) -> Option<wstack_core::Verify> {
        let Verify {
            command: usual,
            timeout_ms,
            max_attempts,
        } = &self.verify;
        let command = Some(command.unwrap_or(usual)).filter(|it| !it.trim().is_empty())?;
        Some(wstack_core::Verify::new(
            command,
            std::time::Duration::from_millis(*timeout_ms),
            max_attempts.get(),
        ))
    }

    /// The keys and headers that config itself holds.
    pub fn secrets(&self) -> Vec<String> {
        let of_providers = self
            .providers
            .values()
            .flat_map(|it| it.api_key.iter().chain(it.headers.values()));
        self.api_key.iter().chain(of_providers).cloned().collect()
    }

    /// The value of every provider's key, in config or in `env`.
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

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tools {
    #[default(NonZeroU32::new(wstack_core::Config::DEFAULT_MAX_STEPS).unwrap())]
    pub max_iterations: NonZeroU32,
    #[default(true)]
    pub restrict_to_project_root: bool,
    browser: wstack_tools::BrowserConfig,
    exec: wstack_tools::ExecConfig,
    search: wstack_tools::SearchConfig,
}

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Verify {
    command: String,
    #[default(600_000)]
    timeout_ms: u64,
    #[default(NonZeroU32::new(5).unwrap())]
    max_attempts: NonZeroU32,
}

pub type Permissions = BTreeMap<String, ToolRules>;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolRules {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub auto: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Env {
    pass: Vec<String>,
}

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Features {
    #[default(true)]
    pub plugins: bool,
    #[default(true)]
    pub mcp: bool,
    #[default(true)]
    pub memory: bool,
    #[default(true)]
    pub skills: bool,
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
