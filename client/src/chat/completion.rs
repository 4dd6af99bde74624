//! The menu under the editor, for `/command`, its argument, and `@file`.

use std::collections::HashMap;
use std::path::Path;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use crate::output::{CYAN, DIM, PLAIN};
use crate::ui::{Line, width_of};

const MAX_FILES: usize = 100_000;
const MAX_CHOICES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Commands,
    Files,
    Models,
    Modes,
    Sessions,
    Agents,
}

#[derive(Clone)]
pub struct Choice {
    pub text: String,
    pub about: String,
}

#[derive(Default)]
pub struct Completion {
    known: HashMap<Source, Vec<Choice>>,
    /// The source, where the word starts, and the word.
    typed: Option<(Source, usize, String)>,
    matching: Vec<Choice>,
    selected: usize,
    /// Whether the person has moved through the menu.
    is_steered: bool,
}

impl Completion {
    /// Follows the text before the cursor. Returns a source to load, each time that one comes into
    /// use.
    pub fn follow(&mut self, text: &str) -> Option<Source> {
        let typed = word_in(text);
        if typed == self.typed {
            return None;
        }
        let source = |typed: &Option<(Source, _, _)>| typed.as_ref().map(|(source, ..)| *source);
        let wanted = source(&typed).filter(|_| source(&typed) != source(&self.typed));
        (self.typed, self.selected, self.is_steered) = (typed, 0, false);
        self.rank();
        wanted
    }

    pub fn learn(&mut self, source: Source, choices: Vec<Choice>) {
        self.known.insert(source, choices);
        if self
            .typed
            .as_ref()
            .is_some_and(|(wanted, ..)| *wanted == source)
            && !self.is_steered
        {
            self.rank();
        }
    }

    fn rank(&mut self) {
        self.matching.clear();
        let Some((source, _, word)) = &self.typed else {
            return;
        };
        let mut config = if *source == Source::Files {
            Config::DEFAULT.match_paths()
        } else {
            Config::DEFAULT
        };
        config.prefer_prefix = *source != Source::Files;
        let pattern = Pattern::new(
            word,
            CaseMatching::Smart,
            Normalization::Smart,
            AtomKind::Fuzzy,
        );
        let (mut matcher, mut buffer) = (Matcher::new(config), Vec::new());
        let score = |choice| {
            let Choice { text, .. }: &Choice = choice;
            let length = if word.is_empty() { 0 } else { text.len() };
            Some((
                std::cmp::Reverse(pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher)?),
                length,
                choice,
            ))
        };
        let mut scored: Vec<_> = self
            .known
            .get(source)
            .into_iter()
            .flatten()
            .filter_map(score)
            .collect();
        scored.sort_by_key(|(score, length, _)| (*score, *length));
        self.matching = scored
            .into_iter()
            .take(MAX_CHOICES)
            .map(|(.., choice)| choice.clone())
            .collect();
    }

    /// As against a sentence that starts with a path.
    pub fn is_command(&self, text: &str) -> bool {
        let name = text
            .strip_prefix('/')
            .and_then(|rest| rest.split_whitespace().next());
        self.known
            .get(&Source::Commands)
            .into_iter()
            .flatten()
            .any(|it| Some(&*it.text) == name)
    }

    pub fn is_open(&self) -> bool {
        !self.matching.is_empty()
    }

    /// Until the word changes.
    pub fn close(&mut self) {
        (self.matching, self.is_steered) = (Vec::new(), true);
    }

    pub fn step(&mut self, is_forward: bool) {
        let count = self.matching.len();
        (self.selected, self.is_steered) = (
            (self.selected + if is_forward { 1 } else { count - 1 }) % count,
            true,
        );
    }

    /// Whether Enter takes the choice. It must not turn what was typed in full into something
    /// merely like it.
    pub fn takes_enter(&self) -> bool {
        let Some(((source, _, word), choice)) =
            self.typed.as_ref().zip(self.matching.get(self.selected))
        else {
            return false;
        };
        let is_likely = match source {
            Source::Commands => choice.text.starts_with(word),
            Source::Files => true,
            // `provider/model` may be one that no list has.
            _ => {
                !word.is_empty()
                    && !word.contains('/')
                    && self.matching.iter().all(|it| it.text != *word)
            }
        };
        self.is_steered || is_likely && choice.text != *word
    }

    /// Where the word starts, what replaces it, and whether that makes a whole command.
    pub fn chosen(&self) -> Option<(usize, String, bool)> {
        let ((source, start, _), Choice { text, .. }) =
            self.typed.as_ref().zip(self.matching.get(self.selected))?;
        let text = match source {
            Source::Files if text.contains(' ') => format!("\"{text}\" "),
            Source::Files if text.ends_with('/') => text.clone(),
            _ => format!("{text} "),
        };
        Some((
            *start,
            text,
            !matches!(source, Source::Files | Source::Agents),
        ))
    }

    pub fn rows(&self, width: usize, height: usize) -> Vec<Line> {
        let first = (self.selected + 1).saturating_sub(height);
        let shown = || self.matching.iter().enumerate().skip(first).take(height);
        let column = shown().map(|(_, it)| width_of(&it.text)).max().unwrap_or(0);
        let row = |(at, Choice { text, about }): (usize, &Choice)| {
            let (mark, style) = if at == self.selected {
                ("❯ ", CYAN.bold())
            } else {
                ("  ", PLAIN)
            };
            let gap = if about.is_empty() {
                0
            } else {
                column - width_of(text) + 2
            };
            Line::of(style, mark)
                .and(style, text)
                .and(DIM, " ".repeat(gap))
                .and(DIM, about)
                .clipped(width)
        };
        shown().map(row).collect()
    }
}

fn word_in(text: &str) -> Option<(Source, usize, String)> {
    let word = text
        .rsplit(char::is_whitespace)
        .next()
        .filter(|word| word.len() < 500)?;
    let start = text.len() - word.len();
    let (source, mark) = match &text[..start] {
        _ if word.starts_with('@') => (Source::Files, 1),
        "" if word.starts_with('/') => (Source::Commands, 1),
        "/model " => (Source::Models, 0),
        "/mode " => (Source::Modes, 0),
        "/resume " => (Source::Sessions, 0),
        "/mail " => (Source::Agents, 0),
        _ => return None,
    };
    Some((source, start + mark, word[mark..].into()))
}

/// The files and folders that git would not ignore, nearest first. Blocks.
pub fn files_under(directory: &Path) -> Vec<Choice> {
    let mut walk = ignore::WalkBuilder::new(directory);
    walk.hidden(false).require_git(false);
    walk.filter_entry(|entry| {
        ![".git", "node_modules", ".venv"]
            .iter()
            .any(|name| entry.file_name() == *name)
    });
    let name = |entry: ignore::DirEntry| {
        let name = entry
            .path()
            .strip_prefix(directory)
            .ok()?
            .to_str()?
            .replace(std::path::MAIN_SEPARATOR, "/");
        Some((
            entry.depth(),
            if entry.file_type()?.is_dir() {
                name + "/"
            } else {
                name
            },
        ))
    };
    let mut names: Vec<_> = walk
        .build()
        .skip(1)
        .flatten()
        .take(MAX_FILES)
        .filter_map(name)
        .collect();
    names.sort_unstable();
    names
        .into_iter()
        .map(|(_, text)| Choice {
            text,
            about: String::new(),
        })
        .collect()
}
