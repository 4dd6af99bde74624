//! `wstack land`, which puts tasks in the queue for their branch and follows them through it.

use std::process::ExitCode;

use clap::Args;
use wstack_protocol::methods::{FindTestCommand, LandTasks};
use wstack_protocol::{Error, Result, TaskInfo, TaskReason, TaskState};

use super::Context;
use crate::connection::Connection;
use crate::link::Link;
use crate::signals::Interrupts;
use crate::tasks::watch::{self, Until, Watch};
use crate::terminal::Terminal;
use crate::{output, tasks};

#[derive(Args)]
pub struct Land {
    /// The tasks, in the order in which they land
    #[arg(required_unless_present = "ready", value_name = "NAME")]
    names: Vec<String>,
    /// Every task of this project that is ready, oldest first
    #[arg(long, conflicts_with = "names")]
    ready: bool,
    /// Land each task as a single commit
    #[arg(long)]
    squash: bool,
    /// Land on this branch, and not on the one that the work came from
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// The check for the tasks that have none
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    verify: Option<String>,
    /// Check the tasks that have no check with the project's test command, without asking
    #[arg(long, short)]
    yes: bool,
}

impl Land {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        let connection = cx.connect().await?;
        let mut chosen = cx.tasks(&self.names, &connection).await?;
        if self.ready {
            chosen.retain(|task| task.state == TaskState::Ready);
        }
        let verify = match &self.verify {
            Some(command) => Some(command.clone()),
            None => self.offer_check(&chosen, &connection).await?,
        };
        let request = LandTasks {
            cwd: cx.cwd()?,
            names: self.names,
            ready: self.ready,
            squash: self.squash,
            pr: false,
            onto: self.onto,
            verify,
            env: cx.env(),
        };
        let mut interrupts = Interrupts::catch()?;
        let link = Link::new(&cx.home, connection);
        let queued = link.call_retrying(request).await?;
        cx.note_tasks_shown(&queued);
        if queued.is_empty() {
            let said = "Nothing is ready to land; `wstack status` shows the tasks.";
            cx.report(&queued, |_| output::note(said))?;
            return Ok(ExitCode::SUCCESS);
        }

        let watch = Watch::new(&cx.home, cx.cwd()?, &queued);
        let ended = tokio::select! {
            ended = watch.run(Until::Settled, "landing") => ended?,
            () = interrupts.next() => return Err(left_running(&queued)),
        };
        cx.report(&ended, |ended| print_ends(ended))?;
        Ok(exit_status(&ended))
    }

    /// Returns the project's test command if some of the tasks have no check and the person takes
    /// it. Otherwise it says which work will not be verified.
    async fn offer_check(
        &self,
        chosen: &[TaskInfo],
        connection: &Connection,
    ) -> Result<Option<String>> {
        let lacks_check = |task: &&TaskInfo| {
            let has_or_gets_work = task.is_task || task.worktree.is_some();
            has_or_gets_work && task.verify.is_none() && task.state != TaskState::Landed
        };
        let unchecked: Vec<_> = chosen.iter().filter(lacks_check).collect();
        let Some(first) = unchecked.first() else {
            return Ok(None);
        };
        let command = test_command(first, connection).await;
        let names = names_of(&unchecked);
        if let Some(command) = &command {
            if self.yes {
                output::note(format!("Checking {names} with `{command}`."));
                return Ok(Some(command.clone()));
            }
            if let Some(mut terminal) = Terminal::open() {
                output::note(format!("Nothing checks the work of {names}."));
                let question = format!("Land it only if `{command}` passes?");
                match terminal.offer(&question).await {
                    Some(true) => return Ok(Some(command.clone())),
                    Some(false) => {}
                    None => return Err(Error::cancelled("nothing was landed")),
                }
            }
        }
        warn_about_no_check(&unchecked, command.as_deref());
        Ok(None)
    }
}

/// Returns the test command of a task's project, if the daemon finds one.
pub(super) async fn test_command(task: &TaskInfo, connection: &Connection) -> Option<String> {
    let cwd = task.project.clone();
    let found = connection.call(FindTestCommand { cwd }).await;
    found.ok()?.command
}

/// Says that these tasks land without a check, and which flag would give them one.
pub(super) fn warn_about_no_check(unchecked: &[&TaskInfo], test_command: Option<&str>) {
    let names = names_of(unchecked);
    let command = test_command.map_or("COMMAND".into(), tasks::quoted);
    output::warning(format!(
        "the work of {names} is not verified before it lands; `--verify {command}` would check it"
    ));
}

fn names_of(tasks: &[&TaskInfo]) -> String {
    const MAX_NAMED: usize = 5;
    let named = tasks.iter().take(MAX_NAMED).map(|task| task.name.as_str());
    let names = named.collect::<Vec<_>>().join(", ");
    match tasks.len().saturating_sub(MAX_NAMED) {
        0 => names,
        others => format!("{names} and {others} more"),
    }
}

fn print_ends(ended: &[TaskInfo]) {
    for task in ended {
        watch::print_end(task);
    }
    let is_held = |task: &TaskInfo| task.reason == Some(TaskReason::LandingHeld);
    if ended.iter().any(is_held) {
        output::note("A landing that is held stays in the queue, and nothing is lost.");
    }
}

fn left_running(queued: &[TaskInfo]) -> Error {
    let names: Vec<_> = queued.iter().map(tasks::argument).collect();
    let hint = format!("`wstack wait {}` follows it again", names.join(" "));
    Error::cancelled("stopped following; the landing goes on").hint(hint)
}

fn exit_status(ended: &[TaskInfo]) -> ExitCode {
    if ended.iter().all(|task| task.state == TaskState::Landed) {
        ExitCode::SUCCESS
    } else if ended.iter().any(|task| task.state == TaskState::Failed) {
        ExitCode::FAILURE
    } else {
        3.into()
    }
}
