use std::process::ExitCode;

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::{Pile, TrimStorage};

use super::Context;
use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Gc {
    /// Keep transcripts, undo data and merged worktrees that were used within this many days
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
        let (mut piles, mut applied) = (
            crate::progress::during("measuring", connection.call(request(self.yes))).await?,
            self.yes,
        );
        cx.report(&piles, |piles| show(piles, applied))?;
        let amount = |piles: &[Pile]| size(piles.iter().map(|pile| pile.trim_bytes).sum());
        if !applied && piles.iter().any(|pile| pile.trim_count > 0) {
            match Terminal::open().filter(|_| !cx.json) {
                Some(mut terminal) => {
                    applied = terminal
                        .confirm(&format!("Remove {}?", amount(&piles)))
                        .await
                }
                None => output::note(format!("`wstack gc --yes` removes {}.", amount(&piles))),
            }
            if applied {
                piles = crate::progress::during("trimming", connection.call(request(true))).await?;
            }
        }
        if applied {
            output::note(format!("Removed {}.", amount(&piles)));
        }
        let problems = piles
            .iter()
            .flat_map(|pile| &pile.problems)
            .inspect(|it| output::warning(it))
            .count();
        Ok(u8::from(applied && problems > 0).into())
    }
}

fn show(piles: &[Pile], applied: bool) {
    let row = |it: &Pile| {
        let part = if it.trim_count == 0 {
            "-".into()
        } else {
            format!("{} ({})", it.trim_count, size(it.trim_bytes))
        };
        [it.kind.clone(), it.count.to_string(), size(it.bytes), part]
    };
    output::table(
        [
            "WHAT",
            "COUNT",
            "SIZE",
            if applied { "REMOVED" } else { "CAN GO" },
        ],
        piles.iter().map(row),
    );
}

fn size(bytes: u64) -> String {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|(shift, _)| bytes >> shift > 0);
    unit.map_or(format!("{bytes} B"), |(shift, name)| {
        format!("{:.1} {name}", bytes as f64 / (1u64 << shift) as f64)
    })
}
