//! Reads a command's arguments against the list of its program's harmless options.
//!
//! A list has the options with spaces between them. An option's ending says what value it takes:
//!
//! | Ending | Value |
//! |---|---|
//! | none | None |
//! | `#` | A number, attached or as the next word |
//! | `=` | A text that names no file, attached or as the next word |
//! | `<` | A file to read, attached or as the next word |
//! | `?` | A text that names no file, which must be attached if there is one |
//!
//! A list that starts with `-N` allows a number as an option, as in `head -20`. A long option must
//! be written in full.

use super::place::Place;
use super::syntax::Argument;

/// A command's arguments, all of whose options are listed.
#[derive(Default)]
pub struct Arguments<'a> {
    options: Vec<Given>,
    /// The words that are neither options nor their values.
    pub operands: Vec<&'a Argument>,
}

/// An option that a command has.
struct Given {
    name: String,
    value: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    Number,
    Text,
    File,
    AttachedText,
}

impl<'a> Arguments<'a> {
    /// Returns `None` if an option is not in `list`, or if its value is not what it should be.
    pub fn read(words: &'a [Argument], list: &str, place: &Place<'_>) -> Option<Self> {
        let mut arguments = Self::default();
        let mut rest = words.iter();
        while let Some(word) = rest.next() {
            if word.text == "--" {
                // A program that took the dashes for a value would go on to read options.
                let operands = rest.as_slice();
                let is_pattern = |at: usize| at == 0 && list.contains("--regexp=");
                let mut positions = 0..operands.len();
                if positions.any(|at| is_option(&operands[at]) && !is_pattern(at)) {
                    return None;
                }
                arguments.operands.extend(operands);
                break;
            }
            if !is_option(word) {
                arguments.operands.push(word);
                continue;
            }
            let mut taken = vec![word];
            let options = if word.text.starts_with("--") {
                vec![long_option(&word.text, list)?]
            } else {
                short_options(&word.text, list)?
            };
            for option in options {
                let value = match (option.attached, option.takes) {
                    (Some(value), _) => value,
                    (None, Takes::Nothing | Takes::AttachedText) => "",
                    (None, _) => {
                        let next = rest.next()?;
                        taken.push(next);
                        &next.text
                    }
                };
                if !fits(value, option.takes, place) {
                    return None;
                }
                arguments.options.push(Given {
                    name: option.name,
                    value: value.into(),
                });
            }
            // The programs of BSD take every word after their first operand for a file.
            let may_be_file = !arguments.operands.is_empty();
            let is_harmless = |word: &&Argument| {
                place.is_passed_as_written(word) && (!may_be_file || place.holds(word))
            };
            if !taken.iter().all(is_harmless) {
                return None;
            }
        }
        Some(arguments)
    }

    /// Whether the command has one of these options, which have spaces between them.
    pub fn has(&self, names: &str) -> bool {
        !self.values(names).is_empty()
    }

    /// Returns the values of these options, which have spaces between them.
    pub fn values(&self, names: &str) -> Vec<&str> {
        let is_named = |option: &&Given| names.split(' ').any(|name| name == option.name);
        let named = self.options.iter().filter(is_named);
        named.map(|option| option.value.as_str()).collect()
    }
}

/// A listed option in a word, with the part of the word that is its value.
struct Found<'a> {
    name: String,
    takes: Takes,
    attached: Option<&'a str>,
}

fn is_option(word: &Argument) -> bool {
    word.text.len() > 1 && word.text.starts_with('-')
}

fn long_option<'a>(word: &'a str, list: &str) -> Option<Found<'a>> {
    let (name, attached) = match word.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (word, None),
    };
    Some(Found {
        name: name.into(),
        takes: look_up(name, list)?,
        attached,
    })
}

/// Splits a word such as `-rnA3`.
fn short_options<'a>(word: &'a str, list: &str) -> Option<Vec<Found<'a>>> {
    if word[1..].bytes().all(|byte| byte.is_ascii_digit()) && list.starts_with("-N ") {
        return Some(Vec::new());
    }
    let mut options = Vec::new();
    for (at, letter) in word.char_indices().skip(1) {
        let name = format!("-{letter}");
        let takes = look_up(&name, list.trim_start_matches("-N "))?;
        let rest = &word[at + letter.len_utf8()..];
        let attached = (takes != Takes::Nothing && !rest.is_empty()).then_some(rest);
        options.push(Found {
            name,
            takes,
            attached,
        });
        if takes != Takes::Nothing {
            break;
        }
    }
    Some(options)
}

fn look_up(name: &str, list: &str) -> Option<Takes> {
    let mut endings = list.split(' ').filter_map(|entry| entry.strip_prefix(name));
    let is_name = name.ends_with(|last: char| last.is_ascii_alphanumeric());
    endings.find_map(|ending| match ending {
        _ if !is_name => None,
        "" => Some(Takes::Nothing),
        "#" => Some(Takes::Number),
        "=" => Some(Takes::Text),
        "<" => Some(Takes::File),
        "?" => Some(Takes::AttachedText),
        _ => None,
    })
}

fn fits(value: &str, takes: Takes, place: &Place<'_>) -> bool {
    match takes {
        Takes::Nothing => value.is_empty(),
        Takes::Number => {
            let digits = value.trim_start_matches(['+', '-']);
            let digits = digits.trim_end_matches(['k', 'K', 'M']);
            !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
        }
        Takes::Text | Takes::AttachedText => true,
        // ripgrep reads `-f=x` as `-f x`.
        Takes::File if value.starts_with('=') => false,
        Takes::File => place.holds(&Argument {
            text: value.into(),
            is_glob: false,
        }),
    }
}
