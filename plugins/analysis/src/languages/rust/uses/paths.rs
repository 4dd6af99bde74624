//! Paths, and the trees of them in a `use`.

use tree_sitter::Node;

use super::walk::walk;
use crate::syntax::{field, parts};
use crate::uses::{Id, Reader, Role, Space};

/// What stands before a `::`.
pub fn prefix_space() -> Space {
    Space::TYPE | Space::LIBRARY
}

/// `prefix` is the path before the braces that it stands in, and `space` is that of its last name.
pub fn path(r: &mut Reader<'_>, node: Node<'_>, prefix: Option<Id>, space: Space) -> Option<Id> {
    match node.kind() {
        "identifier" | "type_identifier" => Some(r.mention(
            node,
            prefix.map_or(Role::Name, |it| Role::Member(Some(it))),
            space,
        )),
        "self" if prefix.is_some() => prefix,
        "crate" | "self" | "super" | "metavariable" => Some(r.module(r.text(node))),
        "scoped_identifier" | "scoped_type_identifier" => {
            let name = field(node, "name")?;
            let Some(before) = field(node, "path").filter(|_| name.kind() != "super") else {
                return Some(r.module(r.text(node)));
            };
            let base = path(r, before, prefix, prefix_space());
            Some(r.mention(name, Role::Member(base), space))
        }
        "generic_type" | "generic_type_with_turbofish" | "generic_function" | "generic_pattern" => {
            field(node, "type_arguments")
                .into_iter()
                .for_each(|it| _ = walk(r, it));
            path(r, parts(node).next()?, prefix, space)
        }
        "field_expression" => member(r, node, space),
        "bracketed_type" | "qualified_type" => parts(node)
            .map(|it| path(r, it, None, Space::TYPE))
            .last()?,
        _ => walk(r, node),
    }
}

/// A field, or a method if it is called.
pub fn member(r: &mut Reader<'_>, node: Node<'_>, space: Space) -> Option<Id> {
    let holder = field(node, "value")?;
    let receiver = walk(r, holder).filter(|_| holder.kind() == "self");
    Some(r.mention(field(node, "field")?, Role::Member(receiver), space))
}

pub fn use_tree(r: &mut Reader<'_>, node: Node<'_>, prefix: Option<(Id, Node<'_>)>) -> Option<()> {
    let base = prefix.map(|it| it.0);
    match node.kind() {
        "use_list" => parts(node).for_each(|it| _ = use_tree(r, it, prefix)),
        "scoped_use_list" => {
            let before =
                field(node, "path").and_then(|it| Some((path(r, it, base, prefix_space())?, it)));
            use_tree(r, field(node, "list")?, before.or(prefix));
        }
        "use_wildcard" => {
            let source = parts(node)
                .next()
                .map_or(base, |it| path(r, it, base, prefix_space()))?;
            r.import_everything(source);
        }
        kind => {
            let whole = if kind == "use_as_clause" {
                field(node, "path")?
            } else {
                node
            };
            let source = path(r, whole, base, Space::ANY | Space::LIBRARY)?;
            let named = prefix
                .filter(|_| whole.kind() == "self")
                .map_or(whole, |it| it.1);
            r.import(
                source,
                r.text(field(named, "name").unwrap_or(named)),
                field(node, "alias"),
            );
        }
    }
    Some(())
}
