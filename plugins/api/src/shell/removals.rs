//! What a script deletes, moves away or throws away, as far as its text and the session's variables
//! tell.

use std::path::{Path, PathBuf};

use super::variables::Variables;
use super::{Command, Script, Word, WordKind, options};
use crate::path::native;
use crate::{Environment, follow_links};

const MAX_MATCHES: usize = 5000;
/// What starts a part of a word that is only known when it runs.
const UNKNOWN: [char; 4] = ['$', '`', '{', '<'];
const WILDCARDS: [char; 3] = ['*', '?', '['];
/// The words of `find` that leave out no file.
const FIND_SELECTS_ALL: &[&str] = &[
    "-delete",
    "-depth",
    "-mindepth",
    "-type",
    "-xdev",
    "-print",
    "-print0",
    "-H",
    "-L",
    "-P",
];
const RSYNC_VALUES: &[&str] = &[
    "-e",
    "--rsh",
    "-f",
    "--filter",
    "--exclude",
    "--include",
    "--exclude-from",
    "--include-from",
    "--files-from",
    "--link-dest",
    "--backup-dir",
    "--log-file",
];

/// A place from which files will go.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Removal {
    /// The absolute path. Links are followed, but for a link that is itself what goes.
    pub path: PathBuf,
    /// Whether all of it goes. Otherwise some of what is under it does.
    pub is_whole: bool,
}

impl Removal {
    fn whole(path: PathBuf) -> Self {
        Self {
            path,
            is_whole: true,
        }
    }

    fn under(folder: &Path) -> Self {
        Self {
            path: follow_links(folder),
            is_whole: false,
        }
    }
}

impl Script {
    /// Returns the places from which the script removes files. It touches the disk only for
    /// commands that remove something.
    pub fn removals(&self, env: &Environment) -> Vec<Removal> {
        let mut removals = Vec::new();
        for (position, command) in self.commands.iter().enumerate() {
            let guessed = self.with_guessed_directory(position, env);
            removals.extend(
                Step {
                    script: self,
                    position,
                    command: guessed.as_ref().unwrap_or(command),
                    env,
                }
                .removals(),
            );
        }
        for foreseen in self.foreseen.iter().filter(|foreseen| foreseen.is_certain) {
            let step = Step {
                script: self,
                position: foreseen.position,
                command: &foreseen.command,
                env,
            };
            removals.extend(step.removals());
        }
        removals
    }

    /// Returns a command that follows `cd "$dir"`, in the directory that the variable is likely to
    /// name.
    pub fn with_guessed_directory(&self, position: usize, env: &Environment) -> Option<Command> {
        let command = self
            .commands
            .get(position)
            .filter(|command| command.directory.is_none())?;
        let earlier = &self.commands[..position];
        let last_move = earlier
            .iter()
            .rposition(|command| matches!(command.program(), Some("cd" | "pushd" | "popd")))?;
        let target = earlier[last_move]
            .subcommand()
            .first()
            .filter(|target| target.text != "-")?;
        let meanings = Variables::before(last_move, self, env).meanings(target);
        let directory = meanings
            .first()?
            .path_from(earlier[last_move].directory.as_deref())?;
        Some(Command {
            directory: Some(follow_links(&directory)),
            ..command.clone()
        })
    }
}

impl Command {
    /// Returns the top of the checkout whose files this git command works on.
    pub fn git_checkout(&self) -> Option<PathBuf> {
        let directory = self.git_directory();
        let leading = &self.arguments()[..self.arguments().len() - self.subcommand().len()];
        let named = options::value_of(leading, &["--work-tree"])
            .or_else(|| options::value_of(&self.assignments, &["GIT_WORK_TREE"]));
        if let Some(named) = named {
            return Some(follow_links(&named.path_from(directory.as_deref())?));
        }
        let directory = follow_links(&directory?);
        Some(
            directory
                .ancestors()
                .find(|folder| folder.join(".git").exists())
                .unwrap_or(&directory)
                .into(),
        )
    }

    /// Returns whether this is a git command that throws away uncommitted work without naming a
    /// file.
    pub fn wipes_git_changes(&self) -> bool {
        if self.program() != Some("git") {
            return false;
        }
        let Some((verb, arguments)) = self.subcommand().split_first() else {
            return false;
        };
        let has = |names: &[&str]| {
            arguments
                .iter()
                .any(|word| names.contains(&word.text.as_str()))
        };
        match verb.text.as_str() {
            "reset" => has(&["--hard"]),
            "clean" => !is_rehearsal(arguments),
            "stash" => !has(&["list", "show", "drop", "clear", "create", "pop", "apply"]),
            "checkout" | "switch" => has(&["-f", "--force", "--discard-changes"]),
            _ => false,
        }
    }

    /// Whether this is a git command that throws away uncommitted work in the files that it names.
    fn discards_named_files(&self) -> bool {
        let Some((verb, arguments)) = self.subcommand().split_first() else {
            return false;
        };
        let has = |names: &[&str]| {
            arguments
                .iter()
                .any(|word| names.contains(&word.text.as_str()))
        };
        match verb.text.as_str() {
            _ if self.program() != Some("git") => false,
            "checkout" => has(&["--", "."]),
            "restore" => !has(&["--staged", "-S"]) || has(&["--worktree", "-W"]),
            "rm" => !has(&["--cached"]) && !is_rehearsal(arguments),
            _ => false,
        }
    }

    /// Whether this is a git command that throws away uncommitted work for good. What is stashed
    /// can be had back.
    fn discards_with_git(&self) -> bool {
        self.discards_named_files()
            || self.wipes_git_changes() && self.subcommand()[0].text != "stash"
    }

    /// Whether the command throws away whatever work is in its folder, and that folder is not
    /// known.
    pub(super) fn discards_in_unknown_folder(&self) -> bool {
        if self.program() == Some("rm") {
            let operands = options::operands(self.arguments(), &[]);
            let takes_all = operands
                .iter()
                .any(|word| ["*", "./*"].contains(&word.text.as_str()));
            return takes_all && self.directory.is_none();
        }
        self.discards_with_git() && self.git_checkout().is_none()
    }
}

/// One command, in the script that may have set its variables or listed its files.
#[derive(Clone, Copy)]
struct Step<'a> {
    script: &'a Script,
    position: usize,
    command: &'a Command,
    env: &'a Environment,
}

impl Step<'_> {
    fn removals(self) -> Vec<Removal> {
        let arguments = self.command.arguments();
        let has = |name: &str| arguments.iter().any(|word| word.text == name);
        match self.command.program().unwrap_or_default() {
            "rm" | "unlink" | "shred" | "rimraf" => self.named(&options::operands(
                arguments,
                &["-n", "-s", "--iterations", "--size"],
            )),
            "npx" | "bunx" => match &options::operands(arguments, &[])[..] {
                [program, paths @ ..] if program.text == "rimraf" => self.named(paths),
                _ => Vec::new(),
            },
            "mv" => {
                let mut sources = options::operands(arguments, options::taking_values("mv"));
                if options::value_of(arguments, &["-t", "--target-directory"]).is_none() {
                    sources.pop();
                }
                self.named(&sources)
            }
            "find" if has("-delete") => self.found(),
            "rsync" if !is_rehearsal(arguments) => self.synced(),
            "tar" if has("--remove-files") => self.archived(),
            "git" => self.discarded_by_git(),
            _ => Vec::new(),
        }
    }

    fn named(self, words: &[&Word]) -> Vec<Removal> {
        let mut removals = Vec::new();
        for word in words.iter().flat_map(|word| self.meanings(word)) {
            if word.kind == WordKind::Unresolved && word.text.starts_with(UNKNOWN) {
                removals.extend(self.listed_earlier());
            } else {
                removals.extend(self.places(&word));
            }
        }
        removals
    }

    fn meanings(self, word: &Word) -> Vec<Word> {
        Variables::before(self.position, self.script, self.env).meanings(word)
    }

    /// Where a word leads. Of one that is partly unknown, that is the folder before the unknown
    /// part.
    fn places(self, word: &Word) -> Vec<Removal> {
        let from_here =
            |text: &str| Word::literal(text).path_from(self.command.directory.as_deref());
        if word.kind == WordKind::Literal {
            let path = from_here(&word.text).filter(|_| !word.text.is_empty());
            return Vec::from_iter(path.map(|path| Removal::whole(entry_at(&path, &word.text))));
        }
        let known = word
            .text
            .split(UNKNOWN)
            .next()
            .and_then(|text| text.split(WILDCARDS).next());
        let fixed_length = known
            .and_then(|text| text.rfind('/'))
            .map_or(0, |slash| slash + 1);
        let (fixed, varying) = word.text.split_at(fixed_length);
        let Some(folder) = from_here(fixed) else {
            return Vec::new();
        };
        let mut places = vec![Removal::under(&folder)];
        if word.kind == WordKind::Glob {
            places.extend(
                matches(&places[0].path, varying)
                    .into_iter()
                    .map(Removal::whole),
            );
        }
        places
    }

    /// For names that come from `xargs`, `find -exec`, a substitution or `read`.
    fn listed_earlier(self) -> Vec<Removal> {
        let earlier = &self.script.commands[..self.position];
        let source = earlier
            .iter()
            .rposition(|command| matches!(command.program(), Some("find" | "ls" | "mktemp")));
        let Some(position) = source else {
            return Vec::from_iter(self.command.directory.as_deref().map(Removal::under));
        };
        let lister = Step {
            position,
            command: &earlier[position],
            ..self
        };
        match lister.command.program() {
            // A filter may have followed the search. The names that are left are known, and are
            // judged one by one.
            Some("find") if self.command.is_foreseen && !self.command.is_conditional => lister
                .found()
                .into_iter()
                .map(|place| Removal {
                    is_whole: false,
                    ..place
                })
                .collect(),
            Some("find") => lister.found(),
            Some("ls") => {
                lister.searched(&options::operands(lister.command.arguments(), &[]), false)
            }
            _ => Vec::new(),
        }
    }

    fn found(self) -> Vec<Removal> {
        let is_expression = |word: &Word| word.is_option() || word.text == "(" || word.text == "!";
        let mut arguments = self.command.arguments();
        while arguments
            .first()
            .is_some_and(|word| ["-H", "-L", "-P"].contains(&word.text.as_str()))
        {
            arguments = &arguments[1..];
        }
        let starts: Vec<_> = arguments
            .iter()
            .take_while(|word| !is_expression(word))
            .collect();
        let mut tests = arguments
            .iter()
            .take_while(|word| !word.text.starts_with("-exec"));
        let selects_all =
            tests.all(|word| !word.is_option() || FIND_SELECTS_ALL.contains(&word.text.as_str()));
        self.searched(&starts, selects_all)
    }

    /// The folders that a search starts from, which is the current one if it names none.
    fn searched(self, starts: &[&Word], is_whole: bool) -> Vec<Removal> {
        let here = Word::literal(".");
        let starts = if starts.is_empty() { &[&here] } else { starts };
        let meanings = starts.iter().flat_map(|word| self.meanings(word));
        let places = meanings.flat_map(|word| self.places(&word));
        places
            .map(|place| Removal {
                is_whole: is_whole && place.is_whole,
                ..place
            })
            .collect()
    }

    fn synced(self) -> Vec<Removal> {
        let arguments = self.command.arguments();
        let has = |start: &str| arguments.iter().any(|word| word.text.starts_with(start));
        let is_local = |word: &&Word| {
            !word
                .text
                .split('/')
                .next()
                .is_some_and(|first| first.contains(':'))
        };
        let mut sources = options::operands(arguments, RSYNC_VALUES);
        let Some(target) = sources.pop() else {
            return Vec::new();
        };
        let mut removals = Vec::new();
        if has("--del") && is_local(&target) {
            let is_whole = !["--exclude", "--filter", "-f", "-C", "--files-from"]
                .into_iter()
                .any(has);
            for source in &sources {
                // `a/` replaces what is in the target, and `a` only the target's `a`.
                let name = source.text.rsplit(['/', ':']).next().unwrap_or_default();
                let mut replaced = target.with_text(&format!("{}/{name}", target.text));
                replaced.kind = target.kind.max(source.kind.min(WordKind::Glob));
                removals.extend(self.searched(&[&replaced], is_whole));
            }
        }
        if has("--remove-source-files") {
            sources.retain(is_local);
            removals.extend(self.named(&sources));
        }
        removals
    }

    fn archived(self) -> Vec<Removal> {
        let arguments = self.command.arguments();
        let mut members = options::operands(arguments, &["-C", "--directory", "--exclude"]);
        // The archive comes first, after the letters of `tar czf`.
        let has_letters = arguments.first().is_some_and(|word| !word.is_option());
        let names_archive = !arguments
            .iter()
            .any(|word| word.text.starts_with("--file="));
        members.drain(
            ..members
                .len()
                .min(usize::from(has_letters) + usize::from(names_archive)),
        );
        let moved = options::value_of(arguments, &["-C", "--directory"]);
        let directory = self.command.directory.as_deref();
        let directory = moved.map_or(directory.map(Into::into), |word| word.path_from(directory));
        Step {
            command: &Command {
                directory,
                ..Command::default()
            },
            ..self
        }
        .named(&members)
    }

    fn discarded_by_git(self) -> Vec<Removal> {
        let Some((verb, arguments)) = self.command.subcommand().split_first() else {
            return Vec::new();
        };
        if !self.command.discards_with_git() {
            return Vec::new();
        }
        let leading = &self.command.arguments()[..self.command.arguments().len() - arguments.len()];
        let moved =
            options::value_of(leading, &["-C"]).filter(|word| word.kind == WordKind::Unresolved);
        if let Some(moved) = moved {
            return self.searched(&[&moved], false);
        }
        let stays_below = verb.text == "clean" || self.command.discards_named_files();
        let checkout = self.command.git_checkout();
        let directory = self
            .command
            .git_directory()
            .map(|directory| follow_links(&directory));
        let below = directory.filter(|directory| {
            stays_below
                && checkout
                    .as_ref()
                    .is_some_and(|checkout| directory.starts_with(checkout))
        });
        Vec::from_iter(below.or(checkout).as_deref().map(Removal::under))
    }
}

/// Whether `-n` or `--dry-run` is among the options.
fn is_rehearsal(arguments: &[Word]) -> bool {
    let has_letter =
        |text: &str| text.starts_with('-') && !text.starts_with("--") && text.contains('n');
    arguments
        .iter()
        .any(|word| word.text == "--dry-run" || has_letter(&word.text))
}

/// `rm link` removes the link, and `rm -r link/` what it leads to.
fn entry_at(path: &Path, written: &str) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) if !written.ends_with('/') && !written.ends_with("/.") => {
            follow_links(parent).join(name)
        }
        _ => follow_links(path),
    }
}

/// What a glob stands for in a folder whose own links are resolved.
fn matches(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let escaped = glob::Pattern::escape(&folder.to_string_lossy());
    let whole = Path::new(&escaped).join(native(Path::new(&pattern.replace("**", "*"))));
    let names_hidden = pattern
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with('.'));
    let is_meant = |path: &PathBuf| {
        let text = path.to_string_lossy();
        let name = text
            .rsplit(std::path::is_separator)
            .next()
            .unwrap_or_default();
        name != "." && name != ".." && (names_hidden || !name.starts_with('.'))
    };
    let found = glob::glob(&whole.to_string_lossy())
        .into_iter()
        .flatten()
        .flatten();
    let found = found.filter(is_meant).take(MAX_MATCHES);
    if pattern.contains('/') {
        found.map(|path| entry_at(&path, pattern)).collect()
    } else {
        found.collect()
    }
}
