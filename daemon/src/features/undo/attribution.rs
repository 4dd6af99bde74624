//! Decides whose change a file's is, and so whether undo takes it back, offers it, or leaves it.

use std::path::Path;
use std::time::SystemTime;

use wstack_api::FILE_NAMES_IGNORE_CASE;

use super::activity::{Author, Evidence, Spans};
use super::baseline::Baseline;
use super::clock::FileClock;
use super::folders::database_of;
use super::record::{Aside, Change, Finding};
use super::survey::Coverage;
use super::version::{Stamp, Version};

const BY_OTHERS: &str = "it was changed during the turn, but not by its calls";

/// What is known of one turn at the moment that a change is found.
pub struct Attribution<'a> {
    pub root: &'a Path,
    pub session: &'a str,
    pub began: SystemTime,
    pub is_running: bool,
    pub clock: FileClock,
    pub spans: &'a Spans,
    pub baseline: &'a Baseline,
    pub coverage: &'a Coverage,
}

impl Attribution<'_> {
    /// Decides who has changed a file since it was last seen. It has `stamp` now.
    pub fn author(&self, name: &str, stamp: Option<Stamp>) -> Author {
        let last_seen = self.baseline.get(name).map(|seen| seen.at);
        let since = last_seen
            .or_else(|| self.coverage.absent_since(name))
            .unwrap_or(self.began);
        // A file whose folder was moved keeps its old time.
        let changed = stamp
            .map(|stamp| stamp.changed)
            .filter(|time| !self.clock.is_before(*time, since));
        let changed = changed.map(|time| self.clock.convert(time));
        self.spans.author(
            self.session,
            name,
            &Evidence {
                since,
                at: changed,
                slack: self.clock.slack(),
            },
        )
    }

    /// Returns what the turn's record gains from a change.
    pub fn findings(
        &self,
        name: &str,
        author: Author,
        change: Change,
        stamp: Option<Stamp>,
    ) -> Vec<Finding> {
        let path = name.to_owned();
        let objection = match author {
            Author::Others => BY_OTHERS,
            Author::Unclear => "another session was changing files at the same time",
            Author::Us if change.before == Version::Absent && self.is_only_copy(name, stamp) => {
                "it was moved here from a place that undo cannot restore"
            }
            Author::Us => return vec![Finding::Changed { path, change }],
        };
        let mut findings = Vec::new();
        if author == Author::Others {
            findings.push(Finding::ByOthers(path.clone()));
        } else {
            findings.push(Finding::Left {
                path: path.clone(),
                why: objection.into(),
            });
        }
        if matches!(change.before, Version::File { .. } | Version::Link { .. }) {
            findings.push(Finding::Aside(Aside {
                path,
                change,
                objection: Some(objection.into()),
            }));
        }
        findings
    }

    /// The same for an ignored file that no call named. One that is gone is brought back. One that
    /// is still there may be a database or a log that a program has open, so it is put back only on
    /// request.
    pub fn findings_for_ignored(&self, name: &str, author: Author, change: Change) -> Vec<Finding> {
        if change.after == Version::Absent && !self.is_journal_of_database(name) {
            return self.findings(name, author, change, None);
        }
        // While the turn runs, the version from before others' change is the one from before its
        // commands too.
        let is_wanted = author != Author::Others || self.is_running;
        if !is_wanted || change.before.is_unsaved() {
            return Vec::new();
        }
        let objection = (author == Author::Others).then(|| BY_OTHERS.into());
        vec![Finding::Aside(Aside {
            path: name.into(),
            change,
            objection,
        })]
    }

    /// SQLite removes these itself. Beside a database that has moved on, an old one would corrupt
    /// it.
    fn is_journal_of_database(&self, name: &str) -> bool {
        database_of(name).is_some_and(|database| self.root.join(database).exists())
    }

    /// Whether a new name stands for an old file that would not come back under its earlier name.
    fn is_only_copy(&self, name: &str, stamp: Option<Stamp>) -> bool {
        let is_old = |stamp: &Stamp| {
            stamp
                .born
                .is_some_and(|born| self.clock.is_before(born, self.began))
        };
        let Some(stamp) = stamp.filter(is_old) else {
            return false;
        };
        // After `mv a A` on such a disk, `a` seems never to have gone.
        let is_respelt = FILE_NAMES_IGNORE_CASE
            && self
                .baseline
                .names()
                .any(|other| other != name && other.eq_ignore_ascii_case(name));
        is_respelt || !self.baseline.has_saved(stamp)
    }
}
