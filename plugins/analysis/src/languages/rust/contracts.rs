use tree_sitter::Node;

use super::Rust;
use crate::contracts::{Conformance, Contracts};
use crate::outline::{Declaration, Kind};
use crate::syntax::{field, parts};

impl Contracts for Rust {
    fn conformance(&self) -> Conformance {
        Conformance::ByBlock
    }

    /// A member under `cfg` may not be there in the build for which an impl is written.
    fn demands(&self, member: &Declaration, holder: &Declaration) -> bool {
        holder.kind == Kind::Interface && !member.is_optional && !member.has_modifier("cfg")
    }

    fn supplied_in_passing<'t>(&self, node: Node<'t>) -> Vec<Node<'t>> {
        let name = |it: Node<'t>| {
            let path = field(it, "type").unwrap_or(it);
            field(path, "name").unwrap_or(path)
        };
        match node.kind() {
            "token_tree" | "token_repetition" => {
                parts(node).filter(|it| it.kind() == "identifier").collect()
            }
            "block" => parts(node)
                .filter_map(|it| field(it, "trait"))
                .map(name)
                .collect(),
            _ => Vec::new(),
        }
    }
}
