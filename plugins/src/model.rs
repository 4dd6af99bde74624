//! Plugins that stand between the agent and its model, or count what the calls use.

// The plugins, in the order in which their hooks run.
pub mod cost_tracker;
pub mod token_budget;
// The wrappers come outermost first. `stack_observer::HARMFUL` says why they stand in this order.
pub mod model_router;
pub mod prompt_firewall;
pub mod llm_cache;
pub mod token_throttle;
pub mod auto_escalate;
pub mod stack_observer;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::Usage;

fn tokens(usage: &Usage) -> u64 {
    usage.context_tokens() + usage.output_tokens
}

/// `provider/model`, or a model alone.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "")]
struct ModelName(String);

impl ModelName {
    /// As `provider/model`; a name without a provider gets that of `current`.
    fn beside(&self, current: &str) -> String {
        match current.split_once('/') {
            Some((provider, _)) if !self.0.contains('/') => format!("{provider}/{}", self.0),
            _ => self.0.clone(),
        }
    }
}

impl TryFrom<String> for ModelName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.split('/').any(|part| part.trim().is_empty()) {
            true => Err("expected MODEL or PROVIDER/MODEL"),
            false => Ok(Self(name)),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Positive(f64);

impl TryFrom<f64> for Positive {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number > 0.0 {
            Ok(Self(number))
        } else {
            Err("must be more than 0")
        }
    }
}
