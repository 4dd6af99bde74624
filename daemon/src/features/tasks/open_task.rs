//! A task together with its session, its terms and its repository.

use std::path::Path;
use std::sync::Arc;

use wstack_api::git::Git;
use wstack_api::{CancellationToken, Exit, Process, blocking, lock};
use wstack_core::Verify;
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Approvals, Error, Result};

use super::Services;
use super::book::Entry;
use super::git::{History, Snapshot};
use super::task::Task;
use crate::base::config::Config;
use crate::features::worktrees::WorktreeConfig;
use crate::sessions::{OpenSession, Settings, Workshop};

/// How much of a failed program's output a message shows.
const SHOWN_BYTES: usize = 8000;

/// A task that has a session, as it was when it was opened.
pub struct OpenTask {
    pub entry: Arc<Entry>,
    pub task: Arc<Task>,
    pub session: Arc<OpenSession>,
    pub settings: Settings,
    pub config: Arc<Config>,
    pub history: History,
    /// Fires when the daemon stops, or the task is dropped.
    pub interruption: CancellationToken,
}

impl OpenTask {
    /// Loads a task's session and config.
    pub(super) async fn open(entry: &Arc<Entry>, services: &Services) -> Result<Arc<Self>> {
        let session = services.sessions.open(&entry.task().id).await?;
        // Opening the session may have found that the project has moved.
        let task = entry.task();
        let settings = session.settings().await;
        let loaded = services.config_of(&task)?;
        let env = loaded.config.environment(settings.env.clone());
        let main = task.main.clone();
        let history = blocking(move || History::open(&main, &env, loaded.trusted)).await?;
        let mut interruption = lock(&entry.interruption);
        if interruption.is_cancelled() && !entry.task().is_halted {
            *interruption = CancellationToken::new();
        }
        Ok(Arc::new(Self {
            entry: entry.clone(),
            interruption: interruption.clone(),
            config: loaded.config,
            task,
            session,
            settings,
            history,
        }))
    }

    /// Returns the root of its worktree.
    pub fn root(&self) -> &Path {
        &self.session.project.root
    }

    /// Returns the options for its next turn, which are those of its last.
    pub fn options(&self) -> TurnOptions {
        let mut options = match &self.task.order {
            Some(order) => order.options.clone(),
            None => self.settings.last_turn.clone(),
        };
        options.env = None;
        if self.config.verify(options.verify.as_deref()).is_none()
            && let Some(check) = &self.task.added_check
        {
            options.verify = Some(check.clone());
        }
        unattended(options)
    }

    /// Returns the commands that must pass before it lands.
    pub fn checks(&self) -> Vec<Verify> {
        checks(
            &self.config,
            self.settings.last_turn.verify.as_deref(),
            &self.task,
        )
    }

    /// Returns the branch that it lands on, and the commit that this is at. May block.
    pub fn branch(&self) -> Result<(&str, String)> {
        let name = self.task.reference();
        let hint = format!("`wstack land {name} --onto BRANCH` lands it on another");
        let Some(branch) = &self.task.onto else {
            let message = "it began on a detached head, and so has no branch to land on";
            return Err(Error::invalid(message).hint(hint));
        };
        match self.history.tip(branch)? {
            Some(tip) => Ok((branch, tip)),
            None => {
                let message = format!("its branch {branch} has been deleted or renamed");
                Err(Error::not_found(message).hint(hint))
            }
        }
    }

    /// Looks at its worktree. May block.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(self.root(), &self.history)
    }

    /// Returns the commit after which the work up to `head` is its own. May block.
    pub fn start_of(&self, head: &str) -> Result<String> {
        let mut not_own = self.entry.task().bases.clone();
        if let Some(branch) = &self.task.onto {
            not_own.extend(self.history.tip(branch)?);
        }
        if not_own.is_empty() {
            not_own.push(self.history.text(&["rev-parse", "HEAD"])?);
        }
        self.history.start_of(head, &not_own)
    }

    /// Runs `work` on a thread that may block.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let open = self.clone();
        blocking(move || work(&open)).await
    }

    /// Opens the place where programs run with its rights: its worktree, or else `scratch`.
    pub(super) async fn workshop(
        &self,
        scratch: Option<&Path>,
        services: &Services,
    ) -> Result<Workshop> {
        let scratch = scratch.map(|root| services.projects.at(root.into()));
        let processes = services.processes.clone();
        let mut options = self.options();
        // An agent that had to ask before each command must not get its code run through a hook.
        if self.task.is_for_review() {
            options.set_approvals(options.approvals().max(Approvals::Auto));
        }
        Workshop::open(
            &services.setups,
            &self.session,
            &options,
            scratch,
            processes,
        )
        .await
    }

    /// Returns `worktree.setup`, if config has one. It belongs in a [`Workshop`].
    pub fn setup_command(&self) -> Option<Process> {
        let config = self.config.section::<WorktreeConfig>();
        config.setup_command(&self.task.main, &self.history.env)
    }

    /// Returns a git command for its worktree. Hooks run, so it belongs in a [`Workshop`].
    pub fn git(&self, arguments: &[&str]) -> Process {
        let git = Git::for_changing(self.root(), &self.history.env, self.history.is_trusted);
        git.process(arguments)
    }

    /// Runs a program in a workshop. If it fails, this returns how it ended and what it printed.
    pub async fn attempt(
        &self,
        mut process: Process,
        workshop: &Workshop,
    ) -> Result<Option<String>> {
        process.merge_output = true;
        process.keep_bytes = SHOWN_BYTES;
        let finished = workshop.run(process, &self.interruption).await?;
        match finished.exit {
            Exit::Code(0) => return Ok(None),
            Exit::Cancelled => return Err(Error::cancelled("it was interrupted")),
            _ => {}
        }
        let mut report = format!("{}.\n{}", finished.exit, finished.stdout.text().trim_end());
        for refusal in workshop.take_refusals() {
            report += &format!("\n{refusal}");
        }
        let scrubber = self.session.project.scope.scrubber().clone();
        blocking(move || {
            scrubber.refresh();
            Ok(Some(scrubber.scrub(report).trim_end().into()))
        })
        .await
    }
}

/// Returns these options for a turn that nobody follows, and that no parent waits for.
pub fn unattended(options: TurnOptions) -> TurnOptions {
    TurnOptions {
        cwd: None,
        unattended: true,
        durable: true,
        no_prompts: false,
        for_parent: false,
        ..options
    }
}

/// Returns the commands that must pass before a task lands. `own` is its session's `verify`.
pub fn checks(config: &Config, own: Option<&str>, task: &Task) -> Vec<Verify> {
    let added = task
        .added_check
        .as_deref()
        .and_then(|check| config.verify(Some(check)));
    let mut checks = Vec::from_iter(config.verify(own).into_iter().chain(added));
    checks.dedup_by(|a, b| a.command == b.command);
    checks
}
