//! The daemon's files. What a person would miss lives in plain files, and sled holds only what
//! those can rebuild.

pub mod document;
mod folders;
mod guidance;
mod index;
mod journal;
mod plugin_files;
mod repair;
mod titles;

use std::fs::{DirEntry, File, OpenOptions};
use std::io::ErrorKind;
use std::path::Path;

use wstack_protocol::{Error, Result};

pub use self::folders::{Folder, Folders, Former, Identity};
pub use self::guidance::{MemoryFiles, ModeFile};
pub use self::index::{Index, broken, has_failed};
pub use self::journal::{FORMAT, Journal};
pub use self::plugin_files::PluginFiles;

/// Returns options that create a missing file for its owner only.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true);
    options
}

/// Creates a directory and its missing parents so that they survive a crash.
pub fn create_directory(path: &Path) -> Result<()> {
    let missing: Vec<_> = path
        .ancestors()
        .take_while(|folder| !folder.exists())
        .collect();
    wstack_protocol::create_private_dir(path)?;
    missing.into_iter().try_for_each(sync_parent)
}

/// Reads a file, or returns `None` if there is none.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::io(format!("read `{}`", path.display()), cause)),
    }
}

/// Lists what can be read of a folder. A folder that is missing has no entries.
pub fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Makes a file's creation or removal durable.
pub fn sync_parent(path: &Path) -> Result<()> {
    let Some(parent) = path.parent().filter(|_| cfg!(unix)) else {
        return Ok(());
    };
    File::open(parent)
        .and_then(|folder| folder.sync_all())
        .map_err(|cause| Error::io(format!("sync `{}`", parent.display()), cause))
}

/// Returns whether this JSON has a later `format` than the one that is known.
pub fn is_later(json: &[u8], known: u32) -> bool {
    #[derive(serde::Deserialize)]
    struct Marked {
        format: u64,
    }
    serde_json::from_slice(json).is_ok_and(|Marked { format }| format > known.into())
}

/// Returns the error for a file in a format that this version does not know.
pub fn too_new(path: &Path) -> Error {
    Error::failed(format!(
        "`{}` was written by a later version of wstack",
        path.display()
    ))
    .hint("upgrade wstack")
}

/// Returns how many bytes a file has, or all the files in a folder. No link is followed.
pub fn size_of(path: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files
        .filter_map(|file| file.metadata().ok())
        .map(|found| found.len())
        .sum()
}
