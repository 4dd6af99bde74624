//! Reads the items of a Markdown checklist, with their names and their order.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use wstack_protocol::{Error, Result};

/// The most words, and the most characters, of a name that is made from an item's text.
const NAME_WORDS: usize = 3;
const NAME_CHARS: usize = 20;
/// The words that such a name leaves out.
const FILLERS: [&str; 12] = [
    "a", "an", "and", "at", "by", "for", "in", "of", "on", "the", "to", "with",
];
const TAB_COLUMNS: usize = 4;

/// The items of a checklist, checked or not, in the file's order.
#[derive(Debug, Default)]
pub struct Checklist {
    pub items: Vec<Item>,
    /// The lines that look like items, but that Markdown does not take for any.
    pub near_misses: Vec<usize>,
}

/// A list item with a checkbox.
#[derive(Debug, Default)]
pub struct Item {
    /// Where it begins, counted from 1.
    pub line: usize,
    pub is_checked: bool,
    /// No other item of the file has it.
    pub name: String,
    pub is_name_given: bool,
    /// Its own text and what is indented under it, without the items that are nested in it.
    pub text: String,
    /// The names in its `(after: …)`.
    pub after: Vec<String>,
    /// The index of the item that it is nested in.
    pub parent: Option<usize>,
}

/// Where an item is in the file, in bytes.
struct Span {
    /// From its bullet to its end.
    whole: Range<usize>,
    checkbox: Range<usize>,
    /// Where its first paragraph ends.
    lead_end: usize,
    is_checked: bool,
    parent: Option<usize>,
}

impl Checklist {
    /// Parses a file's text. An error's message begins with the line that it is about.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;
        let outline = Outline::of(&text);

        let mut items = Vec::new();
        for (index, span) in outline.spans.iter().enumerate() {
            let mut item = Item {
                line: line_of(span.checkbox.start),
                is_checked: span.is_checked,
                parent: span.parent,
                ..Item::default()
            };
            let source = outline.own_text(index, &text);
            let lead_bytes = span.lead_end.saturating_sub(span.checkbox.end);
            item.read(&source, lead_bytes)?;
            items.push(item);
        }
        name_items(&mut items)?;
        let mut near_misses: Vec<_> = outline.near_misses.into_iter().map(line_of).collect();
        near_misses.dedup();
        Ok(Self { items, near_misses })
    }
}

/// What the Markdown parser finds in a file.
#[derive(Default)]
struct Outline {
    spans: Vec<Span>,
    near_misses: Vec<usize>,
}

/// A list item that has begun and not ended.
struct OpenItem {
    whole: Range<usize>,
    /// Its index among the spans, if it has a checkbox.
    span: Option<usize>,
}

impl Outline {
    fn of(text: &str) -> Self {
        let options = Options::ENABLE_TASKLISTS | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
        let mut outline = Self::default();
        let mut open: Vec<OpenItem> = Vec::new();
        let mut is_in_lead = false;
        let mut is_in_code = false;
        for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
            match event {
                Event::Start(Tag::Item) => open.push(OpenItem {
                    whole: range,
                    span: None,
                }),
                Event::End(TagEnd::Item) => {
                    open.pop();
                    is_in_lead = false;
                }
                Event::TaskListMarker(is_checked) => {
                    outline.add(&mut open, range, is_checked);
                    is_in_lead = true;
                }
                Event::Start(Tag::CodeBlock(_)) => {
                    is_in_code = true;
                    is_in_lead = false;
                }
                Event::End(TagEnd::CodeBlock) => is_in_code = false,
                Event::End(TagEnd::Paragraph)
                | Event::Start(Tag::List(_) | Tag::BlockQuote(_) | Tag::HtmlBlock) => {
                    is_in_lead = false;
                }
                Event::Text(_) if !is_in_code => {
                    if is_near_miss(text, range.start) {
                        outline.near_misses.push(range.start);
                    }
                    if is_in_lead && let Some(span) = outline.spans.last_mut() {
                        span.lead_end = range.end;
                    }
                }
                _ => {}
            }
        }
        outline
    }

    /// Notes that the innermost open item has a checkbox.
    fn add(&mut self, open: &mut [OpenItem], checkbox: Range<usize>, is_checked: bool) {
        let parent = open.iter().rev().find_map(|item| item.span);
        let Some(item) = open.last_mut() else {
            return;
        };
        item.span = Some(self.spans.len());
        self.spans.push(Span {
            whole: item.whole.clone(),
            lead_end: checkbox.end,
            checkbox,
            is_checked,
            parent,
        });
    }

    /// Returns the source of an item from its checkbox on, without the items nested in it.
    fn own_text(&self, index: usize, text: &str) -> String {
        let span = &self.spans[index];
        let mut own = String::new();
        let mut from = span.checkbox.end;
        let later = self.spans[index + 1..].iter();
        for inner in later.take_while(|inner| inner.whole.start < span.whole.end) {
            if inner.parent == Some(index) {
                own += text[from..inner.whole.start.max(from)].trim_end_matches([' ', '\t']);
                // The parser counts the blank lines and the indentation after an item to it.
                let end = text[..inner.whole.end].trim_end().len();
                from = text[end..].find('\n').map_or(text.len(), |at| end + at + 1);
            }
        }
        own + &text[from..span.whole.end.max(from)]
    }
}

/// Returns whether plain text at this offset is an attempt at a checkbox, such as `- []` or
/// `-[ ]`.
fn is_near_miss(text: &str, offset: usize) -> bool {
    let boxes = ["[]", "[ ]", "[  ]", "[\u{a0}]"];
    if !boxes.iter().any(|shape| text[offset..].starts_with(shape)) {
        return false;
    }
    let is_bullet = |letter: char| !letter.is_alphabetic() && letter != '\n';
    let before = text[..offset].trim_end_matches(is_bullet);
    before.is_empty() || before.ends_with('\n')
}

impl Item {
    /// Takes the text and the marks from the item's source. Marks count at the end of each line of
    /// its first paragraph, which has `lead_bytes`.
    fn read(&mut self, source: &str, lead_bytes: usize) -> Result<()> {
        let mut lines = Vec::new();
        let mut offset = 0;
        for line in source.split('\n') {
            if offset <= lead_bytes {
                lines.push(self.take_marks(line)?);
            } else {
                lines.push(line);
            }
            offset += line.len() + 1;
        }
        let mut text = lines.first().copied().unwrap_or_default().trim().to_owned();
        for line in dedented(lines.get(1..).unwrap_or_default()) {
            text.push('\n');
            text += &line;
        }
        self.text = text.trim().to_owned();
        Ok(())
    }

    /// Reads each `(name: …)` and `(after: …)` at the end of a line, and returns the rest.
    fn take_marks<'a>(&mut self, line: &'a str) -> Result<&'a str> {
        let mut rest = line.trim_end();
        while let Some(mark) = Mark::at_end_of(rest) {
            let names = mark
                .value
                .split(',')
                .map(|name| name.trim().trim_matches('`'));
            let names: Vec<_> = names.map(String::from).collect();
            let is_name = mark.key == "name";
            if names.iter().any(String::is_empty) || (is_name && names.len() > 1) {
                let message = format!(
                    "line {}: `({}:{})` cannot be read",
                    self.line, mark.key, mark.value
                );
                return Err(Error::invalid(message)
                    .hint("write `(name: parser)`, or `(after: lexer, parser)`"));
            }
            if is_name {
                self.name = names.concat();
                self.is_name_given = true;
            } else {
                self.after.splice(..0, names);
            }
            rest = mark.before.trim_end();
        }
        Ok(rest)
    }
}

/// A `(name: …)` or an `(after: …)`.
struct Mark<'a> {
    before: &'a str,
    key: String,
    value: &'a str,
}

impl<'a> Mark<'a> {
    fn at_end_of(line: &'a str) -> Option<Self> {
        let line = line.strip_suffix('.').unwrap_or(line);
        let (before, inside) = line.strip_suffix(')')?.rsplit_once('(')?;
        let (key, value) = inside.split_once(':')?;
        let key = key.trim().to_lowercase();
        // In `greet(name: String)` the brackets belong to the text.
        let stands_alone = before.is_empty() || before.ends_with(char::is_whitespace);
        let is_mark = stands_alone && (key == "name" || key == "after");
        is_mark.then_some(Self { before, key, value })
    }
}

/// Returns the lines without the indentation that they all have.
fn dedented(lines: &[&str]) -> Vec<String> {
    let indents = lines.iter().filter(|line| !line.trim().is_empty());
    let indents = indents.map(|line| indentation(line).last().unwrap_or(0));
    let shared = indents.min().unwrap_or(0);
    let dedent = |line: &&str| {
        let mut columns = 0;
        let mut removed = 0;
        for reached in indentation(line) {
            if columns >= shared {
                break;
            }
            columns = reached;
            removed += 1;
        }
        let padding = " ".repeat(columns.saturating_sub(shared));
        format!("{padding}{}", &line[removed..]).trim_end().into()
    };
    lines.iter().map(dedent).collect()
}

/// Returns the column that each space or tab at the start of a line leads to.
fn indentation(line: &str) -> impl Iterator<Item = usize> {
    line.bytes().scan(0, |column, byte| {
        match byte {
            b' ' => *column += 1,
            b'\t' => *column += TAB_COLUMNS - *column % TAB_COLUMNS,
            _ => return None,
        }
        Some(*column)
    })
}

/// Names the items that have no name. Checked ones count too, so checking one renames no other.
fn name_items(items: &mut [Item]) -> Result<()> {
    let mut taken = std::collections::HashMap::new();
    for item in items.iter().filter(|item| item.is_name_given) {
        if let Some(earlier) = taken.insert(item.name.clone(), item.line) {
            let message = format!(
                "line {}: the item in line {earlier} is named `{}` too",
                item.line, item.name
            );
            return Err(Error::invalid(message).hint("give each item a name of its own"));
        }
    }
    for item in items.iter_mut().filter(|item| !item.is_name_given) {
        item.name = free_name(&name_from(&item.text), |name| taken.contains_key(name));
        taken.insert(item.name.clone(), item.line);
    }
    Ok(())
}

/// Returns a name made of a text's first words, such as `fix-parser` for "Fix the parser".
pub fn name_from(text: &str) -> String {
    let first_line = text.lines().next().unwrap_or_default().to_lowercase();
    let first_line = first_line.replace(['\'', '’'], "");
    let words = first_line.split(|letter: char| !letter.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !FILLERS.contains(word));
    let mut name = String::new();
    for word in words.take(NAME_WORDS) {
        if name.is_empty() {
            name = word.chars().take(NAME_CHARS).collect();
        } else if name.chars().count() + word.chars().count() < NAME_CHARS {
            name = format!("{name}-{word}");
        } else {
            break;
        }
    }
    if name.is_empty() {
        return "task".into();
    }
    name
}

/// Returns `stem`, or if that is taken the first of `stem-2`, `stem-3` and so on that is not.
pub fn free_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = stem.to_owned();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_items_with_names_of_their_own_or_an_error() {
        let samples = [
            "- [ ] Fix é (name: a)\n  more\n\t- [x] inner (after: a, b)\n  tail\n1. [ ] Fix é\n",
            "> * [ ] quoted\n>   - [ ] 日本\n\n```\n- [ ] code\n```\n- []\n+ [ ]\n",
        ];
        crate::mutation::each_mutant(&samples, |text| {
            let items = Checklist::parse(text).unwrap_or_default().items;
            let names: std::collections::HashSet<_> = items.iter().map(|item| &item.name).collect();
            assert_eq!(names.len(), items.len(), "{text:?}");
        });
    }
}
