//! The task of a job that watches files.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wstack_api::blocking;
use wstack_protocol::methods::Trigger;
use wstack_protocol::{Origin, Result};

use super::changes::{self, Blame, Change, Changes, blame};
use super::definition::Revision;
use super::job::ScheduledJob;
use super::log_failure;
use super::pattern::Pattern;
use super::runner::{Cause, Runner};
use super::seen::{self, Present, Seen};
use super::tree::{Problem, Trees};
use crate::features::undo::{Ledger, Span};

const RETRY_AFTER: Duration = Duration::from_secs(60);
/// How many runs in a row only other jobs' edits may start. Two watchers could keep each other
/// going for ever.
const MAX_CHAIN: u32 = 5;
/// What a run leaves in the background writes outside any call. So this many runs in a row that
/// each follow the last so closely are taken for a loop, whoever seems to have written.
const MAX_ECHOES: u32 = 10;
const ECHO_WITHIN: Duration = Duration::from_secs(5);

/// Runs one revision of a job whenever its files change.
pub(super) struct Watcher {
    job: Arc<ScheduledJob>,
    revision: Arc<Revision>,
    glob: String,
    runner: Arc<Runner>,
    trees: Arc<Trees>,
}

/// A watcher's stream of changes, and the files that were there when it began.
pub(super) struct Subscription {
    changes: Changes,
    present: Present,
}

/// What a watcher makes of the files that it finds when it starts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// None of them has changed.
    Afresh,
    /// Those have changed that differ from what the job has dealt with.
    CatchingUp,
}

impl Watcher {
    /// Returns the watcher of a job's revision, unless that has a schedule.
    pub fn new(
        job: &Arc<ScheduledJob>,
        revision: &Arc<Revision>,
        runner: &Arc<Runner>,
        trees: &Arc<Trees>,
    ) -> Option<Self> {
        let Trigger::OnChange(glob) = &revision.definition.trigger else {
            return None;
        };
        Some(Self {
            job: job.clone(),
            revision: revision.clone(),
            glob: glob.clone(),
            runner: runner.clone(),
            trees: trees.clone(),
        })
    }

    /// Begins to watch. What a new glob names `must_exist`, though it may go missing later.
    pub async fn subscribe(&self, must_exist: bool) -> Result<Subscription> {
        let root = &self.job.spec.project;
        let cwd = self.revision.definition.cwd(root);
        let pattern = || Pattern::new(&self.glob, cwd, root, true);
        let trace = Some(self.job.trace.clone());
        let subscribing = self
            .trees
            .subscribe(root, vec![pattern()?], must_exist, trace);
        let changes = subscribing.await?;
        let present = changes.tree.list(pattern()?).await;
        Ok(Subscription { changes, present })
    }

    /// Takes up a stored job, whose checkout may be on a disk that is not there yet.
    pub async fn resume(self) {
        loop {
            match self.subscribe(false).await {
                Ok(subscription) => return self.start(subscription, Start::CatchingUp).await,
                Err(error) => self.set_problem(Problem::of(error.message)),
            }
            tokio::select! {
                () = tokio::time::sleep(RETRY_AFTER) => {}
                () = self.revision.ended.cancelled() => return,
            }
        }
    }

    /// Stores what the job has dealt with, and then leaves the watching to a task.
    pub async fn start(self, subscription: Subscription, start: Start) {
        let Subscription {
            mut changes,
            present,
        } = subscription;
        self.set_problem(changes.problem());
        let job = self.job.clone();
        let glob = self.glob.clone();
        let comparing = blocking(move || {
            if start == Start::Afresh {
                job.trace.forget_changes();
                return Ok((Seen::all(&glob, present), changes));
            }
            let seen = Seen::load(&job, &glob, &present);
            changes.missed = seen.missed(&job.spec.project, &present, job.trace.changes());
            Ok((seen, changes))
        });
        match comparing.await {
            Ok((mut seen, changes)) => {
                self.store(&seen).await;
                // A batch whose run never began is among the missed changes.
                if seen.due_batch.is_some() {
                    seen.finish_batch();
                }
                tokio::spawn(self.keep(changes, seen));
            }
            Err(error) => self.set_problem(Problem::of(error.message)),
        }
    }

    /// Runs the job for each batch of changes that is not its own work. If it returns in the middle
    /// of a batch, the next task finds those changes again.
    async fn keep(self, mut changes: Changes, mut seen: Seen) {
        let job = &self.job;
        let ended = &self.revision.ended;
        let ledger = self.ledger();
        let mut brake = LoopBrake::default();
        // A rehearsal may replace the trace before the changes of the run before it are judged.
        let mut during_run = Vec::new();
        while let Some(Some(first)) = ended.run_until_cancelled(changes.next()).await {
            let calls = ledger.calls();
            let config = self.runner.config_of(job).unwrap_or_default();
            let quiet = Duration::from_millis(config.debounce_ms);
            let gathering = async {
                let batch = changes.settle(first, quiet).await;
                (batch, job.run_lock.lock().await)
            };
            let Some((mut batch, _running)) = ended.run_until_cancelled(gathering).await else {
                return;
            };
            if self.runner.must_stop(job, &self.revision).await {
                return;
            }
            // These came while a run that this task did not start was going on.
            batch.extend(changes.waiting());

            let calls = [calls.so_far(), during_run.clone(), job.trace.calls()].concat();
            let suspects = self.suspects(&calls);
            seen.note(&batch);
            batch.retain(|change| {
                !change.is_by_rules && blame(change, &suspects.own) != Blame::Theirs
            });
            let files = changes::net(&batch);
            let is_due =
                !files.is_empty() && self.may_run(brake.judge(&batch, &suspects), &changes);
            seen.untold.extend(files);
            seen.due_batch = is_due.then(|| job.state().batches + 1);
            self.store(&seen).await;
            if !is_due {
                continue;
            }

            let cause = Cause::Changed(changes::describe(&seen.untold));
            seen.finish_batch();
            if self.runner.begin(job, &self.revision, cause).await.is_ok() {
                self.runner.conclude(job).await;
            }
            during_run = job.trace.calls();
            brake.last_run_ended = Some(SystemTime::now());
        }
    }

    /// Returns whether the brake lets a run begin, and makes a halt the job's problem.
    fn may_run(&self, verdict: Verdict, changes: &Changes) -> bool {
        match verdict {
            Verdict::Run => {
                self.set_problem(changes.problem());
                true
            }
            Verdict::Skip => false,
            Verdict::Halt(why) => {
                self.set_problem(Problem::of(why));
                false
            }
        }
    }

    fn set_problem(&self, problem: Problem) {
        self.revision.set_problem(problem);
    }

    async fn store(&self, seen: &Seen) {
        let job = self.job.clone();
        let revision = self.revision.clone();
        let seen = seen.clone();
        log_failure(blocking(move || job.write_beside(&revision, seen::FILE, &seen)).await);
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
