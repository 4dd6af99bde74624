//! Gives one binding another name, wherever it is mentioned.

mod collisions;
mod doubts;
mod subject;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use wstack_api::{CancellationToken, Error, Result};

use self::doubts::doubtful;
use self::subject::subject_of;
use super::Usage;
use super::names::*;
use super::resolver::{Meaning, Resolver};
use crate::modules::{Project, Symbol};
use crate::outline::{Kind, Outline};
use crate::{Facet, Gap, Gaps, Input, Source, Text, language_of};

/// The new name is repeated at every use, so a long one would fill the memory.
const MAX_NAME_BYTES: usize = 256;

pub struct Rename {
    /// A file that declares or uses the name.
    pub path: Arc<str>,
    pub old: String,
    pub new: String,
    pub line: Option<u32>,
}

pub struct Renamed {
    /// What was renamed, such as `function`, and where that is declared.
    pub noun: &'static str,
    pub place: (Arc<str>, u32),
    /// Each file that changes, with its new text.
    pub files: Vec<(Text, String)>,
    pub mentions: usize,
    pub unresolved: Vec<Unresolved>,
    pub gaps: Gaps,
}

/// A mention that may be of what was renamed, and is left as it is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Unresolved {
    pub path: Arc<str>,
    pub line: u32,
    pub code: String,
    pub why: &'static str,
}

pub(super) struct Parsed {
    pub text: Text,
    pub names: Names,
    line_starts: Vec<usize>,
}

impl Parsed {
    pub fn line(&self, byte: u32) -> u32 {
        self.line_starts.partition_point(|it| *it <= byte as usize) as u32
    }
}

/// A mention that is spelled like the old name.
pub(super) struct Occurrence<'a> {
    pub file: &'a Parsed,
    pub id: Id,
    pub mention: Mention,
    pub meaning: Meaning,
    pub declares: Option<Symbol>,
    /// The function that it is a parameter of, or a named argument to, and that function's name.
    function: Option<(Rc<Meaning>, &'a str)>,
}

impl Occurrence<'_> {
    pub fn line(&self) -> u32 {
        self.file.line(self.mention.start)
    }

    fn is_declaration(&self) -> bool {
        self.declares.is_some() || matches!(self.mention.role, Role::Declares(_))
    }
}

impl Rename {
    /// What can be told without reading a file.
    pub fn check(&self) -> Result<()> {
        let Self { path, old, new, .. } = self;
        let unknown = || {
            Error::invalid(format!("the language of `{path}` is not known")).hint("use `replace`")
        };
        let language = language_of(path).ok_or_else(unknown)?;
        if new.len() > MAX_NAME_BYTES {
            return Err(Error::limit(format!(
                "the new name is longer than {MAX_NAME_BYTES} bytes"
            ))
            .hint("choose a shorter `newName`"));
        }
        let is_allowed = |it: char| it.is_alphanumeric() || language.name_marks().contains(it);
        let is_private = new.starts_with('#') && old.starts_with('#');
        let bare = &new[usize::from(is_private)..];
        let problem = match () {
            () if old == new => "is the old name".into(),
            () if bare.is_empty()
                || bare.starts_with(char::is_numeric)
                || !bare.chars().all(is_allowed) =>
            {
                format!("is not a name in {}", language.name())
            }
            () if old.starts_with('#') && !is_private => "lacks the `#` of a private member".into(),
            () if language.reserved_words().split(' ').any(|it| it == new) => {
                format!("is a keyword in {}", language.name())
            }
            () => return Ok(()),
        };
        Err(Error::invalid(format!("`{new}` {problem}")).hint("choose another `newName`"))
    }

    /// Those of its language that have the old or the new name.
    pub fn files_to_read(&self, usage: &Usage) -> Result<Vec<Arc<str>>> {
        if usage.names.get(&self.path).is_none() {
            let gap = usage
                .names
                .gaps
                .iter()
                .find(|(path, _)| **path == *self.path);
            let why = gap.map_or("it is ignored".into(), |(_, gap)| gap.to_string());
            return Err(
                Error::invalid(format!("`{}` is not analysed: {why}", self.path))
                    .hint("use `replace`"),
            );
        }
        // The index has lost the characters beyond ASCII of a file that is not UTF-8.
        let is_ascii = self.old.is_ascii() && self.new.is_ascii();
        let may_hide_name =
            |path: &str| !is_ascii && usage.names.gaps.get(path) == Some(&Gap::NotUtf8);
        let named = usage.names.iter().filter(|(path, names)| {
            names.has_word(&self.old) || names.has_word(&self.new) || may_hide_name(path)
        });
        Ok(named
            .map(|(path, _)| path.clone())
            .filter(|it| self.is_in_language(it))
            .collect())
    }

    fn is_in_language(&self, path: &str) -> bool {
        language_of(path).map(|it| it.name()) == language_of(&self.path).map(|it| it.name())
    }

    /// `files` are the [`files_to_read`](Self::files_to_read).
    pub fn work_out(
        &self,
        usage: Usage,
        files: Vec<Text>,
        stop: &CancellationToken,
    ) -> Result<Renamed> {
        let (
            Usage {
                mut project,
                names,
                words,
            },
            mut parsed,
        ) = (usage, Vec::new());
        let mut gaps = names.gaps.clone();
        gaps.retain(|path, _| self.is_in_language(path) && names.get(path).is_none());
        for text in files {
            if stop.is_cancelled() {
                return Err(Error::cancelled("interrupted"));
            }
            let path = text.path.clone();
            match Source::from_text(text.clone()) {
                Ok(source) => {
                    source
                        .flaw()
                        .into_iter()
                        .for_each(|gap| gaps.add(path.clone(), gap));
                    project
                        .outlines
                        .set(&path, Some(Outline::of(&source).into()));
                    let ends = text.text.match_indices('\n').map(|(at, _)| at + 1);
                    let line_starts = [0].into_iter().chain(ends).collect();
                    parsed.push(Parsed {
                        names: Names::in_full(&source),
                        text,
                        line_starts,
                    });
                }
                Err(gap) => gaps.add(path, gap),
            }
        }
        let mut resolver = Resolver::new(&project);
        let all: Vec<_> = parsed
            .iter()
            .flat_map(|file| self.occurrences(file, &mut resolver))
            .collect();
        let chosen = self.choose(&all, &project)?;
        let (subject, function) = subject_of(chosen, &all);
        let is_named_argument = |it: &Occurrence<'_>| {
            matches!(it.mention.role, Role::Keyword(_))
                && function
                    .as_ref()
                    .zip(it.function.as_ref())
                    .is_some_and(|(ours, (callee, _))| ours.is(callee))
        };
        let (renamed, others): (Vec<_>, Vec<_>) = all
            .iter()
            .partition(|it| subject.is(&it.meaning) || is_named_argument(it));
        let declaration = self.declaration_among(&renamed, chosen)?;
        collisions::check(
            self,
            &subject,
            declaration,
            &renamed,
            &parsed,
            &mut resolver,
        )?;

        let (generated, renamed): (Vec<_>, Vec<_>) = renamed
            .into_iter()
            .partition(|it| it.file.text.is_generated);
        let doubtful = doubtful(declaration, &others, &project);
        let left = doubtful.into_iter().chain(
            generated
                .into_iter()
                .map(|it| (it, "the file is generated")),
        );
        let unresolved = BTreeSet::from_iter(left.map(|(it, why)| {
            let (
                Parsed {
                    text, line_starts, ..
                },
                line,
            ) = (it.file, it.line());
            let code = text.text[line_starts[line as usize - 1]..]
                .lines()
                .next()
                .unwrap_or_default();
            Unresolved {
                path: text.path.clone(),
                line,
                code: code.trim().into(),
                why,
            }
        }));
        if declaration.meaning.value.is_none() {
            let may_name_it =
                |path: &str| language_of(&self.path).is_some_and(|it| it.may_be_named_in(path));
            for (path, _) in words
                .iter()
                .filter(|(path, it)| may_name_it(path) && it.has(&self.old))
            {
                gaps.add(
                    path.clone(),
                    Gap::Other(format!("has the word `{}`, and is not parsed", self.old)),
                );
            }
        } else {
            gaps.retain(|path, _| *path == *self.path);
        }
        let declared = declaration
            .declares
            .as_ref()
            .and_then(|it| project.declaration(it));
        let unlisted = if declaration.meaning.value.is_some() {
            "local name"
        } else {
            "alias"
        };
        let (noun, place) = (
            declared.map_or(unlisted, |it| it.kind.noun()),
            (declaration.file.text.path.clone(), declaration.line()),
        );
        let texts = Vec::from_iter(parsed.iter().map(|file| self.rewrite(file, &renamed)));
        let (mentions, unresolved) = (renamed.len(), unresolved.into_iter().collect());
        let files = parsed
            .into_iter()
            .zip(texts)
            .filter_map(|(file, text)| Some((file.text, text?)))
            .collect();
        Ok(Renamed {
            noun,
            place,
            files,
            mentions,
            unresolved,
            gaps,
        })
    }

    fn occurrences<'a>(
        &self,
        parsed: &'a Parsed,
        resolver: &mut Resolver<'_>,
    ) -> Vec<Occurrence<'a>> {
        let names = &parsed.names;
        let Some(mut file) = resolver.file(&parsed.text.path, names) else {
            return Vec::new();
        };
        let spelled = names
            .numbered()
            .filter(|(_, it)| it.role != Role::Module && names.word(it) == self.old);
        let occurrence = |(id, &mention): (Id, &Mention)| {
            let mut meaning = Meaning::clone(&file.meaning(id));
            let declares = file.declared.get(&mention.start).map(|at| file.symbol(*at));
            if let Some(symbol) = declares.as_ref().filter(|_| mention.form != Form::ShortKey) {
                meaning
                    .targets
                    .extend(file.resolver.namesakes(symbol, &self.old));
                meaning
                    .targets
                    .extend(file.resolver.overridden(symbol, &self.old));
            }
            let function = match (mention.role, meaning.value) {
                (Role::Keyword(callee), _) => callee,
                (_, Some(Value::Keyword(function))) => Some(function),
                _ => None,
            };
            let function =
                function.map(|it| (file.meaning(it), names.word(&names.mentions[it as usize])));
            let declares = declares.filter(|_| mention.form != Form::ShortKey);
            Occurrence {
                file: parsed,
                id,
                mention,
                meaning,
                declares,
                function,
            }
        };
        spelled.map(occurrence).collect()
    }

    fn rewrite(&self, file: &Parsed, renamed: &[&Occurrence<'_>]) -> Option<String> {
        let Self { old, new, .. } = self;
        let mut mentions = Vec::from_iter(
            renamed
                .iter()
                .filter(|it| std::ptr::eq(it.file, file))
                .map(|it| it.mention),
        );
        mentions.sort_by_key(|it| it.start);
        mentions.dedup_by_key(|it| it.start);
        let (text, mut changed, mut done) = (&file.text.text, String::new(), 0);
        for Mention { start, form, .. } in &mentions {
            changed += &text[done..*start as usize];
            done = *start as usize + old.len();
            match form {
                Form::ShortValue | Form::ShortKey => {
                    let modifiers = file
                        .names
                        .modified
                        .iter()
                        .find(|it| it.end == *start)
                        .map_or(0, |it| it.len());
                    let (key, value) = if *form == Form::ShortKey {
                        (new, old)
                    } else {
                        (old, new)
                    };
                    changed.insert_str(changed.len() - modifiers, &format!("{key}: "));
                    changed += value;
                }
                _ => changed += new,
            }
        }
        (!mentions.is_empty()).then(|| changed + &text[done..])
    }
}

pub(super) fn is_member(symbol: &Symbol, project: &Project) -> bool {
    let Some(outline) = project.outlines.get(&symbol.path) else {
        return false;
    };
    outline.declarations[symbol.at].owner.is_some()
        || outline
            .lineage(symbol.at)
            .skip(1)
            .any(|it| it.kind != Kind::Module)
}
