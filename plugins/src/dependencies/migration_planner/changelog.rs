//! A changelog as releases, and each of those as entries.

use std::sync::LazyLock;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use regex::Regex;
use semver::Version;

use crate::dependencies::version;

/// Every entry has a copy of its context.
const MAX_OUTER_ITEMS: usize = 16;
const MAX_PART_BYTES: usize = 1000;

pub struct Release {
    /// Its version as it is written.
    pub name: String,
    pub version: Version,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    /// On one line, with code in backticks.
    pub text: String,
    /// The heading, the label and the items that it stands under.
    pub context: String,
}

/// reStructuredText's other underlines, one of which would open a block of code.
static UNDERLINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(\S.*)\n(?:~{5,}|\^{3,}|\+{3,}|\*{5,}) *$").expect("a valid pattern")
});

/// The oldest first.
pub fn releases(text: &str, package: &str) -> Vec<Release> {
    let (text, mut reader) = (
        text.replace("\r\n", "\n").replace('\r', "\n"),
        Reader::new(package),
    );
    let text = UNDERLINE.replace_all(&text, "$1\n---");
    Parser::new_ext(&text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS)
        .for_each(|event| reader.read(event));
    reader.releases.sort_by(|a, b| a.version.cmp(&b.version));
    reader.releases
}

struct Reader {
    title: Regex,
    releases: Vec<Release>,
    /// Of the heading of the release that is being read.
    level: Option<HeadingLevel>,
    /// The headings within the release.
    sections: Vec<(HeadingLevel, String)>,
    /// A paragraph such as `**Breaking changes**`.
    label: String,
    /// The open list items. One that is `None` has not given its text yet.
    items: Vec<Option<String>>,
    words: String,
    is_in_code: bool,
}

impl Reader {
    fn new(package: &str) -> Self {
        let short = regex::escape(package.rsplit('/').next().unwrap_or(package));
        let date = r"\d{4}-\d\d-\d\d|[a-z]+ \d\d?, \d{4}";
        let leading = format!(
            r"{date}|versions?|release|changes|in|for|what's new|{}|{short}",
            regex::escape(package)
        );
        let title = format!(
            r"(?i)^[\W_]*(?:(?:{leading})[\W_]*)*v?(\d+(?:\.\d+)+(?:[-.]?[a-z]+(?:[-.]?\d+)*)*)(.*)"
        );
        Self {
            title: Regex::new(&title).expect("a valid pattern"),
            releases: Vec::new(),
            level: None,
            sections: Vec::new(),
            label: String::new(),
            items: Vec::new(),
            words: String::new(),
            is_in_code: false,
        }
    }

    fn read(&mut self, event: Event<'_>) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => self.is_in_code = true,
            Event::End(TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => self.is_in_code = false,
            Event::Text(text) if !self.is_in_code => self.words += &text,
            Event::Code(code) => self.words.extend(["`", &code, "`"]),
            Event::SoftBreak | Event::HardBreak => self.words.push(' '),
            Event::End(TagEnd::Heading(level)) => self.heading(level),
            Event::End(TagEnd::Paragraph) if self.items.is_empty() => self.paragraph(),
            Event::End(TagEnd::Paragraph) => self.words.push(' '),
            Event::Start(Tag::Item) => {
                self.item();
                self.items.push(None);
            }
            Event::End(TagEnd::Item) => {
                self.item();
                self.items.pop();
            }
            _ => {}
        }
    }

    fn take_words(&mut self) -> String {
        Vec::from_iter(std::mem::take(&mut self.words).split_whitespace()).join(" ")
    }

    fn heading(&mut self, level: HeadingLevel) {
        let words = self.take_words();
        self.label.clear();
        if self.begin_release(&words, level, |_| true) {
            return;
        }
        if self.level.is_some_and(|own| level < own) || words.to_lowercase().contains("unreleased")
        {
            self.level = None;
        }
        self.sections.retain(|(outer, _)| *outer < level);
        // A heading may be the whole announcement.
        if words.contains('`') {
            self.add(words.clone());
        }
        self.sections.push((level, words));
    }

    /// Changelogs in plain text have no headings.
    fn paragraph(&mut self) {
        let words = self.take_words();
        let is_date = |rest: &str| {
            rest.len() < 30
                && rest
                    .split(' ')
                    .filter(|it| it.contains(char::is_alphabetic))
                    .count()
                    < 2
        };
        if self.begin_release(&words, self.level.unwrap_or(HeadingLevel::H1), is_date) {
            return;
        }
        let is_short =
            words.split(' ').count() <= 4 && !words.ends_with('.') && !words.contains('`');
        if !is_short {
            self.add(words.clone());
        }
        if is_short || words.ends_with(':') {
            self.label = words;
        }
    }

    fn begin_release(
        &mut self,
        words: &str,
        level: HeadingLevel,
        may_follow: impl Fn(&str) -> bool,
    ) -> bool {
        let name = self
            .title
            .captures(words)
            .filter(|it| may_follow(&it[2]))
            .map(|it| it[1].to_owned());
        let Some((version, name)) = name.and_then(|it| Some((version::parse(&it)?, it))) else {
            return false;
        };
        self.releases.push(Release {
            name,
            version,
            entries: Vec::new(),
        });
        (self.level, self.sections, self.label) = (Some(level), Vec::new(), String::new());
        true
    }

    fn item(&mut self) {
        let words = self.take_words();
        if !words.is_empty() {
            // `* breaking:` only heads the items under it.
            if !words.ends_with(':') || words.contains([' ', '`']) {
                self.add(words.clone());
            }
            self.items
                .last_mut()
                .into_iter()
                .for_each(|it| _ = it.get_or_insert_with(|| words.clone()));
        }
    }

    fn add(&mut self, text: String) {
        let around = self
            .sections
            .iter()
            .map(|it| &it.1)
            .chain([&self.label])
            .chain(self.items.iter().take(MAX_OUTER_ITEMS).flatten());
        let context =
            Vec::from_iter(around.map(|it| &it[..it.floor_char_boundary(MAX_PART_BYTES)]))
                .join("\n");
        if let Some(release) = self.releases.last_mut().filter(|_| self.level.is_some()) {
            release.entries.push(Entry { text, context });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{DEEP, generators, mutant, nested};

    #[test]
    fn releases_are_in_order_and_each_entry_is_one_line() {
        let sample = "# pkg 2.0rc1 (2024-01-02)\n### `a` is gone\n**Breaking**\n\n- é:\n  - b `c`\n\n    d\n\nv1.10.0\n~~~~~~\nIt is all new.\n";
        // Each reading compiles a pattern, so it gets many releases.
        for mut random in generators(4) {
            let damaged = String::from_iter((0..50).map(|_| mutant(&[sample], &mut random)));
            let found = releases(&format!("{sample}\n{damaged}"), "pkg");
            assert!(found.len() >= 2 && found.is_sorted_by_key(|it| it.version.clone()));
            assert!(
                found
                    .iter()
                    .flat_map(|it| &it.entries)
                    .all(|it| !it.text.is_empty() && !it.text.contains('\n'))
            );
        }
    }

    #[test]
    fn an_entry_stays_small_under_a_long_heading_and_deep_in_a_list() {
        let found = releases(
            &format!(
                "# 1.0\n## {}\n{}",
                "é".repeat(DEEP),
                nested("- ", "inmost", "")
            ),
            "pkg",
        );
        assert!(
            matches!(&found[0].entries[..], [it] if it.text == "inmost" && it.context.len() < 2 * MAX_PART_BYTES)
        );
    }
}
