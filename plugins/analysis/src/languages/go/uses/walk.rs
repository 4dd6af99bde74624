use tree_sitter::Node;

use crate::syntax::{child, children, field, fields, parts, visit};
use crate::uses::{Id, Reader, Role, ScopeKind, Space, Value};

fn all(r: &mut Reader<'_>, node: Node<'_>) {
    parts(node).for_each(|it| _ = walk(r, it));
}

fn all_but(r: &mut Reader<'_>, node: Node<'_>, done: &[Node<'_>]) {
    parts(node)
        .filter(|it| !done.contains(it))
        .for_each(|it| _ = walk(r, it));
}

/// Gives the mention that the node is, if it is a name or a path, or a type that is made from one.
pub fn walk(r: &mut Reader<'_>, node: Node<'_>) -> Option<Id> {
    match node.kind() {
        "source_file" => {
            children(node)
                .filter(|it| it.kind() == "comment")
                .for_each(|it| _ = directive(r, it));
            all(r, node);
        }
        "identifier" | "type_identifier" | "package_identifier" => {
            return Some(r.mention(node, Role::Name, Space::ANY));
        }
        "field_identifier" => _ = r.mention(node, Role::Key, Space::ANY),
        "selector_expression" | "qualified_type" => {
            let base = walk(r, parts(node).next()?);
            return Some(r.mention(parts(node).last()?, Role::Member(base), Space::ANY));
        }
        "pointer_type" | "generic_type" => {
            let named = parts(node).next()?;
            all_but(r, node, &[named]);
            return walk(r, named);
        }
        "package_clause" => {}
        "import_spec" => _ = import(r, node),
        "const_declaration" => {
            // Taking one constant out of a numbered series would change the others.
            let is_series = parts(node).any(|it| {
                field(it, "value").is_none() || r.field_text(it, "value").contains("iota")
            });
            parts(node)
                .filter(|_| is_series)
                .flat_map(|it| fields(it, "name"))
                .for_each(|it| r.need(it));
            all(r, node);
        }
        "const_spec" | "var_spec" => {
            let names = fields(node, "name");
            all_but(r, node, &names);
            names.into_iter().for_each(|it| declare(r, it, r.end(node)));
        }
        "type_spec" | "type_alias" => {
            let name = field(node, "name")?;
            declare(r, name, r.start(name));
            r.within(ScopeKind::Block, |r| all_but(r, node, &[name]));
        }
        "function_declaration"
        | "method_declaration"
        | "func_literal"
        | "function_type"
        | "method_elem" => function(r, node),
        "parameter_declaration"
        | "variadic_parameter_declaration"
        | "type_parameter_declaration" => {
            let names = fields(node, "name");
            all_but(r, node, &names);
            names.into_iter().for_each(|it| declare(r, it, 0));
        }
        "short_var_declaration" | "range_clause" | "receive_statement"
            if child(node, ":=").is_some() =>
        {
            let left = field(node, "left")?;
            all_but(r, node, &[left]);
            parts(left).for_each(|it| declare_or_assign(r, it, r.end(node)));
        }
        "type_switch_statement" => r.within(ScopeKind::Block, |r| {
            let (alias, from) = (
                field(node, "alias"),
                field(node, "value").map_or(0, |it| r.end(it)),
            );
            alias
                .into_iter()
                .flat_map(parts)
                .for_each(|it| declare(r, it, from));
            all_but(r, node, alias.as_slice());
        }),
        "block"
        | "if_statement"
        | "for_statement"
        | "expression_switch_statement"
        | "expression_case"
        | "type_case"
        | "default_case"
        | "communication_case" => r.within(ScopeKind::Block, |r| all(r, node)),
        "composite_literal" => literal(r, field(node, "body")?, field(node, "type")),
        _ => all(r, node),
    }
    None
}

/// What is at the top of a file belongs to the package, and is known from the outlines.
fn declare(r: &mut Reader<'_>, name: Node<'_>, from: u32) {
    match r.scope() {
        _ if r.text(name) == "_" => {}
        0 => _ = r.mention(name, Role::Key, Space::ANY),
        _ => _ = r.declare_from(from, name, Space::ANY, Value::Plain),
    }
}

fn declare_or_assign(r: &mut Reader<'_>, name: Node<'_>, from: u32) {
    if r.bound_here(r.text(name)).is_some() {
        _ = walk(r, name)
    } else {
        declare(r, name, from)
    }
}

fn directive(r: &mut Reader<'_>, comment: Node<'_>) -> Option<Id> {
    let rest = ["//export ", "//go:linkname "]
        .iter()
        .find_map(|it| r.text(comment).strip_prefix(it))?;
    Some(r.mention_part(rest.split_whitespace().next()?, Role::Text, Space::ANY))
}

fn import(r: &mut Reader<'_>, node: Node<'_>) -> Option<()> {
    let (path, alias) = (
        r.field_text(node, "path").trim_matches(['"', '`']),
        field(node, "name"),
    );
    if alias.is_some_and(|it| it.kind() != "package_identifier") {
        return None;
    }
    let is_version = |it: &str| {
        it.strip_prefix('v')
            .is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let name = path
        .rsplit('/')
        .find(|it| !is_version(it))?
        .trim_start_matches("go-")
        .split('.')
        .next()?;
    let module = r.module(path);
    r.import(module, if alias.is_some() { "" } else { name }, alias);
    Some(())
}

fn function(r: &mut Reader<'_>, node: Node<'_>) {
    let (name, receiver, body) = (
        field(node, "name"),
        field(node, "receiver"),
        field(node, "body"),
    );
    name.into_iter()
        .for_each(|it| _ = r.mention(it, Role::Key, Space::ANY));
    // Parameters are in scope in the body only: in `func f(url url.URL)`, the second is a package.
    let from = body.map_or(r.end(node), |it| r.start(it));
    r.within(ScopeKind::Function, |r| {
        for part in parts(node).filter(|it| Some(*it) != name) {
            match part.kind() {
                "block" => all(r, part),
                "parameter_list" => {
                    parts(part).for_each(|it| parameter(r, it, from, Some(part) == receiver))
                }
                _ => _ = walk(r, part),
            }
        }
    });
}

fn parameter(r: &mut Reader<'_>, node: Node<'_>, from: u32, is_receiver: bool) {
    let Some(mut written) = field(node, "type") else {
        return;
    };
    if is_receiver {
        // The arguments of a receiver's type declare its type parameters.
        visit(written, |it| {
            if it.kind() == "generic_type" {
                written = field(it, "type").unwrap_or(written);
                field(it, "type_arguments")
                    .into_iter()
                    .flat_map(parts)
                    .flat_map(parts)
                    .for_each(|it| declare(r, it, 0));
            }
            it.kind() == "pointer_type"
        });
    }
    let value = walk(r, written)
        .filter(|_| is_receiver)
        .map_or(Value::Plain, Value::Instance);
    fields(node, "name")
        .into_iter()
        .for_each(|it| _ = r.declare_from(from, it, Space::ANY, value));
}

fn literal(r: &mut Reader<'_>, body: Node<'_>, written: Option<Node<'_>>) {
    let named = written.and_then(|it| walk(r, it));
    elements(r, body, written, named);
}

/// `written` is the literal's type, which an inner literal takes from the one around it.
fn elements(r: &mut Reader<'_>, body: Node<'_>, written: Option<Node<'_>>, named: Option<Id>) {
    let role = match written.map(|it| it.kind()) {
        Some("struct_type") => Role::Key,
        Some("map_type" | "slice_type" | "array_type" | "implicit_length_array_type") => Role::Name,
        _ => Role::Entry(named),
    };
    for element in parts(body) {
        let (key, value) = (
            field(element, "key"),
            field(element, "value").unwrap_or(element),
        );
        let inner = |name: &str| field(written?, name);
        let sides = [
            (key, inner("key")),
            (Some(value), inner("value").or(inner("element"))),
        ];
        for (side, written) in sides {
            let Some(code) = side.and_then(|it| parts(it).next()) else {
                continue;
            };
            match code.kind() {
                "identifier" if side == key => _ = r.mention(code, role, Space::ANY),
                "literal_value" => {
                    // A type with a body has been read once, which is enough.
                    let named = written
                        .filter(|it| !r.text(*it).contains('{'))
                        .and_then(|it| walk(r, it));
                    elements(r, code, written, named);
                }
                _ => _ = walk(r, code),
            }
        }
    }
}
