//! Reads and replaces git's files while git may be using them. No link is followed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use wstack_api::resolved;

use super::listing::{Stamp, is_absent};

/// What our locks link to. One that a killed daemon has left can so be told from one of git's.
const LOCK_MARK: &str = "wstack";
/// How much of a ref's file is read.
const MAX_REF_BYTES: u64 = 4096;

/// The next version of a file, which waits beside it under a name that git ignores.
pub struct Staged {
    target: PathBuf,
    waiting: PathBuf,
}

impl Staged {
    /// Prepares these bytes for `target`.
    pub fn with_bytes(target: &Path, bytes: &[u8]) -> io::Result<Self> {
        let (staged, mut file) = Self::create(target)?;
        file.write_all(bytes)?;
        Ok(staged)
    }

    /// Prepares a copy of an open file for `target`. It keeps its time, from which git tells
    /// whether to trust an index.
    pub fn with_copy(target: &Path, source: &mut File) -> io::Result<Self> {
        let (staged, mut file) = Self::create(target)?;
        let modified = source.metadata()?.modified()?;
        io::copy(source, &mut file)?;
        file.set_modified(modified)?;
        Ok(staged)
    }

    fn create(target: &Path) -> io::Result<(Self, File)> {
        let waiting = target.with_added_extension("wstack.lock");
        resolved::create_dir_all(target.parent().unwrap_or(target))?;
        _ = resolved::remove_file(&waiting);
        let file = resolved::create_new(&waiting, 0o666)?;
        let target = target.into();
        Ok((Self { target, waiting }, file))
    }

    /// Returns where the next version waits.
    pub fn path(&self) -> &Path {
        &self.waiting
    }

    /// Puts the next version in place, and returns its stamp.
    pub fn commit(self) -> io::Result<Stamp> {
        // A ref may take the name of a folder whose refs have all gone.
        _ = resolved::remove_dir(&self.target);
        let file = resolved::open(&self.waiting)?;
        resolved::rename(&self.waiting, self.target.file_name().unwrap_or_default())?;
        Ok(Stamp::from(&file.metadata()?))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        _ = resolved::remove_file(&self.waiting);
    }
}

/// Keeps git from changing a file, until it is dropped.
pub struct Lock(PathBuf);

impl Lock {
    /// Takes git's lock on a file in a folder that exists. It fails if git has the lock.
    pub fn take(file: &Path) -> io::Result<Self> {
        let lock = file.with_added_extension("lock");
        match resolved::symlink(LOCK_MARK.as_ref(), &lock) {
            Ok(()) => Ok(Self(lock)),
            Err(_)
                if lock
                    .read_link()
                    .is_ok_and(|mark| mark == Path::new(LOCK_MARK)) =>
            {
                Ok(Self(lock))
            }
            Err(cause) => {
                let message = format!("cannot create `{}`: {cause}", lock.display());
                Err(io::Error::new(cause.kind(), message))
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = resolved::remove_file(&self.0);
    }
}

/// Returns what a ref's file says, or `None` if there is none. A link or a pipe says nothing.
pub fn read_ref(file: &Path) -> io::Result<Option<String>> {
    let opened = match resolved::open(file) {
        Ok(opened) => opened,
        Err(cause) if is_absent(&cause) => return Ok(None),
        Err(cause) if cause.raw_os_error().is_none() => return Ok(Some(String::new())),
        Err(cause) => return Err(cause),
    };
    let mut bytes = Vec::new();
    opened.take(MAX_REF_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).trim().into()))
}

/// Returns the name of the ref that a `HEAD` in this git folder is on, if it is on one.
pub fn branch_in(folder: &Path) -> io::Result<Option<String>> {
    let head = read_ref(&folder.join("HEAD"))?.unwrap_or_default();
    Ok(head.strip_prefix("ref: ").map(String::from))
}

/// Whether a text is the whole name of an object.
pub fn is_object_name(text: &str) -> bool {
    let is_hex = text
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    is_hex && matches!(text.len(), 40 | 64) && text.bytes().any(|byte| byte != b'0')
}
