//! Whether a mention in the documentation is of something that has changed, and is wrong now.

use std::collections::{BTreeMap, HashMap};

use super::entries::{homes, package_of};
use super::members::Item;
use super::mentions::{Form, Mention, QUOTED};
use super::types::{is_word, words};
use super::{Break, Difference, Mentions, signatures};
use crate::modules::{Project, folders_around};
use crate::outline::{Kind, Parameter, Passing, Signature, Visibility};
use crate::{Language, language_of};

/// A public name that documentation may still show as it was.
pub struct Outdated {
    pub difference: Difference,
    language: &'static dyn Language,
    /// A constructor goes by its type's.
    name: String,
    owner: Option<String>,
    /// Something else that is public has the same name.
    is_ambiguous: bool,
}

impl Outdated {
    pub fn among(differences: Vec<Difference>, now: &Project) -> Vec<Self> {
        let mut namesakes = HashMap::<&str, Vec<Item<'_>>>::new();
        for item in
            Item::all(now).filter(|it| it.visibility == Visibility::Public && it.kind != Kind::Impl)
        {
            namesakes
                .entry(&item.declaration().name)
                .or_default()
                .extend((!item.is_test_code()).then_some(item));
        }
        let outdated = |difference: Difference| {
            let language = language_of(&difference.old_path)?;
            let (name, owner) = match difference.owner.clone() {
                Some(owner) if language.dialect().constructors.contains(&&*difference.name) => {
                    (owner, None)
                }
                owner => (difference.name.clone(), owner),
            };
            let is_other = |it: &Item<'_>| {
                let is_member =
                    it.owner.is_some() || it.holder().is_some_and(|it| it.kind != Kind::Module);
                let is_itself = *it.path == difference.path
                    && (!is_member && owner.is_none() || it.title() == difference.title());
                it.language.name() == language.name()
                    && (owner.is_some() || !is_member)
                    && !is_itself
            };
            let is_ambiguous = namesakes
                .get(&*name)
                .is_some_and(|all| all.iter().any(is_other));
            Some(Self {
                difference,
                language,
                name,
                owner,
                is_ambiguous,
            })
        };
        let is_visible = |it: &Difference| {
            it.kind != Break::Obligation && it.doubt.is_none() && it.name != "default"
        };
        differences
            .into_iter()
            .filter(is_visible)
            .filter_map(outdated)
            .collect()
    }

    /// A page that belongs to another package is about that one.
    pub fn concerns(&self, page: &str, project: &Project) -> bool {
        let package = package_of(page, &homes(project));
        folders_around(&self.difference.old_path).any(|it| it == package)
    }

    /// The lines that are wrong now, each with its text.
    pub fn lines_in<'a>(&self, page: &'a Mentions) -> BTreeMap<u32, &'a str> {
        let stale = page
            .named(&self.name)
            .filter(|it| self.is_meant(it, page) && self.is_wrong(it));
        stale.map(|it| (it.line, it.line_text)).collect()
    }

    fn is_meant(&self, mention: &Mention<'_>, page: &Mentions) -> bool {
        let (name, qualifiers) = (&*self.name, &self.difference.qualifiers);
        // Any other name may be an ordinary word, or a command.
        let is_distinctive = name.contains(|it: char| it.is_uppercase() || it == '_');
        let is_used = matches!(mention.near(1), "(" | "!" | "<" | "." | "::");
        let is_ours = |qualifier: &str| match &self.owner {
            Some(owner) => owner.eq_ignore_ascii_case(qualifier),
            None => qualifiers.iter().any(|it| it == qualifier),
        };
        let is_on_topic =
            !self.is_ambiguous && self.owner.as_ref().is_none_or(|it| page.words.contains(it));
        let is_on_line = |word: &str| words(mention.line_text).any(|it| it == word);
        match (mention.form, mention.qualifier()) {
            (Form::Block(tag), _)
                if !tag.is_empty() && !self.language.dialect().fences.contains(&&**tag) =>
            {
                false
            }
            (Form::Link(address), qualifier) => {
                let is_home = !address.contains("://")
                    || words(address).any(|it| qualifiers.first().is_some_and(|own| own == it));
                let is_labelled = ["]", "`", "("]
                    .iter()
                    .any(|end| mention.line_text.contains(&format!("{name}{end}")));
                is_home
                    && (qualifier.is_some_and(is_ours)
                        || is_on_topic && (is_labelled || qualifier.is_some()))
            }
            (_, Some(qualifier)) if is_ours(qualifier) => true,
            // The receiver may be of any type, so the snippet itself must name ours.
            (_, Some(qualifier)) => self.owner.as_ref().is_some_and(|owner| {
                let is_variable = !qualifier.starts_with(char::is_uppercase);
                is_on_topic
                    && is_variable
                    && (is_distinctive && name.len() > 7 || mention.snippet_has(&[owner]))
            }),
            (Form::Span, None) => {
                let names_owner = self.owner.as_deref().is_some_and(is_on_line);
                (is_on_topic || names_owner)
                    && (is_distinctive || mention.is_alone() || mention.near(1) == "(")
            }
            (Form::Block(_), None) => {
                let is_local =
                    mention.snippet_has(&[name, "="]) || mention.snippet_has(&[name, ":", "="]);
                let is_imported = ["import", "use", "require"].into_iter().any(is_on_line)
                    && matches!(mention.near(-1), "import" | "{" | ",");
                let is_from_us = is_imported && qualifiers.iter().all(|it| is_on_line(it));
                self.owner.is_none()
                    && (is_from_us
                        || is_on_topic && !is_local && (is_distinctive || is_used || is_imported))
            }
        }
    }

    fn is_wrong(&self, mention: &Mention<'_>) -> bool {
        let Difference {
            kind,
            signatures: [old, new],
            renamed_to,
            ..
        } = &self.difference;
        if *kind != Break::Signature {
            return !words(mention.line_text).any(|it| Some(it) == renamed_to.as_deref());
        }
        // In prose, empty brackets only say that it is a function.
        let arguments = mention
            .arguments()
            .filter(|it| !it.is_empty() || *mention.form != Form::Span);
        let Some(call) = arguments.and_then(Call::new) else {
            return false;
        };
        let mut meant = old.iter().filter(|it| call.suits(it));
        meant.any(|old| {
            new.iter()
                .all(|new| !call.suits(new) || call.shows(old, new, mention.line_text))
        })
    }
}

/// A call, or a signature written out.
struct Call<'a> {
    positional: Vec<Vec<&'a str>>,
    named: Vec<&'a str>,
}

impl<'a> Call<'a> {
    /// `None` if the arguments cannot be counted.
    fn new(mut arguments: Vec<Vec<&'a str>>) -> Option<Self> {
        arguments.retain(|it| !matches!(it[..], ["self"] | ["&", "self"] | ["&", "mut", "self"]));
        let is_open =
            |it: &Vec<&str>| matches!(it[0], "..." | "…" | "*" | "/") || it.ends_with(&["..."]);
        let (named, positional): (Vec<_>, Vec<_>) = arguments
            .iter()
            .cloned()
            .partition(|it| it.get(1) == Some(&"="));
        (!arguments.iter().any(is_open)).then(|| Self {
            positional,
            named: named.iter().map(|it| it[0]).collect(),
        })
    }

    fn suits(&self, signature: &Signature) -> bool {
        let (positional, given) = (signature.positional(), self.positional.len());
        let is_given =
            |it: &Parameter| it.is_optional || it.is_rest || self.named.contains(&&*it.name);
        let is_known = |name: &&str| {
            signature.parameters.iter().any(|it| it.name == *name)
                || signature.rest(Passing::ByName).is_some()
        };
        (given <= positional.len() || signature.rest(Passing::ByPosition).is_some())
            && positional.iter().skip(given).all(|it| is_given(it))
            && signature
                .parameters
                .iter()
                .filter(|it| it.passing == Passing::ByName)
                .all(is_given)
            && self.named.iter().all(is_known)
    }

    /// Whether it spells out the old order or an old type.
    fn shows(&self, old: &Signature, new: &Signature, line: &str) -> bool {
        let shows_type = |was: &Option<String>, is: &Option<String>| {
            let has = |it: &String| words(it).all(|word| words(line).any(|it| it == word));
            was.as_ref().is_some_and(has) && !is.as_ref().is_some_and(has)
        };
        let is_text = |it: &Option<String>| it.as_ref().map(|it| it.to_lowercase().contains("str"));
        let mut each = self
            .positional
            .iter()
            .zip(old.positional().into_iter().zip(new.positional()));
        let is_reordered = signatures::moved(old, new).is_some();
        shows_type(&old.returns, &new.returns)
            || each.any(|(argument, (was, is))| {
                let (from, to) = (&was.written_type, &is.written_type);
                is_reordered
                    && is_word(argument[0])
                    && argument[0] == was.name
                    && was.name != is.name
                    || argument.len() > 1 && shows_type(from, to)
                    || *argument == [QUOTED]
                        && (is_text(from), is_text(to)) == (Some(true), Some(false))
            })
    }
}
