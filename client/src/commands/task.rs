//! `wstack task`, which queues one task, or those of a checklist or of the backlog.

mod backlog;
mod from_file;

use std::path::PathBuf;

use clap::Args;
use wstack_protocol::methods::{CreateTasks, ListTasks, NewTask, TurnOptions};
use wstack_protocol::text::{counted, headline};
use wstack_protocol::{Error, Result, TaskInfo};

use super::turn_flags::TurnFlags;
use super::{Context, land, prompt};
use crate::connection::Connection;
use crate::{output, progress, tasks};

const EXAMPLE: &str = "wstack task parser \"accept trailing commas\"";

#[derive(Args)]
pub struct Task {
    /// What to call the task
    #[arg(required_unless_present = "source", conflicts_with = "source")]
    name: Option<String>,
    /// What to do. Piped input is added to it
    prompt: Vec<String>,
    /// Make a task of each unchecked item of this Markdown checklist; - is standard input
    #[arg(long, value_name = "FILE", group = "source")]
    from: Option<PathBuf>,
    /// Make a task of each open item of the project's backlog, or only of these
    #[arg(long, value_name = "ID", num_args = 0.., group = "source")]
    backlog: Option<Vec<String>>,
    /// Only show the tasks that would be queued
    #[arg(long)]
    dry_run: bool,
    /// Start from this task's work, once that is done; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    after: Vec<String>,
    /// Land the work as soon as it is ready
    #[arg(long)]
    land: bool,
    /// Land the work as a single commit
    #[arg(long)]
    squash: bool,
    /// Start from this branch and land on it, and not on the one that is checked out
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    #[command(flatten)]
    flags: TurnFlags,
}

impl Task {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let mut new = self.gather(cx).await?;
        for task in &mut new {
            task.after.extend(self.after.iter().cloned());
        }
        if self.dry_run {
            return cx.report(&new, |new| print_plan(new));
        }
        if new.is_empty() {
            return cx.report(&new, |_| output::note("There is nothing new to queue."));
        }

        let connection = cx.connect().await?;
        let create = CreateTasks {
            tasks: new,
            onto: self.onto.clone(),
            land: self.land,
            squash: self.squash,
            options: TurnOptions {
                unattended: true,
                ..self.flags.options(cx)?
            },
        };
        let queued = progress::during("queueing", connection.call(create)).await?;
        match &queued[..] {
            [task] if self.name.is_some() => cx.report(task, print_queued)?,
            _ => cx.report(&queued, |queued| print_all_queued(queued))?,
        }
        if self.land && !self.flags.no_verify {
            let command = land::test_command(&queued, &connection).await;
            land::warn_about_no_check(&queued, command.as_deref());
        }
        if self.land && self.flags.yolo {
            output::note(
                "Every call is approved, since `task` takes both --yolo and --yes for that.",
            );
        }
        cx.warn_about_config(&connection).await
    }

    /// Returns the tasks that the command line asks for, without those that are handed out.
    async fn gather(&self, cx: &Context) -> Result<Vec<NewTask>> {
        if let Some(file) = &self.from {
            return from_file::tasks(file, cx).await;
        }
        if let Some(ids) = &self.backlog {
            return backlog::tasks(ids, cx).await;
        }
        let name = self.name.clone().unwrap_or_default();
        let prompt = match prompt::read(&self.prompt, EXAMPLE) {
            Err(_) if name.contains(' ') => {
                let message = "a task needs a name before its prompt";
                return Err(Error::invalid(message).hint(format!("such as {EXAMPLE}")));
            }
            prompt => prompt?,
        };
        Ok(vec![NewTask {
            name,
            prompt,
            ..NewTask::default()
        }])
    }
}

/// Returns this project's tasks, however long ago they landed.
async fn handed_out(connection: &Connection, cx: &Context) -> Result<Vec<TaskInfo>> {
    let list = ListTasks {
        cwd: cx.cwd()?,
        names: Vec::new(),
        all: true,
    };
    let mut known = connection.call(list).await?;
    let here = cx.tasks(&[], connection).await?;
    let cwd = dunce::canonicalize(cx.cwd()?).unwrap_or_default();
    // Inside a worktree, only the daemon knows which main checkout is meant.
    let project = here.first().map(|task| task.project.clone()).or_else(|| {
        let around = known.iter().map(|task| &task.project);
        around.filter(|root| cwd.starts_with(root)).max().cloned()
    });
    known.retain(|task| Some(&task.project) == project.as_ref());
    Ok(known)
}

fn print_plan(new: &[NewTask]) {
    if new.is_empty() {
        output::note("There is nothing new to queue.");
        return;
    }
    let row = |task: &NewTask| {
        let after = task.after.join(", ");
        [task.name.clone(), after, headline(&task.prompt, 60)]
    };
    output::table(["NAME", "AFTER", "PROMPT"], new.iter().map(row));
}

fn print_queued(task: &TaskInfo) {
    let mut said = format!("Queued {}", task.name);
    if !task.after.is_empty() {
        said += &format!(", after {}", task.after.join(", "));
    }
    if let Some(onto) = task.onto.as_ref().filter(|_| task.lands) {
        said += &format!(", to land on {onto}");
    }
    output::result(&format!("{said}."));
    for note in &task.notes {
        output::warning(note);
    }
}

fn print_all_queued(queued: &[TaskInfo]) {
    for task in queued {
        print_queued(task);
    }
    let count = counted(queued.len(), "task");
    output::note(format!("That is {count}; `wstack status` shows them."));
}

/// Says that an item is left out, since a task has it already.
fn mention_handed_out(item: &str, task: &TaskInfo) {
    let name = tasks::argument(task);
    let state = task.state.as_str();
    output::note(format!("Skipped {item}: the task {name} has it ({state})."));
}
