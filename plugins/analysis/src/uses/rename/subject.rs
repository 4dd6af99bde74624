//! Which of the things of one name is renamed.

use std::collections::BTreeSet;

use wstack_api::{Error, Result};

use super::{Occurrence, Rename, is_member};
use crate::modules::{Project, Symbol, Target};
use crate::uses::resolver::{Doubt, Meaning, Origin};
use crate::uses::{Form, Value};

/// What is renamed: variables and aliases, or else declarations.
#[derive(Default)]
pub(super) struct Subject {
    origins: Vec<Origin>,
    symbols: BTreeSet<Symbol>,
}

impl Subject {
    fn of(meaning: &Meaning) -> Self {
        let mut subject = Self::default();
        subject.add(meaning);
        subject
    }

    fn add(&mut self, meaning: &Meaning) {
        match &meaning.origin {
            Some(origin) => self.origins.push(origin.clone()),
            None => self.symbols.extend(meaning.symbols()),
        }
    }

    pub fn is(&self, meaning: &Meaning) -> bool {
        match &meaning.origin {
            Some(origin) => self.origins.contains(origin),
            None => meaning.symbols().any(|it| self.symbols.contains(&it)),
        }
    }
}

impl Rename {
    /// The declaration on the line that is given, and otherwise the name at the top of the file.
    pub(super) fn choose<'o, 'a>(
        &self,
        all: &'o [Occurrence<'a>],
        project: &Project,
    ) -> Result<&'o Occurrence<'a>> {
        let Self {
            path, old, line, ..
        } = self;
        let here = all
            .iter()
            .filter(|it| it.file.text.path == *path && line.is_none_or(|line| line == it.line()));
        let rank = |it: &Occurrence<'_>| {
            let is_top = it.meaning.value.is_none()
                && !it.meaning.symbols().any(|it| is_member(&it, project));
            let is_ours = it.meaning.origin.is_some()
                || it.meaning.targets.iter().any(|it| *it != Target::Outside);
            (
                is_ours,
                line.is_some() && it.is_declaration(),
                is_top,
                line.is_none() && is_top && it.is_declaration(),
            )
        };
        let found = Vec::from_iter(here.clone().filter(|it| it.meaning.is_found()));
        let best = found.iter().map(|it| rank(it)).max();
        let (mut distinct, mut taken) = (Vec::new(), Subject::default());
        for it in found.into_iter().filter(|it| Some(rank(it)) == best) {
            if distinct.is_empty() || !taken.is(&it.meaning) && rank(it).0 {
                distinct.push(it);
            }
            taken.add(&it.meaning);
        }
        let place = line.map_or_else(
            || format!("`{path}`"),
            |line| format!("line {line} of `{path}`"),
        );
        match distinct[..] {
            [only] => Ok(only),
            [] if here.count() == 0 => Err(Error::not_found(format!(
                "nothing in {place} is called `{old}`"
            ))
            .hint("give a file that declares or uses it; comments and strings do not count")),
            [] => Err(Error::invalid(format!(
                "what `{old}` in {place} refers to cannot be told without types"
            ))
            .hint("give the file and the `line` of its declaration")),
            _ => {
                let lines =
                    Vec::from_iter(distinct.iter().take(20).map(|it| it.line().to_string()))
                        .join(", ");
                Err(Error::invalid(format!(
                    "{} things in {place} are called `{old}`, on lines {lines}",
                    distinct.len()
                ))
                .hint("give as `line` one that mentions only the one to rename"))
            }
        }
    }

    /// Fails unless the project has the say over the name.
    pub(super) fn declaration_among<'o, 'a>(
        &self,
        renamed: &[&'o Occurrence<'a>],
        chosen: &'o Occurrence<'a>,
    ) -> Result<&'o Occurrence<'a>> {
        let old = &self.old;
        for it in renamed
            .iter()
            .chain([&chosen])
            .filter(|it| it.meaning.origin.is_none())
        {
            let place = format!("`{old}` at {}:{}", it.file.text.path, it.line());
            if it.meaning.targets.contains(&Target::Outside)
                || it.meaning.doubt == Some(Doubt::Lost)
            {
                return Err(Error::invalid(format!(
                    "{place} gets its name from outside the project"
                ))
                .hint("an import can be given an alias by hand"));
            }
            if it
                .meaning
                .targets
                .iter()
                .any(|it| matches!(it, Target::Module(it) if it.inner.is_none()))
            {
                return Err(Error::invalid(format!(
                    "{place} is a module, which is named after its file"
                ))
                .hint("move the file, and change its imports by hand"));
            }
        }
        let declarations = renamed.iter().copied().filter(|it| it.is_declaration());
        if let Some(it) = declarations.clone().find(|it| it.file.text.is_generated) {
            return Err(Error::invalid(format!(
                "`{old}` is declared in `{}`, which is generated",
                it.file.text.path
            ))
            .hint("rename it in what that is generated from"));
        }
        let first =
            declarations.min_by_key(|it| (it.declares.is_none(), it.file.text.path != self.path));
        // An exported alias binds nothing, and is known by its mention alone.
        let alias = || {
            renamed
                .iter()
                .copied()
                .find(|it| it.mention.form == Form::Passed)
        };
        first.or_else(alias).ok_or_else(|| {
            Error::invalid(format!(
                "`{old}` is not declared in any file that could be read"
            ))
            .hint("change it by hand")
        })
    }
}

/// With all that has to keep the same name, and the function whose callers can name it.
pub(super) fn subject_of(
    chosen: &Occurrence<'_>,
    all: &[Occurrence<'_>],
) -> (Subject, Option<Subject>) {
    let mut subject = Subject::of(&chosen.meaning);
    let is_parameter = |it: &&Occurrence<'_>| matches!(it.meaning.value, Some(Value::Keyword(_)));
    let function = Some(chosen)
        .filter(is_parameter)
        .and_then(|it| Some(Subject::of(&it.function.as_ref()?.0)));
    for overload in all
        .iter()
        .filter(is_parameter)
        .filter(|it| it.is_declaration())
    {
        if function
            .as_ref()
            .zip(overload.function.as_ref())
            .is_some_and(|(ours, (its, _))| ours.is(its))
        {
            subject.add(&overload.meaning);
        }
    }
    loop {
        let known = subject.symbols.len();
        for it in all.iter().filter(|it| it.meaning.origin.is_none()) {
            if subject.is(&it.meaning) {
                subject.add(&it.meaning);
            }
        }
        if subject.symbols.len() == known {
            return (subject, function);
        }
    }
}
