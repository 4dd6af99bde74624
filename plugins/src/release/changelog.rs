//! Edits to a changelog in the Keep a Changelog format. What they do not touch keeps its bytes.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_toolchain::commits::Commit;

use super::notes::{self, Group};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Section {
    Added,
    #[default]
    Changed,
    Deprecated,
    Removed,
    Fixed,
    Security,
    Documentation,
    Maintenance,
}

impl Section {
    fn titled(title: &str) -> Option<Self> {
        let mut title = title.trim().to_lowercase();
        title.get_mut(..1)?.make_ascii_uppercase();
        serde_json::from_value(title.into()).ok()
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub section: Section,
    /// One line of Markdown.
    pub text: String,
}

impl Entry {
    pub fn of(commit: &Commit) -> Self {
        let section = match Group::of(commit) {
            Group::Features => Section::Added,
            Group::Fixes => Section::Fixed,
            Group::Security => Section::Security,
            Group::Documentation => Section::Documentation,
            Group::Build | Group::Maintenance => Section::Maintenance,
            Group::Breaking | Group::Performance | Group::Reverts | Group::Other => {
                Section::Changed
            }
        };
        let warning = if commit.message.is_breaking() {
            "**Breaking:** "
        } else {
            ""
        };
        Self {
            section,
            text: format!("{warning}{}", notes::line(commit, true)),
        }
    }
}

/// The changelog with these under Unreleased, but for those that stand there already.
pub fn with_entries(text: &str, entries: &[Entry]) -> String {
    entries.iter().fold(text.into(), |text, entry| {
        let text = Changelog::parse(&text).with_unreleased();
        Changelog::parse(&text).with_entry(entry).unwrap_or(text)
    })
}

/// What stands under Unreleased, with that heading.
pub fn unreleased(text: &str) -> Option<&str> {
    let changelog = Changelog::parse(text);
    let part = changelog.unreleased()?;
    Some(&text[changelog.blocks[part.start].bytes.start..changelog.blocks[part.end - 1].bytes.end])
}

/// Makes a release of what is unreleased, or else of `otherwise`, and leaves an empty Unreleased
/// above it.
pub fn with_release(
    text: &str,
    version: &str,
    tag: &str,
    date: &str,
    otherwise: &[Entry],
) -> String {
    let mut text = Changelog::parse(text).with_unreleased();
    let changelog = Changelog::parse(&text);
    if changelog
        .unreleased()
        .is_some_and(|it| changelog.blocks[it].iter().all(|it| it.heading.is_some()))
    {
        text = with_entries(&text, otherwise);
    }
    let changelog = Changelog::parse(&text);
    let Some(Block {
        bytes,
        heading: Some((level, _)),
        ..
    }) = changelog.unreleased().map(|it| &changelog.blocks[it.start])
    else {
        return text;
    };
    let name = if text[bytes.clone()].contains('[') {
        format!("[{version}]")
    } else {
        version.into()
    };
    let text = changelog.insert(
        bytes.end,
        &format!("\n\n{} {name} - {date}", "#".repeat(*level)),
    );
    Changelog::parse(&text)
        .with_comparison(version, tag)
        .unwrap_or(text)
}

struct Changelog<'a> {
    text: &'a str,
    blocks: Vec<Block>,
}

/// One at the top level.
struct Block {
    /// Without its last line break.
    bytes: Range<usize>,
    heading: Option<(usize, String)>,
    bullet: Option<char>,
}

impl<'a> Changelog<'a> {
    fn parse(text: &'a str) -> Self {
        let (mut blocks, mut depth) = (Vec::<Block>::new(), 0);
        for (event, bytes) in
            Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
        {
            if depth == 0 {
                let heading = match event {
                    Event::Start(Tag::Heading { level, .. }) => {
                        Some((level as usize, String::new()))
                    }
                    _ => None,
                };
                let is_list = event == Event::Start(Tag::List(None));
                let bullet = text[bytes.clone()]
                    .trim_start()
                    .chars()
                    .next()
                    .filter(|_| is_list);
                blocks.push(Block {
                    bytes: bytes.start..bytes.start,
                    heading,
                    bullet,
                });
            }
            let Some(block) = blocks.last_mut() else {
                continue;
            };
            match (&event, &mut block.heading) {
                (Event::Start(_), _) => depth += 1,
                (Event::End(_), _) => depth -= 1,
                (Event::Text(words) | Event::Code(words), Some((_, title))) => *title += words,
                _ => {}
            }
            // A list's own range takes in the blank lines and link definitions after it.
            if !matches!(
                event,
                Event::Start(Tag::List(_)) | Event::End(TagEnd::List(_) | TagEnd::Item)
            ) {
                let end = if event == Event::Start(Tag::Item) {
                    bytes.start + 1
                } else {
                    bytes.end
                };
                let end = text[..text.ceil_char_boundary(end)].trim_end().len();
                if end > block.bytes.end {
                    block.bytes.end = text[end..]
                        .find(['\r', '\n'])
                        .map_or(text.len(), |it| end + it);
                }
            }
        }
        Self { text, blocks }
    }

    fn headings(&self, among: Range<usize>) -> impl Iterator<Item = (usize, usize, &str)> {
        among.filter_map(|at| {
            self.blocks[at]
                .heading
                .as_ref()
                .map(|(level, title)| (at, *level, title.as_str()))
        })
    }

    /// The blocks from the heading up to the next release.
    fn unreleased(&self) -> Option<Range<usize>> {
        let is_it = |title: &str| {
            title
                .trim_start_matches('[')
                .to_lowercase()
                .starts_with("unreleased")
        };
        let (start, level, _) = self.headings(0..self.blocks.len()).find(|it| is_it(it.2))?;
        let ends = |(_, other, title): &(usize, usize, &str)| {
            *other <= level && Section::titled(title).is_none() || names_a_version(title)
        };
        Some(
            start
                ..self
                    .headings(start + 1..self.blocks.len())
                    .find(ends)
                    .map_or(self.blocks.len(), |it| it.0),
        )
    }

    fn with_unreleased(&self) -> String {
        if self.unreleased().is_some() {
            return self.text.into();
        }
        let all = || self.headings(0..self.blocks.len());
        match (
            all()
                .find(|it| names_a_version(it.2))
                .or_else(|| all().find(|it| it.1 == 2)),
            self.blocks.last(),
        ) {
            (Some((at, level, _)), _) => self.insert(
                self.blocks[at].bytes.start,
                &format!("{} [Unreleased]\n\n", "#".repeat(level)),
            ),
            (None, Some(last)) => self.insert(last.bytes.end, "\n\n## [Unreleased]"),
            (None, None) => self.insert(0, "# Changelog\n\n## [Unreleased]\n"),
        }
    }

    /// `None` if it is there already.
    fn with_entry(&self, Entry { section, text }: &Entry) -> Option<String> {
        let part = self.unreleased()?;
        let is_it = |line: &str| {
            line.trim()
                .get(1..)
                .is_some_and(|it| it.trim_start() == text)
        };
        if unreleased(self.text)?.lines().any(is_it) {
            return None;
        }
        let usual = self.blocks.iter().find_map(|it| it.bullet).unwrap_or('-');
        let level = self.headings(part.clone()).next()?.1;
        let sections = Vec::from_iter(self.headings(part.start + 1..part.end));
        let Some(&(own, ..)) = sections
            .iter()
            .find(|it| Section::titled(it.2) == Some(*section))
        else {
            let next = sections
                .iter()
                .find(|it| Section::titled(it.2) > Some(*section))
                .map_or(part.end, |it| it.0);
            let marks = "#".repeat(sections.first().map_or(level + 1, |it| it.1).min(6));
            return Some(self.insert(
                self.blocks[next - 1].bytes.end,
                &format!("\n\n{marks} {section:?}\n\n{usual} {text}"),
            ));
        };
        let blocks = &self.blocks[own..sections
            .iter()
            .find(|it| it.0 > own)
            .map_or(part.end, |it| it.0)];
        Some(
            match blocks
                .iter()
                .rev()
                .find_map(|it| Some((it.bytes.end, it.bullet?)))
            {
                Some((end, bullet)) => self.insert(end, &format!("\n{bullet} {text}")),
                None => self.insert(blocks.last()?.bytes.end, &format!("\n\n{usual} {text}")),
            },
        )
    }

    /// Splits the link `[Unreleased]: …/compare/v1.0.0...HEAD` at the new tag.
    fn with_comparison(&self, version: &str, tag: &str) -> Option<String> {
        let parser = Parser::new(self.text);
        let link = parser.reference_definitions().get("unreleased")?;
        let (site, previous) = link
            .dest
            .strip_suffix("...HEAD")?
            .rsplit_once("/compare/")?;
        let at =
            link.span.start + self.text[link.span.clone()].find("/compare/")? + "/compare/".len();
        let old = at..at + self.text[at..].find("...HEAD")? + "...HEAD".len();
        Some(self.splice(
            old,
            &format!("{tag}...HEAD\n[{version}]: {site}/compare/{previous}...{tag}"),
        ))
    }

    fn insert(&self, at: usize, addition: &str) -> String {
        self.splice(at..at, addition)
    }

    /// With the line ending that most lines have.
    fn splice(&self, old: Range<usize>, addition: &str) -> String {
        let is_crlf = self.text.matches("\r\n").count() * 2 > self.text.matches('\n').count();
        [
            &self.text[..old.start],
            &addition.replace('\n', if is_crlf { "\r\n" } else { "\n" }),
            &self.text[old.end..],
        ]
        .concat()
    }
}

fn names_a_version(title: &str) -> bool {
    title
        .as_bytes()
        .windows(3)
        .any(|it| it[0].is_ascii_digit() && it[1] == b'.' && it[2].is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    fn entries() -> [Entry; 1] {
        [Entry {
            section: Section::Fixed,
            text: "The news".into(),
        }]
    }

    #[test]
    fn edits_to_a_damaged_changelog_lose_none_of_it() {
        let sample = "# Log\n\n## [Unreleased]\n\n### Fixed\n\n* É\n  more\n\n## 1.0.0\n\n- b\n\n[Unreleased]: x/compare/v1...HEAD\n";
        each_mutant(&[sample], |text| {
            let added = with_entries(text, &entries());
            for edited in [
                &added,
                &with_release(text, "2.0.0", "v2", "today", &entries()),
            ] {
                let mut rest = edited.chars();
                let kept = text.split("/compare/").next().unwrap();
                assert!(
                    kept.chars().all(|it| rest.any(|other| other == it)),
                    "{edited:?}"
                );
            }
            assert!(added.matches("The news").count() <= 1);
        });
    }

    #[test]
    fn a_deep_or_very_long_line_is_passed_over() {
        for line in [nested("> ", "a", ""), nested("`a` ", "b", "")] {
            let added = with_entries(&format!("## Unreleased\n\n{line}"), &entries());
            assert!(added.ends_with(&format!("{line}\n\n### Fixed\n\n- The news")));
        }
    }
}
