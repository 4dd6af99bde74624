//! Fills a new worktree: the checkout, the files that git does not bring, and the set-up command.

use std::path::Path;
use std::time::Duration;

use wstack_api::{Environment, Exit, Process, blocking};

use wstack_core::process::{Launch, Processes};
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Error, Result};

use super::{Worktree, Worktrees};
use crate::base::git::Git;
use crate::base::project::Project;

const PATIENCE: Duration = Duration::from_secs(15 * 60);

pub async fn prepare(
    worktrees: &Worktrees,
    project: &Project,
    worktree: &Worktree,
    copy: Vec<String>,
    setup: Option<String>,
    env: Environment,
) -> Result<()> {
    let processes = Processes::watched_by(worktrees.children.clone());
    let launch = Launch::new(&worktree.path, &env, worktrees.admission.winding_down());
    let run = async |what: &str, mut process: Process| {
        (process.timeout, process.merge_output, process.keep_bytes) = (PATIENCE, true, 4000);
        let finished = processes.launch(process, &launch).await?;
        match finished.exit {
            Exit::Code(0) => Ok(()),
            exit => Err(Error::failed(format!(
                "{what} failed ({exit:?}):\n{}",
                keep_ends(finished.stdout.text(), 4000).trim_end()
            ))
            .hint("the worktree was removed")),
        }
    };
    let (root, target) = (project.root.clone(), worktree.path.clone());
    // Filters, such as that of Git LFS, are programs that the repository names.
    if worktrees.configs.load(project)?.trusted {
        let git = wstack_api::git::Git::for_looking(&target, &env, true).with_work_tree(&target);
        run("the checkout", git.process(&["reset", "--hard", "--quiet"])).await?;
    } else {
        let (target, env) = (target.clone(), env.clone());
        blocking(move || {
            Git::at(&target, &env).map_or(Ok(()), |git| {
                git.text(&["reset", "--hard", "--quiet"]).map(drop)
            })
        })
        .await?;
    }
    blocking(move || {
        copy.iter()
            .try_for_each(|pattern| copy_matches(&root, pattern, &target))
    })
    .await?;
    if let Some(command) = setup {
        let mut process = Process::shell(&command, &env);
        process.env.push((
            "WSTACK_SOURCE_CHECKOUT".into(),
            project.root.to_string_lossy().into(),
        ));
        run("`worktree.setup`", process).await?;
    }
    super::ignored::mark_prepared(&worktree.path)
}

fn copy_matches(root: &Path, pattern: &str, target: &Path) -> Result<()> {
    if Path::new(pattern).has_root() || pattern.split('/').any(|part| part == "..") {
        return Err(Error::config(format!(
            "`{pattern}` in `worktree.copy` leaves the project"
        )));
    }
    let whole = format!(
        "{}/{pattern}",
        glob::Pattern::escape(&root.to_string_lossy())
    );
    let matches = glob::glob(&whole)
        .map_err(|cause| Error::config(format!("`{pattern}` in `worktree.copy`: {}", cause.msg)))?;
    for path in matches.flatten() {
        let relative = path.strip_prefix(root).unwrap_or(&path);
        if !relative.starts_with(".git") {
            copy(&path, &target.join(relative))
                .map_err(|cause| Error::io(format!("copy `{}`", relative.display()), cause))?;
        }
    }
    Ok(())
}

/// What git has checked out stays, and a link stays a link.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_dir() {
        return from
            .read_dir()?
            .try_for_each(|entry| entry.and_then(|it| copy(&it.path(), &to.join(it.file_name()))));
    }
    if to.symlink_metadata().is_ok() {
        return Ok(());
    }
    to.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    #[cfg(unix)]
    if kind.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    if from.is_file() {
        std::fs::copy(from, to).map(drop)
    } else {
        Ok(())
    }
}
