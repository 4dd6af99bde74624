//! Where an imported name is declared, through aliases and re-exports.

mod lookup;

use std::collections::BTreeSet;
use std::sync::Arc;

use wstack_api::{Context, Result};

pub use self::lookup::Lookup;
use crate::outline::{Declaration, Import, Kind, Outline, Visibility};
use crate::{Facet, Files, Index, LANGUAGES, Text, language_of};

pub trait Modules {
    /// Whether a file of this name says where modules are.
    fn is_manifest(&self, name: &str) -> bool;

    /// What `path`, as an import writes it, stands for in that module.
    fn resolve(&self, path: &str, from: &Module, lookup: &mut Lookup<'_>) -> Vec<Target>;

    /// The files whose top-level declarations make up a module. `path` is one of them.
    fn files_of(&self, path: &Arc<str>, _: &Project) -> Vec<Arc<str>> {
        vec![path.clone()]
    }

    /// The modules that a module has by a name without declaring them, such as the files of a
    /// Python package.
    fn submodule(&self, _of: &Module, _name: &str, _: &Project) -> Option<Module> {
        None
    }

    /// The file of a module that is declared without a body.
    fn file_for(&self, _declaration: &Symbol, _: &Project) -> Option<Module> {
        None
    }

    /// The path of a module inside the one at `path`, where that one needs no file of its own.
    fn nested(&self, _path: &str, _name: &str) -> Option<String> {
        None
    }

    /// How visible a name must be for another module to get it. That is named if it imports
    /// everything.
    fn least_shown(&self, _of: &Module, _to: Option<&Module>, _: &mut Lookup<'_>) -> Visibility {
        Visibility::Public
    }

    /// Whether importing everything from a module brings this name.
    fn is_in_wildcard(&self, _name: &str, _of: &Outline) -> bool {
        true
    }
}

/// A file, or a module that is declared inside one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Module {
    pub path: Arc<str>,
    pub inner: Option<usize>,
}

impl Module {
    pub fn file(path: &Arc<str>) -> Self {
        Self {
            path: path.clone(),
            inner: None,
        }
    }
}

/// A declaration, by its position in its file's outline.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    pub path: Arc<str>,
    pub at: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Symbol(Symbol),
    Module(Module),
    /// It is imported from somewhere that is not in the project, or could not be found.
    Outside,
}

pub struct Manifest(pub String);

impl Facet for Manifest {
    type Input = Text;
    const READS_GENERATED: bool = true;

    fn of(file: &Text) -> Self {
        Self(file.text.clone())
    }

    fn wants(path: &str) -> bool {
        LANGUAGES
            .iter()
            .any(|it| it.is_manifest(path.rsplit('/').next().unwrap_or(path)))
    }
}

/// Every outline of a project. A clone may have some replaced, to see the project before or after a
/// change.
#[derive(Clone)]
pub struct Project {
    pub outlines: Files<Arc<Outline>>,
    pub manifests: Files<Arc<Manifest>>,
    /// What each language has worked out from the manifests.
    layouts: Arc<wstack_api::Shared>,
}

impl Project {
    pub async fn load(index: &Arc<Index>, cx: &Context) -> Result<Self> {
        let (outlines, manifests) = (
            index.files(cx, |_| true).await?,
            index.files(cx, |_| true).await?,
        );
        Ok(Self {
            outlines,
            manifests,
            layouts: Arc::default(),
        })
    }

    pub fn declaration(&self, symbol: &Symbol) -> Option<&Declaration> {
        self.outlines.get(&symbol.path)?.declarations.get(symbol.at)
    }

    /// The module of this file, if it has been analysed.
    pub fn module(&self, path: &str) -> Option<Module> {
        self.under(path)
            .next()
            .filter(|it| ***it == *path)
            .map(Module::file)
    }

    /// The analysed files whose paths start so.
    pub fn under<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a Arc<str>> {
        let all = &self.outlines.found;
        all[all.partition_point(|(path, _)| **path < *start)..]
            .iter()
            .map(|(path, _)| path)
            .take_while(move |it| it.starts_with(start))
    }

    /// The manifests of this name, each with its folder.
    pub fn manifests_named<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let named = self
            .manifests
            .iter()
            .filter(move |(path, _)| path.rsplit('/').next() == Some(name));
        named.map(|(path, manifest)| (folder_of(path), manifest.0.as_str()))
    }

    /// What a name, or a path such as `a.b.C` or `a::C`, means at the top of a module.
    pub fn meaning(&self, name: &str, within: &Module) -> Vec<Target> {
        Lookup::new(self).path(name, within)
    }

    /// What other modules get by this name, where the language lets them.
    pub fn member(&self, of: &Module, name: &str) -> Vec<Target> {
        Lookup::new(self).member(of, name)
    }

    /// What an import of this file stands for. For a wildcard, that is the module.
    pub fn imported(&self, import: &Import, path: &Arc<str>) -> Vec<Target> {
        Lookup::new(self).imported(import, path)
    }

    /// The names that a module has at this visibility or more, those from wildcards included.
    pub fn names(&self, of: &Module, least: Visibility) -> BTreeSet<String> {
        Lookup::new(self).names(of, least)
    }

    /// A declared module stands for what is in it.
    pub(crate) fn target(&self, symbol: Symbol) -> Target {
        if self
            .declaration(&symbol)
            .is_none_or(|it| it.kind != Kind::Module)
        {
            return Target::Symbol(symbol);
        }
        let apart = language_of(&symbol.path).and_then(|it| it.file_for(&symbol, self));
        Target::Module(apart.unwrap_or(Module {
            path: symbol.path,
            inner: Some(symbol.at),
        }))
    }

    pub(crate) fn layout<T: Send + Sync + 'static, R>(
        &self,
        read: fn(&Self) -> T,
        look: impl FnOnce(&T) -> R,
    ) -> R {
        look(
            self.layouts
                .get::<std::sync::OnceLock<T>>()
                .get_or_init(|| read(self)),
        )
    }
}

/// Empty at the project's root.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// With `.` and `..` resolved. `None` if it leaves the project.
pub fn joined(folder: &str, path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            name => names.push(name),
        }
    }
    Some(names.join("/"))
}

/// The folders around a path, the nearest first and the root last.
pub fn folders_around(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder_of(path)), |it| {
        (!it.is_empty()).then(|| folder_of(it))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Input, Source};

    #[test]
    fn a_chain_of_imports_is_followed_only_so_far() {
        let follows = |length: usize| {
            let links = String::from_iter(
                (0..length).map(|at| format!("pub use self::a{} as a{at};\n", at + 1)),
            );
            let text = Text::decode(
                "src/lib.rs",
                format!("{links}pub fn a{length}() {{}}").as_bytes(),
            )
            .unwrap();
            let (outlines, manifests, layouts) = Default::default();
            let mut project = Project {
                outlines,
                manifests,
                layouts,
            };
            project.outlines.set(
                "src/lib.rs",
                Some(Outline::of(&Source::from_text(text).unwrap()).into()),
            );
            matches!(
                project.meaning("a0", &project.module("src/lib.rs").unwrap())[..],
                [Target::Symbol(_)]
            )
        };
        let followed = crate::workers::builder().spawn(move || [900, 1100].map(follows));
        assert_eq!(followed.unwrap().join().unwrap(), [true, false]);
    }
}
