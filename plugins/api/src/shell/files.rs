//! The files that a script is known to read or change.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::find::Find;
use super::{Command, Redirection, Script, Word, WordKind, options};
use crate::path::native;
use crate::{Effect, Workspace, follow_links};

const READERS: &[&str] = &[
    "cat", "head", "tail", "less", "more", "tac", "nl", "cut", "sort", "uniq", "strings", "base64",
    "xxd", "od", "diff", "source", ".",
];
/// Programs that read files, and whose first operand is a pattern or a program.
const FILTERS: &[&str] = &["grep", "egrep", "fgrep", "rg", "awk", "jq"];
const WRITERS: &[&str] = &["rm", "rmdir", "unlink", "tee", "touch", "truncate", "shred"];
/// With no other options than these, `find` acts on every file under its starting points.
const FIND_TAKES_ALL: &[&str] = &[
    "-delete",
    "-depth",
    "-mindepth",
    "-type",
    "-exec",
    "-print",
    "-f",
    "-rf",
];
const MAX_EXPANSIONS: usize = 5000;

impl Script {
    /// Returns the script's reads and changes of files, and the reasons why some are not known.
    pub(crate) fn file_effects(&self, workspace: &Workspace) -> Vec<Effect> {
        let mut effects = Vec::new();
        for redirection in &self.redirections {
            if redirection.is_to_stream() {
                continue;
            }
            effects.push(
                match redirection
                    .target
                    .path_from(redirection.directory.as_deref())
                {
                    Some(path) if redirection.writes => Effect::Modify(workspace.resolve(path)),
                    Some(path) => Effect::Read(workspace.resolve(path)),
                    None => Effect::Unknown(format!(
                        "where `{}` leads is only known when it runs",
                        redirection.target.text
                    )),
                },
            );
        }
        for command in &self.commands {
            match command.files() {
                Ok(Files { read, changed }) => {
                    let mut read: Vec<_> =
                        read.iter().map(|path| workspace.resolve(path)).collect();
                    // The list is a guess, and may hold a pattern such as `/api/`.
                    read.retain(|path| path.is_in_project() || !command.only_reads_project);
                    effects.extend(read.into_iter().map(Effect::Read));
                    effects.extend(
                        changed
                            .iter()
                            .map(|path| Effect::Modify(workspace.resolve(path))),
                    );
                }
                Err(reason) => effects.push(Effect::Unknown(reason)),
            }
        }
        let mut listed: HashSet<_> = effects.iter().filter_map(modified).collect();
        let certain = self.foreseen.iter().filter(|foreseen| foreseen.is_certain);
        for path in certain.flat_map(|foreseen| &foreseen.changes) {
            if listed.insert(path.absolute().to_owned()) {
                effects.push(Effect::Modify(path.clone()));
            }
        }
        if self.has_foreseen_directory {
            effects.push(Effect::Unknown(
                "its folder is only known when it runs".into(),
            ));
        }
        let mut words = self
            .commands
            .iter()
            .flat_map(|command| command.assignments.iter().chain(&command.words));
        let unresolved = words.find(|word| word.kind == WordKind::Unresolved);
        let unresolved =
            unresolved.map(|word| format!("`{}` is only known when it runs", word.text));
        effects.extend(self.hidden.clone().or(unresolved).map(Effect::Unknown));
        effects
    }
}

fn modified(effect: &Effect) -> Option<PathBuf> {
    if let Effect::Modify(path) = effect {
        Some(path.absolute().into())
    } else {
        None
    }
}

impl Redirection {
    /// Returns whether it leads to a standard stream or to nowhere, and not to a file.
    pub fn is_to_stream(&self) -> bool {
        matches!(
            self.target.value(),
            Some("/dev/null" | "/dev/stdin" | "/dev/stdout" | "/dev/stderr")
        )
    }
}

#[derive(Default)]
struct Files {
    read: Vec<PathBuf>,
    changed: Vec<PathBuf>,
}

impl Command {
    /// Returns the paths that the command is known to change, as it names them: links are not
    /// followed.
    pub fn changed_paths(&self) -> Vec<PathBuf> {
        self.files().map(|files| files.changed).unwrap_or_default()
    }

    /// Returns the paths that the command is known to read, as it names them.
    pub fn read_paths(&self) -> Vec<PathBuf> {
        self.files().map(|files| files.read).unwrap_or_default()
    }

    /// Whether the command is known to change files that its words name, whichever those are.
    pub(super) fn changes_named_files(&self) -> bool {
        if self.program() == Some("git") {
            let verb = self.subcommand().first().map(|verb| verb.text.as_str());
            return matches!(verb, Some("checkout" | "restore" | "rm" | "mv"));
        }
        // Plain names take the place of those that are not known yet.
        let words = self
            .words
            .iter()
            .map(|word| Word::literal(word.text.replace('/', "_")));
        let mut probe = Self {
            words: words.collect(),
            directory: Some(PathBuf::new()),
            ..Self::default()
        };
        if let Some(program) = self.program() {
            probe.words[0] = Word::literal(program);
        }
        !probe.changed_paths().is_empty() || matches!(self.program(), Some("cp" | "install" | "ln"))
    }

    /// Returns the files and folders whose contents the command is known to remove or overwrite.
    pub fn destroyed_paths(&self) -> Vec<PathBuf> {
        let program = self.program().unwrap_or_default();
        let operands = options::operands(self.arguments(), options::taking_values(program));
        let has = |names: &[&str]| {
            self.arguments()
                .iter()
                .any(|word| names.contains(&word.text.as_str()))
        };
        let through_links =
            |paths: Vec<PathBuf>| paths.iter().map(|path| follow_links(path)).collect();
        match program {
            "rm" | "unlink" => operands
                .iter()
                .flat_map(|word| self.matches_or_folder(word))
                .collect(),
            "find" if has(&["-delete", "rm"]) => {
                let starts: Vec<_> = self
                    .arguments()
                    .iter()
                    .take_while(|word| !word.is_option())
                    .collect();
                let is_test =
                    |word: &Word| word.is_option() && !FIND_TAKES_ALL.contains(&word.text.as_str());
                if self.arguments().iter().any(is_test) {
                    return self.changed_paths();
                }
                self.expand(&starts).unwrap_or_default()
            }
            "tee" if has(&["-a", "--append"]) => Vec::new(),
            "sed" | "perl" => self.changed_paths(),
            "tee" | "shred" | "truncate" | "dd" | "sort" | "curl" | "wget" => {
                through_links(self.changed_paths())
            }
            "cp" | "install" | "ln" | "mv" => {
                let targets = self
                    .transfer(operands)
                    .map(|files| files.changed)
                    .unwrap_or_default();
                let overwritten = targets
                    .into_iter()
                    .filter(|target| target.is_file())
                    .collect();
                if program == "cp" {
                    through_links(overwritten)
                } else {
                    overwritten
                }
            }
            _ => Vec::new(),
        }
    }

    /// Returns the paths that a word stands for, or the folder that holds them if there are too
    /// many.
    fn matches_or_folder(&self, word: &Word) -> Vec<PathBuf> {
        self.expand(&[word]).unwrap_or_else(|_| {
            let fixed = word.text.split(['*', '?', '[']).next().unwrap_or_default();
            let folder = Word::literal(fixed.rsplit_once('/').map_or(".", |(folder, _)| folder));
            Vec::from_iter(folder.path_from(self.directory.as_deref()))
        })
    }

    /// Returns the paths that the words stand for at this moment, with wildcards expanded. The
    /// error says why they are not known.
    pub fn expand(&self, words: &[&Word]) -> Result<Vec<PathBuf>, String> {
        let mut paths = Vec::new();
        for word in words
            .iter()
            .filter(|word| word.kind != WordKind::Unresolved)
        {
            let unknown = || {
                format!(
                    "which files `{}` names is only known when it runs",
                    word.text
                )
            };
            let base = if Path::new(&word.text).has_root() {
                Path::new("")
            } else {
                self.directory.as_deref().ok_or_else(unknown)?
            };
            if word.text.starts_with("/dev/") || word.text == "-" {
                continue;
            }
            if word.kind == WordKind::Literal {
                paths.push(base.join(native(Path::new(&word.text))));
                continue;
            }
            let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy()))
                .join(native(Path::new(&word.text.replace("**", "*"))));
            let matches = glob::glob(&pattern.to_string_lossy())
                .map_err(|_| unknown())?
                .flatten();
            let names_hidden = word
                .text
                .rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with('.'));
            let is_hidden = |path: &PathBuf| {
                path.file_name()
                    .is_none_or(|name| name.as_encoded_bytes().starts_with(b"."))
            };
            paths.extend(
                matches
                    .filter(|path| names_hidden || !is_hidden(path))
                    .take(MAX_EXPANSIONS),
            );
            if paths.len() >= MAX_EXPANSIONS {
                return Err(unknown());
            }
        }
        Ok(paths)
    }

    /// Returns what `cp` and `mv` read, and where it lands.
    fn transfer(&self, mut operands: Vec<&Word>) -> Result<Files, String> {
        let named = options::value_of(self.arguments(), &["-t", "--target-directory"]);
        let target = self
            .expand(named.as_ref().or_else(|| operands.pop()).as_slice())?
            .pop();
        let read = self.expand(&operands)?;
        let changed = match target {
            Some(target) if target.is_dir() => read
                .iter()
                .filter_map(|source| Some(target.join(source.file_name()?)))
                .collect(),
            target => Vec::from_iter(target),
        };
        Ok(Files { read, changed })
    }

    /// Returns the files in the working tree that git is told by name to change.
    fn changed_by_git(&self) -> Result<Files, String> {
        let Some((verb, arguments)) = self.subcommand().split_first() else {
            return Ok(Files::default());
        };
        let has = |flags: &[&str]| {
            arguments
                .iter()
                .any(|word| flags.contains(&word.text.as_str()))
        };
        let there = Self {
            directory: self.git_directory(),
            ..Self::default()
        };
        let named = || {
            there.expand(&options::operands(
                arguments,
                &["-s", "--source", "-b", "-B"],
            ))
        };
        let changed = match verb.text.as_str() {
            // A branch's name is not a file's.
            "checkout" if there.directory.is_some() => named()?
                .into_iter()
                .filter(|path| path.is_file() || has(&["--"]) && path.exists())
                .collect(),
            "restore" if !has(&["--staged", "-S"]) || has(&["--worktree", "-W"]) => named()?,
            "rm" | "mv" if !has(&["--cached", "-n", "--dry-run"]) => named()?,
            _ => Vec::new(),
        };
        Ok(Files {
            changed,
            read: Vec::new(),
        })
    }

    /// Whether the files that the command names cannot be told.
    pub(super) fn has_unknown_files(&self) -> bool {
        self.files().is_err()
    }

    fn files(&self) -> Result<Files, String> {
        let program = self.program().unwrap_or_default();
        let mut operands = options::operands(self.arguments(), options::taking_values(program));
        let has = |test: fn(&str) -> bool| {
            self.arguments()
                .iter()
                .any(|word| word.is_option() && test(&word.text))
        };
        let has_inline_program = match program {
            "sed" => !has(|option| {
                ["-e", "-f", "--expression", "--file"]
                    .iter()
                    .any(|name| option.starts_with(name))
            }),
            _ => FILTERS.contains(&program),
        };
        if has_inline_program && !operands.is_empty() {
            operands.remove(0);
        }
        let changes = |operands: &[&Word]| {
            Ok(Files {
                changed: self.expand(operands)?,
                read: Vec::new(),
            })
        };
        match program {
            "git" => self.changed_by_git(),
            "find" if has(|option| option == "-delete") => {
                changes(&Find(self).shallow_finds().iter().collect::<Vec<_>>())
            }
            "dd" => changes(
                options::value_of(self.arguments(), &["of"])
                    .as_ref()
                    .as_slice(),
            ),
            "curl" => changes(
                options::value_of(self.arguments(), &["-o", "--output", "-so", "-Lo"])
                    .as_ref()
                    .as_slice(),
            ),
            "wget" => changes(
                options::value_of(self.arguments(), &["-O", "--output-document"])
                    .as_ref()
                    .as_slice(),
            ),
            "sort" if has(|option| option == "-o") => changes(
                options::value_of(self.arguments(), &["-o"])
                    .as_ref()
                    .as_slice(),
            ),
            "perl"
                if has(|option| {
                    ["-i", "-pi", "-0pi"]
                        .iter()
                        .any(|flags| option.starts_with(flags))
                }) =>
            {
                changes(&operands)
            }
            "sed"
                if has(|option| {
                    option.starts_with("--in-place")
                        || !option.starts_with("--") && option.contains('i')
                }) =>
            {
                changes(&operands)
            }
            "cp" | "install" => self.transfer(operands),
            "ln" => self.transfer(operands).map(|files| Files {
                read: Vec::new(),
                ..files
            }),
            "mv" => self.transfer(operands).map(|files| Files {
                changed: [files.read, files.changed].concat(),
                read: Vec::new(),
            }),
            _ if program == "sed" || READERS.contains(&program) || FILTERS.contains(&program) => {
                Ok(Files {
                    read: self.expand(&operands)?,
                    changed: Vec::new(),
                })
            }
            _ if WRITERS.contains(&program) => changes(&operands),
            _ => Ok(Files::default()),
        }
    }
}
