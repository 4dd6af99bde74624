//! Carries out a plan's file changes: all of them or none, and never over someone else's.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use wstack_api::{Effects, Error, Result, Snapshot, lock, replace_file};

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

    fn stripe(&self, path: &Path) -> usize {
        self.hasher.hash_one(path) as usize % self.stripes.len()
    }
}

pub(crate) fn apply(effects: &Effects, locks: &PathLocks, umask: Option<u32>) -> Result<()> {
    apply_with(effects, locks, umask, set)
}

/// The new bytes are at no moment open to anyone but the file's owner.
pub(crate) fn apply_privately(effects: &Effects, locks: &PathLocks) -> Result<()> {
    apply_with(effects, locks, None, |path, bytes| {
        if path
            .metadata()
            .is_ok_and(|found| !found.permissions().readonly())
        {
            apply_umask(path, 0o077)?;
        }
        bytes.map_or_else(
            || fs::remove_file(path),
            |bytes| replace_file(path, bytes, 0o600),
        )
    })
}

fn apply_with(
    effects: &Effects,
    locks: &PathLocks,
    umask: Option<u32>,
    set: fn(&Path, Option<&[u8]>) -> io::Result<()>,
) -> Result<()> {
    let stripes: std::collections::BTreeSet<_> = effects
        .writes()
        .map(|write| locks.stripe(write.path.absolute()))
        .collect();
    let _held: Vec<_> = stripes
        .into_iter()
        .map(|stripe| lock(&locks.stripes[stripe]))
        .collect();

    for write in effects.writes() {
        let moved = wstack_api::follow_links(write.path.absolute()) != write.path.absolute();
        if moved || Snapshot::take(write.path.clone())?.bytes != write.before {
            return Err(Error::conflict(format!(
                "`{}` changed after this call was planned",
                write.path
            ))
            .hint("nothing was written; read it again"));
        }
    }
    for (done, write) in effects.writes().enumerate() {
        let path = write.path.absolute();
        let created: Vec<_> = path
            .ancestors()
            .take_while(|it| umask.is_some() && write.after.is_some() && !it.exists())
            .collect();
        let restrict = |()| {
            created
                .iter()
                .try_for_each(|path| apply_umask(path, umask.unwrap_or_default()))
        };
        if let Err(cause) = set(path, write.after.as_deref()).and_then(restrict) {
            effects
                .writes()
                .take(done)
                .for_each(|undone| _ = set(undone.path.absolute(), undone.before.as_deref()));
            return Err(Error::io(format!("write `{}`", write.path), cause));
        }
    }
    Ok(())
}

fn set(path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
    match bytes {
        Some(bytes) => replace_file(path, bytes, 0o666),
        None => fs::remove_file(path),
    }
}

#[cfg(unix)]
fn apply_umask(created: &Path, umask: u32) -> io::Result<()> {
    let widest = if created.is_dir() { 0o777 } else { 0o666 };
    fs::set_permissions(
        created,
        std::os::unix::fs::PermissionsExt::from_mode(widest & !umask),
    )
}

#[cfg(windows)]
fn apply_umask(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}
