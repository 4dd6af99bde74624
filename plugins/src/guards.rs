//! Plugins that judge a call by what it will do, and refuse it with a reason.

mod branch_guard;
mod commit_validator;
pub mod dep_guard;
pub mod injection_shield;
mod loop_breaker;
mod path_guard;
pub mod secret_scanner;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wstack_api::{Counter, Host, PluginDefinition, Verdict};

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<secret_scanner::SecretScanner>(),
        PluginDefinition::of::<path_guard::PathGuard>(),
        PluginDefinition::of::<branch_guard::BranchGuard>(),
        PluginDefinition::of::<commit_validator::CommitValidator>(),
        PluginDefinition::of::<dep_guard::DepGuard>(),
        PluginDefinition::of::<loop_breaker::LoopBreaker>(),
        PluginDefinition::of::<injection_shield::InjectionShield>(),
    ]
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Block,
    Warn,
}

/// Turns a guard's objections into verdicts, and counts them.
struct Objections {
    blocked: Counter,
    warned: Counter,
}

impl Objections {
    fn new(host: &Host) -> Self {
        Self {
            blocked: host.counter("blocked"),
            warned: host.counter("warned"),
        }
    }

    fn raise(&self, mode: Mode, reason: String) -> Verdict<Value> {
        match mode {
            Mode::Block => {
                self.blocked.increment();
                Verdict::Block(reason)
            }
            Mode::Warn => {
                self.warned.increment();
                Verdict::Note(format!("Warning: {reason}"))
            }
        }
    }
}

/// `*` at the end of a pattern stands for any rest.
pub fn name_matches(pattern: &str, name: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == name, |start| name.starts_with(start))
}
