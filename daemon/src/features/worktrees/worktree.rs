//! One worktree that wstack makes: adding it, finding what it holds, and discarding it.

use std::path::{Path, PathBuf};

use wstack_api::Environment;
use wstack_protocol::{Error, Result, WorktreeInfo};

use super::ignored;
use crate::base::git::Git;
use crate::base::project::BRANCHES;
use crate::base::project::{Project, main_of};
use crate::base::storage;

/// A worktree and the branch that was made with it. Every method that asks git blocks.
#[derive(Clone)]
pub struct Worktree {
    /// Its root.
    pub path: PathBuf,
    /// Its branch, which need not be what it has checked out.
    pub branch: String,
}

impl Worktree {
    /// Chooses the folder and the branch for a session's worktree, from its name and its id.
    pub fn for_session(project: &Project, name: Option<&str>, id: &str) -> Self {
        let name = name.unwrap_or_default().to_lowercase();
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let unique = format!("{:.40}-{}", plain.trim_matches('-'), &id[..6]);
        let folder = project.own_worktrees_folder();
        Self::at(folder.join(unique.trim_start_matches('-')))
    }

    /// Returns the worktree in this folder, whose name is also that of its branch.
    pub fn at(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let branch = format!("{BRANCHES}{name}");
        Self { path, branch }
    }

    /// Adds the worktree, still without files, at `start` or else at the commit that `source` has
    /// checked out. Returns git for `source`, and that commit.
    pub fn add(
        &self,
        source: &Path,
        start: Option<&str>,
        env: &Environment,
    ) -> Result<(Git, String)> {
        let git = Git::at(source, env);
        let commit = start.map(String::from).or_else(|| git.as_ref()?.head());
        let Some((git, commit)) = git.zip(commit) else {
            return Err(
                Error::invalid("a worktree needs a git repository with a commit")
                    .hint("commit first, or work without one"),
            );
        };
        if let Some(folder) = self.path.parent() {
            storage::create_directory(folder)?;
        }
        let path = self.path.to_string_lossy();
        git.text(&[
            "worktree",
            "add",
            "--quiet",
            "--no-checkout",
            "-b",
            &self.branch,
            &path,
            &commit,
        ])?;
        Ok((git, commit))
    }

    /// Finds what would be lost with the worktree. A detached head's commits count too.
    pub fn inspect(&self, env: &Environment) -> Result<WorktreeInfo> {
        let git = Git::at(&self.path, env)
            .ok_or_else(|| Error::not_found(format!("`{}` has gone", self.path.display())))?;
        let own = format!("refs/heads/{}", self.branch);
        let not_ours = format!("--exclude={BRANCHES}*");
        let count = git.text(&[
            "rev-list",
            "--count",
            "--ignore-missing",
            "HEAD",
            &own,
            "--not",
            &not_ours,
            "--branches",
        ])?;
        let ignored = ignored::find(&git, &self.path, &main_of(&self.path))?;
        Ok(WorktreeInfo {
            path: self.path.clone(),
            branch: self.branch.clone(),
            unmerged_commits: count.trim().parse().map_err(Error::failed)?,
            uncommitted_files: git.changed_files()?.len(),
            ignored_files: ignored.irreplaceable,
            output: ignored.output,
            ..WorktreeInfo::default()
        })
    }

    /// Removes the worktree and its branch. Without `force`, git refuses if files have changed.
    pub fn discard(&self, repository: &Git, force: bool) -> Result<()> {
        let path = self.path.to_string_lossy();
        let mut arguments = vec!["worktree", "remove", &path];
        if force {
            arguments.push("--force");
        }
        repository.text(&arguments)?;
        // It may have been renamed or deleted by hand.
        _ = repository.text(&["branch", "--delete", "--force", &self.branch]);
        Ok(())
    }
}
