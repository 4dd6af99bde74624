//! `mail.jsonl`: messages and acknowledgements, one a line. A line never moves, and changes only to
//! be erased.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wstack_protocol::{Error, Mail, Result, Timestamp};

use crate::base::storage;

const FORMAT: u32 = 1;
/// The subject of a message whose text has been erased.
const ERASED: &str = "(erased with its session)";

/// The content of one line.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Record {
    /// A message was sent.
    Message {
        #[serde(flatten)]
        mail: Box<Mail>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency_key: Option<String>,
    },
    /// The message with this number was read, and perhaps dealt with.
    Ack {
        seq: u64,
        by: String,
        at: Timestamp,
        completed: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        outcome: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
struct Line<R> {
    format: u32,
    #[serde(flatten)]
    record: R,
}

/// Where a line starts, and where the next does.
pub type Place = (u64, u64);

/// A mailbox's open file. Its methods may block.
pub struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    /// Opens the log, and creates it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        path.parent().map_or(Ok(()), storage::create_directory)?;
        let file = storage::private_file().read(true).write(true).open(path);
        let file = file.map_err(|cause| Error::io(format!("open `{}`", path.display()), cause))?;
        storage::sync_parent(path).map(|()| Self {
            path: path.into(),
            file,
        })
    }

    /// Appends records, and returns their places once they are on disk. After an error, none of
    /// them is.
    pub fn append(&mut self, records: &[Record]) -> Result<Vec<Place>> {
        let start = self
            .file
            .seek(SeekFrom::End(0))
            .map_err(self.failed("write"))?;
        let mut bytes = Vec::new();
        let mut places = Vec::new();
        for record in records {
            let from = start + bytes.len() as u64;
            serde_json::to_writer(
                &mut bytes,
                &Line {
                    format: FORMAT,
                    record,
                },
            )
            .map_err(Error::failed)?;
            bytes.push(b'\n');
            places.push((from, start + bytes.len() as u64));
        }
        let written = self
            .file
            .write_all(&bytes)
            .and_then(|()| self.file.sync_data());
        if let Err(cause) = written {
            _ = self.file.set_len(start);
            return Err(self.failed("write")(cause));
        }
        Ok(places)
    }

    /// Overwrites a message with one that has no text, and returns the new line. No other line
    /// moves.
    pub fn erase(&mut self, place: Place) -> Result<Vec<u8>> {
        let mut mail = self.message(place)?;
        let has_room = mail.subject.len() + mail.body.len() >= ERASED.len();
        mail.subject = if has_room {
            ERASED.into()
        } else {
            String::new()
        };
        mail.body.clear();
        let record = Record::Message {
            mail: mail.into(),
            idempotency_key: None,
        };
        let mut line = serde_json::to_vec(&Line {
            format: FORMAT,
            record,
        })
        .map_err(Error::failed)?;
        let length = (place.1 - place.0) as usize;
        if line.len() >= length {
            return self.bytes(place);
        }
        line.resize(length - 1, b' ');
        line.push(b'\n');
        self.file
            .seek(SeekFrom::Start(place.0))
            .map_err(self.failed("write"))?;
        self.file.write_all(&line).map_err(self.failed("write"))?;
        Ok(line)
    }

    /// Returns the line at a place.
    pub fn bytes(&mut self, (start, end): Place) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (end - start) as usize];
        let read = self
            .file
            .seek(SeekFrom::Start(start))
            .and_then(|_| self.file.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(self.failed("read"))
    }

    /// Returns the message at a place, as it was sent.
    pub fn message(&mut self, place: Place) -> Result<Mail> {
        match serde_json::from_slice(&self.bytes(place)?) {
            Ok(Line {
                record: Record::Message { mail, .. },
                ..
            }) => Ok(*mail),
            _ => Err(storage::broken(format!(
                "`{}` was changed by another program",
                self.path.display()
            ))),
        }
    }

    /// Visits the records from a position on. A line that cannot be read stays where it is, and is
    /// passed over.
    pub fn replay(
        &mut self,
        mut position: u64,
        mut visit: impl FnMut(&Record, Place, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.file
            .seek(SeekFrom::Start(position))
            .map_err(self.failed("read"))?;
        let mut reader = BufReader::new(&self.file);
        let mut line = Vec::new();
        while reader
            .read_until(b'\n', &mut line)
            .map_err(self.failed("read"))?
            > 0
        {
            if !line.ends_with(b"\n") {
                (&self.file)
                    .write_all(b"\n")
                    .map_err(self.failed("write"))?;
                line.push(b'\n');
            }
            let place = (position, position + line.len() as u64);
            match serde_json::from_slice::<Line<Record>>(&line) {
                Ok(Line {
                    format: ..=FORMAT,
                    record,
                }) => visit(&record, place, &line)?,
                _ if storage::is_later(&line, FORMAT) => return Err(storage::too_new(&self.path)),
                _ => tracing::warn!(
                    "`{}` has an unreadable line at byte {position}",
                    self.path.display()
                ),
            }
            position = place.1;
            line.clear();
        }
        Ok(())
    }

    fn failed(&self, verb: &'static str) -> impl Fn(io::Error) -> Error + use<'_> {
        move |cause| Error::io(format!("{verb} `{}`", self.path.display()), cause)
    }
}
