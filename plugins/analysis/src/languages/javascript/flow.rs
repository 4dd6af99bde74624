use tree_sitter::Node;

use super::JavaScript;
use crate::Source;
use crate::flow::{Flow, KnownCalls, Role, is_constant_name, plain_call};
use crate::syntax::{ancestors, field};

impl Flow for JavaScript {
    fn flow_role(&self, node: Node<'_>, parent: Node<'_>, source: &Source) -> Role {
        match node.kind() {
            "&&" | "||" | "??" | "&&=" | "||=" | "??=" => Role::Decision,
            _ if !node.is_named() => Role::Other,
            // Markup has so few shapes that only its tags and attributes tell two pieces apart.
            "identifier" | "property_identifier" if is_tag(parent) => Role::Other,
            "identifier"
            | "property_identifier"
            | "private_property_identifier"
            | "shorthand_property_identifier"
            | "shorthand_property_identifier_pattern"
            | "statement_identifier"
            | "type_identifier" => Role::Name,
            "function_declaration"
            | "generator_function_declaration"
            | "function_expression"
            | "generator_function"
            | "arrow_function"
            | "method_definition" => Role::Function,
            "if_statement" if parent.kind() == "else_clause" => Role::Decision,
            "if_statement" => Role::Branch,
            "for_statement" | "for_in_statement" | "while_statement" | "do_statement" => Role::Loop,
            "catch_clause" => Role::Catch,
            "switch_statement" => Role::Switch,
            "switch_case" => Role::Case,
            "ternary_expression" => Role::Decision,
            "statement_block" | "class_body" | "switch_default" | "jsx_element" => Role::Block,
            "call_expression" | "debugger_statement" => Role::Call,
            "binary_expression" | "augmented_assignment_expression" => Role::Operation,
            "array" | "object" => Role::Data,
            "interface_declaration"
            | "type_alias_declaration"
            | "enum_declaration"
            | "ambient_declaration"
            | "function_signature"
            | "method_signature"
            | "abstract_method_signature"
            | "type_annotation"
            | "type_parameters"
            | "type_arguments"
            | "decorator" => Role::Definition,
            "variable_declarator"
                if source
                    .field_text(node, "name")
                    .is_some_and(is_constant_name) =>
            {
                Role::Definition
            }
            "import_statement" | "export_clause" => Role::Import,
            "export_statement" if field(node, "source").is_some() => Role::Import,
            "lexical_declaration" | "variable_declaration" if is_require(node, source) => {
                Role::Import
            }
            "comment" | "html_comment" | "hash_bang_line" => Role::Comment,
            "number" => Role::Number,
            "string" | "template_string" | "regex" | "jsx_text" => Role::Text,
            "true" | "false" => Role::Boolean,
            _ => Role::Other,
        }
    }

    fn name_of_function<'t>(&self, function: Node<'t>, parent: Node<'t>) -> Option<Node<'t>> {
        let given = match parent.kind() {
            "variable_declarator" | "public_field_definition" => field(parent, "name"),
            "field_definition" => field(parent, "property"),
            "assignment_expression" => field(parent, "left"),
            "pair" => field(parent, "key"),
            "arguments" if parent.named_child(0) == Some(function) => wrapped_name(function),
            _ => None,
        };
        given.or(field(function, "name"))
    }

    fn callee_and_arguments<'s>(
        &self,
        call: Node<'s>,
        source: &'s Source,
    ) -> Option<(&'s str, Vec<Node<'s>>)> {
        if call.kind() == "debugger_statement" {
            Some(("debugger", Vec::new()))
        } else {
            plain_call(call, source)
        }
    }

    fn is_showcase(&self, path: &str) -> bool {
        path.contains(".stories.") || path.contains(".story.")
    }

    fn known_calls(&self) -> &'static KnownCalls {
        &KnownCalls {
            dumps: &[],
            breakpoints: &["debugger"],
            prints: &[
                "console.log",
                "console.debug",
                "console.dir",
                "console.trace",
            ],
            debug_formats: &["%o", "%O"],
            delays: &[
                "setTimeout",
                "setInterval",
                "window.setTimeout",
                "window.setInterval",
                "sleep",
            ],
        }
    }
}

/// `Row` in `const Row = memo(() => …)`.
fn wrapped_name(function: Node<'_>) -> Option<Node<'_>> {
    let is_wrapping = |it: &Node<'_>| matches!(it.kind(), "arguments" | "call_expression");
    let holder = ancestors(function).find(|it| !is_wrapping(it))?;
    // Within a function, such a call is more likely to compute a value with its callback.
    let is_at_top = ancestors(holder)
        .nth(1)
        .is_some_and(|it| matches!(it.kind(), "program" | "export_statement"));
    field(holder, "name").filter(|it| is_at_top && it.kind() == "identifier")
}

fn is_tag(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "jsx_opening_element"
            | "jsx_closing_element"
            | "jsx_self_closing_element"
            | "jsx_attribute"
    )
}

fn is_require(declaration: Node<'_>, source: &Source) -> bool {
    let value = declaration
        .named_child(0)
        .and_then(|it| source.field_text(it, "value"));
    value.is_some_and(|it| it.starts_with("require("))
}
