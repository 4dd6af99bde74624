//! Removes the worktree of a task that has landed or is dropped, once git keeps all of its work.

use std::path::Path;
use std::sync::Arc;

use wstack_api::{blocking, lock};
use wstack_protocol::methods::TaskDropped;
use wstack_protocol::{Error, Result};

use super::book::Entry;
use super::git::{Snapshot, name_files};
use super::open_task::OpenTask;
use super::task::Landed;
use super::{Services, backlog};
use crate::base::git::Git;
use crate::base::project::BRANCHES;
use crate::base::sandbox;
use crate::features::worktrees::Worktrees;

/// How the names of the refs start that keep work which is on no branch.
const KEPT_REFS: &str = "refs/wstack/kept/";

/// Ends a task. A ref keeps whatever it had done.
pub(super) async fn drop_task(entry: &Arc<Entry>, services: &Arc<Services>) -> Result<TaskDropped> {
    let book = &services.book;
    let deciding = book.decisions.lock().await;
    let task = services.up_to_date(entry).await?;
    if task.landed.is_some() {
        let error = Error::conflict(format!(
            "{} has landed, so there is nothing to drop",
            task.name
        ));
        return Err(error.hint("`git revert` takes its commits back"));
    }
    // From here on it neither starts nor lands, even if the rest is cut short.
    book.update(&task.id, |task| task.is_halted = true).await?;
    drop(deciding);
    lock(&entry.interruption).cancel();
    let _only_changer = entry.worktree.lock().await;

    let mut dropped = TaskDropped {
        name: task.name.clone(),
        ..TaskDropped::default()
    };
    if services.sessions.registry().has(&task.id) && !entry.task().is_released {
        let open = OpenTask::open(entry, services).await?;
        end_turns(&open, services).await?;
        services.sessions.end_programs(&task.id).await?;
        dropped.kept_in = open.blocking(keep_everything).await?;
    }
    book.update(&task.id, |task| task.is_released = true)
        .await?;
    dropped.leftovers = remove_worktree(entry, services).await?;
    book.remove(&task.id, true).await?;
    Ok(dropped)
}

/// Takes the last step for a task that has landed, or that a crash left half dropped.
pub(super) async fn retire(entry: &Arc<Entry>, services: &Services) -> Result<()> {
    let book = &services.book;
    let task = entry.task();
    let Some(landed) = task.landed.clone() else {
        if task.is_released && book.get(&task.id).is_some() {
            remove_worktree(entry, services).await?;
            book.remove(&task.id, true).await?;
        }
        return Ok(());
    };
    let mut notes = Vec::from_iter(backlog::close_item(&task, services).await);
    if !task.is_released {
        let open = OpenTask::open(entry, services).await?;
        let _no_turn = open.session.hold_idle().await?;
        services.sessions.end_programs(&task.id).await?;
        let remains = open
            .blocking(move |open| Remains::of(open, &landed))
            .await?;
        match remains {
            Remains::Nothing(note) => notes.extend(note),
            Remains::Repositories(note) => {
                notes.push(note);
                return finish(&task.id, notes, services).await;
            }
            Remains::NewWork => return reopen(&task.id, services).await,
        }
        book.update(&task.id, |task| task.is_released = true)
            .await?;
    }
    match remove_worktree(entry, services).await {
        Ok(None) => {}
        Ok(Some(folder)) => {
            notes.push(format!(
                "Its ignored files stay for a while in {}.",
                folder.display()
            ));
        }
        Err(error) => notes.push(format!("Its worktree stays: {}.", error.message)),
    }
    finish(&task.id, notes, services).await
}

/// What a worktree holds beyond the work that has landed.
enum Remains {
    /// Nothing that would be lost. The note tells of commits that a ref keeps.
    Nothing(Option<String>),
    /// Other repositories, which the note tells of.
    Repositories(String),
    /// It was changed while the landing was under way.
    NewWork,
}

impl Remains {
    fn of(open: &OpenTask, landed: &Landed) -> Result<Self> {
        if !open.root().exists() {
            return Ok(Self::Nothing(None));
        }
        let snapshot = open.snapshot()?;
        if snapshot.tree != open.history.tree_of(&landed.head)? {
            return Ok(Self::NewWork);
        }
        let repositories = changed_repositories(open, &snapshot)?;
        if !repositories.is_empty() {
            return Ok(Self::Repositories(format!(
                "Its worktree {} stays, since the work in {} may exist nowhere else.",
                open.root().display(),
                name_files(&repositories)
            )));
        }
        let others = left_behind(open, &snapshot.head)?;
        if others.is_empty() {
            return Ok(Self::Nothing(None));
        }
        let kept_in = keep_with(open, &snapshot, &others)?;
        let note = format!(
            "Its agent had stashed work or left other commits behind. {kept_in} has them as parents."
        );
        Ok(Self::Nothing(Some(note)))
    }
}

async fn finish(id: &str, notes: Vec<String>, services: &Services) -> Result<()> {
    let finishing = services.book.update(id, |task| {
        task.worktree = None;
        if let Some(landed) = &mut task.landed {
            landed.notes.extend(notes);
        }
    });
    finishing.await.map(drop)
}

/// Makes a task that has landed into one whose work is what has been done since.
async fn reopen(id: &str, services: &Services) -> Result<()> {
    let reopening = services.book.update(id, |task| {
        task.bases
            .extend(task.landed.take().map(|landed| landed.head));
        // Nobody has seen this work, and no turn has vouched for it.
        task.lands = false;
        if let Some(rest) = &mut task.rest {
            rest.seq = 0;
        }
    });
    reopening.await.map(drop)
}

/// Cancels a session's turns, and waits until they have ended.
async fn end_turns(open: &OpenTask, services: &Services) -> Result<()> {
    let mut changes = services.sessions.registry().subscribe();
    while open.session.agent.summary().status.is_active() {
        open.session.cancel(None).await?;
        _ = changes.recv().await;
    }
    Ok(())
}

async fn remove_worktree(entry: &Entry, services: &Services) -> Result<Option<std::path::PathBuf>> {
    let task = entry.task();
    let project = services.projects.at(task.main.clone());
    // One that was dropped as it started may have a worktree that its record does not know yet.
    let expected = Worktrees::folder_for(&project, &task.name, &task.id);
    let Some(root) = task
        .worktree
        .clone()
        .or(expected.exists().then_some(expected))
    else {
        return Ok(None);
    };
    let env = services.environment_of(&task);
    let worktrees = services.worktrees.clone();
    blocking(move || worktrees.retire(&task.main, &root, &env)).await
}

/// Puts all of a task's work in a ref, and returns that ref's name unless there was no work.
fn keep_everything(open: &OpenTask) -> Result<Option<String>> {
    let history = &open.history;
    if !open.root().join(".git").exists() {
        let tip = history.tip(&branch_of(open.root()))?;
        return tip.map(|commit| keep(open, &commit)).transpose();
    }
    let snapshot = open.snapshot()?;
    let others = left_behind(open, &snapshot.head)?;
    let start = open.start_of(&snapshot.head);
    if others.is_empty() && start.is_ok_and(|start| start == snapshot.commit) {
        return Ok(None);
    }
    keep_with(open, &snapshot, &others).map(Some)
}

/// Keeps a worktree's files in the task's own ref, with other commits as further parents.
fn keep_with(open: &OpenTask, snapshot: &Snapshot, others: &[String]) -> Result<String> {
    if others.is_empty() {
        return keep(open, &snapshot.commit);
    }
    let mut parents = vec![snapshot.commit.as_str()];
    parents.extend(others.iter().map(String::as_str));
    let why = "Keep what was stashed or left on another branch";
    keep(
        open,
        &open
            .history
            .make_scratch_commit(&snapshot.tree, &parents, why)?,
    )
}

/// Returns the repositories and submodules in a worktree that hold changes or new commits.
fn changed_repositories(open: &OpenTask, snapshot: &Snapshot) -> Result<Vec<String>> {
    let mut found = snapshot.repositories.clone();
    let Some(git) = Git::at(open.root(), &open.history.env) else {
        return Ok(found);
    };
    let mut submodules = git.submodules()?;
    submodules.retain(|path| open.root().join(path).join(".git").exists());
    if submodules.is_empty() {
        return Ok(found);
    }
    let mut changed = git.changed_files()?;
    if let Some(base) = open.task.bases.first() {
        changed.extend(open.history.changed_paths(base, &snapshot.commit, "AMT")?);
    }
    let names = submodules.iter().map(|path| wstack_api::with_slashes(path));
    found.extend(names.filter(|name| changed.contains(name)));
    Ok(found)
}

/// Returns the commits that would go with a worktree though they are not checked out there: what
/// the agent has stashed, and the tip of its own branch if it has left that for another.
fn left_behind(open: &OpenTask, head: &str) -> Result<Vec<String>> {
    let history = &open.history;
    let mut commits = sandbox::stashed_in(&open.session.project, &history.env);
    commits.retain(|commit| history.tree_of(commit).is_ok());
    if let Some(tip) = history.tip(&branch_of(open.root()))?
        && !history.holds(head, &tip)?
        && !open.task.bases.contains(&tip)
    {
        commits.push(tip);
    }
    Ok(commits)
}

/// Points the task's own ref at a commit, and returns the ref's name.
pub fn keep(open: &OpenTask, commit: &str) -> Result<String> {
    let folder = open.root().file_name().unwrap_or_default().display();
    let name = format!("{KEPT_REFS}{folder}");
    open.history
        .text(&["update-ref", "--create-reflog", &name, commit])?;
    Ok(name)
}

/// Returns the branch that was made with a worktree.
pub fn branch_of(worktree: &Path) -> String {
    format!(
        "{BRANCHES}{}",
        worktree.file_name().unwrap_or_default().display()
    )
}
