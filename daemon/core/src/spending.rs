//! Caps and prices. The meter stands right before the provider, so that no call gets round it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use jiff::ZonedDateTime;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::hooks::{Price, TokenUsage};
use wstack_api::protocol::Amount;
use wstack_api::{
    BoxFuture, ContextBackend, Delta, Error, EventKind, Message, Provider, Reply, Request, Result,
    Route, Spend, Stream, Usage, lock,
};

use crate::turn::Turn;
use crate::{Session, Sponsor};

/// US dollars. A call is refused once one of them has been reached.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Caps {
    pub per_turn: Option<Amount>,
    pub per_session: Option<Amount>,
    /// For all sessions that share the [`Ledger`].
    pub per_day: Option<Amount>,
}

impl Caps {
    fn any(&self) -> bool {
        self.per_turn
            .or(self.per_session)
            .or(self.per_day)
            .is_some()
    }

    /// `whose` starts the name of the turn or the session.
    fn check(&self, session: &Session, unbilled: f64, whose: &str) -> Result<()> {
        let (in_turn, in_session) = session.recorder.read(|state| {
            (
                state.turn.as_ref().and_then(|it| it.spend.cost_usd),
                Spend::total(state.spend().values()).cost_usd,
            )
        });
        let [in_turn, in_session] =
            [in_turn, in_session].map(|spent| spent.unwrap_or_default() + unbilled);
        check(
            self.per_session,
            in_session,
            &format!("{whose} session has"),
            "raise `spending.perSession`, or start another",
        )?;
        let remedy = "continue the session, or raise `--max-cost` or `spending.perTurn`; `--no-limits` drops the first";
        check(self.per_turn, in_turn, &format!("{whose} turn has"), remedy)
    }
}

fn check(cap: Option<Amount>, spent: f64, who: &str, remedy: &str) -> Result<()> {
    // Sums of prices are not exact, and must not buy one more call.
    match cap.filter(|cap| spent >= cap.0 - 1e-9) {
        Some(Amount(cap)) => Err(Error::limit(format!(
            "{who} spent ${spent:.4}, and the cap is ${cap}"
        ))
        .hint(remedy)),
        None => Ok(()),
    }
}

/// Counts what sessions spend together.
pub trait Ledger: Send + Sync {
    /// Must be quick. The call counts towards today even if it cannot be stored.
    fn charge(&self, session_id: &str, model: &str, call: &Spend) -> Result<()>;

    /// US dollars.
    fn today(&self) -> Result<f64>;

    /// Makes the charges so far durable, at the end of a turn. May block.
    fn sync(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct TodaysTotal(Mutex<(Date, f64)>);

impl TodaysTotal {
    fn add(&self, cost: f64) -> f64 {
        let (mut total, today) = (lock(&self.0), ZonedDateTime::now().date());
        *total = (today, cost + if total.0 == today { total.1 } else { 0.0 });
        total.1
    }
}

impl Ledger for TodaysTotal {
    fn charge(&self, _: &str, _: &str, call: &Spend) -> Result<()> {
        self.add(call.cost_usd.unwrap_or_default());
        Ok(())
    }

    fn today(&self) -> Result<f64> {
        Ok(self.add(0.0))
    }
}

/// One call to a provider.
#[derive(Clone, Default)]
pub(crate) struct Bill {
    pub model: String,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
}

pub(crate) struct Meter<'a> {
    turn: &'a Arc<Turn>,
    provider: &'a dyn Provider,
    /// Calls that have not been charged yet. A wrapper may make several, or none.
    open: Mutex<Vec<Bill>>,
}

impl<'a> Meter<'a> {
    pub fn new(turn: &'a Arc<Turn>) -> Result<Self> {
        Ok(Self {
            turn,
            provider: &*turn.model()?.provider,
            open: Mutex::default(),
        })
    }

    /// Charges every call, and returns the last, which the caller must record.
    pub async fn close(&self) -> Option<Bill> {
        let mut last = None;
        for mut bill in self.take() {
            bill.cost_usd = self.turn.price(&bill.model, bill.usage).await;
            let (turn, call) = (self.turn, Spend::of_call(bill.usage, bill.cost_usd));
            if let Err(error) =
                turn.setup
                    .parts
                    .ledger
                    .charge(turn.session_id(), &bill.model, &call)
            {
                turn.warn(format!(
                    "`wstack cost` will miss this turn's calls: {}",
                    error.message
                ));
            }
            turn.count(|counters| {
                counters.model_calls += 1;
                counters.input_tokens = counters
                    .input_tokens
                    .saturating_add(bill.usage.context_tokens());
                counters.output_tokens = counters
                    .output_tokens
                    .saturating_add(bill.usage.output_tokens);
            });
            for Sponsor { session, .. } in &turn.setup.sponsors {
                let Bill {
                    model,
                    usage,
                    cost_usd,
                } = bill.clone();
                session.recorder.record(EventKind::ProviderUsage {
                    model,
                    usage,
                    cost_usd,
                });
            }
            if let Some(earlier) = last.replace(bill) {
                turn.record_aside(earlier).await;
            }
        }
        last
    }

    /// The same for calls that did not end well, if their replies had begun.
    pub async fn close_unfinished(&self) -> Option<Bill> {
        lock(&self.open).retain(|bill| bill.usage != Usage::default());
        self.close().await
    }

    /// Charges and records calls whose replies were lost or refused.
    pub async fn write_off(&self) {
        if let Some(bill) = self.close_unfinished().await {
            self.turn.record_aside(bill).await;
        }
    }

    /// Where the last call really went, which a wrapper may have decided.
    pub fn last_model(&self) -> Option<String> {
        lock(&self.open).last().map(|bill| bill.model.clone())
    }

    fn estimate(&self, request: &Request) -> u64 {
        let counter = &self.turn.setup.parts.tokens;
        counter.preamble(request)
            + request
                .messages
                .iter()
                .map(|message| counter.message(message))
                .sum::<u64>()
    }

    fn take(&self) -> Vec<Bill> {
        std::mem::take(&mut lock(&self.open))
    }

    async fn check_caps(&self, model: &str) -> Result<()> {
        let (turn, caps) = (self.turn, self.turn.setup.config.caps);
        if !caps.any() && !turn.setup.sponsors.iter().any(|it| it.caps.any()) {
            return Ok(());
        }
        if turn.price(model, Usage::default()).await.is_none() {
            return Err(Error::config(format!("{model} has no known price, so a spending cap cannot hold it")).hint(
                "give it one in `extensions.cost-tracker.pricingOverrides`, which is `{input: 0, output: 0}` for a \
                 free model; or try `wstack models --refresh`",
            ));
        }
        let (open, mut unbilled) = (lock(&self.open).clone(), 0.0);
        for bill in open {
            unbilled += turn
                .price(&bill.model, bill.usage)
                .await
                .unwrap_or_default();
        }
        if caps.per_day.is_some() {
            let today = turn.setup.parts.ledger.today()? + unbilled;
            check(
                caps.per_day,
                today,
                "today's sessions have",
                "continue tomorrow, or raise `spending.perDay`",
            )?;
        }
        caps.check(&turn.session, unbilled, "the")?;
        turn.setup
            .sponsors
            .iter()
            .try_for_each(|it| it.caps.check(&it.session, unbilled, "the parent's"))
    }
}

impl Provider for Meter<'_> {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            self.check_caps(&request.model).await?;
            let position = {
                let mut open = lock(&self.open);
                open.push(Bill {
                    model: request.model.clone(),
                    ..Bill::default()
                });
                open.len() - 1
            };
            let streamed = AtomicUsize::new(0);
            let counting = |delta: Delta<'_>| {
                let usage = &mut lock(&self.open)[position].usage;
                match delta {
                    Delta::Usage(reported) => *usage = reported,
                    // Until the provider has counted, an estimate keeps a reply that is cut from
                    // being free.
                    Delta::Text(text) | Delta::Thinking(text) => {
                        if usage.context_tokens() == 0 {
                            usage.input_tokens = self.estimate(request);
                        }
                        let bytes = streamed.fetch_add(text.len(), Ordering::Relaxed) + text.len();
                        usage.output_tokens = usage.output_tokens.max(bytes as u64 / 4);
                    }
                    _ => {}
                }
            };
            let both = |delta: Delta<'_>| {
                counting(delta);
                stream(delta);
            };
            let reply = self.provider.complete(request, &both).await?;
            let mut usage = reply.usage;
            if usage == Usage::default() {
                let said = Message::assistant("", reply.content.clone());
                (usage.input_tokens, usage.output_tokens) = (
                    self.estimate(request),
                    self.turn.setup.parts.tokens.message(&said),
                );
                self.turn.inform(format!(
                    "{} reported no token counts, so these are estimates",
                    reply.model
                ));
            }
            lock(&self.open)[position] = Bill {
                model: reply.model.clone(),
                usage,
                cost_usd: None,
            };
            Ok(reply)
        })
    }

    fn route(&self, model: &str) -> Route {
        self.provider.route(model)
    }
}

impl Turn {
    async fn price(self: &Arc<Self>, model: &str, usage: Usage) -> Option<f64> {
        let prices = self
            .poll(&Price {
                model: model.into(),
                usage,
            })
            .await;
        prices
            .into_iter()
            .find_map(|(_, price)| price)
            .or_else(|| self.setup.parts.models.find(model)?.cost(&usage))
    }

    /// For a call whose reply is not part of the conversation.
    pub async fn record_aside(self: &Arc<Self>, bill: Bill) {
        let Bill {
            model,
            usage,
            cost_usd,
        } = bill.clone();
        self.record(EventKind::ProviderUsage {
            model,
            usage,
            cost_usd,
        });
        self.report_usage(bill).await;
    }

    pub async fn report_usage(
        self: &Arc<Self>,
        Bill {
            model,
            usage,
            cost_usd,
        }: Bill,
    ) {
        let session = self
            .session
            .recorder
            .read(|state| Spend::total(state.spend().values()));
        self.tell(&TokenUsage {
            model,
            call: Spend::of_call(usage, cost_usd),
            session,
        })
        .await;
    }
}
