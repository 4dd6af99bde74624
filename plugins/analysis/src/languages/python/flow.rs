use tree_sitter::Node;

use super::Python;
use crate::Source;
use crate::flow::{Flow, KnownCalls, Role, is_constant_name};
use crate::syntax::{field, parts};

impl Flow for Python {
    fn flow_role(&self, node: Node<'_>, parent: Node<'_>, source: &Source) -> Role {
        match node.kind() {
            _ if !node.is_named() => Role::Other,
            "identifier" => Role::Name,
            "function_definition" if is_overload(parent, source) => Role::Definition,
            "function_definition" | "lambda" => Role::Function,
            "if_statement" => Role::Branch,
            "for_statement" | "while_statement" => Role::Loop,
            "except_clause" => Role::Catch,
            "match_statement" => Role::Switch,
            "case_clause"
                if parts(node)
                    .next()
                    .is_some_and(|it| source.text_of(it) == "_") =>
            {
                Role::Block
            }
            "case_clause" => Role::Case,
            "elif_clause"
            | "conditional_expression"
            | "boolean_operator"
            | "for_in_clause"
            | "if_clause" => Role::Decision,
            "block" => Role::Block,
            "call" => Role::Call,
            "binary_operator" | "comparison_operator" | "augmented_assignment" => Role::Operation,
            "list" | "dictionary" | "set" | "tuple" => Role::Data,
            "decorator" | "type_alias_statement" | "type" => Role::Definition,
            "assignment"
                if source
                    .field_text(node, "left")
                    .is_some_and(is_constant_name) =>
            {
                Role::Definition
            }
            "import_statement" | "import_from_statement" | "future_import_statement" => {
                Role::Import
            }
            "comment" => Role::Comment,
            "expression_statement"
                if node.named_child_count() == 1 && parts(node).all(is_string) =>
            {
                Role::Comment
            }
            "integer" | "float" => Role::Number,
            "string" | "concatenated_string" if matches!(parent.kind(), "block" | "module") => {
                Role::Comment
            }
            "string" | "concatenated_string" => Role::Text,
            "true" | "false" => Role::Boolean,
            _ => Role::Other,
        }
    }

    fn name_of_function<'t>(&self, function: Node<'t>, parent: Node<'t>) -> Option<Node<'t>> {
        field(function, "name")
            .or_else(|| field(parent, "left").filter(|_| parent.kind() == "assignment"))
    }

    fn known_calls(&self) -> &'static KnownCalls {
        &KnownCalls {
            dumps: &[],
            breakpoints: &[
                "breakpoint",
                "pdb.set_trace",
                "ipdb.set_trace",
                "pudb.set_trace",
            ],
            prints: &["print", "pprint", "pprint.pprint"],
            debug_formats: &["=}", "!r}"],
            delays: &["sleep", "time.sleep", "asyncio.sleep"],
        }
    }
}

fn is_overload(decorated: Node<'_>, source: &Source) -> bool {
    decorated.kind() == "decorated_definition"
        && parts(decorated)
            .any(|it| it.kind() == "decorator" && source.text_of(it).ends_with("overload"))
}

fn is_string(node: Node<'_>) -> bool {
    matches!(node.kind(), "string" | "concatenated_string")
}
