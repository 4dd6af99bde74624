//! The records of the turns that go on after their daemon has ended.
//!
//! Each is a file in `<home>/resume`, which is stored before the turn is accepted and removed when
//! the turn has ended. So a daemon finds its work by listing one folder, and a record whose turn is
//! not open in the journal means nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use wstack_api::{blocking, lock};
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Home, Result};

use super::Run;
use crate::base::storage::{self, document};

/// What another daemon needs in order to set a turn up again.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resumable {
    pub session_id: String,
    pub turn_id: String,
    /// The options, with nothing left to a default. Their environment has no secrets.
    pub options: TurnOptions,
    /// The names of the secret variables that the turn had.
    pub secret_names: Vec<String>,
    /// The turn that a subagent's turn works for, and must not outlast.
    pub parent: Option<Run>,
}

/// A fact that one daemon leaves for the next, as an empty file beside the records.
#[derive(Clone, Copy)]
pub(super) enum Marker {
    /// The daemon stopped for a restart, so a client is about to bring its secrets.
    Restarting,
    /// The daemon was holding all turns back. If it died then, none of them was the cause.
    Quiet,
}

/// The records of all turns that would be resumed, in memory and on disk.
pub struct Resumables {
    folder: PathBuf,
    /// By turn id.
    records: Mutex<HashMap<String, Resumable>>,
    changes: watch::Sender<()>,
}

impl Resumables {
    /// Reads what the last daemon left. A turn whose record cannot be read ends as interrupted.
    pub fn load(home: &Home) -> Self {
        let folder = home.path().join("resume");
        let mut records = HashMap::new();
        for entry in storage::entries(&folder) {
            let path = entry.path();
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            match document::read::<Resumable>(&path) {
                Ok(record) => records.extend(record.map(|record| (record.turn_id.clone(), record))),
                Err(error) => tracing::warn!("{}", error.message),
            }
        }
        Self {
            folder,
            records: records.into(),
            changes: watch::Sender::default(),
        }
    }

    /// Returns the ids of the sessions that have such a turn.
    pub(super) fn session_ids(&self) -> BTreeSet<String> {
        let records = lock(&self.records);
        let ids = records.values().map(|record| record.session_id.clone());
        ids.collect()
    }

    pub(super) fn get(&self, turn_id: &str) -> Option<Resumable> {
        lock(&self.records).get(turn_id).cloned()
    }

    pub(super) fn holds(&self, turn_id: &str) -> bool {
        lock(&self.records).contains_key(turn_id)
    }

    pub(super) fn has_turn_of(&self, session_id: &str) -> bool {
        let records = lock(&self.records);
        let mut all = records.values();
        all.any(|record| record.session_id == session_id)
    }

    /// Stores a record durably, in place of the turn's earlier one.
    pub(super) async fn save(&self, record: Resumable) -> Result<()> {
        let path = self.path_of(&record.turn_id);
        let record = blocking(move || document::write(&path, &record).map(|()| record)).await?;
        lock(&self.records).insert(record.turn_id.clone(), record);
        Ok(())
    }

    /// Removes the records that `is_over` picks, so that their turns are never resumed.
    pub(super) fn remove_where(&self, is_over: impl Fn(&Resumable) -> bool) {
        let mut records = lock(&self.records);
        let over: Vec<_> = records.extract_if(|_, record| is_over(record)).collect();
        drop(records);
        for (turn_id, _) in &over {
            _ = std::fs::remove_file(self.path_of(turn_id));
        }
        if !over.is_empty() {
            self.announce_change();
        }
    }

    pub(super) fn remove(&self, turn_id: &str) {
        self.remove_where(|record| record.turn_id == turn_id);
    }

    /// Returns a receiver that hears whenever one of these turns has been taken up or has ended.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(super) fn announce_change(&self) {
        self.changes.send_replace(());
    }

    /// Leaves a marker. One that cannot be written only costs the next daemon that knowledge.
    pub(super) fn mark(&self, marker: Marker) {
        if storage::create_directory(&self.folder).is_ok() {
            _ = std::fs::write(self.path_of_marker(marker), "");
        }
    }

    pub(super) fn is_marked(&self, marker: Marker) -> bool {
        self.path_of_marker(marker).exists()
    }

    /// Removes a marker, and returns whether it was there.
    pub(super) fn unmark(&self, marker: Marker) -> bool {
        std::fs::remove_file(self.path_of_marker(marker)).is_ok()
    }

    fn path_of(&self, turn_id: &str) -> PathBuf {
        self.folder.join(format!("{turn_id}.json"))
    }

    fn path_of_marker(&self, marker: Marker) -> PathBuf {
        self.folder.join(match marker {
            Marker::Restarting => "restarting",
            Marker::Quiet => "quiet",
        })
    }
}
