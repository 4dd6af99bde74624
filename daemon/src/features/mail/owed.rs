//! The sessions that mail may have to wake, kept in `wakes.json` for the next daemon.
//!
//! A session is entered before a request to it is stored, and is looked at when a daemon starts. So
//! no end of a daemon loses a wake, and a start reads no other session's mail.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_protocol::{Home, Result};

use crate::base::storage::document;

/// The file of the sessions that have been sent a request. Its methods may block.
pub(super) struct OwedWakes {
    path: PathBuf,
    /// The file is read on first use.
    stored: Mutex<Option<Stored>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    sessions: BTreeMap<String, Owed>,
}

/// What is known of the wakes of one session.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Owed {
    /// The session's mail cursor when mail last started a turn in it.
    pub woken_at: Option<u64>,
    /// How many turns mail has started at that cursor.
    pub attempts: u32,
    /// This daemon has been given a request for it, which may be on its way to the disk.
    #[serde(skip)]
    is_fresh: bool,
}

impl OwedWakes {
    pub fn new(home: &Home) -> Self {
        Self {
            path: home.path().join("wakes.json"),
            stored: Mutex::default(),
        }
    }

    /// Returns the entries, by their sessions' ids.
    pub fn all(&self) -> BTreeMap<String, Owed> {
        self.read().get_or_insert_default().sessions.clone()
    }

    /// Enters a session for which a request is about to be stored.
    pub fn add(&self, session_id: &str) -> Result<()> {
        self.change(|sessions| {
            let is_new = !sessions.contains_key(session_id);
            sessions.entry(session_id.into()).or_default().is_fresh = true;
            is_new
        })
    }

    /// Notes that mail is about to start a turn in a session that has this cursor.
    pub fn count_attempt(&self, session_id: &str, cursor: u64) -> Result<()> {
        self.change(|sessions| {
            let owed = sessions.entry(session_id.into()).or_default();
            if owed.woken_at.replace(cursor) != Some(cursor) {
                owed.attempts = 0;
            }
            owed.attempts += 1;
            true
        })
    }

    /// Drops the entries of sessions that were found to need no wake, unless they have been sent a
    /// request since.
    pub fn settle(&self, session_ids: &[String]) -> Result<()> {
        self.change(|sessions| {
            let before = sessions.len();
            sessions.retain(|id, owed| owed.is_fresh || !session_ids.contains(id));
            sessions.len() < before
        })
    }

    /// Drops the entry of a session that is being removed.
    pub fn remove(&self, session_id: &str) -> Result<()> {
        self.change(|sessions| sessions.remove(session_id).is_some())
    }

    /// Applies a change, which returns whether it must be stored. After an error it does not hold.
    fn change(&self, change: impl FnOnce(&mut BTreeMap<String, Owed>) -> bool) -> Result<()> {
        let mut stored = self.read();
        let mut next = stored.clone().unwrap_or_default();
        if change(&mut next.sessions) {
            document::write(&self.path, &next)?;
        }
        *stored = Some(next);
        Ok(())
    }

    /// Returns the entries. A damaged file is replaced, since the messages themselves are safe.
    fn read(&self) -> MutexGuard<'_, Option<Stored>> {
        let mut stored = lock(&self.stored);
        if stored.is_none() {
            let found = document::read(&self.path).unwrap_or_else(|error| {
                tracing::warn!("{}", error.message);
                None
            });
            *stored = Some(found.unwrap_or_default());
        }
        stored
    }
}
