use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When to compact, and how much to keep. What is not set comes from `mode`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ContextConfig {
    pub mode: ContextMode,
    pub auto_compact: bool,
    pub warn_threshold: Option<Share>,
    pub soft_threshold: Option<Share>,
    pub hard_threshold: Option<Share>,
    pub preserve_k: Option<usize>,
    pub elise_threshold: Option<u64>,
    /// The context window, in place of what is known about the model.
    pub effective_max_context: Option<NonZeroU64>,
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self {
            mode: ContextMode::Balanced,
            auto_compact: true,
            warn_threshold: None,
            soft_threshold: None,
            hard_threshold: None,
            preserve_k: None,
            elise_threshold: None,
            effective_max_context: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ContextMode {
    Balanced,
    Frugal,
    Deep,
    Archival,
}

/// A part of the context window.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Share(f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        Some(Self(number))
            .filter(|_| number > 0.0 && number <= 1.0)
            .ok_or("must be above 0 and at most 1")
    }
}

#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Thresholds {
    /// The person is told.
    pub warn: f64,
    /// Old tool output is elided.
    pub soft: f64,
    /// Old messages are summarised.
    pub hard: f64,
    /// How many of the last messages stay whole, as far as they fit.
    pub recent_messages: usize,
    /// Results with fewer tokens are not elided.
    pub elide_above: u64,
}

impl ContextConfig {
    pub fn thresholds(&self) -> Thresholds {
        let (warn, soft, hard, recent, elide_above) = match self.mode {
            ContextMode::Balanced => (0.6, 0.75, 0.9, 10, 2000),
            ContextMode::Frugal => (0.35, 0.4, 0.6, 6, 500),
            ContextMode::Deep => (0.75, 0.85, 0.95, 20, 4000),
            ContextMode::Archival => (0.6, 0.5, 0.95, 10, 200),
        };
        let hard = self.hard_threshold.map_or(hard, |share| share.0);
        let soft = self.soft_threshold.map_or(soft, |share| share.0);
        Thresholds {
            warn: self.warn_threshold.map_or(warn, |share| share.0),
            soft: soft.min(hard),
            hard,
            recent_messages: self.preserve_k.unwrap_or(recent),
            elide_above: self.elise_threshold.unwrap_or(elide_above),
        }
    }
}
