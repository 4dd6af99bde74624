//! Edits several lines of text, with the keys of readline.

use std::cell::Cell;
use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::output::{self, DIM, PLAIN};
use crate::ui::{Frame, Line, Position, Step, width_of};

/// No row is taken to hold more bytes than this for each of its columns.
const MAX_BYTES_A_COLUMN: usize = 8;

/// A text and a cursor in it.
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

/// The part of the text that is near the cursor, divided into the screen's rows.
struct Layout {
    rows: Vec<Range<usize>>,
    cursor_row: usize,
}

impl Editor {
    /// Returns the whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the text up to the cursor.
    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// Replaces the whole text, and puts the cursor at its end.
    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    /// Removes the text and returns it.
    pub fn take(&mut self) -> String {
        self.cursor = 0;
        std::mem::take(&mut self.text)
    }

    /// Cuts the whole text, so that Ctrl-Y brings it back.
    pub fn discard(&mut self) {
        self.cut(0..self.text.len());
    }

    /// Inserts pasted text. Terminals send its line breaks as carriage returns.
    pub fn paste(&mut self, text: &str) {
        self.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    /// Replaces a range of bytes, and puts the cursor after the new text.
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

    /// Takes a key. Returns false for one that means nothing here, such as Up on the first line.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        let at = self.cursor;
        let line = self.line_at(at);
        match (key.code, control, alt) {
            // Windows reports AltGr as both.
            (KeyCode::Char(typed), false, false) | (KeyCode::Char(typed), true, true) => {
                self.insert(typed.encode_utf8(&mut [0; 4]));
            }
            (KeyCode::Enter, ..) if !key.modifiers.is_empty() => self.insert("\n"),
            (KeyCode::Enter, ..) if self.before_cursor().ends_with('\\') => {
                self.replace(at - 1..at, "\n");
            }
            (KeyCode::Char('j'), true, _) => self.insert("\n"),
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, _) => {
                self.cursor = self.previous();
            }
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, _) => {
                self.cursor = self.next();
            }
            (KeyCode::Left, ..) | (KeyCode::Char('b'), ..) => {
                self.cursor = self.word_start(char::is_alphanumeric);
            }
            (KeyCode::Right, ..) | (KeyCode::Char('f'), ..) => self.cursor = self.word_end(),
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, _) => self.cursor = line.start,
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, _) => self.cursor = line.end,
            (KeyCode::Up | KeyCode::Down, ..) => return self.move_to_row(Step::of_arrow(key.code)),
            (KeyCode::Backspace, false, false) | (KeyCode::Char('h'), true, _) => {
                self.replace(self.previous()..at, "");
            }
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, _) => {
                self.replace(at..self.next(), "");
            }
            (KeyCode::Backspace, ..) => self.cut(self.word_start(char::is_alphanumeric)..at),
            (KeyCode::Char('w'), true, _) => {
                self.cut(self.word_start(|character| !character.is_whitespace())..at);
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
        let grapheme = self.before_cursor().graphemes(true).next_back();
        self.cursor - grapheme.map_or(0, str::len)
    }

    fn next(&self) -> usize {
        let grapheme = self.text[self.cursor..].graphemes(true).next();
        self.cursor + grapheme.map_or(0, str::len)
    }

    fn word_start(&self, is_in_word: fn(char) -> bool) -> usize {
        let backwards = self.before_cursor().grapheme_indices(true).rev();
        let word = backwards
            .skip_while(|(_, grapheme)| !grapheme.starts_with(is_in_word))
            .take_while(|(_, grapheme)| grapheme.starts_with(is_in_word));
        word.last().map_or(0, |(offset, _)| offset)
    }

    fn word_end(&self) -> usize {
        let is_in_word = |grapheme: &str| grapheme.starts_with(char::is_alphanumeric);
        let after_word = self.text[self.cursor..]
            .grapheme_indices(true)
            .skip_while(|(_, grapheme)| !is_in_word(grapheme))
            .find(|(_, grapheme)| !is_in_word(grapheme));
        after_word.map_or(self.text.len(), |(offset, _)| self.cursor + offset)
    }

    fn line_at(&self, at: usize) -> Range<usize> {
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        let length = self.text[at..].find('\n');
        start..length.map_or(self.text.len(), |length| at + length)
    }

    /// Moves the cursor to the same column of a neighbouring row. Returns false if there is none.
    fn move_to_row(&mut self, step: Step) -> bool {
        let layout = self.layout(2);
        let index = match step {
            Step::Back => layout.cursor_row.checked_sub(1),
            Step::Forward => Some(layout.cursor_row + 1),
        };
        let Some(row) = index.and_then(|index| layout.rows.get(index)) else {
            return false;
        };
        let column = self.cursor_column(&layout);
        let text = &self.text[row.clone()];
        // The end of any row but the text's last is already the start of the next one.
        let is_last_row = row.end == self.text.len() && !text.ends_with('\n');
        let mut target = row.end;
        let mut used = 0;
        for (offset, grapheme) in text.grapheme_indices(true) {
            used += width_of(&shown(grapheme));
            let ends_row = offset + grapheme.len() == text.len();
            if used > column || (ends_row && !is_last_row) {
                target = row.start + offset;
                break;
            }
        }
        self.cursor = target;
        true
    }

    fn cursor_column(&self, layout: &Layout) -> usize {
        let row_start = layout.rows[layout.cursor_row].start;
        width_of(&shown(&self.text[row_start..self.cursor]))
    }

    /// Lays out at least `around` rows on each side of the cursor. A pasted log may be megabytes,
    /// of which few can show.
    fn layout(&self, around: usize) -> Layout {
        let room = self.room.get().max(2);
        let reach = room * around * MAX_BYTES_A_COLUMN;
        let start = self
            .text
            .floor_char_boundary(self.cursor.saturating_sub(reach));
        let end = self.text.ceil_char_boundary(self.cursor + reach);

        let mut rows = Vec::new();
        let mut row_start = start;
        let mut used = 0;
        for (offset, grapheme) in self.text[start..end].grapheme_indices(true) {
            let at = start + offset;
            let width = width_of(&shown(grapheme));
            let mut needed = width;
            // A word that fits in a row is not split.
            if self.text[..at].ends_with(' ') {
                let word = self.text[at..end].split(char::is_whitespace).next();
                let word_width = word.map_or(0, width_of);
                if word_width <= room {
                    needed = needed.max(word_width);
                }
            }
            if used > 0 && used + needed > room {
                rows.push(row_start..at);
                row_start = at;
                used = 0;
            }
            used += width;
            if grapheme.ends_with('\n') {
                rows.push(row_start..at + grapheme.len());
                row_start = at + grapheme.len();
                used = 0;
            }
        }
        rows.push(row_start..end);
        let cursor_row = rows.partition_point(|row| row.start <= self.cursor) - 1;
        Layout { rows, cursor_row }
    }

    /// Returns at most `height` rows around the cursor. The text's first row follows `prompt`.
    pub fn frame(&self, prompt: &Line, width: usize, height: usize) -> Frame {
        let indent = prompt.width();
        self.room.set(width.saturating_sub(indent));
        let layout = self.layout(height);
        let count = layout.rows.len();
        let centred = layout.cursor_row.saturating_sub(height / 2);
        let first = centred.min(count.saturating_sub(height));
        let end = count.min(first + height);

        let mut rows = Vec::new();
        for index in first..end {
            let borders_hidden_rows = index == first || (index + 1 == end && end < count);
            let margin = match index {
                0 => prompt.clone(),
                _ if borders_hidden_rows => Line::of(DIM, format!("{:indent$}", "⋮")),
                _ => Line::of(DIM, " ".repeat(indent)),
            };
            let text = shown(&self.text[layout.rows[index].clone()]);
            rows.push(margin.and(PLAIN, text).clipped(width));
        }
        let cursor = Position {
            row: layout.cursor_row - first,
            column: width.min(indent + self.cursor_column(&layout)),
        };
        Frame {
            rows,
            cursor: Some(cursor),
        }
    }
}

/// Returns text as the screen has it.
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
                    cursor.is_some_and(|cursor| cursor.row < rows.len() && cursor.column <= 12),
                    "{:?}",
                    editor.text
                );
            }
        }
    }
}
