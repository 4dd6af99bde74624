//! The slash commands that concern the chat itself. All others are sent as prompts.

use super::choices::Choice;
use crate::commands::undo::Direction;
use crate::output::{CYAN, DIM, PLAIN};
use crate::ui::{Line, width_of};

const LISTED_SESSIONS: usize = 20;

const COMMANDS: [(&str, &str); 7] = [
    ("help", "Lists the commands and keys"),
    (
        "undo",
        "Takes back the last turn's file changes, after showing them",
    ),
    (
        "redo",
        "Puts back what the last undo took, after showing it",
    ),
    (
        "mail",
        "Reads your unread mail; with a name and words, asks that agent",
    ),
    ("new", "Starts a new session"),
    (
        "resume",
        "Lists this project's sessions, or goes to the one named",
    ),
    ("quit", "Leaves; a running turn goes on"),
];

const KEYS: [(&str, &str); 10] = [
    ("enter", "Sends; during a turn, steers it at its next step"),
    (
        "shift+enter",
        "A new line; so are alt+enter, ctrl+j, and \\ before enter",
    ),
    ("esc", "Interrupts the turn"),
    ("ctrl+d", "Leaves; a running turn goes on"),
    (
        "ctrl+c",
        "Clears the prompt, else interrupts, else twice leaves",
    ),
    ("up, down", "Earlier prompts that start with what is typed"),
    ("tab", "Completes /command and @file"),
    ("shift+tab", "Goes through ask, accept edits, auto and plan"),
    ("ctrl+o", "Prints all of the last tool result"),
    ("ctrl+l", "Clears the screen"),
];

/// A slash command that the chat carries out itself.
pub enum Command<'a> {
    Help,
    Revert(Direction),
    ReadMail,
    /// Holds the addressee's name, and then the words.
    SendMail(&'a str),
    New,
    ListSessions,
    /// Holds a session's name or id.
    Resume(&'a str),
    Quit,
}

impl<'a> Command<'a> {
    /// Returns the command that a prompt is, or `None` if the prompt is for the daemon.
    pub fn parse(prompt: &'a str) -> Option<Self> {
        let (name, rest) = prompt
            .split_once(char::is_whitespace)
            .unwrap_or((prompt, ""));
        let command = match (name, rest.trim()) {
            ("/help", "") => Self::Help,
            ("/undo", "") => Self::Revert(Direction::Undo),
            ("/redo", "") => Self::Revert(Direction::Redo),
            ("/mail", "") => Self::ReadMail,
            ("/mail", message) => Self::SendMail(message),
            ("/new" | "/clear", "") => Self::New,
            ("/resume", "") => Self::ListSessions,
            ("/resume", reference) => Self::Resume(reference),
            ("/quit" | "/exit", "") => Self::Quit,
            _ => return None,
        };
        Some(command)
    }
}

/// Returns the chat's own commands, without their slashes.
pub fn own_commands() -> Vec<Choice> {
    COMMANDS
        .map(|(name, about)| Choice::new(name, about))
        .into()
}

/// Returns what `/help` shows: these commands, and then the keys.
pub fn help(mut rows: Vec<Choice>) -> Vec<Line> {
    for command in &mut rows {
        command.text.insert(0, '/');
    }
    let command_count = rows.len();
    rows.extend(KEYS.map(|(key, about)| Choice::new(key, about)));
    let mut lines = columns(&rows);
    lines.insert(command_count, Line::default());
    lines
}

/// Returns what `/resume` shows when it is given no session.
pub fn session_list(mut sessions: Vec<Choice>) -> Vec<Line> {
    if sessions.is_empty() {
        return vec![Line::of(DIM, "No sessions yet.")];
    }
    sessions.truncate(LISTED_SESSIONS);
    let mut lines = columns(&sessions);
    lines.push(Line::of(DIM, "`/resume ID` goes to one."));
    lines
}

fn columns(rows: &[Choice]) -> Vec<Line> {
    let widest = rows.iter().map(|row| width_of(&row.text)).max();
    let width = widest.unwrap_or(0) + 2;
    let indent = Line::of(PLAIN, " ".repeat(width));
    let line = |row: &Choice| {
        let gap = " ".repeat(width - width_of(&row.text));
        let name = Line::of(CYAN, &row.text).and(PLAIN, gap);
        Line::of(PLAIN, &row.about).under(&name, &indent)
    };
    rows.iter().map(line).collect()
}
