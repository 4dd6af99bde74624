//! Globs, as models write them.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use wstack_api::{Context, Error, Result};

use crate::input::{self, List};

/// Globs with commas between them. One without `/` matches a name at any depth, and one that starts
/// with `!` excludes a file or a whole directory.
#[derive(Clone)]
pub struct NameFilter {
    /// None stands for all files.
    wanted: Vec<Pattern>,
    unwanted: Vec<Pattern>,
}

#[derive(Clone)]
struct Pattern {
    /// Unlike a lone matcher, a set needs no regex for the common patterns.
    matcher: GlobSet,
    by_name: bool,
    /// The directories before the first wildcard.
    fixed: PathBuf,
}

impl NameFilter {
    pub fn new(patterns: &str) -> Result<Self> {
        input::refuse_long_pattern(patterns)?;
        Self::of(&List::entries(Some(List::Joined(patterns.into()))))
    }

    pub fn optional(patterns: Option<&str>) -> Result<Option<Self>> {
        patterns
            .filter(|patterns| !patterns.is_empty())
            .map(Self::new)
            .transpose()
    }

    /// Takes the exclusions out of a list of files, to hold for all that the rest name.
    pub fn take_exclusions(entries: &mut Vec<String>) -> Result<Option<Self>> {
        let exclusions: Vec<_> = entries
            .extract_if(.., |entry| entry.starts_with('!'))
            .collect();
        entries.extend((entries.is_empty() && !exclusions.is_empty()).then(|| ".".into()));
        (!exclusions.is_empty())
            .then(|| Self::of(&exclusions))
            .transpose()
    }

    fn of(patterns: &[String]) -> Result<Self> {
        let wanted = patterns
            .iter()
            .filter(|it| !it.starts_with('!'))
            .map(|it| Pattern::new(it));
        let unwanted = patterns.iter().filter_map(|it| it.strip_prefix('!'));
        let unwanted = unwanted.map(|it| Pattern::new(it.trim_end_matches('/')));
        Ok(Self {
            wanted: wanted.collect::<Result<_>>()?,
            unwanted: unwanted.collect::<Result<_>>()?,
        })
    }

    pub fn admits(&self, file: &Path, under: &Path, cx: &Context) -> bool {
        let is_unwanted = |pattern: &Pattern| {
            let folders = file
                .ancestors()
                .skip(1)
                .take_while(|it| it.starts_with(under) && *it != under);
            [file]
                .into_iter()
                .chain(folders)
                .any(|it| pattern.matches(it, under, cx))
        };
        (self.wanted.is_empty() || self.wanted.iter().any(|it| it.matches(file, under, cx)))
            && !self.unwanted.iter().any(is_unwanted)
    }

    /// The directory that holds all that can match.
    pub(super) fn fixed_start(&self) -> &Path {
        if let [only] = &self.wanted[..] {
            &only.fixed
        } else {
            Path::new("")
        }
    }
}

impl Pattern {
    fn new(text: &str) -> Result<Self> {
        input::refuse_long_pattern(text)?;
        let text = if text.ends_with('/') {
            format!("{text}**")
        } else {
            text.into()
        };
        let text = text
            .strip_prefix("**/")
            .filter(|name| !name.contains('/'))
            .unwrap_or(&text);
        let names = || text.trim_start_matches("./").split_inclusive('/');
        let is_fixed = |name: &&str| {
            name.ends_with('/') && (is_route(name) || !name.contains(['*', '?', '[', '{']))
        };
        // As a file's name, `[ab].rs` may be meant either way.
        let spellings = [false, true].map(|files_too| {
            let literal = |name: &str| match name.rfind(']').filter(|_| is_route(name)) {
                Some(end) if files_too || name.ends_with('/') => {
                    globset::escape(&name[..=end]) + &name[end + 1..]
                }
                _ => name.into(),
            };
            GlobBuilder::new(&names().map(literal).collect::<String>())
                .literal_separator(true)
                .build()
        });
        let matcher = match spellings {
            [Ok(one), Ok(other)] if one != other => GlobSet::new([one, other]),
            [Ok(one), _] | [_, Ok(one)] => GlobSet::new([one]),
            [Err(cause), _] => Err(cause),
        };
        let matcher = matcher.map_err(|cause| {
            Error::invalid(format!("`{text}` is not a glob: {}", cause.kind()))
                .hint("globs look like `src/**/*.rs`")
        })?;
        Ok(Self {
            matcher,
            by_name: !text.contains('/'),
            fixed: names().take_while(is_fixed).collect::<String>().into(),
        })
    }

    fn matches(&self, file: &Path, under: &Path, cx: &Context) -> bool {
        if self.by_name {
            return file
                .file_name()
                .is_some_and(|name| self.matcher.is_match(name));
        }
        let from = |base: &Path| {
            file.strip_prefix(base)
                .is_ok_and(|rest| self.matcher.is_match(rest))
        };
        let cwd = &cx.workspace().cwd;
        from(under) || cwd.as_os_str() != under && from(cwd) || self.matcher.is_match(file)
    }
}

/// Web frameworks name folders and files `[id]` and `[...slug]`, which as globs would stand for one
/// letter.
fn is_route(name: &str) -> bool {
    let parts = name
        .strip_prefix('[')
        .and_then(|rest| rest.rsplit_once(']'));
    parts.is_some_and(|(inner, rest)| {
        let is_class = matches!(inner.as_bytes(), [_] | [_, b'-', _] | [b'!' | b'^', ..]);
        !is_class && (rest == "/" || rest.starts_with('.'))
    })
}
