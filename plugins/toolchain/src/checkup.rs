//! Whether a project has the programs for a job, without running any.

use std::collections::BTreeSet;
use std::time::Duration;

use wstack_api::{Context, Result};

use crate::run::{name_of, words_of};
use crate::{Language, Package, Task, Toolchain};

impl Toolchain<'_> {
    /// What `program` says of each package at the project's root, in a folder of that, or around
    /// the session.
    pub fn check_up(
        cx: &Context,
        program: impl Fn(&Toolchain<'_>) -> Option<Result<String>>,
    ) -> Vec<Result<String>> {
        let (root, cwd) = (&cx.workspace().root, &cx.workspace().cwd);
        let folders = root
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let places: Vec<_> = folders.chain([root.clone(), cwd.clone()]).collect();
        let packages = places
            .iter()
            .flat_map(|place| Language::ALL.map(|it| Package::find(place, it, root)));
        let mut answers = Vec::new();
        for package in BTreeSet::from_iter(packages.flatten()) {
            let (language, tools) = (
                package.language.name(),
                Toolchain::new(cx, package, Duration::ZERO),
            );
            let Some(found) = program(&tools) else {
                continue;
            };
            let answer = found.and_then(|name| {
                tools
                    .require_trust(&name)
                    .map(|()| format!("{name} for {language}"))
            });
            if !answers.contains(&answer) {
                answers.push(answer);
            }
        }
        answers
    }

    /// The name of the program that a command from config starts, if that is installed.
    pub fn program_of(&self, command: &str) -> Result<String> {
        Ok(name_of(&self.command(&words_of(command)?)?.words[0]).into())
    }
}

impl<T> Task<T> {
    pub fn program(self) -> String {
        self.commands()
            .last()
            .map(|command| name_of(&command.words[0]).into())
            .unwrap_or_default()
    }
}

/// For a program that is the machine's, and never the project's own.
pub fn on_path(program: &str, cx: &Context) -> Result<String> {
    let found = which::which_in(program, cx.env().get("PATH"), &cx.workspace().cwd);
    found
        .map(|path| path.display().to_string())
        .map_err(|_| crate::run::missing(&[program]))
}
