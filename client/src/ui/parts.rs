//! Small pieces that several terminal views show alike.

use wstack_protocol::text::headline;
use wstack_protocol::{Decision, Outcome, PermissionRequest, SessionSummary, Status, Timestamp};

use super::Line;
use crate::output::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW};

/// Returns all that a person needs to see before answering a request. None of it is cut.
pub fn request(request: &PermissionRequest) -> Vec<Line> {
    let mark = Line::of(YELLOW.bold(), "? ");
    let margin = Line::of(PLAIN, "  ");
    let mut lines = Line::block(&mark, YELLOW.bold(), &request_title(request));
    if let Some(reason) = &request.blocked {
        lines.extend(Line::block(&margin, RED, reason));
    }
    if let Some(reason) = &request.reason {
        lines.extend(Line::block(&margin, RED, &reason.message));
    }
    for line in request.diff.as_deref().unwrap_or_default().lines() {
        lines.push(diff_line(line).under(&margin, &margin).verbatim());
    }
    lines
}

/// Returns a request's tool and subject, after the name of the subagent that asks, if one does.
pub fn request_title(request: &PermissionRequest) -> String {
    let call = format!("{} {}", request.tool, request.subject);
    match &request.agent {
        Some(agent) => format!("{agent}: {call}"),
        None => call,
    }
}

/// Returns where an answer's rules hold, or `None` for an answer that keeps no rules.
pub fn reach(decision: Decision) -> Option<&'static str> {
    match decision {
        Decision::Session => Some("in this session"),
        Decision::Always => Some("in this project"),
        Decision::Everywhere => Some("in every project"),
        _ => None,
    }
}

/// Returns the answers to a request that keep its rules, each with the words that offer it.
pub fn lasting_answers(request: &PermissionRequest) -> Vec<(Decision, String)> {
    let rules = request.always.join(", ");
    let mut answers = vec![
        (
            Decision::Always,
            format!("Always allow {rules} in this project"),
        ),
        (Decision::Session, "Allow that for this session only".into()),
        (Decision::Everywhere, "Allow that in every project".into()),
    ];
    answers.retain(|(decision, _)| request.offers(*decision));
    if yes_lasts(request) {
        answers.retain(|(decision, _)| *decision != Decision::Session);
    }
    answers
}

/// Returns whether a plain yes to a request holds for the rest of the session, as it does for a
/// host.
pub fn yes_lasts(request: &PermissionRequest) -> bool {
    let reason = request.reason.as_ref();
    reason.is_some_and(|reason| reason.kind == wstack_protocol::ReasonKind::Host)
}

/// Returns what is being done, with a bar once the work has begun.
pub fn progress(doing: &str, percent: u8) -> String {
    const CELLS: usize = 20;
    if percent == 0 {
        return doing.into();
    }
    let full = usize::from(percent.min(100)) * CELLS / 100;
    let bar = "█".repeat(full) + &"░".repeat(CELLS - full);
    format!("{doing} {bar} {percent}%")
}

/// Returns a line of a unified diff in its colour.
pub fn diff_line(line: &str) -> Line {
    let file_headers = ["+++ b/", "--- a/", "--- /dev/null"];
    let style = match line.chars().next() {
        _ if file_headers.iter().any(|header| line.starts_with(header)) => BOLD,
        Some('+') => GREEN,
        Some('-') => RED,
        Some('@') => CYAN,
        _ => PLAIN,
    };
    Line::of(style, line)
}

/// Returns a session's name, or enough of its id to name it in a command.
pub fn label(session: &SessionSummary) -> String {
    match &session.name {
        Some(name) => name.clone(),
        None => session.id.chars().take(8).collect(),
    }
}

/// Returns a session's state in a word. For one at rest, that is how its last turn ended.
pub fn state(session: &SessionSummary) -> Line {
    let asks = session.ending.as_ref().is_some_and(|end| end.is_question);
    match (session.status, session.outcome) {
        (Status::Waiting, _) => Line::of(YELLOW.bold(), "waiting"),
        (Status::Running, _) => Line::of(GREEN, "running"),
        (Status::Interrupted, _) => Line::of(RED, "interrupted"),
        (Status::Failed, _) => Line::of(RED, "failed"),
        (_, Some(Outcome::Stopped)) => Line::of(RED, "stopped"),
        (_, Some(Outcome::Cancelled)) => Line::of(YELLOW, "cancelled"),
        _ if asks => Line::of(YELLOW, "question"),
        _ => Line::of(DIM, "idle"),
    }
}

/// Returns why a resting session's last turn fell short, if it did, and that turn's answer. Each
/// gets up to `max_chars`.
pub fn ending(session: &SessionSummary, max_chars: usize) -> String {
    let Some(ending) = session.ending.as_ref() else {
        return String::new();
    };
    // A crash leaves the ending of the turn before the one that it interrupted.
    let is_stale =
        session.status == Status::Interrupted && session.outcome != Some(Outcome::Interrupted);
    if session.status.is_active() || is_stale {
        return String::new();
    }
    let mut texts = Vec::new();
    if session.outcome != Some(Outcome::Cancelled) {
        texts.extend(&ending.problem);
    }
    texts.push(&ending.answer);
    texts.retain(|text| !text.is_empty());
    let texts: Vec<_> = texts.iter().map(|text| headline(text, max_chars)).collect();
    texts.join(" · ")
}

/// Returns the spinner's picture at this moment, and a space.
pub fn spinner() -> &'static str {
    const PICTURES: [&str; 10] = ["⠋ ", "⠙ ", "⠹ ", "⠸ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠇ ", "⠏ "];
    PICTURES[(Timestamp::now().as_millisecond() / 100) as usize % PICTURES.len()]
}

/// Returns a length of time in its two largest units, such as `2m 5s`.
pub fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        _ => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Returns how far a moment is from now, either way.
pub fn distance(moment: Timestamp) -> String {
    let elapsed = Timestamp::now().duration_since(moment);
    duration(elapsed.as_secs().unsigned_abs())
}
