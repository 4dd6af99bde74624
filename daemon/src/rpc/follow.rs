//! Subscriptions. A subscriber that falls behind catches up from the journal, and holds up nothing.

use std::sync::Arc;

use jsonrpsee::core::SubscriptionResult;
use jsonrpsee::{PendingSubscriptionSink, SubscriptionSink};
use serde::Serialize;
use tokio::sync::broadcast::error::RecvError;
use wstack_core::EditorSeat;
use wstack_protocol::methods::{DaemonEvent, SubscribeToDaemon, SubscribeToSession};
use wstack_protocol::{Error, ErrorKind, Event, EventKind, Result, Timestamp};

use crate::daemon::Daemon;
use crate::sessions::Live;

/// An error is sent as the subscription's last notification.
pub async fn session(
    daemon: Arc<Daemon>,
    params: SubscribeToSession,
    pending: PendingSubscriptionSink,
) -> SubscriptionResult {
    let live = daemon.session(&params.session_id).await;
    let live = match live.and_then(|live| check_cursor(&live, params.after_seq).map(|()| live)) {
        Ok(live) => live,
        Err(error) => {
            pending.reject(error).await;
            return Ok(());
        }
    };
    let _following = live.agent.follow();
    let _attending = params.attended.then(|| live.agent.attend());
    let editor = params.editor.then(|| live.agent.seat_editor());
    let Ok(sink) = pending.accept().await else {
        return Ok(());
    };
    let mut follower = Follower {
        sink: &sink,
        editor,
        seq: params.after_seq,
        reply_bytes: 0,
    };
    tokio::select! {
        outcome = follower.follow(&live, &daemon) => outcome.unwrap_or_else(|error| tracing::debug!("{}", error.message)),
        () = sink.closed() => {}
        () = live.removed.cancelled() => return Err("the session was removed".into()),
    }
    Ok(())
}

fn check_cursor(live: &Live, seq: u64) -> Result<()> {
    if seq <= live.agent.summary().last_seq && !live.journal.was_reused(seq) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::StaleCursor,
        format!("the cursor {seq} is stale: the journal no longer has that event"),
    )
    .hint("start again without `afterSeq`"))
}

struct Follower<'a> {
    sink: &'a SubscriptionSink,
    editor: Option<EditorSeat>,
    /// The last journalled event that was sent.
    seq: u64,
    /// How much of the current reply's text was sent.
    reply_bytes: usize,
}

impl Follower<'_> {
    async fn follow(&mut self, live: &Live, daemon: &Daemon) -> Result<()> {
        loop {
            let mut feed = live.agent.feed();
            while self.seq < feed.stored_seq {
                for event in live.events_after(self.seq, feed.stored_seq).await? {
                    self.send(&event).await?;
                }
            }
            if let Some(missed) = feed
                .reply_so_far
                .get(self.reply_bytes..)
                .filter(|text| !text.is_empty())
            {
                let kind = EventKind::TextDelta {
                    text: missed.into(),
                    offset: self.reply_bytes,
                };
                self.send(&unjournalled(kind, live)).await?;
            }
            loop {
                tokio::select! {
                    // So that a call's plan comes before the request for its approval.
                    biased;
                    Some(kind) = async { self.editor.as_mut()?.next().await } => {
                        self.send(&unjournalled(kind, live)).await?;
                    }
                    received = feed.events.recv() => match received {
                        Ok(event) => self.send(&event).await?,
                        Err(RecvError::Lagged(_)) => break,
                        Err(RecvError::Closed) => return Ok(()),
                    },
                    () = daemon.stopped.cancelled() => return Ok(()),
                }
            }
        }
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

fn unjournalled(kind: EventKind, live: &Live) -> Event {
    Event {
        kind,
        session_id: live.agent.id().into(),
        seq: None,
        at: Timestamp::now(),
    }
}

pub async fn daemon(daemon: Arc<Daemon>, _: SubscribeToDaemon, pending: PendingSubscriptionSink) {
    let mut changes = daemon.sessions.changes.subscribe();
    let Ok(sink) = pending.accept().await else {
        return;
    };
    let reporting = async {
        let since = Timestamp::now();
        let mut catch_up: Vec<_> = daemon
            .sessions
            .loaded()
            .iter()
            .map(|live| live.agent.summary())
            .collect();
        loop {
            for summary in catch_up
                .into_iter()
                .filter(|it| it.status.is_active() || it.updated_at >= since)
            {
                notify(
                    &sink,
                    &DaemonEvent::SessionState {
                        session_id: summary.id.clone(),
                        session: summary.into(),
                    },
                )
                .await?;
            }
            while let Ok(change) = changes.recv().await {
                notify(&sink, &change).await?;
            }
            // It fell behind: report every session that has changed since it subscribed.
            changes = changes.resubscribe();
            catch_up = daemon.sessions.list(None, usize::MAX)?;
        }
    };
    tokio::select! {
        Result::<()>::Err(_) = reporting => {}
        () = sink.closed() => {}
        () = daemon.stopped.cancelled() => {}
    }
}

async fn notify(sink: &SubscriptionSink, item: &impl Serialize) -> Result<()> {
    let json = serde_json::value::to_raw_value(item).map_err(Error::failed)?;
    sink.send(json)
        .await
        .map_err(|_| Error::cancelled("the subscriber has gone"))
}
