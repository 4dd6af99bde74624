//! A session's events, one JSON object a line, only ever appended to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wstack_api::lock;
use wstack_protocol::{Error, Event, EventKind, Result, SessionSummary, Timestamp};

use super::{document, repair};
use crate::base::platform;

/// The version of the journals that this program writes.
pub const FORMAT: u32 = 1;
const FILE_NAME: &str = "journal.jsonl";
const PAGE_EVENTS: u64 = 256;
const PAGE_BYTES: usize = 1 << 20;
/// The most that is read in vain on the way to an event.
const MARK_EVERY_BYTES: u64 = 32 << 10;

/// A session's open journal. It is locked against any other writer.
pub struct Journal {
    path: PathBuf,
    open: Mutex<Open>,
    /// Seqs that a repair gave to other events than clients may have seen.
    reused: Vec<std::ops::RangeInclusive<u64>>,
}

struct Open {
    file: File,
    _lock: Option<File>,
    /// The start of the file, and a few places on the way to its end.
    marks: Vec<Place>,
    end: Place,
}

/// How much comes before a line.
#[derive(Clone, Copy, Default)]
struct Place {
    events: u64,
    bytes: u64,
}

impl Journal {
    /// Returns the path of the journal in a session's directory.
    pub fn path_in(directory: &Path) -> PathBuf {
        directory.join(FILE_NAME)
    }

    /// Opens or creates a session's journal, repairing it if need be, and returns what it holds.
    pub fn open(directory: &Path) -> Result<(Self, Vec<Event>)> {
        let path = Self::path_in(directory);
        let failed = |cause| Error::io(format!("open `{}`", path.display()), cause);
        let mut file = super::private_file()
            .read(true)
            .write(true)
            .open(&path)
            .map_err(failed)?;
        // Waits for the last writes of this session's previous stay in memory.
        let held = platform::lock_leaving_readable(&file, &path).map_err(failed)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;
        if bytes.is_empty() {
            super::sync_parent(&path)?;
        }
        let lines = parse(&path, &bytes)?;
        if let Some(repaired) = repair::repair(&path, &bytes, &lines)? {
            drop((file, held));
            document::replace(&path, &repaired)?;
            return Self::open(directory);
        }
        let mut open = Open {
            file,
            _lock: held,
            marks: vec![Place::default()],
            end: Place::default(),
        };
        for line in &lines {
            open.count(line.bytes);
        }
        let events: Vec<_> = lines.into_iter().filter_map(|line| line.event).collect();
        let reused = events.iter().filter_map(|event| match event.kind {
            EventKind::JournalRepaired { first_lost_seq } => Some(first_lost_seq..=event.seq?),
            _ => None,
        });
        let journal = Self {
            path,
            open: Mutex::new(open),
            reused: reused.collect(),
        };
        Ok((journal, events))
    }

    /// Summarises the readable events of a journal, which is left as it is.
    pub fn summarize(path: &Path) -> Result<SessionSummary> {
        let bytes = std::fs::read(path)
            .map_err(|cause| Error::io(format!("read `{}`", path.display()), cause))?;
        match parse(path, &bytes) {
            Ok(lines) => {
                let events: Vec<_> = lines.into_iter().filter_map(|line| line.event).collect();
                Ok(wstack_core::summarize(&events))
            }
            // It is listed all the same, or a downgrade would look like a loss.
            Err(error) => {
                let header = header(&bytes);
                let (id, project) = header["sessionId"]
                    .as_str()
                    .zip(header["project"].as_str())
                    .ok_or(error)?;
                Ok(SessionSummary {
                    id: id.into(),
                    project: project.into(),
                    title: "(written by a later version of wstack)".into(),
                    updated_at: Timestamp::now(),
                    ..Default::default()
                })
            }
        }
    }

    /// Appends events, and returns the journal's new length once they are on disk.
    pub fn append<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Result<u64> {
        let mut open = lock(&self.open);
        let start = open.end.bytes;
        let mut bytes = Vec::new();
        for event in events {
            encode(event, &mut bytes)?;
        }
        if let Err(cause) = open.write_at(start, &bytes) {
            _ = open.file.set_len(start);
            return Err(Error::io(format!("write `{}`", self.path.display()), cause));
        }
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            open.count(line);
        }
        Ok(open.end.bytes)
    }

    /// Returns the next few events after `seq`, up to `last`.
    pub fn page(&self, seq: u64, last: u64) -> Result<Vec<Event>> {
        let bytes = lock(&self.open).read_page(seq, last);
        let bytes =
            bytes.map_err(|cause| Error::io(format!("read `{}`", self.path.display()), cause))?;
        let events = serde_json::Deserializer::from_slice(&bytes)
            .into_iter()
            .collect::<Result<_, _>>();
        events.map_err(|cause| {
            Error::failed(format!(
                "`{}` was changed while in use: {cause}",
                self.path.display()
            ))
        })
    }

    /// Returns the notice of the latest repair, unless the damaged original has been deleted.
    pub fn repair_notice(&self) -> Option<String> {
        Some(repair::notice(&repair::latest_original(&self.path)?))
    }

    /// Reads a journal line by line, without locking or repairing it. A line that is no event gives
    /// `None`.
    pub fn scan(
        path: &Path,
    ) -> io::Result<impl Iterator<Item = io::Result<Option<Event>>> + use<>> {
        let lines = BufReader::new(File::open(path)?).split(b'\n');
        Ok(lines.map(|line| Ok(serde_json::from_slice(&line?).ok())))
    }

    /// Returns whether a repair gave this `seq` to another event than a client may have seen.
    pub fn was_reused(&self, seq: u64) -> bool {
        self.reused.iter().any(|range| range.contains(&seq))
    }
}

impl Open {
    fn count(&mut self, line: &[u8]) {
        self.end = Place {
            events: self.end.events + 1,
            bytes: self.end.bytes + line.len() as u64,
        };
        if self
            .marks
            .last()
            .is_none_or(|mark| self.end.bytes - mark.bytes >= MARK_EVERY_BYTES)
        {
            self.marks.push(self.end);
        }
    }

    fn read_page(&mut self, seq: u64, last: u64) -> io::Result<Vec<u8>> {
        let mut page = Vec::new();
        if seq >= last || last > self.end.events {
            return Ok(page);
        }
        let mark = self.marks[self.marks.partition_point(|mark| mark.events <= seq) - 1];
        self.file.seek(SeekFrom::Start(mark.bytes))?;
        let mut lines = BufReader::new(&self.file);
        for _ in mark.events..seq {
            lines.skip_until(b'\n')?;
        }
        for _ in seq..last.min(seq + PAGE_EVENTS) {
            let so_far = page.len();
            if lines.read_until(b'\n', &mut page)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if page.len() > PAGE_BYTES && so_far > 0 {
                page.truncate(so_far);
                break;
            }
        }
        Ok(page)
    }

    fn write_at(&mut self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(position))?;
        self.file.write_all(bytes)?;
        self.file.sync_data()
    }
}

/// Appends an event to `bytes` as one line.
pub(super) fn encode(event: &Event, bytes: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(&mut *bytes, event).map_err(Error::failed)?;
    bytes.push(b'\n');
    Ok(())
}

/// One line of a journal.
pub(super) struct Line<'a> {
    /// The line, with its ending.
    pub bytes: &'a [u8],
    /// Its event, if it is one.
    pub event: Option<Event>,
}

fn parse<'a>(path: &Path, bytes: &'a [u8]) -> Result<Vec<Line<'a>>> {
    if header(bytes)["format"].as_u64() > Some(FORMAT.into()) {
        return Err(super::too_new(path));
    }
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    Ok(lines
        .map(|bytes| Line {
            bytes,
            event: serde_json::from_slice(bytes).ok(),
        })
        .collect())
}

fn header(bytes: &[u8]) -> serde_json::Value {
    let first = bytes.split(|byte| *byte == b'\n').next();
    first
        .and_then(|line| serde_json::from_slice(line).ok())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use wstack_protocol::SessionHeader;

    use super::*;

    #[test]
    fn a_page_starts_at_any_event_of_any_size() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let event = |seq| {
            let most = if seq % 100 == 0 { 2 * PAGE_BYTES } else { 2000 };
            let kind = match seq {
                1 => EventKind::SessionCreated(SessionHeader {
                    format: FORMAT,
                    ..SessionHeader::default()
                }),
                _ => EventKind::CommandOutput {
                    text: "a\n".repeat(random.usize(..most / 3)),
                },
            };
            Event {
                kind,
                session_id: "s".into(),
                seq: Some(seq),
                at: Timestamp::now(),
            }
        };
        let events: Vec<_> = (1..=400).map(event).collect();
        Journal::open(folder.path())
            .unwrap()
            .0
            .append(&events[..200])
            .unwrap();
        let (journal, _) = Journal::open(folder.path()).unwrap();
        journal.append(&events[200..]).unwrap();

        for seq in 0..400 {
            let last = (seq + 3).min(400);
            let page = journal.page(seq as u64, last as u64).unwrap();
            assert!(
                !page.is_empty() && events[seq..last].starts_with(&page),
                "after {seq}"
            );
        }
        assert!(
            journal.page(400, 400).unwrap().is_empty()
                && journal.page(399, 401).unwrap().is_empty()
        );
    }
}
