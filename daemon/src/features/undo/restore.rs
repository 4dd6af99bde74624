//! Puts an earlier version of a file in place.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use wstack_api::{follow_links, replace_file_with, resolved};

use super::clock::{FileClock, FileTime};
use super::copies::Copies;
use super::record::Change;
use super::version::Version;

/// Takes back changes in one checkout, from its store of copies.
pub struct Restorer<'a> {
    pub root: &'a Path,
    pub copies: &'a Copies,
    pub clock: FileClock,
    /// When the changes began. Folders that are younger go once they are empty.
    pub began: SystemTime,
}

impl Restorer<'_> {
    /// Gives a name what it held before a change. The caller has saved what it holds now.
    pub fn take_back(&self, name: &str, change: &Change) -> io::Result<()> {
        let path = self.root.join(name);
        let folder = path.parent().unwrap_or(self.root);
        if follow_links(folder) != folder {
            return Err(io::Error::other("its folder has become a link"));
        }
        match &change.before {
            Version::File { digest, mode } => {
                if !self.copies.is_intact(digest) {
                    return Err(io::Error::other("its copy has expired or is damaged"));
                }
                make_way_for_file(&path, change.relinked)?;
                replace_file_with(&path, 0o600, |file| self.copies.unpack(digest, file))?;
                platform::set_mode(&path, *mode)
            }
            Version::Link { target } => {
                resolved::create_dir_all(folder)?;
                match path.symlink_metadata() {
                    Ok(found) if found.is_dir() => remove_empty_folders(&path)?,
                    Ok(_) => resolved::remove_file(&path)?,
                    Err(_) => {}
                }
                resolved::symlink(target, &path)
            }
            Version::Absent => self.remove(&path),
            Version::Unsaved { why } => Err(io::Error::other(why.clone())),
        }
    }

    /// Makes a folder again with the mode that it had, unless something has its name or stands in
    /// its way.
    pub fn make_folder(&self, name: &str, mode: u32) {
        let path = self.root.join(name);
        if resolved::create_dir(&path).is_ok() {
            // Its files have yet to be written.
            _ = platform::set_mode(&path, mode | 0o700);
        }
    }

    /// Removes a folder if it is empty.
    pub fn remove_folder(&self, name: &str) {
        _ = resolved::remove_dir(&self.root.join(name));
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        // A file that has not changed since then came here with its folder.
        let came_along = self
            .clock
            .is_before(FileTime::of_change(&path.symlink_metadata()?), self.began);
        resolved::remove_file(path)?;
        for folder in path
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.root)
        {
            let born = folder
                .metadata()
                .ok()
                .and_then(|found| FileTime::of_birth(&found));
            let is_new =
                came_along || born.is_some_and(|born| !self.clock.is_before(born, self.began));
            if !is_new || resolved::remove_dir(folder).is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// Removes whatever a write to `path` would otherwise go through or fail on.
fn make_way_for_file(path: &Path, relinked: bool) -> io::Result<()> {
    let Ok(found) = path.symlink_metadata() else {
        return Ok(());
    };
    if found.is_dir() {
        remove_empty_folders(path)
    } else if !found.is_file() || relinked && platform::has_other_names(&found) {
        resolved::remove_file(path)
    } else if found.permissions().readonly() {
        // A file that cannot be read cannot be given a mode either.
        platform::set_mode(path, 0o600).or_else(|_| resolved::remove_file(path))
    } else {
        Ok(())
    }
}

/// Removes a folder that holds nothing but folders.
fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(folder).contents_first(true) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            return Err(io::Error::other(
                "a folder with other files has taken its place",
            ));
        }
        resolved::remove_dir(entry.path())?;
    }
    Ok(())
}

#[cfg(unix)]
mod platform {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    /// Sets a file's permission bits, where the system has them.
    pub fn set_mode(path: &std::path::Path, mode: u32) -> std::io::Result<()> {
        wstack_api::resolved::set_permissions(path, PermissionsExt::from_mode(mode))
    }

    /// Returns whether a file is known to have further hard links.
    pub fn has_other_names(found: &std::fs::Metadata) -> bool {
        found.nlink() > 1
    }
}

#[cfg(windows)]
mod platform {
    /// Sets a file's permission bits, where the system has them.
    pub fn set_mode(_: &std::path::Path, _: u32) -> std::io::Result<()> {
        Ok(())
    }

    /// A file is never written in place here, so its other names are safe.
    pub fn has_other_names(_: &std::fs::Metadata) -> bool {
        false
    }
}
