//! Writes doc comments and the outlines of tests.

use std::ops::Range;

use crate::Source;
use crate::modules::Project;
use crate::outline::{Declaration, Kind, Outline, Parameter, Visibility};

pub trait Authoring {
    /// What to replace, and with what. Lines are joined by `\n`. `None` if there is no good place.
    fn doc_comment(
        &self,
        doc: &Doc,
        of: &Declaration,
        source: &Source,
    ) -> Option<(Range<usize>, String)>;

    fn test_file(&self, module: &Tested<'_>) -> TestFile;
}

/// Every text in it is one line.
#[derive(Default)]
pub struct Doc {
    pub summary: String,
    /// Each with what is said of it, which may be nothing.
    pub parameters: Vec<(Parameter, String)>,
    pub returns: String,
    pub has_types: bool,
    /// TSDoc has no types, and a hyphen after a parameter's name.
    pub is_tsdoc: bool,
}

pub struct Tested<'a> {
    pub source: &'a Source,
    pub outline: &'a Outline,
    pub project: &'a Project,
    /// Positions in the outline, of functions and methods.
    pub cases: Vec<usize>,
    /// For JavaScript; found from the manifest if it is not given.
    pub framework: Option<&'a str>,
    pub suffix: Option<&'a str>,
    pub has_imports: bool,
}

pub struct TestFile {
    /// From the project's root. If it is the module's own, the text goes at its end.
    pub path: String,
    pub framework: String,
    pub text: String,
}

impl Tested<'_> {
    /// Each function, and the declaration that it stands in.
    pub(crate) fn each(&self) -> impl Iterator<Item = (&Declaration, Option<&Declaration>)> {
        self.cases.iter().map(|at| {
            (
                &self.outline.declarations[*at],
                self.outline.lineage(*at).nth(1),
            )
        })
    }

    /// What a class's constructor of this name takes.
    pub(crate) fn constructor_of(&self, class: &Declaration, name: &str) -> &[Parameter] {
        let is_it = |it: &&Declaration| it.name == name && class.bytes.contains(&it.bytes.start);
        self.outline
            .declarations
            .iter()
            .find(is_it)
            .map_or(&[], parameters)
    }

    /// The tests of the same language under a folder.
    pub(crate) fn tests_under<'s>(&'s self, folder: &'s str) -> impl Iterator<Item = &'s str> {
        let language = self.source.language;
        let own = move |path: &&str| {
            language.is_test_file(path) && language.extensions().iter().any(|it| path.ends_with(it))
        };
        self.project.under(folder).map(|it| &**it).filter(own)
    }

    /// The nearest manifest of this name above the module: its folder and its text.
    pub(crate) fn manifest<'s>(&'s self, name: &'s str) -> Option<(&'s str, &'s str)> {
        let mut around = crate::modules::folders_around(&self.source.path);
        around.find_map(|folder| self.project.manifests_named(name).find(|it| it.0 == folder))
    }
}

pub(crate) fn parameters(function: &Declaration) -> &[Parameter] {
    function.signature.as_ref().map_or(&[], |it| &it.parameters)
}

/// The functions, methods and types that a file offers to others; of overloads, the first.
pub fn offered(outline: &Outline) -> Vec<usize> {
    let is_visible = |it: &Declaration| match (&outline.listed_exports, it.parent) {
        (Some(listed), None) => listed.contains(&it.name),
        _ => {
            it.visibility == Visibility::Public
                || it.parent.is_none() && exported_as(it, outline).is_some()
        }
    };
    // A trait documents its methods, and a private type offers none.
    let is_own = |it: &Declaration| {
        let owner = it.owner.as_ref().and_then(|name| {
            outline
                .declarations
                .iter()
                .find(|it| it.kind != Kind::Impl && it.name == *name)
        });
        (it.kind != Kind::Impl || it.bases.is_empty())
            && owner.map_or(
                !it.owner
                    .as_ref()
                    .is_some_and(|name| name.starts_with(char::is_lowercase)),
                is_visible,
            )
    };
    let mut seen = std::collections::HashSet::new();
    let is_offered = |at: &usize| {
        let it = &outline.declarations[*at];
        matches!(
            it.kind,
            Kind::Function | Kind::Method | Kind::Class | Kind::Interface | Kind::Enum | Kind::Type
        ) && outline.lineage(*at).all(|it| {
            is_visible(it)
                && is_own(it)
                && !it.is_test
                && !it.modifiers.iter().any(|it| it == "doc(hidden)")
        }) && !(it.name == "constructor" || it.name.starts_with(['_', '[']))
            && seen.insert((it.parent, &it.owner, &it.name))
    };
    (0..outline.declarations.len()).filter(is_offered).collect()
}

/// Whether a method stands in for one of a base, whose comment it then inherits. Only bases in the
/// same file are known.
pub fn overrides(outline: &Outline, at: usize) -> bool {
    let (method, Some(class)) = (&outline.declarations[at], outline.lineage(at).nth(1)) else {
        return false;
    };
    let mut bases: Vec<_> = class.bases.iter().collect();
    // A base stands before what extends it.
    let mut earlier = Vec::from_iter(
        outline
            .within(class.parent)
            .filter(|(_, it)| it.bytes.start < class.bytes.start),
    );
    earlier.reverse();
    method.has_modifier("override")
        || earlier.into_iter().any(|(at, it)| {
            bases.contains(&&it.name) && {
                bases.extend(&it.bases);
                outline
                    .within(Some(at))
                    .any(|(_, it)| it.name == method.name)
            }
        })
}

/// The name in a separate `export` of a top-level declaration.
pub(crate) fn exported_as<'a>(declaration: &Declaration, outline: &'a Outline) -> Option<&'a str> {
    let is_it = |it: &&crate::outline::Import| {
        it.module.is_empty() && it.what == crate::outline::Imported::Name(declaration.name.clone())
    };
    outline.imports.iter().find(is_it)?.alias.as_deref()
}

/// The spaces before a place, if nothing else is on its line before it.
pub(crate) fn indent_at(offset: usize, source: &Source) -> Option<&str> {
    source.text[..offset]
        .rsplit('\n')
        .next()
        .filter(|it| it.trim().is_empty())
}

/// Replaces the comment above a declaration, or puts one there.
pub(crate) fn above(
    of: &Declaration,
    lines: &[String],
    source: &Source,
) -> Option<(Range<usize>, String)> {
    let start = of.doc.as_ref().map_or(of.bytes.start, |it| it.start);
    let line_break = format!("\n{}", indent_at(start, source)?);
    Some(match &of.doc {
        Some(old) => (
            start..start + source.text[old.clone()].trim_end().len(),
            lines.join(&line_break),
        ),
        None => (start..start, lines.join(&line_break) + &line_break),
    })
}

/// `retry_with_backoff` for `retryWithBackoff`.
pub(crate) fn snake_case(name: &str) -> String {
    Vec::from_iter(crate::search::words(name).map(str::to_lowercase)).join("_")
}
