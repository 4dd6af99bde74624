use tree_sitter::Node;

use super::exchange;
use crate::syntax::{child, field, parts};
use crate::uses::{Form, Id, Reader, Role, ScopeKind, Space, Value};

pub fn program(r: &mut Reader<'_>, root: Node<'_>) {
    for statement in parts(root) {
        let assignment = parts(statement)
            .next()
            .filter(|_| statement.kind() == "expression_statement");
        if assignment
            .and_then(|it| exchange::common_js_export(r, it))
            .is_none()
        {
            walk(r, statement);
        }
    }
}

fn all(r: &mut Reader<'_>, node: Node<'_>) {
    parts(node).for_each(|it| _ = walk(r, it));
}

fn all_but(r: &mut Reader<'_>, node: Node<'_>, done: &[Option<Node<'_>>]) {
    parts(node)
        .filter(|it| !done.contains(&Some(*it)))
        .for_each(|it| _ = walk(r, it));
}

/// Gives the mention that the node is, if it is a name or a path.
pub fn walk(r: &mut Reader<'_>, node: Node<'_>) -> Option<Id> {
    match node.kind() {
        "identifier" if r.text(node) == "exports" => {
            r.mention(node, Role::Name, Space::VALUE);
            return Some(exchange::own_module(r));
        }
        "identifier" | "this" => return Some(r.mention(node, Role::Name, Space::VALUE)),
        "type_identifier" => return Some(r.mention(node, Role::Name, Space::TYPE)),
        "property_identifier" | "private_property_identifier" => {
            _ = r.mention(node, Role::Key, Space::ANY)
        }
        "shorthand_property_identifier" => {
            r.mention(node, Role::Key, Space::ANY);
            let value = r.mention(node, Role::Name, Space::VALUE);
            r.set_form(value, Form::ShortValue);
        }
        "member_expression" | "nested_identifier" | "nested_type_identifier" => {
            return member(r, node);
        }
        "subscript_expression" => {
            all(r, node);
            let key = parts(field(node, "index").filter(|it| it.kind() == "string")?).next()?;
            r.mention(key, Role::Text, Space::ANY);
        }
        "parenthesized_expression" | "await_expression" | "non_null_expression" => {
            return parts(node).map(|it| walk(r, it)).last()?;
        }
        "call_expression" => match exchange::loaded(r, node) {
            None => all(r, node),
            module => return module,
        },
        "import_statement" => _ = exchange::import(r, node),
        "import_alias" => {
            let name = parts(node).next()?;
            r.declare(name, Space::ANY, Value::Plain);
            all_but(r, node, &[Some(name)]);
        }
        "export_statement" => exchange::export(r, node),
        "variable_declaration" | "lexical_declaration" | "using_declaration" => {
            let scope = if node.kind() == "variable_declaration" {
                r.hoisted()
            } else {
                r.scope()
            };
            parts(node).for_each(|it| _ = variable(r, it, scope));
        }
        "object_pattern" | "array_pattern" => pattern(r, node, None, None),
        "function_declaration" | "generator_function_declaration" | "function_signature" => {
            r.declare(field(node, "name")?, Space::VALUE, Value::Plain);
            function(r, node, true);
        }
        "function_expression" | "generator_function" => r.within(ScopeKind::Block, |r| {
            field(node, "name")
                .into_iter()
                .for_each(|it| _ = r.declare(it, Space::VALUE, Value::Plain));
            function(r, node, true);
        }),
        "method_definition" => method(r, node, true),
        "method_signature" | "abstract_method_signature" => method(r, node, false),
        "arrow_function"
        | "call_signature"
        | "construct_signature"
        | "function_type"
        | "constructor_type" => function(r, node, false),
        "class_declaration" | "abstract_class_declaration" => class(r, node),
        "class" => r.within(ScopeKind::Block, |r| class(r, node)),
        "interface_declaration" | "type_alias_declaration" | "enum_declaration" => {
            let space = if node.kind() == "enum_declaration" {
                Space::ANY
            } else {
                Space::TYPE
            };
            r.declare(field(node, "name")?, space, Value::Plain);
            r.within(ScopeKind::Block, |r| {
                all_but(r, node, &[field(node, "name")])
            });
        }
        "internal_module" | "module" => {
            let name = field(node, "name").filter(|it| it.kind() == "identifier");
            name.into_iter()
                .for_each(|it| _ = r.declare(it, Space::ANY, Value::Plain));
            let body = field(node, "body")?;
            r.within(ScopeKind::Namespace, |r| all(r, body));
        }
        "ambient_declaration" => {
            // What is declared elsewhere has no uses to count.
            crate::syntax::visit(node, |it| {
                field(it, "name").into_iter().for_each(|name| r.need(name));
                true
            });
            all(r, node);
        }
        "type_parameter" | "mapped_type_clause" | "infer_type" => {
            let name = child(node, "type_identifier")?;
            r.declare(name, Space::TYPE, Value::Plain);
            all_but(r, node, &[Some(name)]);
        }
        // Their names are only labels.
        "index_signature" => r.within(ScopeKind::Block, |r| {
            all_but(r, node, &[field(node, "name")])
        }),
        "required_parameter" | "optional_parameter" => all_but(r, node, &[field(node, "name")]),
        "statement_block" | "for_statement" | "switch_body" | "conditional_type" => {
            r.within(ScopeKind::Block, |r| all(r, node))
        }
        "for_in_statement" | "catch_clause" => r.within(ScopeKind::Block, |r| {
            let bound = field(node, "left").or(field(node, "parameter"));
            let scope = match r.field_text(node, "kind") {
                "var" => Some(r.hoisted()),
                "" if node.kind() == "for_in_statement" => None,
                _ => Some(r.scope()),
            };
            bound.into_iter().for_each(|it| pattern(r, it, scope, None));
            all_but(r, node, &[bound]);
        }),
        "jsx_opening_element" | "jsx_closing_element" | "jsx_self_closing_element" => {
            let name = field(node, "name").filter(|it| it.kind() == "identifier");
            if let Some(name) = name.filter(|it| !r.text(*it).starts_with(char::is_lowercase)) {
                let tag = r.mention(name, Role::Name, Space::VALUE);
                r.set_form(tag, Form::Tag);
            }
            all_but(r, node, &[name]);
        }
        "jsx_namespace_name" | "string" => {}
        _ => all(r, node),
    }
    None
}

fn member(r: &mut Reader<'_>, node: Node<'_>) -> Option<Id> {
    let (holder, name) = (parts(node).next()?, parts(node).last()?);
    let role = match r.text(holder) {
        "module" if r.text(name) == "exports" => return Some(exchange::own_module(r)),
        "window" | "globalThis" | "global" => {
            walk(r, holder);
            Role::Text
        }
        _ => Role::Member(walk(r, holder)),
    };
    Some(r.mention(name, role, Space::ANY))
}

fn variable(r: &mut Reader<'_>, node: Node<'_>, scope: u32) -> Option<()> {
    let (name, value) = (field(node, "name")?, field(node, "value"));
    field(node, "type").into_iter().for_each(|it| all(r, it));
    let source = value.and_then(|it| walk(r, it));
    match source.zip(value.and_then(|it| exchange::imported_name(r, it))) {
        Some((source, original)) => exchange::bind_loaded(r, name, source, original, scope),
        None => pattern(r, name, Some(scope), source),
    }
    Some(())
}

/// Declares its names in `scope`, or assigns to them if there is none. `source` is what is taken
/// apart.
pub fn pattern(r: &mut Reader<'_>, node: Node<'_>, scope: Option<u32>, source: Option<Id>) {
    let name = |r: &mut Reader<'_>| match scope {
        Some(scope) => r.in_scope(scope, |r| r.declare(node, Space::VALUE, Value::Plain)),
        None => r.mention(node, Role::Name, Space::VALUE),
    };
    match node.kind() {
        "identifier" => _ = name(r),
        "shorthand_property_identifier_pattern" => {
            let variable = name(r);
            r.shorthand(node, node, source, variable);
        }
        "object_pattern" => parts(node).for_each(|it| pattern(r, it, scope, source)),
        "array_pattern" | "rest_pattern" => parts(node).for_each(|it| pattern(r, it, scope, None)),
        "pair_pattern" => {
            match field(node, "key") {
                Some(key) if key.kind() == "property_identifier" => {
                    _ = r.mention(key, Role::Member(source), Space::ANY)
                }
                key => key.into_iter().for_each(|it| _ = walk(r, it)),
            }
            field(node, "value")
                .into_iter()
                .for_each(|it| pattern(r, it, scope, None));
        }
        "assignment_pattern"
        | "object_assignment_pattern"
        | "required_parameter"
        | "optional_parameter" => {
            let bound = field(node, "left").or(field(node, "pattern"));
            let is_field = ["accessibility_modifier", "readonly"]
                .iter()
                .any(|it| child(node, it).is_some());
            match bound {
                Some(name) if is_field => _ = r.declare(name, Space::VALUE, Value::Property),
                Some(bound) => pattern(r, bound, scope, source),
                None => {}
            }
            all_but(r, node, &[bound]);
        }
        _ => _ = walk(r, node),
    }
}

fn method(r: &mut Reader<'_>, node: Node<'_>, has_own_this: bool) {
    field(node, "name")
        .into_iter()
        .for_each(|it| _ = walk(r, it));
    function(r, node, has_own_this);
}

pub fn function(r: &mut Reader<'_>, node: Node<'_>, has_own_this: bool) {
    r.within(ScopeKind::Function, |r| {
        if has_own_this {
            r.bind("this", Value::Plain);
        }
        let (name, single, scope) = (
            field(node, "name"),
            field(node, "parameter"),
            Some(r.scope()),
        );
        for part in parts(node).filter(|it| Some(*it) != name) {
            match part.kind() {
                "formal_parameters" => parts(part).for_each(|it| pattern(r, it, scope, None)),
                "statement_block" => all(r, part),
                _ if Some(part) == single => pattern(r, part, scope, None),
                _ => _ = walk(r, part),
            }
        }
    });
}

fn class(r: &mut Reader<'_>, node: Node<'_>) {
    let (name, body) = (field(node, "name"), field(node, "body"));
    let declared = name.map(|it| r.declare(it, Space::ANY, Value::Plain));
    r.within(ScopeKind::Block, |r| {
        all_but(r, node, &[name, body]);
        r.bind("this", declared.map_or(Value::Plain, Value::Instance));
        for member in body.into_iter().flat_map(parts) {
            match member.kind() {
                "method_definition" => method(r, member, false),
                _ => _ = walk(r, member),
            }
        }
    });
}
