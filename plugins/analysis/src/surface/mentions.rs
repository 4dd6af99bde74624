//! The names that a Markdown page shows as code, or links to.

use std::collections::{HashMap, HashSet};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::types::{is_word, nesting, tokens, words};
use crate::Text;

/// A line with one of these tells of a change, and names the old thing on purpose.
const HISTORY: [&str; 9] = [
    "removed",
    "renamed",
    "deprecated",
    "formerly",
    "previously",
    "replaced",
    "replaces",
    "dropped",
    "no longer",
];
const MAX_CALL_TOKENS: usize = 400;
/// Stands for a string.
pub(super) const QUOTED: &str = "\"";

#[derive(Default)]
pub struct Mentions {
    snippets: Vec<Snippet>,
    /// Each word's snippets, and its positions in them.
    places: HashMap<String, Vec<(usize, usize)>>,
    lines: Vec<String>,
    /// All of the page's, also in prose.
    pub(super) words: HashSet<String>,
}

#[derive(PartialEq)]
pub(super) enum Form {
    Span,
    /// With its tag.
    Block(String),
    /// With its address.
    Link(String),
}

struct Snippet {
    form: Form,
    /// Each with its line.
    tokens: Vec<(String, u32)>,
}

/// One word in a snippet.
#[derive(Clone, Copy)]
pub(super) struct Mention<'a> {
    pub form: &'a Form,
    tokens: &'a [(String, u32)],
    at: usize,
    pub line: u32,
    pub line_text: &'a str,
}

impl Mentions {
    pub fn of(page: &Text) -> Self {
        let text = &page.text;
        let starts: Vec<_> = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let line_of = |offset: usize| starts.partition_point(|it| *it <= offset) as u32 + 1;
        let mut all = Self {
            lines: text.lines().map(String::from).collect(),
            ..Self::default()
        };
        all.words = words(text).map(String::from).collect();
        let (mut block, mut history_level) = (None::<Snippet>, None);
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            let line = line_of(range.start);
            match event {
                Event::Start(Tag::Heading { level, .. })
                    if history_level.is_none_or(|it| level <= it) =>
                {
                    history_level = is_history_heading(&text[range]).then_some(level);
                }
                _ if history_level.is_some() => {}
                Event::Start(Tag::CodeBlock(kind)) => {
                    let info = if let CodeBlockKind::Fenced(info) = &kind {
                        info
                    } else {
                        ""
                    };
                    let tag = words(info).next().unwrap_or_default().to_lowercase();
                    block = Some(Snippet {
                        form: Form::Block(tag),
                        tokens: Vec::new(),
                    });
                }
                Event::Text(code) => block.iter_mut().for_each(|it| it.extend(&code, line)),
                Event::End(TagEnd::CodeBlock) => {
                    block.take().into_iter().for_each(|it| all.add(it))
                }
                Event::Code(code) => all.add_inline(Form::Span, &code, line),
                Event::Start(Tag::Link { dest_url, .. }) => {
                    let last = dest_url
                        .trim_end_matches('/')
                        .rsplit('/')
                        .next()
                        .unwrap_or_default();
                    all.add_inline(
                        Form::Link(dest_url.to_string()),
                        &last.replace('#', " "),
                        line,
                    );
                }
                _ => {}
            }
        }
        all
    }

    fn add_inline(&mut self, form: Form, code: &str, line: u32) {
        let prose = self
            .line(line)
            .split('`')
            .step_by(2)
            .collect::<String>()
            .to_lowercase();
        if !HISTORY.iter().any(|it| prose.contains(it)) {
            let mut snippet = Snippet {
                form,
                tokens: Vec::new(),
            };
            snippet.extend(code, line);
            self.add(snippet);
        }
    }

    fn add(&mut self, snippet: Snippet) {
        for (at, (word, _)) in snippet
            .tokens
            .iter()
            .enumerate()
            .filter(|(_, it)| is_word(&it.0))
        {
            self.places
                .entry(word.clone())
                .or_default()
                .push((self.snippets.len(), at));
        }
        self.snippets.push(snippet);
    }

    fn line(&self, line: u32) -> &str {
        self.lines.get(line as usize - 1).map_or("", |it| it.trim())
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = Mention<'_>> {
        self.places
            .get(name)
            .into_iter()
            .flatten()
            .map(|&(snippet, at)| {
                let Snippet { form, tokens } = &self.snippets[snippet];
                Mention {
                    form,
                    tokens,
                    at,
                    line: tokens[at].1,
                    line_text: self.line(tokens[at].1),
                }
            })
    }
}

/// A past release, or a guide from one to another.
fn is_history_heading(heading: &str) -> bool {
    let heading = heading.to_lowercase();
    let is_version = |word: &str| {
        let numbers: Vec<_> = word.trim_start_matches('v').split('.').collect();
        numbers.len() >= if word.starts_with('v') { 2 } else { 3 }
            && numbers.iter().all(|it| it.parse::<u32>().is_ok())
    };
    heading
        .split(|it: char| !it.is_alphanumeric() && it != '.')
        .any(is_version)
        || ["migrat", "upgrad", "breaking", "removed", "deprecat"]
            .iter()
            .any(|it| heading.contains(it))
}

impl Snippet {
    /// A snippet is rarely a whole program, so it is only split up. Comments are left out.
    fn extend(&mut self, code: &str, first_line: u32) {
        for (text, line) in code.lines().zip(first_line..) {
            let (all, mut at) = (tokens(text), 0);
            while let Some(&token) = all.get(at) {
                let rest = &all[at + 1..];
                let is_comment = token == "/" && rest.first() == Some(&"/")
                    || token == "#" && text.contains("# ");
                if is_comment {
                    break;
                }
                let length = rest
                    .iter()
                    .position(|it| *it == token)
                    .filter(|_| matches!(token, "\"" | "'" | "`"));
                self.tokens
                    .push((length.map_or(token, |_| QUOTED).into(), line));
                at += length.map_or(1, |it| it + 2);
            }
        }
    }
}

impl<'a> Mention<'a> {
    /// The token so many places after it; empty beyond the snippet.
    pub fn near(&self, offset: isize) -> &'a str {
        self.at
            .checked_add_signed(offset)
            .and_then(|at| self.tokens.get(at))
            .map_or("", |it| &it.0)
    }

    /// What stands before the dot.
    pub fn qualifier(&self) -> Option<&'a str> {
        matches!(self.near(-1), "." | "::" | "#").then(|| self.near(-2))
    }

    pub fn is_alone(&self) -> bool {
        self.tokens.len() == 1
    }

    pub fn snippet_has(&self, sequence: &[&str]) -> bool {
        self.tokens
            .windows(sequence.len())
            .any(|it| it.iter().map(|it| &it.0).eq(sequence))
    }

    /// The tokens of each argument, if it is called.
    pub fn arguments(&self) -> Option<Vec<Vec<&'a str>>> {
        if self.near(1) != "(" {
            return None;
        }
        let (mut arguments, mut depth, mut is_typed) = (vec![Vec::new()], 0, false);
        for (token, _) in self.tokens[self.at + 2..].iter().take(MAX_CALL_TOKENS) {
            // Angle brackets nest in a type, and compare anywhere else.
            is_typed |= depth == 0 && token == ":";
            depth += if is_typed || !matches!(&**token, "<" | ">") {
                nesting(token)
            } else {
                0
            };
            match &**token {
                _ if depth < 0 => {
                    arguments.retain(|it| !it.is_empty());
                    return Some(arguments);
                }
                "," if depth == 0 => arguments.push(Vec::new()),
                token => arguments.last_mut()?.push(token),
            }
        }
        None
    }
}
