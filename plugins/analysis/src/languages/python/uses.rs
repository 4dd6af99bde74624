mod strings;
mod walk;

use tree_sitter::Node;

use super::Python;
use crate::languages::{file_name, is_under};
use crate::modules::{Module, Project, Target, folder_of, folders_around, joined};
use crate::outline::{Imported, Kind, Outline, Visibility};
use crate::uses::{Reader, Uses};

const RESERVED: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";
/// Any other decorator or base may register what it is put on.
const INERT: &str = "staticmethod classmethod property cached_property setter getter deleter overload final dataclass \
    cache lru_cache contextmanager asynccontextmanager total_ordering runtime_checkable object Exception ValueError \
    RuntimeError Enum IntEnum StrEnum NamedTuple TypedDict Protocol Generic ABC";
/// Tools read the names in such files.
const LOADED_FILES: &str =
    "settings conf config urls wsgi asgi setup noxfile tasks fabfile hooks lambda_function handler";

impl Uses for Python {
    fn read_names(&self, root: Node<'_>, reader: &mut Reader<'_>) {
        walk::walk(reader, root);
    }

    fn reserved_words(&self) -> &'static str {
        RESERVED
    }

    fn constructor(&self) -> Option<&'static str> {
        Some("__init__")
    }

    fn are_modules_values(&self) -> bool {
        true
    }

    fn hides(&self, name: &str, declared_in: &str, from: &str, _: &Project) -> bool {
        name.starts_with('_') && declared_in != from
    }

    fn surface(&self, project: &Project) -> Vec<Module> {
        let is_shown = |path: &str| file_name(path) == "__init__.py" || is_published(path, project);
        let mut all = Vec::new();
        for (path, outline) in project
            .outlines
            .iter()
            .filter(|(path, _)| path.ends_with(".py") && is_shown(path))
        {
            // The names in `__all__` are mentions, and no others are meant for users.
            all.extend(outline.listed_exports.is_none().then(|| Module::file(path)));
            let wildcards = outline
                .imports
                .iter()
                .filter(|it| it.what == Imported::Everything);
            let sources = wildcards.flat_map(|it| project.imported(it, path));
            all.extend(sources.filter_map(|it| {
                if let Target::Module(it) = it {
                    Some(it)
                } else {
                    None
                }
            }));
        }
        all
    }

    fn is_used_unnamed(&self, at: usize, outline: &Outline, path: &str, _: &Project) -> bool {
        let it = &outline.declarations[at];
        let is_inert = |written: &String| {
            let name = written
                .split('(')
                .next()
                .and_then(|it| it.rsplit('.').next());
            INERT.split(' ').any(|it| Some(it) == name)
        };
        let is_public = it.visibility == Visibility::Public;
        let is_loaded = LOADED_FILES
            .split(' ')
            .any(|stem| file_name(path).strip_suffix(".py") == Some(stem))
            || is_under(path, &["settings", "migrations", "versions"]);
        let is_hook = match it.kind {
            // Any object may be handed to code that calls its public methods, and a base may call
            // any.
            Kind::Method => {
                is_public
                    || outline
                        .lineage(at)
                        .skip(1)
                        .any(|it| !it.bases.iter().all(is_inert))
            }
            // Such as `app`, which a server is told to run.
            Kind::Value => is_public && it.name.starts_with(char::is_lowercase),
            _ => is_public && !it.bases.iter().all(is_inert),
        };
        is_hook
            || is_public && is_loaded
            || !it.modifiers.iter().all(is_inert)
            || it.name.ends_with('_') && it.name.starts_with('_')
            || it.name == "main"
            || path.ends_with(".pyi")
    }

    fn may_be_named_in(&self, path: &str) -> bool {
        [
            "pyproject.toml",
            "setup.cfg",
            "entry_points.txt",
            ".pyx",
            ".ipynb",
        ]
        .iter()
        .any(|it| path.ends_with(it))
    }
}

/// In a package that is built for installation, with no private name on the way.
fn is_published(path: &str, project: &Project) -> bool {
    let is_package = |folder: &str| {
        joined(folder, "__init__.py").is_some_and(|it| project.module(&it).is_some())
    };
    let is_built = |folder: &str| {
        let text = |name| Some(&project.manifests.get(&joined(folder, name)?)?.0);
        // The mark for type checkers stands in a package that others install.
        let is_marked = || {
            project
                .manifests_named("py.typed")
                .any(|(it, _)| folder_of(it) == folder && path.starts_with(it))
        };
        text("setup.py").is_some()
            || is_marked()
            || text("pyproject.toml").is_some_and(|it| {
                ["[build-system]", "[tool.poetry]"]
                    .iter()
                    .any(|table| it.contains(table))
            })
    };
    let mut packages = folders_around(path).take_while(|it| !is_built(it));
    is_package(folder_of(path))
        && folders_around(path).any(is_built)
        && !file_name(path).starts_with('_')
        && !packages.any(|it| file_name(it).starts_with('_'))
}
