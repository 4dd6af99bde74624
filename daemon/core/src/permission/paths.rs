//! Path patterns, as allow and deny rules read them.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobSet};
use wstack_api::{ProjectPath, Workspace, follow_links, with_slashes};

/// A glob as in `.gitignore`: a bare name matches at any depth, and a directory covers what is in
/// it.
#[derive(Debug)]
pub(super) struct PathPattern {
    anchor: Anchor,
    /// The directories before the first wildcard.
    fixed: String,
    /// Whether it has no wildcard, and so names one file or folder.
    is_literal: bool,
    globs: [Glob; 2],
    /// The globs are compiled on first use, since most rules are never tried against a path.
    compiled: OnceLock<Option<GlobSet>>,
}

#[derive(Debug, PartialEq)]
enum Anchor {
    Project,
    Home,
    Filesystem,
}

impl PathPattern {
    pub fn parse(pattern: &str) -> Option<Self> {
        let (anchor, rest) = match (pattern.strip_prefix("~/"), pattern.strip_prefix("./")) {
            (Some(rest), _) => (Anchor::Home, rest.to_owned()),
            (_, Some(rest)) => (Anchor::Project, rest.to_owned()),
            // Claude Code's way to write an absolute path.
            _ if cfg!(unix) && pattern.starts_with("//") => {
                (Anchor::Filesystem, pattern[1..].to_owned())
            }
            _ if Path::new(pattern).has_root() => (Anchor::Filesystem, pattern.to_owned()),
            _ if pattern.trim_end_matches('/').contains('/') => {
                (Anchor::Project, pattern.to_owned())
            }
            _ => (Anchor::Project, format!("**/{pattern}")),
        };
        let base = rest.trim_end_matches("/**").trim_end_matches('/');
        let glob = |text: &str| {
            wstack_text::glob::builder(text)
                .ok()?
                .literal_separator(true)
                .case_insensitive(wstack_api::FILE_NAMES_IGNORE_CASE)
                .build()
                .ok()
        };
        let fixed: String = base
            .split_inclusive('/')
            .take_while(|name| !name.contains(['*', '?', '[', '{']))
            .collect();
        Some(Self {
            anchor,
            is_literal: fixed == base && !base.is_empty(),
            fixed,
            globs: [glob(base)?, glob(&format!("{base}/**"))?],
            compiled: OnceLock::new(),
        })
    }

    /// Returns the pattern that "always" saves: the file's directory if that is inside the project,
    /// else the file.
    pub fn to_save(path: &ProjectPath) -> String {
        let escaped = globset::escape(path.relative());
        match escaped.rsplit_once('/') {
            _ if !path.is_in_project() => escaped,
            Some((directory, _)) => format!("{directory}/**"),
            None => format!("./{escaped}"),
        }
    }

    /// Returns the one file or folder that a pattern from `/` or `~` names, if it has no wildcard.
    pub fn place(&self, workspace: &Workspace) -> Option<PathBuf> {
        match self.anchor {
            _ if !self.is_literal => None,
            Anchor::Project => None,
            Anchor::Home => Some(workspace.user_home.as_ref()?.join(&self.fixed)),
            Anchor::Filesystem => Some(PathBuf::from(&self.fixed)),
        }
    }

    pub fn is_absolute(&self) -> bool {
        self.anchor != Anchor::Project
    }

    /// Whether removing or moving this directory takes along something that the pattern names.
    pub fn lies_under(&self, directory: &Path, workspace: &Workspace) -> bool {
        self.fixed_paths(workspace)
            .any(|named| named.starts_with(directory) && named.exists())
    }

    /// Whether the path fits as a deny rule reads the pattern. A leading `/` also stands for the
    /// project's root, as in `.gitignore`.
    pub fn denies(&self, path: &Path, workspace: &Workspace) -> bool {
        let from_root = || {
            path.strip_prefix(&workspace.root)
                .map(|inside| Path::new("/").join(inside))
        };
        self.matches(path, workspace)
            || self.anchor == Anchor::Filesystem
                && from_root().is_ok_and(|path| self.matches(&path, workspace))
    }

    /// Does as [`denies`](Self::denies), also where a link or `..` is in the path or in the
    /// pattern.
    pub fn might_name(&self, path: &ProjectPath, workspace: &Workspace) -> bool {
        let as_the_pattern_spells_it = |named: PathBuf| {
            let rest = path.absolute().strip_prefix(follow_links(&named)).ok()?;
            Some(named.join(rest))
        };
        self.denies(path.absolute(), workspace)
            || path
                .link()
                .is_some_and(|link| self.denies(&workspace.root.join(link), workspace))
            || !self.fixed.is_empty()
                && self
                    .fixed_paths(workspace)
                    .filter_map(as_the_pattern_spells_it)
                    .any(|path| self.denies(&path, workspace))
    }

    /// Returns where the part before the first wildcard may lie, for a deny rule.
    fn fixed_paths(&self, workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
        let in_project = workspace.root.join(self.fixed.trim_start_matches('/'));
        let places = match self.anchor {
            Anchor::Project => [Some(in_project), None],
            Anchor::Home => [
                workspace
                    .user_home
                    .as_ref()
                    .map(|home| home.join(&self.fixed)),
                None,
            ],
            Anchor::Filesystem => [Some(in_project), Some(PathBuf::from(&self.fixed))],
        };
        places.into_iter().flatten()
    }

    pub fn matches(&self, path: &Path, workspace: &Workspace) -> bool {
        let from_anchor = match (&self.anchor, &workspace.user_home) {
            (Anchor::Project, _) => Some(path.strip_prefix(&workspace.root).unwrap_or(path)),
            (Anchor::Home, home) => home.as_ref().and_then(|home| path.strip_prefix(home).ok()),
            (Anchor::Filesystem, _) => Some(path),
        };
        let globs = self.compiled.get_or_init(|| GlobSet::new(&self.globs).ok());
        from_anchor
            .zip(globs.as_ref())
            .is_some_and(|(path, globs)| globs.is_match(with_slashes(path)))
    }
}
