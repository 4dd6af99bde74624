//! The one scrubber: what a secret is, and how it is taken out of a text.
//!
//! A secret is recognised in one of two ways. [`Scanner`] knows secrets by their look: tokens of
//! known kinds, passwords in addresses, and random values under secret-like names. [`KnownValues`]
//! knows the very values that the environment, config and the project's `.env` files hold. A
//! project's [`Scrubber`] keeps those values current, and uses both.

mod addresses;
mod assignments;
mod connections;
mod dotenv;
mod encoded;
mod env_files;
mod index;
mod invisible;
mod kinds;
mod known;
mod named_files;
mod names;
mod recent;
mod scanner;
mod scrubber;
mod secret_files;
#[cfg(test)]
mod tests;
mod values;
mod valve;
mod vocabulary;

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

pub use self::dotenv::replaced_by_placeholder;
pub use self::known::{KnownValues, Reach};
pub(crate) use self::names::is_secret_variable;
pub use self::scanner::{CustomPattern, Scanner};
pub use self::scrubber::Scrubber;
pub use self::valve::Valve;

const MARKER_START: &str = "[REDACTED:";
/// How much of a broken word is given up at a cut. A longer one is data, such as an encoded
/// picture.
const LONGEST_BROKEN_WORD: usize = 256;

/// One secret in a text.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding<'a> {
    /// The kind of secret, or the name of the variable that holds it.
    pub kind: &'a str,
    /// What the author of a custom pattern says about it.
    pub description: Option<&'a str>,
    /// The bytes of the text that the secret takes up.
    pub range: Range<usize>,
}

impl<'a> Finding<'a> {
    /// Returns a finding without a description.
    pub fn new(kind: &'a str, range: Range<usize>) -> Self {
        Self {
            kind,
            description: None,
            range,
        }
    }

    /// Returns the kind with its description, for a message.
    pub fn label(&self) -> String {
        match self.description {
            Some(description) => format!("{}: {description}", self.kind),
            None => self.kind.into(),
        }
    }

    /// Returns whether this is only a random value under a secret-like name.
    ///
    /// That is reason enough to hide the value, but not to block a call: tests and development
    /// settings are full of values that their author made up.
    pub fn is_by_name_only(&self) -> bool {
        self.kind == assignments::KIND
    }
}

/// Returns the marker that stands in a text for a secret of this kind or name.
pub fn marker(kind: &str) -> String {
    format!("{MARKER_START}{kind}]")
}

/// Returns the different markers that a text holds.
pub fn markers(text: &str) -> BTreeSet<&str> {
    marker_ranges(text).map(|range| &text[range]).collect()
}

fn marker_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text.as_bytes(), MARKER_START).filter_map(|start| {
        let length = text[start..]
            .bytes()
            .take(200)
            .position(|byte| byte == b']')?;
        Some(start..start + length + 1)
    })
}

/// Returns the text with a marker in the place of each finding, or `None` if there are no findings.
pub fn redact(text: &str, findings: Vec<Finding<'_>>) -> Option<String> {
    if findings.is_empty() {
        return None;
    }
    let mut clean = String::with_capacity(text.len());
    let mut copied_to = 0;
    for finding in merged(findings) {
        clean += &text[copied_to..finding.range.start];
        clean += &marker(finding.kind);
        copied_to = finding.range.end;
    }
    Some(clean + &text[copied_to..])
}

/// Puts findings in order and joins those that overlap. Of two that start together, the earlier one
/// gives the name.
fn merged(mut findings: Vec<Finding<'_>>) -> Vec<Finding<'_>> {
    findings.sort_by_key(|finding| finding.range.start);
    findings.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
            if earlier.is_by_name_only() {
                earlier.kind = later.kind;
            }
        }
        overlaps
    });
    findings
}

/// Visits every text in a JSON value. The name of a field is among them only if it could be data,
/// since a marker in `old_string` would break the call or the document, and give away a password
/// that is one of those words.
pub fn visit_strings(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => {
            for item in items {
                visit_strings(item, visit);
            }
        }
        Value::Object(fields) => {
            for (mut name, mut field) in std::mem::take(fields) {
                if !is_ordinary_field(&name) {
                    visit(&mut name);
                }
                visit_strings(&mut field, visit);
                fields.insert(name, field);
            }
        }
        _ => {}
    }
}

/// Puts each text that [`visit_strings`] visits through a scrubber that has to be awaited.
pub async fn scrub_strings<F>(mut value: Value, scrub: impl Fn(String) -> F) -> Value
where
    F: Future<Output = String>,
{
    let mut texts = Vec::new();
    visit_strings(&mut value, &mut |text| texts.push(text.clone()));
    for text in &mut texts {
        *text = scrub(std::mem::take(text)).await;
    }
    let mut clean = texts.into_iter();
    visit_strings(&mut value, &mut |text| {
        *text = clean.next().unwrap_or_default()
    });
    value
}

/// Whether the name is words, as `file_path`, `dryRun` and `sha256` are.
fn is_ordinary_field(name: &str) -> bool {
    let is_word = |part: &str| {
        let letters = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let has_short_number = !letters.is_empty() && part.len() < 8;
        letters.bytes().all(|byte| byte.is_ascii_alphabetic())
            && (letters == part || has_short_number)
    };
    name.split(['_', '-', '$']).all(is_word) && (name.len() < 16 || !values::is_random(name))
}

/// Returns how many bytes next to a cut belong to the word that the cut has broken.
///
/// Whoever shortens a text before it is scrubbed leaves these out too, because part of a secret
/// would not be recognised.
pub fn broken_word(from_cut: impl Iterator<Item = u8>) -> usize {
    let is_in_word = |byte: &u8| byte.is_ascii_graphic() && !b"\"'`<>".contains(byte);
    let length = from_cut
        .take(LONGEST_BROKEN_WORD)
        .take_while(is_in_word)
        .count();
    if length < LONGEST_BROKEN_WORD {
        length
    } else {
        0
    }
}
