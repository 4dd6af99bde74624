//! Fills a new worktree: the checkout, the files that git does not bring, and the set-up command.

use std::path::Path;
use std::time::Duration;

use wstack_api::{
    CancellationToken, Environment, Exit, InstalledPrograms, Process, blocking, follow_links,
    resolved,
};
use wstack_core::process::{Launch, Processes};
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Error, Result};

use super::{WorktreeConfig, ignored};
use crate::base::git::Git;

/// How long the checkout and the set-up command may each take.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// How much of a failed command's output its error shows.
const SHOWN_BYTES: usize = 4000;
const CHECK_OUT: [&str; 3] = ["reset", "--hard", "--quiet"];

/// The work that makes a new, empty worktree ready for a session.
pub struct Preparation<'a> {
    /// The checkout that it branches off.
    pub source: &'a Path,
    /// The new worktree.
    pub target: &'a Path,
    /// What to copy into it and to run in it.
    pub config: &'a WorktreeConfig,
    /// The session's variables.
    pub env: &'a Environment,
    /// Whether programs that the repository names may run.
    pub is_trusted: bool,
    /// Whether `worktree.setup` runs here, where no sandbox confines it.
    pub runs_setup: bool,
    /// What starts the commands.
    pub processes: Processes,
    /// What ends them early.
    pub cancellation: &'a CancellationToken,
}

impl Preparation<'_> {
    /// Fills the worktree. After a failure, the caller removes it.
    pub async fn run(&self) -> Result<()> {
        self.check_out().await?;
        self.copy_files().await?;
        if let Some(process) = self.config.setup_command(self.source, self.env)
            && self.runs_setup
        {
            self.run_command("`worktree.setup`", process).await?;
        }
        ignored::mark_prepared(self.target)
    }

    /// Checks the files out. Filters, such as that of Git LFS, are programs that the repository
    /// names, so they run only if it is trusted.
    async fn check_out(&self) -> Result<()> {
        if self.is_trusted {
            let git = wstack_api::git::Git::for_looking(self.target, self.env, true);
            let mut process = git.with_work_tree(self.target).process(&CHECK_OUT);
            // No sandbox confines this git.
            let installed = InstalledPrograms::apart_from(self.source, self.env);
            process.env.push(("PATH".into(), installed.search_path()));
            return self.run_command("the checkout", process).await;
        }
        let target = self.target.to_owned();
        let env = self.env.clone();
        blocking(move || {
            if let Some(git) = Git::at(&target, &env) {
                git.text(&CHECK_OUT)?;
            }
            Ok(())
        })
        .await
    }

    async fn copy_files(&self) -> Result<()> {
        let source = self.source.to_owned();
        let target = self.target.to_owned();
        let patterns = self.config.copy.clone();
        blocking(move || {
            for pattern in &patterns {
                copy_matches(&source, pattern, &target)?;
            }
            Ok(())
        })
        .await
    }

    /// Runs a command in the worktree. `what` names it in an error.
    async fn run_command(&self, what: &str, mut process: Process) -> Result<()> {
        process.timeout = PATIENCE;
        process.merge_output = true;
        process.keep_bytes = SHOWN_BYTES;
        let launch = Launch::new(self.target, self.env, self.cancellation);
        let finished = self.processes.launch(process, &launch).await?;
        if finished.exit == Exit::Code(0) {
            return Ok(());
        }
        let output = keep_ends(finished.stdout.text(), SHOWN_BYTES);
        let message = format!(
            "{what} failed ({:?}):\n{}",
            finished.exit,
            output.trim_end()
        );
        Err(Error::failed(message).hint("the worktree was removed"))
    }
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
        // A pattern can lead through a link, which an agent may have pointed at a hidden folder.
        let on_the_way = relative
            .ancestors()
            .filter(|step| !step.as_os_str().is_empty());
        let link = on_the_way
            .filter(|step| root.join(step).is_symlink())
            .last();
        let relative = link.unwrap_or(relative);
        if !relative.starts_with(".git") {
            copy(&root.join(relative), &target.join(relative))
                .map_err(|cause| Error::io(format!("copy `{}`", relative.display()), cause))?;
        }
    }
    Ok(())
}

/// Copies a file or a folder. What git has checked out stays, and a link stays a link.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_dir() {
        for entry in from.read_dir()? {
            let entry = entry?;
            copy(&entry.path(), &to.join(entry.file_name()))?;
        }
        return Ok(());
    }
    let folder = to.parent().unwrap_or(to);
    if to.symlink_metadata().is_ok() || follow_links(folder) != folder {
        return Ok(());
    }
    resolved::create_dir_all(folder)?;
    if cfg!(unix) && kind.is_symlink() {
        return resolved::symlink(&from.read_link()?, to);
    }
    if from.is_file() {
        let mut original = resolved::open(from)?;
        let mut copy = resolved::create_new(to, 0o600)?;
        std::io::copy(&mut original, &mut copy)?;
        copy.set_permissions(original.metadata()?.permissions())?;
    }
    Ok(())
}
