//! Says at the end of each turn where a worktree's changes are.

use std::path::Path;

use wstack_api::hooks::{AfterRun, SessionStart};
use wstack_api::{Context, Environment, Hook, Host, Nothing, Plugin, Registry, blocking};
use wstack_protocol::text::counted;
use wstack_protocol::{Result, WorktreeInfo};

use super::worktree::Worktree;
use crate::base::git::Git;

/// The built-in plugin that tells the model of its branch, and the person of what is on it.
pub struct Signpost;

impl Plugin for Signpost {
    const NAME: &str = "worktrees";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<SessionStart>().hook::<AfterRun>();
    }
}

impl Hook<SessionStart> for Signpost {
    async fn on(&self, _: &SessionStart, cx: &Context) -> Result<Option<String>> {
        Ok(cx.summary().branch.map(|branch| {
            format!(
                "This worktree and its branch {branch} are yours alone. Commit finished work to \
                 that branch."
            )
        }))
    }
}

impl Hook<AfterRun> for Signpost {
    async fn on(&self, _: &AfterRun, cx: &Context) -> Result<()> {
        let Some(branch) = cx.summary().branch else {
            return Ok(());
        };
        let root = cx.workspace().root.clone();
        let env = cx.env().clone();
        cx.inform(blocking(move || directions(&root, branch, &env)).await?);
        Ok(())
    }
}

/// Says what the worktree at `root` holds, and how to merge it. It names what is checked out now,
/// since the agent may have made a branch of its own. May block.
pub fn directions(root: &Path, branch: String, env: &Environment) -> Result<String> {
    let path = root.into();
    let worktree = Worktree { path, branch };
    let mut info = worktree.inspect(env)?;
    let path = quoted(root);
    let ask = |arguments: &[&str]| {
        let printed = Git::at(root, env)?.text(arguments).ok()?;
        Some(printed.trim().to_owned())
    };
    let head = ask(&["symbolic-ref", "--short", "HEAD"])
        .or_else(|| ask(&["rev-parse", "--short", "HEAD"]));
    let head = shlex::try_quote(head.as_deref().unwrap_or(&worktree.branch))
        .unwrap_or_default()
        .into_owned();
    if head != worktree.branch {
        let count = ask(&["rev-list", "--count", "HEAD", "--not", "main-worktree/HEAD"]);
        info.unmerged_commits = count
            .and_then(|count| count.parse().ok())
            .unwrap_or(info.unmerged_commits);
    }
    let Some(work) = unmerged(&info) else {
        if let Some(files) = ignored(&info) {
            return Ok(format!(
                "The branch {head} has nothing to merge, but {path} has {files}."
            ));
        }
        return Ok(format!(
            "The branch {head} has nothing to merge; `wstack worktree rm {}` removes it.",
            worktree.branch
        ));
    };
    let commit = if info.uncommitted_files > 0 {
        format!("git -C {path} add --all && git -C {path} commit\n  ")
    } else {
        String::new()
    };
    Ok(format!(
        "The branch {head} has {work}. To merge it:\n  {commit}git merge {head}"
    ))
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

/// Quotes a path for a shell.
pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy())
        .unwrap_or_default()
        .into()
}
