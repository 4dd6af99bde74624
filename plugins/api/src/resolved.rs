//! Does what [`std::fs`] does, for a path whose links have been resolved, and follows no link.
//!
//! A path is judged some time before it is used, and a command in the background can put a link in
//! a folder's place meanwhile. The daemon is outside the sandbox, so it must not go where that link
//! leads. Windows has no sandbox, and there links are followed.

#[cfg_attr(unix, path = "resolved/unix.rs")]
#[cfg_attr(windows, path = "resolved/windows.rs")]
mod system;

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::path::Path;

pub(crate) use self::system::Folder;

/// Opens a regular file for reading. A pipe or a device, which could block for ever, is an error.
pub fn open(path: &Path) -> io::Result<File> {
    regular(system::open(path)?)
}

/// Reads the whole of a regular file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Creates a file that is not there yet, with `mode` less the umask, and opens it for writing.
pub fn create_new(path: &Path, mode: u32) -> io::Result<File> {
    let (folder, name) = split(path)?;
    Folder::open(folder)?.create_file(name, mode)
}

/// Creates a folder in one that exists.
pub fn create_dir(path: &Path) -> io::Result<()> {
    let (folder, name) = split(path)?;
    Folder::open(folder)?.create_folder(name)
}

/// Creates a folder and those that lead to it, as far as they are missing.
pub fn create_dir_all(path: &Path) -> io::Result<()> {
    match Folder::open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
        opened => return opened.map(drop),
    }
    create_dir_all(split(path)?.0)?;
    match create_dir(path) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Folder::open(path).map(drop),
        created => created,
    }
}

/// Creates a link at `path` that leads to `target`.
pub fn symlink(target: &Path, path: &Path) -> io::Result<()> {
    let (folder, name) = split(path)?;
    Folder::open(folder)?.create_link(name, target)
}

/// Removes a file, or a link itself.
pub fn remove_file(path: &Path) -> io::Result<()> {
    let (folder, name) = split(path)?;
    Folder::open(folder)?.remove_file(name)
}

/// Removes a folder that is empty.
pub fn remove_dir(path: &Path) -> io::Result<()> {
    let (folder, name) = split(path)?;
    Folder::open(folder)?.remove_folder(name)
}

/// Gives a file, a folder or a link itself another name in its folder.
pub fn rename(path: &Path, new_name: &OsStr) -> io::Result<()> {
    let (folder, name) = split(path)?;
    Folder::open(folder)?.rename(name, new_name)
}

/// Sets the permissions of a file or a folder that can be read.
pub fn set_permissions(path: &Path, permissions: Permissions) -> io::Result<()> {
    system::set_permissions(path, permissions)
}

/// Returns a path's folder and its last name.
pub(crate) fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    let parts = path.parent().zip(path.file_name());
    parts.ok_or_else(|| io::ErrorKind::IsADirectory.into())
}

/// Returns the file if it is a regular one.
pub(crate) fn regular(file: File) -> io::Result<File> {
    let kind = file.metadata()?.file_type();
    if kind.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    if !kind.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}
