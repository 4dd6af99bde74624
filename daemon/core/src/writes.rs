//! Carries out a plan's file changes: all of them or none, and never over someone else's.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use wstack_api::{
    Effects, Error, FileWrite, Result, Snapshot, follow_links, lock, replace_file, resolved,
};

/// Gives a file these bytes, or removes it.
type SetFile = fn(&Path, Option<&[u8]>) -> io::Result<()>;

/// Keeps two sessions from writing one file at the same moment.
#[derive(Default)]
pub struct PathLocks {
    stripes: [Mutex<()>; 32],
    hasher: RandomState,
}

impl PathLocks {
    /// Keeps sessions from writing this file. Hold one at a time.
    pub fn hold(&self, path: &Path) -> MutexGuard<'_, ()> {
        lock(&self.stripes[self.stripe(path)])
    }

    /// Makes a plan's writes. New files and folders get `umask`, if there is one.
    pub(crate) fn write(&self, effects: &Effects, umask: Option<u32>) -> Result<()> {
        self.write_with(effects, umask, set)
    }

    /// Makes a plan's writes so that the new bytes are at no moment open to anyone but the owner.
    pub(crate) fn write_privately(&self, effects: &Effects) -> Result<()> {
        self.write_with(effects, None, set_privately)
    }

    fn write_with(&self, effects: &Effects, umask: Option<u32>, set: SetFile) -> Result<()> {
        // The stripes are locked in ascending order, so that two plans cannot wait for each other.
        let stripes: BTreeSet<_> = effects
            .writes()
            .map(|write| self.stripe(write.path.absolute()))
            .collect();
        let _held: Vec<_> = stripes
            .into_iter()
            .map(|stripe| lock(&self.stripes[stripe]))
            .collect();

        for write in effects.writes() {
            check_unchanged(write)?;
        }
        for (done, write) in effects.writes().enumerate() {
            if let Err(cause) = write_one(write, umask, set) {
                for earlier in effects.writes().take(done) {
                    _ = set(earlier.path.absolute(), earlier.before.as_deref());
                }
                return Err(Error::io(format!("write `{}`", write.path), cause));
            }
        }
        Ok(())
    }

    fn stripe(&self, path: &Path) -> usize {
        self.hasher.hash_one(path) as usize % self.stripes.len()
    }
}

/// Fails if the file's content, or a link on its path, is not what the plan was made from.
fn check_unchanged(write: &FileWrite) -> Result<()> {
    let has_moved = follow_links(write.path.absolute()) != write.path.absolute();
    if has_moved || Snapshot::take(write.path.clone())?.bytes != write.before {
        let message = format!("`{}` changed after this call was planned", write.path);
        return Err(Error::conflict(message).hint("nothing was written; read it again"));
    }
    Ok(())
}

fn write_one(write: &FileWrite, umask: Option<u32>, set: SetFile) -> io::Result<()> {
    let path = write.path.absolute();
    let Some(umask) = umask.filter(|_| write.after.is_some()) else {
        return set(path, write.after.as_deref());
    };
    let created: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
    set(path, write.after.as_deref())?;
    for path in created {
        apply_umask(path, umask)?;
    }
    Ok(())
}

fn set_privately(path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
    let is_writable = path
        .metadata()
        .is_ok_and(|metadata| !metadata.permissions().readonly());
    if is_writable {
        apply_umask(path, 0o077)?;
    }
    match bytes {
        Some(bytes) => replace_file(path, bytes, 0o600),
        None => resolved::remove_file(path),
    }
}

fn set(path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
    match bytes {
        Some(bytes) => replace_file(path, bytes, 0o666),
        None => resolved::remove_file(path),
    }
}

#[cfg(unix)]
fn apply_umask(created: &Path, umask: u32) -> io::Result<()> {
    let widest = if created.is_dir() { 0o777 } else { 0o666 };
    resolved::set_permissions(
        created,
        std::os::unix::fs::PermissionsExt::from_mode(widest & !umask),
    )
}

#[cfg(windows)]
fn apply_umask(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}
