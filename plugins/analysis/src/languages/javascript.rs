//! JavaScript and TypeScript, with JSX.

mod authoring;
mod contracts;
mod flags;
mod flow;
mod hotspots;
mod modules;
mod outline;
mod surface;
mod uses;

use super::{Language, file_name, is_under};

pub struct JavaScript;

/// JavaScript's own grammar refuses `class` as an attribute. That of TSX trips over a lone `&` in
/// text, and `|` can stand wherever that does.
pub fn for_jsx(text: &str) -> (tree_sitter::Language, String) {
    let masked = Vec::from_iter(text.split("&&").map(|it| it.replace('&', "|"))).join("&&");
    (tree_sitter_typescript::LANGUAGE_TSX.into(), masked)
}

impl Language for JavaScript {
    fn name(&self) -> &'static str {
        "JavaScript"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &[".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"]
    }

    fn grammar(&self, path: &str) -> tree_sitter::Language {
        match path {
            _ if path.ends_with(".tsx") => tree_sitter_typescript::LANGUAGE_TSX.into(),
            _ if path.ends_with("ts") => tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
            _ => tree_sitter_javascript::LANGUAGE.into(),
        }
    }

    fn second_try(&self, path: &str, text: &str) -> Option<(tree_sitter::Language, String)> {
        (!path.ends_with("ts")).then(|| for_jsx(text))
    }

    fn is_test_file(&self, path: &str) -> bool {
        [".test.", ".spec.", ".test-d."]
            .iter()
            .any(|it| file_name(path).contains(it))
            || file_name(path).starts_with("test.")
            || is_under(path, &["test", "tests", "__tests__", "__mocks__"])
    }
}
