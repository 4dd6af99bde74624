//! One subscriber's changes: gathered into batches, and traced to the calls that made them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};
use wstack_api::jobs::FileEvent;
use wstack_api::lock;
use wstack_protocol::SessionSummary;

use super::stamp::Stamp;
use super::tree::{Problem, Tree};
use crate::features::undo::Span;
use crate::sessions::SessionRegistry;

/// Files that never come to rest hold a batch back for this many quiet periods.
const MAX_PERIODS: u32 = 20;
const MAX_QUIET: Duration = Duration::from_secs(3600);
/// Formatters and generators end soon after they write. A test run goes on while a person saves.
const LAST_MOMENTS: Duration = Duration::from_secs(1);
const MAX_FILES_TOLD: usize = 50;

/// One thing that happened to one file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// The file's path from the checkout's root.
    pub path: String,
    /// What happened to it.
    pub event: FileEvent,
    /// The version that it has had since, unless it was deleted.
    pub stamp: Option<Stamp>,
    /// When that happened.
    pub at: SystemTime,
    /// The file itself is as it was, but the ignore rules have come to hide or to admit it.
    pub is_by_rules: bool,
}

/// One subscriber's stream of changes. The operating system's watches last as long as one of these
/// does.
pub struct Changes {
    /// The checkout that is watched.
    pub tree: Arc<Tree>,
    /// The changes as they come.
    pub receiver: UnboundedReceiver<Change>,
    /// Changes from before the watches were in place. They come first.
    pub missed: VecDeque<Change>,
}

impl Changes {
    /// Returns why changes may go unseen.
    pub fn problem(&self) -> Problem {
        self.tree.problem.clone()
    }

    /// Waits for the next change.
    pub async fn next(&mut self) -> Option<Change> {
        match self.missed.pop_front() {
            Some(change) => Some(change),
            None => self.receiver.recv().await,
        }
    }

    /// Takes the changes that have come already.
    pub fn waiting(&mut self) -> Vec<Change> {
        let mut waiting = Vec::from(std::mem::take(&mut self.missed));
        while let Ok(change) = self.receiver.try_recv() {
            waiting.push(change);
        }
        waiting
    }

    /// Takes what follows `first` until there has been a quiet period.
    pub async fn settle(&mut self, first: Change, quiet: Duration) -> Vec<Change> {
        let mut batch = vec![first];
        let quiet = quiet.min(MAX_QUIET);
        let latest = Instant::now() + quiet * MAX_PERIODS;
        while let Ok(Some(change)) =
            timeout_at(latest.min(Instant::now() + quiet), self.next()).await
        {
            batch.push(change);
        }
        batch
    }
}

/// Returns what a batch comes to. A file that came and went, like an editor's temporary one, is
/// left out.
pub fn net(batch: &[Change]) -> BTreeMap<String, FileEvent> {
    let mut files = BTreeMap::new();
    for Change { path, event, .. } in batch {
        let event = match (files.remove(path), *event) {
            (Some(FileEvent::Add), FileEvent::Delete) => continue,
            (Some(FileEvent::Add), _) => FileEvent::Add,
            (Some(FileEvent::Delete), FileEvent::Add) => FileEvent::Change,
            (_, event) => event,
        };
        files.insert(path.clone(), event);
    }
    files
}

/// Lists the first few files for a model, one to a line.
pub fn describe(files: &BTreeMap<String, FileEvent>) -> String {
    let line = |(path, event): (&String, &FileEvent)| {
        let verb = match event {
            FileEvent::Change => "changed",
            FileEvent::Add => "added",
            FileEvent::Delete => "deleted",
        };
        format!("{verb}: {:.400}", path.replace(char::is_control, "?"))
    };
    let mut lines: Vec<_> = files.iter().take(MAX_FILES_TOLD).map(line).collect();
    if files.len() > MAX_FILES_TOLD {
        lines.push(format!("and {} more", files.len() - MAX_FILES_TOLD));
    }
    lines.join("\n")
}

/// Returns the calls of the sessions that are meant, and of their subagents.
pub fn made_by(
    registry: &SessionRegistry,
    calls: &[Arc<Span>],
    is_meant: impl Fn(&SessionSummary) -> bool,
) -> Vec<Arc<Span>> {
    let works_for_one = |id: &str| {
        let found = registry.find(id, None);
        found.is_ok_and(|session| registry.lineage(&session).any(|member| is_meant(&member)))
    };
    let mut known = BTreeMap::new();
    let mut theirs = Vec::new();
    for call in calls {
        let id = call.session.as_str();
        if *known.entry(id).or_insert_with(|| works_for_one(id)) {
            theirs.push(call.clone());
        }
    }
    theirs
}

/// Whether some tool calls made a change.
#[derive(PartialEq)]
pub enum Blame {
    /// One of them names the file, or was a command that ended just after the change.
    Theirs,
    /// A command that does not name the file was in the middle of its work.
    Doubtful,
    /// None of them can have made it.
    NotTheirs,
}

/// Decides whether these calls made a change. No system says who wrote a file, so this goes by what
/// the calls named and when they ran.
pub fn blame(change: &Change, calls: &[Arc<Span>]) -> Blame {
    let running = || {
        calls
            .iter()
            .filter(|call| call.overlaps(change.at, change.at))
    };
    // The moment at which a command is cut short says nothing about what it was doing.
    let ended_soon = |call: &Span| {
        let was_cut_short = call.was_cut_short.load(Ordering::Relaxed);
        !was_cut_short && lock(&call.end).is_some_and(|end| end <= change.at + LAST_MOMENTS)
    };
    if running().any(|call| call.names(&change.path) || call.is_command && ended_soon(call)) {
        Blame::Theirs
    } else if running().any(|call| call.is_command) {
        Blame::Doubtful
    } else {
        Blame::NotTheirs
    }
}
