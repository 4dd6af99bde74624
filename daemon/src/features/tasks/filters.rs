//! Puts the files that an agent has committed through their git filters, such as that of Git LFS.
//!
//! A new checkout leaves those files as git stores them, because a filter may be a script that the
//! same commit has changed. Here the filters run in the task's sandbox.

use std::path::Path;
use std::sync::Arc;

use wstack_api::git::Git;
use wstack_api::resolved;
use wstack_protocol::{Error, Result};

use super::git::nul_terminated;
use super::open_task::OpenTask;
use crate::sessions::Workshop;

/// Returns the files of a new checkout of `commit` that have yet to pass through their filters.
pub async fn unfiltered(
    open: &Arc<OpenTask>,
    checkout: &Path,
    commit: &str,
) -> Result<Vec<String>> {
    let mut settings = open.history.settings.iter();
    if !open.history.is_trusted || !settings.any(|setting| setting.section() == "filter") {
        return Ok(Vec::new());
    }
    let checkout = checkout.to_owned();
    let commit = commit.to_owned();
    open.blocking(move |open| {
        let changed = open.history.changed_paths("HEAD", &commit, "AM")?;
        let there = open.history.with(|git| git.in_directory(&checkout));
        Ok(there.filters_of(&changed)?.into_keys().collect())
    })
    .await
}

/// Writes those files again, in the checkout's workshop.
pub async fn apply(
    open: &OpenTask,
    checkout: &Path,
    paths: &[String],
    workshop: &Workshop,
) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    // Git would leave a file alone that is as it wrote it.
    for path in paths {
        _ = resolved::remove_file(&checkout.join(path));
    }
    let git = Git::for_changing(checkout, &open.history.env, true);
    let mut process = git.process(&["checkout-index", "--force", "--index", "-z", "--stdin"]);
    process.stdin = Some(nul_terminated(paths));
    match open.attempt(process, workshop).await? {
        Some(report) => Err(Error::failed(format!(
            "a git filter has failed: git {report}"
        ))),
        None => Ok(()),
    }
}
