//! `wstack watch`: jobs that run when files change.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use wstack_protocol::Result;
use wstack_protocol::methods::Trigger;

use super::Context;
use super::jobs::{Edit, Kind, List, Target, Task};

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
    /// Start no runs of a watcher until it is resumed. A run that is under way goes on
    Pause(Target),
    /// Let a paused watcher run again, for the changes from now on
    Resume(Target),
    /// Change a watcher's prompt, glob or flags. What is not given stays as it is
    #[group(skip)]
    Edit {
        /// A file, a folder or a glob, from the folder in which the watcher was added
        #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
        glob: Option<String>,
        #[command(flatten)]
        rest: Box<Edit>,
    },
    /// Remove a watcher, by its name or its glob, and cancel its run
    Rm(Target),
}

impl Watch {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.action.unwrap_or(Action::List(List::default())) {
            Action::Add { glob, name, task } => {
                task.add(name, Trigger::OnChange(glob), None, cx).await?;
            }
            Action::List(list) => list.run(Kind::Watcher, cx).await?,
            Action::Pause(job) => job.pause(cx).await?,
            Action::Resume(job) => job.resume(cx).await?,
            Action::Edit { glob, rest } => rest.run(glob.map(Trigger::OnChange), None, cx).await?,
            Action::Rm(job) => job.remove(cx).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
