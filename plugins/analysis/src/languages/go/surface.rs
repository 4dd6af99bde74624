use std::collections::BTreeMap;

use super::Go;
use crate::modules::{Module, Project, folder_of};
use crate::outline::{Declaration, Kind, Visibility};
use crate::surface::types::{is_word, nesting, split};
use crate::surface::{Dialect, EntryPoint, Surface, is_unpublished};

const DIALECT: Dialect = Dialect {
    has_exact_types: true,
    families: &[],
    elastic_words: &[],
    converts_to_interfaces: true,
    names_are_aliases: false,
    enforces_visibility: true,
    inherits: true,
    empty_bases: &["Mutex", "RWMutex", "comparable"],
    constructors: &[],
    accessors: &[],
    catch_all: None,
    fences: &["go", "golang"],
};

impl Surface for Go {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn entry_points(&self, project: &Project) -> Vec<EntryPoint> {
        let mut packages = BTreeMap::new();
        for (path, outline) in project
            .outlines
            .iter()
            .filter(|(path, _)| path.ends_with(".go"))
        {
            let (folder, Some(package)) = (folder_of(path), &outline.package) else {
                continue;
            };
            if package != "main"
                && !is_unpublished(path)
                && !folder.split('/').any(|it| it == "internal")
            {
                let name = if folder.is_empty() { package } else { folder }.to_owned();
                packages.entry(folder).or_insert(EntryPoint {
                    name,
                    package: package.clone(),
                    module: Module::file(path),
                });
            }
        }
        packages.into_values().collect()
    }

    /// No other package can implement an interface that has an unexported method.
    fn obliges(&self, _: &Declaration, holder: &Declaration, members: &[&Declaration]) -> bool {
        holder.kind == Kind::Interface
            && members.iter().all(|it| it.visibility == Visibility::Public)
    }

    fn other_break(&self, old: &Declaration, new: &Declaration) -> Option<&'static str> {
        let is_pointer =
            |it: &Declaration| Some(it.signature.as_ref()?.receiver.as_ref()?.starts_with('*'));
        ((is_pointer(old), is_pointer(new)) == (Some(false), Some(true)))
            .then_some("now has a pointer receiver")
    }

    fn usual_spelling<'t>(&self, tokens: Vec<&'t str>) -> Vec<&'t str> {
        without_names(&tokens)
    }

    fn coerces(&self, _: &[&str], new: &[&str]) -> bool {
        new == ["any"]
    }
}

/// `(int, int)` for `(a, b int)`, and `int` for `(n int)`.
fn without_names<'t>(mut rest: &[&'t str]) -> Vec<&'t str> {
    let mut kept = Vec::new();
    while let [first, others @ ..] = rest {
        let (token, length) = match (*first, others) {
            ("interface", ["{", "}", ..]) => ("any", 3),
            ("uint8", _) => ("byte", 1),
            ("int32", _) => ("rune", 1),
            ("(", _) => {
                let mut depth = 0;
                let end = others.iter().position(|it| {
                    depth += if matches!(*it, "<" | ">") {
                        0
                    } else {
                        nesting(it)
                    };
                    depth < 0
                });
                let types = types_in(&others[..end.unwrap_or(others.len())]);
                let is_bare = types.len() == 1 && kept.last() != Some(&"func");
                let list = types.join(&",");
                kept.extend(if is_bare {
                    list
                } else {
                    [&["("], &list[..], &[")"]].concat()
                });
                rest = end.map_or(&[], |end| &others[end + 1..]);
                continue;
            }
            _ => (*first, 1),
        };
        kept.push(token);
        rest = &rest[length..];
    }
    kept
}

fn types_in<'t>(list: &[&'t str]) -> Vec<Vec<&'t str>> {
    let is_named = |entry: &[&str]| match entry {
        [] | [_] | ["chan" | "func" | "map" | "struct" | "interface", ..] => false,
        [name, "[", .., last] => is_word(name) && *last != "]",
        [name, ..] => is_word(name),
    };
    let entries = split(list, ",");
    let (has_names, mut types) = (entries.iter().any(|it| is_named(it)), Vec::<Vec<_>>::new());
    for entry in entries.into_iter().rev() {
        let shared = types
            .last()
            .filter(|_| has_names && entry.len() == 1)
            .cloned();
        types.push(shared.unwrap_or_else(|| without_names(&entry[has_names.into()..])));
    }
    types.reverse();
    types
}
