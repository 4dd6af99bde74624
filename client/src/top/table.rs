//! A row for each session.

use anstyle::Style;
use wstack_protocol::methods::Activity;
use wstack_protocol::text::headline;
use wstack_protocol::{Spend, Status};

use super::Overview;
use crate::output::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::ui::{Line, parts};

const COLUMNS: [&str; 5] = ["SESSION", "PROJECT", "STATE", "COST", "DOING"];

pub fn heading(overview: &Overview) -> Line {
    let count = |status| {
        overview
            .sessions
            .iter()
            .filter(|it| it.session.status == status)
            .count()
    };
    let waiting = count(Status::Waiting);
    Line::of(BOLD, "wstack top")
        .and(DIM, format!(" · {} running · ", count(Status::Running)))
        .and(
            if waiting > 0 { YELLOW.bold() } else { DIM },
            format!("{waiting} waiting"),
        )
        .and(
            DIM,
            format!(" · {} today", overview.spent_today.cost_text()),
        )
}

pub fn table(sessions: &[Activity], selected: Option<usize>, width: usize) -> Vec<Line> {
    let cells: Vec<_> = [COLUMNS.map(|name| Line::of(DIM, name))]
        .into_iter()
        .chain(sessions.iter().map(cells))
        .collect();
    let widest = |column: usize| {
        cells
            .iter()
            .map(|row| row[column].width())
            .max()
            .unwrap_or(0)
            .min(width / 6)
    };
    let widths = [0, 1, 2, 3].map(widest);
    let row = |(at, [first @ .., doing]): (usize, &[Line; 5])| {
        let mark = Line::of(
            CYAN.bold(),
            if selected.is_some_and(|it| it + 1 == at) {
                "❯ "
            } else {
                "  "
            },
        );
        let padded = |row: Line, (cell, width): (&Line, usize)| {
            let cell = cell.clipped(width);
            row.then(&cell)
                .and(PLAIN, " ".repeat(width + 2 - cell.width()))
        };
        first
            .iter()
            .zip(widths)
            .fold(mark, padded)
            .then(doing)
            .clipped(width)
    };
    let empty = sessions
        .is_empty()
        .then(|| Line::of(PLAIN, "  No sessions yet; `wstack` starts one."));
    cells.iter().enumerate().map(row).chain(empty).collect()
}

fn cells(activity: &Activity) -> [Line; 5] {
    let Activity {
        session,
        background,
        ..
    } = activity;
    let style = match session.status {
        Status::Waiting => YELLOW.bold(),
        Status::Running => GREEN,
        Status::Idle => DIM,
        _ => RED,
    };
    let project = session.main_checkout.as_ref().unwrap_or(&session.project);
    let jobs = match background.len() {
        0 => String::new(),
        count => format!("{count} in the background · "),
    };
    let (doing_style, doing) = doing(activity);
    [
        Line::of(DIM, if session.parent.is_some() { "↳ " } else { "" })
            .and(BOLD, parts::label(session)),
        Line::of(
            PLAIN,
            project
                .file_name()
                .unwrap_or(project.as_os_str())
                .to_string_lossy(),
        ),
        Line::of(style, format!("{:?}", session.status).to_lowercase()),
        Line::of(PLAIN, Spend::total(session.spend.values()).cost_text()),
        Line::of(CYAN, jobs).and(doing_style, doing),
    ]
}

fn doing(
    Activity {
        session,
        calls,
        requests,
        ..
    }: &Activity,
) -> (Style, String) {
    match (requests.first(), calls.last()) {
        (Some(request), _) => (
            YELLOW,
            format!("? {} {}", request.tool, headline(&request.subject, 200)),
        ),
        (None, Some(call)) => (
            PLAIN,
            format!(
                "{} {} {}",
                parts::distance(call.started_at),
                call.name,
                call.subject
            ),
        ),
        _ if session.status.is_active() => (
            PLAIN,
            format!(
                "{} waiting for the model",
                parts::distance(session.updated_at)
            ),
        ),
        _ => (
            DIM,
            format!("{} · {}", output::age(session.updated_at), session.title),
        ),
    }
}
