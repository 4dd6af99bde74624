//! Finds the files of skills and commands.

use std::path::{Path, PathBuf};

use wstack_api::follow_links;

use crate::scope::ScopeSettings;

/// The folders, in a project or a home directory, that may hold `skills` and `commands`. The first
/// wins.
pub const FOLDERS: [&str; 3] = [".wrongstack", ".agents", ".claude"];

/// How many levels of folders people may group their files in.
const MAX_DEPTH: usize = 2;

/// Where the user keeps skills, commands and instructions. The project's are in its workspace.
#[derive(Debug, Clone)]
pub struct Guidance {
    /// Whether skills are offered at all.
    pub skills: bool,
    /// The folders that may hold the user's own `skills` and `commands`.
    pub user_folders: Vec<PathBuf>,
    /// A file of instructions that hold in every project.
    pub user_instructions: Option<PathBuf>,
}

impl Default for Guidance {
    fn default() -> Self {
        Self {
            skills: true,
            user_folders: Vec::new(),
            user_instructions: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Skill,
    Command,
}

/// The file of one skill or command.
pub(super) struct Entry {
    pub file: PathBuf,
    /// The file's resolved path, which is the one that is judged and read.
    pub target: PathBuf,
    /// The file's path from its `skills` or `commands` folder.
    pub inner: PathBuf,
    /// False if a project's file is denied, or is a link to a private one.
    pub is_readable: bool,
}

/// Returns the files of one kind. The project's come before the user's. May block.
pub(super) fn entries(scope: &ScopeSettings, guidance: &Guidance, kind: Kind) -> Vec<Entry> {
    let mut all = Vec::new();
    for folder in FOLDERS {
        all.extend(entries_in(&scope.workspace.root.join(folder), kind));
    }
    for entry in &mut all {
        entry.is_readable = scope.may_read(&entry.target);
    }
    for folder in &guidance.user_folders {
        all.extend(entries_in(folder, kind));
    }
    all
}

fn entries_in(folder: &Path, kind: Kind) -> Vec<Entry> {
    let top = match kind {
        Kind::Skill => folder.join("skills"),
        Kind::Command => folder.join("commands"),
    };
    let entry = |file: PathBuf| Entry {
        inner: file.strip_prefix(&top).unwrap_or(&file).into(),
        target: follow_links(&file),
        file,
        is_readable: true,
    };
    find(&top, kind, MAX_DEPTH).into_iter().map(entry).collect()
}

/// Walks a folder in the order of its names. A skill's own folders hold no further skills.
fn find(folder: &Path, kind: Kind, depth: usize) -> Vec<PathBuf> {
    let listing = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listing.map(|entry| entry.path()).collect();
    paths.sort();
    let mut files = Vec::new();
    for path in paths {
        let is_markdown = path.extension().is_some_and(|ending| ending == "md");
        match kind {
            Kind::Skill if path.join("SKILL.md").is_file() => files.push(path.join("SKILL.md")),
            Kind::Command if is_markdown && path.is_file() => files.push(path),
            _ if depth > 0 => files.extend(find(&path, kind, depth - 1)),
            _ => {}
        }
    }
    files
}
