//! What an analysis could not see. A result is only as clean as these are few.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq)]
pub enum Gap {
    /// The rest of the file was analysed. The line counts from 1.
    Syntax(u32),
    /// The file was analysed without the characters that are not valid UTF-8.
    NotUtf8,
    Minified,
    Generated,
    TooLarge,
    Binary,
    TooDeep,
    TooSlow,
    Denied,
    Unsupported,
    /// Anything else, in a few words.
    Other(String),
}

impl Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Syntax(_) => "a syntax error, or syntax that is too new; analysed in part",
            Self::NotUtf8 => "not saved as UTF-8; analysed in part",
            Self::Minified => "skipped as minified",
            Self::Generated => "skipped as generated",
            Self::TooLarge => "skipped as larger than `index.maxFileBytes`",
            Self::Binary => "skipped as binary",
            Self::TooDeep => "skipped as nested too deeply",
            Self::TooSlow => "skipped as too slow to parse",
            Self::Denied => "skipped, since a rule denies reading it",
            Self::Unsupported => "skipped, since its language is not known",
            Self::Other(why) => why,
        })
    }
}

/// By the file's path from the project's root.
#[derive(Debug, Clone, Default)]
pub struct Gaps(BTreeMap<Arc<str>, Gap>);

impl Gaps {
    pub fn add(&mut self, path: impl Into<Arc<str>>, gap: Gap) {
        self.0.insert(path.into(), gap);
    }

    pub fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Gap) -> bool) {
        self.0.retain(|path, gap| keep(path, gap));
    }

    /// Returns what was missed in one file.
    pub fn get(&self, path: &str) -> Option<&Gap> {
        self.0.get(path)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Gap)> {
        self.0.iter().map(|(path, gap)| (&**path, gap))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
