//! One subscriber's changes: gathered into batches, and traced to the calls that made them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};
use wstack_api::jobs::FileEvent;
use wstack_api::lock;
use wstack_protocol::SessionSummary;

use super::tree::{Problem, Tree};
use crate::daemon::Daemon;
use crate::features::undo::Span;

/// Files that never come to rest hold a batch back for this many quiet periods.
const MAX_PERIODS: u32 = 20;
const MAX_QUIET: Duration = Duration::from_secs(3600);
/// Formatters and generators end soon after they write. A test run goes on while a person saves.
const LAST_MOMENTS: Duration = Duration::from_secs(1);
const MAX_FILES_TOLD: usize = 50;

#[derive(Clone)]
pub struct Change {
    /// From the checkout's root.
    pub path: String,
    pub event: FileEvent,
    pub at: SystemTime,
}

/// The operating system's watches last as long as one of these does.
pub struct Changes {
    pub tree: Arc<Tree>,
    pub receiver: UnboundedReceiver<Change>,
    /// Changes from before the watches were in place. They come first.
    pub missed: Vec<Change>,
}

impl Changes {
    pub fn problem(&self) -> Problem {
        self.tree.problem.clone()
    }

    pub async fn next(&mut self) -> Option<Change> {
        match self.missed.pop() {
            Some(change) => Some(change),
            None => self.receiver.recv().await,
        }
    }

    /// Takes what follows `first` until there has been a quiet period.
    pub async fn settle(&mut self, first: Change, quiet: Duration) -> Vec<Change> {
        let (mut batch, quiet) = (vec![first], quiet.min(MAX_QUIET));
        let latest = Instant::now() + quiet * MAX_PERIODS;
        while let Ok(Some(change)) =
            timeout_at(latest.min(Instant::now() + quiet), self.next()).await
        {
            batch.push(change);
        }
        batch
    }
}

/// What a batch comes to. A file that came and went, like an editor's temporary one, is left out.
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

pub fn describe(files: &BTreeMap<String, FileEvent>) -> String {
    let line = |(path, event): (&String, &FileEvent)| {
        let verb = match event {
            FileEvent::Change => "changed",
            FileEvent::Add => "added",
            FileEvent::Delete => "deleted",
        };
        format!("{verb}: {:.400}", path.replace(char::is_control, "?"))
    };
    let more = files
        .len()
        .checked_sub(MAX_FILES_TOLD)
        .filter(|more| *more > 0)
        .map(|it| format!("and {it} more"));
    files
        .iter()
        .take(MAX_FILES_TOLD)
        .map(line)
        .chain(more)
        .collect::<Vec<_>>()
        .join("\n")
}

/// The calls of the sessions that are meant, and of their subagents.
pub fn made_by(
    daemon: &Daemon,
    calls: &[Arc<Span>],
    is_meant: impl Fn(&SessionSummary) -> bool,
) -> Vec<Arc<Span>> {
    let (mut known, find) = (BTreeMap::new(), |id: &str| {
        daemon.sessions.find(id, None).ok()
    });
    let judge = |id: &str| {
        std::iter::successors(find(id), |it| find(it.parent.as_ref()?)).any(|it| is_meant(&it))
    };
    calls
        .iter()
        .filter(|call| {
            *known
                .entry(&call.session)
                .or_insert_with(|| judge(&call.session))
        })
        .cloned()
        .collect()
}

#[derive(PartialEq)]
pub enum Blame {
    Theirs,
    /// A command that does not name the file was in the middle of its work.
    Doubtful,
    NotTheirs,
}

/// No system says who wrote a file, so this goes by what the calls named and when they ran.
pub fn blame(change: &Change, calls: &[Arc<Span>]) -> Blame {
    let running = || {
        calls
            .iter()
            .filter(|call| call.overlaps(change.at, change.at))
    };
    let ended_soon =
        |call: &Span| lock(&call.end).is_some_and(|end| end <= change.at + LAST_MOMENTS);
    if running().any(|call| call.names(&change.path) || call.is_command && ended_soon(call)) {
        Blame::Theirs
    } else if running().any(|call| call.is_command) {
        Blame::Doubtful
    } else {
        Blame::NotTheirs
    }
}
