use serde_json::Value;

use super::JavaScript;
use super::modules::Layout;
use crate::Language;
use crate::modules::{Module, Project, joined};
use crate::outline::{Declaration, Kind};
use crate::surface::{Dialect, EntryPoint, Surface, is_unpublished};

const DIALECT: Dialect = Dialect {
    has_exact_types: false,
    families: &[
        "undefined void",
        "null",
        "string '",
        "number",
        "bigint",
        "boolean true false",
        "[ Array ReadonlyArray",
        "Promise",
        "Map ReadonlyMap",
        "Set ReadonlySet",
    ],
    elastic_words: &["any", "unknown"],
    converts_to_interfaces: false,
    names_are_aliases: true,
    enforces_visibility: true,
    inherits: true,
    empty_bases: &["Error"],
    constructors: &["constructor"],
    accessors: &["get", "set"],
    catch_all: None,
    fences: &[
        "js",
        "jsx",
        "mjs",
        "cjs",
        "javascript",
        "ts",
        "tsx",
        "mts",
        "cts",
        "typescript",
        "node",
    ],
};

impl Surface for JavaScript {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn entry_points(&self, project: &Project) -> Vec<EntryPoint> {
        let mut all = project.layout(Layout::read, |layout| {
            let of = |(folder, package): (&str, &Value)| {
                let named = ["source", "exports", "types", "typings", "module", "main"]
                    .map(|key| &package[key]);
                let mut modules = Layout::entries(folder, &named, project);
                modules.extend(by_wildcards(folder, &package["exports"], project));
                let name = package["name"].as_str().unwrap_or_default();
                Vec::from_iter(modules.iter().map(|it| EntryPoint::file(it, name)))
            };
            Vec::from_iter(layout.packages().flat_map(of))
        });
        all.retain(|it| !is_unpublished(&it.module.path));
        all.sort_by_key(|it| (it.name.len(), it.name.clone()));
        all
    }

    fn promises_member(&self, member: &Declaration) -> bool {
        !member.name.starts_with('_')
    }

    /// A new field burdens only those who build such a value, and most are only read.
    fn obliges(&self, added: &Declaration, holder: &Declaration, _: &[&Declaration]) -> bool {
        added.has_modifier("abstract")
            || holder.kind == Kind::Interface && added.kind == Kind::Method && !added.is_optional
    }

    fn other_break(&self, old: &Declaration, new: &Declaration) -> Option<&'static str> {
        match (old.has_modifier("static"), new.has_modifier("static")) {
            (false, true) => Some("is now static"),
            (true, false) => Some("is no longer static"),
            _ => None,
        }
    }

    fn usual_spelling<'t>(&self, tokens: Vec<&'t str>) -> Vec<&'t str> {
        tokens
            .into_iter()
            .filter(|it| *it != "readonly")
            .map(|it| if it == "\"" { "'" } else { it })
            .collect()
    }
}

/// The sources behind an export such as `"./locales/*": "./dist/locales/*.js"`.
fn by_wildcards(folder: &str, exports: &Value, project: &Project) -> Vec<Module> {
    let subpaths = exports
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key);
    let open = subpaths
        .filter_map(|it| it.strip_prefix("./")?.split_once("/*"))
        .map(|it| it.0);
    let places = open
        .filter(|it| !it.contains("internal"))
        .flat_map(|it| [format!("src/{it}"), it.into()]);
    let starts: Vec<_> = places
        .filter_map(|it| Some(joined(folder, &it)? + "/"))
        .collect();
    let files = starts.iter().flat_map(|it| project.under(it));
    files
        .filter(|path| JavaScript.extensions().iter().any(|it| path.ends_with(it)))
        .map(Module::file)
        .collect()
}
