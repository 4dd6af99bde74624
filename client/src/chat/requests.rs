//! What the chat asks of the daemon. Requests run beside the chat, so none holds up the keyboard.

use std::path::PathBuf;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use wstack_protocol::methods::{
    AcknowledgeMail, CancelTurn, ChooseModel, ChosenModel, CreateSession, GetSession, ListMail,
    RedoTurn, RemoveSession, Respond, SendMail, SwitchTurns, UndoTurn, Variables,
};
use wstack_protocol::{Draft, Error, ErrorKind, Mail, MailQuery, Result, Sent, USER, UndoReport};

use super::choices::{self, Choice, Source};
use super::outbox::Outgoing;
use super::session::Session;
use crate::commands::undo::Direction;
use crate::link::Link;
use crate::ui::parts;

/// The requests that are under way.
pub struct Requests {
    daemon: Daemon,
    pending: FuturesUnordered<LocalBoxFuture<'static, Result<Response>>>,
}

/// The daemon, with the directory and environment in which the chat asks it things.
#[derive(Clone)]
pub struct Daemon {
    pub link: Link,
    pub cwd: PathBuf,
    pub env: Variables,
}

/// What has come of a request.
pub enum Response {
    /// There is nothing to show.
    Nothing,
    /// The daemon has accepted or refused the prompt. It has a session if it had to make one.
    PromptSent(Result<Option<Session>>),
    /// The daemon has made or refused a switch to this mode and the chat's approvals.
    Switched {
        mode: Option<String>,
        outcome: Result<()>,
    },
    /// An answer has allowed these rules, and `reach` says where.
    RulesSaved {
        rules: Vec<String>,
        reach: &'static str,
    },
    Model {
        asked_for: Option<String>,
        chosen: Result<ChosenModel>,
        reports_errors: bool,
    },
    /// What the completion menu can offer from this source.
    Choices(Source, Vec<Choice>),
    /// The slash commands, for `/help`.
    Commands(Vec<Choice>),
    /// The project's sessions, for `/resume`.
    Sessions(Vec<Choice>),
    Resumed {
        session: Session,
        model: Option<String>,
    },
    /// What an undo or a redo would do.
    RevertPlanned(Direction, UndoReport),
    /// What it has done.
    Reverted(Direction, UndoReport),
    UnreadMail(Vec<Mail>),
    /// These messages have been marked as read.
    MailRead(Vec<Mail>),
    MailSent(Box<Sent>),
}

impl Requests {
    /// Returns an empty set of requests, which will be about the project at `cwd`.
    pub fn new(link: Link, cwd: PathBuf, env: Variables) -> Self {
        Self {
            daemon: Daemon { link, cwd, env },
            pending: FuturesUnordered::new(),
        }
    }

    /// Waits for a request to finish. Returns `None` at once if there is none.
    pub async fn next(&mut self) -> Option<Result<Response>> {
        self.pending.next().await
    }

    /// Returns whether no request is under way.
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// Sends a prompt to the session, or to a new one.
    pub fn send_prompt(&self, session_id: Option<String>, mut outgoing: Outgoing) {
        self.start(async move |daemon| {
            let outcome = match session_id {
                Some(session_id) => {
                    outgoing.turn.session_id = session_id;
                    daemon.link.call_retrying(outgoing.turn).await.map(|_| None)
                }
                None => daemon.start_session(outgoing).await.map(Some),
            };
            Ok(Response::PromptSent(outcome))
        });
    }

    /// Changes the approvals and the mode of the session's turns.
    pub fn switch(&self, switch: SwitchTurns) {
        self.start(async move |daemon| {
            let mode = switch.mode.clone();
            let outcome = daemon.link.call_retrying(switch).await.map(drop);
            Ok(Response::Switched { mode, outcome })
        });
    }

    /// Cancels whatever the session is doing.
    pub fn cancel_turn(&self, session_id: String) {
        self.start(async move |daemon| {
            let cancel = CancelTurn {
                session_id,
                turn_id: None,
            };
            daemon.link.call(cancel).await?;
            Ok(Response::Nothing)
        });
    }

    /// Answers a request for approval.
    pub fn respond(&self, answer: Respond) {
        self.start(async move |daemon| {
            let decision = answer.decision;
            let request = daemon.link.call(answer).await?;
            Ok(match parts::reach(decision) {
                Some(reach) => Response::RulesSaved {
                    rules: request.always,
                    reach,
                },
                None => Response::Nothing,
            })
        });
    }

    /// Finds the full name and context size of a model, or of the default one.
    pub fn choose_model(&self, asked_for: Option<String>, reports_errors: bool) {
        self.start(async move |daemon| {
            let choose = ChooseModel {
                cwd: daemon.cwd,
                env: daemon.env,
                model: asked_for.clone(),
            };
            Ok(Response::Model {
                asked_for,
                chosen: daemon.link.call_if_running(choose).await,
                reports_errors,
            })
        });
    }

    /// Loads choices for the completion menu, which stays empty if that fails.
    pub fn load_choices(&self, source: Source) {
        self.start(async move |daemon| {
            let choices = choices::load(source, daemon).await;
            Ok(Response::Choices(source, choices.unwrap_or_default()))
        });
    }

    /// Lists the slash commands.
    pub fn list_commands(&self) {
        self.start(async |daemon| {
            let commands = choices::load(Source::Commands, daemon).await?;
            Ok(Response::Commands(commands))
        });
    }

    /// Lists the project's sessions.
    pub fn list_sessions(&self) {
        self.start(async |daemon| {
            let sessions = choices::load(Source::Sessions, daemon).await?;
            Ok(Response::Sessions(sessions))
        });
    }

    /// Begins to follow the session with this name or id.
    pub fn resume(&self, reference: &str) {
        let get = GetSession {
            session_id: reference.into(),
            cwd: Some(self.daemon.cwd.clone()),
        };
        self.start(async move |daemon| {
            let summary = daemon.link.call(get).await?;
            Ok(Response::Resumed {
                session: Session::follow(&daemon.link, &summary).await?,
                model: summary.model,
            })
        });
    }

    /// Asks what an undo or a redo would do.
    pub fn plan_revert(&self, direction: Direction, session_id: Option<String>) {
        self.start(async move |daemon| {
            let Some(session_id) = session_id else {
                let verb = direction.verb();
                return Err(Error::not_found(format!("there is no turn to {verb} yet")));
            };
            let request = UndoTurn {
                session_id,
                dry_run: true,
                ..UndoTurn::default()
            };
            let plan = daemon.revert(direction, request).await?;
            Ok(Response::RevertPlanned(direction, plan))
        });
    }

    /// Carries out the undo or redo whose plan the person has accepted.
    pub fn revert(&self, direction: Direction, session_id: String, turn_id: String) {
        self.start(async move |daemon| {
            let request = UndoTurn {
                session_id,
                turn_id: Some(turn_id),
                ..UndoTurn::default()
            };
            let report = daemon.revert(direction, request).await?;
            Ok(Response::Reverted(direction, report))
        });
    }

    /// Lists the person's unread mail, if a daemon is running.
    pub fn check_mail(&self) {
        self.start(async |daemon| {
            let unread = daemon.link.call_if_running(daemon.unread_mail()).await;
            Ok(unread.map_or(Response::Nothing, Response::UnreadMail))
        });
    }

    /// Gets the person's unread mail, and marks it as read.
    pub fn read_mail(&self) {
        self.start(async |daemon| {
            let messages = daemon.link.call(daemon.unread_mail()).await?;
            if !messages.is_empty() {
                let acknowledge = AcknowledgeMail {
                    cwd: daemon.cwd,
                    ids: messages.iter().map(|mail| mail.id.clone()).collect(),
                    ..AcknowledgeMail::default()
                };
                daemon.link.call(acknowledge).await?;
            }
            Ok(Response::MailRead(messages))
        });
    }

    /// Sends a message from the person.
    pub fn send_mail(&self, draft: Draft) {
        self.start(async move |daemon| {
            if draft.body.is_empty() {
                let error = Error::invalid("there is nothing to send");
                return Err(error.hint("write `/mail NAME WORDS`"));
            }
            let cwd = daemon.cwd;
            let sent = daemon.link.call(SendMail { cwd, draft }).await?;
            Ok(Response::MailSent(Box::new(sent)))
        });
    }

    fn start(&self, request: impl AsyncFnOnce(Daemon) -> Result<Response> + 'static) {
        let daemon = self.daemon.clone();
        self.pending
            .push(async move { request(daemon).await }.boxed_local());
    }
}

impl Daemon {
    /// Makes a session, follows it and sends it its first prompt.
    async fn start_session(&self, mut outgoing: Outgoing) -> Result<Session> {
        let create = CreateSession {
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            name: outgoing.session_name,
            ..CreateSession::default()
        };
        let session_id = self.link.call(create).await?.session_id;
        outgoing.turn.session_id.clone_from(&session_id);
        let get = GetSession {
            session_id: session_id.clone(),
            cwd: None,
        };
        let starting = async {
            let summary = self.link.call(get).await?;
            let session = Session::follow(&self.link, &summary).await?;
            self.link.call_retrying(outgoing.turn).await?;
            Ok(session)
        };
        let outcome: Result<Session> = starting.await;
        if let Err(error) = &outcome
            && error.kind != ErrorKind::Unavailable
        {
            // The empty session is removed, so that `--continue` does not pick it.
            _ = self
                .link
                .call_if_running(RemoveSession { session_id })
                .await;
        }
        outcome
    }

    async fn revert(&self, direction: Direction, request: UndoTurn) -> Result<UndoReport> {
        match direction {
            Direction::Undo => self.link.call(request).await,
            Direction::Redo => self.link.call(RedoTurn { request }).await,
        }
    }

    fn unread_mail(&self) -> ListMail {
        let mut query = MailQuery::default();
        query.unread_by = Some(USER.into());
        ListMail {
            cwd: self.cwd.clone(),
            query,
        }
    }
}
