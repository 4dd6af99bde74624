//! Mail between a project's agents and its user.
//!
//! The [`PostOffice`] sends and finds messages, which each project's [`Postbox`] stores. A turn is
//! given its mail between steps, and an idle agent that is asked something is woken.

mod delivery;
mod for_plugins;
mod log;
mod owed;
mod postbox;
mod query;
mod screen;
mod sender;
pub mod tools;
mod waking;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::{BoxFuture, Mailbox, blocking};
use wstack_protocol::{
    Draft, EVERYONE, Error, ErrorKind, MAX_BODY_BYTES, MAX_SUBJECT_CHARS, Mail, MailKind,
    MailQuery, Member, Origin, Result, Sent, SessionSummary, USER,
};

use self::delivery::Delivery;
use self::for_plugins::SessionMailbox;
use self::owed::OwedWakes;
pub use self::postbox::Postbox;
use self::postbox::Postboxes;
use self::query::Addressee;
use self::screen::Screen;
pub use self::sender::Sender;
use self::waking::Waker;
use super::news::News;
use super::roster::{self, AgentState, Roster};
use crate::base::config::{ConfigLoader, ConfigSection};
use crate::base::project::{Project, Projects};
use crate::base::storage::{Index, ModeFile};
use crate::sessions::{Additions, Feature, FollowUp, OpenSession, Removal, Sessions, Work};

const MAX_KEY_BYTES: usize = 200;
const MAX_RESULTS: usize = 100_000;
const USUAL_RESULTS: usize = 50;
const AT_NEXT_STEP: &str = "gets it at its next step";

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

/// Sends and finds mail in every project.
pub struct PostOffice {
    sessions: Arc<Sessions>,
    roster: Roster,
    postboxes: Arc<Postboxes>,
    waker: Waker,
}

/// What a [`PostOffice`] is made from.
pub struct Dependencies {
    /// The sessions that mail reaches.
    pub sessions: Arc<Sessions>,
    /// The projects that they work in.
    pub projects: Arc<Projects>,
    /// The database that holds the mailboxes' indexes.
    pub index: Arc<Index>,
    /// Loads the config that limits waking.
    pub configs: Arc<ConfigLoader>,
    /// Says whether a session's mode is read-only.
    pub modes: Arc<ModeFile>,
    /// Where the person hears of mail that waits for them.
    pub news: Arc<News>,
}

impl PostOffice {
    /// Creates the post office. It opens no mailbox yet.
    pub fn new(needs: Dependencies) -> Self {
        let registry = needs.sessions.registry().clone();
        let postboxes = Arc::new(Postboxes::new(needs.index));
        Self {
            sessions: needs.sessions.clone(),
            roster: Roster::new(registry),
            postboxes: postboxes.clone(),
            waker: Waker {
                sessions: needs.sessions,
                owed: Arc::new(OwedWakes::new(needs.projects.home())),
                projects: needs.projects,
                postboxes,
                configs: needs.configs,
                modes: needs.modes,
                news: needs.news,
            },
        }
    }

    /// Starts the wakes that the last daemon left undone, and does not wait for them.
    pub fn start(self: &Arc<Self>) {
        let office = self.clone();
        tokio::spawn(async move {
            if let Err(error) = office.waker.catch_up().await {
                tracing::warn!("{}", error.message);
            }
        });
    }

    /// Returns the mailbox that a project shares with its other checkouts.
    pub fn postbox(&self, project: &Project) -> Arc<Postbox> {
        self.postboxes.of(project)
    }

    /// Stores a message, wakes those whom it calls on, and says when each agent will read it.
    pub async fn send(
        self: &Arc<Self>,
        project: &Arc<Project>,
        sender: Sender,
        draft: Draft,
    ) -> Result<Sent> {
        check(&draft)?;
        let office = self.clone();
        let project = project.clone();
        let (mail, agents) = blocking(move || office.post(&project, sender, draft)).await?;
        let mut delivery = Vec::new();
        for agent in agents {
            let when = self.bring_to(&agent, &mail).await;
            delivery.push(format!("{} {when}.", agent.address()));
        }
        Ok(Sent { mail, delivery })
    }

    /// Addresses and stores a message. Returns it with the agents that it names. May block.
    fn post(
        &self,
        project: &Project,
        sender: Sender,
        draft: Draft,
    ) -> Result<(Mail, Vec<SessionSummary>)> {
        let to = draft.to.trim();
        let mut mail = Mail::default();
        let mut agents = Vec::new();
        if let Some(address) = roster::reserved(to) {
            mail.to = address.into();
            mail.recipients = vec![address.into()];
        } else {
            agents = self.roster.resolve(project, to, sender.own_session())?;
            mail.to = to.into();
            mail.recipients = agents.iter().map(SessionSummary::address).collect();
        }
        mail.kind = match draft.kind {
            Some(kind) => kind,
            None if mail.to == EVERYONE => MailKind::Broadcast,
            None => MailKind::Note,
        };
        sender.sign(&mut mail);
        mail.reply_to = draft.reply_to;
        mail.subject = draft.subject;
        mail.body = draft.body;
        mail.priority = draft.priority;
        for agent in &agents {
            if mail.kind.wakes() && agent.origin == Origin::Person {
                self.waker.owed.add(&agent.id)?;
            }
        }
        let mail = self.postbox(project).post(mail, draft.idempotency_key)?;
        Ok((mail, agents))
    }

    /// Wakes the agent if the message calls for that. Returns when it will read the message, as the
    /// rest of a sentence.
    async fn bring_to(&self, agent: &SessionSummary, mail: &Mail) -> String {
        let registry = self.sessions.registry();
        // It may have finished while the message was being written.
        let current = registry.find(&agent.id, None);
        let agent = current.as_ref().unwrap_or(agent);
        if let Some(why) = self.hold_from_running_turn(agent, mail).await {
            return waits_for_user(why);
        }
        let sender_id = mail.sender_session_id.as_ref();
        let sender = sender_id.and_then(|id| registry.find(id, None).ok());
        let is_parent = sender.is_some_and(|sender| sender.parent.as_ref() == Some(&agent.id));
        let when = match AgentState::of(agent) {
            _ if mail.kind == MailKind::Status => "sees a status only in its inbox",
            AgentState::Running | AgentState::Waiting if is_parent => {
                "gave you your task, and may read nothing until that ends; put questions in your \
                 answer"
            }
            AgentState::Running | AgentState::Waiting => AT_NEXT_STEP,
            AgentState::Idle if mail.kind.wakes() => return self.wake(&agent.id, mail).await,
            AgentState::Idle => {
                "is idle, and gets it when it is resumed; `ask` or `assign` would wake it"
            }
            AgentState::Guest => {
                "runs in another program, and gets it when it next looks at its inbox"
            }
            AgentState::Stopped => "has stopped, and gets it when it is resumed",
        };
        when.into()
    }

    async fn wake(&self, session_id: &str, mail: &Mail) -> String {
        let waking = async {
            let session = self.sessions.open(session_id).await?;
            self.waker.wake(&session).await
        };
        match waking.await {
            Ok(held) => match held.iter().find(|held| held.seq == mail.seq) {
                Some(held) => waits_for_user(held.why),
                None => "was woken".into(),
            },
            Err(error) if error.kind == ErrorKind::Conflict => AT_NEXT_STEP.into(),
            Err(_) if self.sessions.admission().is_closed().await => {
                "is woken when the next daemon starts, because this one is stopping".into()
            }
            Err(error) => {
                let why = error.message;
                format!("gets it when it is resumed, and was not woken: {why}")
            }
        }
    }

    /// If the agent's running turn will not be shown the message, tells the person and says why.
    async fn hold_from_running_turn(
        &self,
        agent: &SessionSummary,
        mail: &Mail,
    ) -> Option<&'static str> {
        if !agent.status.is_active() {
            return None;
        }
        let session = self.sessions.registry().in_memory(&agent.id)?;
        let services = session.running_turn()?.setup.call.attachments.services;
        let why = services.get::<Screen>()?.holds(mail)?;
        self.waker.tell_person(&session, mail, why).await;
        Some(why)
    }

    /// Returns the newest messages that match, oldest first.
    pub async fn query(
        self: &Arc<Self>,
        project: &Arc<Project>,
        query: MailQuery,
    ) -> Result<Vec<Mail>> {
        let limit = query.limit.unwrap_or(USUAL_RESULTS);
        if limit > MAX_RESULTS {
            let message = format!("`limit` may be {MAX_RESULTS} at most");
            return Err(Error::invalid(message).hint("`mail/subscribe` replays all"));
        }
        let office = self.clone();
        let project = project.clone();
        blocking(move || {
            let name = query.unread_by.as_deref();
            let reader = name.map(|name| office.addressee(&project, name));
            let reader = reader.transpose()?;
            office.postbox(&project).search(&query, reader, limit)
        })
        .await
    }

    fn addressee(&self, project: &Project, name: &str) -> Result<Addressee> {
        if roster::reserved(name) == Some(USER) {
            return Ok(Addressee::user());
        }
        let agents = self.roster.resolve(project, name, None)?;
        Ok(Addressee::of(&agents[0]))
    }

    /// Returns a project's recent agents with their unread mail, the running ones first. May block.
    pub fn members(&self, project: &Project) -> Result<Vec<Member>> {
        let postbox = self.postbox(project);
        let member = |session: SessionSummary| {
            let address = session.address();
            Ok(Member {
                unread: postbox.count_unread(&address)?,
                address,
                state: AgentState::of(&session).to_string(),
                session,
            })
        };
        let agents = self.roster.recent(project)?;
        agents.into_iter().map(member).collect()
    }
}

impl Feature for PostOffice {
    fn equip(self: Arc<Self>, work: &Work<'_>, additions: &mut Additions) {
        let project = &work.session.project;
        let summary = work.session.agent.summary();
        if let Some(screen) = Screen::for_work(work) {
            let reader = Addressee::of(&summary);
            let delivery = Delivery::new(self.postbox(project), reader, screen.clone());
            additions.inbound = Some(Arc::new(delivery));
            additions.services.add(screen);
        }
        let mailbox: Arc<dyn Mailbox> = Arc::new(SessionMailbox {
            office: Arc::downgrade(&self),
            project: project.clone(),
            reader: Addressee::of(&summary),
            session: summary,
            turn: work.handle.clone(),
        });
        additions.services.add(mailbox);
        additions.services.add(self);
    }

    /// A question that arrived during the last reply would otherwise wait for a person.
    fn went_idle<'a>(&'a self, session: &'a Arc<OpenSession>) -> BoxFuture<'a, ()> {
        Box::pin(self.waker.wake_if_asked(session))
    }

    fn removing<'a>(&'a self, removal: Removal<'a>) -> BoxFuture<'a, Result<Option<FollowUp>>> {
        let postbox = self.postbox(removal.project);
        let id = removal.session_id.to_owned();
        let owed = self.waker.owed.clone();
        Box::pin(blocking(move || {
            postbox.erase_statuses_of(&id)?;
            owed.remove(&id)?;
            Ok(None)
        }))
    }
}

fn waits_for_user(why: &str) -> String {
    format!("gets it only when the user next prompts it, because {why}; the user has been told")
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
        let message = format!("the message is longer than {} KiB", MAX_BODY_BYTES >> 10);
        return Err(Error::invalid(message).hint("put the text in a file, and send its path"));
    }
    if let Some(key) = &draft.idempotency_key
        && key.len() > MAX_KEY_BYTES
    {
        return Err(Error::invalid(format!(
            "`idempotencyKey` is longer than {MAX_KEY_BYTES} bytes"
        )));
    }
    Ok(())
}
