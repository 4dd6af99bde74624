//! Where the services that speak Chat Completions differ in what they accept.

use serde_json::{Value, json};
use wstack_api::Request;

use crate::effort::Level;
use crate::{Runtime, gemini, wire};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// Nothing is known, so options go as they were given.
    Plain,
    Openai,
    Deepseek,
    Deepinfra,
    Mistral,
    Moonshot,
    Together,
    Xai,
    Zai,
    /// Takes the efforts `low`, `medium` and `high`.
    ThreeLevels,
    /// The same, but rejects them for models other than gpt-oss.
    GptOssOnly,
}

/// What a conversation must look like.
#[derive(Clone, Copy)]
pub struct Demands {
    /// Ids of nine letters and digits, and a word from the model between a result and the user.
    pub mistral: bool,
    /// `reasoning_content` in every reply, also in another model's.
    pub reasoning: bool,
    /// A thought signature on each reply's first call.
    pub signatures: bool,
}

impl Dialect {
    /// Mistral's and Google's rules go with their models, whoever serves them.
    pub(super) fn demands(self, request: &Request) -> Demands {
        let model = request.model_id().to_lowercase();
        Demands {
            mistral: self == Self::Mistral
                || ["stral", "mixtral", "pixtral"]
                    .iter()
                    .any(|it| model.contains(it)),
            reasoning: matches!(self, Self::Deepseek | Self::Moonshot),
            signatures: gemini::checks_signatures(&model),
        }
    }

    /// From GPT-5.4 on, OpenAI refuses reasoning together with tools on this API.
    pub(super) fn forbids_reasoning(self, request: &Request) -> bool {
        self == Self::Openai
            && !request.tools.is_empty()
            && wire::version(request.model_id(), "gpt-") >= Some((5, 4))
    }

    pub(super) fn add_options(self, fields: &mut Value, request: &Request, runtime: &Runtime) {
        // Mistral rejects the option, and reports usage without it.
        if self != Self::Mistral {
            fields["stream_options"] = json!({ "include_usage": true });
        }
        // OpenAI rejects the old name for its reasoning models; other servers know only the old
        // one.
        let limit = if self == Self::Openai {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        fields[limit] = json!(runtime.max_output_tokens);
        let level = if self.forbids_reasoning(request) {
            Some(Level::None)
        } else {
            Level::asked(runtime)
        };
        if let Some(level) = level {
            self.add_reasoning(fields, request.model_id(), level);
        }
    }

    fn add_reasoning(self, fields: &mut Value, model: &str, level: Level) {
        let (is_on, of_three) = (level != Level::None, level.clamp(Level::Low, Level::High));
        let always_thinks = model.contains("-thinking") || model.contains("-code");
        match self {
            Self::Moonshot if always_thinks => {}
            Self::Deepseek | Self::Moonshot | Self::Zai => {
                fields["thinking"] = json!({ "type": if is_on { "enabled" } else { "disabled" } });
            }
            Self::Together if !is_on => fields["reasoning"] = json!({ "enabled": false }),
            _ => {}
        }
        fields["reasoning_effort"] = json!(match self {
            Self::Plain => Some(level),
            Self::Openai => level.for_openai(model),
            Self::Deepseek => is_on.then_some(level),
            Self::Deepinfra => Some(level.min(Level::Xhigh)),
            Self::Mistral if is_mistral_hybrid(model) =>
                Some(if is_on { Level::High } else { Level::None }),
            Self::Xai if model.starts_with("grok-4.3") => Some(level.min(Level::High)),
            Self::Together => is_on.then_some(of_three),
            Self::ThreeLevels => Some(of_three),
            Self::GptOssOnly => model.contains("gpt-oss").then_some(of_three),
            Self::Mistral | Self::Moonshot | Self::Xai | Self::Zai => None,
        });
    }
}

/// Mistral's other models always reason or never do, and reject the option.
fn is_mistral_hybrid(model: &str) -> bool {
    [
        "mistral-small-latest",
        "mistral-small-26",
        "mistral-medium-26",
    ]
    .iter()
    .any(|it| model.starts_with(it))
}
