//! A project's mailbox: sending, and waking those who are asked something.

mod delivery;
mod log;
mod postbox;
mod query;
mod screen;
pub mod tools;
mod waking;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::{BoxFuture, Mailbox, Services, blocking, lock};
use wstack_protocol::{
    Draft, EVERYONE, Error, ErrorKind, MAX_BODY_BYTES, MAX_SUBJECT_CHARS, Mail, MailKind, Origin,
    Result, Rights, Sent, SessionSummary, USER,
};

pub use self::delivery::inbound;
pub use self::postbox::Postbox;
pub use self::screen::Screen;
pub use self::waking::wake_if_asked;
use super::roster;
use crate::base::config::ConfigSection;
use crate::base::project::Project;
use crate::daemon::Daemon;
use crate::sessions::Live;

/// The `mail` key of a config file.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MailConfig {
    /// Turns in a row that agents' mail may start in one session.
    #[default(5)]
    max_wakes: u32,
}

impl ConfigSection for MailConfig {
    const KEY: &'static str = "mail";
}

#[derive(Default)]
pub struct Mailboxes(Mutex<HashMap<PathBuf, Arc<Postbox>>>);

#[derive(Clone)]
pub struct Sender {
    pub address: String,
    pub session_id: Option<String>,
    /// An agent's rights as it sends.
    pub rights: Option<Rights>,
}

impl Sender {
    pub fn user() -> Self {
        Self {
            address: USER.into(),
            session_id: None,
            rights: None,
        }
    }

    pub fn plugin(name: &str) -> Self {
        Self {
            address: format!("plugin:{name}"),
            session_id: None,
            rights: None,
        }
    }

    /// What a person types with `tool call` is theirs.
    pub fn session(session: &SessionSummary, rights: Rights) -> Self {
        match session.origin {
            Origin::Tools => Self::user(),
            _ => Self::agent(session, rights),
        }
    }

    /// A session under its own address, whatever it was made for.
    pub fn agent(session: &SessionSummary, rights: Rights) -> Self {
        Self {
            address: session.address(),
            session_id: Some(session.id.clone()),
            rights: Some(rights),
        }
    }
}

impl Daemon {
    pub fn postbox(&self, project: &Project) -> Arc<Postbox> {
        let open = |folder: &PathBuf| Arc::new(Postbox::new(folder, self.sessions.index.clone()));
        lock(&self.mailboxes.0)
            .entry(project.shared_state.clone())
            .or_insert_with_key(open)
            .clone()
    }

    pub async fn send_mail(
        self: &Arc<Self>,
        project: &Arc<Project>,
        sender: Sender,
        draft: Draft,
    ) -> Result<Sent> {
        check(&draft)?;
        let (daemon, project) = (self.clone(), project.clone());
        let (mail, agents) = blocking(move || {
            let (mut mail, to) = (Mail::default(), draft.to.trim());
            let own = sender
                .session_id
                .as_deref()
                .filter(|_| !sender.address.starts_with("plugin:"));
            let reserved = roster::reserved(to);
            let agents = if reserved.is_some() {
                Vec::new()
            } else {
                roster::resolve(&daemon, &project, to, own)?
            };
            mail.to = reserved.unwrap_or(to).into();
            mail.recipients = reserved
                .map(String::from)
                .into_iter()
                .chain(agents.iter().map(|it| it.address()))
                .collect();
            mail.kind = draft.kind.unwrap_or(if mail.to == EVERYONE {
                MailKind::Broadcast
            } else {
                MailKind::Note
            });
            (mail.from, mail.sender_session_id, mail.reply_to) =
                (sender.address, sender.session_id, draft.reply_to);
            mail.sender_rights = sender.rights;
            (mail.subject, mail.body, mail.priority) = (draft.subject, draft.body, draft.priority);
            Ok((
                daemon.postbox(&project).post(mail, draft.idempotency_key)?,
                agents,
            ))
        })
        .await?;
        let mut delivery = Vec::new();
        for agent in agents {
            delivery.push(format!(
                "{} {}.",
                agent.address(),
                self.when_read(&mail, &agent).await
            ));
        }
        Ok(Sent { mail, delivery })
    }

    async fn when_read(&self, mail: &Mail, agent: &SessionSummary) -> String {
        // It may have finished while the message was being written.
        let agent = self
            .sessions
            .find(&agent.id, None)
            .unwrap_or_else(|_| agent.clone());
        let sender = mail
            .sender_session_id
            .as_ref()
            .and_then(|id| self.sessions.find(id, None).ok());
        let is_parent = sender.is_some_and(|it| it.parent.as_ref() == Some(&agent.id));
        let waits = |why| {
            format!(
                "gets it only when the user next prompts it, because {why}; the user has been told"
            )
        };
        if let Some(why) = self.hold_from_running_turn(mail, &agent).await {
            return waits(why);
        }
        match roster::state(&agent) {
            _ if mail.kind == MailKind::Status => "sees a status only in its inbox".into(),
            "running" | "waiting" if is_parent => {
                "gave you your task, and may read nothing until that ends; put questions in your answer"
                    .into()
            }
            "running" | "waiting" => "gets it at its next step".into(),
            "idle" if mail.kind.wakes() => {
                match async { waking::wake(self, &self.session(&agent.id).await?).await }.await {
                    Ok(held) => match held.iter().find(|held| held.seq == mail.seq) {
                        Some(held) => waits(held.why),
                        None => "was woken".into(),
                    },
                    Err(error) if error.kind == ErrorKind::Conflict => "gets it at its next step".into(),
                    Err(error) => format!("gets it when it is resumed, and was not woken: {}", error.message),
                }
            }
            "idle" => "is idle, and gets it when it is resumed; `ask` or `assign` would wake it".into(),
            "guest" => "runs in another program, and gets it when it next looks at its inbox".into(),
            _ => "has stopped, and gets it when it is resumed".into(),
        }
    }

    /// If the agent's running turn will not be shown the message, tells the person and says why.
    async fn hold_from_running_turn(
        &self,
        mail: &Mail,
        agent: &SessionSummary,
    ) -> Option<&'static str> {
        let live = self
            .sessions
            .in_memory(&agent.id)
            .filter(|_| agent.status.is_active())?;
        let why = live
            .inbox
            .running()?
            .setup
            .call
            .attachments
            .services
            .get::<Screen>()?
            .holds(mail)?;
        waking::tell_person(self, &live, mail, why).await;
        Some(why)
    }
}

fn check(draft: &Draft) -> Result<()> {
    let subject = &draft.subject;
    if subject.trim().is_empty()
        || subject.chars().count() > MAX_SUBJECT_CHARS
        || subject.contains(char::is_control)
    {
        return Err(Error::invalid(format!(
            "a subject must be one line of 1 to {MAX_SUBJECT_CHARS} characters"
        )));
    }
    if draft.body.len() > MAX_BODY_BYTES {
        return Err(Error::invalid(format!(
            "the message is longer than {} KiB",
            MAX_BODY_BYTES >> 10
        ))
        .hint("put the text in a file, and send its path"));
    }
    if draft
        .idempotency_key
        .as_ref()
        .is_some_and(|key| key.len() > 200)
    {
        return Err(Error::invalid("`idempotencyKey` is longer than 200 bytes"));
    }
    Ok(())
}

pub fn lend(services: &mut Services, daemon: &Daemon, live: &Live, rights: &Rights) {
    let (daemon, project, summary) = (
        daemon.me.clone(),
        live.project.clone(),
        live.agent.summary(),
    );
    let (session, reader) = (
        Sender::session(&summary, rights.clone()),
        query::Addressee::of(&summary),
    );
    services.add::<Arc<dyn Mailbox>>(Arc::new(ForPlugins {
        daemon,
        project,
        session,
        reader,
    }));
}

struct ForPlugins {
    daemon: Weak<Daemon>,
    project: Arc<Project>,
    session: Sender,
    reader: query::Addressee,
}

impl ForPlugins {
    fn daemon(&self) -> Result<Arc<Daemon>> {
        self.daemon
            .upgrade()
            .ok_or_else(|| Error::unavailable("the daemon is stopping"))
    }
}

impl Mailbox for ForPlugins {
    fn address(&self) -> String {
        self.session.address.clone()
    }

    fn send<'a>(&'a self, plugin: &'a str, mut draft: Draft) -> BoxFuture<'a, Result<Sent>> {
        Box::pin(async move {
            let sender = Sender {
                address: Sender::plugin(plugin).address,
                ..self.session.clone()
            };
            draft.subject = self.project.scope.scrubber().scrub(draft.subject);
            draft.body = self.project.scope.scrubber().scrub(draft.body);
            self.daemon()?.send_mail(&self.project, sender, draft).await
        })
    }

    fn inbox(&self, limit: usize) -> BoxFuture<'_, Result<Vec<Mail>>> {
        Box::pin(async move {
            let (postbox, reader) = (self.daemon()?.postbox(&self.project), self.reader.clone());
            blocking(move || postbox.inbox(&reader, limit)).await
        })
    }
}
