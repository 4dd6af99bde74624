//! What is known about a model: how much it reads, and what it costs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Usage;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelInfo {
    /// `provider/model`.
    pub id: String,
    /// A request and its reply together.
    pub context_tokens: Option<u64>,
    /// A request alone, where that has a limit of its own.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// Null when it is not known.
    pub price: Option<Rates>,
    /// What longer requests cost instead, shortest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
}

impl ModelInfo {
    /// The largest request that leaves room for a reply.
    pub fn window(&self) -> Option<u64> {
        let for_reply = |context: u64| {
            self.output_tokens
                .unwrap_or(u64::MAX)
                .min(32_000)
                .min(context / 8)
        };
        self.input_tokens.or(self
            .context_tokens
            .map(|context| context - for_reply(context)))
    }

    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let tier = self
            .tiers
            .iter()
            .rfind(|tier| usage.context_tokens() > tier.above_tokens);
        Some(tier.map(|tier| tier.price).or(self.price)?.cost(usage))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tier {
    pub above_tokens: u64,
    pub price: Rates,
}

/// US dollars a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rates {
    /// The rate of input that is not cached.
    pub input: Amount,
    /// The rate of output.
    pub output: Amount,
    /// The rate of input that is read from the cache. Without it, that of `input`.
    #[serde(alias = "cache_read")]
    pub cache_read: Option<Amount>,
    /// The rate of input that is written to the cache. Without it, that of `input`.
    #[serde(alias = "cache_write")]
    pub cache_write: Option<Amount>,
}

impl Rates {
    /// Cached input without a rate of its own costs as much as any other; an hour's cache costs
    /// double.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let short_writes = usage
            .cache_write_tokens
            .saturating_sub(usage.long_cache_write_tokens);
        let parts = [
            (usage.input_tokens, self.input.0),
            (usage.output_tokens, self.output.0),
            (
                usage.cache_read_tokens,
                self.cache_read.unwrap_or(self.input).0,
            ),
            (short_writes, self.cache_write.unwrap_or(self.input).0),
            (usage.long_cache_write_tokens, self.input.0 * 2.0),
        ];
        parts
            .iter()
            .map(|(tokens, rate)| *tokens as f64 * rate)
            .sum::<f64>()
            / 1e6
    }
}

/// A number that is not negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(description = "")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number >= 0.0 && number.is_finite() {
            Ok(Self(number))
        } else {
            Err("must not be negative")
        }
    }
}

/// The starter model, for a person who has no other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StarterOffer {
    /// What to pass as a turn's `model`.
    pub model: String,
    pub title: String,
    /// What its first turn would still fetch.
    pub download_bytes: u64,
}
