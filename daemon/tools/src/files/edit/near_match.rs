//! Says why `old_string` did not match, so that the next try does.

use wstack_api::protocol::text::headline;
use wstack_api::{Error, ProjectPath};

const MAX_LINES_SEARCHED: usize = 50_000;
const MAX_LINES_SHOWN: usize = 30;

/// Returns the error for an `old_string` that is not in the file, with the nearest text if any.
pub fn explain(path: &ProjectPath, text: &str, old: &str) -> Error {
    let missing = format!("`old_string` is not in `{path}`");
    if old.contains("[REDACTED:") {
        return Error::not_found(missing)
            .hint("a [REDACTED:…] marker stands for a secret; match the text beside it instead");
    }
    let lines: Vec<_> = text.lines().take(MAX_LINES_SEARCHED).collect();
    let wanted: Vec<_> = old.trim_matches('\n').lines().collect();
    let Some(start) = nearest(&lines, &wanted) else {
        return Error::not_found(missing)
            .hint("read the file again, and copy the text without the line numbers");
    };
    let found = &lines[start..lines.len().min(start + wanted.len())];
    let hint = match (has_tabs(found), has_tabs(&wanted)) {
        (true, false) => "the file has tabs where `old_string` has spaces",
        (false, true) => "the file has spaces where `old_string` has tabs",
        _ => "copy it exactly, with its white space",
    };
    let shown = found
        .iter()
        .take(MAX_LINES_SHOWN)
        .zip(start + 1..)
        .map(|(line, number)| format!("\n{number}\t{}", crate::text::shortened(line, 500)));
    Error::not_found(format!(
        "{missing}. The nearest text is:{}",
        shown.collect::<String>()
    ))
    .hint(hint)
}

/// Returns the start of the run of lines that is most like `wanted`, if any is much like it.
fn nearest(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let likeness = |left: &str, right: &str| {
        strsim::sorensen_dice(&headline(left, 200), &headline(right, 200))
    };
    let (anchor, longest) = wanted
        .iter()
        .enumerate()
        .max_by_key(|(_, line)| line.trim().len())?;
    let candidates = (anchor..lines.len())
        .filter(|at| likeness(lines[*at], longest) > 0.6)
        .take(200);
    let score = |start: usize| {
        lines[start..]
            .iter()
            .zip(wanted)
            .take(MAX_LINES_SHOWN)
            .map(|(a, b)| likeness(a, b))
            .sum::<f64>()
    };
    candidates
        .map(|at| (at - anchor, score(at - anchor)))
        .min_by(|a, b| b.1.total_cmp(&a.1))
        .map(|(start, _)| start)
}

fn has_tabs(lines: &[&str]) -> bool {
    lines.iter().any(|line| line.contains('\t'))
}
