//! The folder for what is on its way into a worktree, or on its way out.
//!
//! Things enter and leave a worktree by one rename, so a crash leaves them whole or absent. No
//! sandbox sees this folder, and whatever an earlier daemon left half done here is deleted.

use std::fs;
use std::path::{Path, PathBuf};

use wstack_api::follow_links;
use wstack_protocol::{Error, Home, Result, create_private_dir, path_digest};
use wstack_sandbox::Site;

use crate::base::storage;

/// The staging folder of one home.
pub struct Staging {
    folder: PathBuf,
}

/// A name in the staging folder. What has it is deleted when this is dropped.
pub struct Place(PathBuf);

impl Staging {
    /// Takes the folder over, and starts to delete what an earlier daemon has left in it.
    pub fn open(home: &Home) -> Self {
        let folder = follow_links(home.path()).join("staging");
        let entries = storage::entries(&folder).map(|entry| entry.path());
        let abandoned = Vec::from_iter(entries.filter(|path| path.is_dir()).map(Place));
        if !abandoned.is_empty() {
            std::thread::spawn(move || drop(abandoned));
        }
        Self { folder }
    }

    /// Returns a name that nothing has yet.
    pub fn new_place(&self) -> Result<Place> {
        create_private_dir(&self.folder)?;
        Ok(Place(self.folder.join(wstack_core::new_id())))
    }

    /// Takes a folder away at once, if it is there. Dropping the result frees the space.
    pub fn take_away(&self, folder: &Path) -> Result<Place> {
        let place = self.new_place()?;
        let taken = match folder.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::rename(folder, place.path()),
            Ok(_) => fs::remove_file(folder),
            Err(_) => Ok(()),
        };
        taken.map_err(|cause| Error::io(format!("remove `{}`", folder.display()), cause))?;
        Ok(place)
    }

    /// Notes that a worktree is still to get the folders of `source`. Without the note, a crash
    /// only costs the worktree those folders.
    pub fn note_unfilled(&self, worktree: &Path, source: &Path) {
        _ = create_private_dir(&self.folder);
        _ = fs::write(self.note_for(worktree), &*source.to_string_lossy());
    }

    /// Takes that note back.
    pub fn note_filled(&self, worktree: &Path) {
        _ = fs::remove_file(self.note_for(worktree));
    }

    /// Returns the checkout whose folders a worktree is still to get.
    pub fn source_owed_to(&self, worktree: &Path) -> Option<PathBuf> {
        let source = PathBuf::from(fs::read_to_string(self.note_for(worktree)).ok()?);
        source.is_absolute().then_some(source)
    }

    fn note_for(&self, worktree: &Path) -> PathBuf {
        self.folder.join(format!("{}.from", path_digest(worktree)))
    }
}

impl Place {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Err(cause) = Site::remove(&self.0) {
            tracing::warn!("cannot remove `{}`: {cause}", self.0.display());
        }
    }
}
