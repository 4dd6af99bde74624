//! Holds one implementer to one interface.

use std::sync::Arc;

use super::Conformance;
use crate::outline::{Kind, Parameter, Passing, Visibility};
use crate::surface::members::{Item, Types, callables};
use crate::surface::signatures::result;
use crate::surface::types::Pair;

#[derive(Debug, Clone)]
pub struct Breach {
    /// Of the implementer, or of its member.
    pub path: Arc<str>,
    pub line: u32,
    pub implementer: String,
    pub contract: String,
    pub contract_path: Arc<str>,
    pub fault: Fault,
    /// What might provide a missing member, and cannot be seen into.
    pub doubt: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Fault {
    Lacks(String),
    /// The member, and how it differs, worded to follow its name.
    Differs(String, String),
    /// A member that the interface does not have.
    Adds(String),
}

impl Breach {
    pub(super) fn new(at: Item<'_>, implementer: &str, contract: Item<'_>, fault: Fault) -> Self {
        Self {
            path: at.path.clone(),
            line: at.line,
            implementer: implementer.into(),
            contract: contract.name.clone(),
            contract_path: contract.path.clone(),
            fault,
            doubt: None,
        }
    }

    /// The same wherever its lines move.
    pub(super) fn identity(&self) -> (Arc<str>, String, String, Fault) {
        (
            self.path.clone(),
            self.implementer.clone(),
            self.contract.clone(),
            self.fault.clone(),
        )
    }
}

pub fn breaches<'p>(implementer: Item<'p>, contract: Item<'p>, types: &Types<'p>) -> Vec<Breach> {
    let (wanted, has, mut found) = (
        types.members(contract),
        types.members(implementer),
        Vec::new(),
    );
    let (conformance, name) = (contract.language.conformance(), &implementer.name);
    for (member, asked) in &wanted.named {
        let mut given = has.named.get(member).cloned().unwrap_or_default();
        // An embedded interface supplies its methods; an abstract member does not.
        given.retain(|it| conformance == Conformance::ByShape || !it.is_demanded());
        given.retain(|it| {
            it.visibility > Visibility::Private || asked[0].visibility == Visibility::Private
        });
        let source = asked[0].holder().unwrap_or(contract);
        if given.is_empty() && asked[0].is_demanded() && !has.attributes.contains(member) {
            let breach = Breach::new(implementer, name, source, Fault::Lacks((*member).into()));
            found.push(Breach {
                doubt: has.unseen.clone(),
                ..breach
            });
        }
        let is_bound = asked[0].is_demanded() || conformance == Conformance::ByBlock;
        if let ([old], [new]) = (&callables(asked)[..], &callables(&given)[..])
            && is_bound
            && !contract.language.dialect().constructors.contains(member)
            && let Some(how) = mismatch(&Pair {
                old: *old,
                new: *new,
                types: [types; 2],
            })
        {
            let own = new
                .owner
                .as_ref()
                .or(new.holder().map(|it| &it.declaration().name))
                .unwrap_or(name);
            found.push(Breach::new(
                *new,
                own,
                source,
                Fault::Differs((*member).into(), how),
            ));
        }
    }
    if implementer.kind == Kind::Impl && wanted.unseen.is_none() {
        let extra = implementer.children().filter(|it| !wanted.has(&it.name));
        found.extend(extra.map(|it| Breach::new(it, name, contract, Fault::Adds(it.name.clone()))));
    }
    found
}

/// The old one is the interface's member, and the new one the implementer's.
fn mismatch(pair: &Pair<'_, '_>) -> Option<String> {
    let (asked, given, language) = (
        pair.old.callable()?,
        pair.new.callable()?,
        pair.old.language,
    );
    let (is_exact, theirs, own) = (
        language.dialect().has_exact_types,
        asked.positional(),
        given.positional(),
    );
    let has_rest = [asked, given].map(|it| it.rest(Passing::ByPosition).is_some());
    let is_required = |it: &&&Parameter| {
        !it.is_optional
            && asked
                .named(&it.name)
                .is_none_or(|it| it.passing != Passing::ByName)
    };
    let takes_too_few =
        own.len() < theirs.len() && !has_rest[1] && language.conformance() != Conformance::ByClause;
    let needs_too_many = own.iter().filter(is_required).count() > theirs.len() && !has_rest[0];
    if takes_too_few
        || needs_too_many
        || is_exact && (has_rest[0], theirs.len()) != (has_rest[1], own.len())
    {
        let count = given.parameters.len();
        let noun = if count == 1 {
            "parameter"
        } else {
            "parameters"
        };
        return Some(format!(
            "takes {count} {noun} instead of {}",
            asked.parameters.len()
        ));
    }
    let mut by_name = asked
        .parameters
        .iter()
        .filter(|it| it.passing == Passing::ByName && !it.is_rest);
    if let Some(it) =
        by_name.find(|it| given.named(&it.name).is_none() && given.rest(Passing::ByName).is_none())
    {
        return Some(format!("takes no argument named `{}`", it.name));
    }
    let written = theirs
        .iter()
        .zip(&own)
        .filter_map(|(a, b)| a.written_type.as_deref().zip(b.written_type.as_deref()));
    if let Some((theirs, own)) = written
        .into_iter()
        .find(|(theirs, own)| pair.differ(theirs, own))
    {
        return Some(format!("takes `{own}` instead of `{theirs}`"));
    }
    let borrows = |it: &Option<String>| {
        it.as_ref()
            .map(|it| (it.contains('&'), it.contains('&') && it.contains("mut ")))
    };
    if pair.new.holder().is_some_and(|it| it.kind == Kind::Impl)
        && borrows(&asked.receiver) != borrows(&given.receiver)
    {
        let [own, theirs] = [given, asked].map(|it| result(it.receiver.as_deref()));
        return Some(format!("receives {own} instead of {theirs}"));
    }
    let (theirs, own) = (asked.returns.as_deref(), given.returns.as_deref());
    (asked.is_async == given.is_async || !is_exact).then(|| {
        pair.surprises(theirs, own)
            .then(|| format!("returns {} instead of {}", result(own), result(theirs)))
    })?
}
