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

pub struct Python;

impl Language for Python {
    fn name(&self) -> &'static str {
        "Python"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &[".py", ".pyi"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_python::LANGUAGE.into()
    }

    fn is_test_file(&self, path: &str) -> bool {
        let name = file_name(path);
        name.starts_with("test_")
            || name.ends_with("_test.py")
            || name == "conftest.py"
            || is_under(path, &["test", "tests"])
    }
}
