//! Ranks passages of code and prose by BM25.
//!
//! Each file has its own sorted postings, and a search looks into all of them. With no shared table
//! to mend, a changed file costs only itself.

pub mod bm25;
mod passages;
mod terms;

use std::sync::Arc;

use self::passages::Posting;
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

/// The passages that have a word of the query in the `limit` best files, the best first.
pub fn rank<'a>(files: &'a Files<Arc<Passages>>, query: &Query, limit: usize) -> Vec<Hit<'a>> {
    let mut postings = Vec::with_capacity(files.found.len() * query.terms.len());
    let (mut count, mut total_length, mut holders) = (0.0, 0.0, vec![0.0; query.terms.len()]);
    for (_, file) in files.iter() {
        (count, total_length) = (
            count + file.passages.len() as f64,
            total_length + f64::from(file.length),
        );
        for (term, holders) in query.terms.iter().zip(&mut holders) {
            let (own, in_path) = (file.postings_of(term.id), file.is_in_path(term.id));
            *holders += own.len().max(in_path.into()) as f64;
            postings.push((own, in_path));
        }
    }
    let rarities = holders
        .iter()
        .map(|holders| bm25::rarity(*holders, count))
        .collect();
    let mut scorer = Scorer {
        query,
        rarities,
        mean_length: total_length / count,
        sums: Vec::new(),
    };

    let mut best = Vec::new();
    for ((path, file), postings) in files.iter().zip(postings.chunks(query.terms.len())) {
        if postings
            .iter()
            .any(|(own, in_path)| *in_path || !own.is_empty())
        {
            let score = scorer
                .score(file, postings)
                .map(|(_, score)| score)
                .fold(0.0, f64::max);
            best.push((score, path, file, postings));
        }
    }
    best.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut hits = Vec::new();
    for (_, path, file, postings) in best.into_iter().take(limit) {
        hits.extend(scorer.score(file, postings).map(|(passage, score)| Hit {
            path,
            passage,
            score,
        }));
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
}

struct Scorer<'a> {
    query: &'a Query,
    rarities: Vec<f64>,
    mean_length: f64,
    /// For each passage of the file at hand: its score, and how many of the query's words make that
    /// up.
    sums: Vec<(f64, f64)>,
}

impl Scorer<'_> {
    /// `postings` has, for each term, the file's own and whether the term is in its path.
    fn score<'f>(
        &mut self,
        file: &'f Passages,
        postings: &[(&[Posting], bool)],
    ) -> impl Iterator<Item = (&'f Passage, f64)> {
        self.sums.clear();
        self.sums.resize(file.passages.len(), (0.0, 0.0));
        let (mut of_path, mut words) = ((0.0, 0.0), 0.0);
        for ((&(own, in_path), rarity), term) in
            postings.iter().zip(&self.rarities).zip(&self.query.terms)
        {
            let is_word = f64::from(u8::from(!term.is_compound));
            words += is_word;
            if in_path {
                of_path = (of_path.0 + rarity * PATH_WEIGHT, of_path.1 + is_word);
            }
            for posting in own {
                let length =
                    f64::from(file.passages[posting.passage as usize].length) / self.mean_length;
                let sum = &mut self.sums[posting.passage as usize];
                sum.0 += rarity * bm25::saturated(posting.weight.into(), length);
                sum.1 += if in_path { 0.0 } else { is_word };
            }
        }
        let all = file.passages.iter().zip(&self.sums).enumerate();
        all.filter(move |(at, (_, sum))| sum.0 > 0.0 || *at == 0 && of_path.0 > 0.0)
            .map(move |(_, (passage, (score, found)))| {
                let coverage = 0.5 + (found + of_path.1) / f64::max(words, 1.0) / 2.0;
                (
                    passage,
                    (score + of_path.0)
                        * coverage
                        * if passage.is_test { TEST_WEIGHT } else { 1.0 },
                )
            })
    }
}
