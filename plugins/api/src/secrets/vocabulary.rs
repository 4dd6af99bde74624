//! Judges whether a password is also one of the project's ordinary words, as `django` is in a
//! Django project.
//!
//! That a file holds the word is not enough, since a log or a script may hold a real password. The
//! word has to be in a file's name, be used as a name in source code, or be spread over several
//! sources.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::values;

const MAX_SOURCES: usize = 600;
/// Keeps one large folder from using up all of [`MAX_SOURCES`].
const MAX_SOURCES_IN_A_FOLDER: usize = 30;
const MAX_READ_BYTES: u64 = 16 << 10;
/// In how many sources a word has to be, if it is no name in any.
const WIDESPREAD: usize = 3;
const CODE: &str = "c cc cpp cs css dart ex exs go h html java js jsx kt md mjs php py rb rs scala svelte swift ts tsx vue";
/// In these, a bare word may be an argument of a command, so only names count.
const MANIFESTS: &str = "gradle json mod tf toml xml yaml yml";
/// A line with one of these may give a password away.
const LOGIN_WORDS: &[&str] = &[
    "pass", "pw", "secret", "token", "key", "auth", "login", "log in", "user",
];

/// Returns those of the words that are ordinary in the folders, of which the shallowest come first.
pub fn ordinary<'a>(
    words: &[&'a str],
    folders: impl Iterator<Item = impl AsRef<Path>>,
) -> Vec<&'a str> {
    let mut scores = vec![0; words.len()];
    let mut sources_left = MAX_SOURCES;
    for folder in folders {
        if scores.iter().all(|score| *score >= WIDESPREAD) {
            break;
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        let names: Vec<_> = paths
            .iter()
            .filter_map(|path| path.file_name()?.to_str())
            .collect();
        for (word, score) in words.iter().zip(&mut scores) {
            if names.iter().any(|name| values::has_word(name, word)) {
                *score = WIDESPREAD;
            }
        }
        let sources = paths
            .iter()
            .filter(|path| has_ending(path, CODE) || has_ending(path, MANIFESTS));
        for path in sources.take(MAX_SOURCES_IN_A_FOLDER.min(sources_left)) {
            sources_left -= 1;
            let Some(text) = start_of(path) else { continue };
            for (word, score) in words.iter().zip(&mut scores) {
                *score += score_in(&text, word, has_ending(path, CODE));
            }
        }
    }
    words
        .iter()
        .zip(scores)
        .filter(|(_, score)| *score >= WIDESPREAD)
        .map(|(word, _)| *word)
        .collect()
}

/// How much one source speaks for the word being ordinary.
fn score_in(text: &str, word: &str, is_code: bool) -> usize {
    let mut score = 0;
    for at in values::word_places(text, word) {
        let before = text[..at].rsplit('\n').next().unwrap_or_default();
        let after = text[at + word.len()..].lines().next().unwrap_or_default();
        if is_used_as_a_name(before, after) {
            return WIDESPREAD;
        }
        let line = [before, after].join(" ").to_ascii_lowercase();
        let is_about_a_login = LOGIN_WORDS
            .iter()
            .any(|login_word| line.contains(login_word));
        let is_a_value = before.ends_with(['"', '\'', '`', '=', ':', '/']);
        if is_code && !is_about_a_login && !is_a_value {
            score = 1;
        }
    }
    score
}

/// Whether the word between these two parts of its line is a module, an object, a function, a
/// folder or a key.
fn is_used_as_a_name(before: &str, after: &str) -> bool {
    let has_member = ["::", ".", "/"].iter().any(|sign| {
        after
            .strip_prefix(sign)
            .is_some_and(|member| member.starts_with(char::is_alphabetic))
    });
    let is_imported = ["import", "from", "use", "package"].contains(&before.trim());
    let is_key =
        ["", "\""].contains(&before.trim()) && after.trim_start_matches('"').starts_with(':');
    has_member || is_imported || is_key || after.starts_with('(')
}

fn has_ending(path: &Path, endings: &str) -> bool {
    path.extension()
        .is_some_and(|ending| endings.split(' ').any(|known| ending == known))
}

fn start_of(path: &Path) -> Option<String> {
    // Opening a pipe would wait.
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(MAX_READ_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(wstack_text::decode(&bytes).text)
}
