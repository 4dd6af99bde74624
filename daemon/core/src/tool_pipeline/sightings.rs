//! A file is replaced only by someone who has seen all of it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use wstack_api::protocol::text::counted;
use wstack_api::protocol::{Extent, Sighting, digest};
use wstack_api::{Effects, Error, FileWrite, Output, ProjectPath, Result};
use wstack_text::round_trip;

use crate::journal::{Gap, Recorder};

/// Fails if the call would replace content that the model has not seen.
pub(super) fn refuse_unseen(
    effects: &Effects,
    replaced: &[ProjectPath],
    recorder: &Recorder,
) -> Result<()> {
    let replaced = set_of(replaced);
    for write in effects.writes() {
        let Some(before) = write.before.as_deref() else {
            continue;
        };
        // White space at the end is no content, so a blank file has none to lose.
        let content = before.trim_ascii_end();
        let after = write.after.as_deref().map(<[u8]>::trim_ascii_end);
        let loses_content = !content.is_empty() && after != Some(content);
        if !loses_content || !replaced.contains(write.path.absolute()) {
            continue;
        }
        let version = digest(before);
        let path = write.path.relative();
        if let Some(gap) = recorder.read(|state| state.knowledge.gap(path, &version)) {
            return Err(refusal(&write.path, gap));
        }
    }
    Ok(())
}

fn refusal(path: &ProjectPath, gap: Gap) -> Error {
    let (problem, next_step) = match gap {
        Gap::All => (
            "you have not seen all of it".into(),
            "`read` it first".into(),
        ),
        Gap::Changed => (
            "it has changed since you read it".into(),
            "`read` it again".into(),
        ),
        Gap::From(line) => (
            format!("you have seen only part of it, and not line {line}"),
            format!("`read` on with offset {line}"),
        ),
    };
    Error::conflict(format!("`{path}` was not replaced: {problem}")).hint(format!(
        "{next_step}, or change it with `edit`, \
         which also works where `read` cuts or hides some text"
    ))
}

/// Adds what a call's writes have let the model know, and how many lines of a replaced file are
/// gone.
pub(super) fn note_writes(
    mut output: Output,
    effects: &Effects,
    replaced: &[ProjectPath],
) -> Output {
    let replaced = set_of(replaced);
    for write in effects.writes() {
        let path = write.path.relative().to_owned();
        // A write that failed has no digest.
        let Some(now) = output.seen.get(&path).cloned() else {
            continue;
        };
        let extent = if replaced.contains(write.path.absolute()) {
            output = output.with_note(describe_loss(write));
            Extent::Written
        } else if let Some(before) = &write.before {
            Extent::Changed {
                from: digest(before),
            }
        } else {
            continue;
        };
        output.sightings.push((
            Sighting {
                path,
                digest: now,
                extent,
            },
            String::new(),
        ));
    }
    output
}

/// Returns the sightings whose text is still in a result after hooks, the scrubber and the cap have
/// had it.
pub(super) fn surviving(sightings: Vec<(Sighting, String)>, content: &str) -> Vec<Sighting> {
    let intact = sightings
        .into_iter()
        .filter(|(_, text)| content.contains(text));
    intact.map(|(sighting, _)| sighting).collect()
}

fn set_of(paths: &[ProjectPath]) -> HashSet<&Path> {
    paths.iter().map(ProjectPath::absolute).collect()
}

fn describe_loss(write: &FileWrite) -> Option<String> {
    let (before, _) = round_trip::decode(write.before.as_deref()?)?;
    let (after, _) = round_trip::decode(write.after.as_deref()?)?;
    let mut unmatched = HashMap::<&str, usize>::new();
    for line in after.lines() {
        *unmatched.entry(line).or_default() += 1;
    }
    let mut lost = 0;
    for line in before.lines() {
        match unmatched.get_mut(line) {
            Some(count @ 1..) => *count -= 1,
            _ => lost += 1,
        }
    }
    let total = counted(before.lines().count(), "line");
    (lost > 0).then(|| format!("{} had {total}, of which {lost} went", write.path))
}
