//! `wstack daemon`: starts, stops, inspects and installs the daemon.

use std::process::ExitCode;

use clap::Subcommand;
use serde_json::json;
use wstack_protocol::methods::{
    Activity, CancelTurn, DaemonStopped, GetActivity, GetDaemonStatus, StopMode, TakeOver,
};
use wstack_protocol::{DaemonStatus, Error, Result};

use super::Context;
use crate::connection::Connection;
use crate::signals::Interrupts;
use crate::{launch, output, service};

#[derive(Subcommand)]
pub enum Daemon {
    /// Start the daemon, unless it is running
    Start,
    /// Interrupt running turns, and stop the daemon; tasks go on when it next starts
    Stop,
    /// Let running steps finish, start the installed daemon, and resume the turns in it
    Restart,
    /// Describe the running daemon; exits 1 if there is none
    Status,
    /// Print the end of the daemon's log
    Logs {
        /// How many lines
        #[arg(long, short = 'n', default_value_t = 100)]
        lines: usize,
    },
    /// Start the daemon at login, through systemd, launchd or a Windows logon task
    Install {
        /// Take it back
        #[arg(long)]
        undo: bool,
    },
    /// Stop starting the daemon at login
    Uninstall,
}

impl Daemon {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::Start => status(&cx.connect().await?, cx).await?,
            Self::Stop => {
                let stopped = stop(StopMode::Interrupt, cx).await?.is_some();
                let said = if stopped {
                    "The daemon has stopped."
                } else {
                    "No daemon is running."
                };
                cx.report(&json!({ "stopped": stopped }), |_| output::note(said))?;
            }
            Self::Restart => return restart(cx).await,
            Self::Status => match launch::status(&cx.home).await? {
                Some(status) => report(&status, cx)?,
                None => {
                    cx.report(&json!({ "running": false }), |_| {
                        output::note("No daemon is running.")
                    })?;
                    return Ok(ExitCode::FAILURE);
                }
            },
            Self::Logs { lines } => logs(lines, cx)?,
            Self::Install { undo: false } => install(cx).await?,
            Self::Install { undo: true } | Self::Uninstall => uninstall(cx).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn status(connection: &Connection, cx: &Context) -> Result<()> {
    report(&connection.call_promptly(GetDaemonStatus {}).await?, cx)
}

fn report(status: &DaemonStatus, cx: &Context) -> Result<()> {
    cx.report(status, |status| {
        let minutes = status.uptime_ms / 60_000;
        output::result(&format!(
            "wstackd {}, pid {}, up {minutes} min\nsocket: {}\nactive sessions: {}",
            status.version,
            status.pid,
            status.socket.display(),
            status.active_sessions
        ));
    })
}

/// Stops the daemon and returns what it left for the next one, or `None` if none was running.
async fn stop(mode: StopMode, cx: &Context) -> Result<Option<DaemonStopped>> {
    let Some(connection) = launch::running(&cx.home).await? else {
        return Ok(None);
    };
    // Stopping needs no handshake, so a daemon of any version can be stopped.
    _ = connection.initialize().await;
    if mode == StopMode::Suspend {
        let at_work = connection.call_promptly(GetActivity {}).await;
        for Activity { session, pause, .. } in at_work.unwrap_or_default() {
            if session.status.is_active() && pause.is_none() {
                output::note(format!(
                    "Waiting for the step of session {} ({})…",
                    session.id, session.title
                ));
            }
        }
    }
    launch::stop(&cx.home, &connection, mode).await.map(Some)
}

/// Replaces the daemon and resumes its turns. All secrets pass through this process, because they
/// are never written to disk.
async fn restart(cx: &Context) -> Result<ExitCode> {
    Interrupts::ignore_hangups();
    let mut interrupts = Interrupts::catch()?;
    let mut stopping = std::pin::pin!(stop(StopMode::Suspend, cx));
    let DaemonStopped { suspended, secrets } = loop {
        tokio::select! {
            stopped = &mut stopping => break stopped?.unwrap_or_default(),
            () = interrupts.next() => output::warning(
                "leaving now would end the paused turns; `wstack cancel ID` ends a long step, and \
                 `wstack daemon stop` all",
            ),
        }
    };
    let connection = cx.connect().await?;
    let mut has_failed = false;
    for turn in suspended {
        let session_id = turn.session_id.clone();
        let turn_id = Some(turn.turn_id.clone());
        match connection.call(turn).await {
            Ok(_) => output::note(format!("Resumed session {session_id}.")),
            Err(error) => {
                let problem = format!("cannot resume session {session_id}: {error}");
                output::error(&Error::failed(problem));
                let cancel = CancelTurn {
                    session_id,
                    turn_id,
                };
                connection.call(cancel).await?;
                has_failed = true;
            }
        }
    }
    connection.call(TakeOver { secrets }).await?;
    status(&connection, cx).await?;
    Ok(super::failure_if(has_failed))
}

async fn install(cx: &Context) -> Result<()> {
    let change = service::install(&cx.home).await?;
    cx.report(&change, |change| {
        for file in &change.files {
            output::note(format!("Wrote {}.", file.display()));
        }
        output::note(format!(
            "{} now starts the daemon at login, as `{}`.",
            change.manager, change.name
        ));
        for note in &change.notes {
            output::note(note);
        }
        output::note("`wstack daemon uninstall` takes this back.");
    })
}

async fn uninstall(cx: &Context) -> Result<()> {
    let change = service::uninstall(&cx.home).await?;
    cx.report(&change, |change| {
        if change.files.is_empty() {
            output::note("No service is installed for this home.");
            return;
        }
        for file in &change.files {
            output::note(format!("Removed {}.", file.display()));
        }
        output::note(
            "The daemon no longer starts at login; the next command that needs it starts it.",
        );
    })
}

fn logs(count: usize, cx: &Context) -> Result<()> {
    let path = cx.home.log_file();
    let bytes = match std::fs::read(&path) {
        Ok(bytes) => bytes,
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        Err(cause) => return Err(Error::io(format!("read `{}`", path.display()), cause)),
    };
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<_> = text.lines().collect();
    lines.drain(..lines.len().saturating_sub(count));
    cx.report(&lines, |lines| output::result(&lines.join("\n")))
}
