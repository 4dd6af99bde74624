//! Counts the commits that were made in a worktree and have reached no branch of the person's.

use std::collections::BTreeSet;

use wstack_protocol::Result;

use crate::base::git::Git;
use crate::base::project::BRANCHES;

/// Past these, nobody looks for a squash merge.
const MAX_SQUASHED_FILES: usize = 500;
const MAX_CANDIDATES: &str = "--max-count=200";
/// The options with which two patches of the same change have the same lines.
const PATCH: [&str; 9] = [
    "--patch",
    "--unified=0",
    "--full-index",
    "--no-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--no-relative",
    "--submodule=short",
    "--ignore-submodules=none",
];

/// The work of one worktree, as far as it is committed. Every method blocks.
pub struct Commits<'a> {
    git: &'a Git,
    /// Its head, its own branch, and the branches that its agent has committed on.
    tips: Vec<String>,
    /// The arguments of `git rev-list` that stand for the person's branches.
    persons: Vec<String>,
}

impl<'a> Commits<'a> {
    /// Finds the branches of the worktree that `git` runs in, which was made with `branch`.
    pub fn of(git: &'a Git, branch: &str) -> Result<Self> {
        let mut tips = vec!["HEAD".into(), format!("refs/heads/{branch}")];
        let mut persons = vec![format!("--exclude={BRANCHES}*")];
        for name in agents_branches(git)? {
            tips.push(format!("refs/heads/{name}"));
            persons.push(format!("--exclude={name}"));
        }
        persons.push("--branches".into());
        Ok(Self { git, tips, persons })
    }

    /// Counts those that are on none of the person's branches.
    pub fn count(&self) -> Result<usize> {
        Ok(self.list(&self.tips, &[])?.len())
    }

    /// Counts those whose changes have not reached such a branch by a squash or a rebase either.
    pub fn count_unapplied(&self) -> Result<usize> {
        let mut unapplied = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for tip in &self.tips {
            let lines = self.list(std::slice::from_ref(tip), &["--boundary"])?;
            let commits = Vec::from_iter(lines.iter().filter(|line| !line.starts_with('-')));
            let bases = Vec::from_iter(lines.iter().filter_map(|line| line.strip_prefix('-')));
            let is_new = seen.insert(lines.clone());
            if is_new && !commits.is_empty() && !self.is_applied(tip, &bases)? {
                unapplied.extend(commits.into_iter().cloned());
            }
        }
        Ok(unapplied.len())
    }

    fn list(&self, tips: &[String], options: &[&str]) -> Result<Vec<String>> {
        let mut arguments = [&["rev-list", "--ignore-missing"], options].concat();
        arguments.extend(tips.iter().map(String::as_str));
        arguments.push("--not");
        arguments.extend(self.persons.iter().map(String::as_str));
        arguments.push("--");
        Ok(self.text(&arguments)?.lines().map(Into::into).collect())
    }

    /// Whether the person's branches have one commit with all of the changes up to `tip`, or one
    /// for each of its commits. `bases` are where those branch off.
    fn is_applied(&self, tip: &str, bases: &[&str]) -> Result<bool> {
        if bases.is_empty() {
            return Ok(false);
        }
        let base = self.text(&[&["merge-base", tip], bases].concat())?;
        let range = format!("{}..{tip}", base.trim());
        let names = self.text(&["diff", "--name-only", "--no-renames", "-z", &range, "--"])?;
        let literal = |name| format!(":(literal){name}");
        let paths = Vec::from_iter(names.split_terminator('\0').map(literal));
        if paths.is_empty() || paths.len() > MAX_SQUASHED_FILES {
            return Ok(false);
        }

        let mut theirs = vec!["log", MAX_CANDIDATES, "--no-merges", "--no-follow"];
        theirs.extend(self.persons.iter().map(String::as_str));
        theirs.extend(["--not", tip]);
        let theirs = self.patches(&theirs, &paths)?;
        if theirs.is_empty() {
            return Ok(false);
        }
        let whole = self.patches(&["diff", &range], &[])?;
        if whole.first().is_some_and(|whole| theirs.contains(whole)) {
            return Ok(true);
        }
        let own = self.patches(&["log", "--diff-merges=first-parent", &range], &[])?;
        Ok(own.iter().all(|patch| theirs.contains(patch)))
    }

    /// Returns each patch that a command prints, without what depends on the lines around it.
    fn patches(&self, command: &[&str], paths: &[String]) -> Result<Vec<Vec<u8>>> {
        const SEPARATOR: &[u8] = b"commit";

        let mut arguments = [command, &PATCH, &["--format=tformat:commit", "--"]].concat();
        arguments.extend(paths.iter().map(String::as_str));
        let printed = self.git.run_with_input(&arguments, "")?;
        let mut patches = vec![Vec::new()];
        let mut index_line: &[u8] = b"";
        for line in printed.split(|byte| *byte == b'\n') {
            if line == SEPARATOR {
                patches.push(Vec::new());
            } else if line.starts_with(b"index ") {
                index_line = line;
            } else if let Some(patch) = patches.last_mut()
                && !line.is_empty()
                && !line.starts_with(b"@@")
            {
                // Only the blobs' ids say how a binary file has changed.
                if line.starts_with(b"Binary files ") {
                    patch.extend(index_line);
                }
                patch.extend(line);
                patch.push(b'\n');
            }
        }
        patches.retain(|patch| !patch.is_empty());
        Ok(patches)
    }

    fn text(&self, arguments: &[&str]) -> Result<String> {
        let printed = self.git.run_with_input(arguments, "")?;
        Ok(String::from_utf8_lossy(&printed).into())
    }
}

/// Returns the branches outside `wstack/` that a worktree has been on, whose last commit was made
/// there, and that no other checkout is on. Without a reflog, the branch that it is on counts.
fn agents_branches(git: &Git) -> Result<Vec<String>> {
    let log = ["log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--"];
    let log = git.run_with_input(&log, "").unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let present = git.branch();
    let mut visited = BTreeSet::from_iter(present.as_deref());
    let mut made_here = BTreeSet::new();
    for (commit, action) in log.lines().filter_map(|line| line.split_once(' ')) {
        if let Some(names) = action.strip_prefix("checkout: moving from ") {
            visited.extend(names.split(" to "));
        } else if !action.is_empty() && !action.starts_with("reset: ") {
            made_here.insert(commit);
        }
    }
    visited.retain(|name| !name.starts_with(BRANCHES));
    if visited.is_empty() {
        return Ok(Vec::new());
    }
    let format = "--format=%(objectname) %(refname:lstrip=2) %(worktreepath)";
    let printed = git.run_with_input(&["for-each-ref", format, "refs/heads"], "")?;
    let mut branches = Vec::new();
    for line in String::from_utf8_lossy(&printed).lines() {
        if let [commit, name, checkout] = Vec::from_iter(line.splitn(3, ' '))[..]
            && visited.contains(name)
            && (checkout.is_empty() || present.as_deref() == Some(name))
            && (log.is_empty() || made_here.contains(commit))
        {
            branches.push(name.into());
        }
    }
    Ok(branches)
}
