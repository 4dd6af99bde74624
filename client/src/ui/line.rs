//! Styled text. Whatever is put into a line is made harmless first, and only lines reach the
//! screen.

use std::fmt::Write;
use std::iter::repeat_n;
use std::sync::LazyLock;

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::output::{self, DIM, PLAIN};

const TAB: &str = "    ";

/// One line of styled text, which may need several of the screen's rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    spans: Vec<Span>,
    /// What the rows after the first begin with.
    hang: Vec<Span>,
    /// Whether it is left for the terminal to wrap, so that a copy of it is exact.
    is_verbatim: bool,
}

#[derive(Debug, Clone, PartialEq)]
struct Span {
    style: Style,
    text: String,
}

/// A grapheme with its style. A tab is several of these.
#[derive(Clone, Copy)]
struct Cell<'a> {
    style: Style,
    text: &'a str,
}

/// Returns how many columns the text takes.
pub fn width_of(text: &str) -> usize {
    let without_tabs: usize = text.split('\t').map(UnicodeWidthStr::width).sum();
    without_tabs + TAB.len() * text.matches('\t').count()
}

impl Line {
    /// Returns a line with text of one style.
    pub fn of(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().and(style, text)
    }

    /// Returns a line for each of the text's. The first follows `first`, and the rest are indented
    /// as far.
    pub fn block(first: &Self, style: Style, text: &str) -> Vec<Self> {
        let indent = Self::of(PLAIN, " ".repeat(first.width()));
        let mut lines = Vec::new();
        for line in text.trim_end().split('\n') {
            let margin = if lines.is_empty() { first } else { &indent };
            lines.push(Self::of(style, line.trim_end()).under(margin, &indent));
        }
        lines
    }

    /// Returns the entries in one line, with a dot between each two.
    pub fn listed(entries: impl IntoIterator<Item = Self>) -> Self {
        let entries = entries.into_iter();
        let joined = entries.reduce(|line, entry| line.and(DIM, " · ").then(&entry));
        joined.unwrap_or_default()
    }

    /// Returns the line with more text at its end.
    #[must_use]
    pub fn and(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.push(style, text);
        self
    }

    /// Adds text at the end. A line break in it becomes a space.
    pub fn push(&mut self, style: Style, text: impl AsRef<str>) {
        self.push_harmless(style, &output::harmless(text.as_ref()).replace('\n', " "));
    }

    fn push_harmless(&mut self, style: Style, text: &str) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.style == style => last.text.push_str(text),
            _ => self.spans.push(Span {
                style,
                text: text.into(),
            }),
        }
    }

    /// Returns the line with another at its end.
    #[must_use]
    pub fn then(mut self, other: &Self) -> Self {
        for span in &other.spans {
            self.push_harmless(span.style, &span.text);
        }
        self
    }

    /// Puts `first` before the line, and `hang` before each further row that it needs.
    #[must_use]
    pub fn under(self, first: &Self, hang: &Self) -> Self {
        Self {
            hang: [&hang.spans[..], &self.hang].concat(),
            is_verbatim: self.is_verbatim,
            ..first.clone().then(&self)
        }
    }

    /// Leaves the line for the terminal to wrap, so that a copy of it is exact.
    #[must_use]
    pub fn verbatim(self) -> Self {
        Self {
            is_verbatim: true,
            ..self
        }
    }

    /// Returns whether the line has no text.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Returns how many columns the line takes.
    pub fn width(&self) -> usize {
        self.spans.iter().map(|span| width_of(&span.text)).sum()
    }

    /// Returns the line as one row, with `…` where it is cut.
    #[must_use]
    pub fn clipped(&self, width: usize) -> Self {
        let fits = self.width() <= width;
        let mut row = Self::default();
        let mut used = 0;
        for cell in self.cells() {
            used += cell.text.width();
            if !fits && used >= width {
                if width > 0 {
                    row.push_harmless(cell.style, "…");
                }
                break;
            }
            row.push_harmless(cell.style, cell.text);
        }
        row
    }

    /// Returns the line as rows, which break between words where they can.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        let mut hang = Self {
            spans: self.hang.clone(),
            ..Self::default()
        };
        if hang.width() >= width / 2 {
            hang = Self::default();
        }
        let cells: Vec<_> = self.cells().collect();
        let mut rest = &cells[..];
        let mut rows = Vec::new();
        let mut row = Self::default();
        loop {
            let mut used = row.width();
            let overflow = rest.iter().position(|cell| {
                used += cell.text.width();
                used > width
            });
            let (taken, after) = match overflow {
                None => rest.split_at(rest.len()),
                Some(end) => match self.last_gap(&rest[..=end], hang.width()) {
                    Some(gap) => (&rest[..gap], &rest[gap + 1..]),
                    None => rest.split_at(end.max(1)),
                },
            };
            for cell in taken {
                row.push_harmless(cell.style, cell.text);
            }
            rows.push(row);
            if after.is_empty() {
                return rows;
            }
            rest = after;
            row = hang.clone();
        }
    }

    /// Returns the space at which to break a row whose last cell overflows. A space in the margin
    /// or in the row's first third will not do.
    fn last_gap(&self, cells: &[Cell<'_>], margin: usize) -> Option<usize> {
        let gap = cells.iter().rposition(|cell| cell.text == " ")?;
        let is_usable = !self.is_verbatim && gap > margin && gap >= (cells.len() - 1) / 3;
        is_usable.then_some(gap)
    }

    /// Returns the rows to print for the scrollback.
    pub fn rows(&self, width: usize) -> Vec<Self> {
        if self.is_verbatim {
            vec![self.clone()]
        } else {
            self.wrapped(width)
        }
    }

    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.spans.iter().flat_map(|span| {
            let style = span.style;
            span.text.graphemes(true).flat_map(move |text| match text {
                "\t" => repeat_n(Cell { style, text: " " }, TAB.len()),
                _ => repeat_n(Cell { style, text }, 1),
            })
        })
    }

    /// Returns the text with escape sequences. `NO_COLOR` takes the colours, and leaves bold and
    /// the like.
    pub fn painted(&self) -> String {
        static HAS_COLOUR: LazyLock<bool> = LazyLock::new(|| {
            anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never
        });
        let mut painted = String::new();
        for span in &self.spans {
            let mut style = span.style;
            if !*HAS_COLOUR {
                style = style.fg_color(None).bg_color(None);
            }
            _ = write!(painted, "{style}{}{style:#}", span.text);
        }
        painted
    }

    /// Returns the text without its styles.
    pub fn text(&self) -> String {
        self.spans.iter().map(|span| span.text.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_never_overrun_and_lose_no_word() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces = [
            "a",
            "word",
            " ",
            " ",
            "日本",
            "e\u{301}",
            "👨‍👩‍👧",
            "\t",
            "long-unbroken-name",
        ];
        for _ in 0..crate::mutation::rounds(500) {
            let text: String = (0..random.usize(..30))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let line = Line::of(PLAIN, &text).under(&Line::default(), &Line::of(PLAIN, "  "));
            let width = random.usize(2..30);
            let rows = line.wrapped(width);
            assert!(
                rows.iter()
                    .chain([&line.clipped(width)])
                    .all(|row| row.width() <= width),
                "{text:?} in {width}"
            );
            assert_eq!(
                rows.iter()
                    .map(Line::text)
                    .collect::<String>()
                    .replace(' ', ""),
                text.replace([' ', '\t'], "")
            );
        }
    }
}
