//! What restrains a session's turns. Approvals hold for one turn, but these hold until someone
//! changes them.

use serde::{Deserialize, Serialize};
use wstack_protocol::Amount;
use wstack_protocol::methods::TurnOptions;

/// The check and the limits that each of a session's turns gets. The fields are those of
/// [`TurnOptions`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terms {
    verify: Option<String>,
    max_cost_usd: Option<Amount>,
    timeout_ms: Option<u64>,
    max_steps: Option<u32>,
    max_tool_calls: Option<u32>,
    max_tokens: Option<u64>,
}

impl Terms {
    /// Returns the terms that later turns keep from a turn with these options.
    pub fn of(options: &TurnOptions) -> Self {
        Self {
            verify: options
                .verify
                .clone()
                .filter(|command| !command.trim().is_empty()),
            max_cost_usd: options.max_cost_usd,
            timeout_ms: options.timeout_ms,
            max_steps: options.max_steps,
            max_tool_calls: options.max_tool_calls,
            max_tokens: options.max_tokens,
        }
    }

    /// Fills in the terms that a turn's options leave out, and returns those that the session has
    /// from then on.
    pub fn apply(&self, options: &mut TurnOptions, usual: &wstack_core::Config) -> Self {
        let limits = if std::mem::take(&mut options.no_limits) {
            &Self::default()
        } else {
            self
        };
        let given = Self::of(options);
        options.verify = options.verify.take().or_else(|| self.verify.clone());
        options.max_cost_usd = options.max_cost_usd.or(limits.max_cost_usd);
        options.timeout_ms = options.timeout_ms.or(limits.timeout_ms);
        options.max_steps = options.max_steps.or(limits.max_steps);
        options.max_tool_calls = options.max_tool_calls.or(limits.max_tool_calls);
        options.max_tokens = options.max_tokens.or(limits.max_tokens);
        let kept = Self::of(options);
        // Going beyond a limit of the config is an approval, and so holds only for the turn that
        // was given it.
        if given.max_cost_usd.is_none() {
            options
                .max_cost_usd
                .take_if(|cap| usual.caps.per_turn.is_some_and(|usual| usual.0 < cap.0));
        }
        if given.max_steps.is_none() {
            options.max_steps.take_if(|steps| usual.max_steps < *steps);
        }
        kept
    }
}
