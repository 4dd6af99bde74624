//! Skills: folders with a `SKILL.md`. The prompt names them, and the model reads one when it needs
//! it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wstack_api::{Error, Result, follow_links};

use crate::front_matter::Document;
use crate::{Guidance, ScopeSettings};

/// The folders, in a project or a home directory, that may hold `skills` and `commands`. The first
/// wins.
pub const FOLDERS: [&str; 3] = [".wrongstack", ".agents", ".claude"];

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
    /// False for one that only a person may start.
    pub offered_to_model: bool,
}

/// The skills by name, and what is wrong with those that were left out.
pub fn discover(scope: &ScopeSettings, guidance: &Guidance) -> (Vec<Skill>, Vec<String>) {
    let (mut skills, mut problems) = (BTreeMap::new(), Vec::new());
    let files = if guidance.skills {
        library_files(scope, guidance, "skills", Kind::Skill)
    } else {
        Vec::new()
    };
    for (_, file) in files {
        match file.and_then(read) {
            Ok(skill) => _ = skills.entry(skill.name.clone()).or_insert(skill),
            Err(error) => problems.push(format!("a skill is left out: {}", error.message)),
        }
    }
    (skills.into_values().collect(), problems)
}

fn read(file: PathBuf) -> Result<Skill> {
    let document = Document::read(&file)?;
    let folder = file
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default()
        .to_string_lossy();
    let description = document.field("description").ok_or_else(|| {
        Error::invalid(format!(
            "`{}` has no `description` between its `---` lines",
            file.display()
        ))
    })?;
    Ok(Skill {
        name: document
            .field("name")
            .unwrap_or(folder.into())
            .replace(' ', "-"),
        offered_to_model: document
            .field("disable-model-invocation")
            .is_none_or(|it| it.to_lowercase().starts_with("false")),
        description,
        file,
    })
}

pub(crate) fn entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
        .collect();
    paths.sort();
    paths
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Skill,
    Command,
}

/// People group both in folders. A skill's own folders hold no further skills.
fn find(directory: &Path, kind: Kind, depth: usize) -> Vec<PathBuf> {
    let within = |entry: PathBuf| match kind {
        Kind::Skill if entry.join("SKILL.md").is_file() => vec![entry.join("SKILL.md")],
        Kind::Command if entry.is_file() && entry.extension().is_some_and(|it| it == "md") => {
            vec![entry]
        }
        _ if depth > 0 => find(&entry, kind, depth - 1),
        _ => Vec::new(),
    };
    entries(directory).into_iter().flat_map(within).collect()
}

/// The files in each folder of this name, with their paths from there. The project's come
/// before the user's.
pub(crate) fn library_files(
    scope: &ScopeSettings,
    guidance: &Guidance,
    name: &str,
    kind: Kind,
) -> Vec<(PathBuf, Result<PathBuf>)> {
    let project = FOLDERS.map(|folder| (scope.workspace.root.join(folder), true));
    let mut found = Vec::new();
    for (folder, is_projects) in project
        .into_iter()
        .chain(guidance.user_folders.iter().map(|it| (it.clone(), false)))
    {
        for file in find(&folder.join(name), kind, 2) {
            let inner = file
                .strip_prefix(folder.join(name))
                .unwrap_or(&file)
                .to_owned();
            // A repository could link to a private file.
            found.push(
                match is_projects
                    && !scope
                        .policy
                        .may_read(&follow_links(&file), &scope.workspace)
                {
                    true => (
                        inner,
                        Err(Error::denied(format!(
                            "`{}` leads out of the project, or is denied",
                            file.display()
                        ))),
                    ),
                    false => (inner, Ok(file)),
                },
            );
        }
    }
    found
}
