//! Where plugins keep their documents.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wstack_api::Storage;
use wstack_protocol::{Error, Result, digest};

use super::document;

/// Plugins' documents, one file each, under a session's or a project's directory.
pub struct PluginFiles(PathBuf);

#[derive(Serialize, Deserialize)]
struct Entry {
    key: String,
    value: Value,
}

impl PluginFiles {
    /// Creates the storage of the session or project that has this directory.
    pub fn new(owner: &Path) -> Self {
        Self(owner.join("plugin-data"))
    }

    /// Returns a key's file. A key that some file system would not keep apart from all others gets
    /// its digest added.
    fn path(&self, key: &str) -> PathBuf {
        let is_safe = |c: &char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(*c);
        let name: String = key.chars().filter(is_safe).take(80).collect();
        self.0.join(if name == key {
            format!("{name}.json")
        } else {
            format!("{name}+{}.json", &digest(key.as_bytes())[..16])
        })
    }
}

impl Storage for PluginFiles {
    fn load(&self, key: &str) -> Result<Option<Value>> {
        Ok(document::read::<Entry>(&self.path(key))?.map(|entry| entry.value))
    }

    fn folder(&self) -> Option<PathBuf> {
        Some(self.0.clone())
    }

    fn save(&self, key: &str, value: Option<Value>) -> Result<()> {
        let path = self.path(key);
        if let Some(value) = value {
            let key = key.into();
            return document::write(&path, &Entry { key, value });
        }
        match std::fs::remove_file(&path) {
            Ok(()) => super::sync_parent(&path),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(Error::io(format!("remove `{}`", path.display()), cause)),
        }
    }
}
