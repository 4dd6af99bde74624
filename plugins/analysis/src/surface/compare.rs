//! Walks all that one state of a project promises, and looks for it in another.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wstack_api::{CancellationToken, Error, Result};

use super::exports::Exports;
use super::members::{Id, Item, Members, callables};
use super::types::{Pair, words};
use super::{Break, Difference, Entries, Standing, signatures};
use crate::LANGUAGES;
use crate::modules::{Module, Project};
use crate::outline::{Kind, Visibility};

/// How `new` fails those who use `old`. Call it within `off_thread`.
pub fn differences(
    old: &Project,
    new: &Project,
    entries: &Entries,
    cancel: &CancellationToken,
) -> Result<Vec<Difference>> {
    let of = |project| Vec::from_iter(LANGUAGES.iter().flat_map(|it| it.entry_points(project)));
    let (mut then, mut now) = (of(old), of(new));
    now.extend(entries.in_project(new, &then));
    then.extend(entries.in_project(old, &then));
    let mut by_name = HashMap::<_, Vec<_>>::new();
    now.iter()
        .for_each(|it| by_name.entry(&it.name).or_default().push(it));
    let (old, new) = (Exports::of(old), Exports::of(new));
    let mut walk = Walk {
        old: &old,
        new: &new,
        modules: HashSet::new(),
        items: HashSet::new(),
        found: Vec::new(),
    };
    for entry in &then {
        if cancel.is_cancelled() {
            return Err(Error::cancelled("interrupted"));
        }
        let place = Place {
            module: entry.name.clone(),
            package: &entry.package,
            owner: None,
        };
        let namesakes = by_name.get(&entry.name).into_iter().flatten().copied();
        walk.module(&entry.module, entry.successor(namesakes, &then), &place);
    }
    let mut seen = HashSet::new();
    walk.found.retain(|it| seen.insert(it.subject.clone()));
    Ok(walk.found)
}

/// The way by which consumers reach a name.
#[derive(Clone)]
struct Place<'a> {
    module: String,
    package: &'a str,
    owner: Option<&'a str>,
}

impl<'a> Place<'a> {
    /// An inherited member goes by the type that declares it, if consumers know that one.
    fn of(&self, member: Item<'a>) -> Self {
        let holder = member
            .holder()
            .filter(|it| it.is_type() && it.visibility == Visibility::Public);
        let owner = self
            .owner
            .map(|heir| holder.map_or(heir, |it| &it.declaration().name));
        Self {
            owner,
            ..self.clone()
        }
    }

    fn difference(
        &self,
        kind: Break,
        name: &str,
        (path, line): (&Arc<str>, u32),
        detail: String,
    ) -> Difference {
        Difference {
            kind,
            name: name.into(),
            owner: self.owner.map(String::from),
            subject: format!("{path}:{line} {name} {detail}"),
            detail,
            doubt: None,
            path: path.clone(),
            line,
            old_path: path.clone(),
            renamed_to: None,
            qualifiers: words(self.package)
                .chain(words(&self.module))
                .map(String::from)
                .collect(),
            signatures: Default::default(),
        }
    }
}

struct Walk<'a, 'p> {
    old: &'a Exports<'p>,
    new: &'a Exports<'p>,
    modules: HashSet<(Module, Option<Module>)>,
    items: HashSet<(Id<'p>, Id<'p>)>,
    found: Vec<Difference>,
}

impl<'p> Walk<'_, 'p> {
    /// Without `new`, the module is gone.
    fn module(&mut self, old: &Module, new: Option<&Module>, place: &Place<'_>) {
        if !self.modules.insert((old.clone(), new.cloned())) {
            return;
        }
        let (then, now) = (
            self.old.table(old),
            new.map(|it| self.new.table(it)).unwrap_or_default(),
        );
        for (name, binding) in then
            .names
            .iter()
            .filter(|(_, it)| it.standing == Standing::Promised)
        {
            let (was, kept) = (self.old.meaning(binding), now.names.get(name));
            let is = kept
                .filter(|it| it.standing > Standing::Hidden)
                .map(|it| self.new.meaning(it));
            let Some(is) = is.filter(|it| !it.is_empty() || was.is_empty()) else {
                let declared = was.items.first().or(binding.declared.first()).copied();
                let passed_on = binding.imports.first().map(|(path, it)| (*path, it.line));
                let unseen = [then.unseen, now.unseen.filter(|_| kept.is_none())];
                self.gone(name, declared, passed_on, unseen, place);
                continue;
            };
            if let Some((old, new)) = was.modules.first().zip(is.modules.first()) {
                self.module(
                    old,
                    Some(new),
                    &Place {
                        module: format!("{}.{name}", place.module),
                        ..*place
                    },
                );
            }
            self.symbols(name, &was.items, &is.items, place);
        }
    }

    /// `unseen` is what could have provided it before, and what could now.
    fn gone(
        &mut self,
        name: &str,
        old: Option<Item<'p>>,
        passed_on: Option<(&Arc<str>, u32)>,
        unseen: [Option<&str>; 2],
        place: &Place<'_>,
    ) {
        let Some(site) = old.map(|it| (it.path, it.line)).or(passed_on) else {
            return;
        };
        if unseen[1].is_some() && unseen[0] != unseen[1] {
            return;
        }
        let beside = |old: Item<'p>| {
            let holder = move |it: Item<'p>| {
                it.declaration()
                    .owner
                    .as_ref()
                    .or(it.holder().map(|it| &it.declaration().name))
            };
            Item::all_in(old.path, self.new.types.project)
                .filter(move |it| it.kind == old.kind && holder(*it) == holder(old))
        };
        let still = old.and_then(|old| beside(old).find(|it| it.name == old.name));
        let renamed = old
            .filter(|_| still.is_none())
            .and_then(|old| beside(old).find(|it| is_renaming(old, *it)));
        let is_disinherited =
            place.owner.is_some() && still.is_some_and(|it| it.visibility == Visibility::Public);
        let place = &old
            .filter(|_| !is_disinherited)
            .map_or_else(|| place.clone(), |it| place.of(it));
        let from = if place.owner.is_some() {
            String::new()
        } else {
            format!(" from `{}`", place.module)
        };
        let (kind, detail) = match (still, renamed) {
            _ if is_disinherited => (Break::Removed, "is no longer inherited".into()),
            (Some(_), _) if place.owner.is_some() => {
                (Break::Narrowed, "is no longer public".into())
            }
            (Some(_), _) => (Break::Narrowed, format!("is no longer exported{from}")),
            (_, Some(new)) => (
                Break::Removed,
                format!("is removed{from}; it seems to be `{}` now", new.name),
            ),
            _ => (Break::Removed, format!("is removed{from}")),
        };
        let (path, line) = still.or(renamed).map_or(site, |it| (it.path, it.line));
        self.found.push(Difference {
            subject: format!("{}:{} {name}{from}", site.0, site.1),
            doubt: unseen[1].map(String::from),
            renamed_to: renamed.map(|it| it.name.clone()),
            path: path.clone(),
            line,
            ..place.difference(kind, name, site, detail)
        });
    }

    fn symbols(&mut self, name: &str, old: &[Item<'p>], new: &[Item<'p>], place: &Place<'_>) {
        let Some((first, second)) = old.first().zip(new.first()) else {
            return;
        };
        if !self.items.insert((first.id(), second.id())) {
            return;
        }
        let (types, then, now) = (
            [&self.old.types, &self.new.types],
            callables(old),
            callables(new),
        );
        let signatures =
            || [&then, &now].map(|all| all.iter().filter_map(|it| it.signature.clone()).collect());
        for (position, &old) in then.iter().enumerate() {
            let each = now
                .iter()
                .map(|&new| (new, signatures::breaks(&Pair { old, new, types })));
            let nearest = each
                .enumerate()
                .min_by_key(|(at, (_, it))| (!it.is_empty(), *at != position));
            let Some((_, (new, mut details))) = nearest else {
                continue;
            };
            if now.len() < then.len() && !details.is_empty() {
                details = vec![format!(
                    "loses an overload, the one for `({})`",
                    signatures::parameter_list(&old)
                )];
            }
            for detail in details {
                self.changed(Break::Signature, name, [old, new], detail, place)
                    .signatures = signatures();
            }
        }
        for &old in old.iter().filter(|it| it.callable().is_none()) {
            let Some(&new) = new
                .iter()
                .find(|it| it.kind == old.kind)
                .or(new.iter().find(|it| it.is_type()))
            else {
                continue;
            };
            let pair = Pair { old, new, types };
            if let Some((was, is)) = old.written_type.as_deref().zip(new.written_type.as_deref())
                && old.kind == new.kind
                && (pair.differ(was, is) || old.is_alias() && pair.exceeds(was, is, false))
            {
                self.changed(
                    Break::Signature,
                    name,
                    [old, new],
                    format!("is `{is}` instead of `{was}`"),
                    place,
                );
            }
            if (old.is_type() || old.kind == Kind::Variant) && !new.is_alias() {
                self.members(name, [old, new], place);
            }
        }
    }

    fn members(&mut self, name: &str, [old, new]: [Item<'p>; 2], place: &Place<'_>) {
        let (then, now, language) = (
            self.old.types.members(old),
            self.new.types.members(new),
            old.language,
        );
        let title = if name == "default" { &old.name } else { name };
        let inside = Place {
            owner: Some(title),
            ..place.clone()
        };
        for (member, was) in then.named.iter().map(|(name, items)| (name, public(items))) {
            let is = now
                .named
                .get(member)
                .map(|it| public(it))
                .unwrap_or_default();
            match was.first() {
                Some(first) if !language.promises_member(first) => {}
                Some(_) if !is.is_empty() => self.symbols(member, &was, &is, &inside),
                // Without its own constructor a type may still get one, as a dataclass does.
                Some(_) if language.dialect().constructors.contains(member) && !now.has(member) => {
                }
                Some(first) if now.named.contains_key(member) || !now.has(member) => {
                    let unseen = now.unseen.as_deref().filter(|_| !now.has(member));
                    self.gone(
                        member,
                        Some(*first),
                        None,
                        [then.unseen.as_deref(), unseen],
                        &inside,
                    );
                }
                _ => {}
            }
        }
        for lost in then
            .traits
            .keys()
            .filter(|it| !now.traits.contains_key(*it) && *it != "Drop")
        {
            self.changed(
                Break::Signature,
                name,
                [old, new],
                format!("no longer implements `{lost}`"),
                place,
            );
        }
        for added in obligations(old, &then, &now) {
            let detail = match added.kind {
                Kind::Variant => format!(
                    "gains the variant `{}`, which a `match` must handle",
                    added.name
                ),
                kind => format!("gains the required {} `{}`", kind.noun(), added.name),
            };
            self.changed(Break::Obligation, name, [old, added], detail, place);
        }
    }

    fn changed(
        &mut self,
        kind: Break,
        name: &str,
        [old, new]: [Item<'p>; 2],
        detail: String,
        place: &Place<'_>,
    ) -> &mut Difference {
        let name = if name == "default" { &old.name } else { name };
        let difference = place
            .of(old)
            .difference(kind, name, (old.path, old.line), detail);
        self.found.push_mut(Difference {
            path: new.path.clone(),
            line: new.line,
            ..difference
        })
    }
}

fn public<'p>(items: &[Item<'p>]) -> Vec<Item<'p>> {
    items
        .iter()
        .copied()
        .filter(|it| it.visibility == Visibility::Public && !it.is_test_code())
        .collect()
}

/// The members that are new, or that have lost their default, and that consumers cannot ignore.
fn obligations<'p>(holder: Item<'p>, then: &Members<'p>, now: &Members<'p>) -> Vec<Item<'p>> {
    let before: Vec<_> = then
        .named
        .values()
        .flatten()
        .map(|it| it.declaration())
        .collect();
    let is_new = |it: &Item<'p>| {
        then.named
            .get(&*it.name)
            .is_none_or(|old| it.is_demanded() && !old[0].is_demanded())
    };
    let obliges = |it: &Item<'p>| match it.holder() {
        Some(own) if own.kind != Kind::Impl => holder.language.obliges(it, &holder, &before),
        _ => false,
    };
    now.named
        .values()
        .map(|it| it[0])
        .filter(is_new)
        .filter(obliges)
        .collect()
}

/// A new name with the old parameters, or in the old place.
fn is_renaming(old: Item<'_>, new: Item<'_>) -> bool {
    let is_alike = match old
        .signature
        .as_ref()
        .filter(|it| !it.parameters.is_empty())
    {
        Some(_) => old.signature == new.signature,
        None => old.line == new.line,
    };
    is_alike
        && !old
            .outline
            .declarations
            .iter()
            .any(|it| it.name == new.name && it.owner == new.owner)
}
