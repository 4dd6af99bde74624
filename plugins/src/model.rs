//! Plugins that stand between the agent and its model, or count what the calls use.

mod auto_escalate;
mod cost_tracker;
mod llm_cache;
mod model_router;
mod prompt_firewall;
mod stack_observer;
mod token_budget;
mod token_throttle;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::{PluginDefinition, Usage};

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<cost_tracker::CostTracker>(),
        PluginDefinition::of::<token_budget::TokenBudget>(),
        // The wrappers, outermost first. `stack_observer::HARMFUL` says why they stand in this
        // order.
        PluginDefinition::of::<model_router::ModelRouter>(),
        PluginDefinition::of::<prompt_firewall::PromptFirewall>(),
        PluginDefinition::of::<llm_cache::LlmCache>(),
        PluginDefinition::of::<token_throttle::TokenThrottle>(),
        PluginDefinition::of::<auto_escalate::AutoEscalate>(),
        PluginDefinition::of::<stack_observer::StackObserver>(),
    ]
}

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
