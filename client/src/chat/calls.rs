//! Draws tool calls in a few lines each.

use wstack_protocol::OutputKind;
use wstack_protocol::text::{counted, headline};

use crate::output::{BOLD, CYAN, DIM, GREEN, PLAIN, RED};
use crate::transcript::{Call, Change, FinishedCall};
use crate::ui::{Line, parts};

const CHANGE_LINES: usize = 12;
const RUNNING_WIDTH: usize = 60;
const MAX_LINE_BYTES: usize = 1000;
/// A call that takes this many seconds has its time shown.
const SLOW_SECONDS: u64 = 2;

/// Returns the row for a call that is running.
pub fn running(call: &Call) -> Line {
    let mark = Line::of(CYAN, parts::spinner());
    let mut row = heading(mark, call).clipped(RUNNING_WIDTH);
    if let Some(started_at) = call.started_at {
        row.push(DIM, format!(" · {}", parts::distance(started_at)));
    }
    row
}

/// Returns the lines for a call that has its result. `was_shown` says that a request for approval
/// has already shown its change.
pub fn finished(finished: &FinishedCall, was_shown: bool, width: usize) -> Vec<Line> {
    let is_error = finished.result.is_error;
    let is_for_model = matches!(
        finished.output_kind(),
        OutputKind::Material | OutputKind::Report
    );
    let excerpt = finished.excerpt();
    let line_count = excerpt.omitted + excerpt.lines.len();

    let mut remark = String::new();
    if is_for_model && line_count > 1 {
        remark = format!(" · {line_count} lines");
    } else if finished.seconds() >= SLOW_SECONDS {
        remark = format!(" · {}", parts::duration(finished.seconds()));
    }
    let mark = if is_error {
        Line::of(RED, "✗ ")
    } else {
        Line::of(GREEN, "● ")
    };
    let heading = heading(mark, &finished.call).clipped(width.saturating_sub(remark.len()));

    let mut body = Vec::new();
    if !was_shown && !is_error {
        body = change(&finished.call);
    }
    if !is_for_model {
        if excerpt.omitted > 0 {
            let omitted = counted(excerpt.omitted, "earlier line");
            body.push(Line::of(DIM, format!("… {omitted} · ctrl+o")));
        }
        let style = if is_error { RED } else { DIM };
        for line in excerpt.lines {
            if line != "[no output]" {
                body.push(Line::of(
                    style,
                    &line[..line.floor_char_boundary(MAX_LINE_BYTES)],
                ));
            }
        }
    }

    // A refusal's reason is worth reading to its end.
    let room = if is_error {
        3 * width
    } else {
        width.saturating_sub(2)
    };
    let margin = Line::of(PLAIN, "  ");
    let mut lines = vec![heading.and(DIM, remark)];
    lines.extend(
        body.iter()
            .map(|line| line.clipped(room).under(&margin, &margin)),
    );
    lines
}

/// Returns a call's name, and its subject if it has started.
fn heading(mark: Line, call: &Call) -> Line {
    let mut heading = mark.and(BOLD, &call.name);
    if call.started_at.is_some() {
        heading.push(
            PLAIN,
            format!(" {}", headline(&call.subject, 500)).trim_end(),
        );
    }
    heading
}

/// Returns the start of what a replacement or a patch did.
fn change(call: &Call) -> Vec<Line> {
    let diff = match call.change() {
        Some(Change::Replacement { old, new }) => differing_lines(old, new),
        Some(Change::Patch(patch)) => patch.to_owned(),
        Some(Change::Contents(_)) | None => return Vec::new(),
    };
    let mut lines: Vec<_> = diff
        .lines()
        .take(CHANGE_LINES)
        .map(parts::diff_line)
        .collect();
    let omitted = diff.lines().count() - lines.len();
    if omitted > 0 {
        lines.push(Line::of(
            DIM,
            format!("… {}", counted(omitted, "more line")),
        ));
    }
    lines
}

/// Returns the old lines and then the new ones, signed, without those that both start or end with.
fn differing_lines(old: &str, new: &str) -> String {
    let mut old: Vec<_> = old.lines().collect();
    let mut new: Vec<_> = new.lines().collect();
    let same = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| old == new)
        .count();
    old.drain(..same);
    new.drain(..same);
    while !old.is_empty() && old.last() == new.last() {
        old.pop();
        new.pop();
    }
    let removed = old.iter().map(|line| format!("-{line}\n"));
    let added = new.iter().map(|line| format!("+{line}\n"));
    removed.chain(added).collect()
}
