//! Places where a value that is not constant reaches something that trusts it.
//!
//! A language turns its tree into [`Term`]s and names its sinks in a [`Table`]. One tracer does the
//! rest.

mod judge;
mod scopes;
mod suppression;
mod table;
mod term;
mod tracer;
mod value;
mod wording;

use tree_sitter::Node;

pub use self::table::{Helper, Sink, Table, When};
pub use self::term::{Binding, Place, Term};
use crate::{Facet, Source};

pub trait Hotspots {
    fn sinks(&self) -> &'static Table;

    /// What a node and all below it do with values.
    fn term(&self, node: Node<'_>, source: &Source) -> Term;
}

/// Extensions of code that may well have hotspots, in languages that are not known.
pub const UNKNOWN_CODE: [&str; 12] = [
    ".java", ".kt", ".scala", ".rb", ".php", ".cs", ".c", ".cc", ".cpp", ".swift", ".vue",
    ".svelte",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rule {
    Eval,
    Html,
    Sql,
    Shell,
    PlainHttp,
    LoggedCredential,
}

impl Rule {
    const INJECTIONS: [Self; 4] = [Self::Eval, Self::Html, Self::Sql, Self::Shell];

    pub fn id(self) -> &'static str {
        match self {
            Self::Eval => "dynamic-eval",
            Self::Html => "raw-html",
            Self::Sql => "sql-concatenation",
            Self::Shell => "shell-command",
            Self::PlainHttp => "plain-http",
            Self::LoggedCredential => "logged-credential",
        }
    }

    pub fn cwe(self) -> u16 {
        match self {
            Self::Eval => 95,
            Self::Html => 79,
            Self::Sql => 89,
            Self::Shell => 78,
            Self::PlainHttp => 319,
            Self::LoggedCredential => 532,
        }
    }

    pub fn is_injection(self) -> bool {
        Self::INJECTIONS.contains(&self)
    }
}

#[derive(Debug, Clone)]
pub struct Hotspot {
    pub rule: Rule,
    pub place: Place,
    /// What happens. It quotes names and hosts, and never a literal, which might be a secret.
    pub problem: String,
    pub safer: &'static str,
    /// Stays the same when lines move.
    pub subject: String,
}

/// A file's hotspots, in the order of their lines.
pub struct FileHotspots {
    pub found: Vec<Hotspot>,
    /// How many more a comment has waived.
    pub suppressed: usize,
}

impl Facet for FileHotspots {
    type Input = Source;

    fn of(source: &Source) -> Self {
        let outline = source.language.outline(source);
        let mut found = tracer::trace(source, &outline.imports);
        let is_test_file = source.language.is_test_file(&source.path);
        let tests = Vec::from_iter(outline.declarations.iter().filter(|it| it.is_test));
        let is_in_test = |line| {
            tests
                .iter()
                .any(|it| (it.first_line..=it.last_line).contains(&line))
        };
        // The addresses and passwords of tests are made up.
        found.retain(|it| it.rule.is_injection() || !is_test_file && !is_in_test(it.place.line));
        found.sort_by_key(|it| it.place.line);
        found.dedup_by(|a, b| {
            (a.rule, a.place.line, &a.subject) == (b.rule, b.place.line, &b.subject)
        });
        let all = found.len();
        suppression::apply(source, &mut found);
        Self {
            suppressed: all - found.len(),
            found,
        }
    }

    /// So that a file of an unknown language is listed as skipped.
    fn wants(_: &str) -> bool {
        true
    }
}
