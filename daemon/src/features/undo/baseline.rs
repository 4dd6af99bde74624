//! What a running turn last saw of each file, and how those contents can be had again.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wstack_protocol::{Error, Result, digest};

use super::clock::FileClock;
use super::copies::Hold;
use super::folders::last_part;
use super::listing;
use super::version::{Stamp, Version};
use crate::base::git::Git;

/// Blobs are read into memory: at most this much at once, and so no larger one.
const MAX_BLOB_BYTES: u64 = 32 << 20;
const MAX_PRIVATE_BYTES: u64 = 64 << 10;

/// One look at one file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    pub stamp: Option<Stamp>,
    pub at: SystemTime,
    pub content: Content,
    /// Git ignores it, and no call has named it.
    pub is_ignored: bool,
}

/// What a file held, in the form in which it can be had again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Known(Version),
    /// The id of a blob. It is fetched only if the file changes, so that a committed file costs no
    /// reading.
    InGit(String),
    /// The bytes of a file that may hold secrets. They reach the store only if the file changes.
    Private(Version, Vec<u8>),
}

impl Content {
    /// Returns the file's version, unless its content was left to git.
    pub fn version(&self) -> Option<&Version> {
        match self {
            Self::Known(version) | Self::Private(version, _) => Some(version),
            Self::InGit(_) => None,
        }
    }
}

/// The last look at each file, by its name in the checkout.
pub struct Baseline {
    seen: HashMap<String, Seen>,
    /// The files whose contents can be had again, under whatever name they are moved to.
    saved_inodes: HashSet<u64>,
    hold: Arc<Hold>,
    clock: FileClock,
}

impl Baseline {
    /// Creates an empty baseline, whose copies are kept as long as `hold` is.
    pub fn new(hold: Arc<Hold>, clock: FileClock) -> Self {
        Self {
            seen: HashMap::new(),
            saved_inodes: HashSet::new(),
            hold,
            clock,
        }
    }

    /// Returns the last look at a file.
    pub fn get(&self, name: &str) -> Option<&Seen> {
        self.seen.get(name)
    }

    /// Returns the names of the files that have been seen.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.seen.keys()
    }

    /// Returns each file that has been seen, with the last look at it.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Seen)> {
        self.seen.iter()
    }

    /// Returns how many files have been seen.
    pub fn len(&self) -> usize {
        self.seen.len()
    }

    /// Replaces the last look at a file.
    pub fn insert(&mut self, name: String, seen: Seen) {
        let is_saved = !seen.content.version().is_some_and(Version::is_unsaved);
        self.saved_inodes
            .extend(seen.stamp.filter(|_| is_saved).map(|stamp| stamp.inode));
        self.seen.insert(name, seen);
    }

    /// Returns whether the file with this stamp has been saved, under whatever name.
    pub fn has_saved(&self, stamp: Stamp) -> bool {
        self.saved_inodes.contains(&stamp.inode)
    }

    /// Returns whether a file's content was left to git.
    pub fn is_in_git(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|seen| matches!(seen.content, Content::InGit(_)))
    }

    /// Whether a file that has been seen, and has `stamp` now, has to be read again.
    pub fn may_have_changed(&self, seen: &Seen, stamp: Option<Stamp>) -> bool {
        let has_digest = seen
            .content
            .version()
            .is_some_and(|version| version.digest().is_some());
        let is_unsettled =
            stamp.is_some_and(|stamp| !self.clock.has_settled(stamp.changed, seen.at));
        stamp != seen.stamp || has_digest && is_unsettled
    }

    /// Reads a file so that it can be put back.
    pub fn save(&self, root: &Path, name: &str, stamp: Option<Stamp>) -> Result<Content> {
        let path = root.join(name);
        if !stamp.is_some_and(|stamp| stamp.size <= MAX_PRIVATE_BYTES && may_hold_secrets(name)) {
            return self
                .hold
                .save_file(&path, stamp, self.clock)
                .map(Content::Known);
        }
        let mut bytes = Vec::new();
        let version = Version::read(&path, stamp, |file| {
            file.read_to_end(&mut bytes)
                .map_err(|cause| Error::io(format!("read `{name}`"), cause))?;
            Ok(digest(&bytes))
        })?;
        Ok(Content::Private(version, bytes))
    }

    /// Puts what was last seen of a file in the store, now that the file has changed.
    pub fn keep_earlier(&self, name: &str) -> Result<()> {
        if let Some(Seen {
            content: Content::Private(Version::File { .. }, bytes),
            ..
        }) = self.get(name)
        {
            self.hold.save_bytes(bytes)?;
        }
        Ok(())
    }

    /// Copies the earlier contents of those of these files that were left to git, which is free to
    /// drop them later.
    pub fn fetch<'a>(
        &mut self,
        git: Option<&Git>,
        names: impl Iterator<Item = &'a String>,
    ) -> Result<()> {
        let mut wanted = Vec::new();
        for name in names {
            if let Some(Seen {
                content: Content::InGit(blob),
                stamp: Some(stamp),
                ..
            }) = self.get(name)
            {
                wanted.push(Wanted {
                    name,
                    blob: blob.clone(),
                    stamp: *stamp,
                });
            }
        }
        let mut versions = HashMap::new();
        if let Some(git) = git.filter(|_| !wanted.is_empty()) {
            let converted = listing::converted(git, wanted.iter().map(|file| file.name))?;
            let mut plain = Vec::new();
            for file in &wanted {
                if converted.contains(file.name) {
                    versions.insert(file.name, Version::unsaved(FILTERED));
                } else if file.stamp.size <= MAX_BLOB_BYTES {
                    plain.push(file);
                }
            }
            for batch in batches(&plain) {
                let blobs = listing::blobs(git, batch.iter().map(|file| file.blob.as_str()))?;
                for (file, blob) in batch.iter().zip(blobs) {
                    versions.insert(file.name, self.save_blob(blob, file.stamp)?);
                }
            }
        }
        for file in &wanted {
            let version = versions
                .remove(file.name)
                .unwrap_or_else(|| Version::unsaved(ONLY_IN_GIT));
            if let Some(seen) = self.seen.get_mut(file.name) {
                seen.content = Content::Known(version);
            }
        }
        Ok(())
    }

    fn save_blob(&self, blob: Option<Vec<u8>>, stamp: Stamp) -> Result<Version> {
        let Some(blob) = blob else {
            return Ok(Version::unsaved("git no longer has it"));
        };
        match as_checked_out(blob, stamp.size) {
            Some(bytes) => Ok(Version::File {
                digest: self.hold.save_bytes(&bytes)?,
                mode: stamp.mode,
            }),
            None => Ok(Version::unsaved(FILTERED)),
        }
    }
}

const FILTERED: &str = "git holds it only in a filtered form; try `git restore`";
const ONLY_IN_GIT: &str = "it was committed, and undo has no copy; try `git restore`";

struct Wanted<'a> {
    name: &'a str,
    blob: String,
    stamp: Stamp,
}

/// Splits files into runs whose blobs fit in memory together.
fn batches<'a, 'b>(files: &'a [&'a Wanted<'b>]) -> impl Iterator<Item = &'a [&'a Wanted<'b>]> {
    let mut bytes = 0;
    files.chunk_by(move |_, next| {
        bytes += next.stamp.size;
        let fits = bytes <= MAX_BLOB_BYTES;
        if !fits {
            bytes = 0;
        }
        fits
    })
}

/// Returns a blob as the file had it. The file's size tells whether git had given it CRLF line
/// endings.
fn as_checked_out(blob: Vec<u8>, size: u64) -> Option<Vec<u8>> {
    if blob.len() as u64 == size {
        return Some(blob);
    }
    let lines: Vec<_> = blob.split(|byte| *byte == b'\n').collect();
    Some(lines.join(&b"\r\n"[..])).filter(|bytes| bytes.len() as u64 == size)
}

fn may_hold_secrets(name: &str) -> bool {
    let name = last_part(name).to_lowercase();
    name.starts_with('.')
        || [".env", ".key", ".pem", ".p12", ".tfvars"]
            .iter()
            .any(|ending| name.ends_with(ending))
        || ["secret", "credential", "token", "id_"]
            .iter()
            .any(|word| name.contains(word))
}
