//! The `context` section of config, and the thresholds that follow from it.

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
        if number > 0.0 && number <= 1.0 {
            Ok(Self(number))
        } else {
            Err("must be above 0 and at most 1")
        }
    }
}

/// When to compact, in shares of the context window, and how much to keep.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Thresholds {
    /// From here on, the person is told.
    pub warn: f64,
    /// From here on, old tool output is elided.
    pub soft: f64,
    /// From here on, old messages are summarised.
    pub hard: f64,
    /// How many of the last messages stay whole, as far as they fit.
    pub recent_messages: usize,
    /// Results with fewer tokens are not elided.
    pub elide_above: u64,
}

impl ContextMode {
    fn thresholds(self) -> Thresholds {
        match self {
            Self::Balanced => Thresholds {
                warn: 0.6,
                soft: 0.75,
                hard: 0.9,
                recent_messages: 10,
                elide_above: 2000,
            },
            Self::Frugal => Thresholds {
                warn: 0.35,
                soft: 0.4,
                hard: 0.6,
                recent_messages: 6,
                elide_above: 500,
            },
            Self::Deep => Thresholds {
                warn: 0.75,
                soft: 0.85,
                hard: 0.95,
                recent_messages: 20,
                elide_above: 4000,
            },
            Self::Archival => Thresholds {
                warn: 0.6,
                soft: 0.5,
                hard: 0.95,
                recent_messages: 10,
                elide_above: 200,
            },
        }
    }
}

impl ContextConfig {
    /// Returns the mode's thresholds, with those that are set in their places.
    pub fn thresholds(&self) -> Thresholds {
        let usual = self.mode.thresholds();
        let hard = self.hard_threshold.map_or(usual.hard, |share| share.0);
        let soft = self.soft_threshold.map_or(usual.soft, |share| share.0);
        Thresholds {
            warn: self.warn_threshold.map_or(usual.warn, |share| share.0),
            soft: soft.min(hard),
            hard,
            recent_messages: self.preserve_k.unwrap_or(usual.recent_messages),
            elide_above: self.elise_threshold.unwrap_or(usual.elide_above),
        }
    }
}
