//! Skills, which are folders with a `SKILL.md`. The prompt names them, and the model reads one when
//! it needs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wstack_api::{Error, Result};

use super::front_matter::Document;
pub use super::library::FOLDERS;
use super::library::{self, Entry, Guidance, Kind};
use crate::scope::ScopeSettings;

/// One skill, as its front matter describes it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Skill {
    /// The name, which is also its slash command.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Its `SKILL.md`.
    pub file: PathBuf,
    /// The resolved path of that file, as it was judged.
    pub(crate) target: PathBuf,
    /// False for one that only a person may start.
    pub offered_to_model: bool,
}

/// The outcome of a search for skills.
#[derive(Default)]
pub(crate) struct Found {
    /// The skills, by name.
    pub skills: Vec<Skill>,
    /// What is wrong with those that were left out.
    pub problems: Vec<String>,
}

/// Finds the skills. Of two with one name, the first wins. May block.
pub(crate) fn discover(scope: &ScopeSettings, guidance: &Guidance) -> Found {
    if !guidance.skills {
        return Found::default();
    }
    let mut by_name = BTreeMap::new();
    let mut problems = Vec::new();
    for entry in library::entries(scope, guidance, Kind::Skill) {
        match read(entry) {
            Ok(skill) => {
                by_name.entry(skill.name.clone()).or_insert(skill);
            }
            Err(error) => problems.push(format!("a skill is left out: {}", error.message)),
        }
    }
    Found {
        skills: by_name.into_values().collect(),
        problems,
    }
}

fn read(
    Entry {
        file,
        target,
        is_readable,
        ..
    }: Entry,
) -> Result<Skill> {
    let shown = file.display();
    if !is_readable {
        let message = format!("`{shown}` leads out of the project, or is denied");
        return Err(Error::denied(message));
    }
    let document = Document::read(&target)?;
    let Some(description) = document.field("description") else {
        let message = format!("`{shown}` has no `description` between its `---` lines");
        return Err(Error::invalid(message));
    };
    let folder = file.parent().and_then(Path::file_name).unwrap_or_default();
    let name = document
        .field("name")
        .unwrap_or_else(|| folder.to_string_lossy().into());
    let disabled = document.field("disable-model-invocation");
    Ok(Skill {
        name: name.replace(' ', "-"),
        description,
        offered_to_model: disabled.is_none_or(|value| value.to_lowercase().starts_with("false")),
        file,
        target,
    })
}
