//! JSON files that carry a format version and are replaced whole.

use std::io::Write;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wstack_protocol::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// Reads a document, or returns `None` if there is none. One in a later format is an error.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = super::read_if_present(path)? else {
        return Ok(None);
    };
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::config(format!("`{}` is damaged: {cause}", path.display()))
            .hint("correct or remove it")
    };
    let decoded = wstack_text::decode(&bytes);
    if decoded.is_lossy {
        return Err(damaged(&"it is not saved as UTF-8"));
    }
    let document: Versioned<serde_json::Value> =
        serde_json::from_str(&decoded.text).map_err(|cause| damaged(&cause))?;
    if document.format > FORMAT {
        return Err(super::too_new(path));
    }
    serde_json::from_value(document.content)
        .map(Some)
        .map_err(|cause| damaged(&cause))
}

/// Replaces a document atomically and durably, unless it is in a later format.
pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    if std::fs::read(path).is_ok_and(|old| super::is_later(&old, FORMAT)) {
        return Err(super::too_new(path));
    }
    let document = Versioned {
        format: FORMAT,
        content,
    };
    let mut bytes = serde_json::to_vec_pretty(&document).map_err(Error::failed)?;
    bytes.push(b'\n');
    replace(path, &bytes)
}

/// Writes a new document that only has to survive the daemon, and not a power cut.
pub fn create_unsynced(path: &Path, content: &impl Serialize) -> Result<()> {
    let document = Versioned {
        format: FORMAT,
        content,
    };
    let bytes = serde_json::to_vec(&document).map_err(Error::failed)?;
    if let Some(folder) = path.parent() {
        super::create_directory(folder)?;
    }
    let file = super::private_file().write(true).open(path);
    file.and_then(|mut file| file.write_all(&bytes))
        .map_err(|cause| Error::io(format!("write `{}`", path.display()), cause))
}

/// Replaces any file of ours atomically; a new one is for its owner only.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    if let Some(folder) = path.parent() {
        super::create_directory(folder)?;
    }
    wstack_api::replace_file(&wstack_api::follow_links(path), bytes, 0o600)
        .map_err(|cause| Error::io(format!("write `{}`", path.display()), cause))
}
