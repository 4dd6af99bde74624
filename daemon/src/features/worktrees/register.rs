//! Enters worktrees in a repository's list, and takes them out.
//!
//! Git writes an entry file by file, and another git that reads the list meanwhile dies of it. So
//! the daemon changes one entry at a time.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use wstack_api::lock;
use wstack_protocol::{Error, Result};
use wstack_sandbox::Site;

use crate::base::git::Git;
use crate::base::project::{listed_worktree, register_of};
use crate::base::storage;

/// How long to wait, each time, for a git that someone else runs.
const PAUSES_MS: [u64; 3] = [10, 100, 500];

/// What a new worktree has checked out.
#[derive(Clone, Copy)]
pub enum Head<'a> {
    /// A branch that is made for it, at this commit.
    NewBranch { name: &'a str, commit: &'a str },
    /// A commit, on no branch.
    Detached(&'a str),
}

/// Changes the lists of worktrees. Every method blocks.
#[derive(Default)]
pub struct Register {
    changing: Mutex<()>,
}

impl Register {
    /// Adds a worktree that has no files yet. `git` runs in any checkout of `main`'s repository.
    pub fn add(&self, git: &Git, main: &Path, path: &Path, head: Head<'_>) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        storage::create_directory(folder)?;
        let name = path.to_string_lossy();
        let mut arguments = vec!["worktree", "add", "--quiet", "--no-checkout"];
        match head {
            Head::Detached(commit) => arguments.extend(["--detach", "--", &name, commit]),
            Head::NewBranch {
                name: branch,
                commit,
            } => {
                git.run_with_input(&["branch", "--no-track", "--", branch, commit], "")?;
                arguments.extend(["--", &name, branch]);
            }
        }
        let added = self.patiently(main, folder, || {
            git.run_with_input(&arguments, "").map(drop)
        });
        if let (Err(_), Head::NewBranch { name, .. }) = (&added, head) {
            _ = self.delete_branch(git, main, folder, name);
        }
        added
    }

    /// Takes out the entry of a worktree whose folder has gone, even if it is locked or half made.
    pub fn forget(&self, main: &Path, path: &Path) -> Result<()> {
        let _alone = lock(&self.changing);
        for entry in entries_of(main, path) {
            remove_entry(&entry)?;
        }
        Ok(())
    }

    /// Deletes a branch, unless it has gone or a checkout is on it. `folder` has our worktrees.
    pub fn delete_branch(&self, git: &Git, main: &Path, folder: &Path, name: &str) -> Result<()> {
        let reference = format!("refs/heads/{name}");
        self.patiently(main, folder, || {
            let checkout = ["for-each-ref", "--format=%(worktreepath)", &reference];
            let is_free = git.run_with_input(&checkout, "")? == b"\n";
            if is_free {
                git.run_with_input(&["update-ref", "--no-deref", "-d", &reference], "")?;
            }
            Ok(())
        })
    }

    /// Runs a git that reads the list, and again if it fails. It may have met an entry that a
    /// person's git is writing, or one in `folder` that a crash has left half written.
    fn patiently(&self, main: &Path, folder: &Path, run: impl Fn() -> Result<()>) -> Result<()> {
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let alone = lock(&self.changing);
            let Err(error) = run() else {
                return Ok(());
            };
            let pause = pauses.next().ok_or(error)?;
            for entry in storage::entries(&register_of(main)).map(|entry| entry.path()) {
                let is_ours = listed_worktree(&entry).is_some_and(|path| path.starts_with(folder));
                if is_ours && is_blank(&entry.join("commondir")) {
                    remove_entry(&entry)?;
                }
            }
            drop(alone);
            std::thread::sleep(Duration::from_millis(pause));
        }
    }
}

/// Returns the repository's entries for the worktree at `path`. One that is half made may have no
/// more than its name.
pub fn entries_of(main: &Path, path: &Path) -> Vec<PathBuf> {
    let is_its = |entry: &PathBuf| {
        if is_blank(&entry.join("gitdir")) {
            return entry.file_name() == path.file_name();
        }
        listed_worktree(entry).as_deref() == Some(path)
    };
    let entries = storage::entries(&register_of(main));
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path()).filter(is_its).collect()
}

fn remove_entry(entry: &Path) -> Result<()> {
    // Git passes over an entry that lacks this file, so others never see the rest half deleted.
    _ = fs::remove_file(entry.join("gitdir"));
    Site::remove(entry).map_err(|cause| Error::io(format!("remove `{}`", entry.display()), cause))
}

fn is_blank(file: &Path) -> bool {
    !file.metadata().is_ok_and(|found| found.len() > 0)
}
