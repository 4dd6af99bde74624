//! `wstack worktree`: lists and removes the worktrees that sessions were given.

use clap::{Args, Subcommand};
use wstack_protocol::methods::{ListWorktrees, RemoveWorktree};
use wstack_protocol::{Result, WorktreeInfo};

use super::Context;
use crate::output;

#[derive(Args)]
pub struct Worktree {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the worktrees that --worktree has made (the default)
    List,
    /// Remove one and its branch, unless it has work that is not merged
    #[command(alias = "remove")]
    Rm {
        /// Its session's name or id, or its branch
        name: String,
    },
}

impl Worktree {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        match self.action.unwrap_or(Action::List) {
            Action::List => list(cx).await,
            Action::Rm { name } => remove(name, cx).await,
        }
    }
}

async fn list(cx: &Context) -> Result<()> {
    let list = ListWorktrees {
        cwd: cx.cwd()?,
        env: cx.env(),
    };
    let worktrees = cx.call(list).await?;
    for worktree in &worktrees {
        let branch = &worktree.branch;
        if !worktree.ignored_files.is_empty() && !cx.json {
            let files = worktree.ignored_files.join(", ");
            output::note(format!("{branch} has ignored files that keep it: {files}"));
        }
        if let Some(problem) = &worktree.problem {
            output::warning(format!("{branch} cannot be counted: {problem}"));
        }
    }
    cx.report(&worktrees, |worktrees| print_table(worktrees))
}

fn print_table(worktrees: &[WorktreeInfo]) {
    if worktrees.is_empty() {
        output::note("No worktrees; `wstack run --worktree` makes one.");
        return;
    }
    let row = |worktree: &WorktreeInfo| {
        let in_use = if worktree.in_use { "yes" } else { "no" };
        [
            worktree.branch.clone(),
            worktree.unmerged_commits.to_string(),
            worktree.uncommitted_files.to_string(),
            in_use.into(),
            worktree.path.display().to_string(),
        ]
    };
    let header = [
        "BRANCH",
        "UNMERGED COMMITS",
        "UNCOMMITTED FILES",
        "IN USE",
        "PATH",
    ];
    output::table(header, worktrees.iter().map(row));
}

async fn remove(name: String, cx: &Context) -> Result<()> {
    let remove = RemoveWorktree {
        cwd: cx.cwd()?,
        env: cx.env(),
        name,
    };
    let removed = cx.call(remove).await?;
    cx.report(&removed, |removed| match &removed.leftovers {
        None => output::note("Removed."),
        Some(folder) => output::note(format!(
            "Removed. Its build output and logs stay for a while in {}.",
            folder.display()
        )),
    })
}
