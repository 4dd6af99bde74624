//! A file of the calls that were made in a checkout, for the next daemon if this one dies.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wstack_api::lock;

use super::activity::Span;

/// A log of when calls began and ended. It is not synced, and its methods may block.
pub struct CallLog {
    path: PathBuf,
    file: Mutex<Option<File>>,
}

/// One line of the log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Logged {
    Began(Arc<Span>),
    Ended {
        id: String,
        at: SystemTime,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        was_cancelled: bool,
    },
}

impl CallLog {
    /// Returns the log at this path. The file is made by the first line.
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            file: Mutex::default(),
        }
    }

    /// Returns the logged calls. `guess_end` says until when one may have run whose end is missing.
    pub fn read(&self, guess_end: impl Fn(&Span) -> SystemTime) -> Vec<Arc<Span>> {
        let log = fs::read(&self.path).unwrap_or_default();
        let mut spans = HashMap::new();
        for line in log.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Logged::Began(span)) => {
                    let end = guess_end(&span);
                    *lock(&span.end) = Some(end);
                    span.was_cut_short.store(true, Ordering::Relaxed);
                    spans.insert(span.id.clone(), span);
                }
                Ok(Logged::Ended {
                    id,
                    at,
                    was_cancelled,
                }) => {
                    if let Some(span) = spans.get(&id) {
                        *lock(&span.end) = Some(at);
                        span.was_cut_short.store(was_cancelled, Ordering::Relaxed);
                    }
                }
                Err(_) => {}
            }
        }
        spans.into_values().collect()
    }

    /// Removes the file.
    pub fn clear(&self) {
        let mut file = lock(&self.file);
        *file = None;
        _ = fs::remove_file(&self.path);
    }

    /// Adds a line. One that is lost costs nothing but certainty about who changed a file.
    pub(super) fn append(&self, logged: &Logged) {
        let mut file = lock(&self.file);
        if file.is_none() {
            let mut options = crate::base::storage::private_file();
            *file = options.append(true).open(&self.path).ok();
        }
        if let Some(file) = file.as_mut()
            && let Ok(mut line) = serde_json::to_vec(logged)
        {
            line.push(b'\n');
            _ = file.write_all(&line);
        }
    }
}
