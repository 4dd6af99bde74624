//! `wstack gc`: shows and trims what has piled up in the home.

use std::process::ExitCode;

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::{Pile, TrimStorage};

use super::Context;
use crate::terminal::Terminal;
use crate::{output, progress};

#[derive(Args)]
pub struct Gc {
    /// Keep transcripts, undo data, sandbox files and merged worktrees that were used within this many days
    #[arg(long, value_name = "DAYS", default_value_t = 7)]
    keep_days: u32,
    /// Trim without asking
    #[arg(long, short)]
    yes: bool,
}

impl Gc {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        let connection = cx.connect().await?;
        let request = |apply| TrimStorage {
            env: cx.env(),
            keep_days: self.keep_days,
            apply,
        };
        let mut applied = self.yes;
        let mut piles = progress::during("measuring", connection.call(request(applied))).await?;
        cx.report(&piles, |piles| show(piles, applied))?;
        if !applied && piles.iter().any(|pile| pile.trim_count > 0) {
            applied = confirm(&trimmed_size(&piles), cx).await;
            if applied {
                piles = progress::during("trimming", connection.call(request(true))).await?;
            }
        }
        if applied {
            output::note(format!("Removed {}.", trimmed_size(&piles)));
        }
        for pile in &piles {
            output::warnings(&pile.problems);
        }
        let has_problems = piles.iter().any(|pile| !pile.problems.is_empty());
        Ok(super::failure_if(applied && has_problems))
    }
}

/// Asks whether to remove this much. With nobody to ask, it says how to and returns false.
async fn confirm(amount: &str, cx: &Context) -> bool {
    match Terminal::open() {
        Some(mut terminal) if !cx.json => terminal.confirm(&format!("Remove {amount}?")).await,
        _ => {
            output::note(format!("`wstack gc --yes` removes {amount}."));
            false
        }
    }
}

fn show(piles: &[Pile], applied: bool) {
    let row = |pile: &Pile| {
        let trimmed = match pile.trim_count {
            0 => "-".into(),
            count => format!("{count} ({})", size(pile.trim_bytes)),
        };
        [
            pile.kind.clone(),
            pile.count.to_string(),
            size(pile.bytes),
            trimmed,
        ]
    };
    let last_column = if applied { "REMOVED" } else { "CAN GO" };
    output::table(
        ["WHAT", "COUNT", "SIZE", last_column],
        piles.iter().map(row),
    );
}

fn trimmed_size(piles: &[Pile]) -> String {
    size(piles.iter().map(|pile| pile.trim_bytes).sum())
}

fn size(bytes: u64) -> String {
    for (unit, name) in [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")] {
        if bytes >= unit {
            return format!("{:.1} {name}", bytes as f64 / unit as f64);
        }
    }
    format!("{bytes} B")
}
