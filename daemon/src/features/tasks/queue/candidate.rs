//! One task's work, made ready for the queue.

use std::sync::Arc;

use wstack_api::blocking;
use wstack_protocol::{Error, Result};

use super::refusal::Refusal;
use crate::features::tasks::Services;
use crate::features::tasks::book::Until;
use crate::features::tasks::git::{Destination, name_files};
use crate::features::tasks::loose::{self, Committed};
use crate::features::tasks::open_task::OpenTask;
use crate::features::tasks::tools;
use crate::sessions::rights;

/// A task whose work is all committed.
#[derive(Clone)]
pub struct Candidate {
    pub open: Arc<OpenTask>,
    /// The commit after which the work is its own.
    pub start: String,
    /// The commit that the work ends at.
    pub head: String,
}

impl Candidate {
    /// Commits a task's loose changes, or says why it cannot land yet.
    pub(super) async fn prepare(
        open: &Arc<OpenTask>,
        services: &Arc<Services>,
    ) -> Result<Result<Self, Refusal>> {
        if let Some(refusal) = open.blocking(still_held).await? {
            return Ok(Err(refusal));
        }
        check_branch_is_open(open, services).await?;
        let head = match loose::commit(open, services).await? {
            Committed::At(head) => head,
            Committed::Unfit(reason) => return Ok(Err(Refusal::Unfit(reason))),
        };
        let end = head.clone();
        let candidate = Self {
            open: open.clone(),
            start: open.blocking(move |open| open.start_of(&end)).await?,
            head,
        };
        candidate.check_protected_files(services).await?;
        Ok(Ok(candidate))
    }

    /// Returns whether the two can be verified together, which lends each the other's rights.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        let terms = |Self { open, .. }: &Self| {
            let options = open.settings.complete(&open.options(), &open.config);
            let commands = open.checks().into_iter().map(|check| check.command);
            let rules = open.session.agent.rules().current();
            let rules = Vec::from_iter(rules.iter().map(ToString::to_string));
            (Vec::from_iter(commands), rights::of(&options, false), rules)
        };
        terms(self) == terms(other)
    }

    /// Fails if work that no person has asked to land changes a file that its sandbox protects. An
    /// agent can commit such a change without writing the file, and it would then run unconfined.
    async fn check_protected_files(&self, services: &Services) -> Result<()> {
        let open = &self.open;
        if open
            .task
            .valid_request()
            .is_some_and(|request| request.is_accepted)
        {
            return Ok(());
        }
        let workshop = open.workshop(None, services).await?;
        let Self { start, head, .. } = self.clone();
        let protected = open.blocking(move |open| {
            let changed = open.history.changed_paths(&start, &head, "ADMT")?;
            Ok(workshop.protected_among(changed))
        });
        let protected = protected.await?;
        if protected.is_empty() {
            return Ok(());
        }
        let name = open.task.reference();
        let message = format!(
            "it changes {}, which programs obey outside the sandbox",
            name_files(&protected)
        );
        let hint =
            format!("review it with `wstack diff {name}`; `wstack land {name}` then lands it");
        Err(Error::denied(message).hint(hint))
    }
}

/// Fails if an agent's task would move a protected branch with no person's say. Its branch, or the
/// config, may have changed since it was handed out.
async fn check_branch_is_open(open: &OpenTask, services: &Arc<Services>) -> Result<()> {
    let task = open.task.clone();
    if task.agent.is_none() || task.valid_request().is_some() {
        return Ok(());
    }
    let services = services.clone();
    if !blocking(move || tools::is_bound_for_protected(&task, &services)).await? {
        return Ok(());
    }
    let branch = open.task.onto.as_deref().unwrap_or_default();
    let message = format!("it is from an agent, and {branch} is a protected branch");
    let hint = format!("`wstack land {}` lands it", open.task.reference());
    Err(Error::denied(message).hint(hint))
}

/// Looks whether what held a task last time is still there, which costs less than a new try.
fn still_held(open: &OpenTask) -> Result<Option<Refusal>> {
    let (branch, tip) = open.branch()?;
    let Some(hold) = open.entry.hold() else {
        return Ok(None);
    };
    let detail = match &hold.until {
        Until::BranchMoves(commit) if *commit == tip => Some(hold.detail),
        Until::WayIsClear(paths) => {
            let own_worktrees = open.session.project.own_worktrees_folder();
            match Destination::find(&open.history, branch, &own_worktrees) {
                Some(destination) => destination.obstacle(paths)?,
                None => None,
            }
        }
        _ => None,
    };
    Ok(detail.map(|detail| Refusal::Held(detail, hold.until)))
}
