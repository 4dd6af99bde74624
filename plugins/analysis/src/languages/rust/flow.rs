use tree_sitter::Node;

use super::Rust;
use crate::Source;
use crate::flow::{Flow, KnownCalls, Role, plain_call};
use crate::syntax::{child, field, parts};

impl Flow for Rust {
    fn flow_role(&self, node: Node<'_>, parent: Node<'_>, source: &Source) -> Role {
        match node.kind() {
            "&&" | "||" if matches!(parent.kind(), "binary_expression" | "let_chain") => {
                Role::Decision
            }
            "if" if parent.kind() == "match_pattern" => Role::Decision,
            "else" if parent.kind() == "let_declaration" => Role::Decision,
            _ if !node.is_named() => Role::Other,
            "identifier"
            | "field_identifier"
            | "type_identifier"
            | "shorthand_field_identifier"
            | "primitive_type"
            | "metavariable" => Role::Name,
            "function_item" | "closure_expression" => Role::Function,
            "if_expression" if parent.kind() == "else_clause" => Role::Decision,
            "if_expression" => Role::Branch,
            "for_expression" | "while_expression" | "loop_expression" => Role::Loop,
            "match_expression" => Role::Switch,
            // Some arm is always taken, so one of them adds no path.
            "match_arm" if parts(parent).next() == Some(node) => Role::Block,
            "match_arm" => Role::Case,
            "block" | "declaration_list" | "match_block" => Role::Block,
            "call_expression" | "macro_invocation" => Role::Call,
            "binary_expression" | "compound_assignment_expr" => Role::Operation,
            "array_expression" | "field_initializer_list" => Role::Data,
            "token_tree" if is_data(node, parent, source) => Role::Data,
            "struct_item"
            | "enum_item"
            | "union_item"
            | "type_item"
            | "const_item"
            | "static_item"
            | "function_signature_item"
            | "attribute_item"
            | "inner_attribute_item"
            | "macro_definition" => Role::Definition,
            "use_declaration" | "extern_crate_declaration" => Role::Import,
            "mod_item" if field(node, "body").is_none() => Role::Import,
            "line_comment" | "block_comment" | "shebang" => Role::Comment,
            "integer_literal" | "float_literal" => Role::Number,
            "string_literal" | "raw_string_literal" | "char_literal" => Role::Text,
            "boolean_literal" => Role::Boolean,
            _ => Role::Other,
        }
    }

    fn callee_and_arguments<'s>(
        &self,
        call: Node<'s>,
        source: &'s Source,
    ) -> Option<(&'s str, Vec<Node<'s>>)> {
        let Some(name) = field(call, "macro") else {
            return plain_call(call, source);
        };
        let callee = source
            .text
            .get(name.start_byte()..child(call, "!")?.end_byte())?;
        Some((
            callee.trim_start_matches("std::"),
            parts(child(call, "token_tree")?).collect(),
        ))
    }

    fn known_calls(&self) -> &'static KnownCalls {
        &KnownCalls {
            breakpoints: &[],
            dumps: &["dbg!"],
            prints: &["println!", "print!", "eprintln!", "eprint!"],
            debug_formats: &["?}"],
            delays: &[],
        }
    }
}

fn is_data(tokens: Node<'_>, parent: Node<'_>, source: &Source) -> bool {
    source.text_of(tokens).starts_with('[')
        || source
            .field_text(parent, "macro")
            .is_some_and(|it| it.ends_with("json"))
}
