//! Git worktrees that give a session a checkout and a branch of its own.

pub mod ignored;
pub mod leftovers;
mod plugin;
mod prepare;
mod register;
mod remover;
mod reuse;
mod signpost;
mod staging;
mod submodules;
mod unmerged;
mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::{BoxFuture, Environment, Process, blocking};
use wstack_core::process::Processes;
use wstack_protocol::{Error, ErrorKind, Result, WorktreeInfo};
use wstack_tools::BackgroundJobs;

pub use self::plugin::WorktreePlugin;
use self::prepare::Preparation;
use self::register::{Head, Register};
use self::remover::Remover;
use self::reuse::{Choice, Order, Reuse};
pub use self::signpost::directions;
use self::staging::Staging;
use self::worktree::{Keepsakes, Worktree};
use crate::base::children::Children;
use crate::base::config::{Config, ConfigLoader, ConfigSection};
use crate::base::git::Git;
use crate::base::project::{BRANCHES, Project, Projects};
use crate::sessions::{
    Additions, Admission, Base, Checkout, CheckoutMaker, CheckoutRequest, Feature, SessionRegistry,
    Work,
};

/// The `worktree` key of a config file.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorktreeConfig {
    /// Globs of files that git does not bring, such as `.env`.
    copy: Vec<String>,
    /// A shell command, such as `npm ci`.
    pub setup: Option<String>,
    /// Whether a new worktree gets a copy of the installed packages, such as `node_modules`.
    #[default(true)]
    reuse: bool,
    /// More ignored folders to copy, as lines of a `.gitignore`. One with `!` is left out.
    reuse_folders: Vec<String>,
    /// How many megabytes are copied into one worktree. Clones do not count.
    #[default(4000)]
    max_copy_mb: u64,
}

impl WorktreeConfig {
    /// Returns which folders a session's worktree gets, unless it gets none.
    fn reused(&self) -> Result<Option<Choice>> {
        self.reuse.then(|| Choice::of(self)).transpose()
    }

    /// Returns the `setup` command for a worktree of the checkout at `source`, if there is one.
    pub fn setup_command(&self, source: &Path, env: &Environment) -> Option<Process> {
        let mut process = Process::shell(self.setup.as_ref()?, env);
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

/// What [`Worktrees`] needs from the rest of the daemon.
pub struct Dependencies {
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

/// Makes, lists and removes the worktrees of every project.
pub struct Worktrees {
    daemon: Dependencies,
    register: Arc<Register>,
    staging: Arc<Staging>,
    reuse: Arc<Reuse>,
    remover: Arc<Remover>,
}

impl CheckoutMaker for Worktrees {
    fn make<'a>(&'a self, request: CheckoutRequest<'a>) -> BoxFuture<'a, Result<Checkout>> {
        Box::pin(self.create(request))
    }
}

impl Feature for Worktrees {
    /// Lets a turn wait for its worktree's packages. A copy that died with an earlier daemon starts
    /// again.
    fn equip(self: Arc<Self>, work: &Work<'_>, additions: &mut Additions) {
        let project = &work.session.project;
        if !project.is_own_worktree {
            return;
        }
        if let Some(source) = self.staging.source_owed_to(&project.root)
            && let Ok(Some(choice)) = work.config.config.section::<WorktreeConfig>().reused()
        {
            self.reuse.start(Order {
                source,
                main: project.main.clone(),
                target: project.root.clone(),
                choice,
                env: work.env.clone(),
            });
        }
        if self.reuse.is_pending(&project.root) {
            additions.services.add(self.reuse.clone());
        }
    }
}

impl Worktrees {
    /// Creates the feature, which clears away what an earlier daemon left half copied.
    pub fn new(daemon: Dependencies) -> Self {
        let home = daemon.projects.home();
        let register = Arc::new(Register::default());
        let staging = Arc::new(Staging::open(home));
        let reuse = Arc::new(Reuse::new(staging.clone()));
        let remover = Arc::new(Remover {
            home: home.clone(),
            register: register.clone(),
            staging: staging.clone(),
            reuse: reuse.clone(),
        });
        Self {
            daemon,
            register,
            staging,
            reuse,
            remover,
        }
    }

    /// Returns the worktrees that wstack has made of a repository, by branch. May block.
    pub fn list(&self, main: &Path, env: &Environment) -> Result<Vec<WorktreeInfo>> {
        let busy = self.busy_folders();
        let mut all = Vec::new();
        for path in self.daemon.projects.at(main.into()).own_worktrees() {
            all.push(describe(Worktree::at(path), &busy, env));
        }
        all.sort_by(|a, b| a.branch.cmp(&b.branch));
        Ok(all)
    }

    /// Removes a worktree and its branch, unless that would lose work. `name` is the branch or a
    /// session that works there. Returns where its output is kept. May block.
    pub fn remove(&self, main: &Path, name: &str, env: &Environment) -> Result<Option<PathBuf>> {
        let worktree = self.find(main, name)?;
        let info = describe(worktree.clone(), &self.busy_folders(), env);
        check_removable(&info, main)?;
        let output = Keepsakes {
            names: info.output.iter().map(PathBuf::from).collect(),
            has_submodule: false,
        };
        self.remover.remove(main, &worktree, &output, env)
    }

    /// Removes a worktree and its branch whatever they hold, for a caller that has saved the work
    /// in git. Ignored files that no tool would make again are moved aside, and their new folder is
    /// returned. It finishes what a crash has cut short. May block.
    pub fn retire(&self, main: &Path, path: &Path, env: &Environment) -> Result<Option<PathBuf>> {
        self.remover.retire(main, &Worktree::at(path.into()), env)
    }

    /// Returns the folder that a session's worktree has, or will have.
    pub fn folder_for(project: &Project, session_name: &str, session_id: &str) -> PathBuf {
        Worktree::for_session(project, Some(session_name), session_id).path
    }

    /// Checks a commit out in a worktree that has no branch and no session, in place of any that
    /// is at `path`. It gets the dependencies of the checkout `like`, but no `worktree.setup`.
    pub async fn make_scratch(&self, scratch: Scratch<'_>) -> Result<()> {
        let main = &scratch.like.main;
        self.remove_scratch(main, scratch.path, scratch.env).await?;
        let made = self.add_scratch(&scratch).await;
        if made.is_err() {
            _ = self.remove_scratch(main, scratch.path, scratch.env).await;
        }
        made
    }

    /// Deletes a scratch worktree, if there is one.
    pub async fn remove_scratch(&self, main: &Path, path: &Path, _: &Environment) -> Result<()> {
        let remover = self.remover.clone();
        let main = main.to_owned();
        let path = path.to_owned();
        blocking(move || remover.erase(&main, &path)).await
    }

    async fn add_scratch(&self, scratch: &Scratch<'_>) -> Result<()> {
        let like = scratch.like;
        let config = scratch.config.section::<WorktreeConfig>();
        let order = Order {
            source: like.root.clone(),
            main: like.main.clone(),
            target: scratch.path.into(),
            choice: Choice::for_verification(config)?,
            env: scratch.env.clone(),
        };
        let adding = {
            let register = self.register.clone();
            let git = Git::of_repository(&like.main, scratch.env)?;
            let main = like.main.clone();
            let path = scratch.path.to_owned();
            let commit = scratch.commit.to_owned();
            blocking(move || register.add(&git, &main, &path, Head::Detached(&commit)))
        };
        adding.await?;
        let mut preparation = self.preparation(like, scratch.path, config, scratch.env)?;
        preparation.source = &like.main;
        preparation.may_be_agents = true;
        let reused = config.reused()?;
        preparation.fill(reused.clone()).await?;

        let reuse = self.reuse.clone();
        blocking(move || {
            let stores = [order.source.as_path(), &order.main];
            submodules::fill(&order.target, &stores, &order.env)?;
            reuse.fill_scratch(&order)?;
            prepare::make_cargos_folder(&order.target, &order.main, &order.env)?;
            // The branch may have got a package since the task began.
            if let Some(choice) = reused {
                let source = order.main.clone();
                _ = reuse.fill_scratch(&Order {
                    source,
                    choice,
                    ..order
                });
            }
            Ok(())
        })
        .await
    }

    /// Makes a session's worktree, on a new branch.
    async fn create(&self, request: CheckoutRequest<'_>) -> Result<Checkout> {
        let project = request.project;
        let worktree = Worktree::for_session(project, request.session_name, request.session_id);
        let adding = {
            let register = self.register.clone();
            let git = Git::at(&project.root, request.env);
            let main = project.main.clone();
            let worktree = worktree.clone();
            let start = request.start.map(String::from);
            blocking(move || {
                let commit = start.or_else(|| git.as_ref()?.head());
                let Some((git, commit)) = git.zip(commit) else {
                    return Err(
                        Error::invalid("a worktree needs a git repository with a commit")
                            .hint("commit first, or work without one"),
                    );
                };
                let head = Head::NewBranch {
                    name: &worktree.branch,
                    commit: &commit,
                };
                register.add(&git, &main, &worktree.path, head)?;
                Ok(Base {
                    commit,
                    branch: git.branch(),
                })
            })
        };
        let base = adding.await?;
        if let Err(error) = self.prepare(&worktree.path, &request).await {
            // Nobody has worked in it yet.
            let remover = self.remover.clone();
            let main = project.main.clone();
            let env = request.env.clone();
            _ = blocking(move || remover.remove(&main, &worktree, &Keepsakes::default(), &env))
                .await;
            return Err(error);
        }
        let Worktree { path, branch } = worktree;
        Ok(Checkout { path, branch, base })
    }

    async fn prepare(&self, target: &Path, request: &CheckoutRequest<'_>) -> Result<()> {
        let project = request.project;
        let config = request.config.section::<WorktreeConfig>();
        let mut preparation = self.preparation(project, target, config, request.env)?;
        preparation.may_be_agents |= request.start.is_some();
        let reused = config.reused()?;
        preparation.fill(reused.clone()).await?;
        let making = {
            let target = target.to_owned();
            let main = project.main.clone();
            let env = request.env.clone();
            blocking(move || prepare::make_cargos_folder(&target, &main, &env))
        };
        making.await?;
        if let Some(choice) = reused {
            self.reuse.start(Order {
                source: request.like.unwrap_or(&project.root).into(),
                main: project.main.clone(),
                target: target.into(),
                choice,
                env: request.env.clone(),
            });
        }
        if config.setup.is_some() {
            // The command then only has to bring the packages up to date, whoever runs it.
            let waiting = self.reuse.wait(target);
            let waited = preparation.cancellation.run_until_cancelled(waiting).await;
            waited.ok_or_else(|| Error::unavailable("the daemon is stopping"))?;
            if request.start.is_none() {
                preparation.set_up().await?;
            }
        }
        ignored::mark_prepared(target)
    }

    /// Returns the preparation of a worktree at what `project` has checked out.
    fn preparation<'a>(
        &'a self,
        project: &'a Project,
        target: &'a Path,
        config: &'a WorktreeConfig,
        env: &'a Environment,
    ) -> Result<Preparation<'a>> {
        Ok(Preparation {
            source: &project.root,
            main: &project.main,
            target,
            config,
            env,
            is_trusted: self.daemon.configs.load(project)?.trusted,
            may_be_agents: project.is_own_worktree,
            processes: Processes::watched_by(self.daemon.children.clone()),
            cancellation: self.daemon.admission.winding_down(),
        })
    }

    /// Returns the worktree that has this branch, or in which the session of this name works.
    fn find(&self, main: &Path, name: &str) -> Result<Worktree> {
        let paths = self.daemon.projects.at(main.into()).own_worktrees();
        let folder_name = name.strip_prefix(BRANCHES).unwrap_or(name);
        let has_name = |path: &&PathBuf| path.file_name() == Some(folder_name.as_ref());
        if let Some(path) = paths.iter().find(has_name) {
            return Ok(Worktree::at(path.clone()));
        }
        match self.daemon.registry.find(name, Some(main)) {
            Ok(session) if paths.contains(&session.project) => Ok(Worktree::at(session.project)),
            Err(error) if error.kind != ErrorKind::NotFound => Err(error),
            _ => Err(Error::not_found(format!("there is no worktree `{name}`"))
                .hint("`wstack worktree` lists them")),
        }
    }

    /// Returns the roots of the sessions that have a turn or a background job, and where the
    /// commands of any agent are running.
    fn busy_folders(&self) -> Vec<PathBuf> {
        let loaded = self.daemon.registry.loaded();
        let working = loaded.iter().filter(|session| session.has_turns());
        let with_jobs = self
            .daemon
            .background
            .running()
            .into_keys()
            .filter_map(|id| self.daemon.registry.find(&id, None).ok());
        let mut folders: Vec<_> = working
            .map(|session| session.project.root.clone())
            .collect();
        folders.extend(with_jobs.map(|session| session.project));
        #[cfg(target_os = "linux")]
        folders.extend(directories_of_commands(
            &crate::base::project::worktrees_folder(self.daemon.projects.home()),
        ));
        folders
    }
}

/// Returns what a worktree holds, and whether it is among the `busy` folders. May block.
fn describe(worktree: Worktree, busy: &[PathBuf], env: &Environment) -> WorktreeInfo {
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
    info
}

/// Fails if a worktree is in use or locked, or holds work that exists nowhere else.
fn check_removable(worktree: &WorktreeInfo, main: &Path) -> Result<()> {
    let branch = &worktree.branch;
    let path = worktree.path.display();
    let quoted = signpost::quoted(&worktree.path.to_string_lossy());
    let give_up = format!("`git worktree remove --force {quoted}`");
    if worktree.in_use {
        let message = format!("a session or its background job is working in `{path}`");
        return Err(
            Error::conflict(message).hint("wait for it, or stop it; `wstack top` shows both")
        );
    }
    let entries = register::entries_of(main, &worktree.path);
    if entries.iter().any(|entry| entry.join("locked").exists()) {
        let hint = format!("`git worktree unlock {quoted}` unlocks it");
        return Err(Error::conflict(format!("{branch} is locked, so it stays")).hint(hint));
    }
    if let Some(work) = signpost::unmerged(worktree) {
        let hint = "`wstack land` lands it, and `wstack drop` removes it but keeps its work in git";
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
