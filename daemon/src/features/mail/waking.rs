//! Starting a turn for an idle agent that has been asked something, or telling the person why none
//! starts.

use std::sync::Arc;

use wstack_api::{BoxFuture, DEFAULT_MODE, ModeStore, blocking, lock};
use wstack_protocol::methods::StartTurn;
use wstack_protocol::{Error, ErrorKind, EventKind, Mail, Result, USER};

use super::Screen;
use super::delivery::short;
use crate::daemon::Daemon;
use crate::features::roster;
use crate::sessions::rights;
use crate::sessions::{Live, Starter};

/// Nobody may be looking at a turn that mail started.
const APPROVAL_TIMEOUT_MS: u64 = 30 * 60 * 1000;

/// Wakes a session whose turn has just ended, if a question or a task came too late for that turn.
pub async fn wake_if_asked(daemon: &Daemon, live: &Arc<Live>) {
    // A woken turn that could not read its mail would otherwise be woken for ever.
    let is_stuck = *lock(&live.woken_at) == Some(live.agent.mail_cursor());
    if roster::state(&live.agent.summary()) != "idle" || is_stuck {
        return;
    }
    if let Err(error) = wake(daemon, live).await {
        tracing::debug!(session = live.agent.id(), "not woken: {}", error.message);
    }
}

/// Starts a turn with the last one's rights, if a request waits whose sender has those rights too.
///
/// Returns the messages that had to be held back. The error is a conflict if there is nothing to
/// wake it for.
pub(super) fn wake<'a>(
    daemon: &'a Daemon,
    live: &'a Arc<Live>,
) -> BoxFuture<'a, Result<Vec<Held>>> {
    Box::pin(async move {
        let postbox = daemon.postbox(&live.project);
        let address = live.agent.summary().address();
        let cursor = live.agent.mail_cursor();
        let mut waiting = blocking(move || postbox.requests(&address, cursor)).await?;
        waiting.retain(|mail| mail.kind.wakes());
        if waiting.is_empty() {
            return Err(Error::conflict("it has the message already"));
        }
        let screen = screen_if_woken(daemon, live).await?;
        let mut held = Vec::new();
        let mut callers = Vec::new();
        for mail in waiting {
            match screen.holds(&mail) {
                Some(why) => {
                    tell_person(daemon, live, &mail, why).await;
                    held.push(Held { seq: mail.seq, why });
                }
                None => callers.push(mail),
            }
        }
        let Some(first) = callers.first() else {
            return Ok(held);
        };
        let from_agent = callers.iter().all(|mail| mail.from != USER);
        *lock(&live.woken_at) = Some(cursor);
        if let Err(error) = start_turn(daemon, live, &first.from, from_agent).await {
            if error.kind != ErrorKind::Conflict {
                tell_person(daemon, live, first, &error.message).await;
            }
            return Err(error);
        }
        Ok(held)
    })
}

/// A message that waits for the person.
pub(super) struct Held {
    pub seq: u64,
    pub why: &'static str,
}

async fn screen_if_woken(daemon: &Daemon, live: &Live) -> Result<Screen> {
    let options = live.settings.lock().await.options_for_waking();
    let config = daemon.configs.load(&live.project)?.config;
    let mode = daemon
        .modes
        .find(live.agent.summary().mode.as_deref().unwrap_or(DEFAULT_MODE))?;
    let is_read_only = mode.is_some_and(|mode| mode.read_only);
    Ok(Screen::for_woken_turn(rights::of(
        &options,
        is_read_only,
        options.sandbox.unwrap_or(config.sandbox),
    )))
}

async fn start_turn(
    daemon: &Daemon,
    live: &Arc<Live>,
    caller: &str,
    from_agent: bool,
) -> Result<()> {
    let settings = live.settings.lock().await.clone();
    let limit = daemon
        .configs
        .load(&live.project)?
        .config
        .section::<super::MailConfig>()
        .max_wakes;
    if from_agent && settings.wakes >= limit {
        return Err(Error::limit(format!(
            "agents have woken it {limit} times in a row, which is `mail.maxWakes`"
        )));
    }
    let mut options = settings.options_for_waking();
    options
        .approval_timeout_ms
        .get_or_insert(APPROVAL_TIMEOUT_MS);
    let prompt = format!(
        "[You were woken by mail from {caller}. Deal with it, and answer with `mail_send`.]"
    );
    let turn = StartTurn {
        prompt,
        options,
        ..StartTurn::default()
    };
    live.start_turn_for(daemon, turn, Starter::Mail { from_agent })
        .await
        .map(drop)
}

/// Tells the person, once for each message, that it waits for them.
///
/// They may be watching either agent or neither, so it goes to both sessions, their inbox and their
/// next command.
pub(super) async fn tell_person(daemon: &Daemon, reader: &Live, mail: &Mail, why: &str) {
    if let Err(error) = try_to_tell(daemon, reader, mail, why).await {
        tracing::warn!("could not say that mail waits: {}", error.message);
    }
}

async fn try_to_tell(daemon: &Daemon, reader: &Live, mail: &Mail, why: &str) -> Result<()> {
    let address = reader.agent.summary().address();
    let text = format!(
        "mail from {} to {address} waits for you, because {why}; `wstack mail show {}` shows it, and the agent gets \
         it with your next prompt (`wstack run --session {}`)",
        mail.from,
        short(&mail.id),
        reader.agent.id(),
    );
    let mut note = Mail::default();
    note.from = "plugin:mail".into();
    note.to = USER.into();
    note.recipients = vec![USER.into()];
    note.subject = format!("Mail to {address} waits for you");
    note.body.clone_from(&text);
    note.reply_to = Some(mail.id.clone());
    let key = format!("{}/{address}", mail.seq);
    let postbox = daemon.postbox(&reader.project);
    if !blocking(move || postbox.post_unless_sent(note, key)).await? {
        return Ok(());
    }
    if let Some(daemon) = daemon.me.upgrade() {
        let news = text.clone();
        blocking(move || {
            daemon
                .jobs
                .news
                .replace(&format!("mail to {address}"), news);
            Ok(())
        })
        .await?;
    }
    let sender = mail
        .sender_session_id
        .as_ref()
        .and_then(|id| daemon.sessions.in_memory(id));
    for session in [Some(reader), sender.as_deref()].into_iter().flatten() {
        session.agent.note([EventKind::warning(&text)]).await?;
    }
    Ok(())
}
