//! Failures that no person has heard of yet: the latest of each job, with a count. Also mail that
//! waits for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_protocol::Result;

use crate::base::storage::document;

pub struct News(Mutex<PathBuf>);

#[derive(Default, Serialize, Deserialize)]
struct Unheard {
    items: BTreeMap<String, (u64, String)>,
}

impl News {
    pub fn new(folder: &Path) -> Self {
        Self(folder.join("news.json").into())
    }

    /// Counts one more failure. May block.
    pub fn add(&self, about: &str, text: String) {
        tracing::warn!("{text}");
        self.change(about, |count| (count + 1, text));
    }

    /// For news that is no failure, of which only the latest matters. May block.
    pub fn replace(&self, about: &str, text: String) {
        self.change(about, |_| (1, text));
    }

    fn change(&self, about: &str, next: impl FnOnce(u64) -> (u64, String)) {
        let path = lock(&self.0);
        let mut unheard: Unheard = document::read(&path).ok().flatten().unwrap_or_default();
        let item = unheard.items.entry(about.into()).or_default();
        *item = next(item.0);
        document::write(&path, &unheard)
            .unwrap_or_else(|error| tracing::warn!("{}", error.message));
    }

    /// May block.
    pub fn take(&self) -> Result<Vec<String>> {
        let path = lock(&self.0);
        let Some(Unheard { items }) = document::read(&path)? else {
            return Ok(Vec::new());
        };
        _ = std::fs::remove_file(&*path);
        let line = |(count, text)| {
            if count > 1 {
                format!("{text} (the last of {count} failures)")
            } else {
                text
            }
        };
        Ok(items.into_values().map(line).collect())
    }
}
