//! Compares a project's reads of flags with its declarations.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{Certainty, Channel, Declares, Facts, Key, Read, Reference, folded};
use crate::{Files, language_of};

#[derive(Default)]
pub struct Inventory {
    /// By name.
    pub flags: Vec<Flag>,
    pub computed: Vec<Computed>,
}

/// A read whose key is known only at run time.
pub struct Computed {
    pub at: Spot,
    pub expression: String,
    /// Only a flag with the same one can be meant.
    pub manifest: Option<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Spot {
    pub path: Arc<str>,
    pub line: u32,
}

pub struct Flag {
    pub name: String,
    /// `None` if it is not read.
    pub channel: Option<Channel>,
    pub reads: Vec<Spot>,
    pub standing: Standing,
    /// The manifest that declares it or should.
    pub manifest: Option<Arc<str>>,
}

#[derive(PartialEq)]
pub enum Standing {
    Declared(Spot),
    Unused(Spot),
    Undeclared,
    /// The project has no list that it would have to be in.
    Unchecked,
    /// It may not be a feature flag at all.
    Doubtful,
}

/// A flag's manifest, whether it is for the build, and its name.
type Identity = (Option<Arc<str>>, bool, String);

impl Inventory {
    pub fn of(files: &Files<Arc<Facts>>) -> Self {
        let mut ledger = Ledger::new(files);
        for (path, facts) in files.iter() {
            let reads = facts
                .reads
                .iter()
                .filter(|it| it.certainty != Certainty::Declaration);
            reads.for_each(|read| ledger.enter(path, read));
        }
        let is_worth_listing = |(identity, flag): &(Identity, Flag)| {
            !flag.reads.is_empty() || !ledger.acting_alone.contains(identity)
        };
        let mut flags: Vec<_> = ledger
            .flags
            .into_iter()
            .filter(is_worth_listing)
            .map(|it| it.1)
            .collect();
        flags.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            flags,
            computed: ledger.computed,
        }
    }
}

struct Ledger<'a> {
    files: &'a Files<Arc<Facts>>,
    /// By name, with their files and values.
    constants: HashMap<&'a str, Vec<(&'a str, &'a str)>>,
    flags: BTreeMap<Identity, Flag>,
    /// The declared names by their folded forms.
    spellings: HashMap<Identity, &'a str>,
    acting_alone: HashSet<Identity>,
    has_catalogue: bool,
    has_table: bool,
    has_partial_list: bool,
    computed: Vec<Computed>,
}

impl<'a> Ledger<'a> {
    fn new(files: &'a Files<Arc<Facts>>) -> Self {
        let has = |what| files.iter().any(|(_, it)| it.declares == what);
        let mut ledger = Self {
            files,
            constants: HashMap::new(),
            flags: BTreeMap::new(),
            spellings: HashMap::new(),
            acting_alone: HashSet::new(),
            has_catalogue: has(Declares::Catalogue),
            has_table: has(Declares::Table),
            has_partial_list: has(Declares::Partly),
            computed: Vec::new(),
        };
        for (path, facts) in files.iter() {
            for (name, value) in &facts.constants {
                ledger
                    .constants
                    .entry(name)
                    .or_default()
                    .push((path, value));
            }
            let manifest = (facts.declares == Declares::Package).then(|| path.clone());
            facts.declared.iter().for_each(|it| {
                ledger.declare(manifest.clone(), path, &it.name, it.line, it.acts_alone)
            });
        }
        for (path, facts) in files.iter() {
            for read in facts
                .reads
                .iter()
                .filter(|it| it.certainty == Certainty::Declaration)
            {
                if let (Key::Literal(name), manifest @ Some(_)) =
                    (&read.key, ledger.manifest_of(path))
                {
                    ledger.declare(manifest, path, name, read.line, true);
                }
            }
        }
        ledger
    }

    fn declare(
        &mut self,
        manifest: Option<Arc<str>>,
        path: &Arc<str>,
        name: &'a str,
        line: u32,
        acts_alone: bool,
    ) {
        let identity = |name| (manifest.clone(), manifest.is_some(), name);
        self.spellings.entry(identity(folded(name))).or_insert(name);
        self.acting_alone
            .extend(acts_alone.then(|| identity(name.into())));
        self.flags
            .entry(identity(name.into()))
            .or_insert_with(|| Flag {
                name: name.into(),
                channel: None,
                reads: Vec::new(),
                standing: Standing::Unused(Spot {
                    path: path.clone(),
                    line,
                }),
                manifest: manifest.clone(),
            });
    }

    fn enter(&mut self, path: &Arc<str>, read: &Read) {
        let (spot, is_build) = (
            Spot {
                path: path.clone(),
                line: read.line,
            },
            matches!(read.channel, Channel::Build(_)),
        );
        let manifest = if is_build {
            self.manifest_of(path)
        } else {
            None
        };
        let identity = |name: String| (manifest.clone(), is_build, name);
        let name = match &read.key {
            Key::Literal(name) => Ok(name.as_str()),
            Key::Member { name, constant } => {
                Ok((constant.as_ref().and_then(|it| self.resolve(it, path)))
                    .or_else(|| {
                        self.flags
                            .contains_key(&identity(name.clone()))
                            .then_some(name)
                    })
                    .or_else(|| self.spellings.get(&identity(folded(name))).copied())
                    .unwrap_or(name))
            }
            Key::Constant(reference) => self.resolve(reference, path).ok_or(&reference.path),
            Key::Computed(text) => Err(text),
        };
        let name = match name {
            Ok(name) => name.to_owned(),
            Err(text) => {
                return self
                    .computed
                    .extend((read.certainty == Certainty::Certain).then(|| Computed {
                        at: spot,
                        expression: text.clone(),
                        manifest: manifest.clone(),
                    }));
            }
        };
        let is_compared = match read.channel {
            Channel::Build(_) => manifest
                .as_ref()
                .and_then(|it| self.files.get(it))
                .is_some_and(|it| it.flaw.is_none()),
            _ if self.has_partial_list => false,
            Channel::Service(_) => self.has_catalogue,
            Channel::Code => self.has_catalogue || self.has_table,
        };
        let standing = match read.certainty {
            Certainty::IfDeclared if !self.flags.contains_key(&identity(name.clone())) => return,
            Certainty::Certain if is_compared => Standing::Undeclared,
            Certainty::Certain => Standing::Unchecked,
            _ => Standing::Doubtful,
        };
        let flag = self
            .flags
            .entry(identity(name.clone()))
            .or_insert_with(|| Flag {
                name,
                channel: None,
                reads: Vec::new(),
                standing: Standing::Doubtful,
                manifest: manifest.clone(),
            });
        match &flag.standing {
            Standing::Unused(declared) => flag.standing = Standing::Declared(declared.clone()),
            Standing::Declared(_) => {}
            _ if read.certainty == Certainty::IfDeclared => return,
            Standing::Doubtful => flag.standing = standing,
            Standing::Undeclared | Standing::Unchecked => {}
        }
        flag.channel = flag.channel.max(Some(read.channel));
        if flag.reads.last() != Some(&spot) {
            flag.reads.push(spot);
        }
    }

    /// The nearest one above the file.
    fn manifest_of(&self, path: &str) -> Option<Arc<str>> {
        let name = language_of(path)?.flag_manifest()?.file_name;
        let folders = path
            .rmatch_indices('/')
            .map(|(at, _)| &path[..=at])
            .chain([""]);
        let is_package = |it: &String| {
            self.files
                .get(it)
                .is_some_and(|it| it.declares == Declares::Package)
        };
        folders
            .map(|it| format!("{it}{name}"))
            .find(is_package)
            .map(Arc::from)
    }

    /// The one string that a constant of this name can stand for, seen from the file `from`.
    fn resolve(&self, reference: &Reference, from: &str) -> Option<&'a str> {
        let (path, language) = (reference.path.as_str(), |path| {
            language_of(path).map(|it| it.name())
        });
        let folder = |path: &str| path.rsplit_once('/').map_or("", |it| it.0).to_owned();
        let mut tails = [path]
            .into_iter()
            .chain(path.match_indices('.').map(|(at, _)| &path[at + 1..]));
        let named = tails.find_map(|it| self.constants.get(it))?;
        let named = named.iter().filter(|it| language(it.0) == language(from));
        let is_near = |file: &str| match &reference.module {
            Some(module) => file
                .split(['/', '.'])
                .any(|it| it == module || path.split('.').any(|name| name == it)),
            None => folder(file) == folder(from),
        };
        let only = |mut values: Vec<&'a str>| {
            values.dedup();
            values.pop().filter(|_| values.is_empty())
        };
        let near = only(
            named
                .clone()
                .filter(|it| is_near(it.0))
                .map(|it| it.1)
                .collect(),
        );
        // An import may lead through a module that only passes the name on.
        near.or_else(|| {
            only(
                named
                    .filter(|_| reference.module.is_some())
                    .map(|it| it.1)
                    .collect(),
            )
        })
    }
}
