//! Opens a project's files and takes snapshots of them.

use std::io::{self, Read};
use std::sync::Arc;

use crate::{Error, ProjectPath, Result};

/// The largest file that is loaded whole, and so the largest that a tool can change.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// A file as it was at one moment. A write starts from one, and is refused if the file has moved
/// on.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Snapshot {
    /// The file.
    pub path: ProjectPath,
    /// The contents, or `None` if there was no such file.
    pub bytes: Option<Arc<[u8]>>,
}

impl Snapshot {
    /// Reads a file as it is now. This blocks, so async code calls
    /// [`Context::load`](crate::Context::load).
    pub fn take(path: ProjectPath) -> Result<Self> {
        let file = match open_regular(&path) {
            Err(error) if error.kind == crate::ErrorKind::NotFound => {
                return Ok(Self { path, bytes: None });
            }
            opened => opened?,
        };
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| cannot_read(&path, cause))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::limit(format!(
                "`{path}` is larger than {} MiB",
                MAX_FILE_BYTES >> 20
            ))
            .hint("change it with a command such as `sed`"));
        }
        Ok(Self {
            path,
            bytes: Some(bytes.into()),
        })
    }

    /// Returns the digest of the contents, or `None` if there was no such file.
    pub fn digest(&self) -> Option<String> {
        self.bytes.as_deref().map(wstack_protocol::digest)
    }
}

/// Opens a file for reading. Refuses pipes and devices, which could block for ever, and a link that
/// has appeared since the path was resolved.
pub fn open_regular(path: &ProjectPath) -> Result<std::fs::File> {
    let found = path
        .absolute()
        .metadata()
        .map_err(|cause| cannot_read(path, cause))?;
    if found.is_dir() {
        return Err(Error::invalid(format!("`{path}` is a directory")).hint("list it with `glob`"));
    }
    if !found.is_file() {
        return Err(Error::invalid(format!(
            "`{path}` is a pipe, socket or device, not a regular file"
        )));
    }
    crate::resolved::open(path.absolute()).map_err(|cause| cannot_read(path, cause))
}

/// Returns the error that a model is given for a file that could not be read.
pub fn cannot_read(path: &ProjectPath, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => {
            Error::not_found(format!("`{path}` does not exist")).hint("look for it with `glob`")
        }
        _ => Error::io(format!("read `{path}`"), cause),
    }
}
