//! The table of sessions, and the heading above it.

use wstack_protocol::methods::Activity;
use wstack_protocol::text::headline;
use wstack_protocol::{Spend, Status};

use super::Overview;
use crate::output::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::ui::{Line, parts};

const COLUMNS: [&str; 5] = ["SESSION", "PROJECT", "STATE", "COST", "DOING"];

/// Returns the screen's first row, which sums up all sessions.
pub fn heading(overview: &Overview) -> Line {
    let count = |status| {
        let sessions = overview.sessions.iter();
        sessions.filter(|row| row.session.status == status).count()
    };
    let waiting = count(Status::Waiting);
    let waiting_style = if waiting > 0 { YELLOW.bold() } else { DIM };
    Line::listed([
        Line::of(BOLD, "wstack top"),
        Line::of(DIM, format!("{} running", count(Status::Running))),
        Line::of(waiting_style, format!("{waiting} waiting")),
        Line::of(DIM, format!("{} today", overview.spent_today.cost_text())),
    ])
}

/// Returns a header and a row for each session. `selected` is an index in `sessions`.
pub fn table(sessions: &[Activity], selected: Option<usize>, width: usize) -> Vec<Line> {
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

fn cells(activity: &Activity) -> [Line; 5] {
    let session = &activity.session;
    let nesting = if session.parent.is_some() { "↳ " } else { "" };
    let project = session.main_checkout.as_ref().unwrap_or(&session.project);
    let project = project.file_name().unwrap_or(project.as_os_str());
    let status_style = match session.status {
        Status::Waiting => YELLOW.bold(),
        Status::Running => GREEN,
        Status::Idle => DIM,
        _ => RED,
    };
    let jobs = match activity.background.len() {
        0 => String::new(),
        count => format!("{count} in the background · "),
    };
    [
        Line::of(DIM, nesting).and(BOLD, parts::label(session)),
        Line::of(PLAIN, project.to_string_lossy()),
        Line::of(status_style, format!("{:?}", session.status).to_lowercase()),
        Line::of(PLAIN, Spend::total(session.spend.values()).cost_text()),
        Line::of(CYAN, jobs).then(&doing(activity)),
    ]
}

fn doing(activity: &Activity) -> Line {
    let session = &activity.session;
    if let Some(request) = activity.requests.first() {
        let subject = headline(&request.subject, 200);
        Line::of(YELLOW, format!("? {} {subject}", request.tool))
    } else if let Some(call) = activity.calls.last() {
        let time = parts::distance(call.started_at);
        Line::of(PLAIN, format!("{time} {} {}", call.name, call.subject))
    } else if session.status.is_active() {
        let time = parts::distance(session.updated_at);
        Line::of(PLAIN, format!("{time} waiting for the model"))
    } else {
        let age = output::age(session.updated_at);
        Line::of(DIM, format!("{age} · {}", session.title))
    }
}
