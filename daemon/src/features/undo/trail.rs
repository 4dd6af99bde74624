//! A running turn's observations on disk, from which the next daemon finishes its record if this
//! one dies.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wstack_protocol::{Error, Result};

use super::baseline::Seen;
use super::clock::FileClock;
use super::record::{Finding, Record};
use super::survey::Coverage;

/// One line of a trail.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    Began {
        record: Box<Record>,
        clock: FileClock,
    },
    Covered(Coverage),
    Seen(String, Seen),
    /// A folder that was there before the turn, and its mode.
    Folder(String, u32),
    Found(Finding),
    /// The entries so far belong together. Those after the last such line are half of a step, and
    /// do not count.
    Committed,
}

/// The open file of a running turn's trail.
pub struct Trail {
    path: PathBuf,
    file: BufWriter<File>,
    /// The first failure since the last commit.
    failure: Option<std::io::Error>,
}

impl Trail {
    /// Opens a session's trail for adding to it.
    pub fn open(session: &Path) -> Result<Self> {
        let path = path_in(session);
        let file = crate::base::storage::private_file()
            .append(true)
            .open(&path);
        let file = file.map_err(|cause| Error::io(format!("write `{}`", path.display()), cause))?;
        Ok(Self {
            path,
            file: BufWriter::new(file),
            failure: None,
        })
    }

    /// Returns the entries of the trail that a session's last turn left, if it left one.
    pub fn read(session: &Path) -> Result<Option<Vec<Entry>>> {
        let path = path_in(session);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(Error::io(format!("read `{}`", path.display()), cause)),
        };
        let lines = bytes.split(|byte| *byte == b'\n');
        let mut entries: Vec<Entry> = lines
            .map_while(|line| serde_json::from_slice(line).ok())
            .collect();
        let committed = entries
            .iter()
            .rposition(|entry| matches!(entry, Entry::Committed));
        entries.truncate(committed.unwrap_or(0));
        Ok(Some(entries))
    }

    /// Removes a session's trail, if it has one.
    pub fn remove(session: &Path) -> Result<()> {
        let path = path_in(session);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(Error::io(format!("remove `{}`", path.display()), cause))
            }
            _ => Ok(()),
        }
    }

    /// Adds an entry. A failure is reported by the next [`Self::commit`].
    pub fn append(&mut self, entry: &Entry) {
        let written = serde_json::to_writer(&mut self.file, entry).map_err(Into::into);
        if let Err(cause) = written.and_then(|()| self.file.write_all(b"\n")) {
            self.failure.get_or_insert(cause);
        }
    }

    /// Makes the entries so far survive the daemon, and with `sync` a power cut too.
    pub fn commit(&mut self, sync: bool) -> Result<()> {
        self.append(&Entry::Committed);
        let mut written = self.failure.take().map_or_else(|| self.file.flush(), Err);
        if sync {
            written = written.and_then(|()| self.file.get_ref().sync_data());
        }
        written.map_err(|cause| Error::io(format!("write `{}`", self.path.display()), cause))
    }
}

fn path_in(session: &Path) -> PathBuf {
    session.join("undo-turn.jsonl")
}
