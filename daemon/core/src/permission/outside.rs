//! What a person is asked about when a file tool reaches outside the project.

use std::ffi::OsStr;
use std::path::Path;

use wstack_api::{ProjectPath, Workspace};

use super::rule::Rule;

/// A call that is refused only because it reaches outside the project.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outside {
    /// The files and folders that are out of its reach.
    pub paths: Vec<ProjectPath>,
    /// The rules that would let the same call through next time.
    pub always: Vec<Rule>,
    /// Whether the work is meant to go on unwatched, so that the question must not hold it up.
    pub is_brief: bool,
}

/// Returns the rule to offer for reading a path outside the project. It covers the file's folder if
/// that is specific enough to be another project's or a library's, and otherwise only the path.
pub(super) fn rule_for_reading(path: &ProjectPath, workspace: &Workspace) -> Rule {
    let file = path.absolute();
    match file.parent() {
        Some(folder) if file.is_file() && is_specific(folder, workspace) => {
            Rule::for_reading_under(folder)
        }
        _ => Rule::for_path("read", path),
    }
}

fn is_specific(folder: &Path, workspace: &Workspace) -> bool {
    let home = workspace.user_home.as_deref();
    let holds_home = home.is_some_and(|home| home.starts_with(folder));
    if holds_home || workspace.root.starts_with(folder) {
        return false;
    }
    match home.and_then(|home| folder.strip_prefix(home).ok()) {
        // The first levels of a hidden folder hold settings and keys, as `.config/gh` does.
        Some(rest) if rest.starts_with("Library") || has_hidden_name(rest) => {
            rest.iter().count() >= 4
        }
        Some(rest) => rest.iter().count() >= 2,
        None => folder.ancestors().count() > 3 && !folder.file_name().is_some_and(is_hidden),
    }
}

fn has_hidden_name(path: &Path) -> bool {
    path.iter().any(is_hidden)
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}
