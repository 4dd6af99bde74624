//! Follows a script's lists and pipes, to learn in which folders each command may run.

use std::collections::BTreeSet;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::vec;

use wstack_api::{Context, follow_links};

use super::place::Place;
use super::syntax::{self, Argument, Token};
use super::{git, programs};
use crate::command::denied_reads::is_one_of;

/// The shell's own words that change what later commands mean, or that start a block.
const CHANGING_THE_SHELL: &str = "! . : alias bind builtin case command coproc declare do done elif \
    else enable esac eval exec export fc fi for function getopts hash history if jobs let local \
    mapfile popd printf pushd read readarray readonly select set shopt source test [ then time \
    trap typeset unalias unset until wait while compgen";
/// Variables that only change how a program sorts or prints.
const HARMLESS_ASSIGNMENTS: &str = "LC_ALL=C LANG=C NO_COLOR=1 GIT_PAGER=cat PAGER=cat";
const MAX_COMMANDS: usize = 200;
const MAX_FOLDERS: usize = 16;

/// A command that only reads in the project, provided that git starts no program.
pub struct Inspection {
    /// The command's assignments, program and arguments.
    pub words: Vec<String>,
    /// The folders in which it may run git.
    pub git_folders: Vec<PathBuf>,
}

/// Returns the inspections in a script, or none if some part of it cannot be followed. May block.
pub fn inspections(script: &str, cx: &Context) -> Vec<Inspection> {
    let workspace = cx.workspace();
    let start = Place::new(&workspace.cwd, cx);
    if !start.has_usual_shell() {
        return Vec::new();
    }
    let tokens = syntax::tokens(script, workspace.user_home.as_deref());
    let inherited = cx.env().get("PWD").map(Path::new);
    let mut walk = Walk {
        tokens: tokens.into_iter().peekable(),
        cx,
        found: Vec::new(),
        steps: 0,
        may_have_changed_files: false,
        is_behind_link: inherited
            .is_some_and(|path| path != workspace.cwd && follow_links(path) == workspace.cwd),
    };
    match walk.sequence(BTreeSet::from([workspace.cwd.clone()])) {
        Some(()) if walk.tokens.peek().is_none() => walk.found,
        _ => Vec::new(),
    }
}

/// The folders that the shell may be in.
type Folders = BTreeSet<PathBuf>;

/// Where the shell may be after a command, by the command's exit status.
struct Outcome {
    succeeded: Folders,
    failed: Folders,
}

impl Outcome {
    fn unmoved(folders: &Folders) -> Self {
        Self {
            succeeded: folders.clone(),
            failed: folders.clone(),
        }
    }
}

/// One simple command.
#[derive(Default)]
struct Simple {
    words: Vec<Argument>,
    inputs: Vec<Argument>,
    writes_file: bool,
}

/// Each method that returns `None` has met something after which nothing is certain.
struct Walk<'a> {
    tokens: Peekable<vec::IntoIter<Token>>,
    cx: &'a Context,
    found: Vec<Inspection>,
    steps: usize,
    /// Whether a command has come that is no inspection.
    may_have_changed_files: bool,
    /// Whether the shell may know its folder by a link's name, from which `cd ..` leads elsewhere.
    is_behind_link: bool,
}

impl Walk<'_> {
    fn skip(&mut self, token: &Token) -> bool {
        self.tokens.next_if_eq(token).is_some()
    }

    /// Follows commands up to the end of the script or of a subshell.
    fn sequence(&mut self, mut folders: Folders) -> Option<()> {
        loop {
            while self.skip(&Token::End) {}
            if matches!(self.tokens.peek(), None | Some(Token::Close)) {
                return Some(());
            }
            let outcome = self.list(&folders)?;
            folders = &outcome.succeeded | &outcome.failed;
        }
    }

    /// Follows pipelines that `&&` and `||` join.
    fn list(&mut self, folders: &Folders) -> Option<Outcome> {
        let mut outcome = self.pipeline(folders)?;
        loop {
            if self.skip(&Token::And) {
                let next = self.pipeline(&outcome.succeeded)?;
                outcome.succeeded = next.succeeded;
                outcome.failed.extend(next.failed);
            } else if self.skip(&Token::Or) {
                let next = self.pipeline(&outcome.failed)?;
                outcome.succeeded.extend(next.succeeded);
                outcome.failed = next.failed;
            } else {
                return Some(outcome);
            }
        }
    }

    fn pipeline(&mut self, folders: &Folders) -> Option<Outcome> {
        let mut outcome = self.stage(folders)?;
        while self.skip(&Token::Pipe) {
            self.stage(folders)?;
            // Each stage has a shell of its own.
            outcome = Outcome::unmoved(folders);
        }
        Some(outcome)
    }

    fn stage(&mut self, folders: &Folders) -> Option<Outcome> {
        self.steps += 1;
        if self.steps > MAX_COMMANDS || folders.len() > MAX_FOLDERS {
            return None;
        }
        if !self.skip(&Token::Open) {
            let command = self.simple()?;
            return self.judge(&command, folders);
        }
        self.sequence(folders.clone())?;
        let is_closed = self.skip(&Token::Close) && self.is_at_end_of_command();
        is_closed.then(|| Outcome::unmoved(folders))
    }

    fn is_at_end_of_command(&mut self) -> bool {
        matches!(
            self.tokens.peek(),
            None | Some(Token::End | Token::And | Token::Or | Token::Pipe | Token::Close)
        )
    }

    fn simple(&mut self) -> Option<Simple> {
        let mut command = Simple::default();
        while !self.is_at_end_of_command() {
            match self.tokens.next()? {
                Token::Word(word) => command.words.push(word),
                Token::Input => command.inputs.push(self.word()?),
                Token::Output => command.writes_file |= self.word()?.text != "/dev/null",
                _ => return None,
            }
        }
        Some(command)
    }

    fn word(&mut self) -> Option<Argument> {
        match self.tokens.next()? {
            Token::Word(word) => Some(word),
            _ => None,
        }
    }

    fn judge(&mut self, command: &Simple, folders: &Folders) -> Option<Outcome> {
        let mut words = command.words.iter();
        let position = words.position(|word| !word.text.contains('='))?;
        let (assignments, words) = command.words.split_at(position);
        let (program, arguments) = words.split_first().filter(|(name, _)| !name.is_glob)?;
        if program.text == "cd" {
            if !assignments.is_empty() || !command.inputs.is_empty() || command.writes_file {
                return None;
            }
            self.note(command, Vec::new());
            return self.enter(arguments, folders);
        }

        let is_harmless = |word: &Argument| is_one_of(HARMLESS_ASSIGNMENTS, &word.text);
        let git_folders = self.check(&program.text, arguments, &command.inputs, folders);
        match git_folders.filter(|_| assignments.iter().all(is_harmless)) {
            Some(git_folders) if !command.writes_file => self.note(command, git_folders),
            None if is_one_of(CHANGING_THE_SHELL, &program.text) => return None,
            _ => self.may_have_changed_files = true,
        }
        Some(Outcome::unmoved(folders))
    }

    fn note(&mut self, command: &Simple, git_folders: Vec<PathBuf>) {
        let mut words: Vec<_> = command.words.iter().map(|word| word.text.clone()).collect();
        // That is how a parsed script lists it.
        if words[0] == "[" {
            words = vec!["test".into()];
        }
        self.found.push(Inspection { words, git_folders });
    }

    /// Returns the folders in which a command runs git, if it only reads the project from each of
    /// the folders that the shell may be in.
    fn check(
        &self,
        program: &str,
        arguments: &[Argument],
        inputs: &[Argument],
        folders: &Folders,
    ) -> Option<Vec<PathBuf>> {
        // A command that should never run, as after `cd src ||`, has no folder to be checked in.
        folders.first()?;
        let mut git_folders = Vec::new();
        for folder in folders {
            let place = Place::new(folder, self.cx);
            if !inputs.iter().all(|input| place.holds(input)) {
                return None;
            }
            if program == "git" {
                git_folders.push(git::folder_read_by(arguments, &place)?);
            } else if !programs::only_reads(program, arguments, &place) {
                return None;
            }
            if !place.is_installed(program) {
                return None;
            }
        }
        // An earlier command may have put another repository into a subfolder.
        let root = &self.cx.workspace().root;
        let is_at_root = |folder: &PathBuf| folder == root && root.join(".git").exists();
        let is_certain = !self.may_have_changed_files || git_folders.iter().all(is_at_root);
        is_certain.then_some(git_folders)
    }

    /// Follows a `cd` that stays in the project.
    fn enter(&mut self, arguments: &[Argument], folders: &Folders) -> Option<Outcome> {
        let [target] = arguments else { return None };
        folders.first()?;
        let path = Path::new(&target.text);
        let is_searched_for = self.cx.env().get("CDPATH").is_some() && !path.has_root();
        if target.is_glob || target.text.starts_with('-') || is_searched_for {
            return None;
        }
        let mut outcome = Outcome {
            succeeded: Folders::new(),
            failed: Folders::new(),
        };
        for folder in folders {
            let entered = Place::new(folder, self.cx).resolve(path)?;
            let written = folder.join(path);
            self.is_behind_link |= written.ancestors().any(Path::is_symlink);
            if self.is_behind_link && path.iter().any(|name| name == "..") {
                return None;
            }
            if self.may_have_changed_files || !written.join(".").is_dir() {
                outcome.failed.insert(folder.clone());
            }
            outcome.succeeded.insert(entered);
        }
        Some(outcome)
    }
}
