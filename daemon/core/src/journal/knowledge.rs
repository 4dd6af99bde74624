//! Which lines of which files are in the conversation. It is part of the fold over a session's
//! events.

use std::collections::HashMap;
use std::ops::Range;

use wstack_api::protocol::{Extent, Sighting};

const WHOLE_FILE: Range<usize> = 1..usize::MAX;

/// What the model has seen of each file.
#[derive(Default)]
pub(crate) struct Knowledge {
    /// By path, the version that the model saw last.
    files: HashMap<String, Version>,
    /// How many replies the model has given.
    replies: u64,
}

/// What the model has not seen of a file.
#[derive(Debug, PartialEq)]
pub(crate) enum Gap {
    All,
    /// It knows only an earlier version.
    Changed,
    /// The first line that it has not seen.
    From(usize),
}

#[derive(Default)]
struct Version {
    digest: String,
    /// Oldest first.
    parts: Vec<Part>,
}

struct Part {
    lines: Range<usize>,
    /// The calls that must stay in the conversation for the model to know these lines.
    calls: Vec<String>,
    /// The first reply that the model composed with these lines in view.
    since_reply: u64,
}

impl Knowledge {
    pub fn count_reply(&mut self) {
        self.replies += 1;
    }

    /// Takes in a sighting from the result of one of the model's own calls.
    pub fn learn(&mut self, call_id: &str, sighting: &Sighting) {
        let known = self.files.entry(sighting.path.clone()).or_default();
        let mut part = Part {
            lines: WHOLE_FILE,
            calls: vec![call_id.into()],
            since_reply: self.replies,
        };
        match &sighting.extent {
            Extent::Lines { first, last } => {
                part.lines = *first..last.map_or(usize::MAX, |last| last.saturating_add(1));
                // The other calls of this reply were composed before the result came.
                part.since_reply += 1;
            }
            Extent::Written => {}
            Extent::Changed { from } if *from == known.digest => {
                let Ok(basis) = known.cover(u64::MAX) else {
                    return;
                };
                for earlier in basis {
                    part.calls.extend_from_slice(&earlier.calls);
                    part.since_reply = part.since_reply.max(earlier.since_reply);
                }
            }
            _ => return,
        }
        if known.digest != sighting.digest {
            *known = Version {
                digest: sighting.digest.clone(),
                parts: Vec::new(),
            };
        }
        known.parts.push(part);
    }

    /// Forgets what came from calls that compaction has cut or summarised.
    pub fn keep_calls(&mut self, is_intact: impl Fn(&str) -> bool) {
        self.files.retain(|_, known| {
            known
                .parts
                .retain(|part| part.calls.iter().all(|call| is_intact(call)));
            !known.parts.is_empty()
        });
    }

    /// Returns what the model did not know of this version when it composed its last reply.
    pub fn gap(&self, path: &str, digest: &str) -> Option<Gap> {
        let Some(known) = self.files.get(path).filter(|known| !known.parts.is_empty()) else {
            return Some(Gap::All);
        };
        if known.digest != digest {
            return Some(Gap::Changed);
        }
        match known.cover(self.replies) {
            Ok(_) => None,
            Err(1) => Some(Gap::All),
            Err(line) => Some(Gap::From(line)),
        }
    }
}

impl Version {
    /// Returns parts that were in view by this reply and make up the whole file, or else the first
    /// line that none has.
    fn cover(&self, reply: u64) -> Result<Vec<&Part>, usize> {
        let mut next_line = WHOLE_FILE.start;
        let mut used = Vec::new();
        while next_line < WHOLE_FILE.end {
            let has_line =
                |part: &&Part| part.since_reply <= reply && part.lines.contains(&next_line);
            // Of equals this takes the latest, which compaction drops last.
            let part = self
                .parts
                .iter()
                .filter(has_line)
                .max_by_key(|part| part.lines.end)
                .ok_or(next_line)?;
            next_line = part.lines.end;
            used.push(part);
        }
        Ok(used)
    }
}
