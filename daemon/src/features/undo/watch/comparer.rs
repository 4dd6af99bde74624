//! Finds how files have changed since a turn last saw them.

use std::sync::Arc;
use std::time::SystemTime;

use wstack_protocol::Result;

use super::notes::Notes;
use crate::features::undo::Site;
use crate::features::undo::activity::{Author, Spans};
use crate::features::undo::attribution::Attribution;
use crate::features::undo::baseline::{Content, Seen};
use crate::features::undo::record::Change;
use crate::features::undo::version::{Disk, Stamp, Version};

/// Between calls, a larger file that has changed is copied only once a call names it again.
const ROUTINE_BYTES: u64 = 16 << 20;

/// Compares files with a turn's notes, and adds each change to them under its author.
pub struct Comparer {
    site: Arc<Site>,
    session: String,
    spans: Arc<Spans>,
}

/// What is known beforehand about who wrote the files that are compared.
#[derive(Clone, Copy)]
pub enum Writer {
    /// One of the turn's tools has just written them, so nobody else can have.
    OwnTool,
    /// The author has to be worked out from the times of the change and of the calls.
    Unknown,
}

/// A file that may have changed, as it was found.
struct Suspect<'a> {
    name: &'a String,
    stamp: Option<Stamp>,
    at: SystemTime,
}

impl Comparer {
    /// Creates the comparer for a turn of `session`, during which the calls in `spans` run.
    pub fn new(site: Arc<Site>, session: String, spans: Arc<Spans>) -> Self {
        Self {
            site,
            session,
            spans,
        }
    }

    /// Records how these files have changed since they were seen, and returns those that have.
    pub fn compare(
        &self,
        notes: &mut Notes,
        names: &[String],
        writer: Writer,
    ) -> Result<Vec<String>> {
        let suspects = self.suspects(notes, names);
        let suspect_names = || suspects.iter().map(|suspect| suspect.name);
        if let Err(error) = notes
            .baseline
            .fetch(self.site.git.as_ref(), suspect_names())
        {
            notes.add_failure(&error);
            notes.baseline.fetch(None, suspect_names())?;
        }
        let mut changed = Vec::new();
        for suspect in &suspects {
            if self.compare_one(notes, suspect, writer)? {
                changed.push(suspect.name.clone());
            }
        }
        Ok(changed)
    }

    /// Returns what decides whose change a file's is, given the notes as they stand.
    pub fn attribution<'a>(&'a self, notes: &'a Notes) -> Attribution<'a> {
        Attribution {
            root: &self.site.root,
            session: &self.session,
            began: notes.record.began,
            is_running: notes.is_running(),
            clock: notes.clock,
            spans: &self.spans,
            baseline: &notes.baseline,
            coverage: &notes.coverage,
        }
    }

    /// Returns the files whose stamps do not rule out a change.
    fn suspects<'a>(&self, notes: &Notes, names: &'a [String]) -> Vec<Suspect<'a>> {
        let at = SystemTime::now();
        let mut disk = Disk::new(&self.site.root);
        let mut suspects = Vec::new();
        for name in names {
            let stamp = disk.stamp(name);
            let is_suspect = match notes.baseline.get(name) {
                Some(seen) => notes.baseline.may_have_changed(seen, stamp),
                None => stamp.is_some() && notes.coverage.absent_since(name).is_some(),
            };
            if is_suspect {
                suspects.push(Suspect { name, stamp, at });
            }
        }
        suspects
    }

    /// Reads a file again, and returns whether it has changed.
    fn compare_one(
        &self,
        notes: &mut Notes,
        suspect: &Suspect<'_>,
        writer: Writer,
    ) -> Result<bool> {
        let Suspect { name, stamp, at } = *suspect;
        let seen = notes.baseline.get(name);
        let is_ignored = seen.is_some_and(|seen| seen.is_ignored);
        let earlier_stamp = seen.and_then(|seen| seen.stamp);
        let before = notes.last_version(name).cloned().unwrap_or(Version::Absent);

        let is_small = stamp.is_none_or(|stamp| stamp.size <= ROUTINE_BYTES);
        let content = if notes.is_running() && is_small {
            notes.baseline.save(&self.site.root, name, stamp)?
        } else if before.is_unsaved() && stamp.is_some() {
            // Reading it would tell nothing.
            Content::Known(before.clone())
        } else {
            Content::Known(Version::identify(&self.site.root.join(name), stamp))
        };
        let after = content.version().cloned().unwrap_or(Version::Absent);

        let has_changed = before != after || after.is_unsaved() && stamp != earlier_stamp;
        if has_changed {
            let attribution = self.attribution(notes);
            let author = match writer {
                Writer::OwnTool => Author::Us,
                Writer::Unknown => attribution.author(name, stamp),
            };
            let relinked = stamp.map(|stamp| stamp.inode) != earlier_stamp.map(|stamp| stamp.inode);
            notes.baseline.keep_earlier(name)?;
            let change = Change::new(before, after, relinked);
            let findings = if is_ignored {
                attribution.findings_for_ignored(name, author, change)
            } else {
                attribution.findings(name, author, change, stamp)
            };
            for finding in findings {
                notes.learn(finding);
            }
        }
        let seen = Seen {
            stamp,
            at,
            content,
            is_ignored,
        };
        notes.add_file(name, seen);
        Ok(has_changed)
    }
}
