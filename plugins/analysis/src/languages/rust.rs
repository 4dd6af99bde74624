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

pub struct Rust;

impl Language for Rust {
    fn name(&self) -> &'static str {
        "Rust"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &[".rs"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_rust::LANGUAGE.into()
    }

    fn is_test_file(&self, path: &str) -> bool {
        file_name(path) == "tests.rs" || is_under(path, &["tests", "benches"])
    }
}
