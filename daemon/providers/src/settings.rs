//! The config keys that concern models.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smart_default::SmartDefault;

/// A view of the config keys that concern models.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// The provider of a model that is named alone.
    pub provider: Option<&'a str>,
    /// The model to use when none is asked for.
    pub model: Option<&'a str>,
    /// The key of `provider`.
    pub api_key: Option<&'a str>,
    /// The address of `provider`.
    pub base_url: Option<&'a str>,
    pub providers: &'a BTreeMap<String, ProviderConfig>,
    pub runtime: &'a Runtime,
}

/// One entry of the config's `providers`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderConfig {
    /// The wire format. A provider that wstack does not know speaks `openai-compatible`.
    pub family: Option<Family>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    /// Variables to take the key from.
    pub env_vars: Vec<String>,
    pub headers: BTreeMap<String, String>,
    /// The model to use when only the provider is named.
    pub model: Option<String>,
}

/// The wire format that a provider speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Family {
    Anthropic,
    Openai,
    OpenaiCompatible,
    Google,
}

/// The config's `modelRuntime`, which holds the options that go with every request.
#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Runtime {
    pub profile: ProfileChoice,
    pub reasoning: Reasoning,
    pub cache: Cache,
    pub max_output_tokens: Option<NonZeroU32>,
    /// How long a provider may be silent. A local model reading a long prompt takes minutes.
    #[default(NonZeroU64::new(300_000).unwrap())]
    pub idle_timeout_ms: NonZeroU64,
    pub max_retries: Option<u32>,
    /// Added to every request, such as `temperature`.
    pub parameters: Map<String, Value>,
}

/// Which size of prompt and tool list a model gets. `auto` goes by the size in the model's name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProfileChoice {
    #[default]
    Auto,
    Full,
    Compact,
}

/// Whether a model is asked to think, and how hard.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reasoning {
    pub mode: ReasoningMode,
    pub effort: Option<Effort>,
}

/// Whether a model is asked to think. `auto` leaves that to the model, unless an effort is set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReasoningMode {
    #[default]
    Auto,
    On,
    Off,
}

/// How hard a model is asked to think. Each model gets the nearest level that it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// The options for the provider's cache of prompts.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cache {
    pub ttl: Ttl,
}

/// How long the provider is asked to keep a cached prompt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Ttl {
    #[default]
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
}
