//! Replaces a file's contents in one step, by way of a twin that is renamed over it.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use wstack_protocol::digest;

use crate::resolved::{self, Folder};

/// How many random letters follow a twin's prefix.
const RANDOM_LETTERS: usize = 6;

/// Writes a file so that a crash leaves the old bytes or the new, keeping its mode, owner, links
/// and extended attributes. A new file gets `mode`, less the umask. Tools put their writes in a
/// plan instead; this is for hooks.
///
/// The path must be [resolved](crate::resolved), as that of a [`ProjectPath`](crate::ProjectPath)
/// is.
pub fn replace_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    replace_file_with(path, mode, |file| file.write_all(bytes))
}

/// Does as [`replace_file`] with the contents that `fill` writes. It may be called twice.
pub fn replace_file_with(
    path: &Path,
    mode: u32,
    fill: impl Fn(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let (directory, name) = resolved::split(path)?;
    resolved::create_dir_all(directory)?;
    let folder = Folder::open(directory)?;
    let original = match folder.read_file(name).and_then(resolved::regular) {
        Ok(original) => Some(original),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            return overwrite(&folder, name, fill);
        }
        Err(cause) => return Err(cause),
    };
    if let Some(original) = &original
        && original.metadata()?.permissions().readonly()
    {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "the file is read-only",
        ));
    }
    let exists = original.is_some();
    let mut twin = match Twin::make(&folder, path, original, mode) {
        Ok(twin) => twin,
        Err(cause) if exists && cause.kind() != io::ErrorKind::StorageFull => {
            return overwrite(&folder, name, fill);
        }
        Err(cause) => return Err(cause),
    };
    fill(&mut twin.file)?;
    twin.file.sync_all()?;
    match twin.rename(name) {
        // A file that is itself a mount point cannot be renamed over.
        Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => overwrite(&folder, name, fill),
        Err(cause) => Err(cause),
        Ok(()) => folder.sync(),
    }
}

/// Removes the twins that were left beside these files by a process that died while it replaced
/// them.
pub fn remove_leftovers(paths: impl IntoIterator<Item = PathBuf>) {
    let mut prefixes: HashMap<PathBuf, HashSet<String>> = HashMap::new();
    for path in paths {
        if let Some(directory) = path.parent() {
            prefixes
                .entry(directory.into())
                .or_default()
                .insert(twin_prefix(&path));
        }
    }
    for (directory, prefixes) in prefixes {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let prefix = name
                .to_str()
                .and_then(|name| name.get(..name.len().checked_sub(RANDOM_LETTERS)?));
            if prefix.is_some_and(|prefix| prefixes.contains(prefix)) {
                _ = resolved::remove_file(&entry.path());
            }
        }
    }
}

/// Returns the start of the names of a file's twins, which tells them from any other file's.
fn twin_prefix(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    format!(".wstack-{}", &digest(name.as_encoded_bytes())[..8])
}

/// Writes into a file that a twin could not stand in for.
fn overwrite(
    folder: &Folder,
    name: &OsStr,
    fill: impl Fn(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = resolved::regular(folder.write_file(name)?)?;
    fill(&mut file)?;
    let length = file.stream_position()?;
    file.set_len(length)?;
    file.sync_all()
}

/// A new file beside the one that it is to replace. Dropping it removes it.
struct Twin<'a> {
    folder: &'a Folder,
    file: File,
    /// Its own name, until it has taken the original's.
    name: Option<OsString>,
}

impl<'a> Twin<'a> {
    /// Makes an empty file that can stand in for the original, or fails if none could.
    fn make(
        folder: &'a Folder,
        path: &Path,
        original: Option<File>,
        mode: u32,
    ) -> io::Result<Self> {
        let mode = if original.is_some() { 0o600 } else { mode };
        let named = tempfile::Builder::new()
            .prefix(&twin_prefix(path))
            .rand_bytes(RANDOM_LETTERS)
            .disable_cleanup(true)
            .make_in(resolved::split(path)?.0, |twin| {
                folder.create_file(resolved::split(twin)?.1, mode)
            })?;
        let (file, twin_path) = named.into_parts();
        let twin = Self {
            folder,
            file,
            name: twin_path.file_name().map(Into::into),
        };
        if let Some(original) = original {
            imitate(&original, &twin.file)?;
        }
        Ok(twin)
    }

    fn rename(mut self, new_name: &OsStr) -> io::Result<()> {
        if let Some(name) = &self.name {
            self.folder.rename(name, new_name)?;
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for Twin<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            _ = self.folder.remove_file(name);
        }
    }
}

/// Gives a twin the original's owner, attributes and mode. It cannot have its other names.
#[cfg(unix)]
fn imitate(original: &File, twin: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    let found = original.metadata()?;
    if found.nlink() > 1 {
        return Err(io::ErrorKind::TooManyLinks.into());
    }
    fchown(twin, Some(found.uid()), Some(found.gid()))?;
    copy_attributes(original, twin)?;
    twin.set_permissions(found.permissions())
}

#[cfg(windows)]
fn imitate(_: &File, _: &File) -> io::Result<()> {
    Ok(())
}

/// Gives a twin the original's extended attributes, of which Linux's access control list is one.
#[cfg(unix)]
fn copy_attributes(original: &File, twin: &File) -> io::Result<()> {
    use xattr::FileExt;

    const ACCESS_LIST: &str = "system.posix_acl_access";

    // Only a file system that has no attributes fails here.
    let Ok(names) = original.list_xattr() else {
        return Ok(());
    };
    let names: Vec<_> = names.collect();
    // The folder's default list would open the file to people whom the original kept out.
    let has_own_list = names.iter().any(|name| name == ACCESS_LIST);
    if !has_own_list && twin.get_xattr(ACCESS_LIST).is_ok_and(|list| list.is_some()) {
        twin.remove_xattr(ACCESS_LIST)?;
    }
    for name in names {
        if let Some(value) = original.get_xattr(&name)?
            && twin.get_xattr(&name)?.as_ref() != Some(&value)
        {
            twin.set_xattr(&name, &value)?;
        }
    }
    Ok(())
}
