use super::Python;
use crate::modules::{Module, Project, folder_of, folders_around, joined};
use crate::outline::{Declaration, Kind, Outline};
use crate::surface::members::last_name;
use crate::surface::types::{split, words};
use crate::surface::{Dialect, EntryPoint, Origin, Standing, Surface, is_unpublished};

const DIALECT: Dialect = Dialect {
    has_exact_types: false,
    families: &[
        "None",
        "str",
        "bytes bytearray",
        "int float bool",
        "list List",
        "dict Dict",
        "set Set",
        "tuple Tuple",
    ],
    elastic_words: &["Any", "object"],
    converts_to_interfaces: false,
    names_are_aliases: true,
    enforces_visibility: false,
    inherits: true,
    empty_bases: &[
        "object",
        "ABC",
        "Generic",
        "Protocol",
        "Enum",
        "IntEnum",
        "NamedTuple",
        "TypedDict",
        "Exception",
    ],
    constructors: &["__init__", "__new__"],
    accessors: &["property", "cached_property", "setter", "deleter"],
    catch_all: Some("__getattr__"),
    fences: &["py", "python", "python3", "pycon", "ipython"],
};

/// Every object has these, or nobody calls them.
const NEVER_MISSED: [&str; 8] = [
    "__repr__",
    "__str__",
    "__eq__",
    "__ne__",
    "__hash__",
    "__slots__",
    "__del__",
    "__post_init__",
];

impl Surface for Python {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn entry_points(&self, project: &Project) -> Vec<EntryPoint> {
        let is_package = |folder: &&str| {
            joined(folder, "__init__.py").is_some_and(|it| project.module(&it).is_some())
        };
        let entry = |path| {
            let module = Module::file(path);
            let stem = path.strip_suffix(".py").filter(|_| !is_unpublished(path))?;
            let top = folders_around(path).take_while(is_package).last();
            let root = folder_of(top.or_else(|| is_lone_module(stem, project).then_some(stem))?);
            let name = stem[root.len()..]
                .trim_start_matches('/')
                .trim_end_matches("/__init__")
                .replace('/', ".");
            let is_private = name
                .split('.')
                .any(|it| it.starts_with('_') || it == "migrations");
            (!is_private).then(|| EntryPoint {
                package: name.split('.').take(1).collect(),
                name,
                module,
            })
        };
        let mut all: Vec<_> = project.under("").filter_map(entry).collect();
        all.sort_by_key(|it| it.name.matches('.').count());
        all
    }

    fn standing(&self, name: &str, origin: Origin<'_>, path: &str, outline: &Outline) -> Standing {
        let is_offered = match origin {
            _ if outline.listed_exports.is_some() => {
                let is_listed = outline.listed_exports.iter().flatten().any(|it| it == name);
                return if is_listed {
                    Standing::Promised
                } else {
                    Standing::Hidden
                };
            }
            Origin::Imported(import) if import.is_deferred => return Standing::Hidden,
            Origin::Imported(import) => {
                let first = import.module.split('.').next().unwrap_or_default();
                let is_own = first.is_empty() || path.split('/').any(|it| it == first);
                path.ends_with("__init__.py") && is_own && name != first
            }
            Origin::Declared(it) => {
                let is_helper =
                    |maker: &str| matches!(last_name(maker), "TypeVar" | "ParamSpec" | "getLogger");
                !it.extras().made_by.as_deref().is_some_and(is_helper)
            }
        };
        let is_private = name.starts_with('_') && name != "__version__";
        if is_offered && !is_private {
            Standing::Promised
        } else {
            Standing::Available
        }
    }

    fn promises_member(&self, member: &Declaration) -> bool {
        !NEVER_MISSED.contains(&&*member.name)
    }

    fn obliges(&self, added: &Declaration, holder: &Declaration, _: &[&Declaration]) -> bool {
        let is_record = holder.has_modifier("dataclass")
            || holder.bases.iter().any(|it| last_name(it) == "NamedTuple");
        let is_argument = added.kind == Kind::Field
            && !added
                .written_type
                .as_ref()
                .is_some_and(|it| it.contains("ClassVar"));
        added.has_modifier("abstractmethod")
            || !added.is_optional && (holder.kind == Kind::Interface || is_record && is_argument)
    }

    fn usual_spelling<'t>(&self, mut tokens: Vec<&'t str>) -> Vec<&'t str> {
        tokens.retain(|it| !matches!(*it, "\"" | "'"));
        match &tokens[..] {
            [head @ ("Optional" | "Union"), "[", inner @ .., "]"]
                if split(&tokens, "|").len() == 1 =>
            {
                let each = split(inner, ",")
                    .into_iter()
                    .map(|it| self.usual_spelling(it.into()));
                Vec::from_iter(each.chain((*head == "Optional").then(|| vec!["None"]))).join(&"|")
            }
            _ => tokens,
        }
    }
}

/// A file that a manifest beside it, or above its `src`, publishes as a module of its own.
fn is_lone_module(stem: &str, project: &Project) -> bool {
    let (folder, name) = (folder_of(stem), stem.rsplit('/').next().unwrap_or(stem));
    let home = folder
        .strip_suffix("src")
        .map_or(folder, |it| it.trim_end_matches('/'));
    let text_of = |manifest| {
        project
            .manifests
            .get(&joined(home, manifest)?)
            .map(|it| it.0.as_str())
    };
    let in_pyproject = || {
        let manifest = toml::Value::Table(text_of("pyproject.toml")?.parse().ok()?);
        let at = |keys: &[&str]| keys.iter().try_fold(&manifest, |table, key| table.get(key));
        let listed = at(&["tool", "setuptools", "py-modules"])
            .and_then(|it| it.as_array())
            .into_iter()
            .flatten();
        let mut names = listed
            .chain(at(&["project", "name"]))
            .chain(at(&["tool", "poetry", "name"]));
        Some(names.any(|it| it.as_str().is_some_and(|it| it.replace('-', "_") == name)))
    };
    let in_setup = |manifest| {
        let listed = text_of(manifest)?
            .split_once("py_modules")?
            .1
            .split(']')
            .next()?
            .split("\n\n")
            .next()?;
        Some(words(listed).any(|it| it == name))
    };
    [in_pyproject(), in_setup("setup.py"), in_setup("setup.cfg")].contains(&Some(true))
}
