//! The work in a worktree's submodules. Each worktree has its own clones of them, so no commit of
//! the worktree's keeps that work.

use std::path::{Path, PathBuf};

use wstack_api::{Environment, follow_links};
use wstack_protocol::Result;

use super::ignored::{self, Ignored};
use crate::base::git::Git;

/// A submodule that has been checked out, or another repository that a commit points to.
pub struct Submodule {
    /// Its path from the worktree's root.
    pub name: PathBuf,
    root: PathBuf,
    /// Where the main checkout has it.
    counterpart: PathBuf,
    git: Git,
}

/// Returns the submodules of a worktree that have files, and theirs in turn. Blocks.
pub fn all(git: &Git, root: &Path, main: &Path, env: &Environment) -> Result<Vec<Submodule>> {
    let mut found = Vec::new();
    let mut names = git.submodules()?;
    while let Some(name) = names.pop() {
        let folder = root.join(&name);
        let Some(git) = Git::at(&folder, env).filter(|_| follow_links(&folder) == folder) else {
            continue;
        };
        names.extend(git.submodules()?.iter().map(|inner| name.join(inner)));
        found.push(Submodule {
            counterpart: main.join(&name),
            root: folder,
            name,
            git,
        });
    }
    Ok(found)
}

impl Submodule {
    /// Counts the commits that neither a remote nor the main checkout's clone has. Blocks.
    pub fn lone_commits(&self, env: &Environment) -> Result<usize> {
        let arguments = ["rev-list", "--all", "--not", "--remotes", "--tags"];
        let unpushed = self.git.run_with_input(&arguments, "")?;
        let unpushed = String::from_utf8_lossy(&unpushed);
        let Some(other) = Git::at(&self.counterpart, env).filter(|_| !unpushed.is_empty()) else {
            return Ok(unpushed.lines().count());
        };
        let answers = other.run_with_input(&["cat-file", "--batch-check"], &unpushed)?;
        Ok(String::from_utf8_lossy(&answers)
            .matches(" missing")
            .count())
    }

    /// Sorts out its ignored files, by their names from its own root. Blocks.
    pub fn ignored(&self) -> Result<Ignored> {
        ignored::find(&self.git, &self.root, &self.counterpart)
    }

    /// Whether it has any commit or file that exists nowhere else. Blocks.
    pub fn has_work(&self, env: &Environment) -> Result<bool> {
        let ignored = self.ignored()?;
        Ok(self.lone_commits(env)? > 0
            || !ignored.irreplaceable.is_empty()
            || !ignored.output.is_empty()
            || !self.git.changed_files()?.is_empty())
    }
}
