//! Ranks passages of code and prose by BM25.
//!
//! Each file has its own sorted postings, and a search looks into all of them. With no shared table to mend, a
//! changed file costs only itself.

mod passages;
mod terms;

use std::sync::Arc;

use wstack_api::ranking;

pub use self::passages::{Passage, Passages};
pub use self::terms::{Query, words};
use crate::Files;

/// What a word in the path adds, as a share of its rarity.
const PATH_WEIGHT: f64 = 0.7;
/// Tests repeat the words of what they test, and are less often what is sought.
const TEST_WEIGHT: f64 = 0.7;

pub struct Hit<'a> {
    pub path: &'a Arc<str>,
    pub passage: &'a Passage,
    pub score: f64,
}

/// Every passage that has a word of the query, the best first.
pub fn rank<'a>(files: &'a Files<Arc<Passages>>, query: &Query) -> Vec<Hit<'a>> {
    let (mut count, mut total_length, mut holders) = (0.0, 0.0, vec![0.0; query.terms.len()]);
    let mut matching = Vec::new();
    for (path, file) in files.iter() {
        (count, total_length) = (count + file.passages.len() as f64, total_length + f64::from(file.length));
        let postings: Vec<_> =
            query.terms.iter().map(|term| (file.postings_of(term.id), file.is_in_path(term.id))).collect();
        holders
            .iter_mut()
            .zip(&postings)
            .for_each(|(sum, (own, in_path))| *sum += own.len().max((*in_path).into()) as f64);
        if postings.iter().any(|(own, in_path)| *in_path || !own.is_empty()) {
            matching.push((path, file, postings));
        }
    }
    let rarities: Vec<_> = holders.iter().map(|holders| ranking::rarity(*holders, count)).collect();
    let words = query.terms.iter().filter(|it| !it.is_compound).count().max(1) as f64;

    let mut hits = Vec::new();
    for (path, file, postings) in matching {
        // The score, and how many of the query's words make it up.
        let (mut sums, mut of_path) = (vec![(0.0, 0.0); file.passages.len()], (0.0, 0.0));
        for (((own, in_path), rarity), term) in postings.into_iter().zip(&rarities).zip(&query.terms) {
            let is_word = f64::from(u8::from(!term.is_compound));
            if in_path {
                of_path = (of_path.0 + rarity * PATH_WEIGHT, of_path.1 + is_word);
            }
            for posting in own {
                let length = f64::from(file.passages[posting.passage as usize].length) * count / total_length;
                let sum = &mut sums[posting.passage as usize];
                sum.0 += rarity * ranking::saturated(posting.weight.into(), length);
                sum.1 += if in_path { 0.0 } else { is_word };
            }
        }

        let scored = file
            .passages
            .iter()
            .zip(sums)
            .enumerate()
            .filter(|(at, (_, sum))| sum.0 > 0.0 || *at == 0 && of_path.0 > 0.0);
        hits.extend(scored.map(|(_, (passage, (score, found)))| {
            let weight = if passage.is_test { TEST_WEIGHT } else { 1.0 };
            let coverage = 0.5 + (found + of_path.1) / words / 2.0;
            Hit { path, passage, score: (score + of_path.0) * coverage * weight }
        }));
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
}
