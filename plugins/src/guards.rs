//! Plugins that judge a call by what it will do, and refuse it with a reason.

// The plugins, in the order in which their hooks run.
pub mod secret_scanner;
pub mod path_guard;
pub mod branch_guard;
pub mod commit_validator;
pub mod dep_guard;
pub mod loop_breaker;
pub mod injection_shield;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wstack_api::{Counter, Host, Verdict};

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
