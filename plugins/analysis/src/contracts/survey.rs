//! Finds each interface's implementers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wstack_api::{CancellationToken, Error, Result};

use super::fit::{Breach, Fault, breaches};
use super::{Conformance, Supplied};
use crate::Files;
use crate::modules::{Project, folder_of};
use crate::outline::{Kind, bare_type};
use crate::surface::members::{Id, Item, Types, last_name};
use crate::surface::types::words;

pub struct Unimplemented {
    pub path: Arc<str>,
    pub line: u32,
    pub name: String,
}

/// Make and use it within `off_thread`.
pub struct Survey<'p> {
    types: Types<'p>,
    contracts: Vec<Item<'p>>,
    /// Each implementer, with an interface that it names or inherits.
    declared: Vec<[Item<'p>; 2]>,
    /// Each type, with an interface whose members it has.
    shaped: Vec<[Item<'p>; 2]>,
    /// The types that others name as a base.
    extended: HashSet<Id<'p>>,
}

/// The breaches that a change brings, among them those of types that fitted an interface without
/// naming it.
pub fn introduced(
    before: &Project,
    after: &Project,
    cancel: &CancellationToken,
) -> Result<Vec<Breach>> {
    let (then, now) = (Survey::of(before, cancel)?, Survey::of(after, cancel)?);
    let same = |old: Item<'_>| {
        Item::all_in(old.path, after).find(|it| it.kind == old.kind && it.name == old.name)
    };
    let held = then.shaped.iter().filter(|it| then.is_held_by_shape(**it));
    let held: Vec<_> = held
        .filter_map(|it| Some([same(it[0])?, same(it[1])?]))
        .collect();
    let lacking: HashSet<_> = then
        .declared
        .iter()
        .filter(|it| then.lacks(**it))
        .map(|it| it[0].id())
        .collect();
    let complete = then
        .declared
        .iter()
        .filter(|it| !lacking.contains(&it[0].id()));
    let concrete = complete
        .filter_map(|it| same(it[0]))
        .chain(held.iter().map(|it| it[0]))
        .map(Item::id)
        .collect();
    let known: HashSet<_> = then
        .all_breaches([], &HashSet::new())
        .iter()
        .map(Breach::identity)
        .collect();
    let mut found = now.all_breaches(held, &concrete);
    found.retain(|it| !known.contains(&it.identity()));
    Ok(found)
}

impl<'p> Survey<'p> {
    pub fn of(project: &'p Project, cancel: &CancellationToken) -> Result<Self> {
        let (contracts, declared, shaped) = Default::default();
        let mut survey = Self {
            types: Types::of(project),
            contracts,
            declared,
            shaped,
            extended: HashSet::new(),
        };
        let mut by_member = HashMap::<&str, Vec<Item<'p>>>::new();
        for item in Item::all(project) {
            if cancel.is_cancelled() {
                return Err(Error::cancelled("interrupted"));
            }
            survey
                .contracts
                .extend(survey.is_contract(item).then_some(item));
            survey.read_clauses(item);
            if item.is_type()
                && item.kind != Kind::Interface
                && item.language.conformance() != Conformance::ByBlock
            {
                let members = survey.types.members(item);
                members
                    .named
                    .keys()
                    .for_each(|name| by_member.entry(name).or_default().push(item));
            }
        }
        for &contract in survey.contracts.iter().filter(|it| it.kind != Kind::Class) {
            let methods = survey.demanded_methods(contract);
            let rarest = methods
                .iter()
                .map(|it| by_member.get(it).map_or(&[][..], Vec::as_slice))
                .min_by_key(|it| it.len());
            let fits = |it: &&Item<'p>| {
                it.language.name() == contract.language.name()
                    && breaches(**it, contract, &survey.types).is_empty()
            };
            let fitting: Vec<_> = rarest
                .unwrap_or_default()
                .iter()
                .filter(fits)
                .map(|it| [*it, contract])
                .collect();
            survey.shaped.extend(fitting);
        }
        Ok(survey)
    }

    /// An interface that only describes data is none.
    fn is_contract(&self, item: Item<'p>) -> bool {
        let has_behaviour = || {
            self.types
                .members(item)
                .named
                .values()
                .flatten()
                .any(|it| it.callable().is_some())
        };
        match item.kind {
            Kind::Interface => item.language.dialect().has_exact_types || has_behaviour(),
            Kind::Type => item.children().any(|it| it.callable().is_some()),
            Kind::Class => item.children().any(Item::is_demanded),
            _ => false,
        }
    }

    fn demanded_methods(&self, contract: Item<'p>) -> Vec<&'p str> {
        let members = self.types.members(contract);
        let is_method =
            |it: &Item<'p>| it.is_demanded() && it.kind == Kind::Method && it.callable().is_some();
        members
            .named
            .iter()
            .filter(|(_, all)| all.iter().any(is_method))
            .map(|(name, _)| *name)
            .collect()
    }

    fn read_clauses(&mut self, item: Item<'p>) {
        let conformance = item.language.conformance();
        let annotated = || {
            let written = item
                .written_type
                .as_deref()
                .filter(|it| !it.contains(['|', '&', '[', '{']));
            written
                .map(|it| self.types.resolve(&bare_type(it), item))
                .unwrap_or_default()
        };
        let (implementer, named) = match (item.kind, conformance) {
            (Kind::Impl, _) => (Some(item), self.bases(item)),
            (Kind::Class, Conformance::ByClause | Conformance::ByClauseOrShape) => {
                (Some(item), self.ancestors(item))
            }
            (Kind::Value, Conformance::ByClause) if !item.extras().attributes.is_empty() => {
                (Some(item), annotated())
            }
            (Kind::Value, Conformance::ByShape) => {
                let made = item
                    .extras()
                    .made_by
                    .iter()
                    .filter(|_| item.written_type.is_some());
                (
                    made.flat_map(|it| self.types.resolve(it, item))
                        .find(|it| it.kind != Kind::Interface),
                    annotated(),
                )
            }
            (Kind::Interface, _) => (None, self.bases(item)),
            _ => return,
        };
        self.extended.extend(named.iter().map(|it| it.id()));
        let pairs: Vec<_> = named
            .into_iter()
            .filter(|it| self.is_contract(*it))
            .filter_map(|it| Some([implementer?, it]))
            .collect();
        self.declared.extend(pairs);
    }

    fn bases(&self, item: Item<'p>) -> Vec<Item<'p>> {
        item.bases
            .iter()
            .flat_map(|it| self.types.resolve(it, item))
            .collect()
    }

    /// Those of its base classes too. An interface already has the members of its own bases.
    fn ancestors(&self, item: Item<'p>) -> Vec<Item<'p>> {
        let (mut all, mut next) = (self.bases(item), 0);
        while let Some(&base) = all.get(next) {
            let mut further = if base.kind == Kind::Class {
                self.bases(base)
            } else {
                Vec::new()
            };
            further
                .retain(|it| it.id() != item.id() && all.iter().all(|known| known.id() != it.id()));
            all.extend(further);
            next += 1;
        }
        all
    }

    /// One method in common may be chance, unless the type is near the interface or imports its
    /// module.
    fn is_held_by_shape(&self, [implementer, contract]: [Item<'p>; 2]) -> bool {
        let (folder, file) = (
            folder_of(contract.path),
            contract.path.rsplit(['/', '.']).nth(1),
        );
        let is_its = |name: &str| Some(name) == file || Some(name) == folder.rsplit('/').next();
        contract.language.conformance() != Conformance::ByClause
            && (self.demanded_methods(contract).len() > 1
                || folder_of(implementer.path) == folder
                || implementer
                    .outline
                    .imports
                    .iter()
                    .any(|it| words(&it.module).last().is_some_and(is_its)))
    }

    fn lacks(&self, [implementer, contract]: [Item<'p>; 2]) -> bool {
        breaches(implementer, contract, &self.types)
            .iter()
            .any(|it| matches!(it.fault, Fault::Lacks(_)))
    }

    /// Of the declared pairs and `others`. A `concrete` type is not excused by having subtypes.
    fn all_breaches(
        &self,
        others: impl IntoIterator<Item = [Item<'p>; 2]>,
        concrete: &HashSet<Id<'p>>,
    ) -> Vec<Breach> {
        let mut all = Vec::new();
        for [implementer, contract] in self.declared.iter().copied().chain(others) {
            let has_subtypes =
                self.extended.contains(&implementer.id()) && !concrete.contains(&implementer.id());
            let is_abstract = implementer
                .language
                .may_stay_abstract(&implementer, has_subtypes)
                || implementer.kind == Kind::Class && self.is_contract(implementer);
            let mut found = breaches(implementer, contract, &self.types);
            found.retain(|it| !is_abstract || !matches!(it.fault, Fault::Lacks(_)));
            if implementer.kind == Kind::Impl {
                found.extend(self.missing_blocks(implementer, contract));
            }
            all.extend(found.into_iter().map(|it| (implementer, it)));
        }
        // Mending a base mends all that inherits from it.
        let faults: HashSet<_> = all
            .iter()
            .map(|(item, it)| (item.id(), it.fault.clone()))
            .collect();
        let is_inherited = |item: Item<'p>, fault: &Fault| {
            matches!(fault, Fault::Lacks(_))
                && self
                    .ancestors(item)
                    .iter()
                    .any(|base| faults.contains(&(base.id(), fault.clone())))
        };
        let mut seen = HashSet::new();
        all.retain(|(item, it)| !is_inherited(*item, &it.fault) && seen.insert(it.identity()));
        all.into_iter().map(|it| it.1).collect()
    }

    /// The interfaces that this one builds on, and for which the type has no block.
    fn missing_blocks(&self, block: Item<'p>, contract: Item<'p>) -> Vec<Breach> {
        let is_generic = |it: Item<'p>| {
            words(it.extras().type_parameters.as_deref().unwrap_or_default())
                .any(|word| word == it.name)
        };
        let is_met = |base: &Item<'p>| {
            let mut blocks = self
                .declared
                .iter()
                .filter(|it| it[1].id() == base.id())
                .map(|it| it[0]);
            let own = self.types.resolve(&block.name, block);
            own.iter()
                .all(|it| it.is_alias() || it.language.derived(it).contains(&base.name))
                || blocks.any(|it| it.name == block.name || is_generic(it))
        };
        let names_it = |base: &Item<'p>| {
            self.types
                .impls_named(&block.name)
                .iter()
                .flat_map(|it| &it.bases)
                .any(|it| last_name(it) == base.name)
        };
        let missing = self
            .bases(contract)
            .into_iter()
            .filter(|it| !is_generic(block) && !names_it(it) && !is_met(it));
        missing
            .map(|it| {
                Breach::new(
                    block,
                    &block.name,
                    contract,
                    Fault::Lacks(format!("impl {}", it.name)),
                )
            })
            .collect()
    }

    /// Those that are certain.
    pub fn breaches(&self, supplied: &Files<Arc<Supplied>>) -> Vec<Breach> {
        let may_be_generated = |it: &Breach| match &it.fault {
            Fault::Lacks(member) => member
                .strip_prefix("impl ")
                .is_some_and(|it| is_supplied(it, supplied)),
            _ => false,
        };
        self.all_breaches([], &HashSet::new())
            .into_iter()
            .filter(|it| it.doubt.is_none() && !may_be_generated(it))
            .collect()
    }

    pub fn unimplemented(&self, supplied: &Files<Arc<Supplied>>) -> Vec<Unimplemented> {
        let implemented: HashSet<_> = self
            .declared
            .iter()
            .chain(&self.shaped)
            .map(|it| it[1].id())
            .collect();
        let has_none = |it: &&Item<'p>| {
            let methods = self.demanded_methods(**it);
            !implemented.contains(&it.id())
                && !self.extended.contains(&it.id())
                && !it.is_test_code()
                && !it.outline.is_generated
                && !it.path.contains(".d.")
                && methods
                    .iter()
                    .any(|it| !it.starts_with("__") && !it.starts_with('['))
                && !is_supplied(&it.name, supplied)
                && !(it.language.conformance() != Conformance::ByBlock
                    && methods.iter().all(|it| is_supplied(it, supplied)))
        };
        let unimplemented = |it: &Item<'p>| Unimplemented {
            path: it.path.clone(),
            line: it.line,
            name: it.name.clone(),
        };
        self.contracts
            .iter()
            .filter(has_none)
            .map(unimplemented)
            .collect()
    }
}

fn is_supplied(name: &str, supplied: &Files<Arc<Supplied>>) -> bool {
    supplied.iter().any(|(_, it)| it.0.contains(name))
}
