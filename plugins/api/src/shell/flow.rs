//! Where the values of a script's variables, substitutions and pipes come from.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Command, Quoting, Word, options};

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

/// Returns the variables that a command sets, each with where its value comes from.
pub(super) fn variables_set_by(command: &Command) -> Vec<(Name, Source)> {
    let assignments = match command.program() {
        Some("export" | "local" | "declare" | "readonly") => command.arguments(),
        Some("read" | "mapfile" | "readarray") => {
            let input = command.input.clone().unwrap_or(Source::Unknown);
            let names = options::operands(command.arguments(), &["-d", "-n", "-p", "-u"]);
            let read = |name: &Word| (Name::Variable(name.text.clone()), input.clone());
            return names.into_iter().map(read).collect();
        }
        _ if command.words.is_empty() => &command.assignments,
        _ => return Vec::new(),
    };
    assignments.iter().filter_map(variable_set_by).collect()
}

fn variable_set_by(assignment: &Word) -> Option<(Name, Source)> {
    let (name, value) = assignment.text.split_once('=')?;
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
    Some((Name::Variable(name.into()), Source::Words(words.into())))
}
