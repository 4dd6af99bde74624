//! How hard a model is asked to think. One setting serves every model, so each gets the nearest
//! level that it has.

use serde::Serialize;

use crate::settings::{Effort, ReasoningMode, Runtime};
use crate::wire::model::{openai_reasons, version};

/// A level of reasoning. These are all the levels that any provider has, from the lowest up.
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
    /// Returns the level that the user has set, or `None` if the model's default holds.
    pub fn configured(runtime: &Runtime) -> Option<Self> {
        let level = match (runtime.reasoning.mode, runtime.reasoning.effort) {
            (ReasoningMode::Off, _) => Self::None,
            (ReasoningMode::Auto, None) => return None,
            (_, Some(Effort::Low)) => Self::Low,
            (_, None | Some(Effort::Medium)) => Self::Medium,
            (_, Some(Effort::High)) => Self::High,
            (_, Some(Effort::Xhigh)) => Self::Xhigh,
            (_, Some(Effort::Max)) => Self::Max,
        };
        Some(level)
    }

    /// Returns the nearest level that one of OpenAI's models has. A model that does not reason gets
    /// `None`, because it rejects the option.
    pub fn for_openai(self, model: &str) -> Option<Self> {
        match openai_reasons(model) {
            Some(true) => {}
            Some(false) => return None,
            None => return Some(self),
        }
        let has = |word: &str| model.contains(word);
        let level = match version(model, "gpt-") {
            _ if has("deep-research") => Self::Medium,
            None => self.clamp(Self::Low, Self::High),
            Some((5, 0)) if has("-pro") => Self::High,
            _ if has("-pro") => self.clamp(Self::Medium, Self::Xhigh),
            Some((5, 0 | 1)) if has("-codex") && !has("-max") => self.clamp(Self::Low, Self::High),
            Some((5, 1 | 2)) if has("-codex") => self.clamp(Self::Low, Self::Xhigh),
            Some((5, 0)) => self.clamp(Self::Minimal, Self::High),
            Some((5, 1)) => self.min(Self::High),
            Some((5, 2..=5)) => self.min(Self::Xhigh),
            _ => self,
        };
        Some(level)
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
                [Level::None, Level::Max].map(|level| level.for_openai(model)),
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
