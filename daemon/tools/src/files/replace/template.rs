//! A replacement text. Unlike the regex crate's own, it keeps a `$` that names no group, as in
//! `$HOME` and `${value}`, and reads `$1_old` as group 1.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A replacement, split into plain text and references to groups.
pub struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Group(usize),
}

impl Template {
    /// Parses a replacement. Only groups that the pattern has count as references.
    pub fn new(text: &str, pattern: &Regex) -> Self {
        static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$(\$|&|\d+|\{\w+\}|<\w+>|\w+)|\\\\?[1-9]").expect("the pattern is valid")
        });
        let group = |name: &str| match name.parse() {
            Ok(number) => Some(number).filter(|number| *number < pattern.captures_len()),
            Err(_) => pattern
                .capture_names()
                .position(|known| known == Some(name)),
        };
        let mut pieces = Vec::new();
        let mut copied_to = 0;
        for found in REFERENCE.find_iter(text) {
            let piece = match &found.as_str()[1..] {
                "$" => Some(Piece::Text("$".into())),
                escaped if escaped.starts_with('\\') => {
                    group(&escaped[1..]).map(|_| Piece::Text(escaped.into()))
                }
                "&" => Some(Piece::Group(0)),
                name => group(name.trim_matches(['{', '}', '<', '>'])).map(Piece::Group),
            };
            if let Some(piece) = piece {
                pieces.extend([Piece::Text(text[copied_to..found.start()].into()), piece]);
                copied_to = found.end();
            }
        }
        pieces.push(Piece::Text(text[copied_to..].into()));
        Self(pieces)
    }

    /// Returns the replacement for one match.
    pub fn expand(&self, found: &Captures<'_>) -> String {
        self.pieces(found).collect()
    }

    /// Returns the length that [`expand`](Self::expand) would give. A group that is repeated can
    /// make it huge.
    pub fn expanded_len(&self, found: &Captures<'_>) -> usize {
        self.pieces(found)
            .map(str::len)
            .fold(0, usize::saturating_add)
    }

    fn pieces<'a>(&'a self, found: &'a Captures<'_>) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Group(number) => found.get(*number).map_or("", |group| group.as_str()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_with_its_dollars_doubled_comes_out_as_it_is() {
        let pattern = Regex::new("(?<word>a)(b)?").unwrap();
        let expanded =
            |text: &str| Template::new(text, &pattern).expand(&pattern.captures("a").unwrap());
        crate::mutation::each_mutant(&[r"é $1_x ${word} $<2> $& $HOME $$ \1 \\2"], |text| {
            assert!(expanded(text).len() <= text.len());
            let plain = text.replace('\\', "");
            assert_eq!(expanded(&plain.replace('$', "$$")), plain);
        });
    }
}
