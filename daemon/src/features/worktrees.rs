//! Git worktrees that give a session a checkout and a branch of its own.

pub mod ignored;
pub mod leftovers;
mod prepare;
mod signpost;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::{BoxFuture, Environment, blocking};
use wstack_protocol::{Error, Result, WorktreeInfo};
use wstack_tools::BackgroundJobs;

pub use self::signpost::{Signpost, directions};
use crate::base::children::Children;
use crate::base::config::{ConfigLoader, ConfigSection};
use crate::base::git::Git;
use crate::base::project::{Project, Projects, main_of};
use crate::sessions::{Admission, Checkout, CheckoutMaker, CheckoutRequest, SessionRegistry};

/// How the names of our branches start.
pub const BRANCHES: &str = "wstack/";

/// The `worktree` key of a config file.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WorktreeConfig {
    /// Globs of files that git does not bring, such as `.env`.
    copy: Vec<String>,
    /// A shell command, such as `npm ci`.
    pub setup: Option<String>,
}

impl ConfigSection for WorktreeConfig {
    const KEY: &'static str = "worktree";
    const IS_OPEN_TO_REPOSITORIES: bool = true;
}

pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
}

/// Makes, lists and removes the worktrees of every project.
pub struct Worktrees {
    /// The projects that they belong to.
    pub projects: Arc<Projects>,
    /// Says whether a repository is trusted.
    pub configs: Arc<ConfigLoader>,
    /// Keeps track of the commands that prepare one.
    pub children: Arc<Children>,
    /// Says which of them have a turn.
    pub registry: Arc<SessionRegistry>,
    /// Says when the daemon stops, which ends a preparation.
    pub admission: Arc<Admission>,
    /// Says which of them have a background command.
    pub background: Arc<BackgroundJobs>,
}

impl CheckoutMaker for Worktrees {
    fn make<'a>(&'a self, request: CheckoutRequest<'a>) -> BoxFuture<'a, Result<Checkout>> {
        Box::pin(async move {
            let making = self.create(
                request.project,
                request.config.section(),
                request.session_name,
                request.session_id,
                request.env,
            );
            let Worktree { path, branch } = making.await?;
            Ok(Checkout { path, branch })
        })
    }
}

impl Worktrees {
    /// Branches off the commit that `project` has checked out.
    async fn create(
        &self,
        project: &Project,
        config: &WorktreeConfig,
        name: Option<&str>,
        id: &str,
        env: &Environment,
    ) -> Result<Worktree> {
        let plain = name
            .unwrap_or_default()
            .to_lowercase()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let name = format!("{:.40}-{}", plain.trim_matches('-'), &id[..6])
            .trim_start_matches('-')
            .to_owned();
        let path = project.own_worktrees_folder().join(&name);
        let (source, env, branch) = (
            project.root.clone(),
            env.clone(),
            format!("{BRANCHES}{name}"),
        );
        let (worktree, git_env, copy) = (
            Worktree {
                path: path.clone(),
                branch: branch.clone(),
            },
            env.clone(),
            config.copy.clone(),
        );
        let repository = blocking(move || {
            let git = Git::at(&source, &git_env)
                .filter(|git| git.head().is_some())
                .ok_or_else(|| {
                    Error::invalid("a worktree needs a git repository with a commit")
                        .hint("commit first, or work without one")
                })?;
            path.parent()
                .map_or(Ok(()), crate::base::storage::create_directory)?;
            git.text(&[
                "worktree",
                "add",
                "--quiet",
                "--no-checkout",
                "-b",
                &branch,
                &path.to_string_lossy(),
                "HEAD",
            ])?;
            Ok(git)
        })
        .await?;
        if let Err(error) =
            prepare::prepare(self, project, &worktree, copy, config.setup.clone(), env).await
        {
            // Nobody has worked in it yet.
            _ = blocking(move || discard(&repository, &worktree, true)).await;
            return Err(error);
        }
        Ok(worktree)
    }

    /// May block.
    pub fn list(&self, main: &Path, env: &Environment) -> Result<Vec<WorktreeInfo>> {
        let busy = self.busy_folders();
        let mut all = Vec::new();
        for path in self.projects.at(main.into()).own_worktrees() {
            let branch = format!(
                "{BRANCHES}{}",
                path.file_name().unwrap_or_default().to_string_lossy()
            );
            let worktree = Worktree { path, branch };
            all.push(WorktreeInfo {
                in_use: busy.iter().any(|folder| folder.starts_with(&worktree.path)),
                ..worktree.inspect(env).unwrap_or_else(|error| WorktreeInfo {
                    path: worktree.path.clone(),
                    branch: worktree.branch.clone(),
                    problem: Some(error.message),
                    ..WorktreeInfo::default()
                })
            });
        }
        all.sort_by(|a, b| a.branch.cmp(&b.branch));
        Ok(all)
    }

    /// The roots of the sessions that have a turn or a background job, and where the commands of any
    /// agent are running.
    fn busy_folders(&self) -> Vec<PathBuf> {
        let loaded = self.registry.loaded();
        let working = loaded.iter().filter(|session| session.has_turns());
        let with_jobs = self
            .background
            .running()
            .into_keys()
            .filter_map(|id| self.registry.find(&id, None).ok());
        let mut folders: Vec<_> = working
            .map(|session| session.project.root.clone())
            .collect();
        folders.extend(with_jobs.map(|session| session.project));
        #[cfg(target_os = "linux")]
        folders.extend(directories_of_commands(
            &crate::base::project::worktrees_folder(self.projects.home()),
        ));
        folders
    }

    /// Removes a worktree and its branch, unless that would lose work. Returns where its output is
    /// kept. May block.
    pub fn remove(&self, main: &Path, name: &str, env: &Environment) -> Result<Option<PathBuf>> {
        let is_meant =
            |it: &WorktreeInfo| it.branch == name || it.branch.strip_prefix(BRANCHES) == Some(name);
        let found = self.list(main, env)?.into_iter().find(is_meant);
        let found = found.ok_or_else(|| {
            Error::not_found(format!("there is no worktree `{name}`"))
                .hint("`wstack worktree` lists them")
        })?;
        if found.in_use {
            return Err(Error::conflict(format!(
                "a session or its background job is working in `{}`",
                found.path.display()
            ))
            .hint("wait for it, or stop it; `wstack top` shows both"));
        }
        if let Some(work) = signpost::unmerged(&found) {
            return Err(
                Error::conflict(format!("{} has {work}, so it stays", found.branch)).hint(format!(
                    "merge it; or give the work up with `git worktree remove --force {}`",
                    signpost::quoted(&found.path)
                )),
            );
        }
        if let Some(files) = signpost::ignored(&found) {
            return Err(Error::conflict(format!("{} has {files}, so it stays", found.branch)).hint(format!(
            "move what you need out of `{}`; then `git worktree remove --force {}` gives up the rest",
            found.path.display(),
            signpost::quoted(&found.path)
        )));
        }
        let git = Git::at(main, env).ok_or_else(|| {
            Error::not_found(format!("`{}` is no longer a repository", main.display()))
        })?;
        let worktree = Worktree {
            path: found.path,
            branch: found.branch,
        };
        leftovers::set_aside(self.projects.home(), &worktree.path, &found.output, || {
            discard(&git, &worktree, false)
        })
    }
}

/// This also finds what `server &`, `nohup` or `setsid` has left behind, by the variable that every
/// command inherits.
#[cfg(target_os = "linux")]
fn directories_of_commands(under: &Path) -> Vec<PathBuf> {
    let marker = format!("{}=", wstack_protocol::SESSION_VARIABLE);
    let is_an_agents = |process: &Path| {
        let variables = std::fs::read(process.join("environ")).unwrap_or_default();
        variables
            .split(|byte| *byte == 0)
            .any(|variable| variable.starts_with(marker.as_bytes()))
    };
    let processes = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let in_worktrees = processes.filter_map(|process| {
        let directory = process.join("cwd").read_link().ok()?;
        (directory.starts_with(under) && is_an_agents(&process)).then_some(directory)
    });
    in_worktrees.collect()
}

fn discard(git: &Git, Worktree { path, branch }: &Worktree, force: bool) -> Result<()> {
    let path = path.to_string_lossy();
    git.text(
        &[
            &["worktree", "remove", &*path][..],
            if force { &["--force"][..] } else { &[] },
        ]
        .concat(),
    )?;
    // It may have been renamed or deleted by hand.
    _ = git.text(&["branch", "--delete", "--force", branch]);
    Ok(())
}

impl Worktree {
    /// Counts a detached head's commits too. May block.
    fn inspect(&self, env: &Environment) -> Result<WorktreeInfo> {
        let git = Git::at(&self.path, env)
            .ok_or_else(|| Error::not_found(format!("`{}` has gone", self.path.display())))?;
        let (own, others) = (
            format!("refs/heads/{}", self.branch),
            format!("--exclude={BRANCHES}*"),
        );
        let count = git.text(&[
            "rev-list",
            "--count",
            "--ignore-missing",
            "HEAD",
            &own,
            "--not",
            &others,
            "--branches",
        ])?;
        let ignored = ignored::find(&git, &self.path, &main_of(&self.path))?;
        Ok(WorktreeInfo {
            path: self.path.clone(),
            branch: self.branch.clone(),
            unmerged_commits: count.trim().parse().map_err(Error::failed)?,
            uncommitted_files: git.count_changes()?,
            ignored_files: ignored.irreplaceable,
            output: ignored.output,
            ..WorktreeInfo::default()
        })
    }
}
