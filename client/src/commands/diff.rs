//! `wstack diff`: what a task has changed, for a person to read or for `git apply` to take.

use std::io::IsTerminal;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use wstack_protocol::methods::{DiffTask, TaskDiff};
use wstack_protocol::{Error, Result};

use super::{Context, TaskArgument};
use crate::tasks::patch;
use crate::{output, pager, progress};

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    task: TaskArgument,
    /// Only count the changed lines of each file
    #[arg(long)]
    stat: bool,
}

impl Diff {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let request = DiffTask {
            cwd: cx.cwd()?,
            name: self.task.name.clone(),
            stat: self.stat,
        };
        let diff = progress::during("comparing", cx.call(request)).await?;
        if cx.json {
            output::json(&diff)
        } else if diff.files.is_empty() {
            output::note(format!("{} has changed nothing.", self.task.name));
            Ok(())
        } else if self.stat {
            pager::show(&patch::stat(&diff.files))
        } else if std::io::stdout().is_terminal() {
            pager::show(&patch::lines(&diff.patch))
        } else {
            output::exact(&exact_patch(diff)?);
            Ok(())
        }
    }
}

fn exact_patch(diff: TaskDiff) -> Result<Vec<u8>> {
    match diff.patch_base64 {
        Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(Error::failed),
        None => Ok(diff.patch.into_bytes()),
    }
}
