//! Removes worktrees, in steps that can each be repeated.
//!
//! What is to be kept moves out first. The folder then goes by one rename, so it is never seen half
//! deleted, and git's entry and the branch follow. `git worktree remove` would refuse a worktree
//! that has a submodule or is damaged.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::Environment;
use wstack_protocol::{Home, Result};

use super::leftovers::Leftovers;
use super::register::{Register, entries_of};
use super::reuse::Reuse;
use super::staging::Staging;
use super::worktree::{Keepsakes, Worktree};
use crate::base::git::Git;
use crate::base::storage;

/// The name among the leftovers of the repositories of a worktree's submodules.
const SUBMODULES_DATA: &str = ".git-modules";

/// Removes worktrees. Every method blocks.
pub struct Remover {
    pub home: Home,
    pub register: Arc<Register>,
    pub staging: Arc<Staging>,
    pub reuse: Arc<Reuse>,
}

impl Remover {
    /// Removes a worktree in any state, and its branch. If git cannot say what is worth keeping,
    /// all is kept. Returns the folder of what is.
    pub fn retire(
        &self,
        main: &Path,
        worktree: &Worktree,
        env: &Environment,
    ) -> Result<Option<PathBuf>> {
        self.reuse.abandon(&worktree.path);
        let keepsakes = worktree.keepsakes(main, env).unwrap_or_else(|_| {
            let entries = storage::entries(&worktree.path);
            let names = entries.map(|entry| PathBuf::from(entry.file_name()));
            Keepsakes {
                names: names.filter(|name| name != Path::new(".git")).collect(),
                has_submodule: true,
            }
        });
        self.remove(main, worktree, &keepsakes, env)
    }

    /// Removes a worktree and its branch. Returns the folder that the keepsakes are in, which go
    /// back if the worktree has to stay.
    pub fn remove(
        &self,
        main: &Path,
        worktree: &Worktree,
        keepsakes: &Keepsakes,
        env: &Environment,
    ) -> Result<Option<PathBuf>> {
        let git = Git::of_repository(main, env)?;
        let path = &worktree.path;
        self.reuse.abandon(path);
        let mut leftovers = Leftovers::of(&self.home, path);
        let set_aside = set_aside(main, path, keepsakes, &mut leftovers);
        let _deleted_last = match set_aside.and_then(|()| self.staging.take_away(path)) {
            Ok(place) => place,
            Err(error) => {
                leftovers.give_back()?;
                return Err(error);
            }
        };
        self.register.forget(main, path)?;
        let folder = path.parent().unwrap_or(path);
        self.register
            .delete_branch(&git, main, folder, &worktree.branch)?;
        Ok(leftovers.keep(&self.home))
    }

    /// Deletes a worktree that has no branch, with all that it holds.
    pub fn erase(&self, main: &Path, path: &Path) -> Result<()> {
        let _deleted_last = self.staging.take_away(path)?;
        self.register.forget(main, path)
    }
}

fn set_aside(
    main: &Path,
    root: &Path,
    keepsakes: &Keepsakes,
    leftovers: &mut Leftovers,
) -> Result<()> {
    // These go first, because nothing would ask for them again once their files have gone.
    for entry in entries_of(main, root) {
        let modules = entry.join("modules");
        if keepsakes.has_submodule && modules.exists() {
            leftovers.take(&modules, SUBMODULES_DATA.as_ref())?;
        }
    }
    for name in &keepsakes.names {
        leftovers.take(&root.join(name), name)?;
    }
    Ok(())
}
