mod authoring;
mod contracts;
mod flags;
mod flow;
mod hotspots;
mod modules;
mod outline;
mod surface;
mod uses;

use super::{Language, is_under};

pub struct Go;

impl Language for Go {
    fn name(&self) -> &'static str {
        "Go"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &[".go"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_go::LANGUAGE.into()
    }

    fn is_test_file(&self, path: &str) -> bool {
        path.ends_with("_test.go") || is_under(path, &["testdata"])
    }
}
