//! `wstack acp`, which an editor starts.

use clap::Args;
use wstack_protocol::Result;

use super::Context;
use super::turn_flags::TurnFlags;
use crate::acp::{self, Defaults};
use crate::link::Link;

#[derive(Args)]
pub struct Acp {
    #[command(flatten)]
    turn: TurnFlags,
}

impl Acp {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        super::mention_bridge("an editor", "docs/guide/editors.md");
        let mut options = self.turn.options(cx)?;
        let connection = cx.connect().await?;
        self.turn.check_daemon(&connection, cx).await?;
        // A turn that brought these would replace those of a session that a terminal began.
        options.cwd = None;
        options.env = None;
        let defaults = Defaults {
            options,
            env: cx.env(),
            worktree: self.turn.worktree,
        };
        acp::serve(Link::new(&cx.home, connection), defaults).await
    }
}
