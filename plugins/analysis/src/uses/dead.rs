//! The declarations that nothing uses. Whatever may be a use counts as one.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use wstack_api::{CancellationToken, Context, Error, Result};

use super::names::*;
use super::resolver::{Doubt, File, Resolver};
use crate::modules::{Module, Project, Symbol, Target, folder_of, joined};
use crate::outline::{Kind, Outline, Visibility};
use crate::{Facet, Files, Gap, Gaps, Index, LANGUAGES, Language, Source, Text, language_of};

/// The words of a file that may name code and is not parsed, such as a template.
pub struct Words(HashSet<Box<str>>);

impl Facet for Words {
    type Input = Text;

    fn of(file: &Text) -> Self {
        Self(words_in(&file.text).map(Box::from).collect())
    }

    fn wants(path: &str) -> bool {
        LANGUAGES.iter().any(|it| it.may_be_named_in(path))
    }
}

impl Words {
    pub fn has(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_' && it != '$')
        .filter(|it| !it.is_empty())
}

/// All that says where a project's names are used.
#[derive(Clone)]
pub struct Usage {
    pub project: Project,
    pub names: Files<Arc<Names>>,
    pub words: Files<Arc<Words>>,
}

pub struct Unused {
    pub path: Arc<str>,
    pub line: u32,
    pub kind: Kind,
    /// Such as `Store.flush`.
    pub title: String,
    pub is_exported: bool,
}

impl Usage {
    pub async fn load(index: &Arc<Index>, cx: &Context) -> Result<Self> {
        let project = Project::load(index, cx).await?;
        Ok(Self {
            project,
            names: index.files(cx, |_| true).await?,
            words: index.files(cx, |_| true).await?,
        })
    }

    /// The files whose uses are not all known.
    pub fn gaps(&self) -> Gaps {
        let mut gaps = self.words.gaps.clone();
        gaps.retain(|_, gap| *gap != Gap::Generated);
        gaps.extend(self.names.gaps.clone());
        gaps
    }

    /// Takes a file to be like this, or to be missing.
    pub fn set(&mut self, path: &str, source: Option<&Source>) {
        self.project
            .outlines
            .set(path, source.map(|it| Outline::of(it).into()));
        self.names.set(path, source.map(|it| Names::of(it).into()));
    }

    /// In the files that `is_reported` takes. Uses are sought in all.
    pub fn unused(
        &self,
        is_reported: impl Fn(&str) -> bool,
        stop: &CancellationToken,
    ) -> Result<Vec<Unused>> {
        let (mut resolver, mut all) = (Resolver::new(&self.project), Vec::new());
        for language in LANGUAGES {
            let is_its =
                |path: &str| language_of(path).is_some_and(|it| it.name() == language.name());
            let files = Vec::from_iter(self.names.iter().filter(|(path, _)| is_its(path)));
            if !files.iter().any(|(path, _)| is_reported(path)) {
                continue;
            }
            let mut seen = Seen {
                open: language.surface(&self.project),
                ..Seen::default()
            };
            for (_, words) in self
                .words
                .iter()
                .filter(|(path, _)| language.may_be_named_in(path))
            {
                seen.anything.extend(words.0.iter().map(|it| &**it));
                seen.in_paths.extend(words.0.iter().map(|it| &**it));
            }
            for &(path, names) in &files {
                if stop.is_cancelled() {
                    return Err(Error::cancelled("interrupted"));
                }
                resolver
                    .file(path, names)
                    .into_iter()
                    .for_each(|mut file| seen.read(&mut file, names));
            }
            files
                .iter()
                .for_each(|(path, _)| seen.add_doubtful_exports(path, &mut resolver));
            seen.add_open_modules(&mut resolver);
            for (path, names) in files.into_iter().filter(|(path, _)| is_reported(path)) {
                all.extend(seen.unused_in(path, names, language, &self.project));
            }
        }
        all.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
        Ok(all)
    }
}

/// The uses in one language.
#[derive(Default)]
struct Seen<'a> {
    symbols: HashSet<Symbol>,
    /// Anything public in these may be used.
    open: Vec<Module>,
    /// Names that could not be resolved, by what they may be.
    anything: HashSet<&'a str>,
    exports: HashSet<&'a str>,
    members: HashSet<&'a str>,
    /// The words in the paths of imports that could not be resolved.
    in_paths: HashSet<&'a str>,
}

impl<'a> Seen<'a> {
    fn read(&mut self, file: &mut File<'_, '_>, names: &'a Names) {
        let (project, is_dynamic) = (file.resolver.project, file.language.are_modules_values());
        let bases = names.mentions.iter().filter_map(|it| it.role.base());
        let followed: HashSet<_> = bases
            .chain(names.bindings.iter().filter_map(|it| it.value.imported()))
            .collect();
        let own_code = own_code(file.outline);
        for (id, mention) in names.numbered().filter(|(_, it)| it.form != Form::Passed) {
            let (word, declared) = (names.word(mention), file.declared.get(&mention.start));
            match mention.role {
                Role::Declares(_) => continue,
                Role::Key => {
                    let holder = declared.and_then(|at| file.outline.lineage(*at).nth(1));
                    if declared.is_none() || holder.is_some_and(|it| it.kind == Kind::Interface) {
                        self.members.insert(word);
                    }
                    continue;
                }
                Role::Name | Role::Module => {}
                _ => _ = self.members.insert(word),
            }
            let meaning = file.meaning(id);
            match (meaning.doubt, mention.role) {
                (Some(_), Role::Module) => self.in_paths.extend(words_in(word)),
                (Some(Doubt::Lost), _) => _ = self.anything.insert(word),
                (Some(Doubt::Untyped), Role::Member(_)) if is_dynamic => {
                    _ = self.exports.insert(word)
                }
                _ => {}
            }
            // A module that exports one value has that value's members.
            let holder = mention
                .role
                .base()
                .filter(|_| meaning.doubt.is_some())
                .map(|it| file.meaning(it));
            for target in holder.iter().flat_map(|it| &it.targets) {
                match target {
                    Target::Module(module) if word == "default" => self.open.push(module.clone()),
                    Target::Module(module) => self.add(file.resolver.member(module, "default")),
                    _ => {}
                }
            }
            for target in &meaning.targets {
                match target {
                    Target::Module(module) if is_dynamic && !followed.contains(&id) => {
                        self.open.push(module.clone())
                    }
                    Target::Symbol(symbol) => {
                        let name = project.declaration(symbol).map_or("", |it| &it.name);
                        let mut own = own_code.get(name).into_iter().flatten();
                        let is_own = own.any(|(bytes, at)| {
                            bytes.contains(&(mention.start as usize))
                                && at.is_none_or(|at| file.symbol(at) == *symbol)
                        });
                        self.symbols.extend((!is_own).then(|| symbol.clone()));
                    }
                    _ => {}
                }
            }
        }
        for start in &names.computed_imports {
            let folder = joined(folder_of(file.path), folder_of(start));
            self.open.extend(
                folder
                    .iter()
                    .flat_map(|it| project.under(it))
                    .map(Module::file),
            );
        }
    }

    fn add(&mut self, targets: Vec<Target>) {
        for target in targets {
            match target {
                Target::Symbol(symbol) => _ = self.symbols.insert(symbol),
                Target::Module(module) => self.open.push(module),
                Target::Outside => {}
            }
        }
    }

    /// What a file exports under a name that an unresolved mention has.
    fn add_doubtful_exports(&mut self, path: &Arc<str>, resolver: &mut Resolver<'_>) {
        let Some(outline) = resolver.project.outlines.get(path) else {
            return;
        };
        let stem = path
            .rsplit('/')
            .filter_map(|it| it.split('.').next())
            .find(|it| *it != "index");
        let is_file_named =
            stem.is_some_and(|it| words_in(it).all(|word| self.in_paths.contains(word)));
        let declared = outline.within(None).map(|(_, it)| &*it.name);
        let passed_on = outline
            .imports
            .iter()
            .filter(|it| !it.is_bound)
            .filter_map(|it| it.alias.as_deref());
        for name in declared.chain(passed_on) {
            let is_mentioned = self.anything.contains(name) || self.exports.contains(name);
            if if name == "default" {
                is_file_named
            } else {
                is_mentioned
            } {
                let mut found = resolver.member(&Module::file(path), name);
                found.retain(|it| matches!(it, Target::Symbol(_)));
                self.add(found);
            }
        }
    }

    fn add_open_modules(&mut self, resolver: &mut Resolver<'_>) {
        let mut done = HashSet::new();
        while let Some(module) = self.open.pop() {
            if done.insert(module.clone()) {
                for name in resolver.project.names(&module, Visibility::Public) {
                    self.add(resolver.member(&module, &name));
                }
            }
        }
    }

    fn unused_in(
        &self,
        path: &Arc<str>,
        names: &Names,
        language: &dyn Language,
        project: &Project,
    ) -> Vec<Unused> {
        let is_written = |it: &&Arc<Outline>| !it.is_generated && !language.is_test_file(path);
        let Some(outline) = project.outlines.get(path).filter(is_written) else {
            return Vec::new();
        };
        let is_used = |at: usize| {
            let (it, mut around) = (&outline.declarations[at], outline.lineage(at).skip(1));
            let is_checked = match it.kind {
                Kind::Method => {
                    !self.members.contains(&*it.name) && around.all(|it| it.kind != Kind::Interface)
                }
                Kind::Field | Kind::Variant | Kind::Module | Kind::Impl => false,
                _ => around.all(|it| it.kind == Kind::Module),
            };
            !is_checked
                || self.symbols.contains(&Symbol {
                    path: path.clone(),
                    at,
                })
                || it.name != "default" && self.anything.contains(&*it.name)
                || names.needed.contains(&(it.name_bytes.start as u32))
                || names
                    .computed_names
                    .iter()
                    .any(|start| it.name.starts_with(start))
                || outline.is_in_test(at)
                || language.is_used_unnamed(at, outline, path, project)
        };
        // Overloads, and a variable that is assigned again, are one thing.
        let mut groups = HashMap::<_, (usize, bool)>::new();
        for (at, it) in outline.declarations.iter().enumerate() {
            if !matches!(it.kind, Kind::Impl | Kind::Module) {
                groups
                    .entry((it.parent, &it.owner, &it.name))
                    .or_insert((at, false))
                    .1 |= is_used(at);
            }
        }
        let mut unused = Vec::from_iter(groups.into_values().filter(|(_, is_used)| !is_used));
        unused.sort_unstable();
        let describe = |(at, _): (usize, bool)| {
            let it = &outline.declarations[at];
            let is_exported = it.visibility == Visibility::Public && it.kind != Kind::Method;
            Unused {
                path: path.clone(),
                line: it.line,
                kind: it.kind,
                title: outline.title(at),
                is_exported,
            }
        };
        unused.into_iter().map(describe).collect()
    }
}

/// Some bytes, and the declaration that they are the body of, unless they are methods of a type.
type Body = (Range<usize>, Option<usize>);

/// By name, the code in which a mention of that name keeps nothing alive.
fn own_code(outline: &Outline) -> HashMap<&str, Vec<Body>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    for (at, it) in outline.declarations.iter().enumerate() {
        // One statement may declare several things.
        let next = outline.declarations[at + 1..]
            .iter()
            .take_while(|next| next.bytes.start < it.bytes.end);
        let end = next
            .filter(|next| next.parent == it.parent)
            .map(|it| it.name_bytes.start)
            .next();
        let body = it.name_bytes.start..end.unwrap_or(it.bytes.end);
        all.entry(&*it.name)
            .or_default()
            .push((body, (it.kind != Kind::Impl).then_some(at)));
        if let Some(owner) = it.owner.as_deref() {
            all.entry(owner).or_default().push((it.bytes.clone(), None));
        }
    }
    all
}
