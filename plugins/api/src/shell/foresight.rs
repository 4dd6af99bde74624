//! Works out which files and folders a script's commands will get from variables, loops, pipes and
//! substitutions.

use super::find::Find;
use super::values::Evaluator;
use super::{Command, Redirection, Script, Word};
use crate::{Environment, ProjectPath, Workspace};

/// A function that returns what a command would print for this input, if the command can be run
/// beforehand without any effect.
pub type Rehearse<'a> = &'a mut dyn FnMut(&Command, Option<&str>) -> Option<String>;

/// A command with one of the values that its words stand for: `rm a` for `ls | xargs rm`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Foreseen {
    /// The command with its values filled in. A redirection is given as the `tee` or `cat` that
    /// would open the same file.
    pub command: Command,
    /// Whether every step on the way could be followed. Otherwise the command may never get this
    /// value.
    pub is_certain: bool,
    /// The paths that the command changes.
    pub changes: Vec<ProjectPath>,
    /// The position of the command that it comes from.
    pub(super) position: usize,
}

/// Works out what a script's commands will become once their variables and input are filled in.
pub struct Foresight<'a> {
    /// Where the script will run.
    pub workspace: &'a Workspace,
    /// The variables that the script starts with.
    pub env: &'a Environment,
    /// Chooses commands to foresee, beside those that change files.
    pub is_wanted: &'a dyn Fn(&Command) -> bool,
    /// Says what harmless commands print.
    pub rehearse: Rehearse<'a>,
}

impl Foresight<'_> {
    /// Returns whether the script has any value to work out.
    pub fn is_needed_by(script: &Script) -> bool {
        let is_open = |word: &Word| word.value().is_none();
        let has_open_word = |command: &Command| {
            command.program() == Some("find") || command.words.iter().any(is_open)
        };
        let mut targets = script
            .redirections
            .iter()
            .map(|redirection| &redirection.target);
        !script.bindings.is_empty()
            || script.commands.iter().any(has_open_word)
            || targets.any(is_open)
    }

    /// Lists the script's [`foreseen`](Script::foreseen) commands, and gives a command its
    /// directory where only one is possible. This blocks.
    ///
    /// Call it before git's aliases are expanded, which moves the commands.
    pub fn fill_in(self, script: &mut Script) {
        let Self {
            workspace,
            env,
            is_wanted,
            rehearse,
        } = self;
        let bindings = std::mem::take(&mut script.bindings);
        let parsed = script.commands.clone();
        let mut evaluator = Evaluator::new(&parsed, &bindings, env, rehearse);
        for (position, command) in script.commands.iter_mut().enumerate() {
            if command.directory.is_none() {
                let had_unknown_files = command.has_unknown_files();
                command.directory = evaluator.only_directory(&command.site());
                script.has_foreseen_directory |= had_unknown_files && command.directory.is_some();
            }
            if is_wanted(command)
                || command.changes_named_files()
                || works_in_unknown_folder(command)
            {
                script
                    .foreseen
                    .extend(forms_of(command, position, &mut evaluator));
            }
            script
                .foreseen
                .extend(deletions_of(command, position, &mut evaluator));
        }
        for redirection in &mut script.redirections {
            let mut command = redirection.as_command();
            if redirection.directory.is_none() {
                redirection.directory = evaluator.only_directory(&command.site());
                script.has_foreseen_directory |=
                    command.has_unknown_files() && redirection.directory.is_some();
                command.directory.clone_from(&redirection.directory);
            }
            if !parsed.is_empty() && (redirection.writes || is_wanted(&command)) {
                script
                    .foreseen
                    .extend(forms_of(&mut command, 0, &mut evaluator));
            }
        }
        for foreseen in &mut script.foreseen {
            let paths = foreseen.command.changed_paths();
            foreseen.changes = paths.iter().map(|path| workspace.resolve(path)).collect();
        }
        // Git runs these in each submodule, and those belong to the checkout around them.
        if parsed.iter().any(visits_submodules) {
            for command in script.commands.iter_mut().filter(|command| command.implied) {
                command.is_blind = false;
            }
        }
    }
}

fn works_in_unknown_folder(command: &Command) -> bool {
    let is_known = match command.program() {
        Some("git") => command.git_checkout().is_some(),
        _ => command.directory.is_some(),
    };
    !is_known && !command.is_read_only()
}

impl Redirection {
    fn as_command(&self) -> Command {
        let words = vec![
            Word::literal(if self.writes { "tee" } else { "cat" }),
            self.target.clone(),
        ];
        Command {
            words,
            directory: self.directory.clone(),
            scope: self.scope,
            is_conditional: self.is_conditional,
            ..Command::default()
        }
    }
}

/// Returns what a command becomes, and notes in it how much of that is known.
fn forms_of(
    command: &mut Command,
    position: usize,
    evaluator: &mut Evaluator<'_>,
) -> Vec<Foreseen> {
    let forms = evaluator.forms(command);
    command.is_foreseen = forms.is_certain && forms.is_complete;
    let has_known_folders = forms.is_certain
        && !forms.commands.is_empty()
        && !forms
            .commands
            .iter()
            .any(Command::discards_in_unknown_folder);
    command.is_blind = command.discards_in_unknown_folder() && !has_known_folders;
    let is_certain = forms.is_certain && !command.is_conditional;
    let foreseen = |command| Foreseen {
        command,
        is_certain,
        changes: Vec::new(),
        position,
    };
    forms.commands.into_iter().map(foreseen).collect()
}

/// Returns an `rm` for each file that `find -delete` removes. It removes a folder only once that is
/// empty.
fn deletions_of(find: &Command, position: usize, evaluator: &mut Evaluator<'_>) -> Vec<Foreseen> {
    let mut deletions = Vec::new();
    if find.program() != Some("find") {
        return deletions;
    }
    let directory = &find.directory;
    for action in Find(find).positions_of(&["-delete"]).into_iter().take(8) {
        let found = evaluator.names_from(&Find(find).printing_at(action));
        for name in found.texts.iter().map(Word::literal) {
            let entry = name
                .path_from(directory.as_deref())
                .and_then(|path| path.symlink_metadata().ok());
            if entry.is_some_and(|entry| entry.is_file() || !found.is_certain) {
                let words = vec![Word::literal("rm"), name];
                let command = Command {
                    words,
                    directory: directory.clone(),
                    ..Command::default()
                };
                deletions.push(Foreseen {
                    command,
                    is_certain: found.is_certain && !Find(find).has_test_before(action),
                    changes: Vec::new(),
                    position,
                });
            }
        }
    }
    deletions
}

fn visits_submodules(command: &Command) -> bool {
    let is_foreach = command
        .subcommand()
        .iter()
        .any(|word| word.text == "foreach");
    command.program() == Some("git") && is_foreach && !works_in_unknown_folder(command)
}
