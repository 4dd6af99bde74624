//! Spending caps, and the ledger that sessions share.

use std::sync::Mutex;

use jiff::ZonedDateTime;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::protocol::Amount;
use wstack_api::{Result, Spend, lock};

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
    /// Whether any cap is set.
    pub(crate) fn any(&self) -> bool {
        self.per_turn.is_some() || self.per_session.is_some() || self.per_day.is_some()
    }
}

/// Counts what sessions spend together.
pub trait Ledger: Send + Sync {
    /// Adds one call. It must be quick, and the call counts towards today even if it cannot be
    /// stored.
    fn charge(&self, session_id: &str, model: &str, call: &Spend) -> Result<()>;

    /// Returns what has been spent today, in US dollars.
    fn today(&self) -> Result<f64>;

    /// Makes the charges so far durable, at the end of a turn. May block.
    fn sync(&self) -> Result<()> {
        Ok(())
    }
}

/// A ledger that keeps only today's total, in memory.
#[derive(Default)]
pub(crate) struct TodaysTotal(Mutex<DayTotal>);

#[derive(Default)]
struct DayTotal {
    date: Date,
    usd: f64,
}

impl TodaysTotal {
    /// Adds a cost, and returns the new total.
    fn add(&self, cost: f64) -> f64 {
        let mut total = lock(&self.0);
        let today = ZonedDateTime::now().date();
        if total.date != today {
            *total = DayTotal {
                date: today,
                usd: 0.0,
            };
        }
        total.usd += cost;
        total.usd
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
