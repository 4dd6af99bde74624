//! What a `.env` file holds, and which of that is secret.
//!
//! Node, Python, Ruby, Compose and the shell each read these files in their own way. The crates for
//! the format follow one of them, fill in this process's variables and stop at a line that they
//! dislike. This reader takes every line that any of them would, and keeps each reading of a value.

use std::path::Path;
use wstack_text::round_trip;

use super::known::names_a_file;
use super::names::{self, Naming};
use super::{Finding, KnownValues, Reach, connections, values};
use crate::FileWrite;

/// Parts of a file's name that mark it as one to be copied and filled in.
const EXAMPLE_WORDS: &[&str] = &[
    "example", "sample", "template", "tpl", "tmpl", "dist", "defaults", "schema",
];

/// What may come before a name in the scripts of the different shells.
const KEYWORDS: &[&str] = &[
    "export ",
    "set ",
    "SET ",
    "declare -x ",
    "readonly ",
    "$env:",
];
const COMMENT_STARTS: &[&str] = &["#", ";", "//", "REM ", "rem "];
/// A wallet's phrase has at least this many words, and `change` may be among them.
const WORDS_IN_A_PHRASE: usize = 12;
/// Shorter words with a number are names such as `base64` and `OAuth2`.
const SHORTEST_IN_A_COMMENT: usize = 8;
const LONGEST_LINE: usize = 4 << 10;

/// One `NAME=value`.
struct Entry<'a> {
    name: &'a str,
    /// As it is written, without its quotes and its comment.
    value: &'a str,
    is_quoted: bool,
}

/// Whether the file is one of `.env`, `.env.local`, `prod.env`, `.envrc` and the like, examples
/// included.
pub fn is_env_file(path: &Path) -> bool {
    let name = file_name(path);
    [".env", ".envrc", ".flaskenv", ".dev.vars", "env.local"].contains(&name)
        || name
            .strip_prefix(".env")
            .is_some_and(|rest| rest.starts_with(['.', '-', '_', '~', ' ']))
        || [".envrc.", ".dev.vars."]
            .iter()
            .any(|start| name.starts_with(start))
        || name.ends_with(".env")
        || is_in_envs_folder(path)
}

/// Whether the file is one like `.envs/.local/.postgres`. Python's virtual environments may be kept
/// in `.envs` too.
fn is_in_envs_folder(path: &Path) -> bool {
    path.extension().is_none()
        && path
            .ancestors()
            .skip(1)
            .take(2)
            .any(|folder| folder.ends_with(".envs"))
}

pub fn is_example(path: &Path) -> bool {
    file_name(path)
        .split(['.', '-', '_'])
        .any(|word| EXAMPLE_WORDS.contains(&word))
}

pub fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// Adds the secrets of one file. `public` is text that everyone who has the project can read, such
/// as its example files: a word from there is no secret, or at least cannot be hidden wherever it
/// occurs.
pub fn learn(text: &str, public: &str, known: &mut KnownValues) {
    let (secret, harmless): (Vec<_>, Vec<_>) =
        entries(text).into_iter().partition(Entry::is_secret);
    let examples = entries(public);
    let is_open = |entry: &&Entry<'_>| {
        !entry.value.contains('@') && connections::secrets_in(entry.name, entry.value).is_empty()
    };
    let open: Vec<_> = harmless
        .iter()
        .filter(is_open)
        .map(|entry| entry.value)
        .collect();
    let mut add = |name: &str, value: &str| {
        let is_word = value.len() < 32 && values::is_slug(value) && !values::is_random(value);
        if is_word
            && examples
                .iter()
                .any(|example| example.name == name && example.value == value)
        {
            return;
        }
        let is_ordinary = is_word
            && (values::has_word(public, value)
                || open.iter().any(|other| values::has_word(other, value)));
        known.add(
            name,
            value,
            if is_ordinary {
                Reach::Name
            } else {
                Reach::of_variable(name, value)
            },
        );
    };
    for entry in &secret {
        for reading in entry.readings() {
            add(entry.name, &reading);
        }
    }
    for (name, password) in passwords_in_comments(text) {
        add(name, password);
    }
    // An address shows, but for its password, and so does any other value that only holds a secret.
    for entry in secret.iter().chain(&harmless) {
        for part in connections::secrets_in(entry.name, entry.value) {
            add(entry.name, part);
            add(
                entry.name,
                &percent_encoding::percent_decode_str(part).decode_utf8_lossy(),
            );
        }
    }
}

/// The words like a password in the comment after a secret, as in
/// `DB_PASSWORD=… # was sunflower51`, each with the name.
fn passwords_in_comments(text: &str) -> Vec<(&str, &str)> {
    let mut passwords = Vec::new();
    for line in text.lines() {
        let Some((entry, _)) = entry_at(line).filter(|(entry, _)| entry.is_secret()) else {
            continue;
        };
        let Some((_, comment)) = line.rsplit_once(" #") else {
            continue;
        };
        for word in comment
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '\'', '(', ')', ',', '.']))
        {
            let is_like_a_password = values::is_mixed(word)
                || values::is_random(word)
                || values::is_word_and_number(word);
            if is_like_a_password && word.len() >= SHORTEST_IN_A_COMMENT && !word.contains("://") {
                passwords.push((entry.name, word));
            }
        }
    }
    passwords
}

/// Whether a value is secret where nothing but variables is kept.
pub fn is_secret(name: &str, value: &str) -> bool {
    Entry {
        name,
        value,
        is_quoted: false,
    }
    .is_secret()
}

/// The values in an example file.
pub fn values_in(text: &str) -> impl Iterator<Item = &str> {
    entries(text).into_iter().map(|entry| entry.value)
}

/// Finds the secrets that lines of any text give to a known name, as the lines of an old `.env`
/// file do in a diff. `known_name` returns its own copy of a name that is known.
pub fn other_values<'a>(
    text: &str,
    known_name: impl Fn(&str) -> Option<&'a str>,
) -> Vec<Finding<'a>> {
    let mut found = Vec::new();
    for sign in memchr::memchr_iter(b'=', text.as_bytes()) {
        let is_in_name =
            |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
        let start = sign - text[..sign].bytes().rev().take_while(is_in_name).count();
        let Some(name) = known_name(&text[start..sign]) else {
            continue;
        };
        if text[..start]
            .ends_with(|letter: char| letter.is_ascii_alphanumeric() || "._".contains(letter))
        {
            continue;
        }
        if text[sign..].starts_with("=`") {
            // In a script, that is a command.
            continue;
        }
        let rest = &text[start..text.floor_char_boundary(start + LONGEST_LINE)];
        let mut line = rest
            .split(['\r', '\n', '\0', '\x1b'])
            .next()
            .unwrap_or_default();
        if text[..start].ends_with("[-") {
            // So `git diff --word-diff` shows what was removed.
            line = line.split("-]").next().unwrap_or(line);
        }
        let is_indented = text[..start].ends_with("  ");
        let Some((entry, _)) = entry_at(line) else {
            continue;
        };
        let is_literal = entry.is_literal(is_indented);
        // A connection string is a list of fields, and so it is like code.
        let may_have_parts = is_literal || !entry.value.ends_with([',', ')']);
        let mut secrets = if may_have_parts {
            connections::secrets_in(name, entry.value)
        } else {
            Vec::new()
        };
        if is_literal && entry.is_secret() {
            secrets.push(entry.value);
        }
        for secret in secrets
            .into_iter()
            .filter(|secret| !values::is_common(secret))
        {
            let at = secret.as_ptr().addr() - text.as_ptr().addr();
            found.push(Finding::new(name, at..at + secret.len()));
        }
    }
    found
}

/// Returns the name of a secret in a `.env` file that this write would replace with a placeholder,
/// such as `your-key-here`. A model that has seen only a marker may write anything of the kind in
/// its place.
pub fn replaced_by_placeholder(write: &FileWrite) -> Option<String> {
    let path = write.path.absolute();
    if !is_env_file(path) || is_example(path) {
        return None;
    }
    let (before, _) = round_trip::decode(write.before.as_deref()?)?;
    let (after, _) = round_trip::decode(write.after.as_deref()?)?;
    let now = entries(&after);
    let is_lost = |old: &Entry<'_>| {
        let is_stand_in = |new: &Entry<'_>| {
            new.name == old.name
                && values::is_placeholder(new.value)
                && !values::is_reference(new.value)
        };
        old.is_secret() && !after.contains(old.value) && now.iter().any(is_stand_in)
    };
    entries(&before)
        .into_iter()
        .find(is_lost)
        .map(|entry| entry.name.into())
}

/// Tells `abc123` from `backend-v2`.
fn has_long_number_in_a_word(value: &str) -> bool {
    let is_such =
        |four: &[u8]| four[0].is_ascii_alphabetic() && four[1..].iter().all(u8::is_ascii_digit);
    value.as_bytes().windows(4).any(is_such)
}

/// Lines that are commented out count too: they hold last month's key, or production's.
fn entries(text: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}');
    while !rest.is_empty() {
        if let Some((entry, after)) = entry_at(rest) {
            entries.push(entry);
            rest = after;
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next);
    }
    entries
}

/// The entry on the text's first line, and what follows its value.
fn entry_at(text: &str) -> Option<(Entry<'_>, &str)> {
    let line = text.trim_start_matches([' ', '\t']);
    let comment = COMMENT_STARTS
        .iter()
        .find_map(|start| line.strip_prefix(start));
    let is_comment = comment.is_some();
    let line = comment
        .unwrap_or(line)
        .trim_start_matches([' ', '\t', '#', ';', '/']);
    let command = KEYWORDS
        .iter()
        .find_map(|keyword| line.strip_prefix(keyword));
    let line = command.unwrap_or(line).trim_start_matches([' ', '\t']);
    // Windows' `set "NAME=value"` has its quotes around both.
    if let Some((inner, after)) = command.and_then(quoted) {
        let (name, value) = inner.split_once('=')?;
        return Some((
            Entry {
                name,
                value,
                is_quoted: true,
            },
            after,
        ));
    }
    let after_name = line.trim_start_matches(|letter: char| {
        letter.is_ascii_alphanumeric() || "_.-".contains(letter)
    });
    let name = &line[..line.len() - after_name.len()];
    let signs: &[char] = if is_comment { &['='] } else { &['=', ':'] };
    let rest = after_name
        .trim_start_matches([' ', '\t'])
        .strip_prefix(signs)?;
    let unspaced = rest.trim_start_matches([' ', '\t']);
    if let Some((value, after)) = quoted(unspaced) {
        return Some((
            Entry {
                name,
                value,
                is_quoted: true,
            },
            after,
        ));
    }
    let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
    let comment = line.find(" #").or(line.find("\t#")).unwrap_or(line.len());
    Some((
        Entry {
            name,
            value: line[..comment].trim(),
            is_quoted: false,
        },
        after,
    ))
}

/// What is between the quotes that start the text, and what follows them. It may take several
/// lines.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text
        .chars()
        .next()
        .filter(|letter| "\"'`".contains(*letter))?;
    let inner = &text[1..];
    let ends_the_value = |&(at, _): &(usize, &str)| {
        let rest = inner[at + 1..].trim_start_matches([' ', '\t']);
        rest.is_empty() || rest.starts_with(['\r', '\n', '#', ';'])
    };
    let (end, _) = inner.match_indices(quote).find(ends_the_value)?;
    // A quote that was never closed must not swallow the entries after it.
    let value = &inner[..end];
    let has_entry = value.contains('\n') && value.contains(&format!("={quote}"));
    (!has_entry).then(|| (value, &inner[end + 1..]))
}

impl Entry<'_> {
    fn is_secret(&self) -> bool {
        let value = self.value;
        let is_about_a_secret = names::is_setting(self.name, value)
            || names_a_file(value)
            || names::is_development_address(value);
        if is_about_a_secret || self.is_placeholder() {
            return false;
        }
        let is_address = value.contains("://");
        match names::judge(self.name) {
            Naming::Password | Naming::Credential => true,
            Naming::Hint if is_address => {
                values::is_random(value.rsplit('/').next().unwrap_or(value))
            }
            Naming::Hint => {
                let is_words = values::is_slug(value) || values::is_plain_word(value);
                !is_words || has_long_number_in_a_word(value) || values::is_word_and_number(value)
            }
            Naming::Nothing => {
                // The name of a host or of a class has dots too, but no such part.
                let is_generated = |part: &str| {
                    part.len() >= 16 && values::is_mixed(part) && !values::is_wording(part)
                };
                let is_dotted_name = value.contains('.')
                    && (value.contains('/') || !value.split('.').any(is_generated));
                value.len() >= 20
                    && !value.contains([' ', ',', ':', '@'])
                    && !is_dotted_name
                    && values::is_random(value)
            }
            Naming::Harmless => false,
        }
    }

    /// Whether the value is no code, as in `NAME=os.environ["NAME"]`, `NAME=other_name,` or
    /// `NAME=value command`.
    fn is_literal(&self, is_indented: bool) -> bool {
        let value = self.value;
        if value.contains(super::MARKER_START) || values::is_reference(value) {
            return false;
        }
        let is_in_name = |letter: char| letter.is_ascii_alphabetic() || "_.".contains(letter);
        let is_like_code =
            is_indented || value.contains('.') || !value.contains(char::is_lowercase);
        let is_name = is_like_code && value.chars().all(is_in_name) && !values::is_random(value);
        let is_expression = value.starts_with(['$', '=', '{', '<', '%'])
            || value.ends_with([',', ';', '(', ')', '[', ']', '{', '}', '\\'])
            || value.contains([' ', '"', '\'', '`']);
        self.is_quoted || !is_name && !is_expression
    }

    /// Stricter than in other text, since a real password may well start with `$` or have the word
    /// `change` in it.
    fn is_placeholder(&self) -> bool {
        let value = self.value;
        let is_filled_in =
            value.contains("${") || value.starts_with("$(") || value.starts_with("op://");
        let is_generated = values::is_random(value) && !values::has_giveaway(value);
        let is_chosen =
            values::is_mixed(value) && !value.contains("EXAMPLE") && !value.contains("xxxx");
        let is_odd_variable = value.starts_with('$') && value.contains(char::is_lowercase);
        let is_phrase = value.split(' ').count() >= WORDS_IN_A_PHRASE;
        let is_real = is_generated || is_chosen || is_odd_variable || is_phrase;
        is_filled_in || values::is_placeholder(value) && !is_real
    }

    /// The value as it is written, and as the programs that read the file may see it.
    fn readings(&self) -> Vec<String> {
        let mut readings = vec![self.value.to_owned()];
        if self.is_quoted {
            let unescaped = self
                .value
                .replace("\\n", "\n")
                .replace("\\\"", "\"")
                .replace("\\$", "$");
            readings.push(unescaped.replace("\\\\", "\\"));
        } else if let Some((start, _)) = self
            .value
            .split_once('#')
            .filter(|(start, _)| start.len() >= 8)
        {
            readings.push(start.into());
        }
        if !self.value.is_ascii() && self.value.bytes().filter(u8::is_ascii).count() >= 4 {
            // A command that prints a file in UTF-16 or Latin-1 leaves only the rest of such a
            // value legible.
            readings.push(
                self.value
                    .replace(|letter: char| !letter.is_ascii(), "\u{fffd}"),
            );
        }
        readings
    }
}
