//! The table of sessions, and the heading above it.

use wstack_protocol::Spend;

use super::Overview;
use super::row::{Row, Section};
use crate::output::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::tasks;
use crate::ui::{Line, parts};

const COLUMNS: [&str; 5] = ["SESSION", "PROJECT", "STATE", "COST", "DOING"];

/// Returns the screen's first row, which sums up all sessions.
pub fn heading(overview: &Overview) -> Line {
    let count = |section| {
        let rows = overview.rows.iter();
        rows.filter(|row| row.section() == section).count()
    };
    let running = overview.rows.iter().filter(|row| row.is_running()).count();
    let waiting = count(Section::Waiting);
    let waiting_style = if waiting > 0 { YELLOW.bold() } else { DIM };
    let mut entries = vec![
        Line::of(BOLD, "wstack top"),
        Line::of(DIM, format!("{running} running")),
        Line::of(waiting_style, format!("{waiting} waiting")),
    ];
    let of_tasks = [
        (Section::Failed, RED, "failed"),
        (Section::Ready, GREEN, "ready"),
        (Section::Queued, DIM, "queued"),
    ];
    for (section, style, word) in of_tasks {
        if count(section) > 0 {
            entries.push(Line::of(style, format!("{} {word}", count(section))));
        }
    }
    let spent = overview.spent_today.cost_text();
    entries.push(Line::of(DIM, format!("{spent} today")));
    Line::listed(entries)
}

/// Returns a header and a row for each session. `selected` is an index in `sessions`.
pub fn table(sessions: &[Row], selected: Option<usize>, width: usize) -> Vec<Line> {
    let mut table = vec![COLUMNS.map(|name| Line::of(DIM, name))];
    table.extend(sessions.iter().map(cells));
    // The last column takes what the others leave.
    let widths = [0, 1, 2, 3].map(|column| {
        let widest = table.iter().map(|cells| cells[column].width()).max();
        widest.unwrap_or(0).min(width / 6)
    });

    let mut rows = Vec::new();
    for (index, [padded @ .., last]) in table.iter().enumerate() {
        let is_selected = selected.is_some_and(|selected| selected + 1 == index);
        let mut row = Line::of(CYAN.bold(), if is_selected { "❯ " } else { "  " });
        for (cell, width) in padded.iter().zip(widths) {
            let cell = cell.clipped(width);
            row = row
                .then(&cell)
                .and(PLAIN, " ".repeat(width + 2 - cell.width()));
        }
        rows.push(row.then(last).clipped(width));
    }
    if sessions.is_empty() {
        rows.push(Line::of(PLAIN, "  No sessions yet; `wstack` starts one."));
    }
    rows
}

fn cells(row: &Row) -> [Line; 5] {
    let activity = &row.activity;
    let session = &activity.session;
    let nesting = if session.parent.is_some() { "↳ " } else { "" };
    let project = session.main_checkout.as_ref().unwrap_or(&session.project);
    let jobs = match activity.background.len() {
        0 => String::new(),
        count => format!("{count} in the background · "),
    };
    [
        Line::of(DIM, nesting).and(BOLD, parts::label(session)),
        Line::of(PLAIN, tasks::project_name(project)),
        row.state(),
        Line::of(PLAIN, Spend::total(session.spend.values()).cost_text()),
        Line::of(CYAN, jobs).then(&row.doing()),
    ]
}
