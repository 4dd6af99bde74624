//! Replaces a file's contents in one step, by way of a twin that is renamed over it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use wstack_protocol::digest;

/// How many random letters follow a twin's prefix.
const RANDOM_LETTERS: usize = 6;

/// Writes a file so that a crash leaves the old bytes or the new, keeping its mode, owner, links
/// and extended attributes. A new file gets `mode`, less the umask. Tools put their writes in a
/// plan instead; this is for hooks.
pub fn replace_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    replace_file_with(path, mode, |file| file.write_all(bytes))
}

/// Does as [`replace_file`] with the contents that `fill` writes. It may be called twice.
pub fn replace_file_with(
    path: &Path,
    mode: u32,
    fill: impl Fn(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let path = &crate::follow_links(path);
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory)?;
    let existing = path.metadata().ok();
    if existing
        .as_ref()
        .is_some_and(|found| found.permissions().readonly())
    {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "the file is read-only",
        ));
    }
    let mut twin = match (
        make_twin(path, directory, existing.as_ref(), mode),
        &existing,
    ) {
        (Ok(twin), _) => twin,
        (Err(cause), Some(_)) if cause.kind() != io::ErrorKind::StorageFull => {
            return overwrite(path, fill);
        }
        (Err(cause), _) => return Err(cause),
    };
    fill(twin.as_file_mut())?;
    twin.as_file().sync_all()?;
    match twin.persist(path) {
        // A file that is itself a mount point cannot be renamed over.
        Err(failed) if failed.error.kind() == io::ErrorKind::ResourceBusy => overwrite(path, fill),
        Err(failed) => Err(failed.error),
        Ok(_) if cfg!(unix) => File::open(directory)?.sync_all(),
        Ok(_) => Ok(()),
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
                _ = fs::remove_file(entry.path());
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
fn overwrite(path: &Path, fill: impl Fn(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    fill(&mut file)?;
    let length = file.stream_position()?;
    file.set_len(length)?;
    file.sync_all()
}

/// Makes an empty file that can stand in for the original, or fails if none could.
#[cfg(unix)]
fn make_twin(
    path: &Path,
    directory: &Path,
    original: Option<&Metadata>,
    mode: u32,
) -> io::Result<NamedTempFile> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    if original.is_some_and(|original| original.nlink() > 1) {
        return Err(io::ErrorKind::TooManyLinks.into());
    }
    let permissions = fs::Permissions::from_mode(if original.is_some() { 0o600 } else { mode });
    let twin = tempfile::Builder::new()
        .prefix(&twin_prefix(path))
        .rand_bytes(RANDOM_LETTERS)
        .permissions(permissions)
        .tempfile_in(directory)?;
    if let Some(original) = original {
        fchown(twin.as_file(), Some(original.uid()), Some(original.gid()))?;
        copy_attributes(path, twin.as_file())?;
        twin.as_file().set_permissions(original.permissions())?;
    }
    Ok(twin)
}

#[cfg(windows)]
fn make_twin(
    path: &Path,
    directory: &Path,
    _: Option<&Metadata>,
    _: u32,
) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(&twin_prefix(path))
        .rand_bytes(RANDOM_LETTERS)
        .tempfile_in(directory)
}

/// Gives a twin the original's extended attributes, of which Linux's access control list is one.
#[cfg(unix)]
fn copy_attributes(original: &Path, twin: &File) -> io::Result<()> {
    use xattr::FileExt;

    const ACCESS_LIST: &str = "system.posix_acl_access";

    // Only a file system that has no attributes fails here.
    let Ok(names) = xattr::list(original) else {
        return Ok(());
    };
    let names: Vec<_> = names.collect();
    // The folder's default list would open the file to people whom the original kept out.
    let has_own_list = names.iter().any(|name| name == ACCESS_LIST);
    if !has_own_list && twin.get_xattr(ACCESS_LIST).is_ok_and(|list| list.is_some()) {
        twin.remove_xattr(ACCESS_LIST)?;
    }
    for name in names {
        if let Some(value) = xattr::get(original, &name)?
            && twin.get_xattr(&name)?.as_ref() != Some(&value)
        {
            twin.set_xattr(&name, &value)?;
        }
    }
    Ok(())
}
