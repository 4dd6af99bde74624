//! One folder for each language. It has a file for each of the traits that [`Language`] gathers.

mod go;
pub(crate) mod javascript;
mod python;
mod rust;

use crate::authoring::Authoring;
use crate::contracts::Contracts;
use crate::flags::Flags;
use crate::flow::Flow;
use crate::hotspots::Hotspots;
use crate::modules::Modules;
use crate::outline::Outlining;
use crate::surface::Surface;
use crate::uses::Uses;

pub static LANGUAGES: [&dyn Language; 4] = [
    &javascript::JavaScript,
    &python::Python,
    &rust::Rust,
    &go::Go,
];

pub trait Language:
    Outlining + Modules + Uses + Surface + Contracts + Flow + Flags + Hotspots + Authoring + Sync
{
    fn name(&self) -> &'static str;

    /// With their dots.
    fn extensions(&self) -> &'static [&'static str];

    fn grammar(&self, path: &str) -> tree_sitter::Language;

    /// For valid code that the grammar refuses: another grammar, and a text of the same length that
    /// it may take.
    fn second_try(&self, _path: &str, _text: &str) -> Option<(tree_sitter::Language, String)> {
        None
    }

    /// By its path from the project's root.
    fn is_test_file(&self, path: &str) -> bool;
}

pub fn language_of(path: &str) -> Option<&'static dyn Language> {
    LANGUAGES
        .iter()
        .copied()
        .find(|language| language.extensions().iter().any(|it| path.ends_with(it)))
}

/// Of all languages.
pub fn extensions() -> Vec<String> {
    LANGUAGES
        .iter()
        .flat_map(|language| language.extensions())
        .map(|it| (*it).into())
        .collect()
}

fn is_under(path: &str, folders: &[&str]) -> bool {
    path.rsplit('/').skip(1).any(|name| folders.contains(&name))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
