//! What a path holds: nothing, a file or a link.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use wstack_protocol::Result;

use super::clock::FileTime;

/// Larger files are neither copied nor read.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// What is at a path, in a form that can be compared and put back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Version {
    Absent,
    File {
        digest: String,
        mode: u32,
    },
    Link {
        target: PathBuf,
    },
    /// Something is there, but its contents are not known.
    Unsaved {
        why: String,
    },
}

impl Version {
    /// Returns the version of a file that has no copy, for this reason.
    pub fn unsaved(why: impl Into<String>) -> Self {
        Self::Unsaved { why: why.into() }
    }

    /// Reads what `stamp` found at `path`. For a file, `digest` is asked for the name of its
    /// contents.
    pub fn read(
        path: &Path,
        stamp: Option<Stamp>,
        digest: impl FnOnce(&mut File) -> Result<String>,
    ) -> Result<Self> {
        let Some(stamp) = stamp else {
            return Ok(Self::Absent);
        };
        if stamp.is_link {
            return Ok(match path.read_link() {
                Ok(target) if target.to_str().is_none() => Self::unsaved("its target is not UTF-8"),
                Ok(target) => Self::Link { target },
                Err(cause) => Self::unsaved(format!("it could not be read: {cause}")),
            });
        }
        if stamp.size > MAX_FILE_BYTES {
            return Ok(Self::unsaved(format!(
                "it is larger than {} GiB",
                MAX_FILE_BYTES >> 30
            )));
        }
        match wstack_api::resolved::open(path) {
            Ok(mut file) => Ok(Self::File {
                digest: digest(&mut file)?,
                mode: stamp.mode,
            }),
            Err(cause) => Ok(Self::unsaved(format!("it could not be read: {cause}"))),
        }
    }

    /// Reads what `stamp` found at `path`, and makes no copy of it.
    pub fn identify(path: &Path, stamp: Option<Stamp>) -> Self {
        let digest = |file: &mut File| {
            copy_with_digest(file, &mut io::sink()).map_err(wstack_protocol::Error::failed)
        };
        Self::read(path, stamp, digest).unwrap_or_else(|error| {
            Self::unsaved(format!("it could not be read: {}", error.message))
        })
    }

    /// Returns the digest of a file's content. Other versions have none.
    pub fn digest(&self) -> Option<&str> {
        match self {
            Self::File { digest, .. } => Some(digest),
            _ => None,
        }
    }

    /// Returns whether this version cannot be put back.
    pub fn is_unsaved(&self) -> bool {
        matches!(self, Self::Unsaved { .. })
    }
}

/// Copies a stream and returns its SHA-256, without holding a large file in memory.
pub fn copy_with_digest(source: &mut impl Read, target: &mut impl Write) -> io::Result<String> {
    let mut hashing = Hashing {
        target,
        context: Context::new(&SHA256),
    };
    io::copy(source, &mut hashing)?;
    let digest = hashing.context.finish();
    Ok(digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}

struct Hashing<W> {
    target: W,
    context: Context,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.target.write(bytes)?;
        self.context.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.target.flush()
    }
}

/// A file's or a link's metadata, which shows that it has changed without reading it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    pub size: u64,
    pub mode: u32,
    pub is_link: bool,
    pub inode: u64,
    /// When the file's contents or metadata last changed. A command cannot set this.
    pub changed: FileTime,
    pub born: Option<FileTime>,
}

impl Stamp {
    /// Returns `None` for anything but a file or a link.
    pub fn of(found: &Metadata) -> Option<Self> {
        if !found.is_file() && !found.is_symlink() {
            return None;
        }
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(found);
        // A move keeps the time of creation, which is all that the number is wanted for.
        #[cfg(windows)]
        let inode = std::os::windows::fs::MetadataExt::creation_time(found);
        Some(Self {
            size: found.len(),
            mode: mode_of(found),
            is_link: found.is_symlink(),
            inode,
            changed: FileTime::of_change(found),
            born: FileTime::of_birth(found),
        })
    }
}

/// Returns a file's permission bits, or the usual ones where the system has none.
#[cfg(unix)]
pub fn mode_of(found: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(found) & 0o777
}

/// Returns a file's permission bits, or the usual ones where the system has none.
#[cfg(windows)]
pub fn mode_of(_: &Metadata) -> u32 {
    0o666
}

/// One look at a project's files, by their names from its root.
///
/// A name leads through real folders only. Once `docs` has become a link, `docs/a.md` is absent,
/// whatever the link's target holds; otherwise one file would pass for two.
pub struct Disk<'a> {
    root: &'a Path,
    folders: HashMap<PathBuf, bool>,
}

impl<'a> Disk<'a> {
    /// Starts to look at the checkout at `root`.
    pub fn new(root: &'a Path) -> Self {
        Self {
            root,
            folders: HashMap::new(),
        }
    }

    /// Returns a file's stamp, unless it is missing or the way to it leads through a link.
    pub fn stamp(&mut self, name: &str) -> Option<Stamp> {
        let path = self.root.join(name);
        if !self.is_real_folder(path.parent()?) {
            return None;
        }
        Stamp::of(&path.symlink_metadata().ok()?)
    }

    /// Returns whether this is a folder that is reached through no link.
    pub fn has_folder(&mut self, name: &str) -> bool {
        self.is_real_folder(&self.root.join(name))
    }

    /// Returns what the name holds now, and makes no copy of it.
    pub fn version(&mut self, name: &str) -> Version {
        Version::identify(&self.root.join(name), self.stamp(name))
    }

    fn is_real_folder(&mut self, folder: &Path) -> bool {
        if folder == self.root {
            return true;
        }
        if let Some(known) = self.folders.get(folder) {
            return *known;
        }
        let is_real = folder
            .parent()
            .is_none_or(|parent| self.is_real_folder(parent))
            && folder.symlink_metadata().is_ok_and(|found| found.is_dir());
        self.folders.insert(folder.into(), is_real);
        is_real
    }
}

/// Returns a name and the names of the folders that lead to it, ending with the root's, which is
/// empty.
pub fn ancestors(name: &str) -> impl Iterator<Item = &str> {
    Path::new(name).ancestors().filter_map(Path::to_str)
}

/// Whether `name` is `folder` or lies in it.
pub fn is_within(name: &str, folder: &str) -> bool {
    ancestors(name).any(|ancestor| ancestor == folder)
}
