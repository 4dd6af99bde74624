//! Works out which files and folders a script's commands will get from variables, loops, pipes and
//! substitutions.

use super::values::Evaluator;
use super::{Command, Redirection, Script, Word};
use crate::{Environment, ProjectPath, Workspace};

/// Says what a command would print for this input, if it can be run beforehand without any effect.
pub type Rehearse<'a> = &'a mut dyn FnMut(&Command, Option<&str>) -> Option<String>;

/// A command with one of the values that its words stand for: `rm a` for `ls | xargs rm`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Foreseen {
    /// A redirection is given as the `tee` or `cat` that would open the same file.
    pub command: Command,
    /// False if a step on the way could not be followed, so that the command may never get this
    /// value.
    pub is_certain: bool,
    pub changes: Vec<ProjectPath>,
    /// The position of the command that it comes from.
    pub(super) position: usize,
}

impl Script {
    /// Lists the [`foreseen`](Self::foreseen) forms of the commands that change files, and of those
    /// that `is_wanted` chooses. Also gives a command its directory where only one is possible.
    /// Blocks.
    ///
    /// Call it before git's aliases are expanded, which moves the commands.
    pub fn foresee(
        &mut self,
        workspace: &Workspace,
        env: &Environment,
        is_wanted: impl Fn(&Command) -> bool,
        rehearse: Rehearse<'_>,
    ) {
        let bindings = std::mem::take(&mut self.bindings);
        let parsed = self.commands.clone();
        let mut evaluator = Evaluator::new(&parsed, &bindings, env, rehearse);
        for (position, command) in self.commands.iter_mut().enumerate() {
            if command.directory.is_none() {
                let had_unknown_files = command.has_unknown_files();
                command.directory = evaluator.only_directory(&command.site());
                self.has_foreseen_directory |= had_unknown_files && command.directory.is_some();
            }
            if is_wanted(command)
                || command.changes_named_files()
                || command.works_in_unknown_folder()
            {
                self.foreseen
                    .extend(forms_of(command, position, &mut evaluator));
            }
            self.foreseen
                .extend(deletions_of(command, position, &mut evaluator));
        }
        for redirection in &mut self.redirections {
            let mut command = redirection.as_command();
            if redirection.directory.is_none() {
                redirection.directory = evaluator.only_directory(&command.site());
                self.has_foreseen_directory |=
                    command.has_unknown_files() && redirection.directory.is_some();
                command.directory.clone_from(&redirection.directory);
            }
            if !parsed.is_empty() && (redirection.writes || is_wanted(&command)) {
                self.foreseen
                    .extend(forms_of(&mut command, 0, &mut evaluator));
            }
        }
        for foreseen in &mut self.foreseen {
            let paths = foreseen.command.changed_paths();
            foreseen.changes = paths.iter().map(|path| workspace.resolve(path)).collect();
        }
        // Git runs these in each submodule, and those belong to the checkout around them.
        if parsed.iter().any(visits_submodules) {
            for command in self.commands.iter_mut().filter(|command| command.implied) {
                command.is_blind = false;
            }
        }
    }

    /// Whether [`foresee`](Self::foresee) could find anything out.
    pub fn has_open_values(&self) -> bool {
        let is_open = |word: &Word| word.value().is_none();
        !self.bindings.is_empty()
            || self
                .commands
                .iter()
                .any(|command| command.program() == Some("find"))
            || self
                .commands
                .iter()
                .flat_map(|command| &command.words)
                .any(is_open)
            || self
                .redirections
                .iter()
                .any(|redirection| is_open(&redirection.target))
    }
}

impl Command {
    fn works_in_unknown_folder(&self) -> bool {
        let is_known = match self.program() {
            Some("git") => self.git_checkout().is_some(),
            _ => self.directory.is_some(),
        };
        !is_known && !self.is_read_only()
    }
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
    for action in find.positions_of(&["-delete"]).into_iter().take(8) {
        let found = evaluator.names_from(&find.printing_at(action));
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
                    is_certain: found.is_certain && !find.has_test_before(action),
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
    command.program() == Some("git") && is_foreach && !command.works_in_unknown_folder()
}
