//! What the code plugins know of source code.
//!
//! A file becomes a [`Text`], then a [`Source`] with its syntax tree. Each module here defines one
//! view of a source, and a trait for what differs by language; `languages/<name>/` implements all
//! of those. So a plugin names no language, and a new language is one folder. The [`Index`] keeps
//! such views of a whole project.

mod chain;
mod gaps;
mod index;
mod languages;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod source;
#[cfg(test)]
mod tests;
mod workers;

pub mod authoring;
pub mod clones;
pub mod contracts;
pub mod flags;
pub mod flow;
pub mod hotspots;
pub mod markdown;
pub mod markup;
pub mod modules;
pub mod outline;
pub mod schemas;
pub mod search;
pub mod surface;
pub mod syntax;
pub mod uses;

pub use tree_sitter::Node;

pub use self::gaps::{Gap, Gaps};
pub use self::index::{Facet, Files, Index, IndexSettings};
pub use self::languages::{LANGUAGES, Language, extensions, language_of};
pub use self::source::{Input, Source, Text};
pub use self::workers::off_thread;
