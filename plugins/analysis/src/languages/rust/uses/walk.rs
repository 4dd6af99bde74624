use tree_sitter::Node;

use super::macros;
use super::paths::{member, path, use_tree};
use crate::syntax::{field, parts};
use crate::uses::{Id, Reader, Role, ScopeKind, Space, Value};

pub fn all(r: &mut Reader<'_>, node: Node<'_>) {
    parts(node).for_each(|it| _ = walk(r, it));
}

fn all_but(r: &mut Reader<'_>, node: Node<'_>, done: Option<Node<'_>>) {
    parts(node)
        .filter(|it| Some(*it) != done)
        .for_each(|it| _ = walk(r, it));
}

/// The space of the name that an item declares.
fn item_space(kind: &str) -> Option<Space> {
    Some(match kind {
        "function_item" | "function_signature_item" | "const_item" | "static_item" => Space::VALUE,
        "struct_item" | "enum_variant" => Space::VALUE | Space::TYPE,
        "enum_item" | "union_item" | "type_item" | "associated_type" | "trait_item"
        | "mod_item" => Space::TYPE,
        "macro_definition" => Space::MACRO,
        _ => return None,
    })
}

/// Gives the mention that the node is, if it is a name or a path.
pub fn walk(r: &mut Reader<'_>, node: Node<'_>) -> Option<Id> {
    match node.kind() {
        "self" => return Some(r.mention(node, Role::Name, Space::VALUE)),
        "identifier" | "scoped_identifier" | "generic_function" => {
            return path(r, node, None, Space::VALUE);
        }
        "type_identifier"
        | "scoped_type_identifier"
        | "generic_type"
        | "generic_type_with_turbofish" => {
            return path(r, node, None, Space::TYPE);
        }
        "type_arguments" => {
            // The grammar cannot tell a constant from a type here.
            for argument in parts(node) {
                let is_bare = argument.kind() == "type_identifier";
                _ = if is_bare {
                    path(r, argument, None, Space::TYPE | Space::VALUE)
                } else {
                    walk(r, argument)
                };
            }
        }
        "field_identifier" => _ = r.mention(node, Role::Key, Space::FIELD),
        "field_expression" => _ = member(r, node, Space::FIELD),
        "call_expression" => {
            let callee = field(node, "function")?;
            path(r, callee, None, Space::VALUE);
            all_but(r, node, Some(callee));
        }
        "type_binding" => {
            r.mention(field(node, "name")?, Role::Member(None), Space::TYPE);
            all_but(r, node, field(node, "name"));
        }
        "struct_expression" => {
            let class = walk(r, field(node, "name")?);
            parts(field(node, "body")?).for_each(|it| _ = initializer(r, it, class));
        }
        "use_declaration" => {
            if node
                .prev_named_sibling()
                .is_some_and(|it| r.text(it).starts_with("#[cfg("))
            {
                r.mark_conditional(node);
            }
            use_tree(r, field(node, "argument")?, None);
        }
        "extern_crate_declaration"
        | "lifetime"
        | "label"
        | "visibility_modifier"
        | "self_parameter" => {}
        "attribute_item" | "inner_attribute_item" => macros::attribute(r, node),
        "macro_invocation" => _ = macros::invocation(r, node),
        "impl_item" => r.within(ScopeKind::Block, |r| {
            let (own, body) = (field(node, "type"), field(node, "body"));
            let class = own.and_then(|it| walk(r, it));
            parts(node)
                .filter(|it| ![own, body].contains(&Some(*it)))
                .for_each(|it| _ = walk(r, it));
            members(r, body, class);
        }),
        "type_parameter" | "const_parameter" => {
            r.declare(
                field(node, "name")?,
                Space::TYPE | Space::VALUE,
                Value::Plain,
            );
            all_but(r, node, field(node, "name"));
        }
        "block" | "function_type" => r.within(ScopeKind::Block, |r| all(r, node)),
        "closure_expression" => r.within(ScopeKind::Function, |r| all(r, node)),
        "closure_parameters" => parts(node).for_each(|it| {
            if it.kind() == "parameter" {
                _ = walk(r, it)
            } else {
                pattern(r, it, 0)
            }
        }),
        "parameter" => binding(r, node, 0),
        "let_declaration" | "let_condition" => binding(r, node, r.end(node)),
        "for_expression" => {
            let from = r.start(field(node, "body")?);
            r.within(ScopeKind::Block, |r| binding(r, node, from));
        }
        "match_arm" | "while_expression" => r.within(ScopeKind::Block, |r| all(r, node)),
        "match_pattern" => {
            let guard = field(node, "condition");
            parts(node).for_each(|it| {
                if Some(it) == guard {
                    _ = walk(r, it)
                } else {
                    pattern(r, it, 0)
                }
            });
        }
        "if_expression" => {
            r.within(ScopeKind::Block, |r| {
                all_but(r, node, field(node, "alternative"))
            });
            walk(r, field(node, "alternative")?);
        }
        kind if item_space(kind).is_some() => _ = item(r, node, kind == "enum_variant"),
        _ => all(r, node),
    }
    None
}

fn item(r: &mut Reader<'_>, node: Node<'_>, is_member: bool) -> Option<()> {
    let (name, body, space) = (
        field(node, "name")?,
        field(node, "body"),
        item_space(node.kind())?,
    );
    let own = if is_member {
        r.mention(name, Role::Key, space)
    } else {
        r.declare(name, space, Value::Plain)
    };
    match node.kind() {
        "mod_item" => {
            let body = body?;
            r.within(ScopeKind::Module(Some(r.start(name))), |r| all(r, body));
        }
        "macro_definition" => parts(node)
            .filter_map(|it| field(it, "right"))
            .for_each(|it| macros::tokens(r, it)),
        "trait_item" => r.within(ScopeKind::Block, |r| {
            parts(node)
                .filter(|it| *it != name && Some(*it) != body)
                .for_each(|it| _ = walk(r, it));
            members(r, body, Some(own));
        }),
        _ => r.within(ScopeKind::Function, |r| all_but(r, node, Some(name))),
    }
    Some(())
}

fn members(r: &mut Reader<'_>, body: Option<Node<'_>>, class: Option<Id>) {
    ["Self", "self"]
        .into_iter()
        .for_each(|it| r.bind(it, class.map_or(Value::Plain, Value::Instance)));
    for member in body.into_iter().flat_map(parts) {
        if item_space(member.kind()).is_some() {
            _ = item(r, member, true)
        } else {
            _ = walk(r, member)
        }
    }
}

fn initializer(r: &mut Reader<'_>, node: Node<'_>, class: Option<Id>) -> Option<()> {
    match node.kind() {
        "shorthand_field_initializer" => {
            let name = parts(node).last()?;
            let variable = walk(r, name)?;
            r.shorthand(name, name, class, variable);
        }
        "field_initializer" => {
            r.mention(field(node, "field")?, Role::Member(class), Space::FIELD);
            all_but(r, node, field(node, "field"));
        }
        _ => _ = walk(r, node),
    }
    Some(())
}

/// A node with a pattern, whose names are in scope from that byte.
fn binding(r: &mut Reader<'_>, node: Node<'_>, from: u32) {
    all_but(r, node, field(node, "pattern"));
    field(node, "pattern")
        .into_iter()
        .for_each(|it| pattern(r, it, from));
}

fn pattern(r: &mut Reader<'_>, node: Node<'_>, from: u32) {
    match node.kind() {
        // By convention, and the compiler warns of the exceptions, a capital starts a constant or a
        // variant.
        "identifier" if !r.text(node).starts_with(char::is_uppercase) => {
            r.declare_from(from, node, Space::VALUE, Value::Plain);
        }
        "identifier" | "scoped_identifier" | "macro_invocation" | "range_pattern"
        | "const_block" | "generic_pattern" => {
            walk(r, node);
        }
        "tuple_struct_pattern" | "struct_pattern" => {
            let class = field(node, "type").and_then(|it| walk(r, it));
            for part in parts(node).skip(1) {
                let Some(name) = field(part, "name").filter(|_| part.kind() == "field_pattern")
                else {
                    pattern(r, part, from);
                    continue;
                };
                if let Some(inner) = field(part, "pattern") {
                    r.mention(name, Role::Member(class), Space::FIELD);
                    pattern(r, inner, from);
                } else {
                    let variable = r.declare_from(from, name, Space::VALUE, Value::Plain);
                    r.shorthand(part, name, class, variable);
                }
            }
        }
        _ => parts(node).for_each(|it| pattern(r, it, from)),
    }
}
