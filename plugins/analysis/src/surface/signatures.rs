//! Whether each call that suited one signature suits another.

use super::types::{Pair, words};
use crate::outline::{Declaration, Parameter, Passing, Signature};

const DEFERRED: [&str; 6] = [
    "Promise",
    "PromiseLike",
    "Future",
    "BoxFuture",
    "Awaitable",
    "Coroutine",
];

impl Signature {
    /// Without a rest parameter.
    pub(crate) fn positional(&self) -> Vec<&Parameter> {
        self.parameters
            .iter()
            .filter(|it| !it.is_rest && it.passing != Passing::ByName)
            .collect()
    }

    pub(crate) fn rest(&self, passing: Passing) -> Option<&Parameter> {
        self.parameters
            .iter()
            .find(|it| it.is_rest && it.passing == passing)
    }

    /// The parameter that a caller can give by this name.
    pub(crate) fn named(&self, name: &str) -> Option<&Parameter> {
        self.parameters
            .iter()
            .find(|it| !it.is_rest && it.passing != Passing::ByPosition && it.name == name)
    }

    fn has(&self, name: &str) -> bool {
        self.parameters.iter().any(|it| it.name == name)
    }
}

impl Parameter {
    fn label(&self) -> &str {
        self.written_type
            .as_deref()
            .filter(|_| self.name.is_empty())
            .unwrap_or(&self.name)
    }
}

/// Each way in which the new one fails a caller of the old one, worded to follow its name.
pub fn breaks(pair: &Pair<'_, '_>) -> Vec<String> {
    let Some((old, new)) = pair.old.callable().zip(pair.new.callable()) else {
        return Vec::new();
    };
    let mut found = Vec::from_iter(
        pair.new
            .language
            .other_break(&pair.old, &pair.new)
            .map(String::from),
    );
    if old == new {
        return found;
    }
    let mut shape = [gained(old, new), lost(old, new)].concat();
    if shape.is_empty() {
        shape.extend(moved(old, new));
    }
    found.extend(if shape.is_empty() {
        retyped(old, new, pair)
    } else {
        shape
    });
    let (was, is) = (old.returns.as_deref(), new.returns.as_deref());
    if old.is_async != new.is_async {
        let plain = if old.is_async { is } else { was };
        if !words(plain.unwrap_or_default()).any(|it| DEFERRED.contains(&it)) {
            found.push(
                if new.is_async {
                    "is now async"
                } else {
                    "is no longer async"
                }
                .into(),
            );
        }
    } else if pair.surprises(was, is) {
        found.push(format!("returns {} instead of {}", result(is), result(was)));
    }
    found
}

pub fn result(written: Option<&str>) -> String {
    written.map_or_else(|| "nothing".into(), |it| format!("`{it}`"))
}

pub fn parameter_list(of: &Declaration) -> String {
    let all = of.signature.iter().flat_map(|it| &it.parameters);
    Vec::from_iter(all.map(|it| it.written_type.as_deref().unwrap_or(&it.name))).join(", ")
}

fn gained(old: &Signature, new: &Signature) -> Vec<String> {
    let is_required = |it: &Parameter| !it.is_optional && !it.is_rest;
    let count = |it: &Signature| {
        it.positional()
            .into_iter()
            .filter(|it| is_required(it))
            .count()
    };
    let was_required = |it: &Parameter| old.named(&it.name).is_some_and(is_required);
    let mut required = new.positional();
    required.retain(|it| is_required(it));
    let added = required.len().saturating_sub(count(old));
    // An added parameter need not be the last.
    required.sort_by_key(|it| {
        !old.parameters
            .iter()
            .any(|old| old.name == it.name && is_required(old))
    });
    let by_name = new
        .parameters
        .iter()
        .filter(|it| it.passing == Passing::ByName && is_required(it));
    let all = required
        .split_off(required.len() - added)
        .into_iter()
        .chain(by_name);
    let describe = |it: &Parameter| match old.has(&it.name) && !it.name.is_empty() {
        true => format!("now requires the parameter `{}`", it.name),
        false => format!("gains the required parameter `{}`", it.label()),
    };
    all.filter(|it| !was_required(it)).map(describe).collect()
}

fn lost(old: &Signature, new: &Signature) -> Vec<String> {
    let mut positional = old.positional();
    let kept = if new.rest(Passing::ByPosition).is_some() {
        positional.len()
    } else {
        new.positional().len()
    };
    positional.sort_by_key(|it| !new.positional().iter().any(|new| new.name == it.name));
    let dropped = positional.get(kept..).unwrap_or_default();
    let describe = |it: &Parameter| {
        let is_dropped = dropped.iter().any(|other| std::ptr::eq(*other, it));
        let is_nameable = new.named(&it.name).is_some() || new.rest(Passing::ByName).is_some();
        match it.passing {
            _ if it.is_rest && new.rest(it.passing).is_some() => None,
            _ if is_dropped && new.named(&it.name).is_some() => {
                Some(format!("takes `{}` only by name", it.name))
            }
            _ if is_dropped || it.is_rest => Some(format!("loses the parameter `{}`", it.label())),
            Passing::ByPosition => None,
            _ if is_nameable || it.name.starts_with('_') => None,
            _ => Some(format!("no longer takes an argument named `{}`", it.name)),
        }
    };
    old.parameters.iter().filter_map(describe).collect()
}

/// The first parameter that is now in another position.
pub fn moved(old: &Signature, new: &Signature) -> Option<String> {
    let now = new.positional();
    let mut named = old
        .positional()
        .into_iter()
        .enumerate()
        .filter(|(_, it)| !matches!(&*it.name, "" | "_"));
    named.find_map(|(from, it)| {
        let to = now
            .iter()
            .position(|new| new.name == it.name)
            .filter(|to| *to != from)?;
        Some(format!(
            "moves the parameter `{}` from position {} to {}",
            it.name,
            from + 1,
            to + 1
        ))
    })
}

fn retyped(old: &Signature, new: &Signature, pair: &Pair<'_, '_>) -> Vec<String> {
    let by_name = old
        .parameters
        .iter()
        .filter(|it| it.passing == Passing::ByName || it.is_rest);
    let by_name = by_name.filter_map(|it| {
        Some((
            it,
            if it.is_rest {
                new.rest(it.passing)
            } else {
                new.named(&it.name)
            }?,
        ))
    });
    let describe = |(old, new): (&Parameter, &Parameter)| {
        let (was, is) = old
            .written_type
            .as_deref()
            .zip(new.written_type.as_deref())?;
        let name = if new.name.is_empty() {
            String::new()
        } else {
            format!(" for `{}`", new.name)
        };
        pair.refuses(was, is, new.is_optional)
            .then(|| format!("takes `{is}` instead of `{was}`{name}"))
    };
    old.positional()
        .into_iter()
        .zip(new.positional())
        .chain(by_name)
        .filter_map(describe)
        .collect()
}
