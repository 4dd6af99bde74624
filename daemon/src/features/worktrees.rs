//! Git worktrees that give a session a checkout and a branch of its own.

pub mod ignored;
pub mod leftovers;
mod prepare;
mod signpost;
mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::{BoxFuture, Environment, blocking};
use wstack_core::process::Processes;
use wstack_protocol::{Error, Result, WorktreeInfo};
use wstack_tools::BackgroundJobs;

use self::prepare::Preparation;
pub use self::signpost::{Signpost, directions};
use self::worktree::Worktree;
use crate::base::children::Children;
use crate::base::config::{Config, ConfigLoader, ConfigSection};
use crate::base::git::Git;
use crate::base::project::{BRANCHES, Project, Projects, current_branch};
use crate::sessions::{Admission, Base, Checkout, CheckoutMaker, CheckoutRequest, SessionRegistry};

/// The `worktree` key of a config file.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WorktreeConfig {
    /// Globs of files that git does not bring, such as `.env`.
    copy: Vec<String>,
    /// A shell command, such as `npm ci`.
    pub setup: Option<String>,
}

impl WorktreeConfig {
    /// Returns the `setup` command for a worktree of the checkout at `source`, if there is one.
    pub fn setup_command(&self, source: &Path, env: &Environment) -> Option<wstack_api::Process> {
        let mut process = wstack_api::Process::shell(self.setup.as_ref()?, env);
        let source = source.to_string_lossy().into();
        process.env.push(("WSTACK_SOURCE_CHECKOUT".into(), source));
        process.timeout = prepare::PATIENCE;
        Some(process)
    }
}

impl ConfigSection for WorktreeConfig {
    const KEY: &'static str = "worktree";
    const IS_OPEN_TO_REPOSITORIES: bool = true;
}

/// A request for a worktree in which a commit is only checked.
pub struct Scratch<'a> {
    /// The checkout that the commit was made in.
    pub like: &'a Project,
    /// Where the new one goes.
    pub path: &'a Path,
    /// What it checks out.
    pub commit: &'a str,
    /// The project's config.
    pub config: &'a Config,
    /// The variables of the session that made the commit.
    pub env: &'a Environment,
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
        Box::pin(self.create(request))
    }
}

impl Worktrees {
    /// Returns the worktrees that wstack has made of a repository, by branch. May block.
    pub fn list(&self, main: &Path, env: &Environment) -> Result<Vec<WorktreeInfo>> {
        let busy = self.busy_folders();
        let mut all = Vec::new();
        for path in self.projects.at(main.into()).own_worktrees() {
            let worktree = Worktree::at(path);
            let mut info = match worktree.inspect(env) {
                Ok(info) => info,
                Err(error) => WorktreeInfo {
                    path: worktree.path,
                    branch: worktree.branch,
                    problem: Some(error.message),
                    ..WorktreeInfo::default()
                },
            };
            info.in_use = busy.iter().any(|folder| folder.starts_with(&info.path));
            all.push(info);
        }
        all.sort_by(|a, b| a.branch.cmp(&b.branch));
        Ok(all)
    }

    /// Removes a worktree and its branch, unless that would lose work. Returns where its output is
    /// kept. May block.
    pub fn remove(&self, main: &Path, name: &str, env: &Environment) -> Result<Option<PathBuf>> {
        let is_meant = |info: &WorktreeInfo| {
            info.branch == name || info.branch.strip_prefix(BRANCHES) == Some(name)
        };
        let Some(found) = self.list(main, env)?.into_iter().find(is_meant) else {
            return Err(Error::not_found(format!("there is no worktree `{name}`"))
                .hint("`wstack worktree` lists them"));
        };
        check_removable(&found)?;
        let git = Git::at(main, env).ok_or_else(|| {
            Error::not_found(format!("`{}` is no longer a repository", main.display()))
        })?;
        let worktree = Worktree {
            path: found.path,
            branch: found.branch,
        };
        leftovers::set_aside(self.projects.home(), &worktree.path, &found.output, || {
            worktree.discard(&git, false)
        })
    }

    /// Removes a worktree and its branch whatever they hold, for a caller that has saved the work
    /// in git. Ignored files that no tool would make again are moved aside, and their new folder is
    /// returned. It finishes what a crash has cut short. May block.
    pub fn retire(&self, main: &Path, path: &Path, env: &Environment) -> Result<Option<PathBuf>> {
        let repository = Git::at(main, env).ok_or_else(|| {
            Error::not_found(format!("`{}` is no longer a repository", main.display()))
        })?;
        let worktree = Worktree::at(path.into());
        let mut names = Vec::new();
        if let Some(git) = Git::at(path, env) {
            let ignored = ignored::find(&git, path, main)?;
            names = [ignored.irreplaceable, ignored.output].concat();
        }
        leftovers::set_aside(self.projects.home(), path, &names, || {
            worktree.discard(&repository, true)
        })
    }

    /// Returns the folder that a session's worktree has, or will have.
    pub fn folder_for(project: &Project, session_name: &str, session_id: &str) -> PathBuf {
        Worktree::for_session(project, Some(session_name), session_id).path
    }

    /// Checks a commit out in a worktree that has no branch and no session, in place of any that
    /// is at `path`. It gets the dependencies of the checkout `like`, but no `worktree.setup`.
    pub async fn make_scratch(&self, scratch: Scratch<'_>) -> Result<()> {
        let Scratch {
            like,
            path,
            commit,
            config,
            env,
        } = scratch;
        let main = like.main.clone();
        let folder = path.to_string_lossy().into_owned();
        let commit = commit.to_owned();
        let variables = env.clone();
        self.remove_scratch(&like.main, path, env).await?;
        blocking(move || {
            let git =
                Git::at(&main, &variables).ok_or_else(|| Error::not_found("no repository"))?;
            git.text(&[
                "worktree",
                "add",
                "--quiet",
                "--no-checkout",
                "--detach",
                &folder,
                &commit,
            ])
        })
        .await?;
        let preparation = Preparation {
            source: &like.main,
            target: path,
            config: config.section(),
            env,
            is_trusted: self.configs.load(like)?.trusted,
            runs_setup: false,
            processes: Processes::watched_by(self.children.clone()),
            cancellation: self.admission.winding_down(),
        };
        preparation.run().await
    }

    /// Deletes a scratch worktree, if there is one.
    pub async fn remove_scratch(&self, main: &Path, path: &Path, env: &Environment) -> Result<()> {
        let git = Git::at(main, env);
        let path = path.to_owned();
        blocking(move || {
            wstack_sandbox::Site::remove(&path)
                .map_err(|cause| Error::io(format!("remove `{}`", path.display()), cause))?;
            if let Some(git) = git {
                _ = git.text(&[
                    "worktree",
                    "remove",
                    "--force",
                    "--force",
                    &path.to_string_lossy(),
                ]);
            }
            Ok(())
        })
        .await
    }

    /// Makes a session's worktree, on a new branch.
    async fn create(&self, request: CheckoutRequest<'_>) -> Result<Checkout> {
        let worktree =
            Worktree::for_session(request.project, request.session_name, request.session_id);
        let adding = {
            let worktree = worktree.clone();
            let source = request.project.root.clone();
            let env = request.env.clone();
            let start = request.start.map(String::from);
            blocking(move || worktree.add(&source, start.as_deref(), &env))
        };
        let (repository, commit) = adding.await?;
        let base = Base {
            commit,
            branch: current_branch(&request.project.root),
        };
        if let Err(error) = self.prepare(&worktree, &request).await {
            // Nobody has worked in it yet.
            _ = blocking(move || worktree.discard(&repository, true)).await;
            return Err(error);
        }
        let Worktree { path, branch } = worktree;
        Ok(Checkout { path, branch, base })
    }

    async fn prepare(&self, worktree: &Worktree, request: &CheckoutRequest<'_>) -> Result<()> {
        let preparation = Preparation {
            source: &request.project.root,
            target: &worktree.path,
            config: request.config.section(),
            env: request.env,
            is_trusted: self.configs.load(request.project)?.trusted,
            runs_setup: request.start.is_none(),
            processes: Processes::watched_by(self.children.clone()),
            cancellation: self.admission.winding_down(),
        };
        preparation.run().await
    }

    /// Returns the roots of the sessions that have a turn or a background job, and where the
    /// commands of any agent are running.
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
}

/// Fails if a worktree is in use, or holds work that exists nowhere else.
fn check_removable(worktree: &WorktreeInfo) -> Result<()> {
    let branch = &worktree.branch;
    let path = worktree.path.display();
    let give_up = format!(
        "`git worktree remove --force {}`",
        signpost::quoted(&worktree.path)
    );
    if worktree.in_use {
        let message = format!("a session or its background job is working in `{path}`");
        return Err(
            Error::conflict(message).hint("wait for it, or stop it; `wstack top` shows both")
        );
    }
    if let Some(work) = signpost::unmerged(worktree) {
        let hint = format!("merge it; or give the work up with {give_up}");
        return Err(Error::conflict(format!("{branch} has {work}, so it stays")).hint(hint));
    }
    if let Some(files) = signpost::ignored(worktree) {
        let hint = format!("move what you need out of `{path}`; then {give_up} gives up the rest");
        return Err(Error::conflict(format!("{branch} has {files}, so it stays")).hint(hint));
    }
    Ok(())
}

/// Returns the working directories of agents' commands under a folder. It knows them by the
/// variable that every command inherits, and so also finds what `server &`, `nohup` or `setsid` has
/// left behind.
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
