//! Turns paths that lead into one checkout into the same paths in another.

use std::path::{Path, PathBuf};

use url::Url;
use wstack_api::follow_links;

/// A move from some checkouts of a repository to one more.
pub struct Relocation {
    /// The resolved roots to move from, the longest first. The destination is among them, since it
    /// may lie inside another.
    roots: Vec<PathBuf>,
    destination: PathBuf,
    /// How a text may spell each of the roots, in their order.
    spellings: Vec<Spelling>,
}

/// A root as a text names it, and the destination in the same form.
struct Spelling {
    old: String,
    new: String,
}

impl Relocation {
    /// Creates the move from the checkouts at `roots` to the one at `destination`.
    pub fn new(mut roots: Vec<PathBuf>, destination: &Path) -> Self {
        roots.push(destination.into());
        roots.sort_by_key(|root| std::cmp::Reverse(root.as_os_str().len()));
        let mut spellings = Vec::new();
        for root in &roots {
            spellings.push(Spelling {
                old: root.to_string_lossy().into(),
                new: destination.to_string_lossy().into(),
            });
            if let Ok(old) = Url::from_file_path(root)
                && let Ok(new) = Url::from_file_path(destination)
            {
                spellings.push(Spelling {
                    old: old.into(),
                    new: new.into(),
                });
            }
        }
        Self {
            roots,
            destination: destination.into(),
            spellings,
        }
    }

    /// Returns the roots that paths are moved away from.
    pub fn origins(&self) -> impl Iterator<Item = &PathBuf> {
        self.roots.iter().filter(|root| **root != self.destination)
    }

    /// Returns the counterpart of an absolute path that leads into one of the checkouts, also by
    /// way of a link.
    pub fn path(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_absolute() {
            return None;
        }
        if let Some(moved) = self.counterpart(path) {
            return Some(moved);
        }
        // A later link may lead out again, as a virtualenv's `python` does.
        let starts = Vec::from_iter(path.ancestors());
        starts.into_iter().rev().find_map(|start| {
            let mut moved = self.counterpart(&follow_links(start))?;
            moved.extend(path.strip_prefix(start).ok()?);
            Some(moved)
        })
    }

    /// Returns a text in which every path into one of the checkouts has been moved.
    pub fn text(&self, text: &str) -> String {
        let mut moved = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(letter) = rest.chars().next() {
            let before = &text[..text.len() - rest.len()];
            if may_start_path(before)
                && let Some(spelling) = self.spelling_at(rest)
            {
                moved += &spelling.new;
                rest = &rest[spelling.old.len()..];
            } else if letter == '/'
                && may_start_path(before)
                && let Some(spelling) = self.linked_path_at(rest)
            {
                moved += &spelling.new;
                rest = &rest[spelling.old.len()..];
            } else {
                moved.push(letter);
                rest = &rest[letter.len_utf8()..];
            }
        }
        moved
    }

    fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let mut roots = self.roots.iter();
        let inside = roots.find_map(|root| path.strip_prefix(root).ok())?;
        Some(self.destination.iter().chain(inside).collect())
    }

    /// Returns the root that a text starts with.
    fn spelling_at(&self, text: &str) -> Option<&Spelling> {
        self.spellings.iter().find(|spelling| {
            let after = text.strip_prefix(&spelling.old);
            after.is_some_and(|after| !after.starts_with(is_in_name))
        })
    }

    /// Returns the path that a text starts with, if a link takes it into one of the checkouts.
    fn linked_path_at(&self, text: &str) -> Option<Spelling> {
        let ends_path = |letter| letter != '/' && !is_in_name(letter);
        let old = text.split(ends_path).next()?;
        if old.starts_with("//") {
            return None;
        }
        Some(Spelling {
            new: self.path(old.as_ref())?.to_str()?.into(),
            old: old.into(),
        })
    }
}

/// Whether an absolute path can follow this text, as it can follow `=`, `-I` or `sqlite:///`.
fn may_start_path(before: &str) -> bool {
    let without_slashes = before.trim_end_matches('/');
    if without_slashes.len() < before.len() {
        return without_slashes.is_empty() || without_slashes.ends_with(':');
    }
    let is_after_option = before.ends_with("-I") || before.ends_with("-L");
    is_after_option || !before.ends_with(|letter| is_in_name(letter) || letter == '}')
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "._-+@~%".contains(letter)
}
