//! Splits the plainest part of bash into words and operators, and stops at anything else.
//!
//! The full grammar reads every script, but groups some lists and splits some words otherwise than
//! bash does. That is good enough to show a person, and not to spare them the question.

use std::path::Path;

/// Letters that mean nothing to the shell inside a word.
const PLAIN_PUNCTUATION: &str = "_-+=.,/:@%^!#~";

/// One piece of a script.
#[derive(Debug, PartialEq)]
pub enum Token {
    Word(Argument),
    /// `<`, whose file is the next word.
    Input,
    /// `>`, `>>` or `&>`, whose file is the next word.
    Output,
    /// `|` or `|&`.
    Pipe,
    And,
    Or,
    /// `;` or a line break.
    End,
    Open,
    Close,
    /// The start of something that is not understood. Nothing follows it.
    Unknown,
}

/// A word without its quotes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Argument {
    pub text: String,
    /// Whether it has a `*` or a `?` that the shell expands.
    pub is_glob: bool,
}

/// Returns the tokens of a script. Redirections among the standard streams are left out.
pub fn tokens(script: &str, home: Option<&Path>) -> Vec<Token> {
    // Bash joins such lines before it reads them, which can make one operator of two.
    let mut continuations = script.match_indices("\\\n");
    if continuations.any(|(at, _)| !script[..at].ends_with([' ', '\t'])) {
        return vec![Token::Unknown];
    }
    let mut scanner = Scanner { rest: script, home };
    let mut tokens = Vec::new();
    loop {
        scanner.skip_blanks();
        if scanner.rest.is_empty() {
            return tokens;
        }
        if scanner.take_whole(&["2>&1", "1>&2", ">&2"]) {
            continue;
        }
        match scanner.token() {
            // A line may end with an operator.
            Some(Token::End)
                if matches!(tokens.last(), Some(Token::And | Token::Or | Token::Pipe)) => {}
            Some(token) => tokens.push(token),
            None => {
                tokens.push(Token::Unknown);
                return tokens;
            }
        }
    }
}

struct Scanner<'a> {
    rest: &'a str,
    home: Option<&'a Path>,
}

impl Scanner<'_> {
    fn skip_blanks(&mut self) {
        while self.take(&[" ", "\t", "\\\n"]) {}
        if self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|letter| letter != '\n');
        }
    }

    /// Takes the first of these texts that comes next.
    fn take(&mut self, texts: &[&str]) -> bool {
        let rest = texts.iter().find_map(|text| self.rest.strip_prefix(text));
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Does as [`take`](Self::take), but only if the word ends there.
    fn take_whole(&mut self, texts: &[&str]) -> bool {
        let before = self.rest;
        let is_taken = self.take(texts) && ends_word(self.rest);
        if !is_taken {
            self.rest = before;
        }
        is_taken
    }

    fn take_letter(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    fn token(&mut self) -> Option<Token> {
        if self.take(&["((", ";;", ";&", "<<", "<(", "<>", "<&", ">("]) {
            None
        } else if self.take(&["&&"]) {
            Some(Token::And)
        } else if self.take(&["||"]) {
            Some(Token::Or)
        } else if self.take(&["|&", "|"]) {
            Some(Token::Pipe)
        } else if self.take(&[";", "\n"]) {
            Some(Token::End)
        } else if self.take(&["("]) {
            Some(Token::Open)
        } else if self.take(&[")"]) {
            Some(Token::Close)
        } else if self.take(&["<"]) {
            Some(Token::Input)
        } else if self.take(&["&>>", "&>", "2>>", "2>", "1>>", "1>", ">>", ">"]) {
            Some(Token::Output)
        } else {
            self.word().map(Token::Word)
        }
    }

    fn word(&mut self) -> Option<Argument> {
        let mut word = Argument::default();
        let start = self.rest;
        if self.take_whole(&["[", "]"]) {
            word.text = start[..1].into();
            return Some(word);
        }
        if self.take(&["~"]) {
            if !self.rest.starts_with('/') && !ends_word(self.rest) {
                return None;
            }
            word.text = self.home?.to_str()?.into();
        }
        while !ends_word(self.rest) {
            self.add_part(&mut word)?;
        }
        let is_number = word.text.bytes().all(|byte| byte.is_ascii_digit());
        let is_descriptor = is_number && self.rest.starts_with(['<', '>']);
        let is_empty = self.rest.len() == start.len();
        (!is_empty && !is_descriptor).then_some(word)
    }

    fn add_part(&mut self, word: &mut Argument) -> Option<()> {
        match self.take_letter()? {
            '\'' => {
                let (quoted, rest) = self.rest.split_once('\'')?;
                word.text += quoted;
                self.rest = rest;
            }
            '"' => self.add_double_quoted(&mut word.text)?,
            '\\' => {
                let escaped = self.take_letter().filter(|letter| *letter != '\n')?;
                word.text.push(escaped);
            }
            wildcard @ ('*' | '?') => {
                word.text.push(wildcard);
                word.is_glob = true;
            }
            // In a word that looks like an assignment, bash expands it there too.
            '~' if word.text.ends_with(['=', ':']) => return None,
            '{' => {
                // Git has names such as `stash@{0}`. A list or a range would make several words.
                let (name, rest) = self.rest.split_once('}')?;
                let is_name = name.chars().all(|letter| letter.is_ascii_alphanumeric());
                if !is_name || !word.text.ends_with(['@', '^']) {
                    return None;
                }
                word.text += &format!("{{{name}}}");
                self.rest = rest;
            }
            letter if letter.is_alphanumeric() || PLAIN_PUNCTUATION.contains(letter) => {
                word.text.push(letter);
            }
            _ => return None,
        }
        Some(())
    }

    fn add_double_quoted(&mut self, text: &mut String) -> Option<()> {
        loop {
            match self.take_letter()? {
                '"' => return Some(()),
                '`' => return None,
                // At the end of a pattern, it starts no expansion.
                '$' if !self.rest.starts_with(['"', '|', ')', ' ', '/'])
                    && !self.rest.starts_with("\\|") =>
                {
                    return None;
                }
                '\\' => match self.take_letter()? {
                    '\n' => return None,
                    escaped @ ('$' | '`' | '"' | '\\') => text.push(escaped),
                    other => text.extend(['\\', other]),
                },
                letter => text.push(letter),
            }
        }
    }
}

fn ends_word(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with([' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>'])
}
