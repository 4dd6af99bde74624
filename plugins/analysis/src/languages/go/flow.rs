use tree_sitter::Node;

use super::Go;
use crate::Source;
use crate::flow::{Flow, KnownCalls, Role};

impl Flow for Go {
    fn flow_role(&self, node: Node<'_>, parent: Node<'_>, _: &Source) -> Role {
        match node.kind() {
            "&&" | "||" => Role::Decision,
            _ if !node.is_named() => Role::Other,
            "identifier" | "field_identifier" | "type_identifier" | "package_identifier"
            | "label_name" => Role::Name,
            "function_declaration" | "method_declaration" | "func_literal" => Role::Function,
            "if_statement" if parent.kind() == "if_statement" => Role::Decision,
            "if_statement" => Role::Branch,
            "for_statement" => Role::Loop,
            "expression_switch_statement" | "type_switch_statement" | "select_statement" => {
                Role::Switch
            }
            "expression_case" | "type_case" | "communication_case" => Role::Case,
            "block" | "statement_list" | "default_case" => Role::Block,
            "call_expression" => Role::Call,
            "binary_expression" => Role::Operation,
            "literal_value" => Role::Data,
            "type_declaration" | "const_declaration" | "struct_type" => Role::Definition,
            "import_declaration" | "package_clause" => Role::Import,
            "comment" => Role::Comment,
            "int_literal" | "float_literal" | "imaginary_literal" => Role::Number,
            "interpreted_string_literal" | "raw_string_literal" | "rune_literal" => Role::Text,
            "true" | "false" => Role::Boolean,
            _ => Role::Other,
        }
    }

    fn known_calls(&self) -> &'static KnownCalls {
        &KnownCalls {
            breakpoints: &["runtime.Breakpoint"],
            dumps: &["println", "spew.Dump", "litter.Dump"],
            prints: &["print", "fmt.Print", "fmt.Println", "fmt.Printf"],
            debug_formats: &["%+v", "%#v", "%T"],
            delays: &["time.Sleep"],
        }
    }
}
