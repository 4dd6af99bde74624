//! What lists quote from each conversation: its title and how its last turn ended.
//!
//! Each session has a file beside the database, because sled keeps a removed value's bytes on disk.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wstack_protocol::{Ending, Error, Result, SessionSummary};

/// A folder with one file for each session that has a title.
pub struct Titles {
    /// The folder that holds the files.
    pub folder: PathBuf,
}

/// The parts of a summary that quote the conversation.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Quotes {
    title: String,
    ending: Option<Ending>,
}

impl Titles {
    /// Returns the titles that belong to the index in this folder.
    pub fn of_index(index: &Path) -> Self {
        Self {
            folder: index.join("titles"),
        }
    }

    /// Takes the title and the ending out of a summary, and returns what its file should hold.
    pub fn take_from(summary: &mut SessionSummary) -> String {
        let quotes = Quotes {
            title: std::mem::take(&mut summary.title),
            ending: summary.ending.take(),
        };
        if quotes == Quotes::default() {
            return String::new();
        }
        serde_json::to_string(&quotes).unwrap_or_default()
    }

    /// Gives a summary the title and the ending that its file holds.
    pub fn restore(&self, summary: &mut SessionSummary) {
        let quotes: Quotes = serde_json::from_str(&self.get(&summary.id)).unwrap_or_default();
        summary.title = quotes.title;
        summary.ending = quotes.ending;
    }

    /// Returns the text of a session's file, which is empty if it has none.
    pub fn get(&self, id: &str) -> String {
        fs::read_to_string(self.folder.join(id)).unwrap_or_default()
    }

    /// Writes a session's file. It does not wait for the disk, since the journal has all of it.
    pub fn set(&self, id: &str, text: &str) -> Result<()> {
        let path = self.folder.join(id);
        let file = super::private_file().write(true).truncate(true).open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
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
