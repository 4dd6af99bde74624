use std::collections::HashMap;
use std::sync::Arc;

use super::Rust;
use crate::modules::{
    Lookup, Module, Modules, Project, Symbol, Target, folder_of, folders_around, joined,
};
use crate::outline::{Kind, Visibility};

impl Modules for Rust {
    fn is_manifest(&self, name: &str) -> bool {
        name == "Cargo.toml"
    }

    fn resolve(&self, path: &str, from: &Module, lookup: &mut Lookup<'_>) -> Vec<Target> {
        let (project, mut here) = (lookup.project, from.clone());
        let mut names = path.split("::").filter(|it| !it.is_empty()).peekable();
        let mut is_anchored = false;
        while let Some(keyword) =
            names.next_if(|it| matches!(*it, "crate" | "$crate" | "self" | "super"))
        {
            let mut around = lineage(&here, lookup).into_iter();
            let Some(next) = (if keyword.ends_with("crate") {
                around.next_back()
            } else {
                around.nth((keyword == "super").into())
            }) else {
                return Vec::new();
            };
            (here, is_anchored) = (next, true);
        }
        let start = match names.next_if(|_| !is_anchored) {
            None => vec![Target::Module(here)],
            Some(first) => {
                // A function or a macro may have the name of the crate that it comes from.
                let holds_names = |it: &Target| match it {
                    Target::Symbol(symbol) => project.declaration(symbol).is_some_and(|it| {
                        !matches!(it.kind, Kind::Function | Kind::Value | Kind::Macro)
                    }),
                    other => *other != Target::Outside,
                };
                let mut local = if path.starts_with("::") {
                    Vec::new()
                } else {
                    lookup.find(from, first, true)
                };
                local.retain(holds_names);
                let library = || project.layout(libraries, |all| project.module(all.get(first)?));
                if local.is_empty() {
                    Vec::from_iter(library().map(Target::Module))
                } else {
                    local
                }
            }
        };
        names.fold(start, |found, name| lookup.members(found, name))
    }

    fn least_shown(&self, of: &Module, to: Option<&Module>, lookup: &mut Lookup<'_>) -> Visibility {
        if to.is_none_or(|to| lineage(to, lookup).contains(of)) {
            Visibility::Private
        } else {
            Visibility::Restricted
        }
    }

    fn file_for(&self, symbol: &Symbol, project: &Project) -> Option<Module> {
        let (outline, declaration) = (
            project.outlines.get(&symbol.path)?,
            project.declaration(symbol)?,
        );
        if declaration.has_modifier("inline") {
            return None;
        }
        if let Some(path) = declaration
            .modifiers
            .iter()
            .find_map(|it| it.strip_prefix("path")?.split('"').nth(1))
        {
            return project.module(&joined(folder_of(&symbol.path), path)?);
        }
        let mut names: Vec<_> = outline
            .lineage(symbol.at)
            .map(|it| it.name.trim_start_matches("r#"))
            .collect();
        names.reverse();
        // Beside a crate's root or a `mod.rs`, and otherwise in a folder named after the file.
        let folders = [symbol.path.trim_end_matches(".rs"), folder_of(&symbol.path)];
        let places = folders
            .into_iter()
            .filter_map(|folder| joined(folder, &names.join("/")));
        let mut files = places.flat_map(|it| [format!("{it}.rs"), format!("{it}/mod.rs")]);
        files.find_map(|it| {
            project
                .module(&it)
                .filter(|found| found.path != symbol.path)
        })
    }
}

/// The module itself first, and its crate's root last.
fn lineage(module: &Module, lookup: &mut Lookup<'_>) -> Vec<Module> {
    let project = lookup.project;
    let around = |it: &Module| {
        lookup
            .parents
            .entry(it.clone())
            .or_insert_with(|| parent(it, project))
            .clone()
    };
    std::iter::successors(Some(module.clone()), around)
        .take(100)
        .collect()
}

/// The module that declares this one. `None` for a crate's root.
pub(super) fn parent(module: &Module, project: &Project) -> Option<Module> {
    if let Some(at) = module.inner {
        let inner = project
            .declaration(&Symbol {
                path: module.path.clone(),
                at,
            })?
            .parent;
        return Some(Module {
            path: module.path.clone(),
            inner,
        });
    }
    let declares = |path: &Arc<str>| {
        let declarations = project.outlines.get(path)?.declarations.iter().enumerate();
        let mut modules = declarations.filter(|(_, it)| it.kind == Kind::Module);
        let is_it = |at| {
            Rust.file_for(
                &Symbol {
                    path: path.clone(),
                    at,
                },
                project,
            )
            .is_some_and(|it| it == *module)
        };
        modules.find(|(at, _)| is_it(*at)).map(|(_, it)| Module {
            path: path.clone(),
            inner: it.parent,
        })
    };
    let usual = folders_around(&module.path).take(3).flat_map(|folder| {
        let inside = ["mod.rs", "lib.rs", "main.rs"].map(|name| joined(folder, name));
        [format!("{folder}.rs")]
            .into_iter()
            .chain(inside.into_iter().flatten())
    });
    let is_root = ["lib.rs", "main.rs", "build.rs"].contains(&module.path.rsplit('/').next()?);
    let near = folders_around(&module.path).take(2).filter(|_| !is_root);
    let others = near.flat_map(|folder| {
        project
            .under(folder)
            .filter(move |it| it.ends_with(".rs") && folder_of(it) == folder)
    });
    usual
        .filter_map(|it| project.module(&it))
        .map(|it| it.path)
        .chain(others.cloned())
        .find_map(|it| declares(&it))
}

/// The root file of each library, by the name that code uses for it.
pub(super) fn libraries(project: &Project) -> HashMap<String, String> {
    let library = |(folder, text): (&str, &str)| {
        let manifest: toml::Table = text.parse().ok()?;
        let value = |table: &str, key: &str| manifest.get(table)?.get(key)?.as_str();
        let name = value("lib", "name")
            .or(value("package", "name"))?
            .replace('-', "_");
        Some((
            name,
            joined(folder, value("lib", "path").unwrap_or("src/lib.rs"))?,
        ))
    };
    project
        .manifests_named("Cargo.toml")
        .filter_map(library)
        .collect()
}
