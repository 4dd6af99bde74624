//! Styled text. Whatever is put into a line is made harmless first, and only lines reach the
//! screen.

use std::fmt::Write;
use std::sync::LazyLock;

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::output::{self, PLAIN};

const TAB: &str = "    ";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    spans: Vec<(Style, String)>,
    /// What the rows after the first begin with.
    hang: Vec<(Style, String)>,
    /// Left for the terminal to wrap, so that a copy of it is exact.
    is_verbatim: bool,
}

pub fn width_of(text: &str) -> usize {
    text.split('\t').map(UnicodeWidthStr::width).sum::<usize>()
        + TAB.len() * text.matches('\t').count()
}

impl Line {
    pub fn of(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().and(style, text)
    }

    /// A line for each of the text's, after `first` or as many spaces.
    pub fn block(first: &Self, style: Style, text: &str) -> Vec<Self> {
        let rest = Self::of(PLAIN, " ".repeat(first.width()));
        let lines = text.trim_end().split('\n').enumerate();
        lines
            .map(|(at, line)| {
                Self::of(style, line.trim_end()).under(if at == 0 { first } else { &rest }, &rest)
            })
            .collect()
    }

    #[must_use]
    pub fn and(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.push(style, text);
        self
    }

    pub fn push(&mut self, style: Style, text: impl AsRef<str>) {
        self.push_harmless(style, &output::harmless(text.as_ref()).replace('\n', " "));
    }

    fn push_harmless(&mut self, style: Style, text: &str) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, earlier)) if *last == style => earlier.push_str(text),
            _ => self.spans.push((style, text.into())),
        }
    }

    #[must_use]
    pub fn then(mut self, other: &Self) -> Self {
        other
            .spans
            .iter()
            .for_each(|(style, text)| self.push_harmless(*style, text));
        self
    }

    /// Puts `first` before the line, and `hang` before each further row that it needs.
    #[must_use]
    pub fn under(self, first: &Self, hang: &Self) -> Self {
        let hang = [&hang.spans[..], &self.hang].concat();
        Self {
            hang,
            is_verbatim: self.is_verbatim,
            ..first.clone().then(&self)
        }
    }

    #[must_use]
    pub fn verbatim(self) -> Self {
        Self {
            is_verbatim: true,
            ..self
        }
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| width_of(text)).sum()
    }

    /// One row, with `…` where it is cut.
    #[must_use]
    pub fn clipped(&self, width: usize) -> Self {
        let (mut row, mut used, fits) = (Self::default(), 0, self.width() <= width);
        for (style, cell) in self.cells() {
            used += cell.width();
            if !fits && used >= width {
                row.push_harmless(style, if width > 0 { "…" } else { "" });
                break;
            }
            row.push_harmless(style, cell);
        }
        row
    }

    /// Rows that break between words where they can.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        let hang = Some(Self {
            spans: self.hang.clone(),
            ..Self::default()
        })
        .filter(|it| it.width() < width / 2);
        let (hang, cells) = (hang.unwrap_or_default(), Vec::from_iter(self.cells()));
        let (mut rows, mut rest) = (Vec::new(), &cells[..]);
        loop {
            let mut row = if rows.is_empty() {
                Self::default()
            } else {
                hang.clone()
            };
            let mut used = row.width();
            let overflow = rest.iter().position(|(_, cell)| {
                used += cell.width();
                used > width
            });
            let is_gap = |at: &usize| !self.is_verbatim && rest[*at].1 == " " && *at > hang.width();
            let gap = overflow
                .and_then(|end| (0..=end).rfind(is_gap))
                .filter(|gap| *gap >= overflow.unwrap_or(0) / 3);
            let (taken, after) =
                rest.split_at(gap.or(overflow.map(|end| end.max(1))).unwrap_or(rest.len()));
            taken
                .iter()
                .for_each(|(style, cell)| row.push_harmless(*style, cell));
            rows.push(row);
            rest = &after[usize::from(gap.is_some())..];
            if rest.is_empty() {
                return rows;
            }
        }
    }

    /// For the scrollback.
    pub fn rows(&self, width: usize) -> Vec<Self> {
        if self.is_verbatim {
            vec![self.clone()]
        } else {
            self.wrapped(width)
        }
    }

    fn cells(&self) -> impl Iterator<Item = (Style, &str)> {
        let expanded = |cell| {
            if cell == "\t" {
                vec![" "; TAB.len()]
            } else {
                vec![cell]
            }
        };
        self.spans.iter().flat_map(move |(style, text)| {
            text.graphemes(true)
                .flat_map(expanded)
                .map(|cell| (*style, cell))
        })
    }

    /// With escape sequences. `NO_COLOR` takes the colours, and leaves bold and the like.
    pub fn painted(&self) -> String {
        static HAS_COLOUR: LazyLock<bool> = LazyLock::new(|| {
            anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never
        });
        self.spans
            .iter()
            .fold(String::new(), |mut painted, (style, text)| {
                let style = if *HAS_COLOUR {
                    *style
                } else {
                    style.fg_color(None).bg_color(None)
                };
                _ = write!(painted, "{style}{text}{style:#}");
                painted
            })
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|(_, text)| text.as_str()).collect()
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
        for _ in 0..crate::chat::mutation::rounds(500) {
            let text: String = (0..random.usize(..30))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let (line, width) = (
                Line::of(PLAIN, &text).under(&Line::default(), &Line::of(PLAIN, "  ")),
                random.usize(2..30),
            );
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
