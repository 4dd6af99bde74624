//! Draws on the terminal's second screen, which has no scrollback.

use std::io::{self, Write};

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{execute, queue};

use super::{Frame, Line, Position, Size};

/// The terminal's second screen, until this is dropped.
pub struct FullScreen {
    shown: Vec<Line>,
    cursor: Option<Position>,
    size: Size,
}

impl FullScreen {
    /// Switches to the second screen.
    pub fn enter() -> io::Result<Self> {
        execute!(io::stdout(), EnterAlternateScreen)?;
        Ok(Self {
            shown: Vec::new(),
            cursor: None,
            size: Size::default(),
        })
    }

    /// Shows a frame. It writes only the rows that have changed, so that a selection in others
    /// stays.
    pub fn draw(&mut self, size: Size, frame: Frame) -> io::Result<()> {
        let Frame { mut rows, cursor } = frame;
        if size != self.size {
            self.size = size;
            self.shown.clear();
        }
        rows.resize(size.height, Line::default());
        let mut out = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            if self.shown.get(index) != Some(row) {
                queue!(out, MoveTo(0, index as u16), Clear(ClearType::CurrentLine))?;
                out.extend(row.clipped(size.width).painted().bytes());
            }
        }
        self.shown = rows;
        if out.is_empty() && cursor == self.cursor {
            return Ok(());
        }
        self.cursor = cursor;
        if let Some(Position { row, column }) = cursor {
            queue!(out, MoveTo(column as u16, row as u16), Show)?;
        }
        let mut stdout = io::stdout().lock();
        queue!(stdout, BeginSynchronizedUpdate, Hide)?;
        stdout.write_all(&out)?;
        execute!(stdout, EndSynchronizedUpdate)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        _ = execute!(io::stdout(), LeaveAlternateScreen);
    }
}
