//! Shell text as the commands it will run, so that rules need not guess from substrings.

mod files;
mod find;
mod flow;
mod foresight;
mod git_aliases;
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

use self::flow::{Binding, Source};
pub use self::foresight::{Foreseen, Rehearse};
pub use self::removals::Removal;
use crate::Workspace;

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Script {
    pub text: String,
    /// Every command, also those inside substitutions, `sh -c` and wrappers such as `timeout`.
    pub commands: Vec<Command>,
    pub redirections: Vec<Redirection>,
    /// Why the script may run commands that are not listed.
    pub hidden: Option<String>,
    /// The tool that built these commands knows that they only inspect, as a linter without `--fix`
    /// does.
    pub only_inspects: bool,
    /// What commands become once their variables and input are filled in.
    /// [`foresee`](Self::foresee) lists them.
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

    /// One program with its arguments, run without a shell.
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
}

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Command {
    /// `NAME=value` words that set the command's environment.
    pub assignments: Vec<Word>,
    /// The program and its arguments. Empty if there are only assignments.
    pub words: Vec<Word>,
    /// `None` after a `cd` that cannot be followed.
    pub directory: Option<PathBuf>,
    /// A here-document, a here-string, or what `echo` pipes in.
    pub stdin: Option<Word>,
    /// It does nothing but prepare for other listed commands, as `cd`, `env` and `timeout` do.
    pub transparent: bool,
    /// Another listed command starts it as a part of its own work, as `flock` or a git alias does.
    /// Deny rules and guards judge it, and it needs no allow rule of its own.
    pub implied: bool,
    /// Its input is another command's output.
    pub is_piped_into: bool,
    /// All that its words stand for is among the script's [`foreseen`](Script::foreseen) commands.
    pub is_foreseen: bool,
    /// It throws work away in a folder that [`Script::foresee`] could not work out.
    pub is_blind: bool,
    /// A test in its loop decides for which of the loop's values it runs.
    is_conditional: bool,
    scope: Option<usize>,
    input: Option<Source>,
}

impl Command {
    /// The program's name without its directory.
    pub fn program(&self) -> Option<&str> {
        let name = self.words.first()?.value()?;
        let name = Path::new(name)
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or(name);
        let is_for_windows = |ending: &str| {
            ["exe", "cmd", "bat"]
                .iter()
                .any(|it| ending.eq_ignore_ascii_case(it))
        };
        Some(
            name.rsplit_once('.')
                .filter(|(_, ending)| is_for_windows(ending))
                .map_or(name, |(stem, _)| stem),
        )
    }

    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The options that come before the subcommand: `-C repo` in `git -C repo push origin`.
    pub fn leading_options(&self) -> &[Word] {
        &self.arguments()[..self.arguments().len() - self.subcommand().len()]
    }

    /// Where git works, after its `-C` options.
    pub fn git_directory(&self) -> Option<PathBuf> {
        let moves = self
            .leading_options()
            .windows(2)
            .filter(|pair| pair[0].text == "-C");
        moves.fold(self.directory.clone(), |directory, pair| {
            pair[1].path_from(directory.as_deref())
        })
    }

    /// Whether this is `git commit`, and no rehearsal of it.
    pub fn makes_commit(&self) -> bool {
        self.program() == Some("git")
            && matches!(self.subcommand(), [verb, rest @ ..]
                if verb.text == "commit" && rest.iter().all(|word| word.text != "--dry-run"))
    }

    /// The arguments from the first one that is not an option: `push origin` in
    /// `git -C repo push origin`.
    pub fn subcommand(&self) -> &[Word] {
        options::skip(
            self.arguments(),
            options::taking_values(self.program().unwrap_or_default()),
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Word {
    /// Without quotes and escapes. Parts that only the shell can work out stay as written.
    pub text: String,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum WordKind {
    Literal,
    /// Has wildcards, which stand for names of files.
    Glob,
    Unresolved,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Self {
        Self::new(text, WordKind::Literal)
    }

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

    /// A part of the word, such as the value in `--name=value`.
    #[must_use]
    pub fn with_text(&self, text: &str) -> Self {
        Self {
            text: text.into(),
            ..*self
        }
    }

    /// What the program receives, if that is certain.
    pub fn value(&self) -> Option<&str> {
        (self.kind == WordKind::Literal).then_some(&self.text)
    }

    pub fn is_option(&self) -> bool {
        self.text.len() > 1 && self.text.starts_with('-')
    }

    /// The path that the word names from `directory`, if that is certain.
    pub fn path_from(&self, directory: Option<&Path>) -> Option<PathBuf> {
        let path = crate::path::native(Path::new(self.value()?));
        if path.has_root() {
            Some(path.into())
        } else {
            Some(directory?.join(path))
        }
    }
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Redirection {
    pub target: Word,
    pub directory: Option<PathBuf>,
    pub writes: bool,
    /// It writes at the end of the file, and leaves the rest.
    pub appends: bool,
    is_conditional: bool,
    scope: Option<usize>,
}
