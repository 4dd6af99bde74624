mod exchange;
mod walk;

use tree_sitter::Node;

use super::JavaScript;
use super::modules::Layout;
use crate::languages::{file_name, is_under};
use crate::modules::{Module, Project, folder_of, joined};
use crate::outline::{Kind, Outline, Visibility};
use crate::uses::{Reader, Uses};

const RESERVED: &str = "arguments await break case catch class const continue debugger default delete do else enum \
    eval export extends false finally for function if implements import in instanceof interface let new null package \
    private protected public return static super switch this throw true try typeof undefined var void while with yield";
const ENTRY_KEYS: [&str; 8] = [
    "source", "main", "module", "browser", "types", "typings", "exports", "bin",
];
/// Frameworks and tools load such files by their names, and take what they export.
const LOADED_FOLDERS: [&str; 11] = [
    "pages",
    "routes",
    "functions",
    "migrations",
    "seeds",
    "locale",
    "locales",
    "lang",
    "__fixtures__",
    ".storybook",
    ".vitepress",
];
const LOADED_MARKS: [&str; 8] = [
    ".config.",
    ".conf.",
    ".stories.",
    ".story.",
    "rc.js",
    "rc.cjs",
    "file.js",
    ".server.",
];
const LOADED_IN_APP: [&str; 9] = [
    "page",
    "layout",
    "route",
    "loading",
    "error",
    "not-found",
    "template",
    "sitemap",
    "robots",
];
const LOADED_AT_TOP: [&str; 4] = ["middleware", "instrumentation", "handler", "worker"];

impl Uses for JavaScript {
    fn read_names(&self, root: Node<'_>, reader: &mut Reader<'_>) {
        walk::program(reader, root);
    }

    fn reserved_words(&self) -> &'static str {
        RESERVED
    }

    fn name_marks(&self) -> &'static str {
        "_$"
    }

    fn are_modules_values(&self) -> bool {
        true
    }

    fn surface(&self, project: &Project) -> Vec<Module> {
        let mut all = Vec::from_iter(
            project
                .under("")
                .filter(|it| is_loaded_by_name(it))
                .map(Module::file),
        );
        let indexes =
            |folder: &str| Layout::entries(folder, &[&"index".into(), &"main".into()], project);
        all.extend(indexes(""));
        project.layout(Layout::read, |layout| {
            for (folder, package) in layout.packages() {
                all.extend(Layout::entries(
                    folder,
                    &ENTRY_KEYS.map(|key| &package[key]),
                    project,
                ));
                all.extend(indexes(folder));
                let exported = package["exports"]
                    .as_object()
                    .into_iter()
                    .flat_map(|it| it.keys());
                for start in exported.filter_map(|it| Some(folder_of(it.split_once('*')?.0))) {
                    let roots =
                        ["", "src", "lib"].map(|root| joined(&joined(folder, root)?, start));
                    for root in roots.iter().flatten() {
                        all.extend(project.under(root).map(Module::file));
                    }
                }
            }
        });
        all.retain(|it| {
            crate::Language::extensions(self)
                .iter()
                .any(|ending| it.path.ends_with(ending))
        });
        all
    }

    fn is_used_unnamed(&self, at: usize, outline: &Outline, path: &str, _: &Project) -> bool {
        let it = &outline.declarations[at];
        let is_word =
            |word: &String| ["static", "get", "set", "const", "abstract"].contains(&&**word);
        // Any object may be handed to code that calls its public methods.
        it.kind == Kind::Method
            && (it.visibility != Visibility::Private || it.name == "constructor")
            || !it.modifiers.iter().all(is_word)
            || it.name.starts_with('[')
            || it.name == "__esModule"
            || file_name(path).contains(".d.")
    }

    fn may_be_named_in(&self, path: &str) -> bool {
        [
            ".vue",
            ".svelte",
            ".astro",
            ".html",
            ".mdx",
            "package.json",
            "serverless.yml",
        ]
        .iter()
        .any(|it| path.ends_with(it))
    }
}

fn is_loaded_by_name(path: &str) -> bool {
    let name = file_name(path);
    let stem = name.split('.').next().unwrap_or(name);
    is_under(path, &LOADED_FOLDERS)
        || LOADED_MARKS.iter().any(|it| name.contains(it))
        || LOADED_IN_APP.contains(&stem) && is_under(path, &["app"])
        || LOADED_AT_TOP.contains(&stem) && matches!(folder_of(path), "" | "src")
}
