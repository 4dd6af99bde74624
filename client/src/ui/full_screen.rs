use std::io::{self, Write};

use crossterm::cursor::{Hide, MoveTo};
use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{execute, queue};

use super::Line;

/// The terminal's second screen, until this is dropped.
pub struct FullScreen {
    shown: Vec<Line>,
    size: (usize, usize),
}

impl FullScreen {
    pub fn enter() -> io::Result<Self> {
        execute!(io::stdout(), EnterAlternateScreen).map(|()| Self {
            shown: Vec::new(),
            size: (0, 0),
        })
    }

    /// Writes only the rows that have changed, so that a selection in the others stays.
    pub fn draw(&mut self, size: (usize, usize), mut rows: Vec<Line>) -> io::Result<()> {
        if std::mem::replace(&mut self.size, size) != size {
            self.shown.clear();
        }
        rows.resize(size.1, Line::default());
        let mut out = Vec::new();
        for (at, row) in rows
            .iter()
            .enumerate()
            .filter(|(at, row)| self.shown.get(*at) != Some(row))
        {
            queue!(out, MoveTo(0, at as u16), Clear(ClearType::CurrentLine))?;
            out.extend(row.clipped(size.0).painted().bytes());
        }
        self.shown = rows;
        if out.is_empty() {
            return Ok(());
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
