//! `wstack attach` and `wstack wait`, which follow a session until it is idle.

use std::process::ExitCode;

use wstack_protocol::{Error, Result, TurnReport};

use super::Context;
use crate::follow::{self, Follower, Until};
use crate::output;
use crate::printer::{Mode, Printer};
use crate::signals::Interrupts;
use crate::terminal::Terminal;

pub(super) async fn attach(reference: &str, cx: &Context) -> Result<ExitCode> {
    let printer = cx.printer(Mode::Conversation);
    let report = until_idle(reference, printer, Terminal::open(), cx).await?;
    Ok(report.as_ref().map_or(ExitCode::SUCCESS, follow::conclude))
}

pub(super) async fn wait(reference: &str, cx: &Context) -> Result<ExitCode> {
    let report = until_idle(reference, Printer::new(Mode::Silent), None, cx).await?;
    let report =
        report.ok_or_else(|| Error::not_found(format!("session {reference} has had no turn")))?;
    cx.report(&report, |report| output::result(&report.answer))?;
    Ok(follow::conclude(&report))
}

async fn until_idle(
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
