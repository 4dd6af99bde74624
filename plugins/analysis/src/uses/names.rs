//! One file's scopes, bindings and mentions.

use std::ops::{BitOr, Range};

use super::Reader;
use crate::{Facet, Source};

/// A position among a file's mentions. A mention refers only to earlier ones.
pub type Id = u32;

#[derive(Default)]
pub struct Names {
    pub(super) words: Vec<Box<str>>,
    /// Each after the one around it. The first is the file's.
    pub(super) scopes: Vec<Scope>,
    /// By scope, then by name.
    pub(super) bindings: Vec<Binding>,
    pub(super) mentions: Vec<Mention>,
    /// The scopes below a module's that import everything from something.
    pub(super) wildcards: Vec<(u32, Id)>,
    /// Where the names of declarations start that are needed although nothing mentions them.
    pub(super) needed: Vec<u32>,
    /// The words before a shorthand's name, as in `{ ref mut name }`. A key goes before them.
    pub(super) modified: Vec<Range<u32>>,
    /// The imports that only some builds have. In the others, a wildcard may bring the same name.
    pub(super) conditional: Vec<Range<u32>>,
    /// How the paths start that the file computes in order to import them.
    pub(super) computed_imports: Vec<String>,
    /// How the names start that the file computes in order to look them up.
    pub(super) computed_names: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub parent: Option<u32>,
    pub kind: ScopeKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    /// It sees nothing around it. One inside a file has the start of its name.
    Module(Option<u32>),
    /// A module that sees what is around it.
    Namespace,
    /// Its names are not seen from the scopes inside it.
    Class,
    Function,
    Block,
}

/// Things in different spaces can have one name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Space(u8);

impl Space {
    pub const VALUE: Self = Self(1);
    pub const TYPE: Self = Self(2);
    pub const MACRO: Self = Self(4);
    pub const FIELD: Self = Self(8);
    pub const ANY: Self = Self(15);
    /// A library that needs no import.
    pub const LIBRARY: Self = Self(16);

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Space {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Those with one scope, name and `from` are one variable.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub word: u32,
    pub scope: u32,
    /// The byte from which it is in scope.
    pub from: u32,
    /// Of its name.
    pub start: u32,
    pub space: Space,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Plain,
    /// Imported under its own name.
    Same(Id),
    /// Imported under a name that is made up here.
    Alias(Id),
    /// Such as `self`: it has the members of that type.
    Instance(Id),
    /// A parameter that callers of that function can name.
    Keyword(Id),
    /// A parameter that declares a field too.
    Property,
    /// It stands for the file's own name.
    Global,
}

#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub word: u32,
    pub start: u32,
    pub scope: u32,
    pub role: Role,
    pub space: Space,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Found through the scopes around it.
    Name,
    /// It makes a binding that is in scope from that byte.
    Declares(u32),
    /// After a dot. `None` if what stands before is not a name.
    Member(Option<Id>),
    /// It declares something without binding a name, or is a key in a literal.
    Key,
    /// A key in a literal of that type: a field of a struct, but an expression in a map.
    Entry(Option<Id>),
    /// A named argument in a call of that.
    Keyword(Option<Id>),
    /// The path of a module, as an import writes it. Empty for the file's own.
    Module,
    /// A word in a string or an attribute that may name something.
    Text,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    /// The variable in `{ name }`.
    ShortValue,
    /// The field in `{ name }`.
    ShortKey,
    /// Of an element, where a small first letter would mean a built-in one.
    Tag,
    /// It is only exported here, which is no use of it.
    Passed,
}

impl Role {
    pub(super) fn base(mut self) -> Option<Id> {
        *self.base_mut()?
    }

    fn base_mut(&mut self) -> Option<&mut Option<Id>> {
        match self {
            Self::Member(base) | Self::Entry(base) | Self::Keyword(base) => Some(base),
            _ => None,
        }
    }
}

impl Value {
    pub(super) fn imported(self) -> Option<Id> {
        match self {
            Self::Same(id) | Self::Alias(id) => Some(id),
            _ => None,
        }
    }
}

impl Facet for Names {
    type Input = Source;
    const READS_GENERATED: bool = true;

    fn of(source: &Source) -> Self {
        Self::in_full(source).without_locals()
    }
}

impl Names {
    pub(super) fn in_full(source: &Source) -> Self {
        let mut reader = Reader::new(&source.text);
        source.language.read_names(source.root(), &mut reader);
        reader.finish()
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|it| **it == *word)
    }

    pub(super) fn word(&self, mention: &Mention) -> &str {
        &self.words[mention.word as usize]
    }

    pub(super) fn numbered(&self) -> impl Iterator<Item = (Id, &Mention)> {
        (0..).zip(&self.mentions)
    }

    /// The scopes whose names are seen from this one, the nearest first and a module's last.
    pub(super) fn seen_from(&self, scope: u32) -> impl Iterator<Item = (u32, ScopeKind)> {
        let around = |at: &u32| {
            let Scope { parent, kind } = self.scopes[*at as usize];
            parent.filter(|_| !matches!(kind, ScopeKind::Module(_)))
        };
        let all = std::iter::successors(Some(scope), around)
            .map(|at| (at, self.scopes[at as usize].kind));
        all.filter(move |(at, kind)| *kind != ScopeKind::Class || *at == scope)
    }

    /// The bindings of the variable that a scope has by this name at this byte.
    pub(super) fn bound(&self, scope: u32, word: &str, at: u32, space: Space) -> Vec<Binding> {
        let key = |it: &Binding| (it.scope, &*self.words[it.word as usize]);
        let following =
            &self.bindings[self.bindings.partition_point(|it| key(it) < (scope, word))..];
        let named = following.iter().take_while(|it| key(it) == (scope, word));
        let visible = named.filter(|it| it.from <= at && it.space.meets(space));
        let latest = visible.clone().map(|it| it.from).max();
        visible
            .filter(|it| Some(it.from) == latest)
            .copied()
            .collect()
    }

    /// Most mentions are of local variables, which matter to no other file.
    fn without_locals(mut self) -> Self {
        let is_local = |it: &Binding| {
            matches!(
                self.scopes[it.scope as usize].kind,
                ScopeKind::Function | ScopeKind::Block
            ) && it.value.imported().is_none()
                && it.value != Value::Global
        };
        let (mut mentions, mut moved) = (Vec::new(), Vec::<Option<Id>>::new());
        for mut mention in self.mentions.iter().copied() {
            let at = match mention.role {
                Role::Name => Some(mention.start),
                Role::Declares(from) => Some(from),
                _ => None,
            };
            let bound = at.and_then(|at| {
                let bound = |(scope, _)| self.bound(scope, self.word(&mention), at, mention.space);
                self.seen_from(mention.scope)
                    .map(bound)
                    .find(|it| !it.is_empty())
            });
            let is_kept = !bound.is_some_and(|all| all.iter().all(is_local));
            if let Some(base) = mention.role.base_mut() {
                *base = base.and_then(|it| moved[it as usize]);
            }
            moved.push(is_kept.then_some(mentions.len() as Id));
            mentions.extend(is_kept.then_some(mention));
        }
        let with_new_ids = |it: &Binding| {
            let value = match it.value {
                Value::Same(id) => moved[id as usize].map(Value::Same),
                Value::Alias(id) => moved[id as usize].map(Value::Alias),
                Value::Global => Some(Value::Global),
                _ => None,
            };
            Binding {
                value: value.unwrap_or(Value::Plain),
                ..*it
            }
        };
        self.bindings = self
            .bindings
            .iter()
            .filter(|it| !is_local(it))
            .map(with_new_ids)
            .collect();
        self.wildcards = self
            .wildcards
            .iter()
            .filter_map(|&(at, id)| Some((at, moved[id as usize]?)))
            .collect();
        mentions.shrink_to_fit();
        Self { mentions, ..self }
    }
}
