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

/// Plain `wstack` takes these too.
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
            return Err(Error::invalid("the chat needs a terminal, and has no `--json`")
                .hint("`wstack run \"PROMPT\"` is for scripts and pipes; `wstack --help` lists the rest"));
        }
        let ChatFlags { which, turn } = self.flags;
        let (mut options, connection) = (turn.options(cx)?, cx.connect().await?);
        turn.check_daemon(&connection, cx).await?;
        let id = match which.existing(&turn, &connection, cx).await? {
            None if turn.worktree => Some(which.create(&turn, &connection, cx).await?),
            existing => existing.map(|session| session.id),
        };
        // Unlike a listing, this loads the session, and so counts what a recovery has added.
        let session = match id {
            Some(session_id) => Some(
                connection
                    .call(GetSession {
                        session_id,
                        cwd: None,
                    })
                    .await?,
            ),
            None => None,
        };
        let needs_model =
            options.model.is_none() && session.as_ref().is_none_or(|it| it.model.is_none());
        if let Some(mut terminal) = Terminal::open().filter(|_| needs_model) {
            options.model = super::starter::offer(&mut terminal, &connection, cx).await;
        }
        let prompt = Some(self.prompt.join(" ")).filter(|prompt| !prompt.trim().is_empty());
        chat::open(
            &cx.home,
            Link::new(&cx.home, connection),
            Opening {
                session,
                name: which.name,
                prompt,
                options,
            },
        )
        .await
    }
}
