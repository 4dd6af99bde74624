//! The submodules of a worktree. Each worktree has its own clones of them, so no commit of the
//! worktree's keeps the work in them.

use std::io::Write;
use std::path::{Path, PathBuf};

use wstack_api::git::{Filters, GitFolders, LIST_SETTINGS};
use wstack_api::{Environment, follow_links, resolved};
use wstack_protocol::{Error, Result};

use super::ignored::{self, Ignored};
use crate::base::git::Git;

const SHA256_DIGITS: usize = 64;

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

/// Checks out those submodules of a scratch worktree that one of the checkouts in `others` has.
/// Blocks.
///
/// Each becomes a new repository that borrows their objects. An agent may have written their
/// config, so no git runs in them, and nothing is fetched.
pub fn fill(root: &Path, others: &[&Path], env: &Environment) -> Result<()> {
    let common = GitFolders::of(root).common;
    let mut repositories = vec![PathBuf::new()];
    while let Some(outer) = repositories.pop() {
        let Some(git) = Git::at(&root.join(&outer), env) else {
            continue;
        };
        for inner in git.submodules()? {
            let name = outer.join(&inner);
            let mut stores = Vec::new();
            for other in others {
                let objects = GitFolders::of(&other.join(&name)).common.join("objects");
                let objects = follow_links(&objects);
                let is_ours = objects.starts_with(&common) || objects.starts_with(other);
                if is_ours && objects.is_dir() && !objects.join("info/alternates").exists() {
                    stores.push(objects.to_string_lossy().into_owned());
                }
            }
            let folder = root.join(&name);
            if stores.is_empty() || follow_links(&folder) != folder {
                continue;
            }
            let entry = format!(":0:{}", wstack_api::with_slashes(&inner));
            let commit = git.run_with_input(&["rev-parse", "--verify", &entry], "")?;
            if check_out(
                &folder,
                String::from_utf8_lossy(&commit).trim(),
                &stores,
                env,
            )? {
                repositories.push(name);
            }
        }
    }
    Ok(())
}

/// Makes an empty folder a repository at `commit`. Returns whether one of the stores has that.
fn check_out(folder: &Path, commit: &str, stores: &[String], env: &Environment) -> Result<bool> {
    let git = wstack_api::git::Git::for_looking(folder, env, false);
    let format = if commit.len() == SHA256_DIGITS {
        "--object-format=sha256"
    } else {
        "--object-format=sha1"
    };
    git.run_blocking(&["init", "--quiet", "--template=", format], "", env)?;
    let cannot_fill = |cause| Error::io(format!("fill `{}`", folder.display()), cause);
    let list = resolved::create_new(&folder.join(".git/objects/info/alternates"), 0o666);
    let listed = list.and_then(|mut file| writeln!(file, "{}", stores.join("\n")));
    listed.map_err(cannot_fill)?;
    if git
        .run_blocking(&["cat-file", "-e", commit], "", env)
        .is_err()
    {
        std::fs::remove_dir_all(folder.join(".git")).map_err(cannot_fill)?;
        return Ok(false);
    }
    let settings = git.run_blocking(&LIST_SETTINGS, "", env)?;
    let git = git.with_blank_settings(&Filters::All.keys_in(&settings)?);
    git.run_blocking(
        &["checkout", "--quiet", "--force", "--detach", commit],
        "",
        env,
    )?;
    Ok(true)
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
