//! The part of a job that a person can change, and one version of that.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use wstack_api::lock;
use wstack_protocol::methods::{JobChanges, Trigger, TurnOptions};
use wstack_protocol::{Approvals, Error, Result, Timestamp};

use super::schedule::Schedule;
use super::tree::Problem;

/// What a job does, and when.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    /// What each run is asked to do.
    pub prompt: String,
    /// What starts a run.
    pub trigger: Trigger,
    /// The zone in which a cron expression is read.
    pub time_zone: String,
    /// False while the job is paused.
    pub enabled: bool,
    /// Whether each run gets a worktree.
    pub worktree: bool,
    /// The options of each run. Their environment has no secrets.
    pub options: TurnOptions,
}

/// A job's definition from one edit, pause or resumption to the next.
///
/// Each revision has a task of its own. That of an earlier one begins no run, but sees to the end
/// of one that it has begun.
pub struct Revision {
    /// What the job does.
    pub definition: Definition,
    /// When it is due. A watcher has none.
    pub schedule: Option<Schedule>,
    /// Fires when another revision takes its place, or the job is removed.
    pub ended: CancellationToken,
    problem: Mutex<Problem>,
}

impl Definition {
    /// Returns the directory that runs work in, given the root of the job's checkout.
    pub fn cwd<'a>(&'a self, root: &'a Path) -> &'a Path {
        self.options.cwd.as_deref().unwrap_or(root)
    }

    /// Returns whether the other definition is due at the same times as this one.
    pub fn has_times_of(&self, other: &Self) -> bool {
        let goes_by_zone = matches!(self.trigger, Trigger::At(_));
        self.enabled == other.enabled
            && self.trigger == other.trigger
            && (!goes_by_zone || self.time_zone == other.time_zone)
    }

    /// Returns the definition with these changes, which is yet to be checked.
    pub fn edited(&self, changes: JobChanges) -> Result<Self> {
        if changes == JobChanges::default() {
            return Err(Error::invalid("the edit changes nothing")
                .hint("give what should change, such as `--prompt`, `--every` or `--glob`"));
        }
        let mut edited = self.clone();
        edit_approvals(&mut edited.options, &changes)?;
        edit_limits(&mut edited.options, &changes);
        if let Some(trigger) = changes.trigger {
            check_kind(&self.trigger, &trigger)?;
            edited.trigger = trigger;
        }
        edited.prompt = changes.prompt.unwrap_or(edited.prompt);
        edited.time_zone = changes.time_zone.unwrap_or(edited.time_zone);
        edited.worktree = changes.worktree.unwrap_or(edited.worktree);

        let options = &mut edited.options;
        options.model = changes.model.or(options.model.take());
        options.mode = changes.mode.or(options.mode.take());
        options.verify = changes.verify.or(options.verify.take());
        options.sandbox = changes.sandbox.or(options.sandbox);
        if let Some(rules) = changes.allow {
            options.allow = rules;
        }
        Ok(edited)
    }
}

/// Applies the changes to approvals. One that is turned on replaces the others, or a job with
/// `yolo` could not be narrowed to `acceptEdits`.
fn edit_approvals(options: &mut TurnOptions, changes: &JobChanges) -> Result<()> {
    let given = TurnOptions {
        yolo: changes.yolo,
        auto: changes.auto,
        accept_edits: changes.accept_edits == Some(true),
        ..TurnOptions::default()
    };
    given.check_approvals()?;
    if given.approvals() == Approvals::Ask {
        options.yolo = changes.yolo.or(options.yolo);
        options.auto = changes.auto.or(options.auto);
        options.accept_edits = changes.accept_edits.unwrap_or(options.accept_edits);
    } else {
        options.set_approvals(given.approvals());
    }
    options.no_prompts = changes.no_prompts.unwrap_or(options.no_prompts);
    options.approval_timeout_ms = changes.approval_timeout_ms.or(options.approval_timeout_ms);
    Ok(())
}

fn edit_limits(options: &mut TurnOptions, changes: &JobChanges) {
    let kept = if changes.no_limits {
        TurnOptions::default()
    } else {
        options.clone()
    };
    options.max_cost_usd = changes.max_cost_usd.or(kept.max_cost_usd);
    options.timeout_ms = changes.timeout_ms.or(kept.timeout_ms);
    options.max_steps = changes.max_steps.or(kept.max_steps);
    options.max_tool_calls = changes.max_tool_calls.or(kept.max_tool_calls);
    options.max_tokens = changes.max_tokens.or(kept.max_tokens);
}

fn check_kind(present: &Trigger, new: &Trigger) -> Result<()> {
    let message = if present.is_watcher() == new.is_watcher() {
        return Ok(());
    } else if present.is_watcher() {
        "the job is a watcher, and cannot become a schedule"
    } else {
        "the job is a schedule, and cannot become a watcher"
    };
    Err(Error::invalid(message).hint("add another job, and remove this one"))
}

impl Revision {
    /// Creates a revision, which ends at the latest when `removed` fires.
    pub fn new(definition: Definition, removed: &CancellationToken) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            schedule: Schedule::of(&definition.trigger, &definition.time_zone)?,
            definition,
            ended: removed.child_token(),
            problem: Mutex::default(),
        }))
    }

    /// Returns the first time from now on at which it is due. A watcher has none, nor has a paused
    /// job.
    pub fn first_time(&self) -> Option<Timestamp> {
        let schedule = self.schedule.as_ref().filter(|_| self.definition.enabled)?;
        schedule.after(Timestamp::now())
    }

    /// Returns why a watcher may miss changes, or does not act on them.
    pub fn problem(&self) -> Option<String> {
        lock(&self.problem).get()
    }

    /// Replaces that reason.
    pub fn set_problem(&self, problem: Problem) {
        *lock(&self.problem) = problem;
    }
}
