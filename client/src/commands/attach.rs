//! `attach` and `wait`.

use std::process::ExitCode;

use wstack_protocol::{Error, Result, TurnReport};

use super::Context;
use crate::follow::{self, Follower, Until};
use crate::output;
use crate::signals::Interrupts;
use crate::terminal::Terminal;
use crate::view::{Mode, View};

pub(super) async fn attach(reference: &str, cx: &Context) -> Result<ExitCode> {
    let mode = if cx.json {
        Mode::Json
    } else {
        Mode::Transcript
    };
    let report = until_idle(reference, mode, Terminal::open(), cx).await?;
    Ok(report.as_ref().map_or(ExitCode::SUCCESS, follow::conclude))
}

pub(super) async fn wait(reference: &str, cx: &Context) -> Result<ExitCode> {
    let report = until_idle(reference, Mode::Silent, None, cx).await?;
    let report =
        report.ok_or_else(|| Error::not_found(format!("session {reference} has had no turn")))?;
    cx.report(&report, |report| output::result(&report.answer))?;
    Ok(follow::conclude(&report))
}

async fn until_idle(
    reference: &str,
    mode: Mode,
    terminal: Option<Terminal>,
    cx: &Context,
) -> Result<Option<TurnReport>> {
    let (connection, session) = cx.session(reference).await?;
    let (session_id, live_from, view) = (session.id, session.last_seq, View::new(mode));
    let mut follower = Follower {
        home: &cx.home,
        connection,
        session_id,
        view,
        terminal,
        seq: 0,
        live_from,
    };
    follower.follow(Until::Idle, Interrupts::catch()?).await
}
