//! Starts a turn for an idle agent that has been asked something, or tells the person why none
//! starts.

use std::sync::{Arc, Mutex};

use wstack_api::{DEFAULT_MODE, ModeStore, blocking, lock};
use wstack_protocol::methods::{StartTurn, TurnOptions};
use wstack_protocol::{Error, ErrorKind, EventKind, Mail, Result, USER};

use super::delivery::short;
use super::{MailConfig, Postboxes, Screen, Sender};
use crate::base::config::ConfigLoader;
use crate::base::storage::ModeFile;
use crate::features::news::News;
use crate::features::roster::AgentState;
use crate::sessions::{Initiator, OpenSession, SessionRegistry, Settings, rights};

/// How long a woken turn waits for an approval, since nobody may be looking at it.
const APPROVAL_TIMEOUT_MS: u64 = 30 * 60 * 1000;

/// Wakes idle sessions.
pub(super) struct Waker {
    pub registry: Arc<SessionRegistry>,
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
            if error.kind != ErrorKind::Conflict {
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
        let sender = sender_id.and_then(|id| self.registry.in_memory(id));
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
