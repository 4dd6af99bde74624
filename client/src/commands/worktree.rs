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
    Rm { branch: String },
}

impl Worktree {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let (connection, cwd, env) = (cx.connect().await?, cx.cwd()?, cx.env());
        if let Some(Action::Rm { branch: name }) = self.action {
            let removed = connection.call(RemoveWorktree { cwd, env, name }).await?;
            return cx.report(&removed, |removed| match &removed.leftovers {
                None => output::note("Removed."),
                Some(folder) => output::note(format!(
                    "Removed. Its build output and logs stay for a while in {}.",
                    folder.display()
                )),
            });
        }
        let row = |it: &WorktreeInfo| {
            let in_use = if it.in_use { "yes" } else { "no" };
            [
                it.branch.clone(),
                it.unmerged_commits.to_string(),
                it.uncommitted_files.to_string(),
                in_use.into(),
                it.path.display().to_string(),
            ]
        };
        let all = connection.call(ListWorktrees { cwd, env }).await?;
        for it in &all {
            if !it.ignored_files.is_empty() && !cx.json {
                output::note(format!(
                    "{} has ignored files that keep it: {}",
                    it.branch,
                    it.ignored_files.join(", ")
                ));
            }
            it.problem.iter().for_each(|problem| {
                output::warning(format!("{} cannot be counted: {problem}", it.branch))
            });
        }
        cx.report(&all, |all| match all.is_empty() {
            true => output::note("No worktrees; `wstack run --worktree` makes one."),
            false => output::table(
                [
                    "BRANCH",
                    "UNMERGED COMMITS",
                    "UNCOMMITTED FILES",
                    "IN USE",
                    "PATH",
                ],
                all.iter().map(row),
            ),
        })
    }
}
