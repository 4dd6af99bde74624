//! What one turn, or one undo, did to files.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::version::Version;

/// The changes of one turn or one undo, and what is missing from them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub turn_id: String,
    pub began: SystemTime,
    /// When an undo or a redo last added to the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewed: Option<SystemTime>,
    /// The changes to take back, by path from the project's root.
    pub files: BTreeMap<String, Change>,
    /// The folders that the turn removed, and their modes. Undo makes them again, and redo removes
    /// them if empty.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, u32>,
    /// Changes that are taken back only when their path is named, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aside: Vec<Aside>,
    /// Files that the turn may have changed but that undo must leave, and why.
    pub left: BTreeMap<String, String>,
    /// Files that changed meanwhile, though not by the turn's calls.
    pub by_others: BTreeSet<String>,
    /// What else the person should know, such as why changes may be missing from `files`.
    pub gaps: BTreeSet<String>,
    pub ran_commands: bool,
    /// The other repositories in the project, which no command worked in or named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_looked_into: Vec<String>,
    /// The daemon died during the turn.
    pub unfinished: bool,
    /// An undo has been through this turn, or has said that it passed over it.
    #[serde(default)]
    pub told: bool,
}

/// One file's version before and after.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub before: Version,
    pub after: Version,
    /// Someone else edited the file between two of the turn's changes; `before` is their version.
    pub interleaved: bool,
    /// The name now stands for another file. If that has further names, they must keep their
    /// contents.
    #[serde(default)]
    pub relinked: bool,
}

impl Change {
    /// Creates a change that nobody else had a part in.
    pub fn new(before: Version, after: Version, relinked: bool) -> Self {
        Self {
            before,
            after,
            interleaved: false,
            relinked,
        }
    }
}

/// A change that undo takes back only when its file is asked for by name.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Aside {
    pub path: String,
    pub change: Change,
    /// Why taking it back needs `--force` as well, if it does.
    pub objection: Option<String>,
}

/// One thing that is learnt about a running turn.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Finding {
    Changed { path: String, change: Change },
    Aside(Aside),
    Left { path: String, why: String },
    ByOthers(String),
    Gap(String),
    RanCommands,
    NotLookedInto(Vec<String>),
}

impl Record {
    /// Creates a record without changes.
    pub fn new(turn_id: &str, began: SystemTime) -> Self {
        Self {
            turn_id: turn_id.into(),
            began,
            renewed: None,
            files: BTreeMap::new(),
            folders: BTreeMap::new(),
            aside: Vec::new(),
            left: BTreeMap::new(),
            by_others: BTreeSet::new(),
            gaps: BTreeSet::new(),
            ran_commands: false,
            not_looked_into: Vec::new(),
            unfinished: false,
            told: false,
        }
    }

    /// Adds a finding to the record.
    pub fn learn(&mut self, finding: Finding) {
        match finding {
            Finding::Changed { path, change } => self.add(path, change),
            Finding::Aside(aside) => self.aside.push(aside),
            Finding::Left { path, why } => _ = self.left.insert(path, why),
            Finding::ByOthers(path) => _ = self.by_others.insert(path),
            Finding::Gap(gap) => _ = self.gaps.insert(gap),
            Finding::RanCommands => self.ran_commands = true,
            Finding::NotLookedInto(names) => self.not_looked_into = names,
        }
    }

    /// Adds a change, joined with the one before it if nobody came in between.
    pub fn add(&mut self, path: String, mut change: Change) {
        match self.files.remove(&path) {
            Some(earlier) if earlier.after == change.before => {
                change.before = earlier.before;
                change.interleaved = earlier.interleaved;
                change.relinked |= earlier.relinked;
            }
            Some(earlier) => {
                change.interleaved = true;
                self.set_aside(
                    path.clone(),
                    earlier,
                    "someone else edited it later in the turn",
                );
            }
            None => {}
        }
        if change.before != change.after || change.after.is_unsaved() {
            self.files.insert(path, change);
        }
    }

    /// Keeps a change within reach of `--force`, if it can be taken back at all.
    pub fn set_aside(&mut self, path: String, change: Change, objection: &str) {
        if !change.before.is_unsaved() {
            self.aside.push(Aside {
                path,
                change,
                objection: Some(objection.into()),
            });
        }
    }

    /// Whether an undo that names no path stops here, because there is something to take back or to
    /// tell.
    pub fn is_pending(&self) -> bool {
        let has_remarks = !self.left.is_empty() || !self.gaps.is_empty() || self.unfinished;
        !self.files.is_empty() || has_remarks || !self.on_request().is_empty()
    }

    /// Returns the paths that need only be named to be put back, unless the person has been told of
    /// them.
    pub fn on_request(&self) -> BTreeSet<&str> {
        let offered = self
            .aside
            .iter()
            .filter(|aside| aside.objection.is_none() && !self.told);
        offered.map(|aside| aside.path.as_str()).collect()
    }

    /// Drops what is only there to be told, once the person has been.
    pub fn forget_remarks(&mut self) {
        self.left.clear();
        self.by_others.clear();
        self.gaps.clear();
        self.unfinished = false;
        self.told = true;
    }

    /// Returns when the record was begun, or last added to by an undo or a redo.
    pub fn last_used(&self) -> SystemTime {
        self.renewed.unwrap_or(self.began)
    }
}
