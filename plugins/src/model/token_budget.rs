use std::sync::atomic::{AtomicBool, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;
use wstack_api::hooks::{AgentStart, BeforeModel, TokenUsage};
use wstack_api::{
    Context, Counter, Hook, Host, Plan, Plugin, Registry, Request, Result, Spend, Store, Tool,
    Usage, Verdict,
};

use super::{Positive, tokens};
use crate::guards::name_matches;
use crate::status::Status;

/// The threshold at which the model was told to wrap up. Another threshold earns another note.
const WARNED_AT: &str = "warned-at";

pub struct TokenBudget {
    config: Config,
    store: Store,
    status: Status,
    /// Spares each later step a look at the store.
    has_warned: AtomicBool,
    /// A counted model has answered in this turn, perhaps in place of the one that was asked.
    in_use: AtomicBool,
    warnings: Counter,
    stops: Counter,
}

/// Tells the model to wrap up as a session nears its token budget, and stops it there.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Input and output tokens that one session may use; 0 only counts them.
    limit: u64,
    /// The percentage of the limit at which the model is told to wrap up. It is told again only if
    /// the threshold changes.
    #[default(Positive(80.0))]
    warn_percent: Positive,
    /// The percentage of the limit at which the turn ends, with exit status 3. Raise `limit` to
    /// continue.
    #[default(Positive(100.0))]
    stop_percent: Positive,
    /// Count and stop only this model, such as `claude-opus*` or `openai/*`; empty is all. If a
    /// call is routed or escalated to it, each turn can make one call past the limit.
    model: String,
}

impl Plugin for TokenBudget {
    const NAME: &str = "token-budget";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            store: host.session_store(),
            status: Status::of::<Self>(host),
            has_warned: AtomicBool::default(),
            in_use: AtomicBool::default(),
            warnings: host.counter("warnings"),
            stops: host.counter("stops"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AgentStart>()
            .hook::<BeforeModel>()
            .hook::<TokenUsage>()
            .tool::<Show>();
    }
}

impl Hook<AgentStart> for TokenBudget {
    async fn on(&self, _: &AgentStart, _: &Context) -> Result<()> {
        self.in_use.store(false, Ordering::Relaxed);
        Ok(())
    }
}

impl Hook<TokenUsage> for TokenBudget {
    async fn on(&self, call: &TokenUsage, _: &Context) -> Result<()> {
        self.in_use
            .fetch_or(self.counts(&call.model), Ordering::Relaxed);
        Ok(())
    }
}

impl Hook<BeforeModel> for TokenBudget {
    async fn on(
        &self,
        BeforeModel { request, .. }: &BeforeModel,
        cx: &Context,
    ) -> Result<Verdict<Request>> {
        let Some((warn_at, stop_at)) = self.thresholds() else {
            return Ok(Verdict::Continue);
        };
        if !self.counts(&request.model) && !self.in_use.load(Ordering::Relaxed) {
            return Ok(Verdict::Continue);
        }
        let (used, limit) = (tokens(&self.usage(cx)), self.config.limit);
        if used >= stop_at {
            self.stops.increment();
            return Ok(Verdict::EndTurn(format!(
                "the session has used {used} of {limit} tokens; raise `extensions.token-budget.limit` to continue"
            )));
        }
        if used < warn_at || request.aside || !self.is_first_warning(warn_at).await? {
            return Ok(Verdict::Continue);
        }
        self.warnings.increment();
        Ok(Verdict::Note(format!(
            "This session has used {used} tokens and stops at {stop_at}. Wrap up: start nothing new, and say what is left."
        )))
    }
}

impl TokenBudget {
    /// Where to warn and where to stop, in tokens.
    fn thresholds(&self) -> Option<(u64, u64)> {
        let Config {
            limit,
            warn_percent,
            stop_percent,
            ..
        } = self.config;
        let share = |Positive(percent)| (limit as f64 * percent / 100.0).ceil() as u64;
        (limit > 0).then(|| (share(warn_percent), share(stop_percent)))
    }

    fn counts(&self, model: &str) -> bool {
        let pattern = &self.config.model;
        pattern.is_empty()
            || name_matches(pattern, model)
            || model
                .split_once('/')
                .is_some_and(|(_, id)| name_matches(pattern, id))
    }

    /// From the journal, so neither a reload nor a restart renews the budget.
    fn usage(&self, cx: &Context) -> Usage {
        Spend::total(
            cx.spend()
                .iter()
                .filter(|(model, _)| self.counts(model))
                .map(|(_, spend)| spend),
        )
        .usage
    }

    async fn is_first_warning(&self, threshold: u64) -> Result<bool> {
        if self.has_warned.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let earlier = self.store.update(WARNED_AT, move |at: &mut u64| {
            Ok(std::mem::replace(at, threshold))
        });
        let is_first = earlier.await? != threshold;
        self.has_warned.store(true, Ordering::Relaxed);
        Ok(is_first)
    }
}

/// Shows how many tokens this session has used, and how many its budget has left.
#[derive(Deserialize, JsonSchema)]
struct Show {}

impl Tool<Show> for TokenBudget {
    const NAME: &str = "token_budget_status";

    async fn prepare(&self, _: Show, cx: &Context) -> Result<Plan<'_>> {
        let usage = self.usage(cx);
        let used = tokens(&usage);
        let state = match self.thresholds() {
            None => "counting",
            Some((_, stop_at)) if used >= stop_at => "stopped",
            Some((warn_at, _)) if used >= warn_at => "wrappingUp",
            Some(_) => "within",
        };
        let figures = json!({
            "state": state,
            "consumed": used,
            "remaining": self.thresholds().map(|(_, stop_at)| stop_at.saturating_sub(used)),
            "promptTokens": usage.context_tokens(),
            "completionTokens": usage.output_tokens,
        });
        self.status.show(&self.config, figures)
    }
}
