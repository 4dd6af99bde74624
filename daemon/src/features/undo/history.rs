//! A session's records on disk: the turns that can be undone, and the undos that can be redone.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use wstack_protocol::Result;

use super::record::Record;
use crate::base::storage::document;

/// For how many days a record is kept.
pub const MAX_DAYS: u64 = 14;
/// How many turns that changed files are kept. As many undos are kept, and as many other turns.
pub const MAX_RECORDS: usize = 100;

/// Both lists have the oldest record first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub turns: Vec<Record>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undos: Vec<Record>,
}

impl History {
    /// Returns whether the session with this folder has a history.
    pub fn exists(session: &Path) -> bool {
        path_in(session).exists()
    }

    /// Reads a session's history, without the records that have expired.
    pub fn load(session: &Path) -> Result<Self> {
        let mut history: Self = document::read(&path_in(session))?.unwrap_or_default();
        history.trim();
        Ok(history)
    }

    /// Writes a session's history, without the records that have expired.
    pub fn save(&mut self, session: &Path) -> Result<()> {
        self.trim();
        document::write(&path_in(session), self)
    }

    /// Returns the record of the turn with this id.
    pub fn turn(&self, turn_id: &str) -> Option<&Record> {
        self.turns.iter().find(|record| record.turn_id == turn_id)
    }

    /// Returns a turn's record, which is added in its place if there is none.
    pub fn turn_or_new(&mut self, turn_id: &str, began: SystemTime) -> &mut Record {
        let index = match self
            .turns
            .iter()
            .position(|record| record.turn_id == turn_id)
        {
            Some(index) => index,
            None => {
                let index = self.turns.partition_point(|record| record.began <= began);
                self.turns.insert(index, Record::new(turn_id, began));
                index
            }
        };
        &mut self.turns[index]
    }

    /// Stores the record of a turn that has just ended, in place of one from before a restart.
    pub fn add_turn(&mut self, record: Record) {
        self.turns.retain(|other| other.turn_id != record.turn_id);
        self.turns.push(record);
    }

    /// Returns the digests that an undo or a redo could want, each with its record's time.
    pub fn needed_copies(&self) -> Vec<(String, SystemTime)> {
        let mut needed = Vec::new();
        for record in self.turns.iter().chain(&self.undos) {
            let changes = record
                .files
                .values()
                .chain(record.aside.iter().map(|aside| &aside.change));
            let digests = changes.filter_map(|change| change.before.digest());
            needed.extend(digests.map(|digest| (digest.to_owned(), record.last_used())));
        }
        needed
    }

    fn trim(&mut self) {
        trim(&mut self.turns);
        trim(&mut self.undos);
    }
}

fn path_in(session: &Path) -> PathBuf {
    session.join("undo.json")
}

/// Drops the records that are spent, too old or too many. Turns that changed nothing push out no
/// others.
fn trim(records: &mut Vec<Record>) {
    let max_age = Duration::from_secs(MAX_DAYS * 86_400);
    let mut with_changes = 0;
    let mut without_changes = 0;
    records.reverse();
    records.retain(|record| {
        let has_changes = record.is_pending() || !record.aside.is_empty();
        let count = if has_changes {
            &mut with_changes
        } else {
            &mut without_changes
        };
        *count += 1;
        let is_recent = record.last_used().elapsed().unwrap_or_default() < max_age;
        is_recent && *count <= MAX_RECORDS && (has_changes || !record.told)
    });
    records.reverse();
}
