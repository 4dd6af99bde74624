//! The members that a class or an object literal has without declaring them.

use std::collections::BTreeSet;

use tree_sitter::Node;

use crate::Source;
use crate::outline::{Extras, bare_type, written};
use crate::syntax::{child, field, parts, visit};

pub fn of(value: Node<'_>, source: &Source) -> Extras {
    let (mut extras, mut names) = (Extras::default(), BTreeSet::new());
    extras.type_parameters = written(
        field(value, "type_parameters").filter(|_| field(value, "parameters").is_none()),
        source,
    );
    if value.kind() == "object" {
        for entry in parts(value) {
            let key = field(entry, "key")
                .or(field(entry, "name"))
                .unwrap_or(entry);
            match key.kind() {
                "spread_element" | "computed_property_name" => {
                    extras.unseen = written(Some(key), source)
                }
                _ => _ = names.insert(source.text_of(key).trim_matches(['"', '\''])),
            }
        }
    }
    if let Some(body) = field(value, "body").filter(|it| it.kind() == "class_body") {
        let clause = child(value, "class_heritage").and_then(|it| child(it, "implements_clause"));
        extras.implements = clause
            .into_iter()
            .flat_map(parts)
            .map(|it| bare_type(source.text_of(it)))
            .collect();
        for constructor in
            parts(body).filter(|it| source.field_text(*it, "name") == Some("constructor"))
        {
            visit(constructor, |node| {
                names.extend(assigned(node, source));
                true
            });
        }
    }
    Extras {
        attributes: names.into_iter().map(String::from).collect(),
        ..extras
    }
}

/// By `this.name = …`, or by a parameter such as `readonly name`.
fn assigned<'s>(node: Node<'_>, source: &'s Source) -> Option<&'s str> {
    match node.kind() {
        "assignment_expression" => {
            let left = field(node, "left")
                .filter(|it| source.field_text(*it, "object") == Some("this"))?;
            source.field_text(left, "property")
        }
        "required_parameter" | "optional_parameter" => {
            let access = child(node, "accessibility_modifier").or(child(node, "readonly"))?;
            source
                .field_text(node, "pattern")
                .filter(|_| source.text_of(access) != "private")
        }
        _ => None,
    }
}
