//! Markdown as lines, while it is still arriving.

mod render;
mod table;

use self::render::Rendered;
use super::highlight::Highlighter;
use crate::ui::Line;

/// A line may yet turn out to be a table's head, which only the line after it shows.
const UNSETTLED_LINES: usize = 2;

pub struct Reply {
    text: String,
    /// Where the block starts that is not all printed yet, and how many of its lines are.
    open_at: usize,
    printed: usize,
    code: Highlighter,
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            text: String::new(),
            open_at: 0,
            printed: 0,
            code: Highlighter::new(""),
        }
    }
}

impl Reply {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn push(&mut self, text: &str) {
        self.text += text;
    }

    /// The lines that have become final since the last call, and those that may still change.
    pub fn advance(&mut self, width: usize) -> (Vec<Line>, Vec<Line>) {
        let Rendered {
            mut lines,
            blocks,
            tables,
        } = render::render(&self.text[self.open_at..], width, &mut self.code);
        let open = blocks.iter().rev().nth(1).map_or(0, |(_, line)| *line);
        // A new row may widen a table's columns.
        let settled = lines.len().saturating_sub(UNSETTLED_LINES);
        let settled = tables
            .iter()
            .find(|line| **line >= open)
            .map_or(settled, |line| settled.min(*line));
        let settled = settled.max(self.printed).min(lines.len());
        let unsettled = lines.split_off(settled);
        lines.drain(..self.printed.min(settled));
        // The last block may still merge into the one before, as `2` does once it is `2.`.
        let (offset, line) = blocks
            .iter()
            .rev()
            .skip(1)
            .find(|(_, line)| *line <= settled)
            .copied()
            .unwrap_or_default();
        (self.open_at, self.printed) = (self.open_at + offset, settled - line);
        (lines, unsettled)
    }

    /// The rest of the lines.
    pub fn finish(&mut self, width: usize) -> Vec<Line> {
        let (settled, rest) = std::mem::take(self).advance(width);
        [settled, rest].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::mutation::{MANY, each_mutant};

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
        let (mut whole, mut random) = (Reply::default(), fastrand::Rng::with_seed(4));
        whole.push(SAMPLE);
        let expected = whole.finish(40);
        for most in (1..40).chain([1]) {
            let (mut reply, mut lines, mut rest) = (Reply::default(), Vec::new(), SAMPLE);
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.ceil_char_boundary(random.usize(1..=most)));
                reply.push(piece);
                lines.extend(reply.advance(40).0);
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
            assert!(!drawn(text).contains(|it: char| it.is_control() && !"\n\t".contains(it)))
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
