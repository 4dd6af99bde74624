//! Which session was changing files when: the evidence for whose change a file's is.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use wstack_api::lock;

use super::clock::TICK;
use super::version::ancestors;

/// How long a command may have run on after the daemon's last beat, of which there is one each
/// second.
const OUTLASTS_BEAT: Duration = Duration::from_secs(3);

/// One call that may change files.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    id: String,
    pub session: String,
    /// The sessions that it works for, if it is a subagent's.
    sponsors: Vec<String>,
    /// The files and folders that it is known to change.
    named: BTreeSet<String>,
    /// It may change others too.
    pub is_command: bool,
    start: SystemTime,
    pub end: Mutex<Option<SystemTime>>,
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
    log_path: PathBuf,
    log: Mutex<Option<File>>,
}

#[derive(Default)]
struct Members {
    spans: Vec<Weak<Span>>,
    watchers: Vec<Weak<Spans>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Logged {
    Began(Arc<Span>),
    Ended { id: String, at: SystemTime },
}

impl Activity {
    /// Creates the activity of the checkout that has this state folder.
    pub fn new(state: &Path) -> Self {
        Self {
            members: Mutex::default(),
            log_path: state.join("undo-calls.jsonl"),
            log: Mutex::default(),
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

    /// Adds a call. The log matters only while some turn `is_watching`.
    pub fn begin(&self, span: Span, is_watching: bool) -> Arc<Span> {
        let span = Arc::new(span);
        if is_watching {
            self.append(&Logged::Began(span.clone()));
        }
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
    pub fn end(&self, span: &Span, is_watching: bool) {
        let at = SystemTime::now();
        *lock(&span.end) = Some(at);
        if is_watching {
            self.append(&Logged::Ended {
                id: span.id.clone(),
                at,
            });
        }
    }

    /// Returns the calls that an earlier daemon logged. Those that it did not see end ended soon
    /// after its last beat.
    pub fn logged(&self, last_beat: SystemTime) -> Arc<Spans> {
        let log = fs::read(&self.log_path).unwrap_or_default();
        let mut spans = HashMap::new();
        for line in log.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Logged::Began(span)) => {
                    *lock(&span.end) = Some(last_beat.max(span.start) + OUTLASTS_BEAT);
                    spans.insert(span.id.clone(), span);
                }
                Ok(Logged::Ended { id, at }) => {
                    if let Some(span) = spans.get(&id) {
                        *lock(&span.end) = Some(at);
                    }
                }
                Err(_) => {}
            }
        }
        Arc::new(Spans(Mutex::new(spans.into_values().collect())))
    }

    /// Removes the log, for when no turn is being watched.
    pub fn clear_log(&self) {
        let mut log = lock(&self.log);
        *log = None;
        _ = fs::remove_file(&self.log_path);
    }

    /// A line that is lost costs nothing but certainty: its changes are then set aside, and can
    /// still be named.
    fn append(&self, logged: &Logged) {
        let mut log = lock(&self.log);
        if log.is_none() {
            *log = crate::base::storage::private_file()
                .append(true)
                .open(&self.log_path)
                .ok();
        }
        if let (Some(log), Ok(mut line)) = (log.as_mut(), serde_json::to_vec(logged)) {
            line.push(b'\n');
            _ = log.write_all(&line);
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
