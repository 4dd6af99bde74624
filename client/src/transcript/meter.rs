//! A session's cost and the size of its context.

use wstack_protocol::{Spend, Usage};

/// What a session has cost and how full its context is.
#[derive(Default)]
pub struct Meter {
    pub spend: Spend,
    /// The size that the next request will have at least. It is 0 until a provider reports one.
    pub context_tokens: u64,
}

impl Meter {
    /// Counts a model call whose reply has joined the conversation.
    pub(super) fn count_reply(&mut self, usage: Usage, cost_usd: Option<f64>) {
        self.count_call(usage, cost_usd);
        if usage.context_tokens() > 0 {
            self.context_tokens = usage.context_tokens() + usage.output_tokens;
        }
    }

    /// Counts the cost of a model call.
    pub(super) fn count_call(&mut self, usage: Usage, cost_usd: Option<f64>) {
        self.spend += Spend::of_call(usage, cost_usd);
    }
}
