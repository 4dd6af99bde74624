//! Erases a removed session's prompts from the chat's history.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use wstack_protocol::{Error, EventKind, Result};

use crate::base::storage::Journal;

/// Blanks the lines of the chat's history that hold one of the journal's prompts. May block.
pub fn erase_prompts(history: &Path, journal: &Path) -> Result<()> {
    let erased = match File::options().read(true).write(true).open(history) {
        Ok(file) => blank_lines(file, &prompts_in(journal)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(cause),
    };
    erased.map_err(|cause| Error::io(format!("change `{}`", history.display()), cause))
}

/// Overwrites the lines where they stand, because an open chat may append at any moment.
fn blank_lines(mut file: File, prompts: &HashSet<String>) -> io::Result<()> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let mut position = 0;
    for line in bytes.split(|byte| *byte == b'\n') {
        if serde_json::from_slice::<String>(line).is_ok_and(|prompt| prompts.contains(&prompt)) {
            file.seek(SeekFrom::Start(position))?;
            file.write_all(&vec![b' '; line.len()])?;
        }
        position += line.len() as u64 + 1;
    }
    Ok(())
}

/// Returns the prompts in as much of a journal as can be read, since a damaged session must still
/// be removable.
fn prompts_in(journal: &Path) -> HashSet<String> {
    let Ok(events) = Journal::scan(journal) else {
        return HashSet::new();
    };
    events
        .map_while(io::Result::ok)
        .filter_map(|event| match event?.kind {
            EventKind::TurnQueued { prompt, .. } | EventKind::TurnSteered { prompt, .. } => {
                Some(prompt)
            }
            _ => None,
        })
        .collect()
}
