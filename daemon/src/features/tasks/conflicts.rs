//! Finds which tasks' changes git cannot merge with each other.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use wstack_api::lock;
use wstack_protocol::Result;

use super::Services;
use super::task::{Task, Work};

/// Remembers, for each pair of commits that has been merged on trial, whether it conflicted.
#[derive(Default)]
pub struct Conflicts(Mutex<HashMap<[String; 2], bool>>);

impl Conflicts {
    /// Returns the names that each of a project's tasks conflicts with, by its id. May block.
    pub(super) fn among(
        &self,
        tasks: &[Arc<Task>],
        services: &Services,
    ) -> Result<HashMap<String, Vec<String>>> {
        let suspects = suspects(tasks);
        let commits_of = |&(a, b): &(usize, usize)| {
            [a, b].map(|place| {
                tasks[place]
                    .work()
                    .map(|work| work.commit.clone())
                    .unwrap_or_default()
            })
        };
        let mut known = lock(&self.0);
        let mut untried = Vec::from_iter(suspects.iter().map(commits_of));
        untried.retain(|pair| !known.contains_key(pair));
        if !untried.is_empty() {
            let history = services.history_of(&tasks[0])?;
            let results = history.which_conflict(&untried)?;
            known.extend(untried.into_iter().zip(results));
        }
        let mut found = HashMap::<String, Vec<String>>::new();
        for pair @ &(a, b) in &suspects {
            if known.get(&commits_of(pair)) == Some(&true) {
                for (one, other) in [(a, b), (b, a)] {
                    let names = found.entry(tasks[one].id.clone()).or_default();
                    names.push(tasks[other].name.clone());
                }
            }
        }
        Ok(found)
    }

    /// Forgets the pairs that are not the present work of these tasks.
    pub fn keep_only(&self, tasks: &[Arc<Task>]) {
        let works = tasks.iter().filter_map(|task| task.work());
        let commits = BTreeSet::from_iter(works.map(|work| &work.commit));
        lock(&self.0).retain(|pair, _| pair.iter().all(|commit| commits.contains(commit)));
    }
}

/// Returns the places of the pairs that are bound for one branch and touch the same path.
fn suspects(tasks: &[Arc<Task>]) -> BTreeSet<(usize, usize)> {
    let works = tasks.iter().enumerate();
    let works = works.filter_map(|(place, task)| Some((place, task.work()?)));
    let works: Vec<(usize, &Work)> = works.filter(|(_, work)| work.files > 0).collect();
    let mut by_path = HashMap::<&str, Vec<usize>>::new();
    for (place, work) in &works {
        for path in work.paths.iter().flatten() {
            by_path.entry(path).or_default().push(*place);
        }
    }
    let mut pairs = BTreeSet::new();
    for &(place, work) in &works {
        let mut others = BTreeSet::new();
        if work.paths.is_none() {
            others.extend(works.iter().map(|(other, _)| *other));
        }
        for path in work.paths.iter().flatten() {
            // One task's file may be another's folder.
            let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
            for name in folders.chain([path.as_str()]) {
                others.extend(by_path.get(name).into_iter().flatten());
            }
        }
        others.remove(&place);
        pairs.extend(
            others
                .into_iter()
                .map(|other| (place.min(other), place.max(other))),
        );
    }
    pairs.retain(|&(a, b)| {
        let is_after = tasks[b].after.iter().any(|before| before.id == tasks[a].id);
        tasks[a].onto == tasks[b].onto && !is_after
    });
    pairs
}
