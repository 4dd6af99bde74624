//! Puts the work of a batch of tasks on top of their branch, one after another.

use std::sync::Arc;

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
            let own_worktrees = first.session.project.own_worktrees_folder();
            let destination = Destination::find(&first.history, branch, &own_worktrees);
            let mut stack = Self {
                tip,
                ..Self::default()
            };
            for candidate in batch.iter().cloned() {
                stack.add(candidate, destination.as_ref(), &book)?;
            }
            Ok(stack)
        })
        .await
    }

    fn add(
        &mut self,
        candidate: Candidate,
        destination: Option<&Destination>,
        book: &Arc<Book>,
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
        let start = open.start_of(&candidate.head)?;
        let replay = Replay {
            history,
            start: &start,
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
        let paths = history.changed_paths(&after, &commit, "ADMT")?;
        if let Some(destination) = destination.filter(|_| commit != after)
            && let Some(obstacle) = destination.obstacle(&paths)?
        {
            self.refused
                .push((candidate, Refusal::Held(obstacle, Until::WayIsClear(paths))));
            return Ok(());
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
