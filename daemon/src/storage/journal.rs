//! A session's events, one JSON object a line, only ever appended to.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wstack_api::lock;
use wstack_protocol::{Error, Event, EventKind, Result, SessionSummary, Timestamp};

use super::{document, repair};

pub const FORMAT: u32 = 1;
const FILE_NAME: &str = "journal.jsonl";
const PAGE_EVENTS: usize = 256;
const PAGE_BYTES: u64 = 1 << 20;

pub struct Journal {
    path: PathBuf,
    open: Mutex<Open>,
    /// Seqs that a repair gave to other events than clients may have seen.
    reused: Vec<std::ops::RangeInclusive<u64>>,
}

struct Open {
    file: File,
    _lock: Option<File>,
    /// Event `n` lies between `bounds[n - 1]` and `bounds[n]`.
    bounds: Vec<u64>,
}

impl Journal {
    pub fn path_in(directory: &Path) -> PathBuf {
        directory.join(FILE_NAME)
    }

    /// Opens or creates a session's journal, repairing it if need be, and returns what it holds.
    pub fn open(directory: &Path) -> Result<(Self, Vec<Event>)> {
        let path = Self::path_in(directory);
        let failed = |cause| Error::io(format!("open `{}`", path.display()), cause);
        let mut file = super::private_file().read(true).write(true).open(&path).map_err(failed)?;
        // Waits for the last writes of this session's previous stay in memory.
        let held = crate::platform::lock_leaving_readable(&file, &path).map_err(failed)?;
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
        let ends = lines.iter().scan(0, |end, (line, _)| {
            *end += line.len() as u64;
            Some(*end)
        });
        let bounds = [0].into_iter().chain(ends).collect();
        let events: Vec<_> = lines.into_iter().filter_map(|(_, event)| event).collect();
        let reused = events.iter().filter_map(|event| match event.kind {
            EventKind::JournalRepaired { first_lost_seq } => Some(first_lost_seq..=event.seq?),
            _ => None,
        });
        Ok((
            Self { path, open: Mutex::new(Open { file, _lock: held, bounds }), reused: reused.collect() },
            events,
        ))
    }

    /// From the readable events of a journal, which is left as it is.
    pub fn summarize(path: &Path) -> Result<SessionSummary> {
        let bytes =
            std::fs::read(path).map_err(|cause| Error::io(format!("read `{}`", path.display()), cause))?;
        match parse(path, &bytes) {
            Ok(lines) => Ok(wstack_core::summarize(&Vec::from_iter(lines.into_iter().filter_map(|it| it.1)))),
            // Listed all the same, or a downgrade would look like a loss.
            Err(error) => {
                let header = header(&bytes);
                let (id, project) =
                    header["sessionId"].as_str().zip(header["project"].as_str()).ok_or(error)?;
                let (title, updated_at) = ("(written by a later version of wstack)".into(), Timestamp::now());
                Ok(SessionSummary {
                    id: id.into(),
                    project: project.into(),
                    title,
                    updated_at,
                    ..Default::default()
                })
            }
        }
    }

    /// Returns the journal's new length, once the events are on disk.
    pub fn append<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Result<u64> {
        let mut open = lock(&self.open);
        let (start, mut bytes, mut ends) = (open.end(), Vec::new(), Vec::new());
        for event in events {
            encode(event, &mut bytes)?;
            ends.push(start + bytes.len() as u64);
        }
        if let Err(cause) = open.write_at(start, &bytes) {
            _ = open.file.set_len(start);
            return Err(Error::io(format!("write `{}`", self.path.display()), cause));
        }
        open.bounds.extend(ends);
        Ok(open.end())
    }

    /// The next few events after `seq`, up to `last`.
    pub fn page(&self, seq: u64, last: u64) -> Result<Vec<Event>> {
        let mut open = lock(&self.open);
        let bounds = open.bounds.get(seq as usize..=last as usize).unwrap_or_default();
        let [start, ends @ ..] = bounds else { return Ok(Vec::new()) };
        let fitting = ends.iter().take(PAGE_EVENTS).take_while(|end| *end - start <= PAGE_BYTES);
        let (start, end) = (*start, *fitting.last().or(ends.first()).unwrap_or(start));
        let mut bytes = vec![0; (end - start) as usize];
        let read = open.file.seek(SeekFrom::Start(start)).and_then(|_| open.file.read_exact(&mut bytes));
        drop(open);
        read.map_err(|cause| Error::io(format!("read `{}`", self.path.display()), cause))?;
        let events = serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>();
        events.map_err(|cause| {
            Error::failed(format!("`{}` was changed while in use: {cause}", self.path.display()))
        })
    }

    pub fn was_reused(&self, seq: u64) -> bool {
        self.reused.iter().any(|range| range.contains(&seq))
    }
}

impl Open {
    fn end(&self) -> u64 {
        self.bounds.last().copied().unwrap_or_default()
    }

    fn write_at(&mut self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(position))?;
        self.file.write_all(bytes)?;
        self.file.sync_data()
    }
}

pub(super) fn encode(event: &Event, bytes: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(&mut *bytes, event).map_err(Error::failed)?;
    bytes.push(b'\n');
    Ok(())
}

/// Each line with its ending, and its event if it is one.
pub(super) type Line<'a> = (&'a [u8], Option<Event>);

fn parse<'a>(path: &Path, bytes: &'a [u8]) -> Result<Vec<Line<'a>>> {
    if header(bytes)["format"].as_u64() > Some(FORMAT.into()) {
        return Err(super::too_new(path));
    }
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    Ok(lines.map(|line| (line, serde_json::from_slice(line).ok())).collect())
}

fn header(bytes: &[u8]) -> serde_json::Value {
    let first = bytes.split(|byte| *byte == b'\n').next();
    first.and_then(|line| serde_json::from_slice(line).ok()).unwrap_or_default()
}
