//! Where feature flags are read and declared.

mod forms;
mod inventory;
mod reader;

use std::collections::HashMap;

use regex::Regex;
use tree_sitter::Node;

pub use self::inventory::{Computed, Flag, Inventory, Spot, Standing};
use crate::{Facet, Gap, LANGUAGES, Source, Text};

pub trait Flags {
    fn flag_syntax<'t>(&self, node: Node<'t>, source: &Source) -> Option<Syntax<'t>>;

    /// The flags of conditional compilation that this very node tests.
    fn build_flags(&self, _node: Node<'_>, _above: &[Node<'_>], _source: &Source) -> Vec<Read> {
        Vec::new()
    }

    /// The name of the file that declares those for the folder that it is in.
    fn flag_manifest(&self) -> Option<Manifest> {
        None
    }

    /// Whether `flags.x` is worth listing on no other evidence. It is not where that is usually a
    /// bit set or a command line.
    fn lists_plain_flags(&self) -> bool {
        false
    }
}

pub struct Manifest {
    pub file_name: &'static str,
    /// `None` for one that governs no code.
    pub read: fn(&str) -> Result<Option<Vec<Declared>>, String>,
}

/// The few forms that flags and their keys are written in.
pub enum Syntax<'t> {
    Call {
        callee: Node<'t>,
        arguments: Vec<Node<'t>>,
    },
    Member {
        object: Node<'t>,
        name: Node<'t>,
    },
    /// A name in a module or a type, where that is written differently from a member.
    Path {
        parent: Node<'t>,
        name: Node<'t>,
    },
    Index {
        object: Node<'t>,
        key: Node<'t>,
    },
    /// A variable or a constant with its value, or a class or an enum with its body.
    Binding {
        name: Node<'t>,
        value: Node<'t>,
    },
    /// It takes these members out of a value.
    Unpacking {
        names: Vec<Node<'t>>,
        value: Node<'t>,
    },
    /// Its parts are entries or bindings.
    Table,
    Entry {
        key: Node<'t>,
        value: Node<'t>,
    },
    /// It changes what `target` names.
    Assignment {
        target: Node<'t>,
    },
    /// It has the value of the node in it, as parentheses and casts do.
    Wrapper(Node<'t>),
}

/// What one file says about flags.
#[derive(Debug, Default)]
pub struct Facts {
    pub reads: Vec<Read>,
    pub declared: Vec<Declared>,
    pub declares: Declares,
    /// Names, or `Table.name`, with the strings that they stand for.
    pub constants: Vec<(Box<str>, Box<str>)>,
    /// Why its declarations could not be read.
    pub flaw: Option<Gap>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Declares {
    #[default]
    Nothing,
    /// Flags in a table in code.
    Table,
    /// Flags in a data file, which a flag service may also load.
    Catalogue,
    /// Flags that are asked for at run time, and maybe more than it names.
    Partly,
    /// The build flags of its folder.
    Package,
}

#[derive(Debug, Clone)]
pub struct Declared {
    pub name: String,
    pub line: u32,
    /// It has an effect even if no code reads it.
    pub acts_alone: bool,
}

#[derive(Debug, Clone)]
pub struct Read {
    pub key: Key,
    pub line: u32,
    pub channel: Channel,
    pub certainty: Certainty,
}

#[derive(Debug, Clone)]
pub enum Key {
    Literal(String),
    /// A name in code, whose case and separators may differ from the key's. `constant` may stand
    /// for the key.
    Member {
        name: String,
        constant: Option<Reference>,
    },
    Constant(Reference),
    /// The expression, which only a run can evaluate.
    Computed(String),
}

/// A constant of another file.
#[derive(Debug, Clone)]
pub struct Reference {
    /// With dots between its names.
    pub path: String,
    /// The last name of the module that it is imported from. Without one, it is in the same folder.
    pub module: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    /// The project's own function or table.
    Code,
    Service(&'static str),
    /// Conditional compilation, by what the language calls such a flag.
    Build(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// It is no read: a build script declares the flag here.
    Declaration,
    /// It counts only as a use of a flag that is declared.
    IfDeclared,
    /// It is listed, and never called undeclared.
    Possible,
    Certain,
}

impl Facet for Facts {
    type Input = Source;
    const READS_GENERATED: bool = true;

    fn of(source: &Source) -> Self {
        Self::with_patterns(source, &[])
    }
}

impl Facts {
    /// The patterns name further calls and members that read a flag.
    pub fn with_patterns(source: &Source, patterns: &[Regex]) -> Self {
        reader::read(source, patterns)
    }

    pub fn is_manifest(path: &str) -> bool {
        manifest_at(path).is_some()
    }

    pub fn of_manifest(file: &Text) -> Self {
        match manifest_at(&file.path).map_or(Ok(None), |it| (it.read)(&file.text)) {
            Ok(None) => Self::default(),
            Ok(Some(declared)) => Self {
                declared,
                declares: Declares::Package,
                ..Self::default()
            },
            Err(why) => Self::unknown_list(&file.path, Gap::Other(why)),
        }
    }

    /// Of a manifest or a flag file that cannot be read. No flag that it might declare is called
    /// undeclared.
    pub fn unknown_list(path: &str, why: Gap) -> Self {
        let declares = if Self::is_manifest(path) {
            Declares::Package
        } else {
            Declares::Partly
        };
        Self {
            flaw: Some(why),
            declares,
            ..Self::default()
        }
    }
}

fn manifest_at(path: &str) -> Option<Manifest> {
    let name = path.rsplit('/').next()?;
    LANGUAGES
        .iter()
        .filter_map(|it| it.flag_manifest())
        .find(|it| it.file_name == name)
}

/// Finds the lines of keys in a data file, whose parser does not keep them.
pub struct KeyLines<'a>(HashMap<&'a str, (bool, u32)>);

impl<'a> KeyLines<'a> {
    pub fn new(text: &'a str, from_line: usize) -> Self {
        let mut found = HashMap::new();
        for (row, line) in text.lines().enumerate().skip(from_line) {
            let words = line.split(|it: char| it.is_whitespace() || "\"':=,{}[]".contains(it));
            for (at, word) in words.filter(|it| !it.is_empty()).enumerate() {
                // A word at the start of its line is more likely the key than one in a value.
                let here = (at > 0, row as u32 + 1);
                found
                    .entry(word)
                    .and_modify(|it| *it = here.min(*it))
                    .or_insert(here);
            }
        }
        Self(found)
    }

    pub fn declare(&self, name: &str) -> Declared {
        Declared {
            name: name.into(),
            line: self.0.get(name).map_or(1, |it| it.1),
            acts_alone: false,
        }
    }
}

/// Without case and separators, so that `new-cart`, `newCart` and `NEW_CART` agree.
fn folded(name: &str) -> String {
    name.chars()
        .filter(|it| it.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
