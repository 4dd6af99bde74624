//! Subscriptions. A subscriber that falls behind catches up from what is stored, and holds up
//! nothing.

use std::sync::Arc;

use jsonrpsee::core::SubscriptionResult;
use jsonrpsee::{PendingSubscriptionSink, SubscriptionSink};
use serde::Serialize;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::CancellationToken;
use wstack_api::blocking;
use wstack_core::EditorSeat;
use wstack_protocol::methods::{
    DaemonEvent, SubscribeToDaemon, SubscribeToMail, SubscribeToSession,
};
use wstack_protocol::{Error, ErrorKind, Event, EventKind, Result, Timestamp};

use super::Table;
use crate::daemon::Daemon;
use crate::features::mail::Postbox;
use crate::sessions::{OpenSession, SessionRegistry};

const MAIL_PAGE: usize = 100;

pub(super) fn register(table: &mut Table) {
    // An editor is asked for unsaved text and shown whole files, so only a person's may be one.
    table.guarded_subscription(session, |params| params.editor);
    table.subscription(daemon).subscription(mail);
}

/// Sends a session's events. An error is sent as the subscription's last notification.
async fn session(
    daemon: Arc<Daemon>,
    params: SubscribeToSession,
    pending: PendingSubscriptionSink,
) -> SubscriptionResult {
    let session = match open_at_cursor(&daemon, &params).await {
        Ok(session) => session,
        Err(error) => {
            pending.reject(error).await;
            return Ok(());
        }
    };
    let _following = session.agent.follow();
    let _attending = params.attended.then(|| session.agent.attend());
    let editor = params.editor.then(|| session.agent.seat_editor());
    let Ok(sink) = pending.accept().await else {
        return Ok(());
    };
    let mut follower = Follower {
        session: &session,
        sink: &sink,
        editor,
        seq: params.after_seq,
        reply_bytes: 0,
    };
    tokio::select! {
        outcome = follower.follow(&daemon.stopped) => {
            if let Err(error) = outcome {
                tracing::debug!("{}", error.message);
            }
        }
        () = sink.closed() => {}
        () = session.removed.cancelled() => return Err("the session was removed".into()),
    }
    Ok(())
}

async fn open_at_cursor(daemon: &Daemon, params: &SubscribeToSession) -> Result<Arc<OpenSession>> {
    let session = daemon.sessions.open(&params.session_id).await?;
    let seq = params.after_seq;
    if !session.has_event(seq) {
        let message = format!("the cursor {seq} is stale: the journal no longer has that event");
        let error = Error::new(ErrorKind::StaleCursor, message);
        return Err(error.hint("start again without `afterSeq`"));
    }
    Ok(session)
}

/// One subscriber's place in a session.
struct Follower<'a> {
    session: &'a OpenSession,
    sink: &'a SubscriptionSink,
    editor: Option<EditorSeat>,
    /// The last journalled event that was sent.
    seq: u64,
    /// How much of the current reply's text was sent.
    reply_bytes: usize,
}

impl Follower<'_> {
    async fn follow(&mut self, stopped: &CancellationToken) -> Result<()> {
        loop {
            let mut feed = self.session.agent.feed();
            self.catch_up(feed.stored_seq, &feed.reply_so_far).await?;
            loop {
                tokio::select! {
                    // A call's plan must come before the request for its approval.
                    biased;
                    Some(kind) = async { self.editor.as_mut()?.next().await } => {
                        self.send_unjournalled(kind).await?;
                    }
                    received = feed.events.recv() => match received {
                        Ok(event) => self.send(&event).await?,
                        Err(RecvError::Lagged(_)) => break,
                        Err(RecvError::Closed) => return Ok(()),
                    },
                    () = stopped.cancelled() => return Ok(()),
                }
            }
        }
    }

    /// Sends the stored events that the subscriber lacks, and then the missing part of the reply.
    async fn catch_up(&mut self, stored_seq: u64, reply_so_far: &str) -> Result<()> {
        while self.seq < stored_seq {
            for event in self.session.events_after(self.seq, stored_seq).await? {
                self.send(&event).await?;
            }
        }
        let offset = self.reply_bytes;
        let missed = reply_so_far.get(offset..).unwrap_or_default();
        if !missed.is_empty() {
            let text = missed.into();
            self.send_unjournalled(EventKind::TextDelta { text, offset })
                .await?;
        }
        Ok(())
    }

    async fn send_unjournalled(&mut self, kind: EventKind) -> Result<()> {
        let event = Event {
            kind,
            session_id: self.session.id().into(),
            seq: None,
            at: Timestamp::now(),
        };
        self.send(&event).await
    }

    async fn send(&mut self, event: &Event) -> Result<()> {
        self.seq = event.seq.unwrap_or(self.seq);
        match &event.kind {
            EventKind::TextDelta { text, offset } => self.reply_bytes = offset + text.len(),
            kind if kind.ends_reply() => self.reply_bytes = 0,
            _ => {}
        }
        notify(self.sink, event).await
    }
}

/// Sends the active sessions' states, and then every session's changes.
async fn daemon(daemon: Arc<Daemon>, _: SubscribeToDaemon, pending: PendingSubscriptionSink) {
    let changes = daemon.registry.subscribe();
    let Ok(sink) = pending.accept().await else {
        return;
    };
    tokio::select! {
        _ = report_states(&daemon.registry, changes, &sink) => {}
        () = sink.closed() => {}
        () = daemon.stopped.cancelled() => {}
    }
}

async fn report_states(
    registry: &SessionRegistry,
    mut changes: Receiver<DaemonEvent>,
    sink: &SubscriptionSink,
) -> Result<()> {
    let since = Timestamp::now();
    let loaded = registry.loaded().into_iter();
    let mut unreported: Vec<_> = loaded.map(|session| session.agent.summary()).collect();
    loop {
        for summary in unreported {
            if summary.status.is_active() || summary.updated_at >= since {
                let state = DaemonEvent::SessionState {
                    session_id: summary.id.clone(),
                    session: summary.into(),
                };
                notify(sink, &state).await?;
            }
        }
        while let Ok(change) = changes.recv().await {
            notify(sink, &change).await?;
        }
        // The subscriber fell behind, and gets every session that has changed since it came.
        changes = changes.resubscribe();
        unreported = registry.list(None, usize::MAX)?;
    }
}

/// Sends a project's messages, from the cursor on or else from now on.
async fn mail(daemon: Arc<Daemon>, params: SubscribeToMail, pending: PendingSubscriptionSink) {
    let opening = async {
        let postbox = daemon.mail.postbox(&*daemon.projects.of(&params.cwd)?);
        blocking(move || Ok((postbox.latest_seq()?, postbox))).await
    };
    let (latest, postbox) = match opening.await {
        Ok(opened) => opened,
        Err(error) => return pending.reject(error).await,
    };
    let Ok(sink) = pending.accept().await else {
        return;
    };
    tokio::select! {
        _ = forward_mail(&postbox, params.after_seq.unwrap_or(latest), &sink) => {}
        () = sink.closed() => {}
        () = daemon.stopped.cancelled() => {}
    }
}

async fn forward_mail(postbox: &Arc<Postbox>, mut seq: u64, sink: &SubscriptionSink) -> Result<()> {
    let mut latest = postbox.latest.subscribe();
    while latest.wait_for(|latest| *latest > Some(seq)).await.is_ok() {
        let postbox = postbox.clone();
        let page = blocking(move || postbox.after(seq, MAIL_PAGE)).await?;
        if page.is_empty() {
            break;
        }
        for mail in page {
            notify(sink, &mail).await?;
            seq = mail.seq;
        }
    }
    Ok(())
}

pub(super) async fn notify(sink: &SubscriptionSink, item: &impl Serialize) -> Result<()> {
    let json = serde_json::value::to_raw_value(item).map_err(Error::failed)?;
    sink.send(json)
        .await
        .map_err(|_| Error::cancelled("the subscriber has gone"))
}
