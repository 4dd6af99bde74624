//! How hard a model is asked to think. One setting serves every model, so each gets the nearest
//! level that it has.

use serde::Serialize;

use crate::{Effort, ReasoningMode, Runtime, wire};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Level {
    /// Nothing, if the model's default holds.
    pub fn asked(runtime: &Runtime) -> Option<Self> {
        Some(match (runtime.reasoning.mode, runtime.reasoning.effort) {
            (ReasoningMode::Off, _) => Self::None,
            (ReasoningMode::Auto, None) => return None,
            (_, Some(Effort::Low)) => Self::Low,
            (_, None | Some(Effort::Medium)) => Self::Medium,
            (_, Some(Effort::High)) => Self::High,
            (_, Some(Effort::Xhigh)) => Self::Xhigh,
            (_, Some(Effort::Max)) => Self::Max,
        })
    }

    /// Nothing for a model that does not reason, which rejects the option.
    pub fn for_openai(self, model: &str) -> Option<Self> {
        let has = |word: &str| model.contains(word);
        let (least, most) = match (openai_reasons(model), wire::version(model, "gpt-")) {
            (Some(false), _) => return None,
            (None, _) => return Some(self),
            _ if has("deep-research") => (Self::Medium, Self::Medium),
            (_, None) => (Self::Low, Self::High),
            (_, Some((5, 0))) if has("-pro") => (Self::High, Self::High),
            _ if has("-pro") => (Self::Medium, Self::Xhigh),
            (_, Some((5, 0 | 1))) if has("-codex") && !has("-max") => (Self::Low, Self::High),
            (_, Some((5, 1 | 2))) if has("-codex") => (Self::Low, Self::Xhigh),
            (_, Some((5, 0))) => (Self::Minimal, Self::High),
            (_, Some((5, 1))) => (Self::None, Self::High),
            (_, Some((5, 2..=5))) => (Self::None, Self::Xhigh),
            _ => (Self::None, Self::Max),
        };
        Some(self.clamp(least, most))
    }
}

/// Whether a model of OpenAI's reasons; unknown for a name that is not one of theirs.
pub(crate) fn openai_reasons(model: &str) -> Option<bool> {
    let model = model.strip_prefix("ft:").unwrap_or(model);
    match wire::version(model, "gpt-") {
        Some((major, _)) => Some(major >= 5 && !model.contains("-chat")),
        None if model.starts_with("chatgpt-") => Some(false),
        None => wire::version(model, "o").map(|_| true),
    }
}

#[cfg(test)]
mod tests {
    use super::Level;

    #[test]
    fn each_openai_model_gets_a_level_that_it_has() {
        for (model, least, most) in [
            ("o4-mini", Level::Low, Level::High),
            ("gpt-5-mini", Level::Minimal, Level::High),
            ("gpt-5-pro", Level::High, Level::High),
            ("gpt-5.1", Level::None, Level::High),
            ("gpt-5.1-codex-max", Level::Low, Level::Xhigh),
            ("gpt-5.5", Level::None, Level::Xhigh),
            ("gpt-5.5-pro", Level::Medium, Level::Xhigh),
            ("my-deployment", Level::None, Level::Max),
        ] {
            assert_eq!(
                [Level::None, Level::Max].map(|it| it.for_openai(model)),
                [Some(least), Some(most)],
                "{model}"
            );
        }
        for model in [
            "gpt-4o",
            "gpt-4.1-mini",
            "ft:gpt-4.1:acme",
            "gpt-5.3-chat-latest",
            "chatgpt-4o-latest",
        ] {
            assert_eq!(Level::High.for_openai(model), None, "{model}");
        }
    }
}
