//! Where a checkout starts and how it is linked to the others, read from git's files. Asking git
//! would cost more than a step.

use std::fs;
use std::path::{Path, PathBuf};

use wstack_api::follow_links;
use wstack_protocol::Result;

use crate::base::storage::{self, document};

/// Returns the top of the nearest checkout around a path, or else the path.
pub fn checkout_around(path: &Path) -> PathBuf {
    let path = follow_links(path);
    let is_top =
        |folder: &&Path| folder.join(".git").is_file() || folder.join(".git").join("HEAD").exists();
    path.ancestors().find(is_top).unwrap_or(&path).into()
}

/// Returns the main checkout, which is `root` unless that is a linked worktree.
pub fn main_of(root: &Path) -> PathBuf {
    main_checkout(root).unwrap_or_else(|| root.into())
}

/// Returns the main checkout of a linked worktree, or `None` for any other folder.
pub fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let private = private_git_folder(worktree)?;
    let common = pointed_to(&private.join("commondir"))?;
    // Anyone can write a `.git` file; only a repository that lists the worktree lends it its trust.
    // One inside the folder could be an agent's, who would be rid of the folder's own rules.
    let listed = private.parent()? == follow_links(&common.join("worktrees"))
        && !common.starts_with(worktree)
        && pointed_to(&private.join("gitdir"))? == worktree.join(".git");
    if !listed {
        return None;
    }
    match common.parent() {
        Some(checkout) if common.ends_with(".git") => Some(checkout.into()),
        _ => Some(common),
    }
}

/// Returns where git keeps a linked worktree's index and `HEAD`.
pub fn private_git_folder(worktree: &Path) -> Option<PathBuf> {
    pointed_to(&worktree.join(".git"))
}

/// Returns the branch that is checked out, or `None` for a detached head.
pub fn current_branch(checkout: &Path) -> Option<String> {
    let head = private_git_folder(checkout)
        .unwrap_or_else(|| checkout.join(".git"))
        .join("HEAD");
    let text = read_regular(&head)?;
    text.trim().strip_prefix("ref: refs/heads/").map(Into::into)
}

/// Returns every linked worktree that the repository lists, whoever made it.
pub fn linked_worktrees(main: &Path) -> Vec<PathBuf> {
    storage::entries(&register_of(main))
        .filter_map(|entry| listed_worktree(&entry.path()))
        .collect()
}

/// Returns the worktree that an entry of a repository's list stands for.
pub fn listed_worktree(entry: &Path) -> Option<PathBuf> {
    Some(pointed_to(&entry.join("gitdir"))?.parent()?.into())
}

/// Points a worktree at its repository's new place, as `git worktree repair` does.
pub(super) fn relink(worktree: &Path, main: &Path) -> Result<()> {
    let Some(name) = private_git_folder(worktree).and_then(|old| Some(old.file_name()?.to_owned()))
    else {
        return Ok(());
    };
    let private = register_of(main).join(name);
    if !private.is_dir() {
        return Ok(());
    }
    let pointer = worktree.join(".git");
    document::replace(
        &private.join("gitdir"),
        format!("{}\n", pointer.display()).as_bytes(),
    )?;
    document::replace(
        &pointer,
        format!("gitdir: {}\n", private.display()).as_bytes(),
    )
}

/// Returns the folder in which a repository lists its worktrees. A bare one has no `.git`.
pub fn register_of(main: &Path) -> PathBuf {
    let git = main.join(".git");
    let common = if git.is_dir() {
        git
    } else {
        pointed_to(&git).unwrap_or_else(|| main.into())
    };
    common.join("worktrees")
}

/// Returns the path that one of git's pointer files holds.
fn pointed_to(file: &Path) -> Option<PathBuf> {
    let text = read_regular(file)?;
    let target = text.trim().trim_start_matches("gitdir: ");
    Some(follow_links(&file.parent()?.join(target)))
}

/// Reads only a regular file, since a pipe in its place would block.
fn read_regular(file: &Path) -> Option<String> {
    if !file.is_file() {
        return None;
    }
    fs::read_to_string(file).ok()
}
