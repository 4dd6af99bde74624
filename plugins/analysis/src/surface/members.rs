//! All that a type has: its own members, those declared apart from it, and those that it inherits.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::types::words;
use crate::chain::{Link, UNFOLLOWED};
use crate::modules::{Module, Project, Symbol, Target, folder_of};
use crate::outline::{Declaration, Imported, Kind, Outline, Signature, Visibility, bare_type};
use crate::{Language, language_of};

/// A declaration in its place.
#[derive(Clone, Copy)]
pub struct Item<'p> {
    pub path: &'p Arc<str>,
    pub outline: &'p Outline,
    pub language: &'static dyn Language,
    pub at: usize,
}

pub type Id<'p> = (&'p str, usize);

impl<'p> Item<'p> {
    pub fn all_in(path: &str, project: &'p Project) -> impl Iterator<Item = Self> + use<'p> {
        let first = Self::new(path, 0, project);
        first
            .into_iter()
            .flat_map(|it| (0..it.outline.declarations.len()).map(move |at| Self { at, ..it }))
    }

    pub fn all(project: &'p Project) -> impl Iterator<Item = Self> {
        project
            .outlines
            .iter()
            .flat_map(|(path, _)| Self::all_in(path, project))
    }

    pub fn new(path: &str, at: usize, project: &'p Project) -> Option<Self> {
        let (path, outline) =
            file_in(project, path).filter(|(_, it)| at < it.declarations.len())?;
        Some(Self {
            path,
            outline,
            language: language_of(path)?,
            at,
        })
    }

    pub fn id(self) -> Id<'p> {
        (self.path, self.at)
    }

    pub fn symbol(self) -> Symbol {
        Symbol {
            path: self.path.clone(),
            at: self.at,
        }
    }

    pub fn declaration(self) -> &'p Declaration {
        &self.outline.declarations[self.at]
    }

    pub fn title(self) -> String {
        self.outline.title(self.at)
    }

    pub fn holder(self) -> Option<Self> {
        self.parent.map(|at| Self { at, ..self })
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.outline
            .within(Some(self.at))
            .map(move |(at, _)| Self { at, ..self })
    }

    pub fn is_type(self) -> bool {
        matches!(
            self.kind,
            Kind::Class | Kind::Interface | Kind::Enum | Kind::Type
        )
    }

    pub fn is_alias(self) -> bool {
        self.kind == Kind::Type
            && (self.language.dialect().names_are_aliases || self.has_modifier("alias"))
            && self.children().next().is_none()
    }

    pub fn is_test_code(self) -> bool {
        self.outline.is_in_test(self.at) || self.language.is_test_file(self.path)
    }

    /// Its signature, unless it is used as a field.
    pub fn callable(self) -> Option<&'p Signature> {
        let is_accessor = || {
            self.language
                .dialect()
                .accessors
                .iter()
                .any(|it| self.has_modifier(it))
        };
        self.declaration()
            .signature
            .as_ref()
            .filter(|_| !is_accessor())
    }

    fn module(self) -> Module {
        let mut around = std::iter::successors(self.holder(), |it| it.holder());
        Module {
            path: self.path.clone(),
            inner: around.find(|it| it.kind == Kind::Module).map(|it| it.at),
        }
    }
}

impl Deref for Item<'_> {
    type Target = Declaration;

    fn deref(&self) -> &Declaration {
        self.declaration()
    }
}

#[derive(Default)]
pub struct Members<'p> {
    /// Overloads, and a getter and its setter, share a name.
    pub named: BTreeMap<&'p str, Vec<Item<'p>>>,
    pub attributes: HashSet<&'p str>,
    /// Each with the place that implements it.
    pub traits: BTreeMap<String, Item<'p>>,
    /// What may give it further members, such as a base from outside the project.
    pub unseen: Option<String>,
}

impl Members<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.named.contains_key(name) || self.attributes.contains(name)
    }
}

/// The types of one state of a project.
pub struct Types<'p> {
    pub project: &'p Project,
    /// By the name of the type.
    impls: HashMap<&'p str, Vec<Item<'p>>>,
    /// By folder and owner.
    loose_methods: HashMap<(&'p str, &'p str), Vec<Item<'p>>>,
    /// All that a type of the project may be called. No other name is worth resolving.
    names: HashSet<&'p str>,
    /// The words in what each alias stands for.
    pub aliases: HashMap<&'p str, Vec<&'p str>>,
    pub interfaces: HashSet<&'p str>,
    members: RefCell<HashMap<Id<'p>, Rc<Members<'p>>>>,
}

impl<'p> Types<'p> {
    pub fn of(project: &'p Project) -> Self {
        let mut types = Self {
            project,
            impls: HashMap::new(),
            loose_methods: HashMap::new(),
            names: HashSet::new(),
            aliases: HashMap::new(),
            interfaces: HashSet::new(),
            members: RefCell::default(),
        };
        for item in Item::all(project) {
            let it = item.declaration();
            match (&it.owner, it.kind) {
                (_, Kind::Impl) => types.impls.entry(&it.name).or_default().push(item),
                (Some(owner), _) if it.parent.is_none() => types
                    .loose_methods
                    .entry((folder_of(item.path), owner))
                    .or_default()
                    .push(item),
                (_, Kind::Interface) => _ = types.interfaces.insert(&it.name),
                (None, Kind::Type) if item.is_alias() => {
                    let meaning = it.written_type.iter().flat_map(|it| words(it));
                    types.aliases.entry(&it.name).or_default().extend(meaning);
                }
                _ => {}
            }
            types.names.extend(item.is_type().then_some(&*it.name));
        }
        for import in project.outlines.iter().flat_map(|(_, it)| &it.imports) {
            if let (Imported::Name(name), Some(alias)) = (&import.what, &import.alias)
                && name != alias
            {
                types.names.insert(alias);
                types.aliases.entry(alias).or_default().push(name);
            }
        }
        types
    }

    /// The types of the project that a name means where this item stands.
    pub fn resolve(&self, name: &str, from: Item<'p>) -> Vec<Item<'p>> {
        if !self.names.contains(last_name(name)) {
            return Vec::new();
        }
        let mut found = self.project.meaning(name, &from.module());
        if found.is_empty() && from.parent.is_some() {
            found = self.project.meaning(name, &Module::file(from.path));
        }
        let item = |target| match target {
            Target::Symbol(it) => Item::new(&it.path, it.at, self.project),
            _ => None,
        };
        found
            .into_iter()
            .filter_map(item)
            .filter(|it| it.is_type() && it.id() != from.id())
            .collect()
    }

    /// The blocks that give this type methods or traits.
    pub fn impls_for(&self, item: Item<'p>) -> impl Iterator<Item = Item<'p>> {
        self.impls_named(&item.declaration().name)
            .iter()
            .copied()
            .filter(move |block| {
                let written = bare_type(block.written_type.as_deref().unwrap_or_default());
                (block.path, block.parent, &written) == (item.path, item.parent, &item.name)
                    || self
                        .resolve(&written, *block)
                        .iter()
                        .any(|it| it.id() == item.id())
            })
    }

    pub fn impls_named(&self, name: &str) -> &[Item<'p>] {
        self.impls.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn members(&self, item: Item<'p>) -> Rc<Members<'p>> {
        if let Some(known) = self.members.borrow().get(&item.id()) {
            return known.clone();
        }
        let Some(_link) = Link::next() else {
            return Members {
                unseen: Some(UNFOLLOWED.into()),
                ..Members::default()
            }
            .into();
        };
        // Bases may form a circle.
        self.members.borrow_mut().insert(item.id(), Rc::default());
        let mut members = self.own_members(item);
        if item.language.dialect().inherits {
            self.inherit(item, &mut members);
        }
        let members = Rc::new(members);
        self.members.borrow_mut().insert(item.id(), members.clone());
        members
    }

    fn own_members(&self, item: Item<'p>) -> Members<'p> {
        let (it, mut own) = (item.declaration(), Vec::from_iter(item.children()));
        let mut members = Members {
            unseen: it.extras().unseen.clone(),
            ..Members::default()
        };
        members
            .attributes
            .extend(it.extras().attributes.iter().map(String::as_str));
        members.traits.extend(
            item.language
                .derived(it)
                .into_iter()
                .map(|name| (name, item)),
        );
        if item.is_type() {
            let loose = self
                .loose_methods
                .get(&(folder_of(item.path), &it.name))
                .into_iter()
                .flatten();
            own.extend(loose.filter(|it| it.outline.package == item.outline.package));
            for block in self.impls_for(item).filter(|it| !it.is_test_code()) {
                let is_private = |name| {
                    self.resolve(name, block)
                        .iter()
                        .any(|it| it.visibility < Visibility::Public)
                };
                match block.declaration().bases.first() {
                    Some(name) if is_private(name) => {}
                    Some(name) => _ = members.traits.insert(last_name(name).into(), block),
                    None => {
                        own.extend(block.children());
                        members.unseen = members.unseen.or(block.extras().unseen.clone());
                    }
                }
            }
        }
        own.into_iter().for_each(|it| {
            members
                .named
                .entry(&it.declaration().name)
                .or_default()
                .push(it)
        });
        let catch_all = item
            .language
            .dialect()
            .catch_all
            .filter(|it| members.named.contains_key(it));
        members.unseen = members.unseen.or(catch_all.map(String::from));
        members
    }

    fn inherit(&self, item: Item<'p>, members: &mut Members<'p>) {
        let own: HashSet<_> = members.named.keys().copied().collect();
        for name in item
            .bases
            .iter()
            .filter(|it| !item.extras().implements.contains(it))
        {
            let mut bases = self.resolve(name, item);
            bases.retain(|it| !it.is_alias());
            if bases.is_empty()
                && !item
                    .language
                    .dialect()
                    .empty_bases
                    .contains(&last_name(name))
            {
                members.unseen.get_or_insert_with(|| name.clone());
            }
            for base in bases.into_iter().map(|it| self.members(it)) {
                members.attributes.extend(&base.attributes);
                members.unseen = members.unseen.take().or(base.unseen.clone());
                for (name, inherited) in base.named.iter().filter(|(name, _)| !own.contains(*name))
                {
                    // One base may implement what another only demands.
                    if members
                        .named
                        .get(name)
                        .is_none_or(|it| it.iter().all(|it| it.is_demanded()))
                    {
                        members.named.insert(name, inherited.clone());
                    }
                }
            }
        }
    }
}

pub fn file_in<'p>(project: &'p Project, path: &str) -> Option<(&'p Arc<str>, &'p Outline)> {
    let all = &project.outlines.found;
    let (path, outline) = &all[all.binary_search_by(|(it, _)| (**it).cmp(path)).ok()?];
    Some((path, outline))
}

/// `C` for `a.b.C` and `a::C`.
pub fn last_name(path: &str) -> &str {
    path.rsplit(['.', ':']).next().unwrap_or(path)
}

/// The signatures that callers see.
pub fn callables<'p>(items: &[Item<'p>]) -> Vec<Item<'p>> {
    let has_overloads = items.iter().any(|it| it.is_overload);
    items
        .iter()
        .copied()
        .filter(|it| it.callable().is_some() && it.is_overload == has_overloads)
        .collect()
}
