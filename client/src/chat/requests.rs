//! What the chat asks of the daemon.

use std::collections::VecDeque;

use wstack_protocol::methods::{
    CancelTurn, ChooseModel, CreateSession, GetSession, ListMail, RemoveSession, Respond, StartTurn,
};
use wstack_protocol::text::headline;
use wstack_protocol::{Decision, ErrorKind, Mail, MailQuery, Result, USER};

use super::question::About;
use super::{Chat, Session};
use crate::link::Link;
use crate::output::{DIM, YELLOW};

/// Prompts go one at a time, so that they arrive in order and make only one session.
pub struct Outbox {
    /// The first is on its way.
    prompts: VecDeque<String>,
    /// What this chat's idempotency keys start with.
    tag: String,
    /// Esc came before the daemon had the prompt.
    is_withdrawn: bool,
}

impl Default for Outbox {
    fn default() -> Self {
        Self {
            prompts: VecDeque::new(),
            tag: format!("chat-{:016x}", fastrand::u64(..)),
            is_withdrawn: false,
        }
    }
}

impl Outbox {
    pub fn is_sending(&self) -> bool {
        !self.prompts.is_empty()
    }

    pub fn prompts(&self) -> impl Iterator<Item = &String> {
        self.prompts.iter()
    }

    pub fn is_ours(&self, key: &str) -> bool {
        key.starts_with(&self.tag)
    }
}

impl Chat {
    pub(super) fn send(&mut self, prompt: String) {
        self.outbox.prompts.push_back(prompt);
        if self.outbox.prompts.len() == 1 {
            self.send_next();
        }
    }

    fn send_next(&mut self) {
        let Some(prompt) = self.outbox.prompts.front().cloned() else {
            if self.outbox.is_withdrawn {
                self.interrupt();
            }
            return;
        };
        let turn = StartTurn {
            session_id: self
                .session
                .as_ref()
                .map(|it| it.id.clone())
                .unwrap_or_default(),
            steer: !prompt.starts_with('/'),
            prompt,
            idempotency_key: Some(format!("{}-{:08x}", self.outbox.tag, fastrand::u32(..))),
            options: self.options.clone(),
        };
        let env = self.options.env.clone().unwrap_or_default();
        let create = CreateSession {
            cwd: self.cwd.clone(),
            env,
            name: self.name.clone(),
            ..CreateSession::default()
        };
        let link = self.link.clone();
        self.later(
            async move { Ok(start(&link, turn, create).await) },
            |chat, outcome| {
                match outcome {
                    Ok(new) => {
                        chat.outbox.prompts.pop_front();
                        chat.session = new.or(chat.session.take());
                        // The session keeps these, and a command may change them there.
                        chat.transcript.mode =
                            chat.options.mode.take().or(chat.transcript.mode.take());
                        (chat.options.model, chat.name) = (None, None);
                    }
                    Err(error) => {
                        let unsent = chat
                            .outbox
                            .prompts
                            .drain(..)
                            .chain(Some(chat.editor.take()).filter(|it| !it.is_empty()));
                        chat.editor.set(&unsent.collect::<Vec<_>>().join("\n"));
                        chat.transcript.error(&error);
                    }
                }
                chat.send_next();
            },
        );
    }

    pub(super) fn interrupt(&mut self) {
        self.outbox.is_withdrawn = self.outbox.is_sending();
        let Some(session) = &self.session else { return };
        let (link, session_id) = (self.link.clone(), session.id.clone());
        self.later(
            async move {
                link.call(CancelTurn {
                    session_id,
                    turn_id: None,
                })
                .await
            },
            |_, _| {},
        );
    }

    pub(super) fn answer(&mut self, decision: Decision, reason: String) {
        let Some((question, session)) = self.question.take().zip(self.session.as_ref()) else {
            return;
        };
        let request_id = match &question.about {
            About::Undo(direction, _) if decision == Decision::Deny => {
                return self.decline_revert(*direction);
            }
            About::Undo(direction, turn_id) => return self.revert(*direction, turn_id.clone()),
            About::Request(id) => Some(id.clone()),
        };
        let reason = Some(reason.trim().to_owned()).filter(|it| !it.is_empty());
        let (link, answer) = (
            self.link.clone(),
            Respond {
                session_id: session.id.clone(),
                request_id,
                decision,
                reason,
            },
        );
        self.later(
            async move { link.call(answer).await },
            move |chat, request| {
                if decision == Decision::Always {
                    chat.transcript.remark(
                        DIM,
                        &format!(
                            "From now on, {} is allowed in this project.",
                            request.always.join(", ")
                        ),
                    );
                }
            },
        );
    }

    /// With `complains`, a missing key is said before the person has typed a prompt in vain.
    pub(super) fn look_up_model(&mut self, model: Option<String>, complains: bool) {
        (self.model, self.window_tokens) = (model.clone(), None);
        let (link, env) = (
            self.link.clone(),
            self.options.env.clone().unwrap_or_default(),
        );
        let choose = ChooseModel {
            cwd: self.cwd.clone(),
            env,
            model: model.clone(),
        };
        self.later(
            async move { Ok(link.look(choose).await) },
            move |chat, outcome| match outcome {
                _ if chat.model != model => {}
                Ok(chosen) => {
                    (chat.model, chat.window_tokens) = (Some(chosen.model), chosen.window_tokens)
                }
                Err(error) if complains => chat.transcript.error(&error),
                Err(_) => {}
            },
        );
    }

    pub(super) fn look_for_mail(&mut self) {
        let (link, unread) = (self.link.clone(), self.unread_mail());
        self.later(
            async move { Ok(link.look(unread).await) },
            |chat, outcome| {
                let Ok(unread) = outcome else { return };
                let new: Vec<&Mail> = unread
                    .iter()
                    .filter(|mail| !chat.unread.contains(&mail.id))
                    .collect();
                if let Some(Mail { from, subject, .. }) = new.last() {
                    let others = if new.len() > 1 {
                        format!(", and {} more", new.len() - 1)
                    } else {
                        String::new()
                    };
                    chat.transcript.remark(
                        YELLOW,
                        &format!(
                            "Mail from {from}: {}{others} · /mail reads it",
                            headline(subject, 80)
                        ),
                    );
                }
                chat.unread = unread.into_iter().map(|mail| mail.id).collect();
            },
        );
    }

    pub(super) fn unread_mail(&self) -> ListMail {
        let mut query = MailQuery::default();
        query.unread_by = Some(USER.into());
        ListMail {
            cwd: self.cwd.clone(),
            query,
        }
    }
}

/// Returns the session, if it had to make one.
async fn start(link: &Link, mut turn: StartTurn, create: CreateSession) -> Result<Option<Session>> {
    if !turn.session_id.is_empty() {
        return link.insist(turn).await.map(|_| None);
    }
    let session_id = link.call(create).await?.session_id;
    turn.session_id.clone_from(&session_id);
    let started = async {
        let session = Session::follow(
            link,
            &link
                .call(GetSession {
                    session_id: session_id.clone(),
                    cwd: None,
                })
                .await?,
        )
        .await?;
        link.insist(turn).await.map(|_| Some(session))
    };
    let outcome = started.await;
    if outcome
        .as_ref()
        .is_err_and(|error| error.kind != ErrorKind::Unavailable)
    {
        // Or `--continue` would pick an empty session.
        _ = link.look(RemoveSession { session_id }).await;
    }
    outcome
}
