//! What a package promises to those who use it, and how a change breaks that promise.

mod compare;
mod difference;
mod entries;
mod exports;
pub(crate) mod members;
mod mentions;
pub(crate) mod signatures;
mod stale;
pub(crate) mod types;

pub use self::compare::differences;
pub use self::difference::{Break, Difference};
pub use self::entries::{Entries, EntryPoint};
pub use self::mentions::Mentions;
pub use self::stale::Outdated;
use crate::modules::{Module, Project, Symbol};
use crate::outline::{Declaration, Import, Outline, Visibility};

pub trait Surface {
    fn dialect(&self) -> &'static Dialect;

    /// The modules that other packages may import.
    fn entry_points(&self, project: &Project) -> Vec<EntryPoint>;

    /// What an entry point exports although it is declared elsewhere and not passed on.
    fn hoisted(&self, _entry: &Module, _: &Project) -> Vec<Symbol> {
        Vec::new()
    }

    /// Of a name at the top of the module in this file.
    fn standing(&self, _name: &str, origin: Origin<'_>, _path: &str, _: &Outline) -> Standing {
        origin.by_visibility()
    }

    /// Whether consumers may rely on a public member being there.
    fn promises_member(&self, _member: &Declaration) -> bool {
        true
    }

    /// Whether consumers must change when a type with these members gains this one.
    fn obliges(&self, added: &Declaration, holder: &Declaration, members: &[&Declaration]) -> bool;

    /// A break that lies in neither parameters nor types, worded to follow the name.
    fn other_break(&self, _old: &Declaration, _new: &Declaration) -> Option<&'static str> {
        None
    }

    /// The traits that a type has without an impl.
    fn derived(&self, _: &Declaration) -> Vec<String> {
        Vec::new()
    }

    /// The one spelling of a type that can be written in several ways.
    fn usual_spelling<'t>(&self, tokens: Vec<&'t str>) -> Vec<&'t str>;

    /// Whether an argument of the old type is converted to the new one unasked.
    fn coerces(&self, _old: &[&str], _new: &[&str]) -> bool {
        false
    }
}

pub struct Dialect {
    /// Two types are the same or they are not. Otherwise only a clash of `families` is certain.
    pub has_exact_types: bool,
    /// Groups of built-in types, with spaces between them, that never stand in for those of another
    /// group. The first group is the absence of a value.
    pub families: &'static [&'static str],
    /// Words that make a written type stand for more than one type.
    pub elastic_words: &'static [&'static str],
    /// A parameter of an interface's type takes whatever fits, without a keyword that says so.
    pub converts_to_interfaces: bool,
    /// A named type is another name for what it is defined as, even without the modifier `alias`.
    pub names_are_aliases: bool,
    pub enforces_visibility: bool,
    /// A type has the members of its bases.
    pub inherits: bool,
    /// Outside bases that bring no members worth knowing.
    pub empty_bases: &'static [&'static str],
    /// The members that are called by their type's name.
    pub constructors: &'static [&'static str],
    /// Modifiers of a method that is used as a field.
    pub accessors: &'static [&'static str],
    /// The member of a module or a type that answers for names which it lacks.
    pub catch_all: Option<&'static str>,
    /// What a fenced block of this language is tagged with in Markdown.
    pub fences: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Declared(&'a Declaration),
    Imported(&'a Import),
}

impl Origin<'_> {
    pub(crate) fn by_visibility(self) -> Standing {
        let visibility = match self {
            Self::Declared(it) => it.visibility,
            Self::Imported(it) => it.visibility,
        };
        if visibility == Visibility::Public {
            Standing::Promised
        } else {
            Standing::Hidden
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Hidden,
    /// It can be imported, which keeps an old promise and makes no new one.
    Available,
    Promised,
}

/// Whether the file is in a folder of code that is not published, whatever it exports.
pub(crate) fn is_unpublished(path: &str) -> bool {
    const FOLDERS: [&str; 9] = [
        "example",
        "examples",
        "_examples",
        "benchmarks",
        "fixtures",
        "scripts",
        "docs",
        "vendor",
        "testdata",
    ];
    path.rsplit('/').skip(1).any(|it| FOLDERS.contains(&it))
        || crate::language_of(path).is_none_or(|it| it.is_test_file(path))
}
