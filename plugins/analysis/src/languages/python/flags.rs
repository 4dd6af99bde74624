use tree_sitter::Node;

use super::Python;
use crate::Source;
use crate::flags::{Flags, Syntax};
use crate::syntax::{field, parts};

const KEY_PARAMETERS: [&str; 5] = ["key", "flag_key", "feature_name", "flag", "name"];

impl Flags for Python {
    fn flag_syntax<'t>(&self, node: Node<'t>, source: &Source) -> Option<Syntax<'t>> {
        let part = |name| field(node, name);
        Some(match node.kind() {
            "call" => {
                let mut arguments: Vec<_> = parts(part("arguments")?).collect();
                let is_key = |it: &Node<'_>| {
                    source
                        .field_text(*it, "name")
                        .is_some_and(|it| KEY_PARAMETERS.contains(&it))
                };
                if arguments
                    .first()
                    .is_some_and(|it| it.kind() == "keyword_argument")
                {
                    arguments.sort_by_key(|it| !is_key(it));
                }
                Syntax::Call {
                    callee: part("function")?,
                    arguments,
                }
            }
            "attribute" => Syntax::Member {
                object: part("object")?,
                name: part("attribute")?,
            },
            "subscript" => Syntax::Index {
                object: part("value")?,
                key: part("subscript")?,
            },
            "assignment" if part("left")?.kind() != "identifier" => Syntax::Assignment {
                target: part("left")?,
            },
            "assignment" => Syntax::Binding {
                name: part("left")?,
                value: part("right")?,
            },
            "class_definition" => Syntax::Binding {
                name: part("name")?,
                value: part("body")?,
            },
            "dictionary" | "block" => Syntax::Table,
            "pair" => Syntax::Entry {
                key: part("key")?,
                value: part("value")?,
            },
            "keyword_argument" => Syntax::Wrapper(part("value")?),
            "parenthesized_expression" | "expression_statement" | "await" => {
                Syntax::Wrapper(parts(node).next()?)
            }
            _ => return None,
        })
    }

    fn lists_plain_flags(&self) -> bool {
        true
    }
}
