//! Where an imported name is declared, through aliases and re-exports.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use wstack_api::{Context, Result};

use crate::outline::{Declaration, Import, Imported, Kind, Outline, Visibility};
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

    /// The modules that a module has by a name without declaring them, such as the files of a Python package.
    fn submodule(&self, _of: &Module, _name: &str, _: &Project) -> Option<Module> {
        None
    }

    /// The file of a module that is declared without a body.
    fn file_for(&self, _declaration: &Symbol, _: &Project) -> Option<Module> {
        None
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
        Self { path: path.clone(), inner: None }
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

    fn of(file: &Text) -> Self {
        Self(file.text.clone())
    }

    fn wants(path: &str) -> bool {
        LANGUAGES.iter().any(|it| it.is_manifest(path.rsplit('/').next().unwrap_or(path)))
    }
}

/// Every outline of a project. A clone may have some replaced, to see the project before or after a change.
#[derive(Clone)]
pub struct Project {
    pub outlines: Files<Arc<Outline>>,
    pub manifests: Files<Arc<Manifest>>,
    /// What each language has worked out from the manifests.
    layouts: Arc<wstack_api::Shared>,
}

impl Project {
    pub async fn load(index: &Arc<Index>, cx: &Context) -> Result<Self> {
        let (outlines, manifests) = (index.files(cx, |_| true).await?, index.files(cx, |_| true).await?);
        Ok(Self { outlines, manifests, layouts: Arc::default() })
    }

    pub fn declaration(&self, symbol: &Symbol) -> Option<&Declaration> {
        self.outlines.get(&symbol.path)?.declarations.get(symbol.at)
    }

    /// The module of this file, if it has been analysed.
    pub fn module(&self, path: &str) -> Option<Module> {
        self.under(path).next().filter(|it| ***it == *path).map(Module::file)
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
    pub fn manifests_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let named = self.manifests.iter().filter(move |(path, _)| path.rsplit('/').next() == Some(name));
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

    pub(crate) fn layout<T: Send + Sync + 'static, R>(
        &self,
        read: fn(&Self) -> T,
        look: impl FnOnce(&T) -> R,
    ) -> R {
        look(self.layouts.get::<std::sync::OnceLock<T>>().get_or_init(|| read(self)))
    }
}

/// One search. Modules may import each other in a circle, so it knows what it is already looking for.
pub struct Lookup<'a> {
    pub project: &'a Project,
    open: HashSet<(Module, String, bool)>,
    steps: u32,
}

impl<'a> Lookup<'a> {
    const MAX_STEPS: u32 = 20_000;

    fn new(project: &'a Project) -> Self {
        Self { project, open: HashSet::new(), steps: 0 }
    }

    pub fn path(&mut self, path: &str, within: &Module) -> Vec<Target> {
        let mut names = path.split(['.', ':']).filter(|it| !it.is_empty());
        let found = self.find(within, names.next().unwrap_or_default(), true);
        match language_of(&within.path).filter(|_| found.is_empty() && path.contains("::")) {
            Some(language) => language.resolve(path, within, self),
            None => names.fold(found, |found, name| self.members(found, name)),
        }
    }

    pub fn member(&mut self, of: &Module, name: &str) -> Vec<Target> {
        self.find(of, name, false)
    }

    /// A step further along a path.
    pub fn members(&mut self, of: Vec<Target>, name: &str) -> Vec<Target> {
        let step = |target| match target {
            Target::Module(module) => self.member(&module, name),
            Target::Symbol(Symbol { path, at }) => {
                let inner = self.project.outlines.get(&path).into_iter().flat_map(|it| it.within(Some(at)));
                inner
                    .filter(|(_, it)| it.name == name)
                    .map(|(at, _)| Target::Symbol(Symbol { path: path.clone(), at }))
                    .collect()
            }
            Target::Outside => vec![Target::Outside],
        };
        of.into_iter().flat_map(step).collect()
    }

    /// From inside, a module sees what its imports bind. From outside, it shows what it passes on.
    pub fn find(&mut self, module: &Module, name: &str, is_inside: bool) -> Vec<Target> {
        let (project, key) = (self.project, (module.clone(), name.to_owned(), is_inside));
        let Some((language, outline)) = language_of(&module.path).zip(project.outlines.get(&module.path))
        else {
            return Vec::new();
        };
        self.steps += 1;
        if self.steps > Self::MAX_STEPS || !self.open.insert(key.clone()) {
            return Vec::new();
        }
        let imports =
            || outline.imports.iter().filter(|it| it.parent == module.inner && (it.is_bound || !is_inside));
        let named: Vec<_> = imports().filter(|it| it.alias.as_deref() == Some(name)).collect();
        // What a module exports under a name need not be what it calls so itself.
        let passed_on: Vec<_> = named.iter().filter(|it| !it.is_bound).copied().collect();
        let mut found = if passed_on.is_empty() { self.declared(module, name) } else { Vec::new() };
        for import in if passed_on.is_empty() { named } else { passed_on } {
            found.extend(self.imported(import, &module.path));
        }
        if found.is_empty() {
            found
                .extend(language.submodule(module, name, project).filter(|_| !is_inside).map(Target::Module));
        }
        for wildcard in imports().filter(|it| it.what == Imported::Everything) {
            if !found.is_empty() {
                break;
            }
            let mut sources = self.imported(wildcard, &module.path);
            sources.retain(|it| match it {
                Target::Module(source) => {
                    project.outlines.get(&source.path).is_some_and(|it| language.is_in_wildcard(name, it))
                }
                other => *other != Target::Outside,
            });
            found = self.members(sources, name);
        }
        self.open.remove(&key);
        found.sort();
        found.dedup();
        found
    }

    fn declared(&self, module: &Module, name: &str) -> Vec<Target> {
        let named = self.declarations(module).into_iter().filter(|(_, it)| it.name == name);
        let target = |(symbol, declaration): (Symbol, &Declaration)| match declaration.kind {
            Kind::Module => {
                let apart = language_of(&symbol.path).and_then(|it| it.file_for(&symbol, self.project));
                Target::Module(apart.unwrap_or(Module { path: symbol.path, inner: Some(symbol.at) }))
            }
            _ => Target::Symbol(symbol),
        };
        named.map(target).collect()
    }

    fn declarations(&self, module: &Module) -> Vec<(Symbol, &'a Declaration)> {
        let (project, mut all) = (self.project, Vec::new());
        for path in language_of(&module.path).map(|it| it.files_of(&module.path, project)).unwrap_or_default()
        {
            let own = project.outlines.get(&path).into_iter().flat_map(|it| it.within(module.inner));
            let own = own.filter(|(_, it)| it.kind != Kind::Impl && it.owner.is_none());
            all.extend(own.map(|(at, it)| (Symbol { path: path.clone(), at }, it)));
        }
        all
    }

    fn imported(&mut self, import: &Import, path: &Arc<str>) -> Vec<Target> {
        let here = Module { path: path.clone(), inner: import.parent };
        let modules = match (&import.what, language_of(path)) {
            (Imported::Name(name), _) if import.module.is_empty() => return self.find(&here, name, true),
            (_, language) => language.map(|it| it.resolve(&import.module, &here, self)).unwrap_or_default(),
        };
        match &import.what {
            _ if modules.is_empty() => vec![Target::Outside],
            Imported::Name(name) => self.members(modules, name),
            _ => modules,
        }
    }

    fn names(&mut self, module: &Module, least: Visibility) -> BTreeSet<String> {
        let project = self.project;
        let Some((language, outline)) = language_of(&module.path).zip(project.outlines.get(&module.path))
        else {
            return BTreeSet::new();
        };
        if !self.open.insert((module.clone(), String::new(), false)) {
            return BTreeSet::new();
        }
        let declared = self.declarations(module).into_iter().filter(|(_, it)| it.visibility >= least);
        let mut names: BTreeSet<_> = declared.map(|(_, it)| it.name.clone()).collect();
        for import in outline.imports.iter().filter(|it| it.parent == module.inner && it.visibility >= least)
        {
            names.extend(import.alias.clone());
            let sources = if import.what == Imported::Everything {
                self.imported(import, &module.path)
            } else {
                Vec::new()
            };
            for source in
                sources.iter().filter_map(|it| if let Target::Module(it) = it { Some(it) } else { None })
            {
                let brings = |name: &String| {
                    project.outlines.get(&source.path).is_some_and(|it| language.is_in_wildcard(name, it))
                };
                names.extend(self.names(source, least).into_iter().filter(brings));
            }
        }
        names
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
    std::iter::successors(Some(folder_of(path)), |it| (!it.is_empty()).then(|| folder_of(it)))
}
