//! Compares types as they are written. Nothing is inferred, so only a certain difference counts.

use super::members::{Item, Types};

/// Words, and the marks between them.
pub fn tokens(text: &str) -> Vec<&str> {
    let (mut found, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let mark = ["...", "::", "=>", "->", "=="]
            .iter()
            .find(|it| rest.starts_with(**it));
        let length = match rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()) {
            0 => mark.map_or(first.len_utf8(), |it| it.len()),
            word => word,
        };
        found.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    found
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it| !is_in_word(it)).filter(|it| !it.is_empty())
}

pub fn is_word(token: &str) -> bool {
    token.starts_with(is_in_word)
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '$')
}

/// How a token changes the depth of brackets.
pub fn nesting(token: &str) -> i32 {
    i32::from(matches!(token, "(" | "[" | "{" | "<"))
        - i32::from(matches!(token, ")" | "]" | "}" | ">"))
}

/// At each `mark` that is outside all brackets.
pub fn split<'a, 't>(tokens: &'a [&'t str], mark: &str) -> Vec<&'a [&'t str]> {
    let mut depth = 0;
    let parts = tokens.split(|it| {
        depth += nesting(it);
        depth == 0 && *it == mark
    });
    parts.filter(|it| !it.is_empty()).collect()
}

/// Two declarations whose types are compared, each in its state of the project.
#[derive(Clone, Copy)]
pub struct Pair<'a, 'p> {
    pub old: Item<'p>,
    pub new: Item<'p>,
    pub types: [&'a Types<'p>; 2],
}

impl Pair<'_, '_> {
    /// Whether some argument of the old type is refused by the new one.
    pub fn refuses(&self, old: &str, new: &str, is_optional: bool) -> bool {
        let (language, is_interface) = (self.new.language, |word| {
            self.types.iter().any(|it| it.interfaces.contains(word))
        });
        if !language.dialect().has_exact_types {
            return self.exceeds(old, new, is_optional);
        }
        let is_wider = |word| {
            language.dialect().converts_to_interfaces && (is_interface(word) || word == "io")
        };
        self.differ(old, new)
            && !language.coerces(&self.spelled(old), &self.spelled(new))
            && !words(new).any(|it| is_wider(it) && !words(old).any(|old| old == it))
    }

    /// Whether the new result may be something that the old one never was.
    pub fn surprises(&self, old: Option<&str>, new: Option<&str>) -> bool {
        match (old, new) {
            _ if self.new.language.dialect().has_exact_types => {
                self.differ(old.unwrap_or_default(), new.unwrap_or_default())
            }
            (Some(old), Some(new)) => {
                self.family(&self.spelled(old)) != Some(0) && self.exceeds(new, old, false)
            }
            _ => false,
        }
    }

    /// Whether the one cannot pass for the other, in either direction.
    pub fn differ(&self, old: &str, new: &str) -> bool {
        let dialect = self.new.language.dialect();
        if !dialect.has_exact_types {
            return self.exceeds(old, new, false) && self.exceeds(new, old, false);
        }
        let (a, b) = (self.spelled(old), self.spelled(new));
        let (only_a, only_b) = (missing_words(&a, &b), missing_words(&b, &a));
        let is_alias_for = |written: &[&str], lacking: &[&str]| {
            let meanings = written
                .iter()
                .flat_map(|word| self.types.map(|it| it.aliases.get(word)));
            let meant: Vec<_> = meanings.flatten().flatten().collect();
            !lacking.is_empty() && lacking.iter().all(|it| meant.contains(&it))
        };
        a != b
            && !only_a
                .iter()
                .chain(&only_b)
                .any(|it| dialect.elastic_words.contains(it) || self.is_generic(it))
            && !is_alias_for(&a, &only_b)
            && !is_alias_for(&b, &only_a)
    }

    /// Whether `one` has an alternative that no alternative of `other` takes.
    pub fn exceeds(&self, one: &str, other: &str, forgives_absence: bool) -> bool {
        let (one, other) = (self.spelled(one), self.spelled(other));
        if [&one, &other]
            .iter()
            .any(|it| it.contains(&"=>") || it.contains(&"extends"))
        {
            return false;
        }
        let (ones, others) = (split(&one, "|"), split(&other, "|"));
        let is_refused = |alternative: &&[&str]| {
            let Some(family) = self
                .family(alternative)
                .filter(|it| *it > 0 || !forgives_absence)
            else {
                return false;
            };
            others.iter().all(|other| match self.family(other) {
                Some(theirs) => theirs != family || other[0] == "'",
                // What stood beside it already is something else.
                None => {
                    ones.contains(other)
                        && !self
                            .new
                            .language
                            .dialect()
                            .elastic_words
                            .contains(&other[0])
                }
            })
        };
        ones.iter()
            .filter(|it| !others.contains(it))
            .any(is_refused)
    }

    fn family(&self, alternative: &[&str]) -> Option<usize> {
        let head = if alternative.ends_with(&["[", "]"]) {
            "["
        } else {
            alternative.first()?
        };
        let families = self.new.language.dialect().families;
        families
            .iter()
            .position(|it| it.split(' ').any(|it| it == head))
            .filter(|_| split(alternative, "|").len() == 1)
    }

    fn is_generic(&self, word: &str) -> bool {
        let declares = |list: &String| {
            let all = tokens(list);
            let inner = all
                .iter()
                .position(|it| nesting(it) > 0)
                .and_then(|at| all.get(at + 1..all.len() - 1));
            let names = split(inner.unwrap_or_default(), ",");
            names
                .iter()
                .any(|it| it.iter().find(|it| **it != "const") == Some(&word))
        };
        [self.old, self.new]
            .iter()
            .flat_map(|it| it.outline.lineage(it.at))
            .any(|it| {
                let own = it
                    .signature
                    .iter()
                    .flat_map(|it| [&it.type_parameters, &it.receiver]);
                own.chain([&it.extras().type_parameters])
                    .flatten()
                    .any(declares)
            })
    }

    /// Without the paths before names, and without trailing commas.
    fn spelled<'t>(&self, written: &'t str) -> Vec<&'t str> {
        let mut kept: Vec<&str> = Vec::new();
        for token in tokens(written) {
            let last = kept.last().copied().unwrap_or_default();
            let is_path = matches!(token, "." | "::");
            if is_path && is_word(last) && last != "Self" || last == "," && nesting(token) < 0 {
                kept.pop();
            }
            kept.extend((!is_path).then_some(token));
        }
        self.new.language.usual_spelling(kept)
    }
}

fn missing_words<'t>(of: &[&'t str], from: &[&str]) -> Vec<&'t str> {
    of.iter()
        .copied()
        .filter(|it| is_word(it) && !from.contains(it))
        .collect()
}
