//! The flags that say which session to talk to, for `run` and the chat.

use clap::Args;
use wstack_protocol::methods::{CreateSession, GetSession, ListSessions};
use wstack_protocol::{Error, Result, SessionSummary};

use super::Context;
use super::turn_flags::TurnFlags;
use crate::connection::Connection;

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
    /// `None` if a new one is wanted.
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
        match &self.session {
            Some(reference) => connection
                .call(GetSession {
                    session_id: reference.clone(),
                    cwd,
                })
                .await
                .map(Some),
            None if self.continue_latest => {
                let recent = connection
                    .call(ListSessions {
                        cwd,
                        limit: Some(50),
                    })
                    .await?;
                // An editor makes an empty session whenever its panel opens.
                let latest = recent
                    .iter()
                    .find(|it| it.last_seq > 1)
                    .or(recent.first())
                    .cloned();
                latest.map(Some).ok_or_else(|| {
                    Error::not_found("this project has no session yet")
                        .hint("leave out `--continue`")
                })
            }
            None => Ok(None),
        }
    }

    /// Returns its id.
    pub(super) async fn create(
        &self,
        flags: &TurnFlags,
        connection: &Connection,
        cx: &Context,
    ) -> Result<String> {
        let (cwd, env, name) = (cx.cwd()?, cx.env(), self.name.clone());
        let create = CreateSession {
            cwd,
            env,
            name,
            worktree: flags.worktree,
            ..CreateSession::default()
        };
        Ok(
            crate::progress::during("setting up the session", connection.call(create))
                .await?
                .session_id,
        )
    }
}
