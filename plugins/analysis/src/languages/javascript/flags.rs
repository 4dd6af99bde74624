use tree_sitter::Node;

use super::JavaScript;
use crate::Source;
use crate::flags::{Flags, Syntax};
use crate::syntax::{field, parts};

impl Flags for JavaScript {
    fn flag_syntax<'t>(&self, node: Node<'t>, source: &Source) -> Option<Syntax<'t>> {
        let part = |name| field(node, name);
        Some(match node.kind() {
            "call_expression" if source.field_text(node, "function") == Some("Object.freeze") => {
                Syntax::Wrapper(parts(part("arguments")?).next()?)
            }
            "call_expression" => Syntax::Call {
                callee: part("function")?,
                arguments: parts(part("arguments")?).collect(),
            },
            "member_expression" => Syntax::Member {
                object: part("object")?,
                name: part("property")?,
            },
            "subscript_expression" => Syntax::Index {
                object: part("object")?,
                key: part("index")?,
            },
            "variable_declarator" if part("name")?.kind() == "object_pattern" => {
                Syntax::Unpacking {
                    names: parts(part("name")?).filter_map(taken).collect(),
                    value: part("value")?,
                }
            }
            "variable_declarator" => Syntax::Binding {
                name: part("name")?,
                value: part("value")?,
            },
            "enum_declaration" | "class_declaration" => Syntax::Binding {
                name: part("name")?,
                value: part("body")?,
            },
            "object" | "enum_body" | "class_body" => Syntax::Table,
            "pair" => Syntax::Entry {
                key: part("key")?,
                value: part("value")?,
            },
            "enum_assignment" | "public_field_definition" | "field_definition" => Syntax::Entry {
                key: part("name").or(part("property"))?,
                value: part("value")?,
            },
            "assignment_expression" => Syntax::Assignment {
                target: part("left")?,
            },
            "parenthesized_expression"
            | "as_expression"
            | "satisfies_expression"
            | "non_null_expression"
            | "await_expression" => Syntax::Wrapper(parts(node).next()?),
            _ => return None,
        })
    }

    fn lists_plain_flags(&self) -> bool {
        true
    }
}

fn taken(pattern: Node<'_>) -> Option<Node<'_>> {
    match pattern.kind() {
        "shorthand_property_identifier_pattern" => Some(pattern),
        "object_assignment_pattern" => field(pattern, "left"),
        _ => field(pattern, "key").filter(|it| it.kind() != "computed_property_name"),
    }
}
