//! Damaged, cut and deeply nested texts for the parsers' unit tests. Each crate includes this file
//! by its path.
//!
//! `WSTACK_TEST_SEEDS=500 cargo test --lib` tries a hundred times as many.

#![allow(dead_code, reason = "no crate needs all of it")]

use std::ops::Range;

use fastrand::Rng;

/// More levels than any thread's stack has room for.
pub const DEEP: usize = 100_000;

const USUAL_SEEDS: usize = 5;
const MUTANTS: usize = 200;

#[rustfmt::skip]
const ODDITIES: &[&str] = &[
    "é", "日本", "😀", "İ", "e\u{301}", "\u{a0}", "\u{feff}", "\u{2028}", "\0", "\x1b[31m", "\r", "\n", "\n\n", "\t", " ",
    "\"", "'", "`", "\\", "(", ")", "[", "]", "{", "}", "<", ">", ":", ",", ";", "#", "*", "-", "/", "@", "$", "=",
];
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "-1", "0.5", "1e308", "4294967295", "4294967296", "18446744073709551615", "99999999999999999999999",
];
const VALUES: &[&str] = &["null", "true", "7", "[]", "{}", "\"\"", "[[\"é\"]]"];

/// How many rounds a test makes that usually makes these.
pub fn rounds(usual: usize) -> usize {
    let seeds =
        std::env::var("WSTACK_TEST_SEEDS").map_or(USUAL_SEEDS, |count| count.parse().unwrap());
    (usual * seeds).div_ceil(USUAL_SEEDS)
}

/// One for each round, and the same in every run.
pub fn generators(usual: usize) -> impl Iterator<Item = Rng> {
    (0..rounds(usual) as u64).map(Rng::with_seed)
}

/// Checks the samples, then damaged copies of them. A failure prints the text.
pub fn each_mutant(samples: &[&str], mut check: impl FnMut(&str)) {
    struct Witness(String);
    impl Drop for Witness {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the text was {:?}", self.0);
            }
        }
    }
    let mutants = generators(MUTANTS).map(|mut random| mutant(samples, &mut random));
    for text in samples.iter().map(|it| (*it).to_owned()).chain(mutants) {
        check(&Witness(text).0);
    }
}

pub fn mutant(samples: &[&str], random: &mut Rng) -> String {
    let mut text = pick(samples, random).to_owned();
    for _ in 0..random.usize(1..4) {
        let (range, other) = (span(&text, random), pick(samples, random));
        let (at, end) = (range.start..range.start, text.len());
        let (range, new) = match random.u8(..12) {
            0 => (range.start..end, String::new()),
            1 => (range, String::new()),
            2 => (range, other[span(other, random)].into()),
            3 => (at, text[range].repeat(random.usize(1..9))),
            4 => (0..end, text.replace('\n', "\r\n")),
            5 => (line(&text, random), String::new()),
            6 => (line(&text, random), other[line(other, random)].into()),
            7 | 8 => (
                number(&text, range.start).unwrap_or(at),
                pick(NUMBERS, random).into(),
            ),
            9 => (
                quoted(&text, range.start).unwrap_or(at),
                pick(VALUES, random).into(),
            ),
            _ => (at, pick(ODDITIES, random).into()),
        };
        text.replace_range(range, &new);
    }
    text
}

/// Every start of the text that lacks more than white space.
pub fn cuts(text: &str) -> impl Iterator<Item = &str> {
    text.trim_end().char_indices().map(|(at, _)| &text[..at])
}

/// The bytes as they might arrive.
pub fn chunks<'a>(mut bytes: &'a [u8], random: &mut Rng) -> Vec<&'a [u8]> {
    let most = random.usize(1..40);
    std::iter::from_fn(|| bytes.split_off(..random.usize(1..=most).min(bytes.len().max(1))))
        .collect()
}

pub fn nested(open: &str, middle: &str, close: &str) -> String {
    [&open.repeat(DEEP), middle, &close.repeat(DEEP)].concat()
}

/// Too many lines for a reader that looks at all the others for each.
pub fn many(line: impl Fn(usize) -> String) -> String {
    (0..MANY).map(line).collect()
}

pub const MANY: usize = 20_000;

pub fn pick<'a>(choices: &[&'a str], random: &mut Rng) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn span(text: &str, random: &mut Rng) -> Range<usize> {
    let start = text.floor_char_boundary(random.usize(..=text.len()));
    start..text.floor_char_boundary(start + random.usize(..30))
}

fn line(text: &str, random: &mut Rng) -> Range<usize> {
    let at = span(text, random).start;
    text[..at].rfind('\n').map_or(0, |it| it + 1)
        ..text[at..].find('\n').map_or(text.len(), |it| at + it + 1)
}

fn number(text: &str, from: usize) -> Option<Range<usize>> {
    let is_digit = |it: char| it.is_ascii_digit();
    let inside = from + text[from..].find(is_digit)?;
    let start = text[..inside].trim_end_matches(is_digit).len();
    Some(start..text.len() - text[inside..].trim_start_matches(is_digit).len())
}

/// A string that follows a colon, so that JSON stays JSON.
fn quoted(text: &str, from: usize) -> Option<Range<usize>> {
    let start = from + text[from..].find(":\"")? + 1;
    Some(start..start + text[start + 1..].find('"')? + 2)
}
