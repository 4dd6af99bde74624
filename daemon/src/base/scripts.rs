//! Finds the files that a command from config runs as programs.

use std::path::{Path, PathBuf};

use wstack_api::Workspace;
use wstack_api::shell::{Command, Script};

use crate::base::rebuilt;

/// The names of the usual shells.
pub const SHELLS: [&str; 8] = [
    "sh",
    "bash",
    "zsh",
    "dash",
    "ksh",
    "fish",
    "pwsh",
    "powershell",
];
const INTERPRETERS: [&str; 10] = [
    "source", ".", "python", "python3", "node", "deno", "bun", "tsx", "ruby", "perl",
];

/// Returns the files that a program with its arguments runs, whether it starts in the project's
/// root or in the working directory. They need not exist.
pub fn run_by(words: &[String], workspace: &Workspace) -> Vec<PathBuf> {
    let mut scripts = Vec::new();
    for directory in [&workspace.root, &workspace.cwd] {
        let mut there = workspace.clone();
        there.cwd.clone_from(directory);
        let script = Script::of_arguments(words, &there);
        scripts.extend(script.commands.iter().filter_map(script_run_by));
    }
    scripts
}

/// Returns those of the files that are in the project, and that no build or installation replaces.
pub fn sources_run_by(words: &[String], workspace: &Workspace) -> Vec<PathBuf> {
    let is_rebuilt = |folder: &Path| rebuilt::is_cache(folder) || rebuilt::is_output(folder);
    let mut scripts = run_by(words, workspace);
    scripts.retain(|script| {
        let mut folders = script
            .ancestors()
            .take_while(|folder| *folder != workspace.root);
        script.starts_with(&workspace.root) && script.is_file() && !folders.any(is_rebuilt)
    });
    scripts
}

fn script_run_by(command: &Command) -> Option<PathBuf> {
    let program = command.program()?;
    let file = if SHELLS.contains(&program) || INTERPRETERS.contains(&program) {
        command
            .subcommand()
            .iter()
            .find(|word| word.text != "run" && !word.is_option())?
    } else {
        command
            .words
            .first()
            .filter(|word| word.text.contains(['/', '.']))?
    };
    file.path_from(command.directory.as_deref())
}
