//! Works with plain paths, since Windows has no sandbox that a link could lead out of.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::path::{Path, PathBuf};

/// A folder that exists.
pub struct Folder(PathBuf);

impl Folder {
    /// Finds the folder at a resolved path.
    pub fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        Ok(Self(path.into()))
    }

    /// Opens a file for reading.
    pub fn read_file(&self, name: &OsStr) -> io::Result<File> {
        File::open(self.0.join(name))
    }

    /// Opens a file that exists for writing.
    pub fn write_file(&self, name: &OsStr) -> io::Result<File> {
        File::options().write(true).open(self.0.join(name))
    }

    /// Creates a file that is not there yet, and opens it for writing.
    pub fn create_file(&self, name: &OsStr, _mode: u32) -> io::Result<File> {
        File::create_new(self.0.join(name))
    }

    /// Creates a folder.
    pub fn create_folder(&self, name: &OsStr) -> io::Result<()> {
        fs::create_dir(self.0.join(name))
    }

    /// Creates a link.
    pub fn create_link(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        std::os::windows::fs::symlink_file(target, self.0.join(name))
    }

    /// Removes a file or a link.
    pub fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    /// Removes a folder that is empty.
    pub fn remove_folder(&self, name: &OsStr) -> io::Result<()> {
        fs::remove_dir(self.0.join(name))
    }

    /// Renames something, over whatever has the new name.
    pub fn rename(&self, name: &OsStr, new_name: &OsStr) -> io::Result<()> {
        fs::rename(self.0.join(name), self.0.join(new_name))
    }

    /// Does nothing, since Windows cannot sync a folder.
    pub fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    File::open(path)
}

pub fn set_permissions(path: &Path, permissions: Permissions) -> io::Result<()> {
    fs::set_permissions(path, permissions)
}
