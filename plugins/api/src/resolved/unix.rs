//! Has the kernel refuse the links in a path, in the same step in which it opens the file.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, RawMode};
use rustix::io::Errno;

/// With these, opening a pipe does not wait, and a terminal does not become ours.
const ALWAYS: OFlags = OFlags::CLOEXEC
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY);

/// An open folder. Whatever happens to its path, its names stay the same files.
pub struct Folder(File);

impl Folder {
    /// Opens the folder at a resolved path.
    pub fn open(path: &Path) -> io::Result<Self> {
        let folder = open_whole_path(path, OFlags::DIRECTORY).map_err(explain)?;
        Ok(Self(folder.into()))
    }

    /// Opens a file for reading.
    pub fn read_file(&self, name: &OsStr) -> io::Result<File> {
        self.open_file(name, OFlags::RDONLY, 0)
    }

    /// Opens a file that exists for writing.
    pub fn write_file(&self, name: &OsStr) -> io::Result<File> {
        self.open_file(name, OFlags::WRONLY, 0)
    }

    /// Creates a file that is not there yet, and opens it for writing.
    pub fn create_file(&self, name: &OsStr, mode: u32) -> io::Result<File> {
        self.open_file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)
    }

    /// Creates a folder.
    pub fn create_folder(&self, name: &OsStr) -> io::Result<()> {
        let mode = Mode::from_raw_mode(0o777);
        Ok(rustix::fs::mkdirat(&self.0, name, mode)?)
    }

    /// Creates a link.
    pub fn create_link(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        Ok(rustix::fs::symlinkat(target, &self.0, name)?)
    }

    /// Removes a file or a link.
    pub fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    /// Removes a folder that is empty.
    pub fn remove_folder(&self, name: &OsStr) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR)?)
    }

    /// Renames something, over whatever has the new name.
    pub fn rename(&self, name: &OsStr, new_name: &OsStr) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.0, name, &self.0, new_name)?)
    }

    /// Makes the changes to its names survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }

    fn open_file(&self, name: &OsStr, flags: OFlags, mode: u32) -> io::Result<File> {
        let flags = flags | ALWAYS | OFlags::NOFOLLOW;
        let mode = Mode::from_raw_mode(mode as RawMode);
        let file = rustix::fs::openat(&self.0, name, flags, mode).map_err(explain)?;
        Ok(file.into())
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    let file = open_whole_path(path, OFlags::RDONLY).map_err(explain)?;
    Ok(file.into())
}

pub fn set_permissions(path: &Path, permissions: Permissions) -> io::Result<()> {
    open(path)?.set_permissions(permissions)
}

#[cfg(target_os = "linux")]
fn open_whole_path(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    use rustix::fs::{CWD, ResolveFlags};

    let flags = flags | ALWAYS;
    match rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        // An old kernel or container lacks the call, so each name is opened by itself.
        Err(Errno::NOSYS | Errno::PERM) => {
            let mut reached = rustix::fs::open("/", OFlags::PATH | ALWAYS, Mode::empty())?;
            let mut names = path.iter();
            let last = names.next_back().ok_or(Errno::NOENT)?;
            let on_the_way = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | ALWAYS;
            for name in names {
                reached = rustix::fs::openat(reached, name, on_the_way, Mode::empty())?;
            }
            rustix::fs::openat(reached, last, flags | OFlags::NOFOLLOW, Mode::empty())
        }
        opened => opened,
    }
}

#[cfg(target_vendor = "apple")]
fn open_whole_path(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, flags | ALWAYS | OFlags::NOFOLLOW_ANY, Mode::empty())
}

/// These systems have no sandbox, and can only refuse a link at the path's end.
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn open_whole_path(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, flags | ALWAYS | OFlags::NOFOLLOW, Mode::empty())
}

/// The system's own words for a refused link speak of too many levels.
fn explain(cause: Errno) -> io::Error {
    if cause == Errno::LOOP {
        return io::Error::other("a link is in the way, which is new or leads in a circle");
    }
    cause.into()
}
