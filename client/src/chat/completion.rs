//! The menu under the editor, for `/command`, its argument, and `@file`.

use std::cmp::Reverse;
use std::collections::HashMap;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::choices::{Choice, Source};
use crate::output::{CYAN, DIM, PLAIN};
use crate::ui::{Line, Step, width_of};

const MAX_CHOICES: usize = 100;
const MAX_WORD_BYTES: usize = 500;

/// The choices that match the word before the cursor.
#[derive(Default)]
pub struct Completion {
    known: HashMap<Source, Vec<Choice>>,
    word: Option<Word>,
    matching: Vec<Choice>,
    selected: usize,
    /// Whether the person has moved through the menu, or closed it.
    is_steered: bool,
}

/// A word that can be completed.
#[derive(PartialEq)]
struct Word {
    source: Source,
    /// Its byte offset in the draft, after any `/` or `@`.
    start: usize,
    text: String,
}

/// What accepting the selected choice does to the draft.
pub struct Insertion {
    /// The byte offset from which the text up to the cursor is replaced.
    pub start: usize,
    pub text: String,
    /// Whether the draft is then a whole command.
    pub is_whole_command: bool,
}

impl Completion {
    /// Follows the text before the cursor. Returns a source to load, each time that one comes into
    /// use.
    pub fn follow(&mut self, text: &str) -> Option<Source> {
        let word = last_word(text);
        if word == self.word {
            return None;
        }
        let earlier_source = self.source();
        self.word = word;
        self.selected = 0;
        self.is_steered = false;
        self.rank();
        self.source()
            .filter(|source| Some(*source) != earlier_source)
    }

    /// Takes the choices that have been loaded from a source.
    pub fn learn(&mut self, source: Source, choices: Vec<Choice>) {
        self.known.insert(source, choices);
        if self.source() == Some(source) && !self.is_steered {
            self.rank();
        }
    }

    fn source(&self) -> Option<Source> {
        self.word.as_ref().map(|word| word.source)
    }

    fn rank(&mut self) {
        self.matching.clear();
        let Some(word) = &self.word else {
            return;
        };
        let mut config = Config::DEFAULT;
        match word.source {
            Source::Files => config = config.match_paths(),
            _ => config.prefer_prefix = true,
        }
        let mut matcher = Matcher::new(config);
        let pattern = Pattern::new(
            &word.text,
            CaseMatching::Smart,
            Normalization::Smart,
            AtomKind::Fuzzy,
        );
        let mut buffer = Vec::new();
        let mut scored = Vec::new();
        for choice in self.known.get(&word.source).into_iter().flatten() {
            let text = Utf32Str::new(&choice.text, &mut buffer);
            if let Some(score) = pattern.score(text, &mut matcher) {
                scored.push((score, choice));
            }
        }
        // Until something is typed, the choices keep their source's order.
        if !word.text.is_empty() {
            scored.sort_by_key(|(score, choice)| (Reverse(*score), choice.text.len()));
        }
        let best = scored.into_iter().take(MAX_CHOICES);
        self.matching = best.map(|(_, choice)| choice.clone()).collect();
    }

    /// Returns whether the text is a known command, and not a sentence that starts with a path.
    pub fn is_command(&self, text: &str) -> bool {
        let Some(rest) = text.strip_prefix('/') else {
            return false;
        };
        let name = rest.split_whitespace().next();
        let mut commands = self.known.get(&Source::Commands).into_iter().flatten();
        commands.any(|command| Some(&*command.text) == name)
    }

    /// Returns whether the menu has rows.
    pub fn is_open(&self) -> bool {
        !self.matching.is_empty()
    }

    /// Closes the menu until the word changes.
    pub fn close(&mut self) {
        self.matching.clear();
        self.is_steered = true;
    }

    /// Selects the neighbouring row of an open menu.
    pub fn step(&mut self, step: Step) {
        self.selected = step.around(self.selected, self.matching.len());
        self.is_steered = true;
    }

    /// Returns whether Enter takes the selected choice. It must not turn what was typed in full
    /// into something merely like it.
    pub fn takes_enter(&self) -> bool {
        let Some((word, choice)) = self.word.as_ref().zip(self.matching.get(self.selected)) else {
            return false;
        };
        let typed = &word.text;
        let is_likely = match word.source {
            Source::Commands => choice.text.starts_with(typed),
            Source::Files => true,
            // `provider/model` may be one that no list has.
            _ => {
                !typed.is_empty()
                    && !typed.contains('/')
                    && self.matching.iter().all(|other| other.text != *typed)
            }
        };
        self.is_steered || (is_likely && choice.text != *typed)
    }

    /// Returns what the selected choice would insert.
    pub fn insertion(&self) -> Option<Insertion> {
        let word = self.word.as_ref()?;
        let text = &self.matching.get(self.selected)?.text;
        let text = match word.source {
            Source::Files if text.contains(' ') => format!("\"{text}\" "),
            Source::Files if text.ends_with('/') => text.clone(),
            _ => format!("{text} "),
        };
        Some(Insertion {
            start: word.start,
            text,
            is_whole_command: !matches!(word.source, Source::Files | Source::Agents),
        })
    }

    /// Returns at most `height` rows of the menu, with the selected one among them.
    pub fn rows(&self, width: usize, height: usize) -> Vec<Line> {
        let first = (self.selected + 1).saturating_sub(height);
        let shown = self.matching.iter().enumerate().skip(first).take(height);
        let widths = shown.clone().map(|(_, choice)| width_of(&choice.text));
        let column = widths.max().unwrap_or(0);
        let mut rows = Vec::new();
        for (index, choice) in shown {
            let mut row = if index == self.selected {
                Line::of(CYAN.bold(), format!("❯ {}", choice.text))
            } else {
                Line::of(PLAIN, format!("  {}", choice.text))
            };
            if !choice.about.is_empty() {
                row.push(DIM, " ".repeat(column - width_of(&choice.text) + 2));
                row.push(DIM, &choice.about);
            }
            rows.push(row.clipped(width));
        }
        rows
    }
}

/// Returns the word at the end of the text, if it is one that can be completed.
fn last_word(text: &str) -> Option<Word> {
    let word = text.rsplit(char::is_whitespace).next()?;
    if word.len() >= MAX_WORD_BYTES {
        return None;
    }
    let before = &text[..text.len() - word.len()];
    let (source, word) = match before {
        _ if word.starts_with('@') => (Source::Files, &word[1..]),
        "" if word.starts_with('/') => (Source::Commands, &word[1..]),
        "/model " => (Source::Models, word),
        "/mode " => (Source::Modes, word),
        "/resume " => (Source::Sessions, word),
        "/mail " => (Source::Agents, word),
        _ => return None,
    };
    Some(Word {
        source,
        start: text.len() - word.len(),
        text: word.into(),
    })
}
