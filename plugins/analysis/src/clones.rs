//! Finds copied code.
//!
//! A file becomes a row of statements, each with a hash of its tokens in which names and literals
//! are left open. Two places that begin alike are then lined up statement by statement, across
//! small differences.

mod alignment;
mod fingerprints;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use wstack_api::{CancellationToken, Error, Result};

use self::alignment::{Alignment, Side};
pub use self::fingerprints::Fingerprints;
use self::fingerprints::Statement;
use crate::Files;

/// How many places with the same start are tried, from each end of their list. Boilerplate has
/// thousands.
const TRIED: usize = 6;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub min_lines: u32,
    /// The least share of tokens in statements that match.
    pub threshold: f64,
}

#[derive(Debug, Clone)]
pub struct Place {
    pub path: Arc<str>,
    pub first_line: u32,
    pub last_line: u32,
}

/// Places that hold the same code.
#[derive(Debug)]
pub struct Group {
    pub places: Vec<Place>,
    /// Lines of code in the shortest place.
    pub lines: u32,
    /// Of the pair that is least alike.
    pub similarity: f64,
}

/// The statements of a project's files, end to end.
pub struct Corpus {
    limits: Limits,
    statements: Vec<Statement>,
    /// Where each file's statements start.
    files: Vec<(Arc<str>, usize)>,
    /// Where each stretch starts that a copy cannot leave, and where the last ends.
    runs: Vec<usize>,
    /// Each statement's seed and position, in order.
    seeds: Vec<(u32, u32)>,
}

impl Corpus {
    pub fn new(files: &Files<Arc<Fingerprints>>, limits: Limits, with_tests: bool) -> Self {
        let (mut statements, mut starts) = (Vec::<Statement>::new(), Vec::new());
        for (path, file) in files.iter() {
            starts.push((path.clone(), statements.len()));
            statements.extend(
                file.statements
                    .iter()
                    .filter(|it| with_tests || !it.is_test),
            );
        }
        let numbered = || statements.iter().enumerate();
        let runs = numbered()
            .filter(|(_, it)| it.starts_run)
            .map(|(at, _)| at)
            .chain([statements.len()])
            .collect();
        let mut seeds: Vec<_> = numbered()
            .filter_map(|(at, it)| Some((it.seed?.get(), at as u32)))
            .collect();
        seeds.sort_unstable();
        Self {
            limits,
            statements,
            files: starts,
            runs,
            seeds,
        }
    }

    /// Those that would save the most lines come first.
    pub fn groups(&self, cancel: &CancellationToken) -> Result<Vec<Group>> {
        let (mut groups, mut members) = (
            Vec::<Group>::new(),
            BTreeMap::<(usize, usize), usize>::new(),
        );
        for found in self.copies_in(
            0..self.statements.len(),
            |origin, copy| origin < copy,
            cancel,
        ) {
            let (Range { start, end }, slack) = (found.origin.clone(), found.origin.len() / 4);
            let mut near = members.range((start.saturating_sub(slack), 0)..(start + slack + 1, 0));
            let known = near
                .find(|(it, _)| it.0.abs_diff(start) + it.1.abs_diff(end) <= slack)
                .map(|it| *it.1);
            let at = known.unwrap_or_else(|| {
                members.insert((start, end), groups.len());
                groups.push(Group {
                    places: vec![self.place(&found.origin)],
                    lines: found.lines,
                    similarity: 1.0,
                });
                groups.len() - 1
            });
            members.insert((found.copy.start, found.copy.end), at);
            let group = &mut groups[at];
            group.places.push(self.place(&found.copy));
            (group.lines, group.similarity) = (
                group.lines.min(found.lines),
                group.similarity.min(found.similarity),
            );
        }
        groups.sort_by_key(|it| std::cmp::Reverse(it.lines as usize * (it.places.len() - 1)));
        if cancel.is_cancelled() {
            Err(Error::cancelled("interrupted"))
        } else {
            Ok(groups)
        }
    }

    /// Copies in this file that mostly consist of statements that it did not have `before`. Each
    /// group has the copy, then what it repeats.
    pub fn added_to(
        &self,
        path: &str,
        before: &Fingerprints,
        cancel: &CancellationToken,
    ) -> Vec<Group> {
        let Ok(file) = self.files.binary_search_by(|it| (*it.0).cmp(path)) else {
            return Vec::new();
        };
        let range = self.files[file].1
            ..self
                .files
                .get(file + 1)
                .map_or(self.statements.len(), |it| it.1);
        let is_new = novelty(&before.statements, &self.statements[range.clone()]);
        let is_added = |at: usize| range.contains(&at) && is_new[at - range.start];
        // Of two new places, the later one is the copy.
        let may_be_origin = |origin, copy| origin < copy || origin > copy && !is_added(origin);
        let copies = self
            .copies_in(range.clone(), may_be_origin, cancel)
            .into_iter();
        copies
            .filter(|it| it.copy.clone().filter(|at| is_added(*at)).count() * 2 > it.copy.len())
            .map(|it| Group {
                places: vec![self.place(&it.copy), self.place(&it.origin)],
                lines: it.lines,
                similarity: it.similarity,
            })
            .collect()
    }

    /// They do not overlap, and each has the origin that it shares the most with.
    fn copies_in(
        &self,
        range: Range<usize>,
        may_be_origin: impl Fn(usize, usize) -> bool,
        cancel: &CancellationToken,
    ) -> Vec<Alignment> {
        let (mut found, mut at) = (Vec::<Alignment>::new(), range.start);
        while at < range.end && !cancel.is_cancelled() {
            let mut copy = self.side(at);
            copy.within.start = copy
                .within
                .start
                .max(found.last().map_or(0, |it| it.copy.end));
            let tried: Vec<_> = (self
                .candidates(at)
                .filter(|origin| may_be_origin(*origin, at)))
            .filter_map(|origin| {
                Alignment::new(
                    &self.statements,
                    self.side(origin),
                    copy.clone(),
                    self.limits,
                )
            })
            .collect();
            // A long match that is no copy, such as a table, must not be lined up again from each
            // of its rows.
            let reach = tried
                .iter()
                .map(|it| it.copy.end.saturating_sub(at))
                .max()
                .unwrap_or(0);
            let best = (tried
                .into_iter()
                .filter(|it| it.is_copy && it.copy.end > at))
            .min_by_key(|it| (std::cmp::Reverse(it.shared_tokens), it.origin.start));
            at = best
                .as_ref()
                .map_or(at + (reach / 4).max(1), |it| it.copy.end);
            found.extend(best);
        }
        found
    }

    /// The first and the last places with the same seed, and those right before this one.
    fn candidates(&self, at: usize) -> impl Iterator<Item = usize> {
        let seed = self.statements[at].seed.map_or(0, |it| it.get());
        let alike = &self.seeds[self.seeds.partition_point(|it| it.0 < seed)..];
        let alike = &alike[..alike.partition_point(|it| it.0 == seed)];
        let (earlier, later) = alike.split_at(alike.partition_point(|it| (it.1 as usize) < at));
        let (first, rest) = earlier.split_at(earlier.len().min(TRIED));
        first
            .iter()
            .chain(rest.iter().rev().take(TRIED))
            .chain(later.iter().rev().take(TRIED))
            .map(|it| it.1 as usize)
    }

    fn side(&self, at: usize) -> Side {
        let next = self.runs.partition_point(|start| *start <= at);
        Side {
            at,
            within: self.runs[next - 1]..self.runs[next],
        }
    }

    fn place(&self, range: &Range<usize>) -> Place {
        Place {
            path: self.files[self.files.partition_point(|it| it.1 <= range.start) - 1]
                .0
                .clone(),
            first_line: self.statements[range.start].first_line,
            last_line: self.statements[range.end - 1].last_line,
        }
    }
}

/// Which statements are new. One that only had its names changed is not.
fn novelty(before: &[Statement], after: &[Statement]) -> Vec<bool> {
    let (mut texts, mut shapes) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for old in before.iter().filter(|it| !it.is_test) {
        *texts.entry((old.shape, old.wording)).or_default() += 1;
        *shapes.entry(old.shape).or_default() += 1;
    }
    let take = |left: Option<&mut usize>| left.filter(|it| **it > 0).map(|it| *it -= 1).is_some();
    let is_kept: Vec<_> = after
        .iter()
        .map(|it| take(texts.get_mut(&(it.shape, it.wording))) && take(shapes.get_mut(&it.shape)))
        .collect();
    after
        .iter()
        .zip(is_kept)
        .map(|(it, is_kept)| !is_kept && !take(shapes.get_mut(&it.shape)))
        .collect()
}
