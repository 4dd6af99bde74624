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
use crate::base::config::{ConfigLoader, ConfigSection};
use crate::base::git::Git;
use crate::base::project::{BRANCHES, Projects};
use crate::sessions::{Admission, Checkout, CheckoutMaker, CheckoutRequest, SessionRegistry};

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

    /// Branches off the commit that the project has checked out.
    async fn create(&self, request: CheckoutRequest<'_>) -> Result<Checkout> {
        let worktree =
            Worktree::for_session(request.project, request.session_name, request.session_id);
        let adding = {
            let worktree = worktree.clone();
            let source = request.project.root.clone();
            let env = request.env.clone();
            blocking(move || worktree.add(&source, &env))
        };
        let repository = adding.await?;
        if let Err(error) = self.prepare(&worktree, &request).await {
            // Nobody has worked in it yet.
            _ = blocking(move || worktree.discard(&repository, true)).await;
            return Err(error);
        }
        let Worktree { path, branch } = worktree;
        Ok(Checkout { path, branch })
    }

    async fn prepare(&self, worktree: &Worktree, request: &CheckoutRequest<'_>) -> Result<()> {
        let preparation = Preparation {
            source: &request.project.root,
            target: &worktree.path,
            config: request.config.section(),
            env: request.env,
            is_trusted: self.configs.load(request.project)?.trusted,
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
