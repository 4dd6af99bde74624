//! The task of a job that watches files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wstack_protocol::methods::Trigger;
use wstack_protocol::{Origin, Result};

use super::changes::{self, Blame, Change, Changes, blame};
use super::job::{RunLock, ScheduledJob};
use super::pattern::Pattern;
use super::runner::{Cause, Runner};
use super::tree::{Problem, Trees};
use super::{log_failure, seen};
use crate::features::undo::{Ledger, Span};

const RETRY_AFTER: Duration = Duration::from_secs(60);
/// How many runs in a row only other jobs' edits may start. Two watchers could keep each other
/// going for ever.
const MAX_CHAIN: u32 = 5;
/// What a run leaves in the background writes outside any call. So this many runs in a row that
/// each follow the last so closely are taken for a loop, whoever seems to have written.
const MAX_ECHOES: u32 = 10;
const ECHO_WITHIN: Duration = Duration::from_secs(5);

/// Runs one job whenever its files change.
pub(super) struct Watcher {
    job: Arc<ScheduledJob>,
    glob: String,
    runner: Arc<Runner>,
    trees: Arc<Trees>,
}

impl Watcher {
    /// Returns the job's watcher, unless the job has a schedule.
    pub fn new(job: &Arc<ScheduledJob>, runner: &Arc<Runner>, trees: &Arc<Trees>) -> Option<Self> {
        let Trigger::OnChange(glob) = &job.spec.trigger else {
            return None;
        };
        Some(Self {
            job: job.clone(),
            glob: glob.clone(),
            runner: runner.clone(),
            trees: trees.clone(),
        })
    }

    /// Begins to watch for a new job. What it watches must exist, though it may go missing later.
    pub async fn subscribe_new(&self) -> Result<Changes> {
        self.subscribe(true).await
    }

    async fn subscribe(&self, is_new: bool) -> Result<Changes> {
        let job = &self.job;
        let root = &job.spec.project;
        let pattern = || Pattern::new(&self.glob, job.cwd(), root, true);
        let mut changes = self.trees.subscribe(root, vec![pattern()?], is_new).await?;
        let present = changes.tree.list(pattern()?).await;
        // What changed during a run that a daemon left open may be that run's own work.
        let may_catch_up = !is_new && job.running().is_none();
        match job.last_stored() {
            Some(since) if may_catch_up => {
                changes.missed = seen::missed(job, present, since).await?;
            }
            _ => seen::reset(job, present).await?,
        }
        job.set_problem(changes.problem());
        Ok(changes)
    }

    /// Takes up a stored job, whose checkout may be on a disk that is not there yet. `open` is the
    /// lock of a run that the last daemon left open.
    pub async fn resume(self, mut open: Option<RunLock>) {
        // Calls are noted from now on, since a resumed run does not wait for the tree to be read.
        let mut calls = open.as_ref().map(|_| self.ledger().calls());
        loop {
            let subscribed = self.subscribe(false).await;
            if let Err(error) = &subscribed {
                self.job.set_problem(Problem::of(error.message.clone()));
            }
            if let Some(_running) = open.take() {
                self.runner.conclude(&self.job).await;
            }
            let during_run = calls.take().map(|calls| calls.so_far());
            if let Ok(changes) = subscribed {
                return self.keep(changes, during_run.unwrap_or_default()).await;
            }
            tokio::select! {
                () = tokio::time::sleep(RETRY_AFTER) => {}
                () = self.job.removed.cancelled() => return,
            }
        }
    }

    /// Runs the job for each batch of changes that is not its own work. `during_run` has the calls
    /// that were made in the checkout while the last run went on.
    pub async fn keep(self, mut changes: Changes, mut during_run: Vec<Arc<Span>>) {
        let job = &self.job;
        let ledger = self.ledger();
        let mut brake = LoopBrake::default();
        // Changes that started no run wait here, and the next run is told of them.
        let mut untold = BTreeMap::new();
        while let Some(Some(first)) = job.removed.run_until_cancelled(changes.next()).await {
            let calls = ledger.calls();
            let config = self.runner.config_of(job).unwrap_or_default();
            let quiet = Duration::from_millis(config.debounce_ms);
            let mut batch = changes.settle(first, quiet).await;
            let _running = job.run_lock.lock().await;
            if self.runner.has_ended(job) {
                return;
            }

            let suspects = self.suspects(&[calls.so_far(), during_run.clone()].concat());
            let is_own = |change: &mut Change| blame(change, &suspects.own) == Blame::Theirs;
            let own_changes: Vec<_> = batch.extract_if(.., is_own).collect();
            log_failure(seen::note(job, changes::net(&own_changes)).await);
            let files = changes::net(&batch);
            if files.is_empty() {
                continue;
            }
            untold.extend(files);
            match brake.judge(&batch, &suspects) {
                Verdict::Run => job.set_problem(changes.problem()),
                Verdict::Skip => continue,
                Verdict::Halt(why) => {
                    job.set_problem(Problem::of(why));
                    continue;
                }
            }

            let calls = ledger.calls();
            let files = std::mem::take(&mut untold);
            let cause = Cause::Changed(changes::describe(&files));
            if self.runner.begin(job, cause).await.is_ok() {
                log_failure(seen::note(job, files).await);
                self.runner.conclude(job).await;
            }
            during_run = calls.so_far();
            brake.last_run_ended = Some(SystemTime::now());
        }
    }

    fn ledger(&self) -> Arc<Ledger> {
        Ledger::of(&self.runner.project_of(&self.job))
    }

    fn suspects(&self, calls: &[Arc<Span>]) -> Suspects {
        let registry = self.runner.sessions.registry();
        let by_jobs = changes::made_by(registry, calls, |session| session.origin == Origin::Job);
        let own = changes::made_by(registry, &by_jobs, |session| {
            session.origin == Origin::Job && session.name.as_ref() == Some(&self.job.spec.name)
        });
        Suspects { by_jobs, own }
    }
}

/// The tool calls of jobs that may have made a batch of changes.
struct Suspects {
    /// Those of any job's run.
    by_jobs: Vec<Arc<Span>>,
    /// Those of this job's runs.
    own: Vec<Arc<Span>>,
}

/// Keeps a watcher from being set off for ever by its own runs or by other jobs'.
#[derive(Default)]
struct LoopBrake {
    /// How many batches in a row only jobs may have made.
    chain: u32,
    /// How many batches in a row came right after a run.
    echoes: u32,
    /// Whether the job's own command may have made the whole of the last batch.
    ran_on_a_doubt: bool,
    last_run_ended: Option<SystemTime>,
}

enum Verdict {
    Run,
    Skip,
    /// The watcher seems to be in a loop, for this reason.
    Halt(String),
}

impl LoopBrake {
    fn judge(&mut self, batch: &[Change], suspects: &Suspects) -> Verdict {
        let may_all_be_by = |calls: &[Arc<Span>]| {
            batch
                .iter()
                .all(|change| blame(change, calls) != Blame::NotTheirs)
        };
        // A doubt is worth one run. If that raises another, the job's own command is the likely
        // cause.
        let is_doubtful = may_all_be_by(&suspects.own);
        if self.ran_on_a_doubt && is_doubtful {
            return Verdict::Skip;
        }
        self.ran_on_a_doubt = is_doubtful;

        let is_by_jobs = may_all_be_by(&suspects.by_jobs);
        self.chain = if is_by_jobs { self.chain + 1 } else { 0 };
        if self.chain > MAX_CHAIN {
            return Verdict::Halt(format!(
                "other jobs' edits have set it off {MAX_CHAIN} times in a row; it waits for yours"
            ));
        }

        let is_echo = self
            .last_run_ended
            .is_some_and(|end| batch.iter().all(|change| change.at < end + ECHO_WITHIN));
        self.echoes = if is_echo { self.echoes + 1 } else { 0 };
        if self.echoes >= MAX_ECHOES {
            return Verdict::Halt(format!(
                "files changed right after each of its last {MAX_ECHOES} runs; it waits for a \
                 later change"
            ));
        }
        Verdict::Run
    }
}
