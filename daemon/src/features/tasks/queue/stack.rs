//! Puts the work of a batch of tasks on top of their branch, one after another.

use wstack_api::blocking;
use wstack_protocol::Result;

use super::candidate::Candidate;
use super::refusal::Refusal;
use crate::features::tasks::Services;
use crate::features::tasks::book::{Book, Until};
use crate::features::tasks::git::{Destination, Replay, Replayed};
use crate::features::tasks::task::Landed;

/// A branch with a batch's work on top, and what has become of the tasks that are not in it.
#[derive(Default)]
pub struct Stack {
    /// The commit that the branch is at.
    pub tip: String,
    pub layers: Vec<Layer>,
    /// Those that conflict with a layer. Who is to blame is known once that has landed or failed.
    pub later: Vec<Candidate>,
    pub refused: Vec<(Candidate, Refusal)>,
    /// Those that a daemon had landed just before it died.
    pub landed_before: Vec<(Candidate, Landed)>,
}

/// One task's work in a stack.
pub struct Layer {
    pub candidate: Candidate,
    /// The commit that it lies on.
    pub after: String,
    /// Its last commit, which is `after` again if it adds nothing.
    pub commit: String,
    pub notes: Vec<String>,
}

impl Stack {
    /// Makes the commits. No ref moves.
    pub(super) async fn build(batch: &[Candidate], services: &Services) -> Result<Self> {
        let batch = batch.to_vec();
        let book = services.book.clone();
        blocking(move || {
            let first = &batch[0].open;
            let (branch, tip) = first.branch()?;
            let stack = Self::on(&tip, &batch, None, &book)?;
            let own_worktrees = first.session.project.own_worktrees_folder();
            let destination = Destination::find(&first.history, branch, &own_worktrees);
            let Some((destination, top)) = destination.zip(stack.layers.last()) else {
                return Ok(stack);
            };
            // A look at the checkout is slow, and seldom finds anything. So each task gets one of
            // its own only if something is in the way of them all together.
            let paths = first.history.changed_paths(&tip, &top.commit, "ADMT")?;
            match destination.obstacle(&paths)? {
                Some(_) => Self::on(&tip, &batch, Some(&destination), &book),
                None => Ok(stack),
            }
        })
        .await
    }

    /// Stacks a batch on `tip`, without the tasks that something in `destination` is in the way of.
    fn on(
        tip: &str,
        batch: &[Candidate],
        destination: Option<&Destination>,
        book: &Book,
    ) -> Result<Self> {
        let mut stack = Self {
            tip: tip.into(),
            ..Self::default()
        };
        for candidate in batch {
            stack.add(candidate.clone(), destination, book)?;
        }
        Ok(stack)
    }

    /// Returns the tasks that are in the stack, from the bottom up.
    pub fn candidates(&self) -> Vec<Candidate> {
        let layers = self.layers.iter();
        layers.map(|layer| layer.candidate.clone()).collect()
    }

    fn add(
        &mut self,
        candidate: Candidate,
        destination: Option<&Destination>,
        book: &Book,
    ) -> Result<()> {
        let open = candidate.open.clone();
        let history = &open.history;
        let task = open.entry.task();
        if let Some(landed) = task.successful_attempt(&self.tip, history)? {
            self.landed_before.push((candidate, landed));
            return Ok(());
        }
        let is_missing = |id: &String| {
            let is_stacked = self
                .layers
                .iter()
                .any(|layer| layer.candidate.open.task.id == *id);
            !is_stacked
                && book
                    .get(id)
                    .is_some_and(|before| before.task().landed.is_none())
        };
        // The next round takes it up, if the task before it has landed by then.
        if task
            .after
            .iter()
            .any(|dependency| is_missing(&dependency.id))
        {
            return Ok(());
        }

        let after = self
            .layers
            .last()
            .map_or(&self.tip, |top| &top.commit)
            .clone();
        let replay = Replay {
            history,
            start: &candidate.start,
            head: &candidate.head,
            squash: task.squash,
        };
        let commit = match replay.onto(&after)? {
            Replayed::At(commit) => commit,
            Replayed::Conflict(files) if self.layers.is_empty() => {
                self.refused.push((candidate, Refusal::Conflict(files)));
                return Ok(());
            }
            Replayed::Conflict(_) => {
                self.later.push(candidate);
                return Ok(());
            }
        };
        if let Some(destination) = destination.filter(|_| commit != after) {
            let paths = history.changed_paths(&after, &commit, "ADMT")?;
            if let Some(obstacle) = destination.obstacle(&paths)? {
                let refusal = Refusal::Held(obstacle, Until::WayIsClear(paths));
                self.refused.push((candidate, refusal));
                return Ok(());
            }
        }

        let branch = task.onto.as_deref().unwrap_or_default();
        let mut notes = Vec::new();
        if commit == after {
            notes.push(format!("It had nothing to add to {branch}."));
        } else if task.after.is_empty()
            && let Some(base) = task.bases.first()
            && !history.holds(&self.tip, base)?
        {
            notes.push(format!(
                "It began at a commit that is not on {branch}, as when that has been rewritten, so \
                 only its own commits were taken."
            ));
        }
        self.layers.push(Layer {
            candidate,
            after,
            commit,
            notes,
        });
        Ok(())
    }
}
