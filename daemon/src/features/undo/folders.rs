//! Listing folders without git.

use std::path::Path;

use walkdir::WalkDir;
use wstack_api::with_slashes;

use super::version::Stamp;
use crate::base::rebuilt;

/// Whether a folder below the root is one that a tool can make again.
pub fn is_cache(root: &Path, name: &str) -> bool {
    !name.is_empty() && rebuilt::is_cache(&root.join(name))
}

/// Whether a folder below the root is the top of another repository, or of a submodule.
pub fn is_repository(root: &Path, name: &str) -> bool {
    !name.is_empty() && root.join(name).join(".git").exists()
}

/// Returns a name without its folders.
pub fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// The files and links under a folder.
#[derive(Default)]
pub struct Contents {
    pub files: Vec<(String, Stamp)>,
    /// The folders that were entered.
    pub folders: Vec<String>,
    /// A file or folder that could not be listed, and why.
    pub problem: Option<String>,
}

/// Lists a folder, by names from `root`, or returns `None` past `limit` entries. No link is
/// followed.
///
/// `enter` is asked about each folder, the first one too. The project's own `.git` is always left
/// out.
pub fn walk(
    root: &Path,
    folder: &str,
    limit: usize,
    mut enter: impl FnMut(&str) -> bool,
) -> Option<Contents> {
    let mut contents = Contents::default();
    let mut entries = WalkDir::new(root.join(folder))
        .follow_root_links(false)
        .into_iter();
    let mut count = 0;
    while let Some(entry) = entries.next() {
        count += 1;
        if count > limit {
            return None;
        }
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => {
                let has_gone = cause
                    .io_error()
                    .is_some_and(|cause| cause.kind() == std::io::ErrorKind::NotFound);
                if !has_gone {
                    contents.problem = Some(cause.to_string());
                }
                continue;
            }
        };
        let relative = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let name = name_of(relative);
        if name.is_none() {
            contents.problem = Some(format!("the name `{}` is not UTF-8", relative.display()));
        }
        let name = name.filter(|name| name != ".git");
        if entry.file_type().is_dir() {
            match name.filter(|name| enter(name)) {
                Some(name) => contents.folders.push(name),
                None => entries.skip_current_dir(),
            }
        } else if let (Some(name), Ok(found)) = (name, entry.metadata()) {
            contents
                .files
                .extend(Stamp::of(&found).map(|stamp| (name, stamp)));
        }
    }
    Some(contents)
}

/// Returns the name that records use for a path from the root. The root's own is empty.
pub fn name_of(relative: &Path) -> Option<String> {
    if relative.to_str()?.is_empty() {
        return Some(String::new());
    }
    Some(with_slashes(relative))
}

/// The endings of the files in which SQLite keeps a part of the database whose name they start
/// with.
const JOURNAL_ENDINGS: [&str; 3] = ["-wal", "-shm", "-journal"];

/// Returns the name of the database that a file is a journal of, if it seems to be one.
pub fn database_of(name: &str) -> Option<&str> {
    JOURNAL_ENDINGS
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
}

/// Returns the name of the log that a file would have, if it seems to be an SQLite database.
pub fn write_ahead_log_of(name: &str) -> Option<String> {
    let is_database = [".db", ".db3", ".sqlite", ".sqlite3"]
        .iter()
        .any(|ending| name.ends_with(ending));
    is_database.then(|| format!("{name}-wal"))
}
