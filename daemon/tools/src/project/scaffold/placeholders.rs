//! `{{word}}` in a template's paths and text.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use wstack_api::{Error, Result};

const MAX_NAME_CHARS: usize = 100;
/// For all the values that one call puts in.
const MAX_FILLED_BYTES: usize = 32 << 20;

pub struct Placeholders {
    values: BTreeMap<String, String>,
    /// The caller's, until the template has asked for them.
    unused: BTreeSet<String>,
    missing: BTreeSet<String>,
    filled_bytes: usize,
}

impl Placeholders {
    pub fn new(name: &str, mut values: BTreeMap<String, String>) -> Result<Self> {
        let is_plain = name
            .chars()
            .all(|it| it.is_alphanumeric() || "-_.".contains(it));
        if !is_plain
            || !name.starts_with(char::is_alphanumeric)
            || name.chars().count() > MAX_NAME_CHARS
        {
            return Err(Error::invalid(
                "`name` must start with a letter or digit, and hold only those and `-_.`",
            )
            .hint(format!(
                "keep it under {MAX_NAME_CHARS} characters; `cwd` says where the files go"
            )));
        }
        let (unused, words) = (values.keys().cloned().collect(), words(name));
        let pascal: String = words.iter().map(|it| capitalised(it)).collect();
        let camel = words
            .iter()
            .enumerate()
            .map(|(at, it)| if at == 0 { it.clone() } else { capitalised(it) });
        let spellings = [
            ("name", name.into()),
            ("snake", words.join("_")),
            ("kebab", words.join("-")),
            ("flat", words.concat()),
            ("camel", camel.collect()),
            ("pascal", pascal),
        ];
        for (key, value) in spellings {
            if values.insert(key.into(), value).is_some() {
                return Err(Error::invalid(format!("`{key}` comes from `name`"))
                    .hint("take it out of `vars`"));
            }
        }
        Ok(Self {
            values,
            unused,
            missing: BTreeSet::new(),
            filled_bytes: 0,
        })
    }

    pub fn default_to(&mut self, key: &str, value: &str) {
        self.values
            .entry(key.into())
            .or_insert_with(|| value.into());
    }

    /// `\{{word}}` stands for `{{word}}`. Values are not searched for placeholders.
    pub fn fill(&mut self, text: &str) -> String {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(\\?)\{\{([A-Za-z_][A-Za-z0-9_]*)\}\}").expect("a valid pattern")
        });
        let value = |found: &Captures<'_>| {
            if !found[1].is_empty() {
                return found[0][1..].to_owned();
            }
            self.unused.remove(&found[2]);
            let Some(value) = self.values.get(&found[2]) else {
                self.missing.insert(found[2].into());
                return found[0].into();
            };
            self.filled_bytes = self.filled_bytes.saturating_add(value.len());
            if self.filled_bytes > MAX_FILLED_BYTES {
                String::new()
            } else {
                value.clone()
            }
        };
        PLACEHOLDER.replace_all(text, value).into_owned()
    }

    /// Fails if a placeholder had no value, a value had no placeholder, or the values came to too
    /// much.
    pub fn check_use(&self) -> Result<()> {
        if self.filled_bytes > MAX_FILLED_BYTES {
            let limit = MAX_FILLED_BYTES >> 20;
            return Err(Error::limit(format!(
                "the values would add more than {limit} MiB to the template"
            ))
            .hint("nothing was written; shorten those in `vars`"));
        }
        let names = |keys: &BTreeSet<String>| {
            Vec::from_iter(keys.iter().map(|it| format!("`{it}`"))).join(", ")
        };
        if !self.missing.is_empty() {
            return Err(Error::invalid(format!("the template needs {}", names(&self.missing)))
                .hint("give values in `vars`; in a template, a backslash before `{{` keeps it as text"));
        }
        if !self.unused.is_empty() {
            return Err(Error::invalid(format!(
                "the template has no use for {}",
                names(&self.unused)
            ))
            .hint("check the spelling in `vars`"));
        }
        Ok(())
    }
}

/// `user`, `card` for `UserCard`, `user-card` and `user_card`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for letter in name.chars() {
        if letter.is_uppercase() && follows_lower {
            spaced.push('-');
        }
        follows_lower = letter.is_lowercase() || letter.is_numeric();
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(['-', '_', '.'])
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect()
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_put_in_as_it_is_and_an_escaped_placeholder_stays() {
        crate::mutation::each_mutant(&[r"é {{name}} \{{snake}} {{a}} $1"], |value| {
            let mut placeholders =
                Placeholders::new("a", [("key".into(), value.into())].into()).unwrap();
            assert_eq!(
                placeholders.fill(r"{{key}} \{{key}}"),
                format!("{value} {{{{key}}}}")
            );
            assert!(placeholders.check_use().is_ok());
        });
    }
}
