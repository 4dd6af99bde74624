//! The merge queue. One round takes the tasks that are waiting for one branch.
//!
//! Their work is committed, stacked on the branch and verified together. A stack that passes
//! becomes the branch. One that fails is split in two, until one task is to blame, and that task
//! goes back to its agent.

mod candidate;
mod pull_request;
mod refusal;
mod stack;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wstack_api::blocking;
use wstack_protocol::{Error, Result, TaskReason, Timestamp, path_digest};

use self::candidate::Candidate;
use self::pull_request::Publication;
use self::refusal::Refusal;
use self::stack::{Layer, Stack};
use super::Services;
use super::book::{Entry, Until};
use super::git::advance::{Advance, Advanced};
use super::open_task::OpenTask;
use super::standing::{Standings, Step};
use super::task::Landed;
use super::verifier::{Trial, Verifier};
use crate::base::sandbox::Landings;

/// How many tasks one round takes. A larger batch takes longer to stack, and so is more often
/// overtaken by a person's commit.
const MAX_ROUND: usize = 24;
/// How often, and how long apart, a move is tried while another git is at work.
const MOVE_ATTEMPTS: u32 = 10;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(200);

/// Lands tasks.
pub struct Queue {
    services: Arc<Services>,
    verifier: Verifier,
}

/// What is left to do after a batch.
enum Next {
    /// These batches come next.
    Batches(Vec<Vec<Candidate>>),
    /// The branch or a task has changed, so the next round starts afresh.
    Outdated,
}

impl Next {
    fn halves_of(stack: &Stack) -> Self {
        let mut first = stack.candidates();
        let second = first.split_off(first.len() / 2);
        Self::Batches(vec![first, second, stack.later.clone()])
    }
}

impl Queue {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self {
            verifier: Verifier::new(services.clone()),
            services,
        }
    }

    /// Takes these tasks, which are all bound for one branch, as far as each can get.
    pub async fn run_round(&self, entries: Vec<Arc<Entry>>) {
        let mut batches = VecDeque::<Vec<Candidate>>::new();
        for entry in entries {
            if batches.iter().map(Vec::len).sum::<usize>() == MAX_ROUND {
                break;
            }
            let candidate = match self.admit(&entry).await {
                Ok(Some(candidate)) => candidate,
                Ok(None) => continue,
                Err(error) => {
                    self.services.fail(&entry, error).await;
                    continue;
                }
            };
            if candidate.open.task.is_for_review() {
                self.publish(&candidate).await;
                continue;
            }
            match batches.back_mut() {
                Some(batch) if batch[0].has_terms_of(&candidate) => batch.push(candidate),
                _ => batches.push_back(vec![candidate]),
            }
        }

        let mut failed = HashSet::new();
        while let Some(batch) = batches.pop_front() {
            match self.land(&batch, &mut failed).await {
                Ok(Next::Batches(next)) => {
                    for batch in next.into_iter().rev().filter(|batch| !batch.is_empty()) {
                        batches.push_front(batch);
                    }
                }
                Ok(Next::Outdated) => return,
                // The trouble may have come of a task's being dropped.
                Err(_) if !self.are_current(&batch) => return,
                Err(error) => {
                    for candidate in &batch {
                        self.services
                            .fail(&candidate.open.entry, error.clone())
                            .await;
                    }
                }
            }
        }
    }

    async fn publish(&self, candidate: &Candidate) {
        if let Err(error) = Publication::run(self, candidate).await
            && self.are_current(std::slice::from_ref(candidate))
        {
            self.services.fail(&candidate.open.entry, error).await;
        }
    }

    async fn admit(&self, entry: &Arc<Entry>) -> Result<Option<Candidate>> {
        let _only_changer = entry.worktree.lock().await;
        if Standings::new(&self.services).of(entry).step != Some(Step::Land) {
            return Ok(None);
        }
        let open = OpenTask::open(entry, &self.services).await?;
        // A power cut may have left the branch's checkout half changed.
        if self.mark_for(&open).exists() {
            let tip = open.blocking(|open| Ok(open.branch()?.1)).await?;
            let advance = self.advance(&open, &tip, &tip, "wstack land: take back".into());
            blocking(move || advance.request()?).await?;
        }
        match Candidate::prepare(&open, &self.services).await? {
            Ok(candidate) => Ok(Some(candidate)),
            Err(refusal) => refusal.apply(&open, &self.services).await.map(|()| None),
        }
    }

    /// Tries to land one batch. `failed` holds the trials that have failed in this round.
    async fn land(&self, batch: &[Candidate], failed: &mut HashSet<Trial>) -> Result<Next> {
        if !self.are_current(batch) {
            return Ok(Next::Outdated);
        }
        let began = Instant::now();
        let stack = Stack::build(batch, &self.services).await?;
        let stacking_time = began.elapsed();
        for (candidate, landed) in &stack.landed_before {
            self.record(&candidate.open, landed.clone()).await?;
        }
        for (candidate, refusal) in &stack.refused {
            refusal
                .clone()
                .apply(&candidate.open, &self.services)
                .await?;
        }
        let Some(top) = stack.layers.last() else {
            return Ok(Next::Batches(Vec::new()));
        };

        let open = &top.candidate.open;
        let trial = Trial::of(open, &top.commit).await?;
        let stacked = stack.candidates();
        // Once the first half has landed, the second gives the same files as the whole did.
        let is_known_to_fail = stacked.len() > 1 && failed.contains(&trial);
        if !is_known_to_fail {
            let Some(report) = self.failure_of(&stack, &trial).await? else {
                let is_stacking_slower = stacking_time > began.elapsed() / 2;
                return self.move_branch(&stack, is_stacking_slower).await;
            };
            failed.insert(trial);
            if stacked.len() == 1 {
                let refusal = self.blame(open, &stack.tip, report).await?;
                if !self.are_current(&stacked) {
                    return Ok(Next::Outdated);
                }
                refusal.apply(open, &self.services).await?;
                return Ok(Next::Batches(vec![stack.later]));
            }
        }
        Ok(Next::halves_of(&stack))
    }

    async fn failure_of(&self, stack: &Stack, trial: &Trial) -> Result<Option<String>> {
        let Some(top) = stack.layers.last().filter(|top| top.commit != stack.tip) else {
            return Ok(None);
        };
        if !self.verifier.has_passed(trial) {
            for layer in &stack.layers {
                self.services.book.lift(&layer.candidate.open.entry);
            }
        }
        self.verifier
            .failure_of(&top.commit, &top.candidate.open)
            .await
    }

    /// Decides who must mend a failure: the task's agent, unless the branch fails without its work.
    ///
    /// That is only asked of the project's own check. One that was given to a task alone may well
    /// test for that task's work.
    async fn blame(&self, open: &Arc<OpenTask>, tip: &str, report: String) -> Result<Refusal> {
        let usual = open.config.verify(None).map(|check| check.command);
        let is_usual = open
            .checks()
            .iter()
            .all(|check| Some(&check.command) == usual.as_ref());
        let has_moved = !open.entry.task().bases.iter().any(|base| base == tip);
        if is_usual
            && has_moved
            && let Some(report) = self.verifier.failure_of(tip, open).await?
        {
            let branch = open.task.onto.as_deref().unwrap_or_default();
            let message = format!("{branch} fails without this work too: {report}");
            let hint = format!("mend {branch}, and the landing goes on by itself");
            let until = Until::BranchMoves(tip.into());
            return Ok(Refusal::Held(Error::failed(message).hint(hint), until));
        }
        Ok(Refusal::Red(report))
    }

    /// Moves the branch to the top of a stack that has passed. If someone else has moved it first,
    /// the batch is tried again, in halves if a smaller one `is_quicker`.
    async fn move_branch(&self, stack: &Stack, is_quicker: bool) -> Result<Next> {
        let book = &self.services.book;
        let _deciding = book.decisions.lock().await;
        let stacked = stack.candidates();
        if !self.are_current(&stacked) {
            return Ok(Next::Outdated);
        }
        // These tell the next daemon that the work has landed, if this one dies in between.
        for layer in &stack.layers {
            let attempt = layer.as_landed();
            book.update(&layer.candidate.open.task.id, |task| {
                task.attempts.push(attempt)
            })
            .await?;
        }
        let outcome = self.request_move(stack).await?;
        if let Ok(Advanced::Moved) = outcome {
            for layer in &stack.layers {
                self.record(&layer.candidate.open, layer.as_landed())
                    .await?;
            }
            return Ok(Next::Batches(vec![stack.later.clone()]));
        }
        for Candidate { open, .. } in &stacked {
            book.update(&open.task.id, |task| _ = task.attempts.pop())
                .await?;
        }
        match outcome? {
            Advanced::Overtaken if is_quicker => Ok(Next::halves_of(stack)),
            Advanced::Overtaken => Ok(Next::Batches(vec![stacked, stack.later.clone()])),
            Advanced::Refused(error) => {
                let error = error.hint("once that is dealt with, the landing goes on by itself");
                for Candidate { open, .. } in &stacked {
                    book.hold(
                        &open.entry,
                        TaskReason::LandingHeld,
                        error.clone(),
                        Until::Retry,
                    );
                }
                Ok(Next::Outdated)
            }
            // The next round finds what has come into the way.
            _ => Ok(Next::Outdated),
        }
    }

    /// Has the branch moved, and tries again for a moment if another git is at work.
    async fn request_move(&self, stack: &Stack) -> Result<Result<Advanced>> {
        let Some(top) = stack.layers.last().filter(|top| top.commit != stack.tip) else {
            return Ok(Ok(Advanced::Moved));
        };
        let names = stack
            .layers
            .iter()
            .map(|layer| layer.candidate.open.task.name.as_str());
        let why = format!("wstack land: {}", Vec::from_iter(names).join(", "));
        let advance = self.advance(&top.candidate.open, &stack.tip, &top.commit, why);
        blocking(move || {
            for _ in 1..MOVE_ATTEMPTS {
                let outcome = advance.request()?;
                if !matches!(outcome, Ok(Advanced::Refused(_))) {
                    return Ok(outcome);
                }
                std::thread::sleep(BETWEEN_ATTEMPTS);
            }
            advance.request()
        })
        .await
    }

    fn advance(&self, open: &OpenTask, old: &str, new: &str, why: String) -> Advance {
        Landings::expect(&open.session.project, new);
        Advance {
            main: open.task.main.clone(),
            env: open.history.env.public().clone(),
            is_trusted: open.history.is_trusted,
            own_worktrees: open.session.project.own_worktrees_folder(),
            branch: open.task.onto.clone().unwrap_or_default(),
            old: old.into(),
            new: new.into(),
            why,
            mark: self.mark_for(open),
        }
    }

    fn mark_for(&self, open: &OpenTask) -> std::path::PathBuf {
        let branch = open.task.onto.as_deref().unwrap_or_default();
        let name = path_digest(&open.session.project.shared_state.join(branch));
        self.services.book.folder().join("moves").join(name)
    }

    async fn record(&self, open: &OpenTask, landed: Landed) -> Result<()> {
        self.services
            .book
            .update(&open.task.id, |task| task.land(landed))
            .await?;
        self.services.book.lift(&open.entry);
        Ok(())
    }

    /// Returns whether all of these are still to land, with the work that was taken from them.
    fn are_current(&self, candidates: &[Candidate]) -> bool {
        let mut standings = Standings::new(&self.services);
        candidates.iter().all(|Candidate { open, .. }| {
            let task = open.entry.task();
            let standing = standings.of(&open.entry);
            let is_landing =
                standing.step == Some(Step::Land) || standing.reason == Some(TaskReason::Landing);
            is_landing
                && task.landed.is_none()
                && !task.is_halted
                && task.last_turn() == open.task.last_turn()
                && task.onto == open.task.onto
                && task.squash == open.task.squash
                && task.is_for_review() == open.task.is_for_review()
                && task.added_check == open.task.added_check
        })
    }
}

impl Layer {
    fn as_landed(&self) -> Landed {
        let checks = self.candidate.open.checks().into_iter();
        Landed {
            commit: (self.commit != self.after).then(|| self.commit.clone()),
            after: self.after.clone(),
            head: self.candidate.head.clone(),
            checks: checks
                .filter(|_| self.commit != self.after)
                .map(|check| check.command)
                .collect(),
            notes: self.notes.clone(),
            at: Timestamp::now(),
        }
    }
}
