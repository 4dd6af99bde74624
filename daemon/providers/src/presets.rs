//! The providers that work without config.

use wstack_api::Environment;

use crate::formats::chat::dialect::Dialect;
use crate::settings::Family;

/// The address of OpenAI's own API.
pub(crate) const OPENAI_URL: &str = "https://api.openai.com/v1";

/// What is known about one provider.
pub(crate) struct Preset {
    pub id: &'static str,
    pub family: Family,
    pub dialect: Dialect,
    pub base_url: &'static str,
    /// The variables that can name another address.
    pub url_variables: &'static [&'static str],
    /// The variables that can hold its key. Only the first makes this provider the default, because
    /// people have the others for other purposes too.
    pub key_variables: &'static [&'static str],
    /// The model to use when none is named. A local server has none, and is asked.
    pub default_model: Option<&'static str>,
}

/// The values that a preset has unless it states others.
const DEFAULTS: Preset = Preset {
    id: "",
    family: Family::OpenaiCompatible,
    dialect: Dialect::Plain,
    base_url: "",
    url_variables: &[],
    key_variables: &[],
    default_model: None,
};

/// The presets, in the order in which they are tried when no model is named.
pub(crate) const PRESETS: &[Preset] = &[
    Preset {
        id: "anthropic",
        family: Family::Anthropic,
        base_url: "https://api.anthropic.com",
        url_variables: &["ANTHROPIC_BASE_URL"],
        key_variables: &["ANTHROPIC_API_KEY"],
        default_model: Some("claude-sonnet-5"),
        ..DEFAULTS
    },
    Preset {
        id: "openai",
        family: Family::Openai,
        dialect: Dialect::Openai,
        base_url: OPENAI_URL,
        url_variables: &["OPENAI_BASE_URL"],
        key_variables: &["OPENAI_API_KEY"],
        default_model: Some("gpt-5.5"),
    },
    Preset {
        id: "openai-compatible",
        base_url: OPENAI_URL,
        url_variables: &["OPENAI_BASE_URL"],
        key_variables: &["OPENAI_API_KEY"],
        default_model: Some("gpt-5.5"),
        ..DEFAULTS
    },
    Preset {
        id: "google",
        family: Family::Google,
        base_url: "https://generativelanguage.googleapis.com",
        url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"],
        key_variables: &[
            "GEMINI_API_KEY",
            "GOOGLE_GENERATIVE_AI_API_KEY",
            "GOOGLE_API_KEY",
        ],
        default_model: Some("gemini-3.5-flash"),
        ..DEFAULTS
    },
    Preset {
        id: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: Some("anthropic/claude-sonnet-5"),
        ..DEFAULTS
    },
    Preset {
        id: "deepseek",
        dialect: Dialect::Deepseek,
        base_url: "https://api.deepseek.com",
        key_variables: &["DEEPSEEK_API_KEY"],
        default_model: Some("deepseek-v4-pro"),
        ..DEFAULTS
    },
    Preset {
        id: "xai",
        dialect: Dialect::Xai,
        base_url: "https://api.x.ai/v1",
        key_variables: &["XAI_API_KEY"],
        default_model: Some("grok-4.3"),
        ..DEFAULTS
    },
    Preset {
        id: "moonshotai",
        dialect: Dialect::Moonshot,
        base_url: "https://api.moonshot.ai/v1",
        key_variables: &["MOONSHOT_API_KEY"],
        default_model: Some("kimi-k2.7-code"),
        ..DEFAULTS
    },
    Preset {
        id: "zai",
        dialect: Dialect::Zai,
        base_url: "https://api.z.ai/api/paas/v4",
        key_variables: &["ZHIPU_API_KEY", "ZAI_API_KEY"],
        default_model: Some("glm-5.2"),
        ..DEFAULTS
    },
    Preset {
        id: "mistral",
        dialect: Dialect::Mistral,
        base_url: "https://api.mistral.ai/v1",
        key_variables: &["MISTRAL_API_KEY"],
        default_model: Some("mistral-medium-latest"),
        ..DEFAULTS
    },
    Preset {
        id: "togetherai",
        dialect: Dialect::Together,
        base_url: "https://api.together.ai/v1",
        key_variables: &["TOGETHER_API_KEY"],
        default_model: Some("zai-org/GLM-5.2"),
        ..DEFAULTS
    },
    Preset {
        id: "fireworks-ai",
        dialect: Dialect::ThreeLevels,
        base_url: "https://api.fireworks.ai/inference/v1",
        key_variables: &["FIREWORKS_API_KEY"],
        default_model: Some("accounts/fireworks/models/glm-5p2"),
        ..DEFAULTS
    },
    Preset {
        id: "deepinfra",
        dialect: Dialect::Deepinfra,
        base_url: "https://api.deepinfra.com/v1/openai",
        key_variables: &["DEEPINFRA_API_KEY"],
        default_model: Some("zai-org/GLM-5.2"),
        ..DEFAULTS
    },
    Preset {
        id: "cerebras",
        dialect: Dialect::GptOssOnly,
        base_url: "https://api.cerebras.ai/v1",
        key_variables: &["CEREBRAS_API_KEY"],
        default_model: Some("gpt-oss-120b"),
        ..DEFAULTS
    },
    Preset {
        id: "groq",
        dialect: Dialect::GptOssOnly,
        base_url: "https://api.groq.com/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        default_model: Some("openai/gpt-oss-120b"),
        ..DEFAULTS
    },
    Preset {
        id: "ollama",
        base_url: "http://127.0.0.1:11434/v1",
        url_variables: &["OLLAMA_HOST"],
        ..DEFAULTS
    },
    Preset {
        id: "llamacpp",
        base_url: "http://127.0.0.1:8080/v1",
        ..DEFAULTS
    },
    Preset {
        id: "lmstudio",
        base_url: "http://127.0.0.1:1234/v1",
        ..DEFAULTS
    },
    Preset {
        id: "vllm",
        base_url: "http://127.0.0.1:8000/v1",
        ..DEFAULTS
    },
];

impl Preset {
    /// Whether this is a server that the user runs.
    pub fn is_local(&self) -> bool {
        self.default_model.is_none()
    }

    /// Returns the address that `env` gives this provider, if any.
    pub fn address_in(&self, env: &Environment) -> Option<String> {
        let address = self.url_variables.iter().find_map(|name| env.get(name))?;
        match self.id {
            "ollama" => Some(ollama_url(address)),
            _ => Some(address.to_owned()),
        }
    }
}

/// A provider that works without config.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct KnownProvider {
    /// The name that stands before the slash in `provider/model`.
    pub id: &'static str,
    /// The variable that usually holds its key.
    pub key_variable: String,
    /// Whether it is a server on the person's own machine, which usually needs no key.
    pub is_local: bool,
}

/// Lists the providers that work without config, in the order in which they are tried when no model
/// is named.
pub fn known_providers() -> Vec<KnownProvider> {
    let describe = |preset: &Preset| KnownProvider {
        id: preset.id,
        key_variable: key_variable(preset.id),
        is_local: preset.is_local(),
    };
    PRESETS.iter().map(describe).collect()
}

/// Returns the variable that usually holds a provider's key.
pub fn key_variable(id: &str) -> String {
    match find(id).and_then(|preset| preset.key_variables.first()) {
        Some(name) => (*name).to_owned(),
        None => format!("{}_API_KEY", id.to_uppercase().replace('-', "_")),
    }
}

/// Returns every variable that a provider's key is looked for in, the usual one first.
pub fn key_variables(id: &str) -> Vec<String> {
    let mut names = vec![key_variable(id)];
    if let Some(preset) = find(id) {
        let others = preset.key_variables.iter().skip(1);
        names.extend(others.map(|name| (*name).to_owned()));
    }
    names
}

/// Returns the hint for a provider that has no key.
pub(crate) fn how_to_add_key(id: &str) -> String {
    format!("set {}, or run `wstack auth set {id}`", key_variable(id))
}

/// Finds a preset by any of its names.
pub(crate) fn find(id: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.id == canonical(id))
}

/// Returns the main id of a provider that has two.
pub(crate) fn canonical(id: &str) -> &str {
    if id == "gemini" { "google" } else { id }
}

/// Makes a base URL of `OLLAMA_HOST`, which may lack the scheme, the port and the path.
fn ollama_url(host: &str) -> String {
    let host = host.trim_end_matches('/').trim_end_matches("/v1");
    let has_port = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if host.contains("://") {
        format!("{host}/v1")
    } else if host.starts_with(':') {
        format!("http://127.0.0.1{host}/v1")
    } else if has_port {
        format!("http://{host}/v1")
    } else {
        format!("http://{host}:11434/v1")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_host_is_completed() {
        assert_eq!(ollama_url("gpu"), "http://gpu:11434/v1");
        assert_eq!(ollama_url(":99"), "http://127.0.0.1:99/v1");
        assert_eq!(ollama_url("https://gpu/"), "https://gpu/v1");
    }
}
