//! Fills a new worktree: the checkout, the files that git does not bring, and the set-up command.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use wstack_api::git::{Filters, LIST_SETTINGS};
use wstack_api::{
    CancellationToken, Environment, Exit, InstalledPrograms, Process, blocking, follow_links,
    resolved,
};
use wstack_core::process::{Launch, Processes};
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Error, Result};

use super::WorktreeConfig;
use super::reuse::Choice;
use crate::base::git::Git;
use crate::base::project::{shared_cargo_folders, variables_for_worktree};

/// How long the checkout and the set-up command may each take.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// How much of a failed command's output its error shows.
const SHOWN_BYTES: usize = 4000;
const CHECK_OUT: [&str; 3] = ["read-tree", "--reset", "-u"];

/// The work that makes a new, empty worktree ready for a session.
pub struct Preparation<'a> {
    /// The checkout that it branches off.
    pub source: &'a Path,
    /// The repository's main checkout.
    pub main: &'a Path,
    /// The new worktree.
    pub target: &'a Path,
    /// What to copy into it and to run in it.
    pub config: &'a WorktreeConfig,
    /// The session's variables.
    pub env: &'a Environment,
    /// Whether programs that the repository names may run.
    pub is_trusted: bool,
    /// Whether the worktree's commit may be an agent's, which no person has accepted.
    pub may_be_agents: bool,
    /// What starts the commands.
    pub processes: Processes,
    /// What ends them early.
    pub cancellation: &'a CancellationToken,
}

impl Preparation<'_> {
    /// Puts the commit's files and those of `worktree.copy` into the worktree, but for the folders
    /// that `reused` takes. After a failure, the caller removes it.
    pub async fn fill(&self, reused: Option<Choice>) -> Result<()> {
        self.check_out().await?;
        let source = self.source.to_owned();
        let target = self.target.to_owned();
        let patterns = self.config.copy.clone();
        blocking(move || {
            let is_reused = |name: &Path| {
                reused
                    .as_ref()
                    .is_some_and(|choice| choice.takes(&source, name))
            };
            for pattern in &patterns {
                copy_matches(&source, pattern, &target, is_reused)?;
            }
            Ok(())
        })
        .await
    }

    /// Runs `worktree.setup`, which no sandbox confines.
    pub async fn set_up(&self) -> Result<()> {
        let env = variables_for_worktree(self.env.clone(), self.target, self.main);
        let Some(process) = self.config.setup_command(self.source, &env) else {
            return Ok(());
        };
        self.run_command("`worktree.setup`", process, &env).await
    }

    /// Checks the files out. Filters, such as that of Git LFS, are programs that the repository
    /// names, so they run only if it is trusted.
    ///
    /// A filter may be a script among the files, so none runs on an agent's commit. The main
    /// checkout's commit goes through them instead, and the files that differ from it do not.
    async fn check_out(&self) -> Result<()> {
        let unfiltered = wstack_api::git::Git::for_looking(self.target, self.env, false);
        let unfiltered = unfiltered.with_work_tree(self.target);
        let asked = unfiltered.clone();
        let env = self.env.clone();
        let settings = blocking(move || asked.run_blocking(&LIST_SETTINGS, "", &env)).await?;
        let filters = Filters::All.keys_in(&settings)?;
        let unfiltered = unfiltered.with_blank_settings(&filters);
        if !self.is_trusted {
            return self.read_tree(unfiltered, &["HEAD"]).await;
        }
        let trusted = wstack_api::git::Git::for_looking(self.target, self.env, true);
        let trusted = trusted.with_work_tree(self.target);
        if filters.is_empty() || !self.may_be_agents {
            return self.read_tree(trusted, &["HEAD"]).await;
        }
        let unfiltered = trusted.clone().with_blank_settings(&filters);
        let main = Git::of_repository(self.main, self.env).ok();
        let Some(accepted) = blocking(move || Ok(main.and_then(|git| git.head()))).await? else {
            return self.read_tree(unfiltered, &["HEAD"]).await;
        };
        self.read_tree(trusted, &[&accepted]).await?;
        // Without its filters, git would take the files that it has just written for changed ones.
        let own = Git::at(self.target, self.env);
        if blocking(move || Ok(own.and_then(|git| git.head())))
            .await?
            .as_ref()
            == Some(&accepted)
        {
            return Ok(());
        }
        self.read_tree(unfiltered, &[&accepted, "HEAD"]).await
    }

    /// Has git write the last of these trees.
    async fn read_tree(&self, git: wstack_api::git::Git, trees: &[&str]) -> Result<()> {
        let mut process = git.process(&[&CHECK_OUT, trees].concat());
        // No sandbox confines this git.
        let installed = InstalledPrograms::apart_from(self.source, self.env);
        process.env.push(("PATH".into(), installed.search_path()));
        self.run_command("the checkout", process, self.env).await
    }

    /// Runs a command in the worktree. `what` names it in an error.
    async fn run_command(&self, what: &str, mut process: Process, env: &Environment) -> Result<()> {
        process.timeout = PATIENCE;
        process.merge_output = true;
        process.keep_bytes = SHOWN_BYTES;
        let launch = Launch::new(self.target, env, self.cancellation);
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

/// Makes a `target` that git ignores, if Cargo will build there instead of in a shared folder. Such
/// a project may have no rule for one. May block.
pub fn make_cargos_folder(worktree: &Path, main: &Path, env: &Environment) -> Result<()> {
    const FILES: [[&str; 2]; 2] = [
        [".gitignore", "*\n"],
        [
            "CACHEDIR.TAG",
            "Signature: 8a477f597d28d172789f06886806bc55\n",
        ],
    ];

    let folder = worktree.join("target");
    if shared_cargo_folders(env, main).is_empty() || folder.symlink_metadata().is_ok() {
        return Ok(());
    }
    let Some(git) = Git::at(worktree, env) else {
        return Ok(());
    };
    let manifests = git.run_with_input(&["ls-files", "--", ":(glob)**/Cargo.toml"], "")?;
    if manifests.is_empty() {
        return Ok(());
    }
    let cannot_make = |cause| Error::io(format!("make `{}`", folder.display()), cause);
    resolved::create_dir(&folder).map_err(cannot_make)?;
    for [name, text] in FILES {
        let mut file = resolved::create_new(&folder.join(name), 0o666).map_err(cannot_make)?;
        file.write_all(text.as_bytes()).map_err(cannot_make)?;
    }
    Ok(())
}

fn copy_matches(
    root: &Path,
    pattern: &str,
    target: &Path,
    is_reused: impl Fn(&Path) -> bool,
) -> Result<()> {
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
        if !relative.starts_with(".git") && (link.is_some() || !is_reused(relative)) {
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
