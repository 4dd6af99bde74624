//! Where each name is used, and what it is bound to.
//!
//! A language reads a file into [`Names`]: scopes, bindings and mentions. The resolver follows a
//! mention through those and through the project's modules. Nothing here knows types, so `x.name`
//! mostly stays unresolved.

mod dead;
mod names;
mod outside;
mod reader;
mod rename;
mod resolver;

use tree_sitter::Node;

pub use self::dead::{Unused, Usage, Words};
pub use self::names::Names;
pub(crate) use self::names::{Form, Id, Role, ScopeKind, Space, Value};
pub use self::outside::{OutsideUse, outside_uses};
pub(crate) use self::reader::Reader;
pub use self::rename::{Rename, Renamed, Unresolved};
use crate::modules::{Module, Project};
use crate::outline::{Kind, Outline};

pub trait Uses {
    fn read_names(&self, root: Node<'_>, reader: &mut Reader<'_>);

    /// The words that nothing may be called, with spaces between them.
    fn reserved_words(&self) -> &'static str;

    /// What a name may hold beside letters and digits.
    fn name_marks(&self) -> &'static str {
        "_"
    }

    fn space_of(&self, _: Kind) -> Space {
        Space::ANY
    }

    /// The method that gets the named arguments of a call of its class.
    fn constructor(&self) -> Option<&'static str> {
        None
    }

    /// If so, `x.name` may be anything that a module offers.
    fn are_modules_values(&self) -> bool {
        false
    }

    /// Whether its spelling keeps a name from a file that does not import it by name.
    fn hides(&self, _name: &str, _declared_in: &str, _from: &str, _: &Project) -> bool {
        false
    }

    /// The modules whose public names are for code outside the project.
    fn surface(&self, project: &Project) -> Vec<Module>;

    /// Whether a runtime, a framework or an interface may use this declaration without naming it.
    fn is_used_unnamed(&self, at: usize, outline: &Outline, path: &str, project: &Project) -> bool;

    /// Whether a file that is not parsed, such as a template, may name code of this language.
    fn may_be_named_in(&self, _path: &str) -> bool {
        false
    }
}
