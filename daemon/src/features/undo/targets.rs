//! What a call is known to change, move or destroy in the project.

use std::collections::BTreeSet;
use std::path::Path;

use wstack_api::shell::Command;
use wstack_api::{Effects, Environment, follow_links};

use super::discard::Discard;
use super::folders::name_of;
use super::version::{ancestors, is_within};

const MAX_VISITED_ARGUMENTS: usize = 100;

/// All are names from the project's root, except that a tool may write a file outside it.
#[derive(Default)]
pub struct Targets {
    /// The call runs a program, which may change files that it does not name.
    pub is_command: bool,
    /// The paths that it names.
    pub files: BTreeSet<String>,
    /// The files and folders that it moves, and where it moves or copies any.
    pub moved: BTreeSet<String>,
    /// The files and folders that it removes or overwrites.
    pub doomed: BTreeSet<String>,
    /// The folders that its commands work in, and the paths among their arguments.
    pub visited: BTreeSet<String>,
    /// Its git commands that throw uncommitted work away.
    pub discards: Vec<Discard>,
}

impl Targets {
    /// Works out a call's targets in the project at `root`.
    pub fn of(effects: &Effects, root: &Path, env: &Environment) -> Self {
        let is_command = effects.scripts().next().is_some() || effects.is_unknown();
        let mut targets = Self {
            is_command,
            ..Self::default()
        };
        targets.files.extend(
            effects
                .writes()
                .filter(|write| !write.path.is_in_own_temporary())
                .map(|write| write.path.relative().to_owned()),
        );
        let changed = effects
            .written_paths()
            .filter_map(|path| name_in(root, path.absolute()));
        targets.files.extend(changed);
        for command in effects.commands() {
            targets.add_command(command, root);
        }
        for redirection in effects.scripts().flat_map(|script| &script.redirections) {
            let path = redirection
                .target
                .path_from(redirection.directory.as_deref());
            if let Some(path) = path.filter(|_| redirection.writes && !redirection.appends) {
                targets.doomed.extend(name_in(root, &follow_links(&path)));
            }
        }
        // This also follows variables, as in `rm -r "$DATA"`. What is only moved is not destroyed.
        for removal in effects.scripts().flat_map(|script| script.removals(env)) {
            let name = name_in(root, &removal.path).filter(|_| removal.is_whole);
            targets
                .doomed
                .extend(name.filter(|name| !targets.moved.contains(name)));
        }
        // In `mv data old && rm -r old`, what is removed is not there yet.
        let is_doomed =
            |name: &String| ancestors(name).any(|folder| targets.doomed.contains(folder));
        if targets
            .moved
            .iter()
            .any(|name| is_doomed(name) && !root.join(name).exists())
        {
            targets.doomed.extend(targets.moved.clone());
        }
        targets
    }

    /// Whether the call may go ahead only once what it destroys has been saved.
    pub fn destroys(&self) -> bool {
        !self.doomed.is_empty() || !self.discards.is_empty()
    }

    fn add_command(&mut self, command: &Command, root: &Path) {
        let verb = command.subcommand().first().map(|word| word.text.as_str());
        let moves = match command.program() {
            Some("git") => verb == Some("mv"),
            program => matches!(program, Some("mv" | "cp")),
        };
        // A call's effects name what a link leads to, where `rm` and `mv` change the link itself.
        for name in command
            .changed_paths()
            .iter()
            .filter_map(|path| name_in(root, path))
        {
            if moves {
                self.moved.insert(name.clone());
            }
            self.files.insert(name);
        }
        self.doomed.extend(
            command
                .destroyed_paths()
                .iter()
                .filter_map(|path| name_in(root, path)),
        );
        self.discards.extend(Discard::by(command, root));

        let directory = command.directory.as_deref();
        let arguments = command.arguments().iter().take(MAX_VISITED_ARGUMENTS);
        let paths = arguments
            .filter_map(|word| word.path_from(directory))
            .filter(|path| path.exists());
        for path in paths.chain(command.directory.clone()) {
            self.visited.extend(name_in(root, &path));
        }
    }
}

/// Returns the name of a path in the project, other than git's own files. A link at its end is not
/// followed, unless a slash comes after it.
fn name_in(root: &Path, path: &Path) -> Option<String> {
    let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let resolved = match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !is_folder => follow_links(parent).join(name),
        _ => follow_links(path),
    };
    let name = name_of(resolved.strip_prefix(root).ok()?)?;
    (!is_within(&name, ".git")).then_some(name)
}
