//! What the chat and `top` both show.

use wstack_protocol::{PermissionRequest, SessionSummary, Timestamp};

use super::Line;
use crate::output::{BOLD, CYAN, GREEN, PLAIN, RED, YELLOW};

/// All that a person needs to see before answering. None of it is cut.
pub fn request(request: &PermissionRequest) -> Vec<Line> {
    let whose = request
        .agent
        .as_ref()
        .map(|agent| format!("{agent}: "))
        .unwrap_or_default();
    let mut lines = Line::block(
        &Line::of(YELLOW.bold(), "? "),
        YELLOW.bold(),
        &format!("{whose}{} {}", request.tool, request.subject),
    );
    let margin = Line::of(PLAIN, "  ");
    lines.extend(
        request
            .blocked
            .iter()
            .flat_map(|reason| Line::block(&margin, RED, reason)),
    );
    let diff = request.diff.iter().flat_map(|diff| diff.lines());
    lines.extend(diff.map(|line| diff_line(line).under(&margin, &margin).verbatim()));
    lines
}

/// Work that has not begun has no bar.
pub fn progress(doing: &str, percent: u8) -> String {
    const CELLS: usize = 20;
    let full = usize::from(percent.min(100)) * CELLS / 100;
    if percent == 0 {
        doing.into()
    } else {
        format!(
            "{doing} {}{} {percent}%",
            "█".repeat(full),
            "░".repeat(CELLS - full)
        )
    }
}

pub fn diff_line(line: &str) -> Line {
    let styles = [
        ("+++ b/", BOLD),
        ("--- a/", BOLD),
        ("--- /dev/null", BOLD),
        ("+", GREEN),
        ("-", RED),
        ("@", CYAN),
    ];
    Line::of(
        styles
            .into_iter()
            .find(|(start, _)| line.starts_with(start))
            .map_or(PLAIN, |(_, style)| style),
        line,
    )
}

/// Short, and enough to name the session in a command.
pub fn label(session: &SessionSummary) -> String {
    session
        .name
        .clone()
        .unwrap_or_else(|| session.id.chars().take(8).collect())
}

/// Its picture at this moment, and a space.
pub fn spinner() -> &'static str {
    const PICTURES: [&str; 10] = ["⠋ ", "⠙ ", "⠹ ", "⠸ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠇ ", "⠏ "];
    PICTURES[(Timestamp::now().as_millisecond() / 100) as usize % PICTURES.len()]
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        _ => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// How far a moment is from now, either way.
pub fn distance(moment: Timestamp) -> String {
    duration(
        Timestamp::now()
            .duration_since(moment)
            .as_secs()
            .unsigned_abs(),
    )
}
