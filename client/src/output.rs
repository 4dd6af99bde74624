//! Everything that is printed goes through here: results to stdout, the rest to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use wstack_protocol::{Error, Result, Timestamp};

use crate::progress;
use crate::ui::Line;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Standard output or standard error.
#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// Writes text in a style. The text is made [`harmless`], since it may come from a model or a
    /// file.
    pub fn write(self, style: Style, text: &str) {
        self.write_painted(&format!("{style}{}{style:#}", harmless(text)));
    }

    /// Does the same, and ends the line.
    pub fn line(self, style: Style, text: impl Display) {
        self.write(style, &format!("{text}\n"));
    }

    /// Writes a line that has styles of its own.
    pub fn styled(self, line: &Line) {
        self.write_painted(&format!("{}\n", line.painted()));
    }

    fn write_painted(self, painted: &str) {
        progress::clear();
        match self {
            Self::Out => exit_on_failure(write_all(anstream::stdout(), painted)),
            Self::Err => _ = write_all(anstream::stderr(), painted),
        }
    }
}

fn write_all(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// Ends the command if its output could not be written. A closed pipe ends it quietly, as `SIGPIPE`
/// would.
fn exit_on_failure(written: io::Result<()>) {
    match written {
        Ok(()) => {}
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
        Err(cause) => {
            error(&Error::io("write the output", cause));
            std::process::exit(1);
        }
    }
}

/// Returns the text with every character escaped that could move the cursor, or recolour or reorder
/// what is shown.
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

/// Prints a result that a script may take. It is unchanged in a pipe, and harmless on a terminal.
pub fn result(text: &str) {
    let mut text = text.to_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    progress::clear();
    if io::stdout().is_terminal() {
        Stream::Out.write(PLAIN, &text);
    } else {
        exact(text.as_bytes());
    }
}

/// Writes bytes to stdout as they are. That must not be a terminal.
pub fn exact(bytes: &[u8]) {
    let mut stdout = io::stdout();
    exit_on_failure(stdout.write_all(bytes).and_then(|()| stdout.flush()));
}

/// Prints a result as indented JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    result(&serde_json::to_string_pretty(value).map_err(Error::failed)?);
    Ok(())
}

/// Prints a result as one line of JSON.
pub fn json_line(value: &impl Serialize) -> Result<()> {
    result(&serde_json::to_string(value).map_err(Error::failed)?);
    Ok(())
}

/// Prints a line for the person on stderr.
pub fn note(text: impl Display) {
    Stream::Err.line(PLAIN, text);
}

/// Prints a warning on stderr.
pub fn warning(text: impl Display) {
    labelled(YELLOW, "warning", text);
}

/// Prints each of the warnings.
pub fn warnings(texts: &[String]) {
    for text in texts {
        warning(text);
    }
}

/// Prints an error and its hint on stderr.
pub fn error(error: &Error) {
    labelled(RED, "error", &error.message);
    if let Some(hint) = &error.hint {
        labelled(CYAN, " hint", hint);
    }
}

fn labelled(style: Style, label: &str, text: impl Display) {
    Stream::Err.write(style.bold(), &format!("{label}:"));
    Stream::Err.line(PLAIN, format!(" {text}"));
}

/// Prints rows in aligned columns, under a header.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let one_line = |cell: String| harmless(&cell).replace(['\n', '\t'], " ");
    let mut table = vec![header.map(String::from)];
    table.extend(rows.into_iter().map(|row| row.map(one_line)));

    let mut widths = [0; N];
    for row in &table {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    for (index, row) in table.iter().enumerate() {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += &format!("{cell:width$}  ");
        }
        let style = if index == 0 { BOLD } else { PLAIN };
        Stream::Out.line(style, line.trim_end());
    }
}

/// Returns how long ago a moment was, in one rough unit.
pub fn age(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs() {
        ..60 => "just now".into(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}
