use std::sync::{Arc, Mutex};

use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use wstack_api::lock;
use wstack_core::SessionStore;
use wstack_protocol::methods::DaemonEvent;
use wstack_protocol::{Event, EventKind, Result, SessionSummary, Status};

use crate::base::storage::{Index, Journal};

/// Writes a session's journal, and tells the index and the daemon's subscribers when its state
/// changes.
pub struct JournalStore {
    pub journal: Arc<Journal>,
    pub index: Arc<Index>,
    pub changes: broadcast::Sender<DaemonEvent>,
    pub reported: Mutex<Option<Status>>,
    /// Fires when the session is removed. A late event must not bring it back into the index.
    pub removed: CancellationToken,
}

impl SessionStore for JournalStore {
    fn append(&self, events: &[Arc<Event>], summary: &SessionSummary) -> Result<()> {
        let bytes = self.journal.append(events.iter().map(|event| &**event))?;
        if self.removed.is_cancelled() {
            return Ok(());
        }
        let turn_ended = events.iter().any(|it| {
            matches!(
                it.kind,
                EventKind::TurnCompleted(_) | EventKind::TurnSuspended { .. }
            )
        });
        let changed =
            lock(&self.reported).replace(summary.status) != Some(summary.status) || turn_ended;
        if changed || !summary.status.is_active() {
            self.index.put(summary, bytes);
        }
        if changed {
            _ = self.changes.send(DaemonEvent::SessionState {
                session_id: summary.id.clone(),
                session: summary.clone().into(),
            });
        }
        Ok(())
    }
}
