//! A session's folder: creating it, loading it, writing to its journal and erasing it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use wstack_api::{Store, blocking, lock};
use wstack_core::process::Processes;
use wstack_core::{Backoff, PathLocks, Resources, Session, SessionStore};
use wstack_protocol::methods::DaemonEvent;
use wstack_protocol::{
    Counters, Error, Event, EventKind, Result, SessionHeader, SessionSummary, Status,
};

use super::{SessionRegistry, Settings};
use crate::base::children::Children;
use crate::base::project::Project;
use crate::base::storage::{self, Index, Journal, PluginFiles};

/// What the agents of all sessions share.
#[derive(Clone)]
pub struct SharedResources {
    /// The record of the processes that they start.
    pub children: Arc<Children>,
    /// The counts that `daemon status` shows.
    pub counters: Arc<Mutex<Counters>>,
    /// The locks on the files that they write.
    pub locks: Arc<PathLocks>,
    /// What they know of providers' rate limits.
    pub backoff: Arc<Backoff>,
}

/// Turns a session's folder into an agent that writes to it.
#[derive(Clone)]
pub struct SessionStorage {
    index: Arc<Index>,
    changes: broadcast::Sender<DaemonEvent>,
    shared: SharedResources,
}

/// A session as it comes from its folder.
pub struct StoredSession {
    /// The conversation, folded from the journal.
    pub agent: Arc<Session>,
    /// The journal that `agent` writes to.
    pub journal: Arc<Journal>,
    /// What its last turn left for the next.
    pub settings: Settings,
    /// The token to cancel when the session is removed.
    pub removed: CancellationToken,
    /// The notice of a repair that no prompt has followed yet.
    pub untold_repair: Option<String>,
}

/// Returns the folder of a session, given its checkout's state folder.
pub fn directory_in(state: &Path, id: &str) -> PathBuf {
    state.join("sessions").join(id)
}

/// Returns whether the session has a journal with anything in it.
pub fn exists(project: &Project, id: &str) -> bool {
    let journal = Journal::path_in(&directory_in(&project.state, id));
    journal.metadata().is_ok_and(|file| file.len() > 0)
}

/// Deletes a session's folder, if it is there. May block.
pub fn erase(directory: &Path) -> Result<()> {
    let removed = wstack_sandbox::Site::remove(&crate::base::sandbox::folder_in(directory));
    match removed.and_then(|()| std::fs::remove_dir_all(directory)) {
        Err(cause) if directory.exists() => {
            let action = format!("remove `{}`", directory.display());
            Err(Error::io(action, cause))
        }
        _ => Ok(()),
    }
}

impl SessionStorage {
    /// Creates a storage whose sessions report their changes to `registry`.
    pub fn new(registry: &SessionRegistry, shared: SharedResources) -> Self {
        Self {
            index: registry.index.clone(),
            changes: registry.changes.clone(),
            shared,
        }
    }

    /// Stores a new session. The header's format and places are filled in here.
    pub async fn create(
        &self,
        id: &str,
        project: &Project,
        header: SessionHeader,
        settings: Settings,
    ) -> Result<StoredSession> {
        let directory = directory_in(&project.state, id);
        let to_save = settings.clone();
        let (journal, _) = blocking(move || {
            to_save.save(&directory)?;
            Journal::open(&directory)
        })
        .await?;
        let header = SessionHeader {
            format: storage::FORMAT,
            project: project.root.clone(),
            main_checkout: (project.main != project.root).then(|| project.main.clone()),
            ..header
        };
        let journal = Arc::new(journal);
        let removed = CancellationToken::new();
        let resources = self.resources(id, project, &journal, &removed);
        Ok(StoredSession {
            agent: Session::create(id.into(), header, resources).await?,
            journal,
            settings,
            removed,
            untold_repair: None,
        })
    }

    /// Reads a session and folds its events, on a thread that may block, since a long journal takes
    /// a while.
    pub async fn load(&self, id: &str, project: &Arc<Project>) -> Result<StoredSession> {
        let storage = self.clone();
        let id = id.to_owned();
        let project = project.clone();
        blocking(move || {
            let directory = directory_in(&project.state, &id);
            let (journal, events) = Journal::open(&directory)?;
            let settings = Settings::load(&directory)?;
            let journal = Arc::new(journal);
            let removed = CancellationToken::new();
            let resources = storage.resources(&id, &project, &journal, &removed);
            let is_untold = was_repaired_since_last_prompt(&events);
            Ok(StoredSession {
                agent: Session::open(id, &events, resources),
                settings: settings.unwrap_or_else(|| Settings::working_in(&project.root)),
                untold_repair: is_untold.then(|| journal.repair_notice()).flatten(),
                journal,
                removed,
            })
        })
        .await
    }

    fn resources(
        &self,
        id: &str,
        project: &Project,
        journal: &Arc<Journal>,
        removed: &CancellationToken,
    ) -> Resources {
        let plugin_files = PluginFiles::new(&directory_in(&project.state, id));
        let mut resources = Resources::new(project.scope.clone());
        resources.journal = Arc::new(JournalStore {
            journal: journal.clone(),
            index: self.index.clone(),
            changes: self.changes.clone(),
            reported: Mutex::default(),
            removed: removed.clone(),
        });
        resources.plugin_store = Store::new(Arc::new(plugin_files));
        resources.processes = Processes::watched_by(self.shared.children.clone());
        resources.counters = self.shared.counters.clone();
        resources.locks = self.shared.locks.clone();
        resources.backoff = self.shared.backoff.clone();
        resources
    }
}

fn was_repaired_since_last_prompt(events: &[Event]) -> bool {
    let newest_first = events.iter().rev().map(|event| &event.kind);
    newest_first
        .take_while(|kind| !matches!(kind, EventKind::TurnQueued { .. }))
        .any(|kind| matches!(kind, EventKind::JournalRepaired { .. }))
}

/// Writes a session's journal, and tells the index and the daemon's subscribers when its state
/// changes.
struct JournalStore {
    journal: Arc<Journal>,
    index: Arc<Index>,
    changes: broadcast::Sender<DaemonEvent>,
    reported: Mutex<Option<Status>>,
    /// Fires when the session is removed. A late event must not bring it back into the index.
    removed: CancellationToken,
}

impl SessionStore for JournalStore {
    fn append(&self, events: &[Arc<Event>], summary: &SessionSummary) -> Result<()> {
        let bytes = self.journal.append(events.iter().map(|event| &**event))?;
        if self.removed.is_cancelled() {
            return Ok(());
        }
        let turn_changed = events.iter().any(|event| {
            matches!(
                event.kind,
                EventKind::TurnCompleted(_)
                    | EventKind::TurnSuspended { .. }
                    | EventKind::TurnPaused { .. }
                    | EventKind::TurnUnpaused { .. }
            )
        });
        // One request may take another's place, and leave the status as it was.
        let is_request =
            |event: &Arc<Event>| matches!(event.kind, EventKind::PermissionRequested(_));
        let has_request = events.iter().any(is_request);
        let last_reported = lock(&self.reported).replace(summary.status);
        let changed = turn_changed || has_request || last_reported != Some(summary.status);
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
