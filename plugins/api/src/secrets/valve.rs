//! Scrubs a text that arrives in pieces, where a secret may lie across two of them.

use super::kinds::{PRIVATE_KEY, TOKENS};
use super::{KnownValues, Scanner, assignments, values};

/// How much of what was let through is kept, to see what name the next value has.
const CONTEXT_BYTES: usize = 200;
/// What is held for longer than this is no secret, and would only make the stream slow.
const MAX_HELD_BYTES: usize = 16 << 10;
/// How far from a key's end or header the text may be, and the key still go on.
const KEY_GAP_BYTES: usize = 200;
const KEY_HEADER: &str = "-----BEGIN ";

/// Holds the end of a stream back for as long as that could be part of a secret. Plain words pass
/// at once.
#[derive(Default)]
pub struct Valve {
    /// The end of what has been let through, as it came, and then what is held.
    text: String,
    held_from: usize,
}

impl Valve {
    /// Takes a piece, and returns what may be shown now. `scrub` returns its text without secrets.
    pub fn push(
        &mut self,
        piece: &str,
        known: &KnownValues,
        scrub: impl FnMut(&str) -> String,
    ) -> String {
        self.text += piece;
        let unsettled = [
            unfinished_word(&self.text),
            unfinished_key(&self.text),
            known.unfinished(&self.text),
        ];
        let end = unsettled
            .into_iter()
            .flatten()
            .min()
            .filter(|from| self.text.len() - from < MAX_HELD_BYTES);
        self.release(end.unwrap_or(self.text.len()), scrub)
    }

    /// Returns the rest, once the text is whole.
    pub fn finish(&mut self, scrub: impl FnMut(&str) -> String) -> String {
        self.release(self.text.len(), scrub)
    }

    fn release(&mut self, end: usize, mut scrub: impl FnMut(&str) -> String) -> String {
        if end <= self.held_from {
            return String::new();
        }
        let mut clean = scrub(&self.text[..end]);
        let context = &self.text[..self.held_from];
        let shown = if clean.starts_with(context) {
            context.len()
        } else {
            let same = scrub(context)
                .bytes()
                .zip(clean.bytes())
                .take_while(|(one, other)| one == other)
                .count();
            clean.floor_char_boundary(same)
        };
        // The context starts at a word, since the end of `task-…` would look like a key.
        let far_back = self
            .text
            .floor_char_boundary(end.saturating_sub(CONTEXT_BYTES));
        let line = self.text[..end].rfind('\n').map_or(0, |at| at + 1);
        let word = self.text[..far_back]
            .rfind(' ')
            .filter(|at| far_back - at < MAX_HELD_BYTES / 16);
        let kept_from = line.max(word.unwrap_or(far_back));
        self.text.drain(..kept_from);
        self.held_from = end - kept_from;
        clean.split_off(shown)
    }
}

/// Where the last word starts, if it could be or become a secret.
fn unfinished_word(text: &str) -> Option<usize> {
    let word = text.rsplit(char::is_whitespace).next()?;
    let word_start = text.len() - word.len();
    if word.contains("://") {
        return Some(word_start);
    }
    let line = text.rsplit('\n').next()?;
    let is_announced = assignments::unfinished(line).is_some()
        || ["earer ", "Basic ", "curl "]
            .iter()
            .any(|start| line.contains(start));
    let is_in_token =
        |letter: char| letter.is_ascii_alphanumeric() || "_-+/=.~:%@".contains(letter);
    let before_token = word.trim_end_matches(is_in_token);
    let token = &word[before_token.len()..];
    let letters = token.trim_end_matches(['.', ':']);
    let is_one_word = values::pieces(letters).next().unwrap_or_default() == letters;
    let is_plain = is_one_word
        && letters.len() < 20
        && !letters.starts_with(|first: char| first.is_ascii_digit());
    let is_like_a_clue =
        |clue: &&str| clue.starts_with(token) || clue.len() > 3 && token.starts_with(clue);
    if is_announced {
        Some(word_start)
    } else if !is_plain
        || TOKENS
            .iter()
            .flat_map(|kind| kind.clues)
            .any(is_like_a_clue)
    {
        Some(text.len() - token.len())
    } else {
        None
    }
}

/// Where a private key starts that has not ended.
fn unfinished_key(text: &str) -> Option<usize> {
    let start = text.rfind(KEY_HEADER)?;
    let rest = &text[start..];
    let has_ended = rest
        .split_once("-----END ")
        .is_some_and(|(_, footer)| footer.contains("-----"));
    let scanner = Scanner::default();
    let found = scanner.find(rest);
    let key_end = found
        .first()
        .filter(|key| key.kind == PRIVATE_KEY)
        .map_or(0, |key| key.range.end);
    let is_last_word = !rest[key_end..].contains(char::is_whitespace);
    (is_last_word || !has_ended && rest.len() - key_end < KEY_GAP_BYTES).then_some(start)
}
