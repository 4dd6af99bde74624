//! Lines up two places, and judges whether one is a copy of the other.

use std::collections::HashSet;
use std::ops::Range;

use super::Limits;
use super::fingerprints::Statement;

/// The most statements in a row that either place may have to itself.
const MAX_GAP: usize = 3;
/// Lining up stops once it is this many tokens short of the threshold.
const MAX_SHORTFALL: f64 = 40.0;
/// A shorter statement, such as `return x`, matches by chance.
const TELLING_TOKENS: u8 = 4;
const TOKENS_PER_LINE: u32 = 4;

#[derive(Clone)]
pub struct Side {
    pub at: usize,
    pub within: Range<usize>,
}

pub struct Alignment {
    pub origin: Range<usize>,
    pub copy: Range<usize>,
    pub shared_tokens: u32,
    pub similarity: f64,
    /// Of code, in the shorter place.
    pub lines: u32,
    pub is_copy: bool,
}

/// Two statements that match, and the tokens that were passed over since the pair before.
#[derive(Clone, Copy)]
struct Pair {
    first: usize,
    second: usize,
    passed: u32,
}

impl Alignment {
    pub fn new(all: &[Statement], origin: Side, copy: Side, limits: Limits) -> Option<Self> {
        let is_swapped = copy.at < origin.at;
        let (first, second) = if is_swapped {
            (copy, origin)
        } else {
            (origin, copy)
        };
        let ahead = (
            first.at..first.within.end.min(second.at),
            second.at..second.within.end,
        );
        let forward = follow(all, ahead.0, ahead.1, limits.threshold);
        let floor = second.within.start.max(forward.last()?.first + 1);
        let behind = (
            (first.within.start..first.at).rev(),
            (floor..second.at).rev(),
        );
        let backward = follow(all, behind.0, behind.1, limits.threshold);
        let mut pairs = trimmed(all, &backward, &forward, limits.threshold);
        // The last statement of the block before matches by chance, and would make the range start
        // in mid-air.
        if matches!(*pairs, [first, next, ..] if all[first.first].depth > all[next.first].depth) {
            pairs.remove(0);
        }

        let (start, end) = (pairs.first()?, pairs.last()?);
        let (first, second) = (start.first..end.first + 1, start.second..end.second + 1);
        let sum = |range: &Range<usize>, of: fn(&Statement) -> u8| -> u32 {
            all[range.clone()].iter().map(|it| u32::from(of(it))).sum()
        };
        let shared_tokens: u32 = pairs.iter().map(|it| u32::from(all[it.first].tokens)).sum();
        let tokens = sum(&first, |it| it.tokens) + sum(&second, |it| it.tokens);
        let similarity = f64::from(2 * shared_tokens) / f64::from(tokens);
        let lines = sum(&first, |it| it.lines).min(sum(&second, |it| it.lines));
        let is_copy = lines >= limits.min_lines
            && similarity >= limits.threshold
            && is_telling(all, &pairs, limits.min_lines);
        let (origin, copy) = if is_swapped {
            (second, first)
        } else {
            (first, second)
        };
        Some(Self {
            origin,
            copy,
            shared_tokens,
            similarity,
            lines,
            is_copy,
        })
    }
}

/// Above zero in sum, the pairs reach the threshold.
fn gain(all: &[Statement], pair: &Pair, threshold: f64) -> f64 {
    2.0 * f64::from(all[pair.first].tokens) * (1.0 - threshold) - f64::from(pair.passed) * threshold
}

/// The pairs that follow one another in one direction.
fn follow<I>(all: &[Statement], mut first: I, mut second: I, threshold: f64) -> Vec<Pair>
where
    I: Iterator<Item = usize> + Clone,
{
    let (mut pairs, mut balance) = (Vec::new(), 0.0);
    while balance > -MAX_SHORTFALL {
        let matches = |a: usize, b: usize| {
            let (a, b) = (&all[first.clone().nth(a)?], &all[second.clone().nth(b)?]);
            (a.shape == b.shape).then_some(a.tokens)
        };
        let resumes = |&(a, b): &(usize, usize)| {
            matches(a, b).is_some_and(|it| {
                a + b == 0 || it >= TELLING_TOKENS || matches(a + 1, b + 1).is_some()
            })
        };
        let gaps = (0..=2 * MAX_GAP).flat_map(|both| (0..=both).map(move |a| (a, both - a)));
        let Some((a, b)) = gaps.filter(|(a, b)| *a.max(b) <= MAX_GAP).find(resumes) else {
            break;
        };
        let passed = first
            .by_ref()
            .take(a)
            .chain(second.by_ref().take(b))
            .map(|at| u32::from(all[at].tokens))
            .sum();
        let Some((first, second)) = first.next().zip(second.next()) else {
            break;
        };
        let pair = Pair {
            first,
            second,
            passed,
        };
        balance += gain(all, &pair, threshold);
        pairs.push(pair);
    }
    pairs
}

/// Both directions in the text's order, less the outer stretches that keep the whole below the
/// threshold.
fn trimmed(all: &[Statement], backward: &[Pair], forward: &[Pair], threshold: f64) -> Vec<Pair> {
    let total = |pairs: &[Pair]| pairs.iter().map(|it| gain(all, it, threshold)).sum::<f64>();
    let (mut sides, mut balance) = ([backward, forward], total(backward) + total(forward));
    let outer_stretch = |pairs: &[Pair]| {
        let start = pairs.iter().rposition(|it| it.passed > 0)?;
        Some((start, total(&pairs[start..])))
    };
    let mut outer = sides.map(outer_stretch);
    while balance < 0.0 {
        let cuts = (0..2).filter_map(|side| Some((side, outer[side]?)));
        let Some((side, (start, gain))) = cuts.min_by(|a, b| a.1.1.total_cmp(&b.1.1)) else {
            break;
        };
        (sides[side], balance) = (&sides[side][..start], balance - gain);
        outer[side] = outer_stretch(sides[side]);
    }
    sides[0].iter().rev().chain(sides[1]).copied().collect()
}

/// With names left open, any two lists of assignments, cases or checks match. A copy has varied
/// statements, or fewer that also agree in their words.
fn is_telling(all: &[Statement], pairs: &[Pair], min_lines: u32) -> bool {
    let (mut seen, mut tokens, mut shapes, mut verbatim) = (HashSet::new(), 0, 0, 0);
    for (first, second) in pairs.iter().map(|it| (&all[it.first], &all[it.second])) {
        verbatim += usize::from(first.wording == second.wording);
        if seen.insert(first.shape) {
            tokens += u32::from(first.tokens);
            shapes += u32::from(first.tokens > 1);
        }
    }
    let varied = (min_lines.min(8) * 3).div_ceil(4);
    let is_verbatim = verbatim * 4 >= pairs.len() * 3;
    tokens >= TOKENS_PER_LINE * min_lines.min(10)
        && (is_verbatim && shapes * 2 >= varied
            || shapes >= varied && seen.len() * 3 >= pairs.len().min(60))
}
