//! `wstack attach`, which follows a session until it is idle.

use std::process::ExitCode;

use wstack_protocol::{Result, TaskReason, TaskState, TurnReport};

use super::Context;
use super::context::Found;
use crate::follow::{self, Follower, Until};
use crate::printer::{Mode, Printer};
use crate::signals::Interrupts;
use crate::tasks::watch::{self, Watch};
use crate::terminal::Terminal;

/// Replays and follows a session. For a task whose turn is queued, it first waits until that
/// starts.
pub(super) async fn attach(reference: &str, cx: &Context) -> Result<ExitCode> {
    let connection = cx.connect().await?;
    let id = match cx.find(reference, &connection).await? {
        Found::Session(session) => session.id,
        Found::Unstarted(task) => task.session_id,
    };
    if let Some(task) = cx.task(&id, &connection).await
        && matches!(task.state, TaskState::Queued | TaskState::Running)
        && task.reason != Some(TaskReason::Landing)
    {
        let watch = Watch::new(&cx.home, cx.cwd()?, &[task]);
        let doing = "waiting for the task to start";
        watch.run(watch::Until::Started, doing).await?;
    }
    let printer = cx.printer(Mode::Conversation);
    let report = until_idle(&id, printer, Terminal::open(), cx).await?;
    Ok(report.as_ref().map_or(ExitCode::SUCCESS, follow::conclude))
}

/// Prints a session until it is idle, and returns how its last turn ended, if it had one.
pub(super) async fn until_idle(
    reference: &str,
    printer: Printer,
    terminal: Option<Terminal>,
    cx: &Context,
) -> Result<Option<TurnReport>> {
    let (connection, session) = cx.session(reference).await?;
    let mut follower = Follower {
        home: &cx.home,
        connection,
        session_id: session.id,
        printer,
        terminal,
        seq: 0,
        live_from: session.last_seq,
    };
    follower.follow(Until::Idle, Interrupts::catch()?).await
}
