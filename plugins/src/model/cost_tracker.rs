use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;
use wstack_api::hooks::{BeforeModel, Price, TokenUsage};
use wstack_api::protocol::{Amount, NoticeTopic};
use wstack_api::{
    Access, Context, Counter, Error, Hook, Host, Output, Plan, Plugin, PriceOverrides, Registry,
    Request, Result, Spend, Store, Tool, Verdict,
};

/// The session's spending when `cost_reset` was last called.
const BASELINE: &str = "baseline";

pub struct CostTracker {
    config: Config,
    store: Store,
    calls: Counter,
    unpriced_calls: Counter,
    input_tokens: Counter,
    output_tokens: Counter,
}

/// Reports what a session costs, applies your own prices, and can end a session's work at a budget.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Prices by model, in US dollars a million tokens. A name may end in `*`. A cache rate that is
    /// left out is the input rate.
    pricing_overrides: PriceOverrides,
    /// US dollars that one session may spend; 0 is no limit. It is checked before each call, so the
    /// last call can pass it. `cost_reset` does not renew it.
    budget_limit: Amount,
    /// The percentage of the budget at which to warn.
    #[default(Amount(80.0))]
    warning_threshold: Amount,
    /// Break the summary down by model.
    #[default(true)]
    track_per_model: bool,
    /// Name the user in summaries and exports.
    track_per_user: bool,
}

impl Plugin for CostTracker {
    const NAME: &str = "cost-tracker";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            store: host.session_store(),
            calls: host.counter("calls"),
            unpriced_calls: host.counter("unpricedCalls"),
            input_tokens: host.counter("inputTokens"),
            output_tokens: host.counter("outputTokens"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeModel>()
            .hook::<Price>()
            .hook::<TokenUsage>();
        plugin.tool::<Summary>().tool::<Reset>().tool::<Export>();
    }
}

impl Hook<BeforeModel> for CostTracker {
    async fn on(&self, _: &BeforeModel, cx: &Context) -> Result<Verdict<Request>> {
        let Some(budget) = self.budget() else {
            return Ok(Verdict::Continue);
        };
        Ok(match Spend::total(cx.spend().values()).cost_usd {
            Some(spent) if spent >= budget => Verdict::EndTurn(format!(
                "the session has spent ${spent:.4} of ${budget}; raise `extensions.cost-tracker.budgetLimit` to continue"
            )),
            _ => Verdict::Continue,
        })
    }
}

impl Hook<Price> for CostTracker {
    async fn on(&self, call: &Price, _: &Context) -> Result<Option<f64>> {
        Ok(self
            .config
            .pricing_overrides
            .find(&call.model)
            .map(|rates| rates.cost(&call.usage)))
    }
}

impl Hook<TokenUsage> for CostTracker {
    async fn on(
        &self,
        TokenUsage {
            model,
            call,
            session,
            ..
        }: &TokenUsage,
        cx: &Context,
    ) -> Result<()> {
        self.calls.increment();
        self.unpriced_calls.add(call.unpriced_calls);
        self.input_tokens.add(call.usage.context_tokens());
        self.output_tokens.add(call.usage.output_tokens);
        let Some(budget) = self.budget() else {
            return Ok(());
        };
        let (spent, threshold) = (
            session.cost_usd.unwrap_or_default(),
            budget * self.config.warning_threshold.0 / 100.0,
        );
        match call.cost_usd {
            None => cx.warn(format!(
                "{model} has no known price, so the budget cannot hold it; add it to `extensions.cost-tracker.pricingOverrides`"
            )),
            Some(cost) if spent >= threshold && spent - cost < threshold => {
                let message = format!("the session has spent ${spent:.4} of its ${budget} budget");
                cx.warn_of(NoticeTopic::CostBudget, message);
            }
            Some(_) => {}
        }
        Ok(())
    }
}

impl CostTracker {
    fn budget(&self) -> Option<f64> {
        Some(self.config.budget_limit.0).filter(|limit| *limit > 0.0)
    }

    async fn since_reset(&self, cx: &Context) -> Result<BTreeMap<String, Spend>> {
        let baseline: BTreeMap<String, Spend> = self.store.get(BASELINE).await?.unwrap_or_default();
        let mut spend = cx.spend();
        spend.iter_mut().for_each(|(model, spend)| {
            *spend = spend.since(baseline.get(model).copied().unwrap_or_default())
        });
        spend.retain(|_, spend| spend.calls > 0);
        Ok(spend)
    }

    fn user<'a>(&self, cx: &'a Context) -> Option<&'a str> {
        let name = || {
            cx.env()
                .get("USER")
                .or(cx.env().get("USERNAME"))
                .unwrap_or("unknown")
        };
        self.config.track_per_user.then(name)
    }

    async fn report(&self, by_model: bool, cx: &Context) -> Result<Plan<'_>> {
        let spend = self.since_reset(cx).await?;
        let mut report = json!({
            "total": Spend::total(spend.values()),
            "byModel": by_model.then_some(spend),
            "budgetUsd": self.budget(),
            "user": self.user(cx),
        });
        report
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| *value != Value::Null));
        Ok(Plan::new().say(Output::json(&report)?))
    }
}

/// Shows the tokens and US dollars that this session has spent.
#[derive(Deserialize, JsonSchema)]
struct Summary {}

impl Tool<Summary> for CostTracker {
    const NAME: &str = "cost_summary";

    async fn prepare(&self, _: Summary, cx: &Context) -> Result<Plan<'_>> {
        self.report(self.config.track_per_model, cx).await
    }
}

/// Starts the cost summary and export again from zero.
#[derive(Deserialize, JsonSchema)]
struct Reset {}

impl Tool<Reset> for CostTracker {
    const NAME: &str = "cost_reset";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, _: Reset, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().then(async |cx| {
            let before = Spend::total(self.since_reset(&cx).await?.values());
            self.store.put(BASELINE, &cx.spend()).await?;
            Ok(format!(
                "The summary stood at {}, and now starts from zero.",
                before.cost_text()
            )
            .into())
        }))
    }
}

/// Exports this session's token use and cost.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Export {
    format: Option<Format>,
    /// One entry for each model; true by default.
    include_model: Option<bool>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Csv,
}

impl Tool<Export> for CostTracker {
    const NAME: &str = "cost_export";

    async fn prepare(
        &self,
        Export {
            format,
            include_model,
        }: Export,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let by_model = include_model.unwrap_or(true);
        if format != Some(Format::Csv) {
            return self.report(by_model, cx).await;
        }
        let spend = self.since_reset(cx).await?;
        let rows = match by_model {
            true => spend
                .iter()
                .map(|(model, spend)| Row::new(self.user(cx), Some(model), spend))
                .collect(),
            false => vec![Row::new(self.user(cx), None, &Spend::total(spend.values()))],
        };
        let mut table = csv::Writer::from_writer(Vec::new());
        rows.iter()
            .try_for_each(|row| table.serialize(row))
            .map_err(Error::failed)?;
        let table =
            String::from_utf8_lossy(&table.into_inner().map_err(Error::failed)?).into_owned();
        Ok(Plan::new().say(if table.is_empty() {
            "No model calls yet.".into()
        } else {
            table
        }))
    }
}

#[derive(Serialize)]
struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    calls: u64,
    unpriced_calls: u64,
    input_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
    cost_usd: Option<String>,
}

impl Row {
    fn new(user: Option<&str>, model: Option<&str>, spend: &Spend) -> Self {
        // A spreadsheet would run a cell that starts like a formula.
        let as_text = |cell: &str| {
            if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
                format!("'{cell}")
            } else {
                cell.into()
            }
        };
        Self {
            user: user.map(as_text),
            model: model.map(as_text),
            calls: spend.calls,
            unpriced_calls: spend.unpriced_calls,
            input_tokens: spend.usage.input_tokens,
            cache_read_tokens: spend.usage.cache_read_tokens,
            cache_write_tokens: spend.usage.cache_write_tokens,
            output_tokens: spend.usage.output_tokens,
            cost_usd: spend.cost_usd.map(|cost| format!("{cost:.6}")),
        }
    }
}
