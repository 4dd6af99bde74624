use pulldown_cmark::Alignment;

use crate::output::{DIM, PLAIN};
use crate::ui::Line;

const GAP: &str = "  ";
const NARROWEST_COLUMN: usize = 6;

pub struct Table {
    alignments: Vec<Alignment>,
    /// Row by row, the head first.
    cells: Vec<Line>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self {
            alignments,
            cells: Vec::new(),
        }
    }

    pub fn push(&mut self, cell: Line) {
        self.cells.push(cell);
    }

    /// The widest columns give way, and their cells wrap.
    pub fn lines(self, room: usize) -> Vec<Line> {
        let count = self.alignments.len().max(1);
        let widest = |column| {
            self.cells
                .iter()
                .skip(column)
                .step_by(count)
                .map(Line::width)
                .max()
                .unwrap_or(0)
        };
        let mut widths: Vec<_> = (0..count)
            .map(|column| widest(column).min(room).max(1))
            .collect();
        for _ in room..widths.iter().sum::<usize>() + GAP.len() * (count - 1) {
            widths
                .iter_mut()
                .max()
                .filter(|it| **it > NARROWEST_COLUMN)
                .into_iter()
                .for_each(|it| *it -= 1);
        }
        let mut lines = Vec::new();
        for (at, row) in self.cells.chunks(count).enumerate() {
            let wrapped: Vec<_> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| cell.wrapped(*width))
                .collect();
            for part in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
                lines.push(
                    self.joined(
                        wrapped
                            .iter()
                            .map(|cell| cell.get(part).cloned().unwrap_or_default()),
                        &widths,
                    ),
                );
            }
            if at == 0 {
                lines.push(self.joined(
                    widths.iter().map(|width| Line::of(DIM, "─".repeat(*width))),
                    &widths,
                ));
            }
        }
        lines
    }

    fn joined(&self, cells: impl Iterator<Item = Line>, widths: &[usize]) -> Line {
        let (mut line, mut start) = (Line::default(), 0);
        for ((cell, width), alignment) in cells.zip(widths).zip(&self.alignments) {
            let spare = width.saturating_sub(cell.width());
            let before = match alignment {
                Alignment::Right => spare,
                Alignment::Center => spare / 2,
                _ => 0,
            };
            if !cell.is_empty() {
                let padding = " ".repeat((start + before).saturating_sub(line.width()));
                line = line.and(PLAIN, padding).then(&cell);
            }
            start += width + GAP.len();
        }
        line
    }
}
