//! Recognises a protected file that a pull, a merge or a landing has brought into a checkout.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use wstack_api::git::Git;
use wstack_api::{Environment, lock, resolved};
use wstack_sandbox::Provenance;

use crate::base::project::{BRANCHES, Project};

/// How many of the latest commits are looked at, besides the tip of each branch.
const RECENT_COMMITS: &str = "--max-count=100";
/// How many landings are remembered. A sandbox looks at a new file within a second.
const MAX_LANDINGS: usize = 64;
/// The largest file that is compared.
const MAX_BYTES: u64 = 16 << 20;

/// The commits that the daemon has lately moved a branch to, in any repository.
#[derive(Default)]
pub struct Landings(Mutex<VecDeque<String>>);

impl Landings {
    /// Announces that a commit's files are about to be checked out, so that no sandbox there takes
    /// them for its programs' work.
    pub fn expect(project: &Project, commit: &str) {
        let landings = project.shared.get::<Self>();
        let mut commits = lock(&landings.0);
        commits.push_front(commit.into());
        commits.truncate(MAX_LANDINGS);
    }
}

/// The commits that do not come from a checkout's sandboxed commands: those of remote branches and
/// of landings. In a worktree that wstack made, the person's branches count too, since no command
/// there can move them.
pub struct UsersCommits {
    root: PathBuf,
    is_own_worktree: bool,
    env: Environment,
    landings: Arc<Landings>,
}

impl UsersCommits {
    /// Returns those of a project.
    pub fn of(project: &Project, env: &Environment) -> Self {
        Self {
            root: project.root.clone(),
            is_own_worktree: project.is_own_worktree,
            env: env.clone(),
            landings: project.shared.get(),
        }
    }

    fn list(&self) -> Option<BTreeSet<String>> {
        let mut commits = BTreeSet::from_iter(lock(&self.landings.0).iter().cloned());
        let not_ours = format!("--exclude={BRANCHES}*");
        for extent in ["--no-walk", RECENT_COMMITS] {
            let mut arguments = vec!["rev-list", extent, "--remotes"];
            if self.is_own_worktree {
                arguments.extend([&not_ours, "--branches"]);
            }
            commits.extend(self.ask(&arguments, b"")?.lines().map(String::from));
        }
        Some(commits)
    }

    /// Whether one of the commits has a file just as it is, or a link with the same target.
    fn has(&self, commits: &BTreeSet<String>, file: &Path) -> Option<bool> {
        let name = file.strip_prefix(&self.root).ok()?.to_str()?;
        let found = file.symlink_metadata().ok()?;
        if name.contains('\n') || found.len() > MAX_BYTES {
            return None;
        }
        let content = match file.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) => resolved::read(file).ok()?,
        };
        let blob = self.ask(&["hash-object", "--no-filters", "--stdin"], &content)?;
        let places = String::from_iter(commits.iter().map(|commit| format!("{commit}:{name}\n")));
        let looking_up = ["cat-file", "--batch-check=%(objectname)"];
        let blobs = self.ask(&looking_up, places.as_bytes())?;
        Some(blobs.lines().any(|line| line == blob.trim()))
    }

    fn ask(&self, arguments: &[&str], input: &[u8]) -> Option<String> {
        let git = Git::for_looking(&self.root, &self.env, false);
        let output = git.output_blocking(arguments, input, &self.env).ok()?;
        let printed = String::from_utf8_lossy(&output.stdout).into();
        output.status.success().then_some(printed)
    }
}

impl Provenance for UsersCommits {
    fn are_users_own(&self, files: &[PathBuf]) -> bool {
        if !self.root.join(".git").exists() {
            return false;
        }
        let commits = self.list().unwrap_or_default();
        let is_committed = |file: &PathBuf| self.has(&commits, file) == Some(true);
        !commits.is_empty() && files.iter().all(is_committed)
    }
}
