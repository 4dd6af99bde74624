use tree_sitter::Node;

use super::JavaScript;
use crate::contracts::{Conformance, Contracts};
use crate::outline::{Declaration, Kind};
use crate::syntax::{field, parts};

impl Contracts for JavaScript {
    fn conformance(&self) -> Conformance {
        Conformance::ByClause
    }

    fn demands(&self, member: &Declaration, holder: &Declaration) -> bool {
        !member.is_optional
            && (matches!(holder.kind, Kind::Interface | Kind::Type)
                || member.has_modifier("abstract"))
    }

    fn may_stay_abstract(&self, class: &Declaration, _: bool) -> bool {
        class.has_modifier("abstract")
    }

    fn supplied_in_passing<'t>(&self, node: Node<'t>) -> Vec<Node<'t>> {
        match node.kind() {
            "object" => parts(node)
                .map(|it| field(it, "key").or(field(it, "name")).unwrap_or(it))
                .collect(),
            "class" => field(node, "body")
                .into_iter()
                .flat_map(parts)
                .filter_map(|it| field(it, "name"))
                .collect(),
            "assignment_expression" => {
                Vec::from_iter(field(node, "left").and_then(|it| field(it, "property")))
            }
            "as_expression" | "satisfies_expression" => {
                Vec::from_iter(parts(node).last().map(|it| field(it, "name").unwrap_or(it)))
            }
            _ => Vec::new(),
        }
    }
}
