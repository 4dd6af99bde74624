//! `wstack cost`: what has been spent.

use clap::{Args, ValueEnum};
use wstack_protocol::methods::GetCost;
use wstack_protocol::{CostReport, Result, Spend};

use super::Context;
use crate::output::{self, PLAIN, Stream};

#[derive(Args)]
pub struct Cost {
    /// Every project, not only this one
    #[arg(long)]
    all: bool,
    /// One session
    #[arg(long, value_name = "ID", conflicts_with = "all")]
    session: Option<String>,
    /// Only the last N days; 1 is today
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    days: Option<u32>,
    /// Only this table. `project` implies --all
    #[arg(long)]
    by: Option<Grouping>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Grouping {
    Day,
    Project,
    Model,
}

impl Cost {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let everywhere = self.all || self.by == Some(Grouping::Project);
        let params = GetCost {
            cwd: if everywhere { None } else { Some(cx.cwd()?) },
            session_id: self.session,
            days: self.days,
        };
        let groupings = match self.by {
            Some(grouping) => vec![grouping],
            None if everywhere => vec![Grouping::Day, Grouping::Project, Grouping::Model],
            None => vec![Grouping::Day, Grouping::Model],
        };
        let report = cx.call(params).await?;
        cx.report(&report, |report| show(report, &groupings))
    }
}

fn show(report: &CostReport, groupings: &[Grouping]) {
    if report.total.calls == 0 {
        output::note("No model calls yet.");
        return;
    }
    for (index, grouping) in groupings.iter().enumerate() {
        let (title, groups) = match grouping {
            Grouping::Day => ("DAY", &report.by_day),
            Grouping::Project => ("PROJECT", &report.by_project),
            Grouping::Model => ("MODEL", &report.by_model),
        };
        let is_last = index + 1 == groupings.len();
        let mut rows: Vec<_> = groups
            .iter()
            .map(|(name, spend)| row(name, spend))
            .collect();
        if is_last {
            rows.push(row("total", &report.total));
        }
        output::table(
            [title, "CALLS", "INPUT", "OF IT CACHED", "OUTPUT", "COST"],
            rows,
        );
        if !is_last {
            Stream::Out.line(PLAIN, "");
        }
    }
    if report.total.unpriced_calls > 0 {
        output::note(
            "`extensions.cost-tracker.pricingOverrides` gives a model its price from then on.",
        );
    }
}

fn row(name: &str, spend: &Spend) -> [String; 6] {
    [
        name.into(),
        spend.calls.to_string(),
        spend.usage.context_tokens().to_string(),
        spend.usage.cache_read_tokens.to_string(),
        spend.usage.output_tokens.to_string(),
        spend.cost_text(),
    ]
}
