//! What an interface demands, and which of its implementers fall short.

mod fit;
mod survey;

use std::collections::HashSet;

use tree_sitter::Node;

pub use self::fit::{Breach, Fault};
pub use self::survey::{Survey, Unimplemented, introduced};
use crate::outline::{Declaration, Kind};
use crate::surface::members::Item;
use crate::syntax::visit;
use crate::{Facet, Source};

pub trait Contracts {
    fn conformance(&self) -> Conformance;

    /// Whether an implementer has to supply this member.
    fn demands(&self, member: &Declaration, holder: &Declaration) -> bool {
        holder.kind == Kind::Interface && !member.is_optional
    }

    /// Whether a type may leave demands to its subtypes.
    fn may_stay_abstract(&self, _: &Declaration, _has_subtypes: bool) -> bool {
        false
    }

    /// The name of a member or an interface that this node may implement out of an outline's sight.
    fn supplied_in_passing<'t>(&self, _: Node<'t>) -> Vec<Node<'t>> {
        Vec::new()
    }
}

/// How a type comes to implement an interface.
#[derive(Clone, Copy, PartialEq)]
pub enum Conformance {
    /// By a block for each interface, which holds that one's members and no others.
    ByBlock,
    /// By naming it as a base. Other types may fit it too, and are not held to it.
    ByClause,
    /// By naming it, or by having its members.
    ByClauseOrShape,
    /// By having its members. A base is only embedded.
    ByShape,
}

/// The names that a file may implement in object literals, macros and the bodies of functions.
pub struct Supplied(pub HashSet<Box<str>>);

impl Facet for Supplied {
    type Input = Source;
    const READS_GENERATED: bool = true;

    fn of(source: &Source) -> Self {
        let mut names = HashSet::new();
        visit(source.root(), |node| {
            names.extend(
                source
                    .language
                    .supplied_in_passing(node)
                    .into_iter()
                    .map(|it| source.text_of(it).into()),
            );
            true
        });
        Self(names)
    }
}

impl Item<'_> {
    pub(crate) fn is_demanded(self) -> bool {
        self.holder()
            .is_some_and(|holder| self.language.demands(&self, &holder))
    }
}
