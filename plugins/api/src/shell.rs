//! Shell text as the commands it will run, so that rules need not guess from substrings.

mod files;
mod find;
mod flow;
mod foresight;
pub mod git_aliases;
mod heredocs;
mod launchers;
pub mod options;
mod parser;
mod read_only;
mod removals;
#[cfg(test)]
mod tests;
mod values;
mod variables;
mod words;
mod wrappers;

use std::path::{Path, PathBuf};

use self::flow::{Binding, Site, Source};
pub use self::foresight::{Foreseen, Foresight, Rehearse};
pub use self::removals::Removal;
use crate::Workspace;

/// Shell text, with the commands that it will run and the files that it redirects to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Script {
    /// The text as it was written.
    pub text: String,
    /// Every command, also those inside substitutions, `sh -c` and wrappers such as `timeout`.
    pub commands: Vec<Command>,
    /// Every redirection from or to a file.
    pub redirections: Vec<Redirection>,
    /// Why the script may run commands that are not listed.
    pub hidden: Option<String>,
    /// Whether the tool that built these commands knows that they only inspect, as a linter without
    /// `--fix` does.
    pub only_inspects: bool,
    /// What commands become once their variables and input are filled in. [`Foresight`] lists them.
    pub foreseen: Vec<Foreseen>,
    /// Whether a folder was worked out that the text does not name, so that no allow rule may rely
    /// on it.
    has_foreseen_directory: bool,
    bindings: Vec<Binding>,
}

impl Script {
    /// Reads bash, to be run in the workspace's directory.
    pub fn parse(text: &str, workspace: &Workspace) -> Self {
        let mut script = Self {
            text: text.into(),
            ..Self::default()
        };
        parser::Parser::new(&mut script, workspace).script(text);
        script
    }

    /// Returns the script of one program with its arguments, which is run without a shell.
    pub fn of_arguments(arguments: &[String], workspace: &Workspace) -> Self {
        let mut script = Self {
            text: arguments.join(" "),
            ..Self::default()
        };
        let words = arguments.iter().map(Word::literal).collect();
        parser::Parser::new(&mut script, workspace).run(Command {
            words,
            ..Command::default()
        });
        script
    }

    /// Returns whether the script is known to leave files as they are.
    pub fn is_read_only(&self) -> bool {
        let writes_file =
            |redirection: &Redirection| redirection.writes && !redirection.is_to_stream();
        self.hidden.is_none()
            && !self.redirections.iter().any(writes_file)
            && (self.only_inspects || self.commands.iter().all(Command::is_read_only))
    }
}

/// One simple command of a script.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Command {
    /// `NAME=value` words that set the command's environment.
    pub assignments: Vec<Word>,
    /// The program and its arguments. Empty if there are only assignments.
    pub words: Vec<Word>,
    /// The directory that it runs in, or `None` after a `cd` that cannot be followed.
    pub directory: Option<PathBuf>,
    /// Its input, if that is a here-document, a here-string, or what `echo` pipes in.
    pub stdin: Option<Word>,
    /// Whether it does nothing but prepare for other listed commands, as `cd`, `env` and `timeout`
    /// do.
    pub transparent: bool,
    /// Whether another listed command starts it as a part of its own work, as `flock` or a git
    /// alias does. Deny rules and guards judge it, and it needs no allow rule of its own.
    pub implied: bool,
    /// Whether its input is another command's output.
    pub is_piped_into: bool,
    /// Whether all that its words stand for is among the script's [`foreseen`](Script::foreseen)
    /// commands.
    pub is_foreseen: bool,
    /// Whether it throws work away in a folder that [`Foresight`] could not work out.
    pub is_blind: bool,
    /// Whether the tool that planned it has made sure that it only reads, and only in the project.
    /// It then needs no allow rule.
    pub only_reads_project: bool,
    /// A test in its loop decides for which of the loop's values it runs.
    is_conditional: bool,
    scope: Option<usize>,
    input: Option<Source>,
}

impl Command {
    /// Returns the program's name without its directory, if the name is certain.
    pub fn program(&self) -> Option<&str> {
        let name = self.words.first()?.value()?;
        let name = Path::new(name)
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or(name);
        let is_for_windows = |ending: &str| {
            ["exe", "cmd", "bat"]
                .iter()
                .any(|known| ending.eq_ignore_ascii_case(known))
        };
        Some(
            name.rsplit_once('.')
                .filter(|(_, ending)| is_for_windows(ending))
                .map_or(name, |(stem, _)| stem),
        )
    }

    /// Returns the words after the program.
    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Returns the options that come before the subcommand: `-C repo` in `git -C repo push origin`.
    pub fn leading_options(&self) -> &[Word] {
        &self.arguments()[..self.arguments().len() - self.subcommand().len()]
    }

    /// Returns the directory in which git works, after its `-C` options.
    pub fn git_directory(&self) -> Option<PathBuf> {
        let moves = self
            .leading_options()
            .windows(2)
            .filter(|pair| pair[0].text == "-C");
        moves.fold(self.directory.clone(), |directory, pair| {
            pair[1].path_from(directory.as_deref())
        })
    }

    /// Returns whether this is `git commit`, and no rehearsal of it.
    pub fn makes_commit(&self) -> bool {
        self.program() == Some("git")
            && matches!(self.subcommand(), [verb, rest @ ..]
                if verb.text == "commit" && rest.iter().all(|word| word.text != "--dry-run"))
    }

    /// Returns the arguments from the first one that is not an option: `push origin` in `git -C
    /// repo push origin`.
    pub fn subcommand(&self) -> &[Word] {
        options::skip(
            self.arguments(),
            options::taking_values(self.program().unwrap_or_default()),
        )
    }

    /// Returns whether the command is known to leave files as they are.
    pub fn is_read_only(&self) -> bool {
        self.transparent
            || self.only_reads_project
            || self.words.is_empty()
            || read_only::is_known_reader(self)
    }

    /// Returns the point of the script at which the command runs.
    fn site(&self) -> Site {
        Site {
            directory: self.directory.clone(),
            scope: self.scope,
        }
    }
}

/// One word of a command.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Word {
    /// The word without its quotes and escapes. Parts that only the shell can work out stay as
    /// written.
    pub text: String,
    /// How much of its value is known.
    pub kind: WordKind,
    quoting: Quoting,
    /// It is a glob that guesses at a list which the command gets when it runs.
    is_guess: bool,
}

/// How much of a word was in double quotes, where the shell neither splits a value nor expands its
/// wildcards.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Quoting {
    None,
    Part,
    All,
}

/// How much of a word's value is known, from most to least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum WordKind {
    /// The program receives exactly the word's text.
    Literal,
    /// The word has wildcards, which stand for names of files.
    Glob,
    /// The word has a variable, a substitution or the like, which only the shell can work out.
    Unresolved,
}

impl Word {
    /// Returns a word whose value is this text.
    pub fn literal(text: impl Into<String>) -> Self {
        Self::new(text, WordKind::Literal)
    }

    /// Returns a word whose value is not known.
    pub fn unresolved(text: impl Into<String>) -> Self {
        Self::new(text, WordKind::Unresolved)
    }

    fn new(text: impl Into<String>, kind: WordKind) -> Self {
        Self {
            text: text.into(),
            kind,
            quoting: Quoting::None,
            is_guess: false,
        }
    }

    /// The words with spaces between them, as `eval` reads them. `None` if there are none.
    fn joined(words: &[Self]) -> Option<Self> {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        Some(Self::new(
            texts.join(" "),
            words.iter().map(|word| word.kind).max()?,
        ))
    }

    /// Returns a word of the same kind with a part of the text, such as the value in
    /// `--name=value`.
    #[must_use]
    pub fn with_text(&self, text: &str) -> Self {
        Self {
            text: text.into(),
            ..*self
        }
    }

    /// Returns what the program receives, if that is certain.
    pub fn value(&self) -> Option<&str> {
        (self.kind == WordKind::Literal).then_some(&self.text)
    }

    /// Returns whether the word starts with `-` and is more than that.
    pub fn is_option(&self) -> bool {
        self.text.len() > 1 && self.text.starts_with('-')
    }

    /// Returns the path that the word names from `directory`, if that is certain.
    pub fn path_from(&self, directory: Option<&Path>) -> Option<PathBuf> {
        let path = crate::path::native(Path::new(self.value()?));
        if path.has_root() {
            Some(path.into())
        } else {
            Some(directory?.join(path))
        }
    }
}

/// A redirection from or to a file, such as `> log`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Redirection {
    /// The file.
    pub target: Word,
    /// The directory that a relative target is in, or `None` after a `cd` that cannot be followed.
    pub directory: Option<PathBuf>,
    /// Whether the file is written, and not read.
    pub writes: bool,
    /// Whether it writes at the end of the file, and leaves the rest.
    pub appends: bool,
    is_conditional: bool,
    scope: Option<usize>,
}
