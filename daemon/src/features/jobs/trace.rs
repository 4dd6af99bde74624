//! The calls and the changes that a checkout saw during a watcher's latest run.
//!
//! They show which changes were the run's own. They are logged beside the job, so that a later
//! daemon can tell that too.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use wstack_api::lock;

use super::changes::Change;
use crate::base::storage;
use crate::features::undo::{CallLog, Ledger, Span, Spans};

/// How long a file tool is taken to have needed, if its daemon died before it ended.
const TOOL_TAKES: Duration = Duration::from_secs(1);

/// The trace of one job's latest run. The methods that touch its logs may block.
pub struct RunTrace {
    calls_file: PathBuf,
    changes_file: PathBuf,
    state: Mutex<Traced>,
}

#[derive(Default)]
struct Traced {
    /// The calls from before the recording began, or all of them once it has ended.
    calls: Vec<Arc<Span>>,
    recording: Option<Recording>,
}

/// What is held while a run goes on.
struct Recording {
    calls: Arc<Spans>,
    /// The ledger writes to it for as long as it is held.
    _call_log: Arc<CallLog>,
    /// It is opened for the first change.
    change_log: Option<File>,
}

impl RunTrace {
    /// Returns the trace that is logged in a job's folder, without reading it.
    pub fn new(folder: &Path) -> Self {
        Self {
            calls_file: folder.join("run-calls.jsonl"),
            changes_file: folder.join("run-changes.jsonl"),
            state: Mutex::default(),
        }
    }

    /// Reads the calls that an earlier daemon logged.
    pub fn load(&self) {
        let changes = self.changes();
        let last_seen = changes.iter().map(|change| change.at).max();
        // A command dies with its daemon, so a later change is somebody else's.
        let guess_end = |call: &Span| {
            if call.is_command {
                call.start.max(last_seen.unwrap_or(SystemTime::UNIX_EPOCH))
            } else {
                call.start + TOOL_TAKES
            }
        };
        lock(&self.state).calls = CallLog::new(self.calls_file.clone()).read(guess_end);
    }

    /// Forgets the last run, for one that is about to begin.
    pub fn clear(&self) {
        *lock(&self.state) = Traced::default();
        _ = fs::remove_file(&self.calls_file);
        self.forget_changes();
    }

    /// Forgets the changes, for a watcher that starts again from the files as they are.
    pub fn forget_changes(&self) {
        let mut state = lock(&self.state);
        if let Some(recording) = &mut state.recording {
            recording.change_log = None;
        }
        _ = fs::remove_file(&self.changes_file);
    }

    /// Adds the ledger's calls and the noted changes to the trace, until [`Self::stop`].
    pub fn record(&self, ledger: &Ledger) {
        let call_log = Arc::new(CallLog::new(self.calls_file.clone()));
        ledger.log_calls_to(&call_log);
        lock(&self.state).recording = Some(Recording {
            calls: ledger.calls(),
            _call_log: call_log,
            change_log: None,
        });
    }

    /// Ends the recording, and keeps what it has.
    pub fn stop(&self) {
        let mut state = lock(&self.state);
        if let Some(recording) = state.recording.take() {
            state.calls.extend(recording.calls.so_far());
        }
    }

    /// Logs a change, if a run is being recorded. If that fails, the file's own time must do.
    pub fn note(&self, change: &Change) {
        let mut state = lock(&self.state);
        let Some(Recording { change_log, .. }) = &mut state.recording else {
            return;
        };
        if change_log.is_none() {
            let mut options = storage::private_file();
            *change_log = options.append(true).open(&self.changes_file).ok();
        }
        if let Some(file) = change_log
            && let Ok(mut line) = serde_json::to_vec(change)
        {
            line.push(b'\n');
            _ = file.write_all(&line);
        }
    }

    /// Returns the calls that any session made in the checkout during the run.
    pub fn calls(&self) -> Vec<Arc<Span>> {
        let state = lock(&self.state);
        let mut calls = state.calls.clone();
        if let Some(recording) = &state.recording {
            calls.extend(recording.calls.so_far());
        }
        calls
    }

    /// Reads the changes that were seen during the run, oldest first.
    pub fn changes(&self) -> Vec<Change> {
        let log = fs::read(&self.changes_file).unwrap_or_default();
        let lines = log.split(|byte| *byte == b'\n');
        lines.flat_map(serde_json::from_slice).collect()
    }
}
