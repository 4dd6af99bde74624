use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{Module, Project, Symbol, Target};
use crate::chain::Link;
use crate::language_of;
use crate::outline::{Declaration, Import, Imported, Kind, Visibility};

type Table<'a> = HashMap<&'a str, Vec<(Symbol, &'a Declaration)>>;

/// One search. Modules may import each other in a circle, so it knows what it is already looking
/// for.
pub struct Lookup<'a> {
    pub project: &'a Project,
    open: HashSet<(Module, String, bool)>,
    steps: u32,
    tables: Vec<Table<'a>>,
    table_of: HashMap<Module, usize>,
    /// For a language that has to search for the module around another.
    pub(crate) parents: HashMap<Module, Option<Module>>,
    /// The names that imports on the way have made up, each with its file.
    pub(crate) aliases: Vec<(Arc<str>, &'a str)>,
}

impl<'a> Lookup<'a> {
    const MAX_STEPS: u32 = 20_000;

    pub(crate) fn new(project: &'a Project) -> Self {
        let (open, table_of, parents) = Default::default();
        Self {
            project,
            open,
            steps: 0,
            tables: Vec::new(),
            table_of,
            parents,
            aliases: Vec::new(),
        }
    }

    /// For another search, which profits from what the earlier ones have read.
    pub(crate) fn afresh(&mut self) -> &mut Self {
        self.steps = 0;
        self.open.clear();
        self.aliases.clear();
        self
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
                let inner = self
                    .project
                    .outlines
                    .get(&path)
                    .into_iter()
                    .flat_map(|it| it.within(Some(at)));
                inner
                    .filter(|(_, it)| it.name == name)
                    .map(|(at, _)| {
                        Target::Symbol(Symbol {
                            path: path.clone(),
                            at,
                        })
                    })
                    .collect()
            }
            Target::Outside => vec![Target::Outside],
        };
        of.into_iter().flat_map(step).collect()
    }

    /// From inside, a module sees what its imports bind. From outside, it shows what it passes on.
    pub fn find(&mut self, module: &Module, name: &str, is_inside: bool) -> Vec<Target> {
        let language = language_of(&module.path).filter(|_| !is_inside);
        let least = language.map_or(Visibility::Private, |it| it.least_shown(module, None, self));
        self.find_visible(module, name, is_inside, least)
    }

    fn find_visible(
        &mut self,
        module: &Module,
        name: &str,
        is_inside: bool,
        least: Visibility,
    ) -> Vec<Target> {
        let (project, key) = (self.project, (module.clone(), name.to_owned(), is_inside));
        let Some((language, outline)) =
            language_of(&module.path).zip(project.outlines.get(&module.path))
        else {
            return Vec::new();
        };
        let Some(_link) = Link::next() else {
            return Vec::new();
        };
        self.steps += 1;
        if self.steps > Self::MAX_STEPS || !self.open.insert(key.clone()) {
            return Vec::new();
        }
        let is_seen = |it: &&Import| it.visibility >= least && (it.is_bound || !is_inside);
        let imports = || {
            outline
                .imports
                .iter()
                .filter(|it| it.parent == module.inner)
                .filter(is_seen)
        };
        let named: Vec<_> = imports()
            .filter(|it| it.alias.as_deref() == Some(name))
            .collect();
        let mut found = self.declared(module, name, least);
        for import in named {
            let is_made_up = match &import.what {
                Imported::Name(original) => original != name,
                _ => import.module.rsplit(['.', ':']).next() != Some(name),
            };
            self.aliases.extend(
                import
                    .alias
                    .as_deref()
                    .filter(|_| is_made_up)
                    .map(|it| (module.path.clone(), it)),
            );
            found.extend(self.imported(import, &module.path));
        }
        if found.is_empty() {
            found.extend(
                language
                    .submodule(module, name, project)
                    .filter(|_| !is_inside)
                    .map(Target::Module),
            );
        }
        if found.is_empty() {
            found = self.through_wildcards(imports(), module, name);
        }
        self.open.remove(&key);
        found.sort();
        found.dedup();
        found
    }

    /// From the first of these imports that brings everything, and with it this name.
    pub(crate) fn through_wildcards<'i>(
        &mut self,
        imports: impl Iterator<Item = &'i Import>,
        module: &Module,
        name: &str,
    ) -> Vec<Target> {
        let (project, mut found) = (self.project, Vec::new());
        let Some(language) = language_of(&module.path) else {
            return found;
        };
        for wildcard in imports.filter(|it| it.what == Imported::Everything) {
            if !found.is_empty() {
                break;
            }
            for source in self.imported(wildcard, &module.path) {
                match &source {
                    Target::Module(source) => {
                        if project
                            .outlines
                            .get(&source.path)
                            .is_some_and(|it| language.is_in_wildcard(name, it))
                        {
                            let least = language.least_shown(source, Some(module), self);
                            found.extend(self.find_visible(source, name, false, least));
                        }
                    }
                    Target::Symbol(_) => found.extend(self.members(vec![source], name)),
                    Target::Outside => {}
                }
            }
        }
        found
    }

    fn declared(&mut self, module: &Module, name: &str, least: Visibility) -> Vec<Target> {
        let project = self.project;
        let named = self.table(module).get(name).into_iter().flatten();
        named
            .filter(|(_, it)| it.visibility >= least)
            .map(|(symbol, _)| project.target(symbol.clone()))
            .collect()
    }

    fn table(&mut self, module: &Module) -> &Table<'a> {
        let at = self.table_of.get(module).copied().unwrap_or_else(|| {
            let (project, mut table) = (self.project, Table::new());
            for path in language_of(&module.path)
                .map(|it| it.files_of(&module.path, project))
                .unwrap_or_default()
            {
                let own = project
                    .outlines
                    .get(&path)
                    .into_iter()
                    .flat_map(|it| it.within(module.inner));
                for (at, it) in own.filter(|(_, it)| it.kind != Kind::Impl && it.owner.is_none()) {
                    table.entry(&it.name).or_default().push((
                        Symbol {
                            path: path.clone(),
                            at,
                        },
                        it,
                    ));
                }
                self.table_of.insert(
                    Module {
                        path,
                        inner: module.inner,
                    },
                    self.tables.len(),
                );
            }
            self.tables.push(table);
            self.tables.len() - 1
        });
        &self.tables[at]
    }

    pub(super) fn imported(&mut self, import: &Import, path: &Arc<str>) -> Vec<Target> {
        let here = Module {
            path: path.clone(),
            inner: import.parent,
        };
        let modules = match (&import.what, language_of(path)) {
            (Imported::Name(name), _) if import.module.is_empty() => {
                return self.find(&here, name, true);
            }
            (_, language) => language
                .map(|it| it.resolve(&import.module, &here, self))
                .unwrap_or_default(),
        };
        match &import.what {
            Imported::Name(name) if modules.is_empty() => {
                let nested = self.nested(&import.module, name, &here);
                if nested.is_empty() {
                    vec![Target::Outside]
                } else {
                    nested
                }
            }
            _ if modules.is_empty() => vec![Target::Outside],
            Imported::Name(name) => self.members(modules, name),
            _ => modules,
        }
    }

    pub(crate) fn nested(&mut self, path: &str, name: &str, from: &Module) -> Vec<Target> {
        let nested = language_of(&from.path).and_then(|it| Some((it, it.nested(path, name)?)));
        nested
            .map(|(language, path)| language.resolve(&path, from, self))
            .unwrap_or_default()
    }

    pub(super) fn names(&mut self, module: &Module, least: Visibility) -> BTreeSet<String> {
        let project = self.project;
        let Some((language, outline)) =
            language_of(&module.path).zip(project.outlines.get(&module.path))
        else {
            return BTreeSet::new();
        };
        let Some(_link) = Link::next() else {
            return BTreeSet::new();
        };
        if !self.open.insert((module.clone(), String::new(), false)) {
            return BTreeSet::new();
        }
        let declared = self
            .table(module)
            .values()
            .flatten()
            .filter(|(_, it)| it.visibility >= least);
        let mut names: BTreeSet<_> = declared.map(|(_, it)| it.name.clone()).collect();
        for import in outline
            .imports
            .iter()
            .filter(|it| it.parent == module.inner && it.visibility >= least)
        {
            names.extend(import.alias.clone());
            let sources = if import.what == Imported::Everything {
                self.imported(import, &module.path)
            } else {
                Vec::new()
            };
            for source in sources.iter().filter_map(|it| {
                if let Target::Module(it) = it {
                    Some(it)
                } else {
                    None
                }
            }) {
                let brings = |name: &String| {
                    project
                        .outlines
                        .get(&source.path)
                        .is_some_and(|it| language.is_in_wildcard(name, it))
                };
                names.extend(self.names(source, least).into_iter().filter(brings));
            }
        }
        names
    }
}
