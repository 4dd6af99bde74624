use tree_sitter::Node;

use super::strings;
use crate::syntax::{child, field, fields, parts};
use crate::uses::{Id, Reader, Role, ScopeKind, Space, Value};

/// What a class's scope has the class under. No variable can have this name.
const CLASS: &str = "";

pub fn all(r: &mut Reader<'_>, node: Node<'_>) {
    parts(node).for_each(|it| _ = walk(r, it));
}

/// Gives the mention that the node is, if it is a name or a path.
pub fn walk(r: &mut Reader<'_>, node: Node<'_>) -> Option<Id> {
    match node.kind() {
        "identifier" => return Some(r.mention(node, Role::Name, Space::ANY)),
        "attribute" | "member_type" | "dotted_name" => {
            let mut names = parts(node);
            let first = walk(r, names.next()?);
            return names.fold(first, |base, name| {
                Some(r.mention(name, Role::Member(base), Space::ANY))
            });
        }
        "type" => return strings::annotation(r, node),
        "subscript" if strings::is_generic(r, node) => return strings::annotation(r, node),
        "string" => strings::string(r, node),
        "call" => call(r, node),
        "keyword_argument" => _ = walk(r, field(node, "value")?),
        "assignment" | "augmented_assignment" | "expression_statement"
            if r.text(node).starts_with("__all__") =>
        {
            strings::exported_names(r, node)
        }
        "assignment" | "for_statement" | "as_pattern" | "except_clause" => {
            let bound = field(node, "left").or(field(node, "alias"));
            let from = if node.kind() == "assignment" {
                r.end(node)
            } else {
                r.start(node)
            };
            for part in parts(node) {
                if Some(part) == bound {
                    target(r, part, from)
                } else {
                    _ = walk(r, part)
                }
            }
            strings::own_name(r, node);
        }
        "named_expression" => {
            let name = field(node, "name")?;
            r.in_scope(r.hoisted(), |r| declare(r, name, 0));
            walk(r, field(node, "value")?);
        }
        "global_statement" | "nonlocal_statement" => {
            for name in parts(node) {
                if node.kind() == "global_statement" && r.scope() > 0 {
                    r.bind(r.text(name), Value::Global);
                    r.in_scope(0, |r| r.declare(name, Space::ANY, Value::Plain));
                }
                r.defer(r.text(name));
                walk(r, name);
            }
        }
        "import_statement" | "import_from_statement" => fields(node, "name")
            .into_iter()
            .for_each(|it| _ = import(r, node, it)),
        "future_import_statement" => {}
        "decorated_definition" => {
            let is_static = parts(node).any(|it| r.text(it) == "@staticmethod");
            for part in parts(node) {
                if part.kind() == "function_definition" {
                    function(r, part, is_static)
                } else {
                    _ = walk(r, part)
                }
            }
        }
        "function_definition" | "lambda" => function(r, node, false),
        "class_definition" => {
            let class = declare(r, field(node, "name")?, r.end(node));
            with_type_parameters(r, field(node, "type_parameters"), |r| {
                field(node, "superclasses")
                    .into_iter()
                    .for_each(|it| all(r, it));
                r.within(ScopeKind::Class, |r| {
                    r.bind(CLASS, Value::Instance(class));
                    field(node, "body").into_iter().for_each(|it| all(r, it));
                });
            });
        }
        "type_alias_statement" => {
            let left = parts(field(node, "left")?).next()?;
            declare(r, parts(left).next().unwrap_or(left), 0);
            let value = field(node, "right")?;
            with_type_parameters(r, child(left, "type_parameter"), |r| _ = walk(r, value));
        }
        "list_comprehension"
        | "set_comprehension"
        | "dictionary_comprehension"
        | "generator_expression" => comprehension(r, node),
        "case_pattern" => case(r, node, None),
        _ => all(r, node),
    }
    None
}

/// In a class, a name means the outer one until its statement has run.
fn declare(r: &mut Reader<'_>, name: Node<'_>, from: u32) -> Id {
    match (r.bound_here(r.text(name)), r.scope_kind()) {
        (Some(Value::Global), _) => r.mention(name, Role::Name, Space::ANY),
        (_, ScopeKind::Class) => r.declare_from(from, name, Space::ANY, Value::Plain),
        _ => r.declare(name, Space::ANY, Value::Plain),
    }
}

fn target(r: &mut Reader<'_>, node: Node<'_>, from: u32) {
    match node.kind() {
        "identifier" => _ = declare(r, node, from),
        "attribute" | "subscript" => _ = walk(r, node),
        _ => parts(node).for_each(|it| target(r, it, from)),
    }
}

fn call(r: &mut Reader<'_>, node: Node<'_>) {
    let mut callee = field(node, "function").and_then(|it| walk(r, it));
    let name = r
        .field_text(node, "function")
        .rsplit('.')
        .next()
        .unwrap_or_default();
    let Some(arguments) = field(node, "arguments") else {
        return;
    };
    if name == "globals" {
        r.computes_name("");
    }
    if arguments.kind() != "argument_list" {
        walk(r, arguments);
        return;
    }
    for (at, argument) in parts(arguments).enumerate() {
        if at == 0 && name == "partial" {
            callee = walk(r, argument);
            continue;
        }
        let keyword = field(argument, "name").filter(|_| argument.kind() == "keyword_argument");
        keyword
            .into_iter()
            .for_each(|it| _ = r.mention(it, Role::Keyword(callee), Space::ANY));
        strings::argument(
            r,
            name,
            at,
            keyword.and(field(argument, "value")).unwrap_or(argument),
        );
    }
}

fn import(r: &mut Reader<'_>, statement: Node<'_>, entry: Node<'_>) -> Option<()> {
    let (name, alias) = (field(entry, "name").unwrap_or(entry), field(entry, "alias"));
    let (source, word) = match field(statement, "module_name") {
        Some(from) => {
            let module = r.module(r.text(from));
            (
                r.mention(name, Role::Member(Some(module)), Space::ANY),
                r.text(name),
            )
        }
        None => {
            let path = if alias.is_some() {
                r.text(name)
            } else {
                r.text(name).split('.').next()?
            };
            (r.module(path), path)
        }
    };
    r.import(source, word, alias);
    Some(())
}

fn with_type_parameters(
    r: &mut Reader<'_>,
    list: Option<Node<'_>>,
    read: impl FnOnce(&mut Reader<'_>),
) {
    let Some(list) = list else { return read(r) };
    r.within(ScopeKind::Block, |r| {
        for parameter in parts(list) {
            let first = std::iter::successors(Some(parameter), |it| parts(*it).next()).last();
            first.into_iter().for_each(|it| _ = declare(r, it, 0));
            parts(parameter)
                .flat_map(|it| parts(it).skip(1))
                .for_each(|bound| _ = walk(r, bound));
        }
        read(r);
    });
}

fn function(r: &mut Reader<'_>, node: Node<'_>, is_static: bool) {
    let name = field(node, "name");
    let own = name.map(|it| declare(r, it, r.end(node)));
    let receiver = r.bound_here(CLASS).filter(|_| own.is_some() && !is_static);
    let callee = match receiver {
        Some(Value::Instance(class)) if r.field_text(node, "name") == "__init__" => Some(class),
        _ => own,
    };
    let parameters = Vec::from_iter(field(node, "parameters").into_iter().flat_map(parts));
    let first_named = parameters
        .iter()
        .position(|it| it.kind() == "positional_separator")
        .unwrap_or(0);
    with_type_parameters(r, field(node, "type_parameters"), |r| {
        let outside = parameters
            .iter()
            .flat_map(|it| [field(*it, "type"), field(*it, "value")]);
        outside
            .chain([field(node, "return_type")])
            .flatten()
            .for_each(|it| _ = walk(r, it));
        r.within(ScopeKind::Function, |r| {
            for (at, &parameter) in parameters.iter().enumerate() {
                let is_whole = !parameter.kind().ends_with("_parameter");
                let name = parts(parameter)
                    .next()
                    .filter(|_| !is_whole)
                    .unwrap_or(parameter);
                let by_name = callee.filter(|_| at >= first_named).map(Value::Keyword);
                match receiver
                    .filter(|_| at == 0)
                    .or(by_name)
                    .filter(|_| name.kind() == "identifier")
                {
                    Some(value) => _ = r.declare(name, Space::ANY, value),
                    None => target(r, name, 0),
                }
            }
            field(node, "body")
                .into_iter()
                .for_each(|it| _ = walk(r, it));
        });
    });
}

fn comprehension(r: &mut Reader<'_>, node: Node<'_>) {
    let first = child(node, "for_in_clause");
    first
        .into_iter()
        .flat_map(|it| fields(it, "right"))
        .for_each(|it| _ = walk(r, it));
    r.within(ScopeKind::Block, |r| {
        for part in parts(node) {
            let Some(bound) = field(part, "left").filter(|_| part.kind() == "for_in_clause") else {
                walk(r, part);
                continue;
            };
            target(r, bound, 0);
            fields(part, "right")
                .into_iter()
                .filter(|_| Some(part) != first)
                .for_each(|it| _ = walk(r, it));
        }
    });
}

fn case(r: &mut Reader<'_>, node: Node<'_>, class: Option<Id>) {
    let (first, rest) = (parts(node).next(), || parts(node).skip(1));
    match (node.kind(), first) {
        ("identifier", _) => _ = declare(r, node, 0),
        ("dotted_name", _) if rest().next().is_some() => _ = walk(r, node),
        ("class_pattern", Some(name)) => {
            let class = walk(r, name);
            rest().for_each(|it| case(r, it, class));
        }
        ("keyword_pattern", Some(name)) => {
            r.mention(name, Role::Member(class), Space::ANY);
            rest().for_each(|it| case(r, it, None));
        }
        _ => parts(node).for_each(|it| case(r, it, class)),
    }
}
