//! Mends a journal that a crash cut short or that something else damaged.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use wstack_protocol::{Error, Event, EventKind, Result, Timestamp};

use super::document;
use super::journal::{Line, encode};

/// More than this many missing events in a row means that the `seq` itself is what is damaged.
const LONGEST_GAP: u64 = 10_000;
/// How the extension of a damaged original starts. The time of the repair follows.
const DAMAGED: &str = "damaged-";

/// Returns the mended bytes, or `None` if the journal is whole. The damaged original is kept beside
/// it.
///
/// Every readable event keeps its `seq`; a notice stands in for each one lost between them.
pub(super) fn repair(path: &Path, original: &[u8], lines: &[Line<'_>]) -> Result<Option<Vec<u8>>> {
    let is_in_order =
        |(line, seq): (&Line<'_>, u64)| line.bytes.ends_with(b"\n") && seq_of(line) == Some(seq);
    if lines.iter().zip(1..).all(is_in_order) {
        return Ok(None);
    }
    let first = lines.first().and_then(|line| line.event.as_ref());
    let Some(first) = first.filter(|event| matches!(event.kind, EventKind::SessionCreated(_)))
    else {
        let message = format!("the first line of `{}` is damaged", path.display());
        return Err(Error::failed(message)
            .hint("restore it from a backup; the rest of the file is untouched"));
    };
    let event = |kind, seq| Event {
        kind,
        session_id: first.session_id.clone(),
        seq: Some(seq),
        at: Timestamp::now(),
    };

    let mut bytes = Vec::new();
    let mut next_seq = 1;
    for line in lines {
        let follows = |seq: &u64| (next_seq..next_seq - 1 + LONGEST_GAP).contains(seq);
        let Some(seq) = seq_of(line).filter(follows) else {
            continue;
        };
        for lost in next_seq..seq {
            let warning = EventKind::warning("this record was lost");
            encode(&event(warning, lost), &mut bytes)?;
        }
        bytes.extend(line.bytes.trim_ascii_end());
        bytes.push(b'\n');
        next_seq = seq + 1;
    }

    let copy = path.with_extension(format!("{DAMAGED}{}", Timestamp::now().as_millisecond()));
    document::replace(&copy, original)?;
    tracing::warn!("repaired `{}`", path.display());
    let repaired = EventKind::JournalRepaired {
        first_lost_seq: next_seq,
    };
    encode(&event(repaired, next_seq), &mut bytes)?;
    let warning = EventKind::warning(notice(&copy));
    encode(&event(warning, next_seq + 1), &mut bytes)?;
    Ok(Some(bytes))
}

fn seq_of(line: &Line<'_>) -> Option<u64> {
    line.event.as_ref()?.seq
}

/// Returns what the person is told of a repair, given where the damaged original is kept.
pub(super) fn notice(original: &Path) -> String {
    format!(
        "this session's journal was damaged; all that could be read was kept, and the original is \
         `{}`",
        original.display()
    )
}

/// Returns the newest of the damaged originals that are kept beside a journal.
pub(super) fn latest_original(journal: &Path) -> Option<PathBuf> {
    let is_original = |path: &PathBuf| {
        let extension = path.extension().and_then(OsStr::to_str);
        extension.is_some_and(|extension| extension.starts_with(DAMAGED))
    };
    let entries = journal.parent()?.read_dir().ok()?.flatten();
    entries.map(|entry| entry.path()).filter(is_original).max()
}
