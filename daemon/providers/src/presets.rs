//! The providers that work without config.

use crate::Family;
use crate::chat::Dialect;

pub(crate) const OPENAI_URL: &str = "https://api.openai.com/v1";

pub(crate) struct Preset {
    pub id: &'static str,
    pub family: Family,
    pub dialect: Dialect,
    pub base_url: &'static str,
    pub url_variables: &'static [&'static str],
    /// Only the first makes this provider the default: people have the others for other purposes
    /// too.
    pub key_variables: &'static [&'static str],
    /// Local servers have none; they are asked.
    pub default_model: Option<&'static str>,
}

const fn local(id: &'static str, base_url: &'static str) -> Preset {
    Preset {
        id,
        family: Family::OpenaiCompatible,
        dialect: Dialect::Plain,
        base_url,
        url_variables: &[],
        key_variables: &[],
        default_model: None,
    }
}

const fn hosted(
    id: &'static str,
    base_url: &'static str,
    key_variables: &'static [&'static str],
    default_model: &'static str,
) -> Preset {
    Preset {
        key_variables,
        default_model: Some(default_model),
        ..local(id, base_url)
    }
}

/// In the order in which they are tried when no model is named.
#[rustfmt::skip]
pub(crate) const PRESETS: &[Preset] = &[
    hosted("anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY"], "claude-sonnet-5")
        .speaking(Family::Anthropic).moved_by(&["ANTHROPIC_BASE_URL"]),
    hosted("openai", OPENAI_URL, &["OPENAI_API_KEY"], "gpt-5.5")
        .speaking(Family::Openai).with(Dialect::Openai).moved_by(&["OPENAI_BASE_URL"]),
    hosted("openai-compatible", OPENAI_URL, &["OPENAI_API_KEY"], "gpt-5.5")
        .moved_by(&["OPENAI_BASE_URL"]),
    hosted("google", "https://generativelanguage.googleapis.com",
        &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_API_KEY"], "gemini-3.5-flash")
        .speaking(Family::Google).moved_by(&["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"]),
    hosted("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"], "anthropic/claude-sonnet-5"),
    hosted("deepseek", "https://api.deepseek.com", &["DEEPSEEK_API_KEY"], "deepseek-v4-pro")
        .with(Dialect::Deepseek),
    hosted("xai", "https://api.x.ai/v1", &["XAI_API_KEY"], "grok-4.3")
        .with(Dialect::Xai),
    hosted("moonshotai", "https://api.moonshot.ai/v1", &["MOONSHOT_API_KEY"], "kimi-k2.7-code")
        .with(Dialect::Moonshot),
    hosted("zai", "https://api.z.ai/api/paas/v4", &["ZHIPU_API_KEY", "ZAI_API_KEY"], "glm-5.2")
        .with(Dialect::Zai),
    hosted("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"], "mistral-medium-latest")
        .with(Dialect::Mistral),
    hosted("togetherai", "https://api.together.ai/v1", &["TOGETHER_API_KEY"], "zai-org/GLM-5.2")
        .with(Dialect::Together),
    hosted("fireworks-ai", "https://api.fireworks.ai/inference/v1", &["FIREWORKS_API_KEY"],
        "accounts/fireworks/models/glm-5p2")
        .with(Dialect::ThreeLevels),
    hosted("deepinfra", "https://api.deepinfra.com/v1/openai", &["DEEPINFRA_API_KEY"], "zai-org/GLM-5.2")
        .with(Dialect::Deepinfra),
    hosted("cerebras", "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"], "gpt-oss-120b")
        .with(Dialect::GptOssOnly),
    hosted("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"], "openai/gpt-oss-120b")
        .with(Dialect::GptOssOnly),
    local("ollama", "http://127.0.0.1:11434/v1").moved_by(&["OLLAMA_HOST"]),
    local("llamacpp", "http://127.0.0.1:8080/v1"),
    local("lmstudio", "http://127.0.0.1:1234/v1"),
    local("vllm", "http://127.0.0.1:8000/v1"),
];

impl Preset {
    const fn speaking(self, family: Family) -> Self {
        Self { family, ..self }
    }

    const fn with(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    const fn moved_by(self, url_variables: &'static [&'static str]) -> Self {
        Self {
            url_variables,
            ..self
        }
    }

    pub fn is_local(&self) -> bool {
        self.default_model.is_none()
    }
}

/// A provider that works without config.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct KnownProvider {
    pub id: &'static str,
    pub key_variable: String,
    /// A server on the person's own machine, which usually needs no key.
    pub is_local: bool,
}

/// In the order in which they are tried when no model is named.
pub fn known_providers() -> Vec<KnownProvider> {
    let describe = |it: &Preset| KnownProvider {
        id: it.id,
        key_variable: key_variable(it.id),
        is_local: it.is_local(),
    };
    PRESETS.iter().map(describe).collect()
}

/// The variable that usually holds a provider's key.
pub fn key_variable(id: &str) -> String {
    let usual = find(id).and_then(|preset| preset.key_variables.first().copied());
    usual.map_or_else(
        || format!("{}_API_KEY", id.to_uppercase().replace('-', "_")),
        String::from,
    )
}

/// Every variable that a provider's key is looked for in, the usual one first.
pub fn key_variables(id: &str) -> Vec<String> {
    let others = find(id)
        .into_iter()
        .flat_map(|preset| preset.key_variables)
        .skip(1);
    [key_variable(id)]
        .into_iter()
        .chain(others.map(|name| (*name).to_owned()))
        .collect()
}

pub(crate) fn how_to_add_key(id: &str) -> String {
    format!("set {}, or run `wstack auth set {id}`", key_variable(id))
}

pub(crate) fn find(id: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.id == canonical(id))
}

pub(crate) fn canonical(id: &str) -> &str {
    if id == "gemini" { "google" } else { id }
}

/// `OLLAMA_HOST` may lack the scheme and the port, and never has the path.
pub(crate) fn ollama_url(host: &str) -> String {
    let host = host.trim_end_matches('/').trim_end_matches("/v1");
    let has_port = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match host {
        _ if host.contains("://") => format!("{host}/v1"),
        _ if host.starts_with(':') => format!("http://127.0.0.1{host}/v1"),
        _ if has_port => format!("http://{host}/v1"),
        _ => format!("http://{host}:11434/v1"),
    }
}

/// Whether a model's name says that it has at most four billion parameters.
pub(crate) fn is_small(model: &str) -> bool {
    let model = model.to_lowercase();
    let billions = |part: &str| match part.strip_suffix('m') {
        Some(millions) => millions
            .parse::<f32>()
            .ok()
            .filter(|count| *count >= 100.0)
            .map(|count| count / 1000.0),
        None => part.strip_suffix('b')?.parse().ok(),
    };
    let size = model.split(['-', '_', ':', '/']).find_map(billions);
    size.map_or_else(
        || {
            ["smollm", "tinyllama"]
                .iter()
                .any(|name| model.contains(name))
        },
        |size| size <= 4.0,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_is_read_from_the_name() {
        for name in [
            "smollm2",
            "qwen2.5-coder:1.5b",
            "Llama-3.2-3B-Instruct",
            "gemma3:270m",
        ] {
            assert!(is_small(name), "{name}");
        }
        for name in [
            "qwen3-30b-a3b",
            "llama3.1:8b",
            "gpt-5.4-mini",
            "qwen2.5-instruct-1m",
            "mixtral-8x7b",
        ] {
            assert!(!is_small(name), "{name}");
        }
    }

    #[test]
    fn ollama_host_is_completed() {
        assert_eq!(ollama_url("gpu"), "http://gpu:11434/v1");
        assert_eq!(ollama_url(":99"), "http://127.0.0.1:99/v1");
        assert_eq!(ollama_url("https://gpu/"), "https://gpu/v1");
    }
}
