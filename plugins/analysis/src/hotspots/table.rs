//! What a language knows of its libraries.
//!
//! Names are set apart by spaces. `a.b` is the full name once imports are resolved, `.b` a method
//! of anything, `=b` a property that is assigned, and `:b` a key in a literal.

use std::collections::HashMap;

use super::Rule;

pub struct Table {
    pub sinks: &'static [Sink],
    pub helpers: &'static [(Helper, &'static str)],
    /// Names that the program's surroundings fix.
    pub constants: &'static str,
    /// Objects whose members are also global names.
    pub global_objects: &'static str,
}

pub struct Sink {
    pub rule: Rule,
    pub when: When,
    pub names: &'static str,
    /// What to write instead.
    pub safer: &'static str,
}

#[derive(Clone, Copy)]
pub enum When {
    /// The argument at this position is not constant.
    Argument(usize),
    /// Any argument is what the rule looks for.
    AnyArgument,
    /// An argument is put together from text and a variable. For names that harmless functions have
    /// too.
    Built,
    /// The call has a `shell` option, or its arguments are like `sh -c SCRIPT`.
    ThroughShell,
    /// As `AnyArgument`, if the receiver's name has one of these words.
    Receiver(&'static str),
}

/// What a call gives back. Its subject is the receiver for a method, and otherwise the first
/// argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Helper {
    /// Its subject, as far as risk goes.
    Keeps,
    /// The receiver and all arguments, as one text.
    Joins,
    /// As `printf` would.
    Formats,
    /// A number, or something else that cannot carry code.
    Harmless,
    /// A text or a list with nothing in it yet.
    Empty,
    /// Adds the arguments to the receiver.
    Appends,
    /// Adds the arguments to a command line.
    Collects,
    /// What the function that it is given returns.
    Maps,
    /// The entry for a key.
    LooksUp,
    /// Whether its subject holds the last argument. What that proves lasts to the end of the scope,
    /// so a language puts such a condition in a scope with its branches, unless it is negated and
    /// so guards what follows.
    Checks,
}

pub(super) struct Lookup {
    pub table: &'static Table,
    sinks: HashMap<&'static str, Vec<&'static Sink>>,
    helpers: HashMap<&'static str, Helper>,
}

impl Lookup {
    pub fn new(table: &'static Table) -> Self {
        let mut sinks = HashMap::<_, Vec<_>>::new();
        for sink in table.sinks {
            sink.names
                .split_whitespace()
                .for_each(|name| sinks.entry(name).or_default().push(sink));
        }
        let helpers = table
            .helpers
            .iter()
            .flat_map(|(helper, names)| names.split_whitespace().map(|it| (it, *helper)));
        Self {
            table,
            sinks,
            helpers: helpers.collect(),
        }
    }

    pub fn sinks(&self, name: &str) -> &[&'static Sink] {
        self.sinks.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn helper(&self, name: &str) -> Option<Helper> {
        self.helpers.get(name).copied()
    }

    /// Whether this is a listed name, or the start of one.
    pub fn knows(&self, path: &str) -> bool {
        let starts = |name: &&str| {
            name.strip_prefix(path)
                .is_some_and(|it| it.is_empty() || it.starts_with('.'))
        };
        self.sinks.keys().any(starts)
    }
}
