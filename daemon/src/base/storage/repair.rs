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

/// The mended bytes, or `None` if the journal is whole. The damaged original is kept beside it.
///
/// Every readable event keeps its `seq`; a notice stands in for each one lost between them.
pub(super) fn repair(path: &Path, original: &[u8], lines: &[Line<'_>]) -> Result<Option<Vec<u8>>> {
    let in_order = |((line, event), seq): (&Line<'_>, u64)| {
        line.ends_with(b"\n") && event.as_ref().is_some_and(|it| it.seq == Some(seq))
    };
    if lines.iter().zip(1..).all(in_order) {
        return Ok(None);
    }
    let Some((
        _,
        Some(
            first @ Event {
                kind: EventKind::SessionCreated(_),
                ..
            },
        ),
    )) = lines.first()
    else {
        return Err(
            Error::failed(format!("the first line of `{}` is damaged", path.display()))
                .hint("restore it from a backup; the rest of the file is untouched"),
        );
    };
    let (mut bytes, mut last_seq) = (Vec::new(), 0);
    let add = |kind, seq, bytes: &mut Vec<u8>| {
        encode(
            &Event {
                kind,
                session_id: first.session_id.clone(),
                seq: Some(seq),
                at: Timestamp::now(),
            },
            bytes,
        )
    };
    for (line, event) in lines {
        let follows = |seq: &u64| (last_seq + 1..last_seq + LONGEST_GAP).contains(seq);
        let Some(seq) = event.as_ref().and_then(|event| event.seq).filter(follows) else {
            continue;
        };
        (last_seq + 1..seq).try_for_each(|lost| {
            add(EventKind::warning("this record was lost"), lost, &mut bytes)
        })?;
        bytes.extend([line.trim_ascii_end(), b"\n"].concat());
        last_seq = seq;
    }
    let copy = path.with_extension(format!("{DAMAGED}{}", Timestamp::now().as_millisecond()));
    document::replace(&copy, original)?;
    tracing::warn!("repaired `{}`", path.display());
    add(
        EventKind::JournalRepaired {
            first_lost_seq: last_seq + 1,
        },
        last_seq + 1,
        &mut bytes,
    )?;
    add(EventKind::warning(notice(&copy)), last_seq + 2, &mut bytes)?;
    Ok(Some(bytes))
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
