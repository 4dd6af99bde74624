//! What happened while no person was looking: each job's latest failure, and mail that waits for
//! them. Their next command on a terminal shows it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_protocol::{Home, Result};

use crate::base::storage::document;

/// The file of unheard news, with one item for each subject. Its methods may block.
pub struct News {
    /// Locked while the file is read and rewritten.
    path: Mutex<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct Unheard {
    items: BTreeMap<String, Item>,
    /// By subject, the session that an item's latest text is about.
    #[serde(default)]
    sessions: BTreeMap<String, String>,
}

/// How often it has happened, and the latest text. It is stored as a pair.
#[derive(Default, Serialize, Deserialize)]
struct Item(u64, String);

impl News {
    /// Returns the news of a home.
    pub fn new(home: &Home) -> Self {
        Self {
            path: home.path().join("jobs").join("news.json").into(),
        }
    }

    /// Logs a failure, and counts it under its subject.
    pub fn add(&self, subject: &str, text: String) {
        self.add_about(None, subject, text);
    }

    /// Does as [`Self::add`], for a failure that may be a session's.
    pub fn add_about(&self, session_id: Option<String>, subject: &str, text: String) {
        tracing::warn!("{text}");
        self.change(session_id, subject, |count| Item(count + 1, text));
    }

    /// Stores news that is no failure, of which only the latest matters.
    pub fn replace(&self, subject: &str, text: String) {
        self.change(None, subject, |_| Item(1, text));
    }

    /// Returns a line for each item that is not about one of these sessions, and forgets all.
    pub fn take(&self, except: &[String]) -> Result<Vec<String>> {
        let path = lock(&self.path);
        let Some(Unheard {
            mut items,
            sessions,
        }) = document::read(&path)?
        else {
            return Ok(Vec::new());
        };
        _ = std::fs::remove_file(&*path);
        items.retain(|subject, _| sessions.get(subject).is_none_or(|id| !except.contains(id)));
        let line = |Item(count, text)| {
            if count > 1 {
                format!("{text} (the last of {count} failures)")
            } else {
                text
            }
        };
        Ok(items.into_values().map(line).collect())
    }

    fn change(&self, session_id: Option<String>, subject: &str, next: impl FnOnce(u64) -> Item) {
        let path = lock(&self.path);
        let mut unheard: Unheard = document::read(&path).ok().flatten().unwrap_or_default();
        let item = unheard.items.entry(subject.into()).or_default();
        *item = next(item.0);
        match session_id {
            Some(id) => unheard.sessions.insert(subject.into(), id),
            None => unheard.sessions.remove(subject),
        };
        if let Err(error) = document::write(&path, &unheard) {
            tracing::warn!("{}", error.message);
        }
    }
}
