//! Where the prose of a Markdown text names a plugin without linking it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

/// How far a line or a paragraph is searched around one place in it.
const MAX_AROUND_BYTES: usize = 2000;

static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    crate::catalog()
        .iter()
        .map(|it| it.name().to_owned())
        .collect()
});

/// Long enough to take in a file name, a path or an address that merely holds a plugin's name.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\S+://\S+|[-.@/\\#$!]*\w+(?:[-.:@/\\=]+\w+)*[-/]?").expect("a valid pattern")
});

pub struct Document<'a> {
    text: &'a str,
    pub references: Vec<Reference>,
    /// Where the text's own links on a plugin's name lead.
    pub links: BTreeMap<&'static str, String>,
}

pub struct Reference {
    pub name: &'static str,
    pub bytes: Range<usize>,
}

impl<'a> Document<'a> {
    pub fn read(text: &'a str, path: &str) -> Self {
        let mut document = Self {
            text,
            references: Vec::new(),
            links: BTreeMap::new(),
        };
        for prose in document.prose(path.ends_with(".mdx")) {
            for word in WORD.find_iter(&text[prose.clone()]) {
                let bytes = prose.start + word.start()..prose.start + word.end();
                let name = plugin(word.as_str()).filter(|name| means_plugin(name, text, &bytes));
                document
                    .references
                    .extend(name.map(|name| Reference { name, bytes }));
            }
        }
        document
    }

    /// Keeps the references that an edit added.
    pub fn keep_newer_than(&mut self, old: &Document<'_>) {
        let count = |all: &[Reference], name| all.iter().filter(|it| it.name == name).count();
        let names = BTreeSet::from_iter(self.references.iter().map(|it| it.name));
        let has_grown =
            |name: &&'static str| count(&self.references, *name) > count(&old.references, *name);
        let grown = BTreeSet::from_iter(names.into_iter().filter(has_grown));
        let mut known = BTreeMap::<_, usize>::new();
        old.references
            .iter()
            .for_each(|it| *known.entry((it.name, line_of(old.text, it))).or_default() += 1);
        self.references.retain(|reference| {
            let left = known.get_mut(&(reference.name, line_of(self.text, reference)));
            left.filter(|left| **left > 0)
                .map(|left| *left -= 1)
                .is_none()
                && grown.contains(reference.name)
        });
    }

    /// The runs of plain text. It notes the links that it passes.
    fn prose(&mut self, is_mdx: bool) -> Vec<Range<usize>> {
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_FOOTNOTES
            | Options::ENABLE_MATH
            | Options::ENABLE_WIKILINKS
            | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
            | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS;
        let body = self.text.trim_start_matches('\u{feff}');
        let shift = self.text.len() - body.len();
        let (mut runs, mut skipped_to) = (Vec::<Range<usize>>::new(), 0);
        for (event, bytes) in Parser::new_ext(body, options).into_offset_iter() {
            let (source, is_skipped) = (&body[bytes.clone()], bytes.start < skipped_to);
            match event {
                _ if is_skipped => {}
                Event::Start(Tag::Link { dest_url, .. }) => {
                    let label = source
                        .split(']')
                        .next()
                        .unwrap_or_default()
                        .trim_matches(['[', '`', '*']);
                    self.links
                        .extend(plugin(label).map(|name| (name, dest_url.to_string())));
                    skipped_to = bytes.end;
                }
                Event::Start(
                    Tag::Image { .. }
                    | Tag::Heading { .. }
                    | Tag::CodeBlock(_)
                    | Tag::MetadataBlock(_),
                ) => skipped_to = bytes.end,
                Event::Start(Tag::Paragraph)
                    if is_mdx
                        && ["import ", "export "]
                            .iter()
                            .any(|it| source.starts_with(it)) =>
                {
                    skipped_to = bytes.end;
                }
                Event::InlineHtml(tag) => {
                    skipped_to = bytes.end + element_length(&tag, after(body, bytes.end))
                }
                Event::Text(_) => match runs.last_mut() {
                    Some(run) if run.end == bytes.start + shift => run.end = bytes.end + shift,
                    _ => runs.push(bytes.start + shift..bytes.end + shift),
                },
                _ => {}
            }
        }
        runs
    }
}

fn plugin(word: &str) -> Option<&'static str> {
    NAMES.get(&word.to_lowercase()).map(String::as_str)
}

/// How far it is to the tag that closes this one, within its paragraph.
fn element_length(tag: &str, rest: &str) -> usize {
    let name = tag[1..]
        .split(|it: char| !it.is_alphanumeric())
        .next()
        .unwrap_or_default();
    let paragraph: usize = rest
        .split_inclusive('\n')
        .take_while(|it| !it.trim().is_empty())
        .map(str::len)
        .sum();
    let is_open = !name.is_empty() && !tag.ends_with("/>");
    rest[..paragraph]
        .find(&format!("</{name}"))
        .filter(|_| is_open)
        .unwrap_or(0)
}

fn means_plugin(name: &str, text: &str, bytes: &Range<usize>) -> bool {
    let before = line_before(text, bytes.start);
    // Braces hold an expression or a placeholder, and a link cannot stand within brackets.
    let is_enclosed = [('{', '}'), ('[', ']')]
        .iter()
        .any(|(open, close)| before.rfind(*open) > before.rfind(*close));
    let is_plugin = |word: Option<&str>| {
        word.is_some_and(|it| {
            it.trim_matches(|it: char| !it.is_alphabetic())
                .eq_ignore_ascii_case("plugin")
        })
    };
    // `cron` and `checkpoint` are everyday words too.
    let is_distinct = name.contains('-')
        || is_plugin(before.split_whitespace().next_back())
        || is_plugin(text[bytes.end..].split_whitespace().next());
    is_distinct && !is_enclosed
}

fn line_of<'a>(text: &'a str, reference: &Reference) -> &'a str {
    let at = reference.bytes.start;
    &text[at - line_before(text, at).len()..at + after(text, at).lines().next().map_or(0, str::len)]
}

fn line_before(text: &str, at: usize) -> &str {
    text[text.floor_char_boundary(at.saturating_sub(MAX_AROUND_BYTES))..at]
        .rsplit('\n')
        .next()
        .unwrap_or_default()
}

fn after(text: &str, at: usize) -> &str {
    &text[at..text.floor_char_boundary(at + MAX_AROUND_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{MANY, each_mutant, many};

    #[test]
    fn each_reference_is_a_name_in_the_text_and_none_is_newer_than_itself() {
        let sample = "\u{feff}É path-guard, [dep-guard](a), <b>lint-gate</b>\n\n| the cron plugin |\n|-|\n\n> `type-gate` {Type-Gate}\n";
        each_mutant(&[sample], |text| {
            let mut document = Document::read(text, "a.mdx");
            assert!(
                document
                    .references
                    .iter()
                    .all(|it| text[it.bytes.clone()].to_lowercase() == it.name)
            );
            document.keep_newer_than(&Document::read(text, "a.mdx"));
            assert!(document.references.is_empty());
        });
    }

    #[test]
    fn a_very_long_line_is_read() {
        assert_eq!(
            Document::read(&many(|_| "path-guard <br> ".into()), "a.md")
                .references
                .len(),
            MANY
        );
    }
}
