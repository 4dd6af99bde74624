//! Finds each hunk by its lines, and copies every other byte as it is.

use std::collections::BTreeMap;

use wstack_api::{Error, Result};

use super::parse::{Hunk, Line, Sign};
use crate::text;

/// A patched text, with the numbers of lines that were added and removed.
pub struct Applied {
    pub text: String,
    pub added: usize,
    pub removed: usize,
    /// Remarks about hunks that were not where they said.
    pub remarks: String,
}

/// Applies all the hunks to a text, or says which one does not fit.
pub fn apply(original: &str, hunks: &[Hunk]) -> Result<Applied> {
    let lines: Vec<_> = original.split_inclusive('\n').map(split_ending).collect();
    let mut is_removed = vec![false; lines.len()];
    let mut insertions = BTreeMap::<usize, Vec<&Line>>::new();
    let mut drift = 0;
    let mut moved = Vec::new();
    for (hunk, number) in hunks.iter().zip(1..) {
        let start = locate(hunk, &lines, drift).map_err(|mut error| {
            error.message = format!("hunk {number} {}", error.message);
            error
        })?;
        if let Some(stated) = stated_index(hunk).filter(|stated| *stated != start) {
            drift = start as isize - stated as isize;
            moved.push(format!("; hunk {number} was at line {}", start + 1));
        }
        let mut at = start;
        let mut added = BTreeMap::<usize, Vec<&Line>>::new();
        let mut overlaps = false;
        for line in &hunk.lines {
            match line.sign {
                Sign::Added => added.entry(at).or_default().push(line),
                Sign::Removed => overlaps |= std::mem::replace(&mut is_removed[at], true),
                Sign::Same => {}
            }
            at += usize::from(line.sign != Sign::Added);
        }
        if overlaps || added.keys().any(|at| insertions.contains_key(at)) {
            return Err(Error::conflict(format!(
                "hunk {number} changes the same lines as an earlier one"
            ))
            .hint("join them into one hunk"));
        }
        insertions.extend(added);
    }

    // Models leave out `\ No newline at end of file`, and do not mean to add one by that.
    let minds_the_end = hunks
        .iter()
        .flat_map(|hunk| &hunk.lines)
        .any(|line| line.ending.is_empty());
    let ends_open = !minds_the_end && lines.last().is_some_and(|(_, ending)| ending.is_empty());
    let ending_before = |at: usize| {
        let neighbours = lines[..at.max(1).min(lines.len())]
            .iter()
            .rev()
            .map(|(_, ending)| *ending);
        neighbours.into_iter().find(|ending| !ending.is_empty())
    };
    let mut result: Vec<(&str, &str)> = Vec::with_capacity(lines.len());
    let kept = lines
        .iter()
        .zip(&is_removed)
        .map(|(line, is_removed)| (!is_removed).then_some(*line));
    for (at, kept) in kept.chain([None]).enumerate() {
        let added = insertions.get(&at).map_or(&[][..], Vec::as_slice);
        for (line, index) in added.iter().zip(1..) {
            let is_open =
                line.ending.is_empty() || ends_open && at == lines.len() && index == added.len();
            result.push((
                &line.text,
                if is_open {
                    ""
                } else {
                    ending_before(at).unwrap_or(line.ending)
                },
            ));
        }
        result.extend(kept);
    }
    let mut text = String::with_capacity(original.len());
    let usual = ending_before(lines.len()).unwrap_or("\n");
    for (&(line, ending), number) in result.iter().zip(1..) {
        let line = if number == 1 && !lines.is_empty() {
            line.trim_start_matches('\u{feff}')
        } else {
            line
        };
        text.extend([
            line,
            if ending.is_empty() && number < result.len() {
                usual
            } else {
                ending
            },
        ]);
    }
    Ok(Applied {
        text,
        added: insertions.values().map(Vec::len).sum(),
        removed: is_removed.iter().filter(|removed| **removed).count(),
        remarks: moved.into_iter().take(5).collect(),
    })
}

fn split_ending(line: &str) -> (&str, &str) {
    let body = line
        .strip_suffix('\n')
        .map_or(line, |body| body.strip_suffix('\r').unwrap_or(body));
    line.split_at(body.len())
}

fn old_lines(hunk: &Hunk) -> Vec<&str> {
    let old = hunk.lines.iter().filter(|line| line.sign != Sign::Added);
    old.map(|line| line.text.trim_start_matches('\u{feff}'))
        .collect()
}

/// Returns the index at which a hunk says that it starts. A hunk without old lines names the line
/// that it comes after.
fn stated_index(hunk: &Hunk) -> Option<usize> {
    Some(hunk.start?.saturating_sub(usize::from(
        hunk.lines.iter().any(|line| line.sign != Sign::Added),
    )))
}

fn locate(hunk: &Hunk, lines: &[(&str, &str)], drift: isize) -> Result<usize> {
    let wanted = old_lines(hunk);
    let stated = stated_index(hunk);
    if wanted.is_empty() {
        return stated
            .or(lines.is_empty().then_some(0))
            .filter(|at| *at <= lines.len())
            .ok_or_else(|| {
                Error::invalid("has no lines to find its place by")
                    .hint("add unchanged lines around it")
            });
    }
    let fits = |there: &[(&str, &str)]| {
        there
            .iter()
            .zip(&wanted)
            .all(|((line, _), expected)| line.trim_end() == expected.trim_end())
    };
    let mut found: Vec<_> = lines
        .windows(wanted.len())
        .enumerate()
        .filter(|(_, there)| fits(there))
        .map(|(at, _)| at)
        .collect();
    // Where the number and the heading point to different places, neither is believed.
    let under_heading: Vec<_> = found
        .iter()
        .copied()
        .filter(|at| is_under(&hunk.heading, *at, lines))
        .collect();
    let is_disputed = !under_heading.is_empty()
        && stated.is_some_and(|at| found.contains(&at) && !under_heading.contains(&at));
    let stated = stated.filter(|_| !is_disputed);
    if !under_heading.is_empty() && !is_disputed {
        found = under_heading;
    }
    let distance = |at: &usize| {
        stated.map_or(usize::MAX, |stated| {
            at.abs_diff(stated)
                .min(at.abs_diff(stated.saturating_add_signed(drift)))
        })
    };
    found.sort_by_key(|at| (Some(*at) != stated, distance(at)));
    match found[..] {
        [] => Err(mismatch(&wanted, lines)),
        [only] => Ok(only),
        // A wrong number may pick the place only if no other comes close.
        [best, next, ..]
            if Some(best) == stated
                || distance(&best) < distance(&next).div_ceil(3) && stated.is_some() =>
        {
            Ok(best)
        }
        _ => {
            found.sort_unstable();
            let numbers: Vec<_> = found
                .iter()
                .take(10)
                .map(|at| (at + 1).to_string())
                .collect();
            Err(Error::conflict(format!(
                "fits in {} places, at lines {}",
                found.len(),
                numbers.join(", ")
            ))
            .hint("add more unchanged lines around it, or give the right line number"))
        }
    }
}

/// Whether the heading is this line or one shortly before it, with no other definition as far left
/// between them.
fn is_under(heading: &str, at: usize, lines: &[(&str, &str)]) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut leftmost = usize::MAX;
    let before = lines[..=at]
        .iter()
        .rev()
        .take(if heading.is_empty() { 0 } else { 2000 });
    for ((line, _), distance) in before.zip(0..) {
        if line.trim_start().starts_with(heading) {
            return indent(line) < leftmost;
        }
        if distance > 0
            && line
                .trim_start()
                .starts_with(|first: char| first.is_alphabetic() || "_$".contains(first))
        {
            leftmost = leftmost.min(indent(line));
        }
    }
    false
}

/// Names the first line that differs, at the place where most of the hunk's lines agree.
fn mismatch(wanted: &[&str], lines: &[(&str, &str)]) -> Error {
    let there = |at: usize| lines.get(at).map(|(line, _)| *line);
    let agreeing = |start: usize| {
        let agrees = |(line, at): &(&&str, usize)| {
            !line.trim().is_empty() && there(*at).map(str::trim) == Some(line.trim())
        };
        wanted.iter().take(50).zip(start..).filter(agrees).count()
    };
    let best = (0..lines.len())
        .rev()
        .max_by_key(|start| agreeing(*start))
        .filter(|start| agreeing(*start) > 0);
    let differing = best.and_then(|start| {
        wanted
            .iter()
            .zip(start..)
            .find(|(line, at)| there(*at).map(str::trim_end) != Some(line.trim_end()))
    });
    let shown = |line: &str| text::shortened(line, 200);
    let problem = match differing.map(|(line, at)| (shown(line), at + 1, there(at))) {
        Some((line, number, Some(found))) => {
            format!("expects `{line}` where line {number} is `{}`", shown(found))
        }
        Some((line, _, None)) => format!("expects `{line}` after the end of the file"),
        None => format!("expects `{}`, which is not there", shown(wanted[0])),
    };
    Error::not_found(problem)
        .hint("read the file again; the patch may be stale, or already applied")
}
