//! What a lease covers, and whether two leases could cover the same file.

use std::collections::HashSet;
use std::path::Path;

use globset::GlobMatcher;
use walkdir::{DirEntry, WalkDir};
use wstack_api::{ProjectPath, Workspace};
use wstack_protocol::{Error, Result};

use crate::base::rebuilt;

/// Brackets are not wild: `app/[id]` is a common name, and a class of characters a rare lease.
const WILD: [char; 4] = ['*', '?', '{', '}'];
const MAX_LOOKED_AT: usize = 20_000;
const MAX_PARTS: usize = 32;

/// A path or a glob from the checkout's root. It also covers whatever lies beneath a path.
#[derive(Clone)]
pub struct Pattern {
    /// The path or the glob, as it is stored and shown.
    pub text: String,
    /// `None` for a path.
    glob: Option<GlobMatcher>,
}

impl Pattern {
    /// Compiles a pattern that is already relative to the checkout's root.
    pub fn new(text: &str) -> Result<Self> {
        let glob = text.contains(WILD).then(|| compile(text)).transpose()?;
        Ok(Self {
            text: text.into(),
            glob,
        })
    }

    /// Compiles a pattern as a session wrote it. Links and `..` before the first wildcard are
    /// resolved, as they are in the paths that calls write.
    pub fn resolve(written: &str, workspace: &Workspace) -> Result<Self> {
        let wild_from = written
            .find(WILD)
            .map(|at| written[..at].rfind('/').map_or(0, |slash| slash + 1));
        let (start, rest) = written.split_at(wild_from.unwrap_or(written.len()));
        let start = workspace.resolve(start);
        let rest = rest.trim_end_matches('/');
        if written.is_empty() || !start.is_in_project() || rest.split('/').any(|part| part == "..")
        {
            return Err(Error::invalid(format!("`{written}` is not in the project")));
        }
        let is_folder = start.absolute().is_dir() || written.ends_with('/');
        let rest = if rest.is_empty() && is_folder {
            "**"
        } else {
            rest
        };
        let parts = [start.relative(), rest]
            .into_iter()
            .filter(|part| !["", "."].contains(part))
            .collect::<Vec<_>>()
            .join("/");
        let has_folders_in_braces = parts
            .split('/')
            .any(|part| part.matches('{').count() != part.matches('}').count());
        if parts.split('/').count() > MAX_PARTS
            || parts.matches("**").count() > 3
            || has_folders_in_braces
        {
            return Err(
                Error::invalid(format!("`{written}` is too intricate for a lease"))
                    .hint("claim several simpler paths"),
            );
        }
        Self::new(&parts)
    }

    /// Returns whether writing this path touches something that the pattern covers. Removing or
    /// restoring a folder touches all that is in it.
    pub fn is_touched_by(&self, path: &ProjectPath) -> bool {
        let name = path.relative();
        let is_covered = match &self.glob {
            Some(glob) => glob.is_match(name),
            None => Path::new(name).starts_with(&self.text),
        };
        let beneath = || {
            if name == "." {
                "**".into()
            } else {
                format!("{name}/**")
            }
        };
        let is_above = || match &self.glob {
            // `**/*.md` could be in any folder, and must not stop the removal of every one.
            Some(glob) if self.text.starts_with('*') => may_hold_a_match(path, glob),
            _ => overlap(&self.text, &beneath()),
        };
        path.is_in_project() && (is_covered || path.absolute().is_dir() && is_above())
    }

    /// Returns whether both name the same thing. A folder is the same whether or not it existed
    /// when it was claimed.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.text.trim_end_matches("/**") == other.text.trim_end_matches("/**")
    }

    /// Returns whether some path could be covered by both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let holds = |outer: &Self, inner: &Self| {
            outer.glob.is_none() && inner.text.starts_with(&format!("{}/", outer.text))
        };
        holds(self, other) || holds(other, self) || overlap(&self.text, &other.text)
    }
}

/// Whether a folder holds a file that matches, outside caches. One that is too large to look
/// through may.
fn may_hold_a_match(folder: &ProjectPath, glob: &GlobMatcher) -> bool {
    let is_worth_a_look = |entry: &DirEntry| {
        !entry.file_type().is_dir()
            || entry.file_name() != ".git" && !rebuilt::is_cache(entry.path())
    };
    let name = Path::new(if folder.relative() == "." {
        ""
    } else {
        folder.relative()
    });
    let entries = WalkDir::new(folder.absolute())
        .into_iter()
        .filter_entry(is_worth_a_look)
        .flatten();
    for (count, entry) in entries.enumerate() {
        let inside = entry.path().strip_prefix(folder.absolute());
        if count == MAX_LOOKED_AT || inside.is_ok_and(|inside| glob.is_match(name.join(inside))) {
            return true;
        }
    }
    false
}

fn compile(text: &str) -> Result<GlobMatcher> {
    let glob = wstack_text::glob::builder(&text.replace('[', "[[]"))
        .map_err(Error::limit)?
        .literal_separator(true)
        .build();
    glob.map(|glob| glob.compile_matcher())
        .map_err(|cause| Error::invalid(format!("`{text}` is not a glob: {}", cause.kind())))
}

/// Whether some path could match both. In doubt it could.
fn overlap(a: &str, b: &str) -> bool {
    let a = Vec::from_iter(a.split('/'));
    let b = Vec::from_iter(b.split('/'));
    // How many parts of each the start of such a path can use up.
    let mut open = vec![(0, 0)];
    let mut seen = HashSet::new();
    while let Some((i, j)) = open.pop() {
        match (a.get(i), b.get(j)) {
            _ if i > a.len() || j > b.len() || !seen.insert((i, j)) => {}
            (None, None) => return true,
            (Some(&"**"), _) | (_, Some(&"**")) => open.extend([(i + 1, j), (i, j + 1)]),
            (Some(one), Some(other)) if names_overlap(one, other) => open.push((i + 1, j + 1)),
            _ => {}
        }
    }
    false
}

fn names_overlap(a: &str, b: &str) -> bool {
    match (a.contains(WILD), b.contains(WILD)) {
        (false, false) => a == b,
        (true, false) => compile(a).map_or(true, |glob| glob.is_match(b)),
        (false, true) => names_overlap(b, a),
        (true, true) => {
            let [a_start, b_start] = [a, b].map(|name| name.split(WILD).next().unwrap_or_default());
            let [a_end, b_end] = [a, b].map(|name| name.rsplit(WILD).next().unwrap_or_default());
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;
    use crate::mutation::{generators, nested, pick};

    #[test]
    fn patterns_overlap_when_one_path_could_match_both() {
        let overlap = |pair: &str| {
            let [a, b] = [0, 1].map(|at| Pattern::new(pair.split(' ').nth(at).unwrap()).unwrap());
            assert_eq!(a.overlaps(&b), b.overlaps(&a), "{pair}");
            a.overlaps(&b)
        };
        for pair in [
            "src/** src/a.rs",
            "**/*.md docs/**",
            "src/a* src/*.rs",
            "new new/a/*.rs",
            "** a",
            "src/{a,b}.rs src/b.rs",
        ] {
            assert!(overlap(pair), "{pair}");
        }
        for pair in [
            "src/** docs/**",
            "**/*.md src/a.rs",
            "**/*.md **/*.rs",
            "src/* src/a/b",
            "src src2/a",
            "a/x* a/y*",
        ] {
            assert!(!overlap(pair), "{pair}");
        }
    }

    #[test]
    fn patterns_that_match_one_path_overlap() {
        for mut random in generators(100) {
            let names = Vec::from_iter(
                (0..random.usize(1..5)).map(|_| pick(&["a", "é.rs", "[id]"], &mut random)),
            );
            let [one, other] = [(); 2].map(|()| {
                let blur = |name: &&str| {
                    pick(
                        &["#", "#", "*", "**", "**/#", "#*", "*#", "{x,#}"],
                        &mut random,
                    )
                    .replace('#', name)
                };
                Pattern::new(&Vec::from_iter(names.iter().map(blur)).join("/")).unwrap()
            });
            assert!(
                one.overlaps(&other) && other.overlaps(&one),
                "{} {}",
                one.text,
                other.text
            );
        }
    }

    #[test]
    fn intricate_patterns_are_compared_or_refused() {
        let [a, b] = ["a", "b"].map(|end| Pattern::new(&("**/x/".repeat(16) + end)).unwrap());
        assert!(!a.overlaps(&b));
        assert!(Pattern::new(&nested("{", "a", "}")).is_err());
    }
}
