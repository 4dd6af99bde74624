//! Several lines of text, with the keys of readline.

use std::cell::Cell;
use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::output::{self, PLAIN};
use crate::ui::{Frame, Line, width_of};

#[derive(Default)]
pub struct Editor {
    text: String,
    /// A byte offset between graphemes.
    cursor: usize,
    /// What was last cut, for Ctrl-Y.
    cut: String,
    /// The columns that the text had when it was last shown.
    room: Cell<usize>,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub fn take(&mut self) -> String {
        self.cursor = 0;
        std::mem::take(&mut self.text)
    }

    /// Ctrl-Y brings it back.
    pub fn discard(&mut self) {
        self.cut(0..self.text.len());
    }

    /// Terminals send a pasted line break as a carriage return.
    pub fn paste(&mut self, text: &str) {
        self.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        self.cursor = range.start + text.len();
        self.text.replace_range(range, text);
    }

    fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    fn cut(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.text[range.clone()].into();
            self.replace(range, "");
        }
    }

    /// False for a key that means nothing here, such as Up on the first line.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        let [control, alt] =
            [KeyModifiers::CONTROL, KeyModifiers::ALT].map(|it| key.modifiers.contains(it));
        let (at, line) = (self.cursor, self.line_at(self.cursor));
        match (key.code, control, alt) {
            // Windows reports AltGr as both.
            (KeyCode::Char(typed), false, false) | (KeyCode::Char(typed), true, true) => {
                self.insert(typed.encode_utf8(&mut [0; 4]));
            }
            (KeyCode::Enter, ..) if !key.modifiers.is_empty() => self.insert("\n"),
            (KeyCode::Enter, ..) if self.before_cursor().ends_with('\\') => {
                self.replace(at - 1..at, "\n")
            }
            (KeyCode::Char('j'), true, _) => self.insert("\n"),
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, _) => {
                self.cursor = self.previous()
            }
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, _) => {
                self.cursor = self.next()
            }
            (KeyCode::Left, ..) | (KeyCode::Char('b'), ..) => {
                self.cursor = self.word_start(char::is_alphanumeric)
            }
            (KeyCode::Right, ..) | (KeyCode::Char('f'), ..) => self.cursor = self.word_end(),
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, _) => self.cursor = line.start,
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, _) => self.cursor = line.end,
            (KeyCode::Up | KeyCode::Down, ..) => {
                return self.move_to_row(key.code == KeyCode::Down);
            }
            (KeyCode::Backspace, false, false) | (KeyCode::Char('h'), true, _) => {
                self.replace(self.previous()..at, "")
            }
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, _) => {
                self.replace(at..self.next(), "")
            }
            (KeyCode::Backspace, ..) => self.cut(self.word_start(char::is_alphanumeric)..at),
            (KeyCode::Char('w'), true, _) => {
                self.cut(self.word_start(|it| !it.is_whitespace())..at)
            }
            (KeyCode::Char('d'), ..) => self.cut(at..self.word_end()),
            (KeyCode::Char('u'), true, _) => self.cut(line.start.min(self.previous())..at),
            (KeyCode::Char('k'), true, _) => self.cut(at..line.end.max(self.next())),
            (KeyCode::Char('y'), true, _) => self.insert(&self.cut.clone()),
            _ => return false,
        }
        true
    }

    fn previous(&self) -> usize {
        self.cursor
            - self
                .before_cursor()
                .graphemes(true)
                .next_back()
                .map_or(0, str::len)
    }

    fn next(&self) -> usize {
        self.cursor
            + self.text[self.cursor..]
                .graphemes(true)
                .next()
                .map_or(0, str::len)
    }

    fn word_start(&self, is_in_word: fn(char) -> bool) -> usize {
        let is_in_word = |(_, cell): &(usize, &str)| cell.starts_with(is_in_word);
        let cells = self.before_cursor().grapheme_indices(true).rev();
        cells
            .skip_while(|it| !is_in_word(it))
            .take_while(is_in_word)
            .last()
            .map_or(0, |(at, _)| at)
    }

    fn word_end(&self) -> usize {
        let is_in_word = |(_, cell): &(usize, &str)| cell.starts_with(char::is_alphanumeric);
        let mut cells = self.text[self.cursor..]
            .grapheme_indices(true)
            .skip_while(|it| !is_in_word(it));
        cells
            .find(|it| !is_in_word(it))
            .map_or(self.text.len(), |(at, _)| self.cursor + at)
    }

    fn line_at(&self, at: usize) -> Range<usize> {
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        start
            ..self.text[at..]
                .find('\n')
                .map_or(self.text.len(), |length| at + length)
    }

    /// False if there is no such row.
    fn move_to_row(&mut self, is_down: bool) -> bool {
        let (rows, at) = self.rows(2);
        let Some(row) = at
            .checked_add_signed(if is_down { 1 } else { -1 })
            .and_then(|it| rows.get(it))
        else {
            return false;
        };
        let (column, mut used) = (width_of(&shown(&self.text[rows[at].start..self.cursor])), 0);
        let mut cells = self.text[row.clone()].grapheme_indices(true);
        let last = cells
            .clone()
            .next_back()
            .filter(|_| row.end < self.text.len() || self.text[row.clone()].ends_with('\n'));
        let beyond = cells.find(|(_, cell)| {
            used += width_of(&shown(cell));
            used > column
        });
        self.cursor = beyond.or(last).map_or(row.end, |(at, _)| row.start + at);
        true
    }

    /// At least `around` rows on each side of the cursor, and which is the cursor's.
    fn rows(&self, around: usize) -> (Vec<Range<usize>>, usize) {
        // A pasted log may be megabytes, of which few can show.
        let (room, mut used) = (self.room.get().max(2), 0);
        let start = self
            .text
            .floor_char_boundary(self.cursor.saturating_sub(room * around * 8));
        let end = self
            .text
            .ceil_char_boundary(self.cursor + room * around * 8);
        let mut starts = vec![start];
        for (at, cell) in self.text[start..end]
            .grapheme_indices(true)
            .map(|(at, cell)| (start + at, cell))
        {
            // A word that fits in a row is not split.
            let word = self.text[..at]
                .ends_with(' ')
                .then(|| self.text[at..end].split(char::is_whitespace).next())
                .flatten();
            let width = width_of(&shown(cell));
            if used > 0
                && used
                    + word
                        .map(width_of)
                        .filter(|it| *it <= room)
                        .unwrap_or(0)
                        .max(width)
                    > room
            {
                starts.push(at);
                used = 0;
            }
            used += width;
            if cell.ends_with('\n') {
                starts.push(at + cell.len());
                used = 0;
            }
        }
        let ends = starts.iter().skip(1).copied().chain([end]);
        let at = starts.partition_point(|start| *start <= self.cursor) - 1;
        (
            starts
                .iter()
                .zip(ends)
                .map(|(start, end)| *start..end)
                .collect(),
            at,
        )
    }

    /// At most `height` rows around the cursor, the first after `prompt`.
    pub fn frame(&self, prompt: &Line, width: usize, height: usize) -> Frame {
        let indent = prompt.width();
        self.room.set(width.saturating_sub(indent));
        let (rows, at) = self.rows(height);
        let cursor = (
            at,
            (indent + width_of(&shown(&self.text[rows[at].start..self.cursor]))).min(width),
        );
        let first = cursor
            .0
            .saturating_sub(height / 2)
            .min(rows.len().saturating_sub(height));
        let row = |(at, range): (usize, &Range<usize>)| {
            let text = shown(&self.text[range.clone()]);
            let is_cut = at == first && at > 0 || at + 1 == first + height && at + 1 < rows.len();
            let margin = Line::of(
                output::DIM,
                format!("{:indent$}", if is_cut { "⋮" } else { "" }),
            );
            if at == 0 { prompt.clone() } else { margin }
                .and(PLAIN, text)
                .clipped(width)
        };
        let rows = rows
            .iter()
            .enumerate()
            .skip(first)
            .take(height)
            .map(row)
            .collect();
        Frame {
            rows,
            cursor: Some((cursor.0 - first, cursor.1)),
        }
    }
}

fn shown(text: &str) -> String {
    output::harmless(text).replace('\n', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_keys_put_the_cursor_off_the_text_or_the_frame() {
        use KeyCode::*;

        let mut random = fastrand::Rng::with_seed(9);
        let others = [Left, Right, Up, Down, Home, End, Enter, Backspace, Delete];
        let codes: Vec<_> = "abdefhjkuwy日\u{301}\\ \t"
            .chars()
            .map(Char)
            .chain(others)
            .collect();
        let modifiers = [
            KeyModifiers::NONE,
            KeyModifiers::NONE,
            KeyModifiers::CONTROL,
            KeyModifiers::ALT,
        ];
        for _ in 0..60 {
            let mut editor = Editor::default();
            editor.paste("é\x1b[2J 👨‍👩‍👧\r\nb");
            for _ in 0..100 {
                editor.press(KeyEvent::new(
                    codes[random.usize(..codes.len())],
                    modifiers[random.usize(..4)],
                ));
                let Frame { rows, cursor } = editor.frame(&Line::of(PLAIN, "> "), 12, 3);
                assert!(
                    rows.len() <= 3 && rows.iter().all(|row| row.width() <= 12),
                    "{:?}",
                    editor.text
                );
                assert!(
                    cursor.is_some_and(|(row, column)| row < rows.len() && column <= 12),
                    "{:?}",
                    editor.text
                );
            }
        }
    }
}
