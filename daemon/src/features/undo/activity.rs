//! Which session was changing files when: the evidence for whose change a file's is.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use wstack_api::lock;

use super::call_log::{CallLog, Logged};
use super::clock::TICK;
use super::version::ancestors;

/// How long a command may have run on after the daemon's last beat, of which there is one each
/// second.
const OUTLASTS_BEAT: Duration = Duration::from_secs(3);

/// One call that may change files.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    pub(super) id: String,
    pub session: String,
    /// The sessions that it works for, if it is a subagent's.
    sponsors: Vec<String>,
    /// The files and folders that it is known to change.
    named: BTreeSet<String>,
    /// It may change others too.
    pub is_command: bool,
    pub start: SystemTime,
    pub end: Mutex<Option<SystemTime>>,
    /// It comes from a log, and was cancelled or died with its daemon.
    #[serde(skip)]
    pub was_cut_short: AtomicBool,
}

impl Span {
    /// Creates the span of a call that starts now.
    pub fn new(
        session: &str,
        sponsors: Vec<String>,
        named: BTreeSet<String>,
        is_command: bool,
    ) -> Self {
        Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            session: session.into(),
            sponsors,
            named,
            is_command,
            start: SystemTime::now(),
            end: Mutex::default(),
            was_cut_short: AtomicBool::new(false),
        }
    }

    /// Returns whether the call names this path, or a folder above it.
    pub fn names(&self, path: &str) -> bool {
        ancestors(path).any(|name| self.named.contains(name))
    }

    /// Returns whether the call was running at some time between `from` and `to`.
    pub fn overlaps(&self, from: SystemTime, to: SystemTime) -> bool {
        self.start - TICK <= to && lock(&self.end).is_none_or(|end| from <= end)
    }

    fn is_for(&self, session: &str) -> bool {
        self.session == session || self.sponsors.iter().any(|sponsor| sponsor == session)
    }
}

/// The calls of one checkout's sessions. They are logged too, so that the next daemon knows them if
/// this one dies.
pub struct Activity {
    members: Mutex<Members>,
    log: CallLog,
}

#[derive(Default)]
struct Members {
    spans: Vec<Weak<Span>>,
    watchers: Vec<Weak<Spans>>,
    /// The logs that others keep.
    logs: Vec<Weak<CallLog>>,
}

impl Activity {
    /// Creates the activity of the checkout that has this state folder.
    pub fn new(state: &Path) -> Self {
        Self {
            members: Mutex::default(),
            log: CallLog::new(state.join("undo-calls.jsonl")),
        }
    }

    /// Returns the calls that are running, to which all are added that begin while the value is
    /// held.
    pub fn watch(&self) -> Arc<Spans> {
        let mut members = lock(&self.members);
        let running = members.spans.iter().filter_map(Weak::upgrade).collect();
        let spans = Arc::new(Spans(Mutex::new(running)));
        members.watchers.push(Arc::downgrade(&spans));
        spans
    }

    /// Also writes the calls to `log`, for as long as someone holds that.
    pub fn log_to(&self, log: &Arc<CallLog>) {
        let logs = &mut lock(&self.members).logs;
        logs.retain(|other| other.strong_count() > 0);
        logs.push(Arc::downgrade(log));
    }

    /// Adds a call. The log matters only while some turn `is_watching`.
    pub fn begin(&self, span: Span, is_watching: bool) -> Arc<Span> {
        let span = Arc::new(span);
        self.append(&Logged::Began(span.clone()), is_watching);
        let mut members = lock(&self.members);
        members.spans.retain(|other| other.strong_count() > 0);
        members.spans.push(Arc::downgrade(&span));
        members
            .watchers
            .retain(|watcher| watcher.strong_count() > 0);
        for watcher in members.watchers.iter().filter_map(Weak::upgrade) {
            lock(&watcher.0).push(span.clone());
        }
        span
    }

    /// Notes that a call has lasted until now.
    pub fn end(&self, span: &Span, was_cancelled: bool, is_watching: bool) {
        let at = SystemTime::now();
        *lock(&span.end) = Some(at);
        let ended = Logged::Ended {
            id: span.id.clone(),
            at,
            was_cancelled,
        };
        self.append(&ended, is_watching);
    }

    /// Returns the calls that an earlier daemon logged. Those that it did not see end ended soon
    /// after its last beat.
    pub fn logged(&self, last_beat: SystemTime) -> Arc<Spans> {
        let spans = self
            .log
            .read(|span| last_beat.max(span.start) + OUTLASTS_BEAT);
        Arc::new(Spans(Mutex::new(spans)))
    }

    /// Removes the log, for when no turn is being watched.
    pub fn clear_log(&self) {
        self.log.clear();
    }

    fn append(&self, logged: &Logged, is_watching: bool) {
        if is_watching {
            self.log.append(logged);
        }
        let others = lock(&self.members).logs.clone();
        for log in others.iter().filter_map(Weak::upgrade) {
            log.append(logged);
        }
    }
}

/// The calls that were running at some time since a turn began to watch.
#[derive(Default)]
pub struct Spans(Mutex<Vec<Arc<Span>>>);

/// Who changed a file, from the point of view of one session.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Us,
    Others,
    Unclear,
}

/// What is known of when a file changed.
pub struct Evidence {
    /// When the file was last seen unchanged.
    pub since: SystemTime,
    /// The file's own time, which a removed or moved one lacks.
    pub at: Option<SystemTime>,
    /// How much earlier than `at` the change may have been.
    pub slack: Duration,
}

impl Spans {
    /// Returns the calls that have been seen until now.
    pub fn so_far(&self) -> Vec<Arc<Span>> {
        lock(&self.0).clone()
    }

    /// Decides who changed a file, where "us" is `session` and its subagents.
    pub fn author(&self, session: &str, path: &str, evidence: &Evidence) -> Author {
        let spans = lock(&self.0);
        let now = SystemTime::now();
        let from = evidence.at.map_or(evidence.since, |at| at - evidence.slack);
        let to = evidence.at.unwrap_or(now);
        let suspects = spans.iter().filter(|span| span.overlaps(from, to));
        let (ours, theirs): (Vec<_>, Vec<_>) = suspects.partition(|span| span.is_for(session));
        let names_it = |spans: &[&Arc<Span>]| spans.iter().any(|span| span.names(path));
        let has_command = |spans: &[&Arc<Span>]| spans.iter().any(|span| span.is_command);

        let named_by_us = names_it(&ours);
        if !named_by_us && (!has_command(&ours) || names_it(&theirs)) {
            return Author::Others;
        }
        // If they changed it at another time, taking back our change would take theirs with it.
        let ever_named_by_others = spans.iter().any(|span| {
            !span.is_for(session) && span.overlaps(evidence.since, now) && span.names(path)
        });
        if ever_named_by_others || !named_by_us && has_command(&theirs) {
            return Author::Unclear;
        }
        Author::Us
    }
}
