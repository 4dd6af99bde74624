//! The sessions' titles, which are the start of their first prompts.
//!
//! Each is a file beside the database, because sled keeps a removed value's bytes on disk.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use wstack_protocol::{Error, Result};

/// A folder with one file for each session that has a title.
pub struct Titles {
    /// The folder that holds the files.
    pub folder: PathBuf,
}

impl Titles {
    /// Returns the titles that belong to the index in this folder.
    pub fn of_index(index: &Path) -> Self {
        Self {
            folder: index.join("titles"),
        }
    }

    /// Returns a session's title, which is empty if it has none.
    pub fn get(&self, id: &str) -> String {
        fs::read_to_string(self.folder.join(id)).unwrap_or_default()
    }

    /// Stores a title. It does not wait for the disk, since the journal can give the title again.
    pub fn set(&self, id: &str, title: &str) -> Result<()> {
        let path = self.folder.join(id);
        let file = super::private_file().write(true).truncate(true).open(&path);
        file.and_then(|mut file| file.write_all(title.as_bytes()))
            .map_err(|cause| Error::io(format!("write `{}`", path.display()), cause))
    }

    /// Removes a session's title, if it has one.
    pub fn remove(&self, id: &str) -> Result<()> {
        let path = self.folder.join(id);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(Error::io(format!("remove `{}`", path.display()), cause))
            }
            _ => Ok(()),
        }
    }

    /// Returns the ids of the sessions that have a title here.
    pub fn ids(&self) -> impl Iterator<Item = String> + use<> {
        let files = super::entries(&self.folder);
        files.map(|file| file.file_name().to_string_lossy().into_owned())
    }
}
