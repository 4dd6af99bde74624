//! `wstack wait`, which returns once sessions or tasks get no further by themselves.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use wstack_protocol::{Error, Outcome, Result, TaskInfo, TaskReason, TaskState, TurnReport};

use super::{Context, attach};
use crate::printer::{Mode, Printer};
use crate::signals::Interrupts;
use crate::tasks::watch::{self, Until, Watch};
use crate::{follow, output, tasks};

/// The exit statuses other than 0. Where tasks differ, the first of these that one has counts.
const STATUSES: [u8; 4] = [1, 2, 3, 130];

#[derive(Args)]
pub struct Wait {
    /// A session's or a task's id, the start of it, or its name
    #[arg(required = true, value_name = "ID")]
    names: Vec<String>,
}

impl Wait {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        let connection = cx.connect().await?;
        if let [name] = &self.names[..] {
            return match cx.task(name, &connection).await {
                Some(task) if task.is_task || task.worktree.is_some() => for_task(task, cx).await,
                _ => for_session(name, cx).await,
            };
        }
        let tasks = cx.tasks(&self.names, &connection).await?;
        let ended = until_settled(&tasks, cx).await?;
        report_ends(&ended, cx)?;
        let statuses: Vec<_> = ended.iter().map(exit_status).collect();
        let worst = STATUSES.iter().find(|status| statuses.contains(status));
        Ok(worst.map_or(ExitCode::SUCCESS, |status| (*status).into()))
    }
}

/// Prints how each task has ended. The reasons go to stderr with `--json` too.
pub(super) fn report_ends(ended: &[TaskInfo], cx: &Context) -> Result<()> {
    for task in ended {
        if !cx.json {
            watch::print_end(task);
        }
        watch::explain(task);
    }
    cx.report(&ended, |_| {})
}

async fn for_session(reference: &str, cx: &Context) -> Result<ExitCode> {
    let report = last_report(reference, cx).await?;
    let report =
        report.ok_or_else(|| Error::not_found(format!("session {reference} has had no turn")))?;
    cx.report(&report, |report| output::result(&report.answer))?;
    Ok(follow::conclude(&report))
}

/// Waits for one task, and reports its last turn as for a session.
async fn for_task(task: TaskInfo, cx: &Context) -> Result<ExitCode> {
    let mut ended = until_settled(std::slice::from_ref(&task), cx).await?;
    let task = ended.pop().unwrap_or(task);
    if !task.is_task && is_only_a_turns_end(&task) {
        return for_session(&task.session_id, cx).await;
    }
    if cx.json {
        let mut whole = json!({ "task": task });
        // A turn that waits for a key has not ended, and reading its report would wait for it.
        if task.outcome.is_some()
            && task.reason != Some(TaskReason::Key)
            && let Some(report) = last_report(&task.session_id, cx).await?
        {
            whole = json!(report);
            whole["task"] = json!(task);
        }
        output::json(&whole)?;
    } else {
        output::result(&task.answer);
    }
    if task.state == TaskState::Landed {
        output::note(format!("{}: {}", task.name, tasks::situation(&task).text()));
    }
    watch::explain(&task);
    Ok(exit_status(&task).into())
}

/// Returns whether the last turn's report says all about how a task stands.
fn is_only_a_turns_end(task: &TaskInfo) -> bool {
    match task.state {
        TaskState::Ready => true,
        TaskState::Failed => task.outcome != Some(Outcome::Completed),
        _ => task.reason == Some(TaskReason::Question),
    }
}

async fn last_report(reference: &str, cx: &Context) -> Result<Option<TurnReport>> {
    attach::until_idle(reference, Printer::new(Mode::Silent), None, cx).await
}

async fn until_settled(tasks: &[TaskInfo], cx: &Context) -> Result<Vec<TaskInfo>> {
    let mut interrupts = Interrupts::catch()?;
    let watch = Watch::new(&cx.home, cx.cwd()?, tasks);
    tokio::select! {
        ended = watch.run(Until::Settled, "waiting") => ended,
        () = interrupts.next() => {
            Err(Error::cancelled("stopped waiting; the work goes on")
                .hint("`wstack status` shows how it stands"))
        }
    }
}

/// Returns the status with which `run` would exit, or 3 for a task that waits for a person.
fn exit_status(task: &TaskInfo) -> u8 {
    let detail = task.detail.as_ref();
    let is_usage_error = detail.is_some_and(|detail| detail.kind.exit_status() == 2);
    match (task.state, task.outcome) {
        (TaskState::Ready | TaskState::Landed, _) => 0,
        (TaskState::Failed, Some(Outcome::Stopped)) => 3,
        (TaskState::Failed, Some(Outcome::Cancelled)) => 130,
        (TaskState::Failed, Some(Outcome::Failed)) if is_usage_error => 2,
        (TaskState::Failed, _) => 1,
        _ if task.reason == Some(TaskReason::Question) && !task.is_task => 0,
        _ => 3,
    }
}
