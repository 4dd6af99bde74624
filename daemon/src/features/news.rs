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
        tracing::warn!("{text}");
        self.change(subject, |count| Item(count + 1, text));
    }

    /// Stores news that is no failure, of which only the latest matters.
    pub fn replace(&self, subject: &str, text: String) {
        self.change(subject, |_| Item(1, text));
    }

    /// Returns a line for each item, and forgets them.
    pub fn take(&self) -> Result<Vec<String>> {
        let path = lock(&self.path);
        let Some(Unheard { items }) = document::read(&path)? else {
            return Ok(Vec::new());
        };
        _ = std::fs::remove_file(&*path);
        let line = |Item(count, text)| {
            if count > 1 {
                format!("{text} (the last of {count} failures)")
            } else {
                text
            }
        };
        Ok(items.into_values().map(line).collect())
    }

    fn change(&self, subject: &str, next: impl FnOnce(u64) -> Item) {
        let path = lock(&self.path);
        let mut unheard: Unheard = document::read(&path).ok().flatten().unwrap_or_default();
        let item = unheard.items.entry(subject.into()).or_default();
        *item = next(item.0);
        if let Err(error) = document::write(&path, &unheard) {
            tracing::warn!("{}", error.message);
        }
    }
}
