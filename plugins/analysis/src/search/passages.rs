//! Cuts a file into functions, types and sections, and counts their words.

use super::terms::each_term;
use crate::outline::{Kind, Outline};
use crate::{Facet, Gap, Input, Source, Text, language_of, markdown};

const MAX_LINES: u32 = 80;
/// A word of a name or a heading counts as this many uses.
const TITLE_WEIGHT: u32 = 6;
const PROSE: [&str; 5] = [".md", ".mdx", ".markdown", ".rst", ".txt"];

pub struct Passages {
    pub(super) passages: Box<[Passage]>,
    pub(super) length: u32,
    /// In order.
    postings: Box<[Posting]>,
    of_path: Box<[u32]>,
}

pub struct Passage {
    /// A declaration's name or a section's headings; else empty.
    pub title: Box<str>,
    /// That of the title, if it is in the passage. Lines count from 1.
    pub line: u32,
    pub first_line: u32,
    pub last_line: u32,
    pub(super) length: u32,
    pub(super) is_test: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Posting {
    term: u32,
    pub passage: u32,
    pub weight: u32,
}

impl Passages {
    pub(super) fn postings_of(&self, term: u32) -> &[Posting] {
        // Ids are spread evenly, so a step or two from a guess reads less cold memory than halving
        // would.
        let (all, guess) = (
            &self.postings,
            ((u64::from(term) * self.postings.len() as u64) >> 32) as usize,
        );
        let (mut start, mut end, mut step) = (guess, guess, 16);
        while start > 0 && all[start - 1].term >= term {
            (end, start, step) = (start, start.saturating_sub(step), step * 2);
        }
        while end < all.len() && all[end].term < term {
            (start, end, step) = (end, all.len().min(end + step), step * 2);
        }
        let from = &all[start + all[start..end].partition_point(|it| it.term < term)..];
        &from[..from.iter().take_while(|it| it.term == term).count()]
    }

    pub(super) fn is_in_path(&self, term: u32) -> bool {
        self.of_path.contains(&term)
    }
}

pub enum Searchable {
    Code(Source),
    Other(Text),
}

impl Input for Searchable {
    fn from_text(text: Text) -> Result<Self, Gap> {
        if language_of(&text.path).is_some() {
            Source::from_text(text).map(Self::Code)
        } else {
            Ok(Self::Other(text))
        }
    }
}

/// Lines that belong together. A later one takes its lines from an earlier one around it.
struct Span {
    title: String,
    line: u32,
    is_test: bool,
    lines: std::ops::RangeInclusive<u32>,
}

impl Facet for Passages {
    type Input = Searchable;

    fn wants(_: &str) -> bool {
        true
    }

    fn of(input: &Searchable) -> Self {
        let (file, spans) = match input {
            Searchable::Code(source) => (&**source, declarations(source)),
            Searchable::Other(file) if PROSE.iter().any(|it| file.path.ends_with(it)) => {
                (file, sections(&file.text))
            }
            Searchable::Other(file) => (file, Vec::new()),
        };
        let lines: Vec<_> = file.text.lines().collect();
        let is_test = language_of(&file.path).is_some_and(|it| it.is_test_file(&file.path));
        let mut owners = vec![usize::MAX; lines.len()];
        for (at, span) in spans.iter().enumerate() {
            let end = (*span.lines.end() as usize).min(lines.len());
            owners[(*span.lines.start() as usize - 1).min(end)..end].fill(at);
        }
        let (mut passages, mut postings, mut terms, mut next_line) =
            (Vec::new(), Vec::new(), Vec::new(), 1);
        for run in owners
            .chunk_by(|a, b| a == b)
            .flat_map(|run| run.chunks(MAX_LINES as usize))
        {
            let (span, first_line) = (spans.get(run[0]), next_line);
            next_line += run.len() as u32;
            terms.clear();
            lines[first_line as usize - 1..][..run.len()]
                .iter()
                .for_each(|it| each_term(it, |_, id, _| terms.push((id, 1))));
            let (length, named) = (
                terms.len() as u32,
                span.filter(|it| (first_line..next_line).contains(&it.line)),
            );
            if length == 0 {
                continue;
            }
            // What it stands in, such as a class or an outer heading, counts as one use.
            let title = span.map_or("", |it| &it.title);
            each_term(title, |_, id, _| terms.push((id, 1)));
            let own_name = title
                .rsplit(if matches!(input, Searchable::Code(_)) {
                    '.'
                } else {
                    '›'
                })
                .next();
            each_term(named.and(own_name).unwrap_or_default(), |_, id, _| {
                terms.push((id, TITLE_WEIGHT))
            });
            terms.sort_unstable();
            let posting = |same: &[(u32, u32)]| Posting {
                term: same[0].0,
                passage: passages.len() as u32,
                weight: same.iter().map(|it| it.1).sum(),
            };
            postings.extend(terms.chunk_by(|a, b| a.0 == b.0).map(posting));
            let line = named.map_or(first_line, |it| it.line);
            passages.push(Passage {
                is_test: is_test || span.is_some_and(|it| it.is_test),
                title: title.into(),
                line,
                first_line,
                last_line: next_line - 1,
                length,
            });
        }
        postings.sort_unstable();
        let mut of_path = Vec::new();
        each_term(
            file.path.rsplit_once('.').map_or(&*file.path, |it| it.0),
            |_, id, _| of_path.push(id),
        );
        let length = passages.iter().map(|it| it.length).sum();
        Self {
            passages: passages.into(),
            length,
            postings: postings.into(),
            of_path: of_path.into(),
        }
    }
}

fn declarations(source: &Source) -> Vec<Span> {
    let (outline, breaks) = (
        Outline::of(source),
        Vec::from_iter(source.text.match_indices('\n').map(|it| it.0)),
    );
    let is_whole = |kind| {
        matches!(
            kind,
            Kind::Function
                | Kind::Method
                | Kind::Class
                | Kind::Interface
                | Kind::Enum
                | Kind::Type
                | Kind::Macro
        )
    };
    let span = |(at, it): (usize, &crate::outline::Declaration)| {
        let start = it
            .doc
            .as_ref()
            .map_or(it.bytes.start, |doc| doc.start.min(it.bytes.start));
        let first_line = breaks.partition_point(|it| *it < start) as u32 + 1;
        (is_whole(it.kind) || it.kind == Kind::Value && it.last_line > first_line).then(|| Span {
            title: outline.title(at),
            is_test: outline.is_in_test(at),
            line: it.line,
            lines: first_line..=it.last_line,
        })
    };
    outline
        .declarations
        .iter()
        .enumerate()
        .filter_map(span)
        .collect()
}

fn sections(text: &str) -> Vec<Span> {
    let headings = markdown::headings(text);
    let ends: Vec<_> = headings
        .iter()
        .skip(1)
        .map(|it| it.line - 1)
        .chain([u32::MAX])
        .collect();
    headings
        .into_iter()
        .zip(ends)
        .map(|(it, end)| Span {
            title: it.trail,
            is_test: false,
            line: it.line,
            lines: it.line..=end,
        })
        .collect()
}
