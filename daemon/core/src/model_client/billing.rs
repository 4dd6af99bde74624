//! Prices model calls, holds them to the caps, and records what they cost.

use std::sync::{Arc, Mutex};

use wstack_api::hooks::{Price, TokenUsage};
use wstack_api::protocol::Amount;
use wstack_api::{
    Block, Error, EventKind, Message, Reply, Request, Result, Spend, StopReason, Usage, lock,
};

use crate::basics::Basics;
use crate::compaction::tokens::TokenCounter;
use crate::hooks::Hooks;
use crate::models::ModelsRegistry;
use crate::notices::Notices;
use crate::session::{Family, Session};
use crate::setup::CallSetup;
use crate::spending::{Caps, Ledger};

/// One call to a provider.
#[derive(Clone, Default)]
pub(super) struct Bill {
    pub model: String,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
}

impl Bill {
    fn spend(&self) -> Spend {
        Spend::of_call(self.usage, self.cost_usd)
    }

    fn usage_event(&self) -> EventKind {
        EventKind::ProviderUsage {
            model: self.model.clone(),
            usage: self.usage,
            cost_usd: self.cost_usd,
        }
    }
}

/// Keeps the accounts of a session's model calls, and of the sessions that pay for them.
pub(super) struct Billing {
    caps: Caps,
    ledger: Arc<dyn Ledger>,
    models: Arc<dyn ModelsRegistry>,
    tokens: Arc<dyn TokenCounter>,
    family: Family,
    hooks: Arc<Hooks>,
    notices: Arc<Notices>,
}

impl Billing {
    pub fn new(basics: &Basics, setup: &CallSetup) -> Self {
        Self {
            caps: setup.limits.caps,
            ledger: setup.parts.ledger.clone(),
            models: setup.parts.models.clone(),
            tokens: setup.parts.tokens.clone(),
            family: basics.family.clone(),
            hooks: basics.hooks.clone(),
            notices: basics.notices.clone(),
        }
    }

    /// Fails if a cap has been reached, counting the calls that are not yet charged.
    pub async fn check_caps(&self, model: &str, open: &Mutex<Vec<Bill>>) -> Result<()> {
        let sponsors = &self.family.sponsors;
        if !self.caps.any() && !sponsors.iter().any(|sponsor| sponsor.caps.any()) {
            return Ok(());
        }
        if self.price(model, Usage::default()).await.is_none() {
            let message = format!("{model} has no known price, so a spending cap cannot hold it");
            return Err(Error::config(message).hint(
                "give it one in `extensions.cost-tracker.pricingOverrides`, which is \
                 `{input: 0, output: 0}` for a free model; or try `wstack models --refresh`",
            ));
        }
        let uncharged = lock(open).clone();
        let mut pending = 0.0;
        for bill in uncharged {
            pending += self
                .price(&bill.model, bill.usage)
                .await
                .unwrap_or_default();
        }
        if self.caps.per_day.is_some() {
            let today = self.ledger.today()? + pending;
            check_cap(self.caps.per_day, today, "today's sessions have")
                .map_err(|error| error.hint("continue tomorrow, or raise `spending.perDay`"))?;
        }
        check_session(&self.family.own, self.caps, pending, "the")?;
        for sponsor in sponsors.iter() {
            check_session(&sponsor.session, sponsor.caps, pending, "the parent's")?;
        }
        Ok(())
    }

    /// Prices a call, and charges it to the ledger, the counters and the sponsors. The session's
    /// own journal gets it from one of the `record` methods.
    pub async fn charge(&self, mut bill: Bill) -> Bill {
        bill.cost_usd = self.price(&bill.model, bill.usage).await;
        let session = &self.family.own;
        if let Err(error) = self.ledger.charge(session.id(), &bill.model, &bill.spend()) {
            self.notices.warn(format!(
                "`wstack cost` will miss this turn's calls: {}",
                error.message
            ));
        }
        {
            let usage = bill.usage;
            let mut counters = lock(&session.counters);
            counters.model_calls += 1;
            counters.input_tokens = counters.input_tokens.saturating_add(usage.context_tokens());
            counters.output_tokens = counters.output_tokens.saturating_add(usage.output_tokens);
        }
        for parent in self.family.parents() {
            parent.recorder.record(bill.usage_event());
        }
        bill
    }

    /// Records a call together with its reply, which joins the conversation.
    pub async fn record_reply(&self, bill: Bill, content: Vec<Block>, stop_reason: StopReason) {
        self.family
            .own
            .recorder
            .record(EventKind::ProviderResponse {
                model: bill.model.clone(),
                content,
                stop_reason,
                usage: bill.usage,
                cost_usd: bill.cost_usd,
            });
        self.notify_usage(bill).await;
    }

    /// Records a call whose reply is not part of the conversation.
    pub async fn record_aside(&self, bill: Bill) {
        self.family.own.recorder.record(bill.usage_event());
        self.notify_usage(bill).await;
    }

    /// Estimates a request's tokens, until the provider has counted them.
    pub fn estimate(&self, request: &Request) -> u64 {
        let messages = request.messages.iter();
        self.tokens.preamble(request)
            + messages
                .map(|message| self.tokens.message(message))
                .sum::<u64>()
    }

    /// Returns what a finished call has used. If the provider does not say, it is estimated.
    pub fn usage_of(&self, request: &Request, reply: &Reply) -> Usage {
        let mut usage = reply.usage;
        if usage == Usage::default() {
            usage.input_tokens = self.estimate(request);
            usage.output_tokens = self
                .tokens
                .message(&Message::assistant("", reply.content.clone()));
            self.notices.inform(format!(
                "{} reported no token counts, so these are estimates",
                reply.model
            ));
        }
        usage
    }

    /// Returns the first price that a hook names, or else the listed one.
    async fn price(&self, model: &str, usage: Usage) -> Option<f64> {
        let answers = self
            .hooks
            .notify(&Price {
                model: model.into(),
                usage,
            })
            .await;
        let from_hook = answers.into_iter().find_map(|answer| answer.value);
        from_hook.or_else(|| self.models.find(model)?.cost(&usage))
    }

    async fn notify_usage(&self, bill: Bill) {
        let recorder = &self.family.own.recorder;
        let event = TokenUsage {
            call: bill.spend(),
            session: recorder.read(|state| Spend::total(state.spend().values())),
            model: bill.model,
        };
        self.hooks.notify(&event).await;
    }
}

/// Checks a session and its turn against their caps. `whose` starts their names in the message.
fn check_session(session: &Session, caps: Caps, pending: f64, whose: &str) -> Result<()> {
    session.recorder.read(|state| {
        check_cap(
            caps.per_session,
            state.used_in_session() + pending,
            &format!("{whose} session has"),
        )
        .map_err(|error| error.hint("raise `spending.perSession`, or start another"))?;
        check_cap(
            caps.per_turn,
            state.used_in_turn() + pending,
            &format!("{whose} turn has"),
        )
        .map_err(|error| {
            error.hint(
                "continue the session, or raise `--max-cost` or `spending.perTurn`; \
                 `--no-limits` drops the first",
            )
        })
    })
}

fn check_cap(cap: Option<Amount>, spent: f64, who_has: &str) -> Result<()> {
    /// Sums of prices are not exact, and must not buy one more call.
    const ROUNDING: f64 = 1e-9;
    match cap {
        Some(Amount(cap)) if spent >= cap - ROUNDING => {
            let message = format!("{who_has} spent ${spent:.4}, and the cap is ${cap}");
            Err(Error::limit(message))
        }
        _ => Ok(()),
    }
}
