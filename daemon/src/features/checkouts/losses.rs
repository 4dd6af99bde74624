//! The work that a call would throw away where undo cannot bring it back.

use std::path::{Path, PathBuf};

use wstack_api::shell::Word;
use wstack_api::{Context, Effects, blocking, follow_links};
use wstack_protocol::Result;

use super::reach;
use crate::base::git::Git;
use crate::base::project::{Project, linked_worktrees};
use crate::features::worktrees::ignored;

const MAX_NAMED: usize = 10;

/// Returns why the call must not run, if so.
pub async fn objection(
    effects: &Effects,
    project: &Project,
    cx: &Context,
) -> Result<Option<String>> {
    if let Some(command) = effects.commands().find(|command| command.is_blind) {
        let words: Vec<_> = command
            .words
            .iter()
            .map(|word| word.text.as_str())
            .collect();
        return Ok(Some(format!(
            "`{}` throws work away in a folder that is only known when it runs, where someone \
             else's may be. Find the folder first, and then write its path out",
            words.join(" ")
        )));
    }
    for (worktree, is_forced) in deleted_worktrees(effects, project, cx) {
        let Some(git) = Git::at(&worktree, cx.env()) else {
            continue;
        };
        let folder = worktree.clone();
        let main = project.main.clone();
        let files = blocking(move || {
            // Unless it is forced, git itself refuses over uncommitted files. It never does over
            // ignored ones.
            let mut files = if is_forced {
                uncommitted_files(&git, &folder)?
            } else {
                Vec::new()
            };
            files.extend(ignored::find(&git, &folder, &main)?.irreplaceable);
            Ok(files)
        })
        .await?;
        if !files.is_empty() {
            return Ok(Some(refusal(&worktree, &files)));
        }
    }
    Ok(None)
}

/// Returns the worktrees that the call deletes, and for each whether that is by force. Undo saves
/// what `rm` takes inside the project.
fn deleted_worktrees(effects: &Effects, project: &Project, cx: &Context) -> Vec<(PathBuf, bool)> {
    let mut deleted = Vec::new();
    for command in effects.commands() {
        let is_force = |word: &Word| word.text.starts_with("-f") || word.text.starts_with("--f");
        let is_forced = command.subcommand().iter().any(is_force);
        deleted.extend(
            reach::deleted_by_git(command, project)
                .into_iter()
                .map(|path| (path, is_forced)),
        );
    }
    let moves = effects
        .commands()
        .filter(|command| command.program() == Some("mv"));
    let moved: Vec<_> = moves
        .flat_map(|command| command.changed_paths())
        .map(|path| follow_links(&path))
        .collect();
    for removal in effects
        .scripts()
        .flat_map(|script| script.removals(cx.env()))
    {
        let is_outside = !removal.path.starts_with(&project.root);
        if is_outside && removal.is_whole && removal.path.is_dir() && !moved.contains(&removal.path)
        {
            let all = linked_worktrees(&project.main).into_iter();
            let inside = all.filter(|worktree| worktree.starts_with(&removal.path));
            deleted.extend(inside.map(|worktree| (worktree, true)));
        }
    }
    deleted.sort();
    deleted.dedup();
    deleted
}

/// Returns the files that are changed or new. One that has been deleted holds no work.
fn uncommitted_files(git: &Git, worktree: &Path) -> Result<Vec<String>> {
    let mut names = git.changed_files()?;
    names.retain(|name| worktree.join(name).symlink_metadata().is_ok());
    Ok(names)
}

fn refusal(worktree: &Path, files: &[String]) -> String {
    let mut names: Vec<_> = files
        .iter()
        .take(MAX_NAMED)
        .map(|name| format!("`{name}`"))
        .collect();
    if files.len() > MAX_NAMED {
        names.push(format!("and {} more", files.len() - MAX_NAMED));
    }
    format!(
        "this removes the worktree `{}`, and undo could not bring back its uncommitted files: \
         {}. In a call of its own, commit them, or remove those files by name if they are yours \
         and not needed. Then remove the worktree",
        worktree.display(),
        names.join(", ")
    )
}
