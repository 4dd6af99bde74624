//! What stands after a dot, where what stands before it is a module, a type or a method's receiver.

use super::{Doubt, File, Meaning, Resolver};
use crate::language_of;
use crate::modules::{Module, Symbol, Target, folders_around};
use crate::outline::Kind;
use crate::uses::{Id, Role, Space, Value};

/// Also ends a circle of types that extend each other.
const MAX_ANCESTRY: u32 = 8;

impl<'r> File<'r, '_> {
    pub(super) fn member(&mut self, base: Id, word: &str, space: Space) -> Meaning {
        let (mut holder, written) = (self.meaning(base), self.names.mentions[base as usize]);
        if let Some(Value::Instance(class)) = holder.value {
            holder = self.meaning(class);
        }
        let (module, mut found) = (self.module(written.scope), Vec::new());
        self.resolver.lookup.afresh();
        let has_module = holder
            .targets
            .iter()
            .any(|it| matches!(it, Target::Module(_)));
        if written.role == Role::Module && !has_module {
            found = self
                .resolver
                .lookup
                .nested(self.names.word(&written), word, &module);
        }
        // A global that no file declares is a value like any other.
        let is_global = written.role == Role::Name
            && self.meaning(base).scope.is_none()
            && !written.space.meets(Space::LIBRARY);
        if is_global && holder.targets == [Target::Outside] {
            return Meaning::doubtful(Doubt::Untyped);
        }
        for target in if found.is_empty() {
            &holder.targets[..]
        } else {
            &[]
        } {
            found.extend(match target {
                Target::Module(module) => self.resolver.lookup.member(module, word),
                Target::Symbol(symbol) => self.resolver.members_of(symbol, word, MAX_ANCESTRY),
                Target::Outside => vec![Target::Outside],
            });
        }
        match self.resolver.found(found, word, space) {
            found if found.is_found() => found,
            _ if has_module && space == Space::MACRO => {
                match self.resolver.macro_named(word, self.path) {
                    found if found.is_empty() => Meaning::doubtful(Doubt::Lost),
                    found => Meaning::of(found),
                }
            }
            _ if has_module || holder.doubt == Some(Doubt::Lost) => Meaning::doubtful(Doubt::Lost),
            _ => Meaning::doubtful(Doubt::Untyped),
        }
    }

    pub(super) fn entry(&mut self, literal: Option<Id>, word: &'r str, id: Id) -> Meaning {
        let (project, mention) = (self.resolver.project, self.names.mentions[id as usize]);
        let declared =
            literal.and_then(|it| project.declaration(&self.meaning(it).symbols().next()?));
        let written = declared
            .and_then(|it| it.written_type.as_deref())
            .unwrap_or_default();
        match literal {
            Some(literal) if declared.is_some_and(|it| it.kind == Kind::Class) => {
                self.member(literal, word, mention.space)
            }
            _ if written.contains('[') => self.name(word, id, mention.scope, mention.start),
            _ => Meaning::doubtful(Doubt::Lost),
        }
    }

    /// A named argument is a field, if the call makes a class that has no constructor to take it.
    pub(super) fn keyword(&mut self, callee: Option<Id>, word: &str) -> Meaning {
        let (project, constructor) = (self.resolver.project, self.language.constructor());
        let takes_it = |class: &Symbol| {
            let members = project
                .outlines
                .get(&class.path)
                .into_iter()
                .flat_map(|it| it.within(Some(class.at)));
            let mut constructors = members.filter(|(_, it)| Some(&*it.name) == constructor);
            constructors.any(|(_, it)| {
                it.signature
                    .iter()
                    .flat_map(|it| &it.parameters)
                    .any(|it| it.name == word)
            })
        };
        let is_field = |it: Symbol| {
            project
                .declaration(&it)
                .is_some_and(|it| it.kind == Kind::Field)
        };
        let callee = callee.filter(|it| !self.meaning(*it).symbols().any(|it| takes_it(&it)));
        let field = callee
            .map(|it| self.member(it, word, Space::ANY))
            .filter(|it| it.symbols().any(is_field));
        field.unwrap_or(Meaning::doubtful(Doubt::Untyped))
    }
}

impl Resolver<'_> {
    /// Its own, or else the inherited ones.
    fn members_of(&mut self, holder: &Symbol, word: &str, ancestry: u32) -> Vec<Target> {
        let project = self.project;
        let Some(declaration) = project.declaration(holder) else {
            return Vec::new();
        };
        let mut found = self
            .lookup
            .members(vec![Target::Symbol(holder.clone())], word);
        let is_its = |it: &&Symbol| {
            project
                .declaration(it)
                .is_some_and(|it| it.owner.as_ref() == Some(&declaration.name))
        };
        let methods = Vec::from_iter(
            self.scattered
                .get(word)
                .into_iter()
                .flatten()
                .filter(is_its)
                .cloned(),
        );
        for method in methods {
            if self
                .types_named(&declaration.name, &method)
                .contains(holder)
            {
                found.push(Target::Symbol(method));
            }
        }
        if found.is_empty() {
            self.inherited(holder, word, ancestry)
        } else {
            found
        }
    }

    fn inherited(&mut self, holder: &Symbol, word: &str, ancestry: u32) -> Vec<Target> {
        let (bases, mut found) = (
            self.project.declaration(holder).filter(|_| ancestry > 0),
            Vec::new(),
        );
        for name in bases.into_iter().flat_map(|it| &it.bases) {
            for base in self.types_named(name, holder) {
                found.extend(self.members_of(&base, word, ancestry - 1));
            }
        }
        found
    }

    /// As seen from the module around a declaration.
    fn types_named(&mut self, name: &str, beside: &Symbol) -> Vec<Symbol> {
        let parent = |at: &usize| {
            self.project
                .declaration(&Symbol {
                    at: *at,
                    ..beside.clone()
                })?
                .parent
        };
        let is_module = |at: &usize| {
            self.project
                .declaration(&Symbol {
                    at: *at,
                    ..beside.clone()
                })
                .is_some_and(|it| it.kind == Kind::Module)
        };
        let inner = std::iter::successors(Some(beside.at), parent).find(is_module);
        let found = self.lookup.path(
            name,
            &Module {
                path: beside.path.clone(),
                inner,
            },
        );
        Meaning::of(found).symbols().collect()
    }

    /// What is declared by this name beside a declaration, such as its overloads.
    pub fn namesakes(&mut self, symbol: &Symbol, word: &str) -> Vec<Target> {
        let (project, mut found) = (self.project, Vec::new());
        let Some((own, language)) = project.declaration(symbol).zip(language_of(&symbol.path))
        else {
            return found;
        };
        let files = own.parent.map_or_else(
            || language.files_of(&symbol.path, project),
            |_| vec![symbol.path.clone()],
        );
        for path in files {
            let beside = project
                .outlines
                .get(&path)
                .into_iter()
                .flat_map(|it| it.within(own.parent));
            let named = beside.filter(|(_, it)| {
                it.name == word && it.owner == own.owner && it.kind != Kind::Impl
            });
            found.extend(named.map(|(at, _)| {
                project.target(Symbol {
                    path: path.clone(),
                    at,
                })
            }));
        }
        self.keep_in(language.space_of(own.kind), &mut found);
        found
    }

    /// The members that must be spelled like this one: those it overrides or implements.
    pub fn overridden(&mut self, member: &Symbol, word: &str) -> Vec<Target> {
        let holder = self.project.declaration(member).and_then(|it| it.parent);
        let Some(holder) = holder.map(|at| Symbol {
            at,
            ..member.clone()
        }) else {
            return Vec::new();
        };
        let found = self.lookup_afresh().inherited(&holder, word, MAX_ANCESTRY);
        let implements = self
            .project
            .declaration(&holder)
            .is_some_and(|it| it.kind == Kind::Impl && !it.bases.is_empty());
        if found.is_empty() && implements {
            vec![Target::Outside]
        } else {
            found
        }
    }

    /// What the type of a member has by this name, wherever that is declared.
    pub fn fellow_members(&mut self, member: &Symbol, word: &str) -> Vec<Target> {
        let Some((own, language)) = self
            .project
            .declaration(member)
            .zip(language_of(&member.path))
        else {
            return Vec::new();
        };
        let holders = match &own.owner {
            Some(owner) => self.lookup_afresh().types_named(owner, member),
            None => Vec::from_iter(own.parent.map(|at| Symbol {
                at,
                ..member.clone()
            })),
        };
        let mut found = holders
            .iter()
            .flat_map(|it| self.members_of(it, word, MAX_ANCESTRY))
            .collect();
        self.keep_in(language.space_of(own.kind), &mut found);
        found
    }

    fn lookup_afresh(&mut self) -> &mut Self {
        self.lookup.afresh();
        self
    }

    /// A macro is in scope by the order of the text and not by its path, so this takes the nearest
    /// one.
    pub(super) fn macro_named(&self, word: &str, from: &str) -> Vec<Target> {
        let is_macro = |it: &&Symbol| {
            self.project
                .declaration(it)
                .is_some_and(|it| it.kind == Kind::Macro)
        };
        let all = self
            .scattered
            .get(word)
            .into_iter()
            .flatten()
            .filter(is_macro);
        let within = |place: &str| {
            Vec::from_iter(all.clone().filter(|it| it.path.starts_with(place)).cloned())
        };
        let nearest = [from]
            .into_iter()
            .chain(folders_around(from))
            .map(within)
            .find(|it| !it.is_empty());
        nearest.into_iter().flatten().map(Target::Symbol).collect()
    }
}
