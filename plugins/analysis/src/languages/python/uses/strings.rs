//! The strings that name code: annotations, `__all__`, and what is looked up by name.

use tree_sitter::Node;

use super::walk::{all, walk};
use crate::surface::members::last_name;
use crate::syntax::{child, field, parts, visit};
use crate::uses::{Id, Reader, Role, Space};

const GENERICS: &str = "Optional Union List Dict Set Tuple Type Callable Iterable Iterator Sequence Mapping Generic \
    list dict set tuple type";
const LOOKUPS: [&str; 7] = [
    "getattr",
    "hasattr",
    "setattr",
    "delattr",
    "attrgetter",
    "methodcaller",
    "object",
];
/// Their first argument repeats the name that they are assigned to.
const NAMED: [&str; 6] = [
    "TypeVar",
    "ParamSpec",
    "TypeVarTuple",
    "NewType",
    "NamedTuple",
    "TypedDict",
];

/// Of a string without interpolations.
fn content(node: Node<'_>) -> Option<Node<'_>> {
    child(node, "string_content")
        .filter(|_| node.kind() == "string" && node.named_child_count() == 3)
}

pub fn is_generic(r: &Reader<'_>, subscript: Node<'_>) -> bool {
    GENERICS
        .split_whitespace()
        .any(|it| it == last_name(r.field_text(subscript, "value")))
}

pub fn annotation(r: &mut Reader<'_>, node: Node<'_>) -> Option<Id> {
    match node.kind() {
        "type" => return annotation(r, parts(node).next()?),
        "string" if content(node).is_some() => {
            let code = content(node)?;
            r.embedded(
                &tree_sitter_python::LANGUAGE.into(),
                r.text(code),
                (r.start(code), 0),
                |r, root| {
                    parts(root).for_each(|it| _ = annotation(r, it));
                },
            );
        }
        "generic_type" | "subscript" => {
            let head = parts(node).next()?;
            let types = match last_name(r.text(head)) {
                "Literal" => 0,
                "Annotated" => 1,
                _ => usize::MAX,
            };
            let arguments =
                parts(child(node, "type_parameter").unwrap_or(node)).filter(|it| *it != head);
            for (at, argument) in arguments.enumerate() {
                match argument.kind() {
                    _ if at < types => _ = annotation(r, argument),
                    "type" => all(r, argument),
                    _ => _ = walk(r, argument),
                }
            }
            return walk(r, head);
        }
        "expression_statement"
        | "union_type"
        | "binary_operator"
        | "list"
        | "tuple"
        | "parenthesized_expression" => parts(node).for_each(|it| _ = annotation(r, it)),
        _ => return walk(r, node),
    }
    None
}

/// One such as `"app.views:index"` may be imported by a framework.
pub fn string(r: &mut Reader<'_>, node: Node<'_>) {
    let Some(text) = content(node).map(|it| r.text(it)) else {
        return all(r, node);
    };
    let is_name =
        |it: &str| !it.is_empty() && it.chars().all(|it| it.is_alphanumeric() || it == '_');
    if text.contains(['.', ':']) && text.split(['.', ':']).all(is_name) {
        r.mention_part(last_name(text), Role::Text, Space::ANY);
    }
}

pub fn argument(r: &mut Reader<'_>, callee: &str, at: usize, value: Node<'_>) {
    if callee == "cast" && at == 0 || matches!(callee, "TypeVar" | "NewType") && at > 0 {
        annotation(r, value);
        return;
    }
    if LOOKUPS.contains(&callee) && at < 2 {
        let string = field(value, "left").unwrap_or(value);
        let start = parts(string)
            .nth(1)
            .filter(|it| it.kind() == "string_content");
        match (content(value), start) {
            (Some(name), _) => _ = r.mention(name, Role::Text, Space::ANY),
            (_, Some(start)) => {
                r.computes_name(r.text(start).split('%').next().unwrap_or_default())
            }
            _ => {}
        }
    }
    walk(r, value);
}

pub fn own_name(r: &mut Reader<'_>, assignment: Node<'_>) -> Option<Id> {
    let call = field(assignment, "right")
        .filter(|it| NAMED.contains(&last_name(r.field_text(*it, "function"))))?;
    let name = content(parts(field(call, "arguments")?).next()?)?;
    (r.text(name) == r.field_text(assignment, "left")).then(|| {
        let id = r.mention(name, Role::Name, Space::ANY);
        r.set_form(id, crate::uses::Form::Passed)
    })
}

pub fn exported_names(r: &mut Reader<'_>, statement: Node<'_>) {
    visit(statement, |node| match node.kind() {
        "string_content" => {
            r.mention(node, Role::Name, Space::ANY);
            false
        }
        "attribute" | "identifier" => walk(r, node).is_none(),
        _ => true,
    });
}
