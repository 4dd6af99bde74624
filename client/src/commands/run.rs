use std::io::{IsTerminal, Read};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use wstack_protocol::framing::MAX_PROMPT_BYTES;
use wstack_protocol::methods::{RemoveSession, StartTurn, SubscribeToSession, TurnOptions};
use wstack_protocol::{Error, Result, Status};

use super::Context;
use super::turn_flags::TurnFlags;
use super::which_session::WhichSession;
use crate::follow::{self, Follower, Until};
use crate::output;
use crate::signals::Interrupts;
use crate::terminal::Terminal;
use crate::view::{Mode, View};

#[derive(Args)]
pub struct Run {
    /// What to do, or a slash command such as /compact. Piped input is added to it
    prompt: Vec<String>,
    #[command(flatten)]
    flags: TurnFlags,
    #[command(flatten)]
    which: WhichSession,
    /// Join the session's running turn at its next step, instead of queueing behind it
    #[arg(long, requires = "existing")]
    steer: bool,

    /// Print the session's id and leave; calls that need approval wait for it
    #[arg(long, short)]
    detach: bool,
}

impl Run {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        let (prompt, mut terminal, connection) =
            (self.prompt()?, Terminal::open(), cx.connect().await?);
        self.flags.check_daemon(&connection, cx).await?;
        let existing = self.which.existing(&self.flags, &connection, cx).await?;
        let mut options = self.flags.options(cx)?;
        let needs_model = options.model.is_none() && existing.is_none() && !prompt.starts_with('/');
        if let Some(terminal) = terminal.as_mut().filter(|_| needs_model && !cx.json) {
            options.model = super::starter::offer(terminal, &connection, cx).await;
        }
        let session_id = match &existing {
            Some(session) => session.id.clone(),
            None => self.which.create(&self.flags, &connection, cx).await?,
        };
        let status = existing
            .as_ref()
            .map(|session| session.status)
            .unwrap_or_default();
        if self.steer && status.is_active() && self.flags != TurnFlags::default() {
            output::warning(
                "steering joins the running turn, which keeps its own model, mode, approvals, sandbox and limits",
            );
        }
        let no_prompts = terminal.is_none() && !self.detach;
        let options = TurnOptions {
            no_prompts,
            unattended: self.detach,
            ..options
        };
        let sets_something = ["/mode", "/plan"]
            .iter()
            .any(|command| prompt.starts_with(command));
        let is_throwaway = prompt.starts_with('/')
            && !sets_something
            && existing.is_none()
            && self.which.name.is_none();
        let interrupts = Interrupts::catch()?;
        let start = StartTurn {
            session_id: session_id.clone(),
            prompt,
            idempotency_key: None,
            steer: self.steer,
            options,
        };
        // Before the turn starts, since reasoning that has been streamed is not replayed. A new
        // session has one event.
        let early = SubscribeToSession {
            editor: false,
            session_id: session_id.clone(),
            after_seq: 1,
            attended: terminal.is_some(),
        };
        let events = if existing.is_none() && !self.detach {
            Some(connection.subscribe(early).await?)
        } else {
            None
        };
        let turn = match connection.call(start).await {
            Err(error) if existing.is_none() => {
                // Or `--continue` would pick an empty session.
                _ = connection.call(RemoveSession { session_id }).await;
                return Err(error);
            }
            turn => turn?,
        };
        if status == Status::Waiting {
            output::note(format!(
                "The running turn is waiting for an approval; `wstack attach {session_id}` shows it."
            ));
        } else if status.is_active() && !self.steer {
            output::note(format!(
                "Queued behind the running turn; `wstack attach {session_id}` shows it."
            ));
        }
        if self.detach {
            cx.warn_about_config(&connection).await?;
            let started = json!({ "sessionId": session_id, "turnId": turn.turn_id });
            if cx.json {
                output::json_line(&started)?
            } else {
                output::result(&session_id)
            }
            return Ok(ExitCode::SUCCESS);
        }

        let view = View::new(if cx.json { Mode::Json } else { Mode::Turn });
        let mut follower = Follower {
            home: &cx.home,
            connection,
            session_id,
            view,
            terminal,
            seq: turn.after_seq,
            live_from: 0,
        };
        let report = follower
            .follow_with(
                events,
                Until::Turn {
                    id: turn.turn_id,
                    cancels: true,
                },
                interrupts,
            )
            .await?
            .unwrap_or_default();
        // A command that only showed something must not become the session that `--continue` picks.
        if is_throwaway && report.error.is_none() && report.spend.calls == 0 && !self.flags.worktree
        {
            _ = follower
                .connection
                .call(RemoveSession {
                    session_id: follower.session_id.clone(),
                })
                .await;
        }
        follower.view.answer(&report);
        Ok(follow::conclude(&report))
    }

    fn prompt(&self) -> Result<String> {
        let piped = if std::io::stdin().is_terminal() {
            Vec::new()
        } else {
            read_piped()?
        };
        let (typed, piped) = (self.prompt.join(" "), String::from_utf8_lossy(&piped));
        let parts: Vec<_> = [&*typed, &*piped]
            .into_iter()
            .filter(|part| !part.trim().is_empty())
            .collect();
        if parts.is_empty() {
            return Err(Error::invalid("there is no prompt")
                .hint("say what to do: wstack run \"fix the failing test\""));
        }
        Ok(parts.join("\n\n"))
    }
}

fn read_piped() -> Result<Vec<u8>> {
    // Some callers leave a pipe open that they never write to, which would look like a hang.
    let (_reading, finished) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if finished.recv_timeout(Duration::from_secs(2)) == Err(mpsc::RecvTimeoutError::Timeout) {
            output::note(
                "Reading standard input until it ends; add `< /dev/null` if there is none.",
            );
        }
    });
    let (mut input, mut piped) = (
        std::io::stdin().take(MAX_PROMPT_BYTES as u64 + 1),
        Vec::new(),
    );
    input
        .read_to_end(&mut piped)
        .map(|_| piped)
        .map_err(|cause| Error::io("read the piped input", cause))
}
