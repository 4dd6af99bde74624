//! `wstack watch`: jobs that run when files change.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use wstack_protocol::Result;
use wstack_protocol::methods::Trigger;

use super::Context;
use super::jobs::{Kind, List, Remove, Task};

#[derive(Args)]
pub struct Watch {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Run a turn when files change. Each run is a new session, with the permissions given here
    Add {
        /// A file, a folder or a glob such as 'src/**/*.rs'. Quote it, or the shell expands it
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        glob: String,
        /// What to call it; watch-1, watch-2 and so on by default
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        task: Box<Task>,
    },
    /// List this project's watchers (the default)
    List(List),
    /// Remove a watcher, by its name or its glob, and cancel its run
    Rm(Remove),
}

impl Watch {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.action.unwrap_or(Action::List(List::default())) {
            Action::Add { glob, name, task } => {
                task.add(name, Trigger::OnChange(glob), None, cx).await?;
            }
            Action::List(list) => list.run(Kind::Watcher, cx).await?,
            Action::Rm(remove) => remove.run(cx).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
