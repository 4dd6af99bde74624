//! Finds the commands of a script that only read, and only inside the project. They need no
//! approval.
//!
//! Everything here is a list of what is known to be harmless: the shell's syntax, the programs,
//! their options, and a repository's settings. Whatever is not listed is left to the rules.

mod find;
mod git;
mod options;
mod place;
mod programs;
mod repository;
mod sed;
mod syntax;
mod walk;

use std::collections::BTreeMap;
use std::path::PathBuf;

use wstack_api::shell::{Command, Script, WordKind};
use wstack_api::{Context, Result, blocking};

use self::walk::Inspection;

/// Sets [`Command::only_reads_project`] on each command of which that is certain.
pub async fn mark(script: &mut Script, cx: &Context) -> Result<()> {
    // Asking git about a repository takes time, which is wasted if nothing depends on the answer.
    let matters = cx.asks_about_commands() || cx.is_read_only();
    if !matters || script.hidden.is_some() {
        return Ok(());
    }
    let text = script.text.clone();
    let context = cx.clone();
    let found = blocking(move || Ok(walk::inspections(&text, &context))).await?;

    let mut repositories = BTreeMap::new();
    let mut certain: Vec<Vec<String>> = Vec::new();
    for inspection in found {
        if has_harmless_repositories(&inspection, &mut repositories, cx).await {
            certain.push(inspection.words);
        }
    }

    // The script was parsed apart from this reading. A command is marked only if both readings
    // have the same words, and as often, so that none passes for its namesake elsewhere.
    let all: Vec<_> = script.commands.iter().map(words_of).collect();
    for (command, words) in script.commands.iter_mut().zip(&all) {
        let Some(text) = words else { continue };
        let in_script = all.iter().filter(|other| *other == words).count();
        let inspected = certain.iter().filter(|other| *other == text).count();
        command.only_reads_project = in_script == inspected;
    }
    Ok(())
}

/// Whether git would start no program in any folder that the command may run it in. `known` keeps
/// the answers.
async fn has_harmless_repositories(
    inspection: &Inspection,
    known: &mut BTreeMap<PathBuf, bool>,
    cx: &Context,
) -> bool {
    for folder in &inspection.git_folders {
        if !known.contains_key(folder) {
            known.insert(folder.clone(), repository::is_harmless(folder, cx).await);
        }
        if !known[folder] {
            return false;
        }
    }
    true
}

fn words_of(command: &Command) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for word in command.assignments.iter().chain(&command.words) {
        if word.kind == WordKind::Unresolved {
            return None;
        }
        words.push(word.text.clone());
    }
    Some(words)
}
