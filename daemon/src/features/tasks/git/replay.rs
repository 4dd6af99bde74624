//! Puts a task's own commits on top of another commit.

use wstack_protocol::Result;

use super::History;
use super::history::Commit;

/// The work to move, which is the commits after `start` up to `head`.
pub struct Replay<'a> {
    pub history: &'a History,
    pub start: &'a str,
    pub head: &'a str,
    /// Whether it is to become one commit.
    pub squash: bool,
}

/// What has come of a replay.
pub enum Replayed {
    /// The work ends at this commit. It is the one that it was put on if there was nothing to add.
    At(String),
    /// These files conflict.
    Conflict(Vec<String>),
}

impl Replay<'_> {
    /// Makes the commits. No ref moves.
    ///
    /// The result is always that of merging the work as a whole. The separate commits are kept if
    /// they lead to the same files, which they do not once a merge has settled a conflict.
    pub fn onto(&self, tip: &str) -> Result<Replayed> {
        let history = self.history;
        let tips_tree = history.tree_of(tip)?;
        let whole = history.merge(self.start, &tips_tree, self.head)?;
        if !whole.conflicts.is_empty() {
            return Ok(Replayed::Conflict(whole.conflicts));
        }
        let all = history.commits(self.start, self.head)?;
        let Some(last) = all.last().filter(|_| whole.tree != tips_tree) else {
            return Ok(Replayed::At(tip.into()));
        };
        let own = Vec::from_iter(all.iter().filter(|commit| commit.parents.len() == 1));
        let is_on_tip = own.len() == all.len() && own[0].parents[0] == tip;
        let keeps_commits = !self.squash || own.len() == 1;
        if is_on_tip && keeps_commits && !history.signs_commits() {
            return Ok(Replayed::At(last.id.clone()));
        }
        if keeps_commits
            && own.len() > 1
            && let Some(end) = self.one_by_one(&own, tip, tips_tree, &whole.tree)?
        {
            return Ok(Replayed::At(end));
        }
        let mut single = Commit::clone(own.first().unwrap_or(&last));
        for later in own.iter().skip(1) {
            single.message = format!("{}\n\n{}", single.message.trim_end(), later.message);
        }
        Ok(Replayed::At(history.make_commit(
            &whole.tree,
            tip,
            &single,
        )?))
    }

    /// Copies each commit in turn. Returns the last copy, unless they do not lead to `wanted`.
    fn one_by_one(
        &self,
        commits: &[&Commit],
        tip: &str,
        mut tree: String,
        wanted: &str,
    ) -> Result<Option<String>> {
        let mut steps = Vec::new();
        for commit in commits {
            let merged = self.history.merge(&commit.parents[0], &tree, &commit.id)?;
            if !merged.conflicts.is_empty() {
                return Ok(None);
            }
            if merged.tree != tree {
                steps.push((merged.tree.clone(), commit));
            }
            tree = merged.tree;
        }
        if tree != wanted {
            return Ok(None);
        }
        let mut end = tip.to_owned();
        for (tree, commit) in steps {
            end = self.history.make_commit(&tree, &end, commit)?;
        }
        Ok(Some(end))
    }
}
