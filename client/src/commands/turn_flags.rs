//! The flags that say how a turn runs, for `run` and for jobs.

use std::time::Duration;

use clap::Args;
use jiff::{Span, SpanRelativeTo};
use wstack_protocol::methods::{GetConfig, TurnOptions};
use wstack_protocol::{Amount, Error, Result};

use super::Context;
use crate::connection::Connection;

#[derive(Args, Default, PartialEq)]
pub struct TurnFlags {
    /// The model, as PROVIDER/MODEL
    #[arg(long, short)]
    pub model: Option<String>,
    /// A way of working, such as the read-only `plan`. The session keeps it until `--mode default`
    #[arg(long)]
    pub mode: Option<String>,
    /// Make no more model calls once a turn has spent this much. The session keeps it
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub max_cost: Option<Amount>,
    /// Approve edits in the project, and run commands unasked in the sandbox
    #[arg(long, conflicts_with_all = ["yolo", "no_sandbox"])]
    pub auto: bool,
    /// Ask for approvals although the config has `auto`
    #[arg(long, conflicts_with = "auto")]
    pub no_auto: bool,
    /// Approve every call that no guard or deny rule refuses. --auto is the safer way
    #[arg(long, visible_alias = "yes")]
    pub yolo: bool,
    /// Approve changes to the project's files
    #[arg(long)]
    pub accept_edits: bool,
    /// Approve what a rule covers, such as 'bash(cargo test)'; repeatable
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<String>,
    /// Let commands write only to the project and a temporary folder, with no network. The session
    /// keeps it
    #[arg(long)]
    pub sandbox: bool,
    /// Run without the sandbox that the session or the config has
    #[arg(long, conflicts_with = "sandbox")]
    pub no_sandbox: bool,
    /// Stop a turn after this long, such as 90s or 10m. The session keeps it
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Drop the --max-cost and --timeout that the session has. Caps in config still hold
    #[arg(long)]
    pub no_limits: bool,
    /// A command that must pass before a turn may end. The session keeps it
    #[arg(long, value_name = "COMMAND")]
    pub verify: Option<String>,
    /// Drop the session's --verify, and run this turn without the one in config
    #[arg(long, conflicts_with = "verify")]
    pub no_verify: bool,
    /// Work in a new git worktree, on a branch of its own
    #[arg(long)]
    pub worktree: bool,
}

impl TurnFlags {
    /// Returns the options for a turn, with this process's directory, environment and umask.
    pub(super) fn options(&self, cx: &Context) -> Result<TurnOptions> {
        Ok(TurnOptions {
            umask: wstack_protocol::current_umask(),
            cwd: Some(cx.cwd()?),
            env: Some(cx.env()),
            model: self.model.clone(),
            mode: self.mode.clone(),
            max_cost_usd: self.max_cost,
            // `auto` in config would bring the sandbox back.
            auto: (self.auto || self.no_auto || self.no_sandbox).then_some(self.auto),
            yolo: self.yolo.then_some(true),
            accept_edits: self.accept_edits,
            sandbox: (self.sandbox || self.no_sandbox).then_some(self.sandbox),
            allow: self.allow.clone(),
            verify: if self.no_verify {
                Some(String::new())
            } else {
                self.verify.clone()
            },
            no_limits: self.no_limits,
            timeout_ms: self.timeout.map(|timeout| timeout.as_millis() as u64),
            ..TurnOptions::default()
        })
    }

    /// Fails if the flags restrain the turn and the daemon is an older one that would ignore them.
    pub(super) async fn check_daemon(&self, connection: &Connection, cx: &Context) -> Result<()> {
        let restrains = self.auto
            || self.sandbox
            || self.worktree
            || self.max_cost.is_some()
            || self.mode.is_some()
            || self.verify.is_some();
        if !restrains {
            return Ok(());
        }
        let report = connection.call(GetConfig { cwd: cx.cwd()? }).await?;
        let newest_key = if self.auto { "auto" } else { "verify" };
        if report.config[newest_key].is_null() {
            return Err(
                Error::config("the running daemon is too old for these flags")
                    .hint("run `wstack daemon restart`"),
            );
        }
        Ok(())
    }
}

fn parse_dollars(text: &str) -> Result<Amount, &'static str> {
    let number = text.trim_start_matches('$').parse::<f64>().ok();
    let amount = number.and_then(|number| number.try_into().ok());
    amount.ok_or("expected US dollars, such as 2 or 0.50")
}

/// Parses a positive length of time, given in seconds or with units up to weeks. A day has 24
/// hours.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let span = text.parse::<Span>();
            let signed =
                span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
            signed.and_then(Duration::try_from).ok()
        }
    };
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a length of time, such as 90s, 10m, 1h30m, 1d or 2w")
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn a_length_of_time_or_an_amount_is_never_negative_and_reads_the_same_again() {
        crate::mutation::each_mutant(&["1h30m", "1w2d", "90", "PT1.5S", "$0.50"], |text| {
            if let Ok(amount) = parse_dollars(text) {
                assert!(amount.0.is_finite() && amount.0 >= 0.0);
            }
            if let Ok(length) = parse_duration(text)
                && let Ok(length) = SignedDuration::try_from(length)
                && Span::new().try_hours(length.as_hours()).is_ok()
            {
                assert!(length.is_positive());
                assert_eq!(
                    parse_duration(&format!("{length:#}")),
                    Ok(length.unsigned_abs())
                );
            }
        });
    }
}
