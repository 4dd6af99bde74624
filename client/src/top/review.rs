//! Shows a task's diff in place of the table.

use crossterm::event::KeyCode;
use wstack_protocol::methods::TaskDiff;

use crate::output::{BOLD, DIM};
use crate::tasks::patch;
use crate::ui::{Line, Size};

/// A diff, and where it is scrolled to.
pub struct Review {
    name: String,
    lines: Vec<Line>,
    /// The lines as they wrap at `size`.
    rows: Vec<Line>,
    size: Size,
    /// The first row that is shown.
    scroll: usize,
}

impl Review {
    /// Returns the diff of the task `name`, below its counts.
    pub fn new(name: String, diff: &TaskDiff) -> Self {
        let mut lines = patch::stat(&diff.files);
        lines.push(Line::default());
        lines.extend(patch::lines(&diff.patch).into_iter().map(Line::verbatim));
        Self {
            name,
            lines,
            rows: Vec::new(),
            size: Size::default(),
            scroll: 0,
        }
    }

    /// Scrolls for a key. Returns false if the key closes the diff.
    pub fn press(&mut self, key: KeyCode) -> bool {
        let page = self.size.height.saturating_sub(2).max(1);
        self.scroll = match key {
            KeyCode::Char('q' | 'd') | KeyCode::Esc => return false,
            KeyCode::Up | KeyCode::Char('k') => self.scroll.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') | KeyCode::Enter => self.scroll + 1,
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll.saturating_sub(page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll + page,
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => self.rows.len(),
            _ => self.scroll,
        };
        true
    }

    /// Returns the whole screen.
    pub fn rows(&mut self, size: Size) -> Vec<Line> {
        if size != self.size {
            self.size = size;
            let wrapped = self.lines.iter().flat_map(|line| line.wrapped(size.width));
            self.rows = wrapped.collect();
        }
        let height = size.height - 1;
        let count = self.rows.len();
        self.scroll = self.scroll.min(count.saturating_sub(height));
        let end = count.min(self.scroll + height);
        let mut rows = self.rows[self.scroll..end].to_vec();
        rows.resize(height, Line::default());
        let keys = format!(" · row {end} of {count} · space reads on · b goes back · q closes");
        rows.push(Line::of(BOLD, &self.name).and(DIM, keys));
        rows
    }
}
