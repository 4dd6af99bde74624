//! Finds the secrets that are known by their look.

use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::kinds::{Kind, PHRASES, PRIVATE_KEY, SHORTEST_TOKEN, TOKENS};
use super::{Finding, addresses, assignments, invisible, values};
use crate::Pattern;

/// A kind of secret that a user defines in config.
#[derive(Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct CustomPattern {
    /// The kind's name, as in `[REDACTED:<type>]`.
    r#type: String,
    /// What such a secret looks like.
    regex: Pattern,
    /// Shown after the kind's name when one is found.
    description: Option<String>,
}

/// Finds secrets by their look. It knows the built-in kinds and any that its user adds, and costs
/// nothing to make.
#[derive(Clone, Default)]
pub struct Scanner {
    custom: Arc<[CustomPattern]>,
}

impl Scanner {
    /// Returns a scanner that also knows these kinds.
    pub fn with(custom: Vec<CustomPattern>) -> Self {
        Self {
            custom: custom.into(),
        }
    }

    /// Returns the secrets in a text, in order and without overlaps.
    pub fn find(&self, text: &str) -> Vec<Finding<'_>> {
        super::merged(invisible::find(text, |text| self.search(text)))
    }

    fn search(&self, text: &str) -> Vec<Finding<'_>> {
        let mut found = Vec::new();
        for CustomPattern {
            r#type: kind,
            regex,
            description,
        } in self.custom.iter()
        {
            let matches = regex.find_iter(text).filter(|found| !found.is_empty());
            let description = description.as_deref();
            found.extend(matches.map(|found| Finding {
                kind,
                description,
                range: found.range(),
            }));
        }
        find_tokens(text, &mut found);
        for ((kind, compiled), clues) in PHRASES.iter().zip(&COMPILED_PHRASES).zip(&*PHRASE_CLUES) {
            if clues
                .iter()
                .any(|clue| clue.find(text.as_bytes()).is_some())
            {
                found.extend(
                    matches(kind, compiled, text).map(|range| Finding::new(kind.name, range)),
                );
            }
        }
        found.extend(addresses::find(text));
        found.extend(assignments::find(text));
        found
    }

    /// Returns the text without its secrets, or `None` if there is nothing to hide.
    pub fn redact(&self, text: &str) -> Option<String> {
        super::redact(text, self.find(text))
    }
}

static COMPILED_TOKENS: [OnceLock<Regex>; TOKENS.len()] = [const { OnceLock::new() }; TOKENS.len()];
static COMPILED_PHRASES: [OnceLock<Regex>; PHRASES.len()] =
    [const { OnceLock::new() }; PHRASES.len()];

/// The searches for the clues of each of [`PHRASES`]. On a piece of a stream, making one costs more
/// than using it.
static PHRASE_CLUES: LazyLock<Vec<Vec<Finder<'static>>>> = LazyLock::new(|| {
    PHRASES
        .iter()
        .map(|kind| kind.clues.iter().map(Finder::new).collect())
        .collect()
});

/// One search for all the clues of [`TOKENS`], and the index of each clue's kind.
static CLUES: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let numbered = TOKENS
        .iter()
        .enumerate()
        .flat_map(|(at, kind)| kind.clues.iter().map(move |clue| (clue, at)));
    let (clues, kinds): (Vec<&&str>, Vec<_>) = numbered.unzip();
    let search = AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .dense_depth(1)
        .build(clues);
    (search.expect("a test builds it"), kinds)
});

fn find_tokens(text: &str, found: &mut Vec<Finding<'_>>) {
    for word in long_words(text) {
        let (search, kinds) = &*CLUES;
        let mut has_clue = [false; TOKENS.len()];
        for clue in search.find_overlapping_iter(&text[word.clone()]) {
            has_clue[kinds[clue.pattern()]] = true;
        }
        for at in (0..TOKENS.len()).filter(|at| has_clue[*at]) {
            for range in matches(&TOKENS[at], &COMPILED_TOKENS[at], &text[word.clone()]) {
                found.push(Finding::new(
                    TOKENS[at].name,
                    word.start + range.start..word.start + range.end,
                ));
            }
        }
    }
}

/// For each byte, whether a token may hold it. Most of a scan is spent on asking that.
static IS_IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = b'!';
    while byte <= b'~' {
        table[byte as usize] = !matches!(
            byte,
            b'"' | b'\''
                | b'`'
                | b'('
                | b')'
                | b'['
                | b']'
                | b'{'
                | b'}'
                | b'<'
                | b'>'
                | b','
                | b';'
        );
        byte += 1;
    }
    table
};

fn is_in_word(byte: u8) -> bool {
    IS_IN_WORD[usize::from(byte)]
}

/// The words that could hold a token. Ordinary text has few, so most of it is never searched for
/// clues.
fn long_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut start = 0;
    let words = std::iter::from_fn(move || {
        // Looking from the window's end, one delimiter rules out all that is before it.
        while let Some(last) = bytes
            .get(start..start + SHORTEST_TOKEN)?
            .iter()
            .rposition(|byte| !is_in_word(*byte))
        {
            start += last + 1;
        }
        let length = bytes[start..]
            .iter()
            .take_while(|byte| is_in_word(**byte))
            .count();
        start += length;
        Some(start - length..start)
    });
    let is_a_name =
        |word: &str| !word.bytes().any(|byte| byte.is_ascii_uppercase()) && values::is_slug(word);
    words.filter(move |word| !is_a_name(&text[word.clone()]))
}

/// The matches of one kind that are no placeholders.
fn matches(
    kind: &Kind,
    compiled: &OnceLock<Regex>,
    text: &str,
) -> impl Iterator<Item = Range<usize>> {
    let regex = compiled.get_or_init(|| compile(kind.pattern));
    let secrets = regex
        .captures_iter(text.as_bytes())
        .filter_map(|groups| groups.get(2).or(groups.get(1)));
    secrets
        .map(|secret| secret.range())
        .filter(|range| is_real(kind, &text[range.clone()]))
}

fn compile(pattern: &str) -> Regex {
    let pattern = match pattern.strip_prefix(r"\b") {
        Some(rest) => format!(r"(?:\b|\\[nrt]|%3D|\dm)({rest})"),
        None => format!("({pattern})"),
    };
    RegexBuilder::new(&pattern)
        .unicode(false)
        .build()
        .expect("a test compiles each")
}

fn is_real(kind: &Kind, secret: &str) -> bool {
    match kind.name {
        PRIVATE_KEY => true,
        "onepassword_key" => !values::has_giveaway(secret),
        "curl_password" => !values::is_placeholder(secret) && !values::is_stock(secret),
        // These start as many names and sentences do: `sk-learn-is-a-library`,
        // `Bearer test-token-123`.
        "openai_key" | "bearer_token" => {
            !values::has_giveaway(secret) && has_generated_part(secret)
        }
        _ => !values::has_giveaway(secret) && !values::is_slug(secret),
    }
}

fn has_generated_part(text: &str) -> bool {
    let is_mixed = |part: &str| {
        part.contains(|letter: char| letter.is_ascii_digit()) && part.contains(char::is_alphabetic)
    };
    text.split(['-', '_', '.', '/'])
        .any(|part| part.len() >= 24 || part.len() >= 12 && is_mixed(part))
}
