//! Lays Markdown out as lines, while it is still arriving.

mod render;
mod table;

use self::render::Rendered;
use super::highlight::Highlighter;
use crate::ui::Line;

/// A line may yet turn out to be a table's head, which only the line after it shows.
const UNSETTLED_LINES: usize = 2;

/// A reply that grows at its end. Only its last blocks are parsed again as it does.
pub struct Reply {
    text: String,
    /// The byte offset of the first block that is not all printed yet.
    open_at: usize,
    /// How many lines from there on have been printed.
    printed: usize,
    highlighter: Highlighter,
}

/// Lines to show, divided by whether more text can change them.
pub struct Lines {
    /// These are final, and are returned only once.
    pub settled: Vec<Line>,
    /// These follow them, and are redrawn.
    pub unsettled: Vec<Line>,
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            text: String::new(),
            open_at: 0,
            printed: 0,
            highlighter: Highlighter::new(""),
        }
    }
}

impl Reply {
    /// Adds text at the end.
    pub fn push(&mut self, text: &str) {
        self.text += text;
    }

    /// Returns the lines that have become final since the last call, and those after them.
    pub fn advance(&mut self, width: usize) -> Lines {
        let Rendered {
            mut lines,
            blocks,
            tables,
        } = render::render(&self.text[self.open_at..], width, &mut self.highlighter);
        // The last block may still merge into the one before, as `2` does once it is `2.`.
        let certain_blocks = &blocks[..blocks.len().saturating_sub(1)];
        let first_open_line = certain_blocks.last().map_or(0, |block| block.line);

        let mut settled = lines.len().saturating_sub(UNSETTLED_LINES);
        // A new row may widen a table's columns.
        if let Some(table) = tables.into_iter().find(|line| *line >= first_open_line) {
            settled = settled.min(table);
        }
        settled = settled.max(self.printed).min(lines.len());
        let unsettled = lines.split_off(settled);
        lines.drain(..self.printed.min(settled));

        let open = certain_blocks.iter().rfind(|block| block.line <= settled);
        let open = open.copied().unwrap_or_default();
        self.open_at += open.offset;
        self.printed = settled - open.line;
        Lines {
            settled: lines,
            unsettled,
        }
    }

    /// Returns the rest of the lines, and starts over for the next reply.
    pub fn finish(&mut self, width: usize) -> Vec<Line> {
        let lines = std::mem::take(self).advance(width);
        [lines.settled, lines.unsettled].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{MANY, each_mutant};

    const SAMPLE: &str = "# Plan\n\nUse **bold**, `code` and [docs](https://a.example).\nNext line, with Vec<T>.\n\n\
        1. One\n   - inner\n   - more\n2. Two\n\n   ```sh\n   ls\n   ```\n\n3. Three\n\n> Quoted\n> text\n\n\
        | Name | 幅 |\n|---|--:|\n| a | 1 |\n| longer | 22 |\n| b | 3 |\n\n```json\n{\n\t\"a\": 1\n\n}\n```\n- [x] done\n\n---\nEnd of __init__.py, a/*.rs and b/*.rs\n\n[1]: https://b.example";

    #[test]
    fn every_kind_of_block_is_laid_out() {
        let mut reply = Reply::default();
        reply.push(SAMPLE);
        let expected = "Plan\n\nUse bold, code and docs (https://a.example).\nNext line, with Vec<T>.\n\n\
            1. One\n   • inner\n   • more\n2. Two\n   ls\n3. Three\n\n│ Quoted\n│ text\n\n\
            Name    幅\n──────  ──\na        1\nlonger  22\nb        3\n\n{\n\t\"a\": 1\n\n}\n\n• [x] done\n\n────────\n\nEnd of __init__.py, a/*.rs and b/*.rs\n\n[1]: https://b.example";
        assert_eq!(
            reply
                .finish(40)
                .iter()
                .map(Line::text)
                .collect::<Vec<_>>()
                .join("\n"),
            expected
        );
    }

    #[test]
    fn it_comes_out_the_same_however_it_is_cut_up() {
        let mut whole = Reply::default();
        let mut random = fastrand::Rng::with_seed(4);
        whole.push(SAMPLE);
        let expected = whole.finish(40);
        for most in (1..40).chain([1]) {
            let mut reply = Reply::default();
            let mut lines = Vec::new();
            let mut rest = SAMPLE;
            while !rest.is_empty() {
                let end = rest.ceil_char_boundary(random.usize(1..=most));
                reply.push(&rest[..end]);
                rest = &rest[end..];
                lines.extend(reply.advance(40).settled);
            }
            lines.extend(reply.finish(40));
            assert_eq!(
                Vec::from_iter(lines.iter().map(Line::text)),
                Vec::from_iter(expected.iter().map(Line::text))
            );
            assert_eq!(lines, expected);
        }
    }

    fn drawn(text: &str) -> String {
        let mut reply = Reply::default();
        reply.push(text);
        Vec::from_iter(reply.finish(40).iter().map(Line::text)).join("\n")
    }

    #[test]
    fn damaged_text_brings_no_control_character_to_the_terminal() {
        // Highlighting is slow in a debug build.
        let sample = SAMPLE.replace("```sh", "```").replace("```json", "```");
        each_mutant(&[&sample], |text| {
            let is_harmful = |shown: char| shown.is_control() && !"\n\t".contains(shown);
            assert!(!drawn(text).contains(is_harmful));
        });
    }

    #[test]
    fn what_is_nested_deeply_is_still_shown() {
        for (open, close) in [("> ", ""), ("- ", ""), ("![", "](a)")] {
            assert!(
                drawn(&(open.repeat(MANY) + "Z" + &close.repeat(MANY))).contains('Z'),
                "{open}"
            );
        }
    }
}
