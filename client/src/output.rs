//! Everything that is printed goes through here: results to stdout, the rest to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use wstack_protocol::{Error, Result};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// `text` may come from a model or a file, so it cannot move the cursor or recolour anything.
    pub fn write(self, style: Style, text: &str) {
        crate::progress::clear();
        let styled = format!("{style}{}{style:#}", harmless(text));
        match self {
            Self::Out => leave_if_unread(write_all(anstream::stdout(), &styled)),
            Self::Err => _ = write_all(anstream::stderr(), &styled),
        }
    }

    pub fn line(self, style: Style, text: impl Display) {
        self.write(style, &format!("{text}\n"));
    }
}

fn write_all(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.flush())
}

/// A closed pipe ends the command quietly, as `SIGPIPE` would.
fn leave_if_unread(written: io::Result<()>) {
    match written {
        Ok(()) => {}
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
        Err(cause) => {
            error(&Error::io("write the output", cause));
            std::process::exit(1);
        }
    }
}

pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() || reorders => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// A result that a script may take: unchanged in a pipe, harmless on a terminal.
pub fn result(text: &str) {
    let text = if text.ends_with('\n') || text.is_empty() {
        text.to_owned()
    } else {
        format!("{text}\n")
    };
    crate::progress::clear();
    match io::stdout().is_terminal() {
        true => Stream::Out.write(PLAIN, &text),
        false => leave_if_unread(write_all(io::stdout(), &text)),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    serde_json::to_string_pretty(value)
        .map(|text| result(&text))
        .map_err(Error::failed)
}

pub fn json_line(value: &impl Serialize) -> Result<()> {
    serde_json::to_string(value)
        .map(|text| result(&text))
        .map_err(Error::failed)
}

pub fn note(text: impl Display) {
    Stream::Err.line(PLAIN, text);
}

pub fn warning(text: impl Display) {
    labelled(YELLOW, "warning", text);
}

pub fn error(error: &Error) {
    labelled(RED, "error", &error.message);
    error
        .hint
        .iter()
        .for_each(|hint| labelled(CYAN, " hint", hint));
}

fn labelled(style: Style, label: &str, text: impl Display) {
    Stream::Err.write(style.bold(), &format!("{label}:"));
    Stream::Err.line(PLAIN, format!(" {text}"));
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let one_line = |cell: String| harmless(&cell).replace(['\n', '\t'], " ");
    let rows: Vec<_> = [header.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(one_line))
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or_default()
    };
    let widths: Vec<_> = (0..N).map(width).collect();
    for (index, row) in rows.iter().enumerate() {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        Stream::Out.line(
            if index == 0 { BOLD } else { PLAIN },
            cells.join("  ").trim_end(),
        );
    }
}

pub fn age(then: wstack_protocol::Timestamp) -> String {
    match wstack_protocol::Timestamp::now()
        .duration_since(then)
        .as_secs()
    {
        ..60 => "just now".into(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}
