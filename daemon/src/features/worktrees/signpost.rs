//! Says at the end of each turn where a worktree's changes are, and what to do with them.

use std::path::Path;

use wstack_api::Environment;
use wstack_protocol::text::counted;
use wstack_protocol::{Outcome, Result, SessionSummary, TurnReport, WorktreeInfo};

use super::ignored;
use super::unmerged::Commits;
use super::worktree::Worktree;
use crate::base::git::Git;
use crate::base::project::main_of;

/// What a worktree holds at the end of a turn.
struct Standing {
    git: Git,
    /// What it has checked out, which may be a branch that the agent made, quoted for a shell.
    head: String,
    /// Its counts of commits and of changed files.
    info: WorktreeInfo,
}

impl Standing {
    fn of(root: &Path, branch: &str, env: &Environment) -> Result<Self> {
        let git = Worktree::at(root.into()).git(env)?;
        let head = git
            .branch()
            .or_else(|| Some(format!("{:.12}", git.head()?)));
        let info = WorktreeInfo {
            unmerged_commits: Commits::of(&git, branch)?.count()?,
            uncommitted_files: git.changed_files()?.len(),
            ..WorktreeInfo::default()
        };
        Ok(Self {
            head: quoted(head.as_deref().unwrap_or(branch)),
            git,
            info,
        })
    }
}

/// Tells the person what a session's worktree holds, and which commands come next. May block.
pub fn advice(
    session: &SessionSummary,
    branch: &str,
    report: &TurnReport,
    env: &Environment,
) -> Result<Option<String>> {
    let root = &session.project;
    let Standing {
        git,
        head,
        mut info,
    } = Standing::of(root, branch, env)?;
    let usable_name = session.name.as_ref().filter(|name| !name.starts_with('-'));
    let name = quoted(usable_name.unwrap_or(&session.id));
    if let Some(work) = unmerged(&info) {
        let next = if is_finished(report) {
            format!("`wstack land {name}` lands it")
        } else {
            format!("`wstack tell {name} TEXT` has the agent go on")
        };
        return Ok(Some(format!(
            "The branch {head} has {work}. `wstack diff {name}` shows the work, and {next}."
        )));
    }
    if !is_finished(report) {
        return Ok(None);
    }
    info.ignored_files = ignored::find(&git, root, &main_of(root))?.irreplaceable;
    Ok(Some(match ignored(&info) {
        Some(files) => {
            let path = quoted(&root.to_string_lossy());
            format!("The branch {head} has nothing to merge, but {path} has {files}.")
        }
        None => {
            format!(
                "The branch {head} has nothing to merge; `wstack worktree rm {name}` removes it."
            )
        }
    }))
}

/// Tells a subagent's parent what the worktree at `root` holds. An agent cannot land, so it is
/// given git's commands. May block.
pub fn directions(
    root: &Path,
    branch: &str,
    report: &TurnReport,
    env: &Environment,
) -> Result<String> {
    let Standing { head, info, .. } = Standing::of(root, branch, env)?;
    let path = quoted(&root.to_string_lossy());
    let Some(work) = unmerged(&info) else {
        return Ok(format!(
            "The branch {head}, in {path}, has nothing to merge."
        ));
    };
    if !is_finished(report) {
        return Ok(format!(
            "The branch {head}, in {path}, has {work} of unfinished work."
        ));
    }
    let commit = if info.uncommitted_files > 0 {
        format!("git -C {path} add --all && git -C {path} commit\n  ")
    } else {
        String::new()
    };
    Ok(format!(
        "The branch {head} has {work}. To merge it:\n  {commit}git merge {head}"
    ))
}

/// Whether a turn's work is ready to be merged, as far as its end tells.
fn is_finished(report: &TurnReport) -> bool {
    report.outcome == Outcome::Completed && !report.ends_on_question()
}

/// Describes the commits and the changes that would be lost with the worktree, if there are any.
pub fn unmerged(worktree: &WorktreeInfo) -> Option<String> {
    if let Some(problem) = &worktree.problem {
        return Some(format!("work that cannot be checked ({problem})"));
    }
    let mut kinds = Vec::new();
    if worktree.unmerged_commits > 0 {
        kinds.push(counted(worktree.unmerged_commits, "unmerged commit"));
    }
    if worktree.uncommitted_files > 0 {
        kinds.push(counted(worktree.uncommitted_files, "uncommitted file"));
    }
    (!kinds.is_empty()).then(|| kinds.join(" and "))
}

/// Names the ignored files that would be lost with the worktree, if there are any.
pub fn ignored(worktree: &WorktreeInfo) -> Option<String> {
    let names: Vec<_> = worktree
        .ignored_files
        .iter()
        .take(5)
        .map(|name| format!("`{name}`"))
        .collect();
    let more = if worktree.ignored_files.len() > names.len() {
        " and more"
    } else {
        ""
    };
    (!names.is_empty()).then(|| {
        format!(
            "ignored files that exist nowhere else ({}{more})",
            names.join(", ")
        )
    })
}

/// Quotes a word for a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}
