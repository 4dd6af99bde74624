//! What a mention means.

mod members;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use super::names::*;
use crate::chain::Link;
use crate::modules::{Lookup, Module, Project, Symbol, Target};
use crate::outline::{Kind, Outline};
use crate::{Language, language_of};

#[derive(Clone, Default)]
pub struct Meaning {
    pub targets: Vec<Target>,
    /// Where the spelling comes from if not from the targets: a local variable, or an import's
    /// alias.
    pub origin: Option<Origin>,
    pub doubt: Option<Doubt>,
    /// Where the name was found. Of two scopes around a mention, the greater is the nearer.
    pub scope: Option<u32>,
    pub value: Option<Value>,
}

#[derive(Clone, PartialEq)]
pub struct Origin {
    pub path: Arc<str>,
    pub scope: u32,
    pub from: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// A member of a value whose type is not known.
    Untyped,
    /// It may be anything of that name.
    Lost,
}

impl Meaning {
    fn of(targets: Vec<Target>) -> Self {
        Self {
            targets,
            ..Self::default()
        }
    }

    fn doubtful(doubt: Doubt) -> Self {
        Self {
            doubt: Some(doubt),
            ..Self::default()
        }
    }

    pub fn is_found(&self) -> bool {
        !self.targets.is_empty() || self.origin.is_some()
    }

    /// Modules that are declared inside a file too.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.targets.iter().filter_map(|it| match it {
            Target::Symbol(symbol) => Some(symbol.clone()),
            Target::Module(Module { path, inner }) => Some(Symbol {
                path: path.clone(),
                at: (*inner)?,
            }),
            Target::Outside => None,
        })
    }
}

/// What holds for a whole project.
pub struct Resolver<'a> {
    pub project: &'a Project,
    lookup: Lookup<'a>,
    /// Macros, and methods that are declared apart from their type, by name.
    scattered: HashMap<&'a str, Vec<Symbol>>,
    /// The names of the project's folders, files and declarations. Any other comes from outside.
    own_words: HashSet<&'a str>,
}

impl<'a> Resolver<'a> {
    pub fn new(project: &'a Project) -> Self {
        let (mut scattered, mut own_words) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (path, outline) in project.outlines.iter() {
            own_words.extend(path.split('/').filter_map(|it| it.split('.').next()));
            own_words.extend(outline.package.as_deref());
            for (at, it) in outline.declarations.iter().enumerate() {
                own_words.extend((it.kind != Kind::Impl).then_some(&*it.name));
                if it.owner.is_some() || it.kind == Kind::Macro {
                    scattered.entry(&*it.name).or_default().push(Symbol {
                        path: path.clone(),
                        at,
                    });
                }
            }
        }
        Self {
            project,
            lookup: Lookup::new(project),
            scattered,
            own_words,
        }
    }

    pub fn member(&mut self, of: &Module, name: &str) -> Vec<Target> {
        self.lookup.afresh().member(of, name)
    }

    pub fn file<'r>(&'r mut self, path: &'r Arc<str>, names: &'r Names) -> Option<File<'r, 'a>> {
        let (language, outline) = language_of(path).zip(self.project.outlines.get(path))?;
        let named = outline
            .declarations
            .iter()
            .enumerate()
            .filter(|(_, it)| it.kind != Kind::Impl);
        let declared = named
            .map(|(at, it)| (it.name_bytes.start as u32, at))
            .collect();
        let (known, at_top) = (vec![None; names.mentions.len()], HashMap::new());
        Some(File {
            resolver: self,
            path,
            names,
            language,
            outline,
            declared,
            known,
            at_top,
        })
    }

    /// What the last search found, with the alias that gave it this spelling.
    fn found(&self, mut targets: Vec<Target>, word: &str, space: Space) -> Meaning {
        self.keep_in(space, &mut targets);
        let alias = self
            .lookup
            .aliases
            .iter()
            .find(|(_, it)| *it == word)
            .filter(|_| !targets.is_empty());
        let origin = alias.map(|(path, _)| Origin {
            path: path.clone(),
            scope: 0,
            from: 0,
        });
        Meaning {
            origin,
            ..Meaning::of(targets)
        }
    }

    fn keep_in(&self, space: Space, targets: &mut Vec<Target>) {
        let fits =
            |path: &str, kind| language_of(path).is_some_and(|it| it.space_of(kind).meets(space));
        targets.retain(|target| match target {
            Target::Symbol(it) => self
                .project
                .declaration(it)
                .is_some_and(|own| fits(&it.path, own.kind)),
            Target::Module(it) => fits(&it.path, Kind::Module),
            Target::Outside => true,
        });
    }

    /// For a name or a module's path that leads nowhere.
    fn missing(&self, word: &str) -> Meaning {
        let is_relative = word.starts_with(['.', '~', '#', '$']) || word.starts_with("@/");
        if is_relative
            || word
                .rsplit(['/', '.', ':'])
                .next()
                .is_some_and(|it| self.own_words.contains(it))
        {
            Meaning::doubtful(Doubt::Lost)
        } else {
            Meaning::of(vec![Target::Outside])
        }
    }
}

pub struct File<'r, 'a> {
    pub resolver: &'r mut Resolver<'a>,
    pub path: &'r Arc<str>,
    pub names: &'r Names,
    pub language: &'static dyn Language,
    pub outline: &'a Outline,
    /// Positions in the outline, by the start of their names.
    pub declared: HashMap<u32, usize>,
    known: Vec<Option<Rc<Meaning>>>,
    at_top: HashMap<(u32, &'r str, Space), Meaning>,
}

impl<'r> File<'r, '_> {
    pub fn meaning(&mut self, id: Id) -> Rc<Meaning> {
        if let Some(known) = &self.known[id as usize] {
            return known.clone();
        }
        let Some(_link) = Link::next() else {
            return Meaning::doubtful(Doubt::Lost).into();
        };
        // Imports can refer to each other in a circle.
        self.known[id as usize] = Some(Meaning::doubtful(Doubt::Lost).into());
        let names = self.names;
        let meaning = Rc::new(self.if_spelled(id, names.word(&names.mentions[id as usize])));
        self.known[id as usize] = Some(meaning.clone());
        meaning
    }

    /// What another word would mean in a mention's place.
    pub fn if_spelled(&mut self, id: Id, word: &'r str) -> Meaning {
        let Mention {
            start,
            role,
            space,
            scope,
            ..
        } = self.names.mentions[id as usize];
        match role {
            Role::Name => self.name(word, id, scope, start),
            Role::Declares(from) => self.name(word, id, scope, from),
            Role::Member(Some(base)) => self.member(base, word, space),
            Role::Member(None) => Meaning::doubtful(Doubt::Untyped),
            Role::Key => match self.declared.get(&start) {
                Some(&at) => Meaning::of(self.resolver.namesakes(&self.symbol(at), word)),
                None => Meaning::doubtful(Doubt::Untyped),
            },
            Role::Entry(base) => self.entry(base, word, id),
            Role::Keyword(callee) => self.keyword(callee, word),
            Role::Module if word.is_empty() => {
                Meaning::of(vec![Target::Module(Module::file(self.path))])
            }
            Role::Module => match self.resolve(word, scope) {
                found if found.is_empty() => self.resolver.missing(word),
                found => Meaning::of(found),
            },
            Role::Text => Meaning::doubtful(Doubt::Lost),
        }
    }

    pub fn symbol(&self, at: usize) -> Symbol {
        Symbol {
            path: self.path.clone(),
            at,
        }
    }

    fn resolve(&mut self, path: &str, scope: u32) -> Vec<Target> {
        self.language
            .resolve(path, &self.module(scope), self.resolver.lookup.afresh())
    }

    fn module(&self, scope: u32) -> Module {
        let inner = match self.names.seen_from(scope).last() {
            Some((_, ScopeKind::Module(Some(start)))) => self.declared.get(&start).copied(),
            _ => None,
        };
        Module {
            path: self.path.clone(),
            inner,
        }
    }

    fn name(&mut self, word: &'r str, id: Id, scope: u32, at: u32) -> Meaning {
        let (names, space) = (self.names, self.names.mentions[id as usize].space);
        for (scope, kind) in names.seen_from(scope) {
            let bound = names.bound(scope, word, at, space);
            if scope > 0 && bound.iter().any(|it| it.value == Value::Global) {
                return self.name(word, id, 0, at);
            }
            let mut found = self.variable(&bound, id, kind);
            for &(_, source) in names
                .wildcards
                .iter()
                .filter(|it| it.0 == scope && it.1 < id)
            {
                found = found.or_else(|| {
                    Some(self.member(source, word, space))
                        .filter(|it| it.symbols().next().is_some())
                });
            }
            if found.is_none() && matches!(kind, ScopeKind::Module(_)) {
                found = Some(self.unwritten(word, scope, space)).filter(Meaning::is_found);
            }
            if let Some(found) = found {
                return Meaning {
                    scope: Some(scope),
                    ..found
                };
            }
        }
        let mut found = if space.meets(Space::LIBRARY) {
            self.resolve(word, scope)
        } else {
            Vec::new()
        };
        if space == Space::MACRO {
            found = self.resolver.macro_named(word, self.path);
        }
        if found.is_empty() {
            self.resolver.missing(word)
        } else {
            Meaning::of(found)
        }
    }

    /// What a module has through a wildcard, or from its other files.
    fn unwritten(&mut self, word: &'r str, scope: u32, space: Space) -> Meaning {
        let module = self.module(scope);
        let search = || {
            let found = self.resolver.lookup.afresh().find(&module, word, true);
            self.resolver.found(found, word, space)
        };
        self.at_top
            .entry((scope, word, space))
            .or_insert_with(search)
            .clone()
    }

    /// What a wildcard would bring without this binding.
    fn hidden_by(&mut self, binding: &Binding, space: Space) -> Vec<Target> {
        let (module, word) = (
            self.module(binding.scope),
            &self.names.words[binding.word as usize],
        );
        let imports = self
            .outline
            .imports
            .iter()
            .filter(|it| it.parent == module.inner);
        let mut found = self
            .resolver
            .lookup
            .afresh()
            .through_wildcards(imports, &module, word);
        self.resolver.keep_in(space, &mut found);
        found
    }

    fn variable(&mut self, bound: &[Binding], asker: Id, kind: ScopeKind) -> Option<Meaning> {
        let (first, names, mut meaning) = (bound.first()?, self.names, Meaning::default());
        let scope = if matches!(kind, ScopeKind::Module(_)) {
            0
        } else {
            first.scope
        };
        let here = Origin {
            path: self.path.clone(),
            scope,
            from: first.from,
        };
        let (space, mut is_local) = (names.mentions[asker as usize].space, false);
        for binding in bound {
            if let Some(source) = binding.value.imported() {
                // The first name in `use log::log` is not the one that it binds.
                let mut path = std::iter::successors(Some(source), |it| {
                    names.mentions[*it as usize].role.base()
                });
                if path.any(|it| it == asker) {
                    continue;
                }
                let mut imported = Meaning::clone(&self.meaning(source));
                self.resolver.keep_in(space, &mut imported.targets);
                if binding.value == Value::Alias(source) {
                    meaning.origin = Some(here.clone());
                }
                meaning.origin = meaning.origin.or(imported.origin);
                meaning.doubt = meaning.doubt.or(imported.doubt);
                meaning.targets.extend(imported.targets);
                if names
                    .conditional
                    .iter()
                    .any(|it| it.contains(&names.mentions[source as usize].start))
                {
                    meaning.targets.extend(self.hidden_by(binding, space));
                }
            } else if let Some(&at) = self.declared.get(&binding.start) {
                meaning
                    .targets
                    .push(self.resolver.project.target(self.symbol(at)));
            } else {
                (is_local, meaning.value) = (true, meaning.value.or(Some(binding.value)));
            }
        }
        if is_local && !meaning.is_found() && meaning.doubt.is_none() {
            meaning.origin = Some(Origin {
                scope: first.scope,
                ..here
            });
        }
        Some(meaning).filter(|it| it.is_found() || it.doubt.is_some())
    }
}
