//! Runs a task's checks on a commit, in a fresh checkout and with that task's rights.
//!
//! The task's own worktree would not do. It may hold ignored files that make the checks pass, and
//! its agent may be given another turn at any moment.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use wstack_api::{Process, lock};
use wstack_protocol::{Result, digest};

use super::Services;
use super::filters::Unfiltered;
use super::git::advance::check_room;
use super::open_task::OpenTask;
use crate::features::worktrees::Scratch;
use crate::sessions::Workshop;

/// How many passes are remembered.
const MAX_REMEMBERED: usize = 64;

/// Checks commits, and remembers which have passed, so that a landing that has to wait for the
/// person's checkout is not checked again.
pub struct Verifier {
    services: Arc<Services>,
    passed: Mutex<HashSet<Trial>>,
}

/// The files and the commands that decide a verification.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Trial {
    tree: String,
    commands: Vec<String>,
}

impl Trial {
    /// Returns the trial of a commit under a task's checks.
    pub async fn of(open: &Arc<OpenTask>, commit: &str) -> Result<Self> {
        let commit = commit.to_owned();
        Ok(Self {
            tree: open
                .blocking(move |open| open.history.tree_of(&commit))
                .await?,
            commands: open
                .checks()
                .into_iter()
                .map(|check| check.command)
                .collect(),
        })
    }
}

impl Verifier {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            passed: Mutex::default(),
        }
    }

    /// Returns whether a trial has nothing to run, or has passed before.
    pub fn has_passed(&self, trial: &Trial) -> bool {
        trial.commands.is_empty() || lock(&self.passed).contains(trial)
    }

    /// Checks a commit. If it fails, this returns the command, how it ended and what it printed.
    pub async fn failure_of(&self, commit: &str, open: &Arc<OpenTask>) -> Result<Option<String>> {
        let trial = Trial::of(open, commit).await?;
        if self.has_passed(&trial) {
            return Ok(None);
        }
        let failure = self.run_at(commit, open, checks_of(open)).await?;
        if failure.is_none() {
            let mut passed = lock(&self.passed);
            if passed.len() == MAX_REMEMBERED {
                passed.clear();
            }
            passed.insert(trial);
        }
        Ok(failure)
    }

    /// Runs another program as a check is run. If it fails, this returns how it ended and what it
    /// printed.
    pub async fn report_of(
        &self,
        process: Process,
        commit: &str,
        open: &Arc<OpenTask>,
    ) -> Result<Option<String>> {
        let label = String::new();
        self.run_at(commit, open, vec![Check { label, process }])
            .await
    }

    /// Runs programs in a fresh checkout of a commit, up to the first that fails.
    async fn run_at(
        &self,
        commit: &str,
        open: &Arc<OpenTask>,
        checks: Vec<Check>,
    ) -> Result<Option<String>> {
        let worktrees = &self.services.worktrees;
        let like = &open.session.project;
        let branch = digest(open.task.onto.as_deref().unwrap_or_default().as_bytes());
        let path = like
            .own_worktrees_folder()
            .join("landing")
            .join(&branch[..12]);
        let scratch = Scratch {
            like,
            path: &path,
            commit,
            config: &open.config,
            env: &open.history.env,
        };
        let failure = match worktrees.make_scratch(scratch).await {
            Ok(()) => self.failure_in(&path, commit, open, checks).await,
            Err(error) => Err(error),
        };
        // Tests fail on a full disk, through no fault of the agent's.
        let room = check_room(&like.root, 0);
        worktrees
            .remove_scratch(&like.main, &path, &open.history.env)
            .await?;
        if !matches!(failure, Ok(None)) {
            return room.and(failure);
        }
        Ok(None)
    }

    async fn failure_in(
        &self,
        checkout: &Path,
        commit: &str,
        open: &Arc<OpenTask>,
        checks: Vec<Check>,
    ) -> Result<Option<String>> {
        let unfiltered = Unfiltered::find(open, checkout, commit).await?;
        let workshop = open.workshop(Some(checkout), &self.services).await?;
        let checking = async {
            if let Some(unfiltered) = unfiltered {
                unfiltered.apply(open, &workshop).await?;
            }
            run_checks(open, checks, &workshop).await
        };
        let failure = checking.await;
        workshop.close().await?;
        failure
    }
}

/// A program that must succeed, and the words that a report of its failure starts with.
struct Check {
    label: String,
    process: Process,
}

fn checks_of(open: &OpenTask) -> Vec<Check> {
    let mut checks = Vec::new();
    for check in open.checks() {
        let mut process = Process::shell(&check.command, &open.history.env);
        process.timeout = check.timeout;
        let label = format!("`{}` ", check.command);
        checks.push(Check { label, process });
    }
    checks
}

async fn run_checks(
    open: &OpenTask,
    checks: Vec<Check>,
    workshop: &Workshop,
) -> Result<Option<String>> {
    if let Some(process) = open.setup_command()
        && let Some(report) = open.attempt(process, workshop).await?
    {
        return Ok(Some(format!("`worktree.setup` {report}")));
    }
    for Check { label, process } in checks {
        if let Some(report) = open.attempt(process, workshop).await? {
            return Ok(Some(label + &report));
        }
    }
    Ok(None)
}
