//! `wstack land`, which puts tasks in the queue for their branch and follows them through it.

use std::process::ExitCode;

use clap::Args;
use wstack_protocol::methods::{FindTestCommand, LandTasks};
use wstack_protocol::{Error, Result, TaskInfo, TaskReason, TaskState};

use super::{Context, wait};
use crate::connection::Connection;
use crate::link::Link;
use crate::signals::Interrupts;
use crate::tasks::watch::{Until, Watch};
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
    /// Push each task as a branch and open a pull request with `gh`, and move no local branch
    #[arg(long)]
    pr: bool,
    /// Land on this branch, and not on the one that the work came from
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// A command that the work must pass, besides any check that it has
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
            chosen.retain(|task| task.state == TaskState::Ready && tasks::has_work(task));
            // Work that is under review is not taken along.
            chosen.retain(|task| !tasks::is_under_review(task));
            chosen.retain(|task| self.pr || task.pull_request.is_none());
        }
        if chosen.is_empty() {
            let said = "Nothing is ready to land; `wstack status` shows the tasks.";
            cx.report(&chosen, |_| output::note(said))?;
            return Ok(ExitCode::SUCCESS);
        }
        let test_command = match &self.verify {
            Some(_) => None,
            None => test_command(&chosen, &connection).await,
        };
        let verify = match &test_command {
            Some(command) => self.offer(command, &chosen).await?,
            None => self.verify.clone(),
        };
        let request = LandTasks {
            cwd: cx.cwd()?,
            // Unlike `ready`, names mean the same when the request is repeated after a crash.
            names: self.names_for(&chosen),
            ready: false,
            squash: self.squash,
            pr: self.pr,
            onto: self.onto,
            verify,
            env: cx.env(),
        };
        let mut interrupts = Interrupts::catch()?;
        let link = Link::new(&cx.home, connection);
        let queued = link.call_retrying(request).await?;
        cx.note_tasks_shown(&queued);
        warn_about_no_check(&queued, test_command.as_deref());

        let watch = Watch::new(&cx.home, cx.cwd()?, &queued);
        let ended = tokio::select! {
            ended = watch.run(Until::Settled, "landing") => ended?,
            () = interrupts.next() => return Err(left_running(&queued)),
        };
        wait::report_ends(&ended, cx)?;
        let is_held = |task: &TaskInfo| task.reason == Some(TaskReason::LandingHeld);
        if ended.iter().any(is_held) {
            output::note("A landing that is held stays in the queue; `wstack status` shows it.");
        }
        Ok(exit_status(&ended, self.pr))
    }

    fn names_for(&self, chosen: &[TaskInfo]) -> Vec<String> {
        if self.ready {
            return chosen.iter().map(|task| task.session_id.clone()).collect();
        }
        self.names.clone()
    }

    /// Returns the project's test command, if the person takes it for the tasks that have no check.
    async fn offer(&self, command: &str, chosen: &[TaskInfo]) -> Result<Option<String>> {
        let names = names_of(&unchecked(chosen));
        if self.yes {
            output::note(format!("Checking {names} with `{command}`."));
            return Ok(Some(command.into()));
        }
        let Some(mut terminal) = Terminal::open() else {
            return Ok(None);
        };
        output::note(format!("Nothing checks the work of {names}."));
        let question = format!("Land it only if `{command}` passes?");
        match terminal.offer(&question).await {
            Some(is_taken) => Ok(is_taken.then(|| command.into())),
            None => Err(Error::cancelled("nothing was landed")),
        }
    }
}

/// Returns the tasks whose work would land without a check.
fn unchecked(tasks: &[TaskInfo]) -> Vec<&TaskInfo> {
    let lacks_check = |task: &&TaskInfo| {
        let has_or_gets_work = task.is_task || task.worktree.is_some();
        has_or_gets_work && task.verify.is_none() && task.state != TaskState::Landed
    };
    tasks.iter().filter(lacks_check).collect()
}

/// Returns the project's test command, if it has one and one of the tasks has no check.
pub(super) async fn test_command(tasks: &[TaskInfo], connection: &Connection) -> Option<String> {
    let cwd = unchecked(tasks).first()?.project.clone();
    let found = connection.call(FindTestCommand { cwd }).await;
    found.ok()?.command
}

/// Says which of the tasks land without a check, and which flag would give them one.
pub(super) fn warn_about_no_check(tasks: &[TaskInfo], test_command: Option<&str>) {
    let unchecked = unchecked(tasks);
    if unchecked.is_empty() {
        return;
    }
    let names = names_of(&unchecked);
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

fn left_running(queued: &[TaskInfo]) -> Error {
    let names: Vec<_> = queued.iter().map(tasks::argument).collect();
    let hint = format!("`wstack wait {}` follows it again", names.join(" "));
    Error::cancelled("stopped following; the landing goes on").hint(hint)
}

fn exit_status(ended: &[TaskInfo], is_for_review: bool) -> ExitCode {
    let is_done = |task: &TaskInfo| {
        task.state == TaskState::Landed || is_for_review && tasks::is_under_review(task)
    };
    if ended.iter().all(is_done) {
        ExitCode::SUCCESS
    } else if ended.iter().any(|task| task.state == TaskState::Failed) {
        ExitCode::FAILURE
    } else {
        3.into()
    }
}
