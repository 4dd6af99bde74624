//! Notes where the values of a script's variables, substitutions and pipes come from, as the script
//! is parsed.

use std::path::PathBuf;
use std::sync::Arc;

use super::parser::Parser;
use super::{Command, Quoting, Word, options};

const ENTERED: &str = "<target of cd>";

/// Gives a name its values, for the commands that follow in the same shell.
#[derive(Debug, Clone)]
pub(super) struct Binding {
    pub name: Name,
    pub source: Source,
    /// Where the source is worked out. Its scope is the binding before this one.
    pub site: Site,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Name {
    Variable(String),
    /// A text that is replaced wherever it stands, such as `$(ls)` or the `{}` of `find`.
    StandIn(String),
}

#[derive(Debug, Clone)]
pub(super) enum Source {
    Unknown,
    Words(Arc<[Word]>),
    /// The folder that `cd` enters when it is given this word.
    Folder(Word),
    /// The folder that the shell is in, or the one that it was in at an earlier point, if it
    /// skipped what came since.
    FolderHereOrAt(Site),
    /// What the script's command at this position prints.
    Output(usize),
    /// What a command prints that is not in the script, such as `cat list` for `< list`.
    Printed(Arc<Command>),
}

/// A point in a script.
#[derive(Debug, Clone)]
pub(super) struct Site {
    pub directory: Option<PathBuf>,
    /// The latest of the script's bindings that holds here.
    pub scope: Option<usize>,
}

impl Command {
    pub(super) fn site(&self) -> Site {
        Site {
            directory: self.directory.clone(),
            scope: self.scope,
        }
    }
}

impl Parser<'_> {
    pub fn bind(&mut self, name: Name, source: Source) {
        let site = Site {
            directory: self.directory.clone(),
            scope: self.scope,
        };
        self.scope = Some(self.script.bindings.len());
        self.script.bindings.push(Binding { name, source, site });
    }

    pub fn bind_variable(&mut self, name: &str, words: &[Word]) {
        self.bind(Name::Variable(name.into()), Source::Words(words.into()));
    }

    /// Notes that the shell is in a folder which nothing can tell.
    pub fn lose_directory(&mut self) {
        self.directory = None;
        self.bind(Name::Variable("PWD".into()), Source::Unknown);
    }

    /// Notes the folder that the shell is about to enter, and the one that it leaves.
    pub fn bind_move(&mut self, target: Word) {
        // The target is worked out first, since it may name the folder that was left before.
        self.bind(Name::StandIn(ENTERED.into()), Source::Folder(target));
        self.bind_variable("OLDPWD", &[Word::unresolved("$PWD")]);
        self.bind_variable("PWD", &[Word::unresolved(ENTERED)]);
    }

    /// Notes the variables that a command sets.
    pub fn bind_variables_of(&mut self, command: &Command) {
        let assignments = match command.program() {
            Some("export" | "local" | "declare" | "readonly") => command.arguments(),
            Some("read" | "mapfile" | "readarray") => {
                for name in options::operands(command.arguments(), &["-d", "-n", "-p", "-u"]) {
                    let input = command.input.clone().unwrap_or(Source::Unknown);
                    self.bind(Name::Variable(name.text.clone()), input);
                }
                return;
            }
            _ if command.words.is_empty() => &command.assignments,
            _ => return,
        };
        for assignment in assignments {
            let Some((name, value)) = assignment.text.split_once('=') else {
                continue;
            };
            let array = value
                .strip_prefix('(')
                .and_then(|rest| rest.strip_suffix(')'));
            let words = match (array, value.strip_prefix("~/")) {
                (Some(items), _) if items.contains("$(") => vec![Word::unresolved(items)],
                (Some(items), _) => {
                    let items = items.split_whitespace();
                    items
                        .map(|item| Word::unresolved(item.trim_matches(['"', '\''])))
                        .collect()
                }
                (None, Some(rest)) => vec![Word::unresolved(format!("$HOME/{rest}"))],
                (None, None) => vec![Word {
                    quoting: Quoting::All,
                    ..assignment.with_text(value)
                }],
            };
            self.bind_variable(name, &words);
        }
    }

    /// Notes the arguments that follow the text of `sh -c`.
    pub fn bind_parameters(&mut self, words: &[Word]) {
        for (number, word) in words.iter().enumerate().take(10) {
            self.bind_variable(&number.to_string(), std::slice::from_ref(word));
        }
        self.bind_variable("@", words.get(1..).unwrap_or_default());
    }

    /// Makes a file the input of the current statement.
    pub fn read_from(&mut self, file: &Word) {
        let words = vec![Word::literal("cat"), file.clone()];
        let cat = Command {
            words,
            directory: self.directory.clone(),
            scope: self.scope,
            ..Command::default()
        };
        self.input = Some(Source::Printed(cat.into()));
    }
}
