//! Prints finished lines as any program does, and redraws only a few rows below them. The
//! terminal's own scrollback, search and selection therefore keep working.

use std::io::{self, Write};

use crossterm::cursor::{Hide, MoveRight, MoveTo, MoveToColumn, MoveUp, Show};
use crossterm::queue;
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};

use super::{Line, Size};

/// The rows that are redrawn. None is wider than the screen.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<Line>,
    /// `None` hides the cursor.
    pub cursor: Option<Position>,
}

/// A place in a [`Frame`], counted from 0.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Position {
    pub row: usize,
    pub column: usize,
}

impl Frame {
    /// Returns the frame with these rows above its own.
    #[must_use]
    pub fn below(mut self, mut rows: Vec<Line>) -> Self {
        if let Some(cursor) = &mut self.cursor {
            cursor.row += rows.len();
        }
        rows.append(&mut self.rows);
        Self { rows, ..self }
    }

    /// Removes rows from the top until at most `height` are left.
    fn keep_last(&mut self, height: usize) {
        let excess = self.rows.len().saturating_sub(height);
        self.rows.drain(..excess);
        self.cursor = self.cursor.and_then(|cursor| {
            let row = cursor.row.checked_sub(excess)?;
            Some(Position { row, ..cursor })
        });
    }
}

/// The terminal's ordinary screen, with a [`Frame`] at the end of what has been printed.
pub struct Inline {
    pub size: Size,
    shown: Frame,
    /// Whether the frame must be drawn even if it has not changed.
    is_stale: bool,
}

impl Inline {
    /// Returns a screen that has no frame yet.
    pub fn new() -> Self {
        Self {
            size: super::size(),
            shown: Frame::default(),
            is_stale: true,
        }
    }

    /// Takes the terminal's size again, after it may have changed.
    pub fn measure(&mut self) {
        self.size = super::size();
        self.is_stale = true;
    }

    /// Clears the whole screen.
    pub fn clear(&mut self) -> io::Result<()> {
        self.shown = Frame::default();
        crossterm::execute!(io::stdout(), Clear(ClearType::All), MoveTo(0, 0))
    }

    /// Adds `finished` to the scrollback, and shows `frame` below it.
    pub fn draw(&mut self, finished: &[Line], mut frame: Frame) -> io::Result<()> {
        // A row that scrolled off the top could not be redrawn.
        frame.keep_last(self.size.height - 1);
        if finished.is_empty() && frame == self.shown && !self.is_stale {
            return Ok(());
        }
        let mut out = Vec::new();
        queue!(out, BeginSynchronizedUpdate, Hide)?;
        self.erase(&mut out)?;
        for row in finished.iter().flat_map(|line| line.rows(self.size.width)) {
            write!(out, "{}\r\n", row.painted())?;
        }
        let rows: Vec<_> = frame.rows.iter().map(Line::painted).collect();
        write!(out, "{}", rows.join("\r\n"))?;
        let cursor = frame.cursor.unwrap_or_default();
        move_up(&mut out, rows.len().saturating_sub(cursor.row + 1))?;
        queue!(out, MoveToColumn(cursor.column as u16))?;
        if frame.cursor.is_some() {
            queue!(out, Show)?;
        }
        queue!(out, EndSynchronizedUpdate)?;
        self.shown = frame;
        self.is_stale = false;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&out)?;
        stdout.flush()
    }

    fn erase(&self, out: &mut Vec<u8>) -> io::Result<()> {
        // A terminal that has become narrower has wrapped the rows above the cursor.
        let cursor = self.shown.cursor.unwrap_or_default();
        let mut rows_above = cursor.column / self.size.width;
        for row in self.shown.rows.iter().take(cursor.row) {
            rows_above += row.width().div_ceil(self.size.width).max(1);
        }
        move_up(out, rows_above)?;
        // Clearing from the very top left would make tmux keep the rows in its history.
        queue!(
            out,
            MoveToColumn(0),
            Clear(ClearType::CurrentLine),
            MoveRight(1),
            Clear(ClearType::FromCursorDown),
            MoveToColumn(0)
        )
    }
}

/// Moves the cursor up. It sends nothing for 0 rows, which a terminal would take as 1.
fn move_up(out: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    if rows > 0 {
        queue!(out, MoveUp(rows as u16))?;
    }
    Ok(())
}
