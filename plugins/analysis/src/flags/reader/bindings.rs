//! What a file's names stand for: keys of flags, and tables of them.

use std::ops::Range;

use tree_sitter::Node;

use super::FlagReader;
use crate::flags::{Certainty, Declared, Declares, Facts, Key, Reference, Syntax, folded, forms};
use crate::flow::Role;
use crate::outline::Imported;
use crate::syntax::{line, parts};

const EVERYWHERE: Range<usize> = 0..usize::MAX;

/// The bytes in which a name holds, and its value if that is a string.
pub type Bound<'s> = (Range<usize>, Option<&'s str>);

impl<'s> FlagReader<'s> {
    pub(super) fn binding(&mut self, name: Node<'s>, value: Node<'s>) {
        let (text, value) = (self.source.text_of(name), self.unwrapped(value));
        let scope = self
            .functions
            .last()
            .map_or(EVERYWHERE, |it| it.0.byte_range());
        let string = self.string(value);
        self.strings
            .entry(text.into())
            .or_default()
            .push((scope.clone(), string));
        self.has_flag_table |= text == "flags" && self.table(value) == Some(Certainty::Certain);
        if !matches!(self.syntax(value), Some(Syntax::Table)) {
            return;
        }
        let entry = |it: Node<'s>| match self.syntax(self.unwrapped(it))? {
            Syntax::Entry { key, value } | Syntax::Binding { name: key, value } => {
                Some((key, self.unwrapped(value)))
            }
            _ => None,
        };
        let all: Vec<_> = parts(value)
            .filter(|it| self.role(*it) != Role::Comment)
            .map(entry)
            .collect();
        let key_of = |key: Node<'s>| {
            self.string(key).or(Some(self.unwrapped(key))
                .filter(|it| it.child_count() == 0)
                .map(|it| self.source.text_of(it)))
        };
        let entries: Vec<_> = all
            .iter()
            .flatten()
            .filter_map(|&(key, value)| Some((key_of(key)?, key, value)))
            .collect();
        let mut declared = Vec::new();
        for &(key, at, value) in &entries {
            match self.string(value) {
                Some(string) => self
                    .strings
                    .entry(format!("{text}.{key}"))
                    .or_default()
                    .push((scope.clone(), Some(string))),
                None if self.role(value) != Role::Function => declared.push(Declared {
                    name: key.into(),
                    line: line(at),
                    acts_alone: false,
                }),
                None => {}
            }
        }
        let (name, are_switches) = (
            folded(text),
            entries.iter().all(|it| self.role(it.2) == Role::Boolean),
        );
        let is_table = forms::is_certain_table(&name) || forms::is_table(&name) && are_switches;
        if is_table && !declared.is_empty() && self.functions.is_empty() && !self.tests.holds(value)
        {
            let is_whole = declared.len() == all.len() && self.facts.declares != Declares::Partly;
            self.facts.declares = if is_whole {
                Declares::Table
            } else {
                Declares::Partly
            };
            self.facts.declared.extend(declared);
            self.has_flag_table |= name == "flags";
        }
    }

    pub(super) fn finish(mut self) -> Facts {
        for (at, path, byte) in std::mem::take(&mut self.named) {
            let (own, reference) = (self.own_string(&path, byte), self.reference(&path));
            let key = &mut self.facts.reads[at].key;
            match (own, reference, &mut *key) {
                (Some(Some(string)), ..) => *key = Key::Literal(string.into()),
                (None, reference, Key::Member { constant, .. }) => *constant = reference,
                (None, Some(reference), _) => *key = Key::Constant(reference),
                _ => {}
            }
        }
        if self.source.is_generated {
            self.facts
                .reads
                .iter_mut()
                .for_each(|it| it.certainty = it.certainty.min(Certainty::IfDeclared));
        }
        for (name, values) in &self.strings {
            let shared = values
                .iter()
                .filter(|it| it.0 == EVERYWHERE)
                .filter_map(|it| it.1);
            self.facts.constants.extend(
                shared
                    .filter(|it| !it.contains(' '))
                    .map(|it| (name.as_str().into(), it.into())),
            );
        }
        self.facts.constants.sort_unstable();
        self.facts
    }

    /// `None` if the file does not bind the name, and `Some(None)` if not to one string.
    fn own_string(&self, path: &str, byte: usize) -> Option<Option<&'s str>> {
        let path = ["self.", "Self.", "this.", "cls."]
            .iter()
            .find_map(|it| path.strip_prefix(it))
            .unwrap_or(path);
        let visible = self
            .strings
            .get(path)?
            .iter()
            .filter(|it| it.0.contains(&byte));
        let innermost = visible.clone().map(|it| it.0.len()).min()?;
        let mut values = visible.filter(|it| it.0.len() == innermost).map(|it| it.1);
        let first = values.next()?;
        Some(first.filter(|_| values.all(|it| it == first)))
    }

    fn reference(&self, path: &str) -> Option<Reference> {
        let (head, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
        let last = |module: &str| {
            let stem = module.trim_end_matches(".js").trim_end_matches(".ts");
            stem.rsplit(['/', '.', ':']).next().map(String::from)
        };
        let import = self
            .outline
            .imports
            .iter()
            .find(|it| it.alias.as_deref() == Some(head));
        let everything = || {
            self.outline
                .imports
                .iter()
                .find(|it| it.what == Imported::Everything)
        };
        let (path, module) = match import.map(|it| (&it.what, &it.module)) {
            Some((Imported::Name(name), module)) if name != "default" => {
                (format!("{name}{rest}"), last(module))
            }
            Some((_, module)) => (path.into(), last(module)),
            None if self.outline.package.is_some() && rest.is_empty() => (path.into(), None),
            None if !path.rsplit('.').next()?.starts_with(char::is_uppercase) => return None,
            None if rest.is_empty() => (path.into(), last(&everything()?.module)),
            None => (path.into(), path.rsplit('.').nth(1).map(String::from)),
        };
        Some(Reference { path, module })
    }
}
