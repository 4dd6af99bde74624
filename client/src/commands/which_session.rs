//! The flags that say which session to talk to, for `run` and the chat.

use clap::Args;
use wstack_protocol::methods::{CreateSession, ListSessions};
use wstack_protocol::{Error, Result, SessionSummary};

use super::Context;
use super::turn_flags::TurnFlags;
use crate::connection::Connection;
use crate::progress;

#[derive(Args, Default, PartialEq)]
pub struct WhichSession {
    /// Continue this project's latest session
    #[arg(long = "continue", short = 'c', group = "existing")]
    continue_latest: bool,
    /// Continue this session: its id, the start of that, or its name
    #[arg(long, short, alias = "resume", value_name = "ID", group = "existing")]
    session: Option<String>,
    /// Name the new session
    #[arg(long, conflicts_with = "existing")]
    pub name: Option<String>,
}

impl WhichSession {
    /// Returns the session that the flags name, or `None` if a new one is wanted.
    pub(super) async fn existing(
        &self,
        flags: &TurnFlags,
        connection: &Connection,
        cx: &Context,
    ) -> Result<Option<SessionSummary>> {
        if flags.worktree && (self.continue_latest || self.session.is_some()) {
            return Err(Error::invalid("`--worktree` is for a new session")
                .hint("leave it out; a session stays in its worktree"));
        }
        let cwd = Some(cx.cwd()?);
        if let Some(reference) = &self.session {
            let found = cx.find(reference, connection).await?;
            return found.into_session().map(Some);
        }
        if !self.continue_latest {
            return Ok(None);
        }
        let list = ListSessions {
            cwd,
            limit: Some(50),
        };
        let recent = connection.call(list).await?;
        // An editor makes an empty session whenever its panel opens.
        let used = recent.iter().find(|session| session.last_seq > 1);
        match used.or(recent.first()) {
            Some(latest) => Ok(Some(latest.clone())),
            None => {
                Err(Error::not_found("this project has no session yet")
                    .hint("leave out `--continue`"))
            }
        }
    }

    /// Makes a new session, and returns its id.
    pub(super) async fn create(
        &self,
        flags: &TurnFlags,
        connection: &Connection,
        cx: &Context,
    ) -> Result<String> {
        let create = CreateSession {
            cwd: cx.cwd()?,
            env: cx.env(),
            name: self.name.clone(),
            worktree: flags.worktree,
            ..CreateSession::default()
        };
        let created = progress::during("setting up the session", connection.call(create)).await?;
        Ok(created.session_id)
    }
}
