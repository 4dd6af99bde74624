use tree_sitter::Node;

use super::Python;
use crate::contracts::{Conformance, Contracts};
use crate::outline::{Declaration, Kind};
use crate::surface::members::last_name;
use crate::syntax::{field, parts};

impl Contracts for Python {
    fn conformance(&self) -> Conformance {
        Conformance::ByClauseOrShape
    }

    fn demands(&self, member: &Declaration, holder: &Declaration) -> bool {
        member.has_modifier("abstractmethod")
            || holder.kind == Kind::Interface && !member.is_optional
    }

    /// Nothing has to mark a class as abstract, so its name and its subclasses count too.
    fn may_stay_abstract(&self, class: &Declaration, has_subtypes: bool) -> bool {
        has_subtypes
            || class.bases.iter().any(|it| last_name(it) == "ABC")
            || class.modifiers.iter().any(|it| it.ends_with("ABCMeta"))
            || ["Base", "Abstract", "Mixin"]
                .iter()
                .any(|it| class.name.contains(it))
    }

    /// The bases of a class in a function.
    fn supplied_in_passing<'t>(&self, node: Node<'t>) -> Vec<Node<'t>> {
        let bases = field(node, "superclasses").into_iter().flat_map(parts);
        bases
            .map(|it| field(it, "attribute").unwrap_or(it))
            .collect()
    }
}
