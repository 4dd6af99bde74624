//! One worktree that wstack makes: its names, and what it holds.

use std::path::{Path, PathBuf};

use wstack_api::{Environment, with_slashes};
use wstack_protocol::{Error, Result, WorktreeInfo};

use super::unmerged::Commits;
use super::{ignored, submodules};
use crate::base::git::Git;
use crate::base::project::{BRANCHES, Project, main_of};

/// A worktree and the branch that was made with it. Every method that asks git blocks.
#[derive(Clone)]
pub struct Worktree {
    /// Its root.
    pub path: PathBuf,
    /// Its branch, which need not be what it has checked out.
    pub branch: String,
}

/// What a worktree holds that no commit of its own keeps and no tool would make again.
#[derive(Default)]
pub struct Keepsakes {
    /// The files and folders, by their paths from its root.
    pub names: Vec<PathBuf>,
    /// Whether a submodule is among them, whose commits are in the worktree's git folder.
    pub has_submodule: bool,
}

impl Worktree {
    /// Chooses the folder and the branch for a session's worktree, from its name and its id.
    pub fn for_session(project: &Project, name: Option<&str>, id: &str) -> Self {
        let name = name.unwrap_or_default().to_lowercase();
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let unique = format!("{:.40}-{id:.6}", plain.trim_matches('-'));
        let folder = project.own_worktrees_folder();
        Self::at(folder.join(unique.trim_start_matches('-')))
    }

    /// Returns the worktree in this folder, whose name is also that of its branch.
    pub fn at(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let branch = format!("{BRANCHES}{name}");
        Self { path, branch }
    }

    /// Returns git for it, or fails if it has gone.
    pub fn git(&self, env: &Environment) -> Result<Git> {
        Git::at(&self.path, env)
            .ok_or_else(|| Error::not_found(format!("`{}` has gone", self.path.display())))
    }

    /// Finds what would be lost with the worktree. A detached head's commits count too.
    pub fn inspect(&self, env: &Environment) -> Result<WorktreeInfo> {
        let git = self.git(env)?;
        let main = main_of(&self.path);
        let ignored = ignored::find(&git, &self.path, &main)?;
        let mut info = WorktreeInfo {
            path: self.path.clone(),
            branch: self.branch.clone(),
            unmerged_commits: Commits::of(&git, &self.branch)?.count_unapplied()?,
            uncommitted_files: git.changed_files()?.len(),
            ignored_files: ignored.irreplaceable,
            output: ignored.output,
            ..WorktreeInfo::default()
        };
        for submodule in submodules::all(&git, &self.path, &main, env)? {
            info.unmerged_commits += submodule.lone_commits(env)?;
            let ignored = submodule.ignored()?;
            let from_root = |name: &String| with_slashes(&submodule.name.join(name));
            let irreplaceable = ignored.irreplaceable.iter().map(from_root);
            info.ignored_files.extend(irreplaceable);
            info.output.extend(ignored.output.iter().map(from_root));
        }
        info.ignored_files.truncate(ignored::MAX_NAMED);
        Ok(info)
    }

    /// Finds all that committing the worktree's files would not save. Fails if git cannot tell.
    pub fn keepsakes(&self, main: &Path, env: &Environment) -> Result<Keepsakes> {
        let git = self.git(env)?;
        let rules = ["ls-files", "--deleted", "--", ":(glob)**/.gitignore"];
        if !git.run_with_input(&rules, "")?.is_empty() {
            return Err(Error::failed(
                "the rules that say what is ignored have gone",
            ));
        }
        let mut keepsakes = Keepsakes {
            names: ignored::find_all(&git, &self.path, main)?,
            has_submodule: false,
        };
        let untracked = ["ls-files", "-z", "--others", "--exclude-standard"];
        let untracked = ignored::names_in(&git.run_with_input(&untracked, "")?);
        let is_repository = |name: &PathBuf| self.path.join(name).join(".git").exists();
        keepsakes
            .names
            .extend(untracked.into_iter().filter(is_repository));
        for submodule in submodules::all(&git, &self.path, main, env)? {
            if submodule.has_work(env)? {
                keepsakes.names.push(submodule.name);
                keepsakes.has_submodule = true;
            }
        }
        // A folder then comes before what lies in it.
        keepsakes.names.sort();
        keepsakes
            .names
            .dedup_by(|name, folder| name.starts_with(folder));
        Ok(keepsakes)
    }
}
