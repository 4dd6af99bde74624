//! Prints finished lines as any program does, and redraws only a few rows below them. The
//! terminal's own scrollback, search and selection therefore keep working.

use std::io::{self, Write};

use crossterm::cursor::{Hide, MoveRight, MoveTo, MoveToColumn, MoveUp, Show};
use crossterm::queue;
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};

use super::Line;

/// The rows that are redrawn. None is wider than the screen.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<Line>,
    /// Its row and column; `None` hides it.
    pub cursor: Option<(usize, usize)>,
}

pub struct Inline {
    pub width: usize,
    pub height: usize,
    shown: Frame,
    is_stale: bool,
}

impl Inline {
    pub fn new() -> Self {
        let mut screen = Self {
            width: 0,
            height: 0,
            shown: Frame::default(),
            is_stale: false,
        };
        screen.measure();
        screen
    }

    /// After a change of size.
    pub fn measure(&mut self) {
        ((self.width, self.height), self.is_stale) = (super::size(), true);
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.shown = Frame::default();
        crossterm::execute!(io::stdout(), Clear(ClearType::All), MoveTo(0, 0))
    }

    /// Adds `finished` to the scrollback, and shows `frame` below it.
    pub fn draw(&mut self, finished: &[Line], mut frame: Frame) -> io::Result<()> {
        // A row that scrolled off the top could not be redrawn.
        let excess = frame.rows.len().saturating_sub(self.height - 1);
        frame.rows.drain(..excess);
        frame.cursor = frame
            .cursor
            .and_then(|(row, column)| Some((row.checked_sub(excess)?, column)));
        if finished.is_empty() && frame == self.shown && !self.is_stale {
            return Ok(());
        }
        let mut out = Vec::new();
        queue!(out, BeginSynchronizedUpdate, Hide)?;
        self.erase(&mut out)?;
        for row in finished.iter().flat_map(|line| line.rows(self.width)) {
            write!(out, "{}\r\n", row.painted())?;
        }
        write!(
            out,
            "{}",
            frame
                .rows
                .iter()
                .map(Line::painted)
                .collect::<Vec<_>>()
                .join("\r\n")
        )?;
        let (row, column) = frame.cursor.unwrap_or_default();
        move_up(&mut out, frame.rows.len().saturating_sub(row + 1))?;
        queue!(out, MoveToColumn(column as u16))?;
        if frame.cursor.is_some() {
            queue!(out, Show)?;
        }
        queue!(out, EndSynchronizedUpdate)?;
        (self.shown, self.is_stale) = (frame, false);
        let mut stdout = io::stdout().lock();
        stdout.write_all(&out).and_then(|()| stdout.flush())
    }

    fn erase(&self, out: &mut Vec<u8>) -> io::Result<()> {
        // A terminal that has become narrower has wrapped the rows above the cursor.
        let (row, column) = self.shown.cursor.unwrap_or_default();
        let above = self
            .shown
            .rows
            .iter()
            .take(row)
            .map(|row| row.width().div_ceil(self.width).max(1));
        move_up(out, above.sum::<usize>() + column / self.width)?;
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

/// To a terminal, 0 means 1.
fn move_up(out: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    if rows == 0 {
        Ok(())
    } else {
        queue!(out, MoveUp(rows as u16))
    }
}
