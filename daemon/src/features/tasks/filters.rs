//! Puts the files that an agent has committed through their git filters, such as that of Git LFS.
//!
//! A new checkout leaves those files as git stores them, because a filter may be a script that the
//! same commit has changed. Here the filters run in the task's sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::git::Git;
use wstack_api::resolved;
use wstack_protocol::{Error, Result};

use super::git::nul_terminated;
use super::open_task::OpenTask;
use crate::sessions::Workshop;

/// A new checkout that git has written in part without filters.
pub struct Unfiltered {
    checkout: PathBuf,
    /// The files that have yet to pass through theirs.
    paths: Vec<String>,
}

impl Unfiltered {
    /// Looks at a new checkout of `commit`. Returns `None` if there is nothing to do.
    pub async fn find(open: &Arc<OpenTask>, checkout: &Path, commit: &str) -> Result<Option<Self>> {
        let mut settings = open.history.settings.iter();
        if !open.history.is_trusted || !settings.any(|setting| setting.section() == "filter") {
            return Ok(None);
        }
        let checkout = checkout.to_owned();
        let commit = commit.to_owned();
        open.blocking(move |open| {
            if open.history.text(&["rev-parse", "HEAD"])? == commit {
                return Ok(None);
            }
            let changed = open.history.changed_paths("HEAD", &commit, "AM")?;
            let there = open.history.with(|git| git.in_directory(&checkout));
            let paths = there.filters_of(&changed)?.into_keys().collect();
            Ok(Some(Self { checkout, paths }))
        })
        .await
    }

    /// Writes those files again in the checkout's workshop, and has git see that none has changed.
    pub async fn apply(self, open: &OpenTask, workshop: &Workshop) -> Result<()> {
        // Git would leave a file alone that is as it wrote it.
        for path in &self.paths {
            _ = resolved::remove_file(&self.checkout.join(path));
        }
        let git = Git::for_changing(&self.checkout, &open.history.env, true);
        let mut writing = git.process(&["checkout-index", "--force", "--index", "-z", "--stdin"]);
        writing.stdin = Some(nul_terminated(&self.paths));
        for process in [writing, git.process(&["update-index", "-q", "--refresh"])] {
            if let Some(report) = open.attempt(process, workshop).await? {
                return Err(Error::failed(format!(
                    "a git filter has failed: git {report}"
                )));
            }
        }
        Ok(())
    }
}
