//! What a session has cost and how full its context is, as its events tell.

use wstack_protocol::{EventKind, Spend};

#[derive(Default)]
pub struct Meter {
    pub spend: Spend,
    pub context_tokens: u64,
}

impl Meter {
    pub fn take(&mut self, event: &EventKind) {
        match event {
            EventKind::ProviderResponse {
                usage, cost_usd, ..
            } => {
                self.spend += Spend::of_call(*usage, *cost_usd);
                if usage.context_tokens() > 0 {
                    self.context_tokens = usage.context_tokens() + usage.output_tokens;
                }
            }
            EventKind::ProviderUsage {
                usage, cost_usd, ..
            } => {
                self.spend += Spend::of_call(*usage, *cost_usd);
            }
            EventKind::ContextCompacted(compacted) => self.context_tokens = compacted.tokens_after,
            _ => {}
        }
    }
}
