//! The files that a call names.

use std::path::{Path, PathBuf};

use crate::{Effect, Effects};

const SETTINGS_ENDINGS: &[&str] = &[
    "json",
    "jsonc",
    "yaml",
    "yml",
    "toml",
    "ini",
    "xml",
    "config",
    "conf",
    "cfg",
    "properties",
    "tfvars",
];
/// A longer string in a program is not taken for a path.
const LONGEST_PATH: usize = 200;

/// The paths that the call may read. Some are only words that could be paths.
pub fn read_by(effects: &Effects) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for effect in effects.iter() {
        if let Effect::Read(path) = effect {
            paths.push(path.absolute().into());
        }
    }
    for command in effects.commands() {
        let directory = command.directory.as_deref();
        paths.extend(
            command
                .arguments()
                .iter()
                .filter_map(|word| word.path_from(directory)),
        );
        // A program that is given as text names its files in quotes, as in
        // `python3 -c "open('config.json')"`.
        for program in command.arguments().iter().chain(&command.stdin) {
            let strings = program.text.split(['"', '\'']).skip(1);
            let names =
                strings.filter(|string| string.len() <= LONGEST_PATH && string.contains('.'));
            paths.extend(names.filter_map(|name| Some(directory?.join(name))));
        }
    }
    let redirections = effects.scripts().flat_map(|script| &script.redirections);
    for input in redirections.filter(|redirection| !redirection.writes) {
        paths.extend(input.target.path_from(input.directory.as_deref()));
    }
    paths
}

/// Whether the file is in a format from which a query picks single values.
pub fn is_settings_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| SETTINGS_ENDINGS.iter().any(|known| ending == *known))
}
