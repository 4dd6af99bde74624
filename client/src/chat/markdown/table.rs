//! Lays out a Markdown table.

use pulldown_cmark::Alignment;

use crate::output::{DIM, PLAIN};
use crate::ui::Line;

/// The columns between two cells.
const GAP: usize = 2;
const NARROWEST_COLUMN: usize = 6;

/// A table whose cells are being collected.
pub struct Table {
    alignments: Vec<Alignment>,
    /// Row by row, the head first.
    cells: Vec<Line>,
}

impl Table {
    /// Returns an empty table with a column for each alignment.
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self {
            alignments,
            cells: Vec::new(),
        }
    }

    /// Adds the next cell.
    pub fn push(&mut self, cell: Line) {
        self.cells.push(cell);
    }

    /// Returns the table's lines for a screen with `room` columns.
    pub fn lines(self, room: usize) -> Vec<Line> {
        let widths = self.column_widths(room);
        let mut lines = Vec::new();
        for (index, row) in self.cells.chunks(widths.len()).enumerate() {
            let cells = row.iter().zip(&widths);
            let wrapped: Vec<_> = cells.map(|(cell, width)| cell.wrapped(*width)).collect();
            let height = wrapped.iter().map(Vec::len).max().unwrap_or(0);
            for part in 0..height {
                let parts = wrapped
                    .iter()
                    .map(|cell| cell.get(part).cloned().unwrap_or_default());
                lines.push(self.joined(parts, &widths));
            }
            if index == 0 {
                let rules = widths.iter().map(|width| Line::of(DIM, "─".repeat(*width)));
                lines.push(self.joined(rules, &widths));
            }
        }
        lines
    }

    /// Returns each column's width. Where the table is too wide, the widest columns give way.
    fn column_widths(&self, room: usize) -> Vec<usize> {
        let count = self.alignments.len().max(1);
        let mut widths = vec![1; count];
        for (index, cell) in self.cells.iter().enumerate() {
            let width = &mut widths[index % count];
            *width = cell.width().min(room).max(*width);
        }
        let total = widths.iter().sum::<usize>() + GAP * (count - 1);
        for _ in room..total {
            match widths.iter_mut().max() {
                Some(widest) if *widest > NARROWEST_COLUMN => *widest -= 1,
                _ => break,
            }
        }
        widths
    }

    fn joined(&self, cells: impl Iterator<Item = Line>, widths: &[usize]) -> Line {
        let mut line = Line::default();
        let mut column_start = 0;
        for ((cell, width), alignment) in cells.zip(widths).zip(&self.alignments) {
            let spare = width.saturating_sub(cell.width());
            let before = match alignment {
                Alignment::Right => spare,
                Alignment::Center => spare / 2,
                _ => 0,
            };
            if !cell.is_empty() {
                let padding = " ".repeat((column_start + before).saturating_sub(line.width()));
                line = line.and(PLAIN, padding).then(&cell);
            }
            column_start += width + GAP;
        }
        line
    }
}
