//! Commits what an agent has left uncommitted, and finds what makes its work unfit to land.

use std::sync::Arc;

use wstack_api::git::GitFolders;
use wstack_protocol::Result;

use super::Services;
use super::git::advance::check_room;
use super::git::{Snapshot, name_files, nul_terminated};
use super::open_task::OpenTask;

/// The work of a task, once it is all committed.
pub enum Committed {
    /// It ends at this commit.
    At(String),
    /// Its agent must mend something first. The text is a clause that says what.
    Unfit(String),
}

/// Commits a task's loose changes, with its rights and the repository's hooks.
pub(super) async fn commit(open: &Arc<OpenTask>, services: &Services) -> Result<Committed> {
    let snapshot = Arc::new(open.blocking(OpenTask::snapshot).await?);
    let inspected = snapshot.clone();
    if let Some(flaw) = open.blocking(move |open| flaw_in(open, &inspected)).await? {
        return Ok(Committed::Unfit(flaw));
    }
    let is_merging = GitFolders::of(open.root())
        .private
        .join("MERGE_HEAD")
        .exists();
    if snapshot.commit == snapshot.head && !is_merging {
        return Ok(Committed::At(snapshot.head.clone()));
    }
    let head = snapshot.head.clone();
    let subject = open.blocking(move |open| {
        open.history.check_identity()?;
        check_room(open.root(), 0)?;
        subject_for(open, &head)
    });
    let subject = subject.await?;

    let workshop = open.workshop(None, services).await?;
    let unstaged = snapshot.loose.iter().filter(|file| file.is_unstaged());
    let paths = nul_terminated(unstaged.map(|file| &file.path));
    if !paths.is_empty() {
        let mut adding = open.git(&[
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
        ]);
        adding.stdin = Some(paths);
        if let Some(report) = open.attempt(adding, &workshop).await? {
            return Ok(Committed::Unfit(format!(
                "its loose changes cannot be staged: git {report}"
            )));
        }
    }
    let message = if is_merging {
        "--no-edit".into()
    } else {
        format!("--message={subject}")
    };
    let committing = open.git(&["commit", "--quiet", "--cleanup=whitespace", &message]);
    let refusal = open.attempt(committing, &workshop).await?;
    let after = open.blocking(OpenTask::snapshot).await?;
    // There is nothing to commit if a crash had kept the last commit inside the sandbox.
    let is_whole = after.commit == after.head && !is_merging;
    if let Some(report) = refusal.filter(|_| !is_whole) {
        let why = "its loose changes were refused, as by a git hook: `git commit`";
        return Ok(Committed::Unfit(format!("{why} {report}")));
    }
    // A hook may have changed files, such as a formatter that does not stage them again.
    if after.commit != after.head {
        let files = name_files(&Vec::from_iter(after.loose.iter().map(|file| file.name())));
        return Ok(Committed::Unfit(format!(
            "{files} changed during the commit, as by a git hook"
        )));
    }
    Ok(Committed::At(after.head))
}

fn subject_for(open: &OpenTask, head: &str) -> Result<String> {
    let task = &open.task;
    if open.start_of(head)? == head && !task.title.trim().is_empty() {
        return Ok(task.title.clone());
    }
    Ok(format!("Finish {}", task.name))
}

/// Says what is wrong with a worktree that would make a wrong commit, if anything is.
fn flaw_in(open: &OpenTask, snapshot: &Snapshot) -> Result<Option<String>> {
    let folder = GitFolders::of(open.root()).private;
    if ["rebase-merge", "rebase-apply"]
        .iter()
        .any(|name| folder.join(name).exists())
    {
        return Ok(Some("a `git rebase` is unfinished in its worktree".into()));
    }
    if !snapshot.repositories.is_empty() {
        let names = name_files(&snapshot.repositories);
        return Ok(Some(format!(
            "{names} is a git repository of its own, which no commit can hold"
        )));
    }
    let unresolved = unresolved(open, snapshot)?;
    if !unresolved.is_empty() {
        return Ok(Some(format!(
            "the conflicts in {} are not resolved",
            name_files(&unresolved)
        )));
    }
    let secrets = with_secrets(open, snapshot)?;
    if !secrets.is_empty() {
        let names = name_files(&secrets);
        return Ok(Some(format!(
            "{names} is not committed and seems to hold a secret"
        )));
    }
    Ok(None)
}

/// Returns the files that nobody has touched since git found them to conflict, and those that have
/// gained conflict markers.
fn unresolved(open: &OpenTask, snapshot: &Snapshot) -> Result<Vec<String>> {
    let modified = |path: std::path::PathBuf| path.symlink_metadata().ok()?.modified().ok();
    let merged_at = modified(GitFolders::of(open.root()).private.join("MERGE_HEAD"));
    let unmerged = snapshot.loose.iter().filter(|file| file.is_unmerged());
    let mut suspects = Vec::from_iter(unmerged.map(|file| file.name()));
    let is_untouched = |name: &&String| {
        let changed_at = modified(open.root().join(name));
        changed_at.is_some_and(|at| Some(at) <= merged_at)
    };
    let mut found = Vec::from_iter(suspects.iter().filter(is_untouched).cloned());

    suspects.extend(
        open.task
            .rejection
            .iter()
            .flat_map(|rejection| rejection.conflicts.clone()),
    );
    if !suspects.is_empty() {
        let start = open.start_of(&snapshot.head)?;
        let is_marker = |line: &str| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ");
        for (path, added) in open.history.added_text(&start, &snapshot.commit)? {
            if suspects.contains(&path) && added.lines().any(is_marker) {
                found.push(path);
            }
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

/// Returns the loose files that have gained a secret. An agent's own commits have passed the
/// guards, but this commit would not.
fn with_secrets(open: &OpenTask, snapshot: &Snapshot) -> Result<Vec<String>> {
    if snapshot.commit == snapshot.head {
        return Ok(Vec::new());
    }
    let scrubber = open.session.project.scope.scrubber();
    scrubber.refresh();
    let holds_secret = |text: &String| scrubber.scrub(text.clone()) != *text;
    let mut added = open.history.added_text(&snapshot.head, &snapshot.commit)?;
    added.retain(|_, text| holds_secret(text));
    // A merge that is under way brings in the branch's own lines.
    if !added.is_empty()
        && let Ok((_, tip)) = open.branch()
    {
        let beyond_branch = open.history.added_text(&tip, &snapshot.commit)?;
        added.retain(|path, _| beyond_branch.get(path).is_some_and(holds_secret));
    }
    Ok(added.into_keys().collect())
}
