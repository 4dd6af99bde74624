//! Starts a turn for an idle agent that has been asked something, or tells the person why none
//! starts.

use std::sync::{Arc, Mutex};

use wstack_api::{DEFAULT_MODE, ModeStore, blocking, lock};
use wstack_protocol::methods::{StartTurn, TurnOptions};
use wstack_protocol::{Error, ErrorKind, EventKind, Mail, Outcome, Result, Status, USER};

use super::delivery::short;
use super::owed::{Owed, OwedWakes};
use super::{MailConfig, Postboxes, Screen, Sender};
use crate::base::config::ConfigLoader;
use crate::base::project::Projects;
use crate::base::storage::ModeFile;
use crate::features::news::News;
use crate::features::roster::AgentState;
use crate::sessions::{Initiator, OpenSession, Sessions, Settings, rights};

/// How long a woken turn waits for an approval, since nobody may be looking at it.
const APPROVAL_TIMEOUT_MS: u64 = 30 * 60 * 1000;
/// How many turns are started for mail that none of them gets to read before its daemon ends.
const MAX_ATTEMPTS: u32 = 3;

/// Wakes idle sessions.
pub(super) struct Waker {
    pub sessions: Arc<Sessions>,
    pub projects: Arc<Projects>,
    pub owed: Arc<OwedWakes>,
    pub postboxes: Arc<Postboxes>,
    pub configs: Arc<ConfigLoader>,
    pub modes: Arc<ModeFile>,
    pub news: Arc<News>,
}

/// A message that waits for the person.
pub(super) struct Held {
    pub seq: u64,
    pub why: &'static str,
}

/// A session's mail cursor when mail last started a turn in it.
#[derive(Default)]
struct WokenAt(Mutex<Option<u64>>);

impl Waker {
    /// Wakes the sessions that an earlier daemon did not get to wake. One that cannot be woken may
    /// lack only its key, and so is tried again whenever a key arrives.
    pub async fn catch_up(&self) -> Result<()> {
        let secrets = self.sessions.secrets();
        secrets.settled().await;
        let mut new_keys = secrets.changes();
        let owed = self.owed.clone();
        let mut left = blocking(move || Ok(owed.all())).await?;
        loop {
            let mut settled = Vec::new();
            for (id, entry) in std::mem::take(&mut left) {
                match self.catch_up_with(&id, entry).await {
                    Ok(true) => {}
                    Ok(false) => settled.push(id),
                    Err(error) => match error.kind {
                        ErrorKind::Conflict => {}
                        ErrorKind::NotFound | ErrorKind::Limit => settled.push(id),
                        _ => {
                            tracing::debug!(session = id, "not woken: {}", error.message);
                            left.insert(id, entry);
                        }
                    },
                }
            }
            let owed = self.owed.clone();
            blocking(move || owed.settle(&settled)).await?;
            if left.is_empty() || new_keys.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    /// Wakes one session if a request waits for it. Returns whether one may still do so later.
    async fn catch_up_with(&self, session_id: &str, owed: Owed) -> Result<bool> {
        let summary = self.sessions.registry().find(session_id, None)?;
        let project = self.projects.at(summary.project.clone());
        let postbox = self.postboxes.of(&project);
        let address = summary.address();
        let unread = blocking(move || postbox.requests(&address, 0)).await?;
        if !unread.iter().any(|mail| mail.kind.wakes()) {
            return Ok(false);
        }
        let was_cut_short = summary.status == Status::Interrupted;
        let is_idle = AgentState::of(&summary) == AgentState::Idle;
        let has_ended = was_cut_short && summary.outcome == Some(Outcome::Interrupted);
        if !is_idle && !has_ended {
            // Its turn may go on, and then end without having read the request.
            return Ok(was_cut_short || summary.status.is_active());
        }

        let session = self.sessions.open(session_id).await?;
        if !session.agent.open_turns().is_empty() {
            return Ok(true);
        }
        // A wake whose turn was stopped before it read its mail has not happened yet.
        let read_nothing = owed.woken_at == Some(session.agent.mail_cursor());
        if is_idle || read_nothing && owed.attempts < MAX_ATTEMPTS {
            self.wake(&session).await?;
        }
        Ok(session.has_turns())
    }

    /// Wakes a session whose turn has just ended, if a request came too late for that turn.
    pub async fn wake_if_asked(&self, session: &Arc<OpenSession>) {
        // A woken turn that could not read its mail would otherwise be woken for ever.
        let woken_at = *lock(&session.attached::<WokenAt>().0);
        let is_stuck = woken_at == Some(session.agent.mail_cursor());
        if is_stuck || AgentState::of(&session.agent.summary()) != AgentState::Idle {
            return;
        }
        if let Err(error) = self.wake(session).await {
            tracing::debug!(session = session.id(), "not woken: {}", error.message);
        }
    }

    /// Starts a turn with the last one's rights, if a request waits whose sender has those too.
    ///
    /// Returns the messages that had to be held back. The error is a conflict if there is nothing
    /// to wake the session for.
    pub async fn wake(&self, session: &Arc<OpenSession>) -> Result<Vec<Held>> {
        let postbox = self.postboxes.of(&session.project);
        let address = session.agent.summary().address();
        let cursor = session.agent.mail_cursor();
        let mut waiting = blocking(move || postbox.requests(&address, cursor)).await?;
        waiting.retain(|mail| mail.kind.wakes());
        if waiting.is_empty() {
            return Err(Error::conflict("it has the message already"));
        }

        let screen = self.screen_if_woken(session).await?;
        let mut held = Vec::new();
        let mut passed = Vec::new();
        for mail in waiting {
            if let Some(why) = screen.holds(&mail) {
                self.tell_person(session, &mail, why).await;
                held.push(Held { seq: mail.seq, why });
            } else {
                passed.push(mail);
            }
        }
        let Some(first) = passed.first() else {
            return Ok(held);
        };

        let from_agent = passed.iter().all(|mail| mail.from != USER);
        *lock(&session.attached::<WokenAt>().0) = Some(cursor);
        if let Err(error) = self.start_turn(session, &first.from, from_agent).await {
            // A daemon that is stopping leaves the wake to the next.
            let is_put_off = self.sessions.admission().is_closed().await;
            if error.kind != ErrorKind::Conflict && !is_put_off {
                self.tell_person(session, first, &error.message).await;
            }
            return Err(error);
        }
        Ok(held)
    }

    async fn screen_if_woken(&self, session: &OpenSession) -> Result<Screen> {
        let settings = session.settings().await;
        let config = self.configs.load(&session.project)?.config;
        let mode_id = session.agent.summary().mode;
        let mode = self
            .modes
            .find(mode_id.as_deref().unwrap_or(DEFAULT_MODE))?;
        let is_read_only = mode.is_some_and(|mode| mode.read_only);
        let options = settings.complete(&options_for_waking(&settings), &config);
        let rights = rights::of(&options, is_read_only);
        Ok(Screen::for_woken_turn(rights))
    }

    async fn start_turn(
        &self,
        session: &Arc<OpenSession>,
        caller: &str,
        from_agent: bool,
    ) -> Result<()> {
        let settings = session.settings().await;
        let config = self.configs.load(&session.project)?.config;
        let limit = config.section::<MailConfig>().max_wakes;
        if from_agent && settings.wakes >= limit {
            return Err(Error::limit(format!(
                "agents have woken it {limit} times in a row, which is `mail.maxWakes`"
            )));
        }
        let owed = self.owed.clone();
        let session_id = session.id().to_owned();
        let cursor = session.agent.mail_cursor();
        blocking(move || owed.count_attempt(&session_id, cursor)).await?;
        let turn = StartTurn {
            prompt: format!(
                "[You were woken by mail from {caller}. Deal with it, and answer with `mail_send`.]"
            ),
            options: options_for_waking(&settings),
            ..StartTurn::default()
        };
        let initiator = Initiator::Mail { from_agent };
        session.start_turn(turn, initiator).await?;
        Ok(())
    }

    /// Tells the person, once for each message, that it waits for them.
    ///
    /// They may be watching either agent or neither, so it goes to both sessions, their inbox and
    /// their next command.
    pub async fn tell_person(&self, reader: &OpenSession, mail: &Mail, why: &str) {
        if let Err(error) = self.try_to_tell(reader, mail, why).await {
            tracing::warn!("could not say that mail waits: {}", error.message);
        }
    }

    async fn try_to_tell(&self, reader: &OpenSession, mail: &Mail, why: &str) -> Result<()> {
        let address = reader.agent.summary().address();
        let text = format!(
            "mail from {} to {address} waits for you, because {why}; `wstack mail show {}` shows \
             it, and the agent gets it with your next prompt (`wstack run --session {}`)",
            mail.from,
            short(&mail.id),
            reader.id(),
        );
        let mut note = Mail::default();
        Sender::user().through_plugin("mail").sign(&mut note);
        note.to = USER.into();
        note.recipients = vec![USER.into()];
        note.subject = format!("Mail to {address} waits for you");
        note.body.clone_from(&text);
        note.reply_to = Some(mail.id.clone());

        let key = format!("{}/{address}", mail.seq);
        let postbox = self.postboxes.of(&reader.project);
        let news = self.news.clone();
        let item = text.clone();
        let is_new = blocking(move || {
            let is_new = postbox.post_unless_sent(note, key)?;
            if is_new {
                news.replace(&format!("mail to {address}"), item);
            }
            Ok(is_new)
        });
        if !is_new.await? {
            return Ok(());
        }

        let sender_id = mail.sender_session_id.as_ref();
        let sender = sender_id.and_then(|id| self.sessions.registry().in_memory(id));
        reader.agent.note([EventKind::warning(&text)]).await?;
        if let Some(sender) = sender {
            sender.agent.note([EventKind::warning(&text)]).await?;
        }
        Ok(())
    }
}

/// Returns the last turn's approvals, for a turn that mail starts. Its terms are the session's,
/// like any turn's.
fn options_for_waking(settings: &Settings) -> TurnOptions {
    let last = &settings.last_turn;
    TurnOptions {
        yolo: last.yolo,
        // A turn that an earlier version stored settled `yolo` alone, and had no `auto`.
        auto: last.auto.or(last.yolo.map(|_| false)),
        accept_edits: last.accept_edits,
        allow: last.allow.clone(),
        no_prompts: last.no_prompts,
        approval_timeout_ms: last.approval_timeout_ms.or(Some(APPROVAL_TIMEOUT_MS)),
        // A slash command may have put the session in the sandbox since.
        sandbox: settings.sandbox.then_some(true).or(last.sandbox),
        umask: last.umask,
        unattended: true,
        ..TurnOptions::default()
    }
}
