//! Where the services that speak Chat Completions differ in what they accept.

use serde_json::{Value, json};
use wstack_api::Request;

use crate::settings::Runtime;
use crate::wire::effort::Level;
use crate::wire::model::version;
use crate::wire::thought_signature;

/// One service's variety of Chat Completions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// Nothing is known about the service, so options go as they were given.
    Plain,
    Openai,
    Deepseek,
    Deepinfra,
    Mistral,
    Moonshot,
    Together,
    Xai,
    Zai,
    /// The service takes the efforts `low`, `medium` and `high`.
    ThreeLevels,
    /// The service takes those three efforts for gpt-oss, and rejects them for other models.
    GptOssOnly,
}

/// What a service or a model requires of a conversation.
#[derive(Clone, Copy)]
pub(super) struct Requirements {
    /// Ids must have nine letters and digits, and the model must speak between a result and the
    /// user.
    pub mistral_rules: bool,
    /// Every reply must have `reasoning_content`, even another model's.
    pub reasoning_content: bool,
    /// Each reply's first call must have a thought signature.
    pub thought_signatures: bool,
}

impl Dialect {
    /// Returns the requirements for a request. Mistral's and Google's rules go with their models,
    /// whoever serves them.
    pub(super) fn requirements(self, request: &Request) -> Requirements {
        let model = request.model_id().to_lowercase();
        let is_mistral_model = ["stral", "mixtral", "pixtral"]
            .iter()
            .any(|name| model.contains(name));
        Requirements {
            mistral_rules: self == Self::Mistral || is_mistral_model,
            reasoning_content: matches!(self, Self::Deepseek | Self::Moonshot),
            thought_signatures: thought_signature::is_required_by(&model),
        }
    }

    /// Whether a request must go without reasoning. From GPT-5.4 on, OpenAI refuses reasoning
    /// together with tools on this API.
    pub(super) fn forbids_reasoning(self, request: &Request) -> bool {
        self == Self::Openai
            && !request.tools.is_empty()
            && version(request.model_id(), "gpt-") >= Some((5, 4))
    }

    /// Adds the options for usage, the limit on the reply and reasoning to a request's `fields`.
    pub(super) fn add_options(self, fields: &mut Value, request: &Request, runtime: &Runtime) {
        // Mistral rejects the option, and reports usage without it.
        if self != Self::Mistral {
            fields["stream_options"] = json!({ "include_usage": true });
        }
        // OpenAI rejects the old name for its reasoning models, and other servers know no other.
        let limit_name = match self {
            Self::Openai => "max_completion_tokens",
            _ => "max_tokens",
        };
        fields[limit_name] = json!(runtime.max_output_tokens);
        let level = if self.forbids_reasoning(request) {
            Some(Level::None)
        } else {
            Level::configured(runtime)
        };
        if let Some(level) = level {
            self.add_reasoning_switch(fields, request.model_id(), level != Level::None);
            fields["reasoning_effort"] = json!(self.effort(request.model_id(), level));
        }
    }

    /// Turns reasoning on or off, for a service that has a field of its own for that.
    fn add_reasoning_switch(self, fields: &mut Value, model: &str, is_on: bool) {
        let always_thinks = model.contains("-thinking") || model.contains("-code");
        match self {
            Self::Moonshot if always_thinks => {}
            Self::Deepseek | Self::Moonshot | Self::Zai => {
                let state = if is_on { "enabled" } else { "disabled" };
                fields["thinking"] = json!({ "type": state });
            }
            Self::Together if !is_on => fields["reasoning"] = json!({ "enabled": false }),
            _ => {}
        }
    }

    /// Returns the nearest level that the service takes for `model`, if it takes any.
    fn effort(self, model: &str, level: Level) -> Option<Level> {
        let is_on = level != Level::None;
        let one_of_three = level.clamp(Level::Low, Level::High);
        match self {
            Self::Plain => Some(level),
            Self::Openai => level.for_openai(model),
            Self::Deepseek => is_on.then_some(level),
            Self::Deepinfra => Some(level.min(Level::Xhigh)),
            Self::Mistral if is_mistral_hybrid(model) && is_on => Some(Level::High),
            Self::Mistral if is_mistral_hybrid(model) => Some(Level::None),
            Self::Xai if model.starts_with("grok-4.3") => Some(level.min(Level::High)),
            Self::Together => is_on.then_some(one_of_three),
            Self::ThreeLevels => Some(one_of_three),
            Self::GptOssOnly => model.contains("gpt-oss").then_some(one_of_three),
            Self::Mistral | Self::Moonshot | Self::Xai | Self::Zai => None,
        }
    }
}

/// Whether one of Mistral's models can be told to reason or not. The others reject the option.
fn is_mistral_hybrid(model: &str) -> bool {
    let hybrids = [
        "mistral-small-latest",
        "mistral-small-26",
        "mistral-medium-26",
    ];
    hybrids.iter().any(|name| model.starts_with(name))
}
