//! Merges a task's branch into its worktree, so that its agent sees what the queue saw.
//!
//! This is a real `git merge`, in the task's sandbox. The agent finds the usual conflict markers,
//! and aborting the merge loses none of its work.

use std::sync::Arc;

use wstack_protocol::Result;

use super::git::name_files;
use super::open_task::OpenTask;
use super::task::CatchUp;
use super::{Services, retirement};
use crate::sessions::Workshop;

/// Makes the merge that a task's oldest message needs, if any, and adds its outcome to the message.
pub(super) async fn before_turn(open: &Arc<OpenTask>, services: &Services) -> Result<()> {
    let Some(progress) = open
        .task
        .messages
        .first()
        .and_then(|message| message.catch_up.clone())
    else {
        return Ok(());
    };
    let workshop = Arc::new(open.workshop(None, services).await?);
    if let CatchUp::Begun(head) = &progress {
        start_over(open, head, &workshop).await?;
    }
    let planning = workshop.clone();
    let plan = open
        .blocking(move |open| Plan::make(open, &planning))
        .await?;

    let mut outcome = String::new();
    if let Some(commit) = plan.commit {
        let base = commit.clone();
        let beginning = services.book.update(&open.task.id, move |task| {
            task.bases.push(base);
            task.messages[0].catch_up = Some(CatchUp::Begun(plan.head));
        });
        beginning.await?;
        outcome = merge(open, &commit, &plan.branch, &workshop).await?;
    }
    let ending = services.book.update(&open.task.id, move |task| {
        let message = &mut task.messages[0];
        message.catch_up = None;
        message.text += &outcome;
    });
    ending.await.map(drop)
}

/// What is to be merged into what.
struct Plan {
    branch: String,
    head: String,
    /// There is none if the worktree has all of the branch already.
    commit: Option<String>,
}

impl Plan {
    fn make(open: &OpenTask, workshop: &Workshop) -> Result<Self> {
        let history = &open.history;
        let (branch, tip) = open.branch()?;
        let head = open.snapshot()?.head;
        let start = open.start_of(&head)?;
        let mut plan = Self {
            branch: branch.into(),
            head,
            commit: None,
        };
        if start == tip {
            return Ok(plan);
        }
        // The sandbox would stop the merge at these files. The landing takes them from the branch.
        let protected = workshop.protected_among(history.changed_paths(&start, &tip, "ADMT")?);
        if protected.is_empty() && history.holds(&tip, &start)? {
            plan.commit = Some(tip);
            return Ok(plan);
        }
        // With `start` as a parent, git merges only the task's own work, as the landing does.
        let tree = if protected.is_empty() {
            history.tree_of(&tip)?
        } else {
            history.tree_with(&tip, &protected, &start)?
        };
        let why = format!("Catch up with {branch}");
        plan.commit = Some(history.make_scratch_commit(&tree, &[&tip, &start], &why)?);
        Ok(plan)
    }
}

/// Runs the merge, and returns what the agent is told of it.
async fn merge(
    open: &Arc<OpenTask>,
    commit: &str,
    branch: &str,
    workshop: &Workshop,
) -> Result<String> {
    let subject = format!("Merge {branch}");
    let options = [
        "--ff",
        "--no-verify",
        "--no-verify-signatures",
        "--no-rerere-autoupdate",
        "-m",
        &subject,
    ];
    let process = open.git(&[&["merge"], &options[..], &[commit]].concat());
    let Some(report) = open.attempt(process, workshop).await? else {
        return Ok(format!("\n\nI have merged {branch} into your worktree."));
    };
    let loose = open.blocking(OpenTask::snapshot).await?.loose;
    let unmerged = loose.iter().filter(|file| file.is_unmerged());
    let conflicts = Vec::from_iter(unmerged.map(|file| file.name()));
    if conflicts.is_empty() {
        return Ok(format!(
            "\n\nRun `git merge {commit}` first. When I tried that, it {report}"
        ));
    }
    Ok(format!(
        "\n\nI have begun to merge {branch} into your worktree, and git has marked the conflicts \
         in {}. Resolve each so that both sides' intent is kept, and `git add` it.",
        name_files(&conflicts)
    ))
}

/// Undoes a merge that a crash has cut short. A ref first keeps the files as they are.
async fn start_over(open: &Arc<OpenTask>, head: &str, workshop: &Workshop) -> Result<()> {
    let snapshot = open.blocking(OpenTask::snapshot).await?;
    if snapshot.commit != head {
        let commit = snapshot.commit.clone();
        open.blocking(move |open| retirement::keep(open, &commit))
            .await?;
    }
    // Once they are in the index, the reset also removes the files that the merge had added.
    open.attempt(open.git(&["read-tree", &snapshot.commit]), workshop)
        .await?;
    open.attempt(open.git(&["reset", "--hard", "--quiet", head]), workshop)
        .await?;
    Ok(())
}
