use std::collections::BTreeMap;

use serde_json::Value;

use super::JavaScript;
use crate::Language;
use crate::modules::{Lookup, Module, Modules, Project, Target, folder_of, folders_around, joined};
use crate::outline::Outline;

impl Modules for JavaScript {
    fn is_manifest(&self, name: &str) -> bool {
        name == "package.json"
            || (name.starts_with("tsconfig") || name == "jsconfig.json") && name.ends_with(".json")
    }

    fn resolve(&self, path: &str, from: &Module, lookup: &mut Lookup<'_>) -> Vec<Target> {
        let project = lookup.project;
        let module = project.layout(Layout::read, |layout| match path.starts_with('.') {
            true => layout.at(&joined(folder_of(&from.path), path)?, project),
            false => layout
                .aliased(path, &from.path, project)
                .or_else(|| layout.in_package(path, project)),
        });
        Vec::from_iter(module.map(Target::Module))
    }

    fn is_in_wildcard(&self, name: &str, _: &Outline) -> bool {
        name != "default"
    }
}

/// The manifests, by their paths.
pub(super) struct Layout(BTreeMap<String, Value>);

impl Layout {
    pub fn read(project: &Project) -> Self {
        let own = project
            .manifests
            .iter()
            .filter(|(path, _)| path.ends_with(".json"));
        let parse =
            |text| jsonc_parser::parse_to_serde_value::<Value>(text, &Default::default()).ok();
        Self(
            own.filter_map(|(path, manifest)| Some((path.to_string(), parse(&manifest.0)?)))
                .collect(),
        )
    }

    /// Each `package.json`, with its folder.
    pub fn packages(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0
            .iter()
            .filter(|(path, _)| path.ends_with("package.json"))
            .map(|(path, it)| (folder_of(path), it))
    }

    /// The sources of the files that these parts of a `package.json` name.
    pub fn entries(folder: &str, named: &[&Value], project: &Project) -> Vec<Module> {
        let (mut pending, mut found) = (Vec::from_iter(named.iter().rev().copied()), Vec::new());
        while let Some(value) = pending.pop() {
            pending.extend(
                value
                    .as_object()
                    .into_iter()
                    .flat_map(|it| it.values())
                    .chain(value.as_array().into_iter().flatten()),
            );
            found.extend(
                value
                    .as_str()
                    .and_then(|path| source_of(folder, path, project))
                    .filter(|it| !found.contains(it)),
            );
        }
        found
    }

    fn at(&self, path: &str, project: &Project) -> Option<Module> {
        file_at(path, project).or_else(|| self.main_of(path, project))
    }

    fn main_of(&self, folder: &str, project: &Project) -> Option<Module> {
        let package = self.0.get(&joined(folder, "package.json")?)?;
        let exports = package["exports"].get(".").unwrap_or(&package["exports"]);
        let named = [
            &package["source"],
            exports,
            &package["types"],
            &package["module"],
            &package["main"],
        ];
        Self::entries(folder, &named, project)
            .into_iter()
            .next()
            .or_else(|| source_of(folder, "index", project))
    }

    /// Another package of the same repository.
    fn in_package(&self, path: &str, project: &Project) -> Option<Module> {
        self.packages().find_map(|(folder, package)| {
            match path.strip_prefix(package["name"].as_str()?)? {
                "" => self.main_of(folder, project),
                rest => {
                    let exported =
                        Self::entries(folder, &[&package["exports"][format!(".{rest}")]], project);
                    exported
                        .into_iter()
                        .next()
                        .or_else(|| source_of(folder, rest.strip_prefix('/')?, project))
                }
            }
        })
    }

    /// By `paths` and `baseUrl` of the configs around the importer, and of those that they extend.
    fn aliased(&self, path: &str, importer: &str, project: &Project) -> Option<Module> {
        let names = ["tsconfig.json", "tsconfig.app.json", "jsconfig.json"];
        let extended = |file: &String| {
            let base = joined(folder_of(file), self.0.get(file)?["extends"].as_str()?)?;
            Some(if base.ends_with(".json") {
                base
            } else {
                base + ".json"
            })
        };
        let nearest =
            folders_around(importer).flat_map(|folder| names.map(|name| joined(folder, name)));
        let mut configs = nearest.flat_map(|file| std::iter::successors(file, extended).take(8));
        configs.find_map(|file| {
            let options = &self.0.get(&file)?["compilerOptions"];
            let base = joined(
                folder_of(&file),
                options["baseUrl"].as_str().unwrap_or_default(),
            )?;
            let mapped = options["paths"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(pattern, places)| {
                    let middle = match pattern.split_once('*') {
                        Some((start, end)) => path.strip_prefix(start)?.strip_suffix(end)?,
                        None => Some("").filter(|_| pattern == path)?,
                    };
                    Some(
                        places
                            .as_array()?
                            .iter()
                            .filter_map(move |it| Some(it.as_str()?.replace('*', middle))),
                    )
                });
            let mut places = mapped
                .flatten()
                .chain(options.get("baseUrl").map(|_| path.to_owned()));
            places.find_map(|place| self.at(&joined(&base, &place)?, project))
        })
    }
}

/// A manifest names what the build makes, such as `dist/cjs/index.js`, and the project has
/// `src/index.ts`.
fn source_of(folder: &str, built: &str, project: &Project) -> Option<Module> {
    let names: Vec<_> = built.trim_start_matches("./").split('/').collect();
    let within = |root: &str, skipped: usize| {
        file_at(
            &joined(&joined(folder, root)?, &names[skipped..].join("/"))?,
            project,
        )
    };
    (0..names.len().min(3))
        .find_map(|skipped| within("src", skipped))
        .or_else(|| within("", 0))
        .or_else(|| within("source", names.len().min(2) - 1))
}

/// `a.js` may be how `a.ts` is imported.
fn file_at(path: &str, project: &Project) -> Option<Module> {
    let stem = [".d.ts", ".d.mts", ".d.cts", ".js", ".jsx", ".mjs", ".cjs"]
        .iter()
        .find_map(|it| path.strip_suffix(it))
        .unwrap_or(path);
    let endings = || JavaScript.extensions().iter().chain(&[".d.ts"]);
    let stems = [stem.to_owned(), joined(path, "index")?];
    let mut completed = stems
        .iter()
        .flat_map(|stem| endings().map(move |ending| format!("{stem}{ending}")));
    project
        .module(path)
        .filter(|_| !path.ends_with(".d.ts"))
        .or_else(|| completed.find_map(|it| project.module(&it)))
}
