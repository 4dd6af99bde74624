//! Lists what is copied of a folder. Two equal listings show that nobody changed it in between.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use super::cargo::Artefacts;
use super::folders::{Folder, Kind};
use crate::features::worktrees::ignored::last_change;

/// What tools keep in `node_modules` of the project's own sources, compiled or by their paths.
const PROJECT_CACHES: [&str; 7] = [
    ".astro",
    ".cache",
    ".nitro",
    ".tmp",
    ".vite",
    ".vite-temp",
    ".vitest",
];

/// The entries of a folder, each after the folder that it lies in.
#[derive(PartialEq)]
pub struct Listing {
    pub entries: Vec<Entry>,
}

/// A file, a folder or a link.
#[derive(PartialEq)]
pub struct Entry {
    /// Its path from the top of the listing, which is empty for the top itself.
    pub name: PathBuf,
    pub content: Content,
}

/// What an entry is.
#[derive(PartialEq)]
pub enum Content {
    Folder,
    File {
        bytes: u64,
        changed: Option<SystemTime>,
    },
    Link(PathBuf),
}

impl Listing {
    /// Lists a folder of the checkout at `root`. It follows no link, and leaves out pipes, sockets
    /// and devices.
    pub fn of(root: &Path, folder: &Folder) -> io::Result<Self> {
        let top = root.join(&folder.name);
        let artefacts = (folder.kind == Kind::Cargo).then(|| Artefacts::of(&top, root));
        let name_of = |path: &Path| path.strip_prefix(&top).unwrap_or(path).to_owned();
        let is_wanted = |entry: &walkdir::DirEntry| match &artefacts {
            _ if entry.depth() == 0 => true,
            Some(artefacts) => artefacts.includes(&name_of(entry.path())),
            None => !is_checkouts_own(entry.path()),
        };
        let walk = WalkDir::new(&top).follow_root_links(false);
        let mut entries = Vec::new();
        for entry in walk.sort_by_file_name().into_iter().filter_entry(is_wanted) {
            let entry = entry?;
            let kind = entry.file_type();
            let content = if kind.is_dir() {
                Content::Folder
            } else if kind.is_symlink() {
                Content::Link(entry.path().read_link()?)
            } else if kind.is_file() {
                let metadata = entry.metadata()?;
                Content::File {
                    bytes: metadata.len(),
                    changed: last_change(&metadata),
                }
            } else {
                continue;
            };
            let name = name_of(entry.path());
            entries.push(Entry { name, content });
        }
        Ok(Self { entries })
    }

    /// Returns how much of the disk a copy takes.
    pub fn bytes(&self) -> u64 {
        let sizes = self.entries.iter().map(Entry::bytes_on_disk);
        sizes.fold(0, u64::saturating_add)
    }

    /// Returns when one of the files last changed.
    pub fn last_change(&self) -> Option<SystemTime> {
        let times = self.entries.iter().filter_map(|entry| match entry.content {
            Content::File { changed, .. } => changed,
            _ => None,
        });
        times.max()
    }
}

impl Entry {
    /// Returns the size in whole blocks, which is far more for a folder of small files.
    pub fn bytes_on_disk(&self) -> u64 {
        const BLOCK: u64 = 4096;

        match self.content {
            Content::File { bytes, .. } => bytes.next_multiple_of(BLOCK),
            Content::Folder => BLOCK,
            Content::Link(_) => 0,
        }
    }
}

/// Whether an entry holds only in the checkout that it is in. Compiled Python has the paths of an
/// editable install in it.
fn is_checkouts_own(path: &Path) -> bool {
    let is_in_node_modules = path
        .parent()
        .is_some_and(|top| top.ends_with("node_modules"));
    path.ends_with(".git")
        || path.ends_with("__pycache__")
        || is_in_node_modules && PROJECT_CACHES.iter().any(|name| path.ends_with(name))
}
