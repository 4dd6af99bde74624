//! The parts of a conversation with a model, and what the model's calls use and cost.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One part of a model's reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Block {
    Text {
        text: String,
    },
    /// Reasoning. Only the model that wrote it gets it back.
    Thinking {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signature: Option<String>,
    },
    /// Provider data that the same model gets back unchanged, such as encrypted reasoning.
    Opaque {
        data: Value,
    },
    ToolCall(ToolCall),
    /// A kind of block from a later version.
    #[serde(other)]
    Unknown,
}

impl Block {
    /// Returns the tool call, if the block is one.
    pub fn as_call(&self) -> Option<&ToolCall> {
        if let Self::ToolCall(call) = self {
            Some(call)
        } else {
            None
        }
    }

    /// Returns what a reply says to the person, without reasoning and calls.
    pub fn text_of(blocks: &[Self]) -> String {
        let texts = blocks.iter().filter_map(|block| match block {
            Self::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object; or a string holding what the model sent, when that was not JSON.
    pub input: Value,
    /// Provider data that goes back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<Value>,
}

impl ToolCall {
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            input,
            extra: None,
        }
    }
}

/// A picture in a tool's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// Base64.
    pub data: std::sync::Arc<str>,
}

impl Image {
    pub fn new(media_type: &str, base64: &str) -> Self {
        Self {
            media_type: media_type.into(),
            data: base64.into(),
        }
    }

    /// Returns the picture as a `data:` URL.
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StopReason {
    /// The reply was cut at the output limit.
    OutputLimit,
    /// The provider withheld the rest of the reply.
    Refused,
    Cancelled,
    #[default]
    #[serde(other)]
    Finished,
}

/// Token counts. The three kinds of input do not overlap, whichever provider reported them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Input charged at the full price.
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// The part of `cacheWriteTokens` that is kept for an hour, which costs more.
    #[serde(skip_serializing_if = "is_zero")]
    pub long_cache_write_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    /// Returns the size of the request.
    pub fn context_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cache_read_tokens)
            .saturating_add(self.cache_write_tokens)
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: with(self.input_tokens, other.input_tokens),
            cache_read_tokens: with(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens: with(self.cache_write_tokens, other.cache_write_tokens),
            long_cache_write_tokens: with(
                self.long_cache_write_tokens,
                other.long_cache_write_tokens,
            ),
            output_tokens: with(self.output_tokens, other.output_tokens),
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What some model calls used and cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Spend {
    pub calls: u64,
    /// Calls to a model with no known price. `costUsd` leaves them out.
    pub unpriced_calls: u64,
    /// Null when no call had a known price.
    pub cost_usd: Option<f64>,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Spend {
    /// Returns the spend of one call, whose price may be unknown.
    pub fn of_call(usage: Usage, cost_usd: Option<f64>) -> Self {
        Self {
            calls: 1,
            unpriced_calls: cost_usd.is_none().into(),
            cost_usd,
            usage,
        }
    }

    /// Adds up several spends.
    pub fn total<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += *part;
        }
        total
    }

    /// Returns what was added after `earlier` was taken.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        let calls = self.calls.saturating_sub(earlier.calls);
        let unpriced_calls = self.unpriced_calls.saturating_sub(earlier.unpriced_calls);
        let cost_usd = self.cost_usd.filter(|_| calls > unpriced_calls);
        Self {
            calls,
            unpriced_calls,
            cost_usd: cost_usd.map(|cost| cost - earlier.cost_usd.unwrap_or(0.0)),
            usage: self.usage.combine(earlier.usage, u64::saturating_sub),
        }
    }

    /// Returns the cost for a person to read. An unknown price never shows as zero.
    pub fn cost_text(&self) -> String {
        match (self.cost_usd, self.unpriced_calls) {
            (None, 0) => "$0".into(),
            (None, _) => "unknown".into(),
            (Some(cost), 0) => format!("${cost:.4}"),
            (Some(cost), _) => format!("${cost:.4} + unknown"),
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.unpriced_calls += other.unpriced_calls;
        self.cost_usd = [self.cost_usd, other.cost_usd]
            .into_iter()
            .flatten()
            .reduce(|a, b| a + b);
        self.usage = self.usage.combine(other.usage, u64::saturating_add);
    }
}
