//! `wstack chat`, and plain `wstack`, which takes the same flags.

use clap::Args;
use wstack_protocol::methods::GetSession;
use wstack_protocol::{Error, Result};

use super::Context;
use super::turn_flags::TurnFlags;
use super::which_session::WhichSession;
use crate::chat::{self, Opening};
use crate::link::Link;
use crate::terminal::Terminal;
use crate::ui::Keyboard;

#[derive(Args)]
pub struct Chat {
    /// A first prompt
    prompt: Vec<String>,
    #[command(flatten)]
    flags: ChatFlags,
}

// Plain `wstack` takes these too. A doc comment here would open `wstack chat --help`.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Chat options")]
pub struct ChatFlags {
    #[command(flatten)]
    which: WhichSession,
    #[command(flatten)]
    turn: TurnFlags,
}

impl From<ChatFlags> for Chat {
    fn from(flags: ChatFlags) -> Self {
        Self {
            prompt: Vec::new(),
            flags,
        }
    }
}

impl Chat {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        if !Keyboard::is_available() || cx.json {
            let error = Error::invalid("the chat needs a terminal, and has no `--json`");
            let hint =
                "`wstack run \"PROMPT\"` is for scripts and pipes; `wstack --help` lists the rest";
            return Err(error.hint(hint));
        }
        let ChatFlags { which, turn } = self.flags;
        let mut options = turn.options(cx)?;
        let connection = cx.connect().await?;
        turn.check_daemon(&connection, cx).await?;
        let id = match which.existing(&turn, &connection, cx).await? {
            Some(session) => Some(session.id),
            None if turn.worktree => Some(which.create(&turn, &connection, cx).await?),
            None => None,
        };
        let mut session = None;
        if let Some(session_id) = id {
            // Unlike a listing, this loads the session, and so counts what a recovery has added.
            let get = GetSession {
                session_id,
                cwd: None,
            };
            session = Some(connection.call(get).await?);
        }
        let has_model = options.model.is_some()
            || session
                .as_ref()
                .is_some_and(|session| session.model.is_some());
        if !has_model && let Some(mut terminal) = Terminal::open() {
            options.model = super::starter::offer(&mut terminal, &connection, cx).await;
        }
        let prompt = self.prompt.join(" ");
        let opening = Opening {
            session,
            name: which.name,
            prompt: (!prompt.trim().is_empty()).then_some(prompt),
            options,
        };
        chat::open(&cx.home, Link::new(&cx.home, connection), opening).await
    }
}
