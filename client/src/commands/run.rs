//! `wstack run`: one turn, from its prompt to its answer.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use wstack_protocol::methods::{
    GetActivity, RemoveSession, StartTurn, SubscribeToSession, TurnOptions,
};
use wstack_protocol::{Result, SessionSummary, Status};

use super::turn_flags::TurnFlags;
use super::which_session::WhichSession;
use super::{Context, prompt};
use crate::connection::Connection;
use crate::follow::{self, Follower, Until};
use crate::output;
use crate::printer::Mode;
use crate::signals::Interrupts;
use crate::terminal::Terminal;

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
        let prompt = prompt::read(&self.prompt, "wstack run \"fix the failing test\"")?;
        let mut terminal = Terminal::open();
        let connection = cx.connect().await?;
        self.flags.check_daemon(&connection, cx).await?;
        let existing = self.which.existing(&self.flags, &connection, cx).await?;
        let is_new = existing.is_none();

        let mut options = TurnOptions {
            no_prompts: terminal.is_none() && !self.detach,
            unattended: self.detach,
            ..self.flags.options(cx)?
        };
        let needs_model = options.model.is_none() && is_new && !prompt.starts_with('/');
        if let Some(terminal) = &mut terminal
            && needs_model
            && !cx.json
        {
            options.model = super::starter::offer(terminal, &connection, cx).await;
        }
        let session_id = match &existing {
            Some(session) => {
                self.warn_about_ignored_flags(session);
                session.id.clone()
            }
            None => self.which.create(&self.flags, &connection, cx).await?,
        };
        let is_throwaway = is_new && self.which.name.is_none() && only_shows_something(&prompt);

        let interrupts = Interrupts::catch()?;
        // Streamed reasoning is not replayed, so a new session is followed before its turn starts.
        let mut events = None;
        if is_new && !self.detach {
            let params = SubscribeToSession {
                editor: false,
                session_id: session_id.clone(),
                // A new session has one event.
                after_seq: 1,
                attended: terminal.is_some(),
            };
            events = Some(connection.subscribe(params).await?);
        }
        let start = StartTurn {
            session_id: session_id.clone(),
            prompt,
            idempotency_key: None,
            steer: self.steer,
            options,
        };
        let turn = connection.call(start).await;
        if turn.is_err() && is_new {
            discard(&connection, &session_id).await;
        }
        let turn = turn?;
        if let Some(session) = &existing {
            self.mention_running_turn(session, &connection).await;
        }
        if self.detach {
            cx.warn_about_config(&connection).await?;
            if cx.json {
                output::json_line(&json!({ "sessionId": session_id, "turnId": turn.turn_id }))?;
            } else {
                output::result(&session_id);
            }
            return Ok(ExitCode::SUCCESS);
        }

        let mut follower = Follower {
            home: &cx.home,
            connection,
            session_id,
            printer: cx.printer(Mode::Turn),
            terminal,
            seq: turn.after_seq,
            live_from: 0,
        };
        let until = Until::Turn {
            id: turn.turn_id,
            cancels: true,
        };
        let report = match events {
            Some(events) => follower.follow_on(events, until, interrupts).await?,
            None => follower.follow(until, interrupts).await?,
        };
        let report = report.unwrap_or_default();
        if is_throwaway && report.error.is_none() && report.spend.calls == 0 && !self.flags.worktree
        {
            discard(&follower.connection, &follower.session_id).await;
        }
        follower.printer.print_answer(&report);
        Ok(follow::conclude(&report))
    }

    fn warn_about_ignored_flags(&self, session: &SessionSummary) {
        if self.steer && session.status.is_active() && self.flags != TurnFlags::default() {
            output::warning(
                "steering joins the running turn, which keeps its own model, mode, approvals, \
                 sandbox and limits",
            );
        }
    }

    /// Says what the prompt has to wait for, if the session was busy.
    async fn mention_running_turn(&self, session: &SessionSummary, connection: &Connection) {
        let advice = format!("`wstack attach {}` shows it", session.id);
        if session.status == Status::Waiting && awaits_approval(&session.id, connection).await {
            output::note(format!(
                "The running turn is waiting for an approval; {advice}."
            ));
        } else if session.status.is_active() && !self.steer {
            output::note(format!("Queued behind the running turn; {advice}."));
        }
    }
}

/// Returns whether a session has a request for approval. One that waited for a key has just got it
/// with the prompt.
async fn awaits_approval(session_id: &str, connection: &Connection) -> bool {
    let all = connection.call(GetActivity {}).await.unwrap_or_default();
    all.iter()
        .any(|activity| activity.session.id == session_id && !activity.requests.is_empty())
}

/// Returns whether the prompt is a slash command that sets nothing for later turns.
fn only_shows_something(prompt: &str) -> bool {
    prompt.starts_with('/') && !prompt.starts_with("/mode") && !prompt.starts_with("/plan")
}

/// Removes a new session that holds no conversation, so that `--continue` does not pick it.
async fn discard(connection: &Connection, session_id: &str) {
    let session_id = session_id.to_owned();
    _ = connection.call(RemoveSession { session_id }).await;
}
