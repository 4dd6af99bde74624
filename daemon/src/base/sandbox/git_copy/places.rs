//! Where a worktree's git data and its copy are, and how the sandbox sees them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;

use wstack_api::git::Git;
use wstack_api::{Environment, follow_links, resolved};
use wstack_sandbox::{Access, Layout, REAL_GIT_FOLDER};

use crate::base::project::{Project, private_git_folder};
use crate::base::sandbox::git_folder::{OUR_BRANCHES, hold_open};

/// The name of the copy, in the worktree's real git folder.
pub const COPY: &str = "sandbox";
/// The repository's folders that the copy has its own of, besides `refs` and `worktrees`.
const COPIED_FOLDERS: [&str; 3] = ["objects", "logs", "lfs"];

/// The folders of one worktree.
pub struct Places {
    /// The worktree's top folder.
    pub root: PathBuf,
    /// The repository's git folder.
    pub common: PathBuf,
    /// The worktree's own git folder, which lies in `common`.
    pub own: PathBuf,
    /// What stands in for `common` in the sandbox. It has the same shape.
    pub copy: PathBuf,
    /// What stands in for `own`, in `copy`.
    pub own_copy: PathBuf,
    /// The text that leads git from the copy's objects to the repository's.
    pub alternates: String,
    env: Environment,
}

impl Places {
    /// Returns the folders of a project, if it is a worktree that wstack made.
    pub fn of(project: &Project, env: &Environment) -> Option<Self> {
        if !project.is_own_worktree || project.main == project.root {
            return None;
        }
        let own = private_git_folder(&project.root)?;
        let common = own.ancestors().nth(2)?.to_owned();
        let copy = own.join(COPY);
        Some(Self {
            root: project.root.clone(),
            own_copy: copy.join("worktrees").join(own.file_name()?),
            alternates: alternates_of(&common),
            common,
            own,
            copy,
            env: env.clone(),
        })
    }

    /// Creates the copy's folders, as far as they are missing.
    pub fn create_copy(&self) -> io::Result<()> {
        match resolved::create_dir(&self.copy) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            created => created?,
        }
        for name in COPIED_FOLDERS.into_iter().chain(["rr-cache", OUR_BRANCHES]) {
            resolved::create_dir_all(&self.copy.join(name))?;
        }
        resolved::create_dir_all(&self.own_copy)
    }

    /// Puts the copy's folders in the place of the repository's.
    pub fn lay_out(&self, layout: &mut Layout) {
        let mut stand_in = |name: &str| {
            layout.set(self.common.join(name), Access::Copy(self.copy.join(name)));
        };
        for name in COPIED_FOLDERS {
            stand_in(name);
        }
        // Git records resolutions only if this folder exists.
        if self.common.join("rr-cache").is_dir() {
            stand_in("rr-cache");
        }
        if self.has_loose_refs() {
            hold_open(&self.common.join(OUR_BRANCHES));
            stand_in("refs");
            stand_in(OUR_BRANCHES);
            // The person's branches are the real ones, so they are never out of date.
            layout.set(self.common.join("refs/heads"), Access::ReadOnly);
        }
        // Git fails if it meets a worktree that is half made or half removed, so it sees no other.
        let register = Access::View(self.copy.join("worktrees"));
        layout.set(self.common.join("worktrees"), register);
        layout.set(&self.own, Access::Copy(self.own_copy.clone()));

        // Submodules' repositories belong to this worktree alone, so they need no copy.
        let modules = self.own.join("modules");
        if self.common.join("modules").is_dir() && self.root.join(".gitmodules").is_file() {
            _ = fs::create_dir(&modules);
        }
        if modules.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            layout.set(modules, Access::Writable);
        }
    }

    /// Whether each ref is a file. In the reftable format, all refs stay read-only.
    pub fn has_loose_refs(&self) -> bool {
        self.common.join("refs/heads").is_dir()
    }

    /// Whether the repository has every object that these commits and this index lead to.
    pub fn has_all(&self, tips: &[String], index: Option<&Path>) -> io::Result<bool> {
        if tips.is_empty() && index.is_none() || self.walk(tips, index)?.status.success() {
            return Ok(true);
        }
        // If git fails without them too, the fault is the repository's, and nothing may be undone.
        let control = self.walk(&[], None)?;
        if control.status.success() {
            return Ok(false);
        }
        let complaint = String::from_utf8_lossy(&control.stderr);
        Err(io::Error::other(complaint.trim().to_owned()))
    }

    /// Has git visit what these lead to, as far as no branch leads there already.
    fn walk(&self, tips: &[String], index: Option<&Path>) -> io::Result<Output> {
        let mut git = self.git_in(&self.own);
        let mut arguments = vec![
            "rev-list",
            "--quiet",
            "--objects",
            "--missing=allow-promisor",
            "--single-worktree",
        ];
        if let Some(index) = index {
            git = git.with_variable("GIT_INDEX_FILE", &index.to_string_lossy());
            arguments.push("--indexed-objects");
        }
        arguments.extend([
            "--stdin",
            "--ignore-missing",
            "--not",
            "HEAD",
            "--branches",
            "--",
        ]);
        let input = String::from_iter(tips.iter().map(|tip| format!("{tip}\n")));
        let output = git.output_blocking(&arguments, input.as_bytes(), &self.env);
        let output = output.map_err(io::Error::other)?;
        if output.status.code().is_none() {
            return Err(io::Error::other("`git rev-list` was killed"));
        }
        Ok(output)
    }

    /// Runs git on one of the real git folders, and returns what it prints.
    pub fn run(&self, folder: &Path, arguments: &[&str]) -> io::Result<String> {
        let git = self
            .git_in(folder)
            .with_setting("core.filesRefLockTimeout", "2000")
            .with_setting("core.packedRefsTimeout", "5000");
        let printed = git.run_blocking(arguments, "", &self.env);
        let printed = printed.map_err(|error| io::Error::other(error.message))?;
        Ok(String::from_utf8_lossy(&printed).trim().into())
    }

    fn git_in(&self, folder: &Path) -> Git {
        Git::for_looking(&self.root, &self.env, false)
            .in_directory(&self.common)
            .with_git_dir(&folder.to_string_lossy())
    }
}

/// Returns the lines that name the repository's objects in the sandbox. Git LFS follows them too.
fn alternates_of(common: &Path) -> String {
    let objects = common.join("objects");
    let mut lines = format!("{REAL_GIT_FOLDER}/objects\n");
    // A relative path would lead nowhere from the repository's place in the sandbox.
    let borrowed = fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
    for line in borrowed.lines().filter(|line| line.starts_with("..")) {
        lines += &format!("{}\n", follow_links(&objects.join(line)).display());
    }
    lines
}
