//! `wstack resume`: hands this terminal's secrets to the turns and tasks that lost theirs.

use std::process::ExitCode;

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::{Supplied, SupplySecrets};

use super::Context;
use crate::output;

/// The arguments of `wstack resume`.
#[derive(Args)]
pub struct Resume {
    /// The sessions or tasks; without any, all that wait for a key
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

impl Resume {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        let params = SupplySecrets {
            cwd: cx.cwd()?,
            names: self.names,
            env: cx.env(),
        };
        let all = cx.connect().await?.call(params).await?;
        cx.report(&all, |all| {
            if all.is_empty() {
                output::note("Nothing is waiting for a key.");
            }
            for supplied in all {
                output::result(&describe(supplied));
            }
        })?;
        let mut pauses = all.iter().filter_map(|supplied| supplied.pause.as_ref());
        Ok(super::failure_if(pauses.any(|pause| pause.until.is_none())))
    }
}

fn describe(supplied: &Supplied) -> String {
    let name = supplied.name.as_ref().unwrap_or(&supplied.session_id);
    match &supplied.pause {
        Some(pause) => match &pause.hint {
            Some(hint) => format!("{name} is still {}\n  {hint}", pause.message),
            None => format!("{name} is still {}", pause.message),
        },
        None if supplied.was_waiting => format!("{name} goes on."),
        None => format!("{name} was not waiting for a key."),
    }
}
