//! Which packages a call brought in, from the lockfiles before and after it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use wstack_api::hooks::AfterTool;
use wstack_api::shell::{Command, options};
use wstack_api::{Context, Effects, Error, ProjectPath, Result, blocking, lock};
use wstack_toolchain::lockfile::{
    Ecosystem, FORMATS, Format, Lockfile, Metadata, Package, go_with_checksums,
};
use wstack_toolchain::{PythonEnvironment, manifest};

use super::installed::{go_module_cache, text_of};
use super::{not_checked, some_of, toolchain};
use crate::guards::dep_guard::installs;
use crate::outcome::Outcomes;

const FOLDER_OPTIONS: [&str; 7] = [
    "--prefix",
    "--dir",
    "--cwd",
    "--directory",
    "--project",
    "-C",
    "--manifest-path",
];

/// What `python -m venv` puts into every environment.
const SEEDS: [&str; 3] = ["pip", "setuptools", "wheel"];

/// The state of things since before the next command.
#[derive(Default)]
pub struct Watch(Mutex<Survey>);

#[derive(Default)]
struct Survey {
    folders: BTreeSet<PathBuf>,
    /// By the lockfile, or by the `site-packages` folder.
    records: BTreeMap<PathBuf, Record>,
}

/// It is parsed only if it changes.
struct Record {
    folder: PathBuf,
    /// `None` for a Python environment, whose text is the names of its distributions.
    format: Option<&'static Format>,
    text: String,
}

#[derive(Default)]
pub struct Changes {
    pub changes: Vec<Change>,
    unreadable: Vec<Error>,
    /// Packages that the command names, and that nothing here records.
    unrecorded: Vec<String>,
}

pub struct Change {
    /// The lockfile, or the `site-packages` folder.
    pub file: ProjectPath,
    /// Where the package manager works.
    pub folder: PathBuf,
    pub ecosystem: Ecosystem,
    pub before: Lockfile,
    pub after: Lockfile,
    /// The positions in `after` of the versions that are new.
    added: Vec<usize>,
}

impl Watch {
    /// An edit to a manifest counts too: an editor may bring the lockfile up to date before any
    /// command does.
    pub async fn before(&self, effects: &Effects, cx: &Context) -> Result<()> {
        let manifests = effects
            .written_paths()
            .filter(|it| manifest::ecosystem_of(file_name(it)).is_some());
        let mut places = Vec::from_iter(manifests.map(|it| it.absolute().to_owned()));
        if may_install(effects) {
            places.extend(
                effects
                    .commands()
                    .flat_map(places_of)
                    .chain([cx.workspace().cwd.clone()]),
            );
        }
        if !places.is_empty() {
            let (mut survey, cx) = (std::mem::take(&mut *lock(&self.0)), cx.clone());
            let extended = move || {
                survey.extend(folders_around(&places, &cx), &cx);
                Ok(survey)
            };
            *lock(&self.0) = blocking(extended).await?;
        }
        Ok(())
    }

    pub async fn after(&self, call: &AfterTool, cx: &Context) -> Result<Changes> {
        if !may_install(&call.effects) {
            if call
                .effects
                .commands()
                .any(|it| is_git(it) && !it.is_read_only())
            {
                self.forget();
            }
            return Ok(Changes::default());
        }
        let before = std::mem::take(&mut *lock(&self.0));
        let is_real = |it: &&Command| {
            !call.is_error && it.arguments().iter().all(|it| it.text != "--dry-run")
        };
        let named = call
            .effects
            .commands()
            .filter(is_real)
            .flat_map(installs::packages);
        let (named, own) = (
            Vec::from_iter(named.filter(|it| !it.only_runs && !it.foreign)),
            cx.clone(),
        );
        let (mut found, removed) = blocking(move || Ok(before.changes(&named, &own))).await?;
        // A lockfile that is written anew later does not make all its packages new.
        lock(&self.0).records = removed;
        for change in found
            .changes
            .iter_mut()
            .filter(|it| it.ecosystem == Ecosystem::Go)
        {
            change.after.link_go_modules(&go_module_cache(cx).await);
        }
        Ok(found)
    }

    /// What a person installs between turns is not the model's doing.
    pub fn forget(&self) {
        *lock(&self.0) = Survey::default();
    }
}

impl Changes {
    /// What a gate cannot look at.
    pub fn gaps(&self, outcomes: &Outcomes, cx: &Context) -> Vec<String> {
        if !self.changes.is_empty() {
            _ = outcomes.track(cx, "lockfile", Ok(()));
        }
        let errors = self
            .unreadable
            .iter()
            .filter_map(|it| outcomes.track::<()>(cx, "lockfile", Err(it.clone())).err());
        let unrecorded = (!self.unrecorded.is_empty()).then(|| {
            format!(
                "Not checked: {}, which no known lockfile or environment records.",
                some_of(&self.unrecorded)
            )
        });
        errors
            .map(|error| not_checked(&error))
            .chain(unrecorded)
            .collect()
    }
}

impl Change {
    pub fn added(&self) -> impl Iterator<Item = (usize, &Package)> {
        self.added.iter().map(|&at| (at, &self.after.packages[at]))
    }

    /// Such as `express 4.0.0 › qs 0.6.6`.
    pub fn route(&self, to: usize) -> String {
        Vec::from_iter(self.after.route(to).into_iter().map(titled)).join(" › ")
    }
}

pub fn titled(package: &Package) -> String {
    format!("{} {}", package.name, package.version)
        .trim_end()
        .into()
}

pub fn file_name(path: &ProjectPath) -> &str {
    path.relative().rsplit('/').next().unwrap_or_default()
}

impl Survey {
    fn extend(&mut self, folders: BTreeSet<PathBuf>, cx: &Context) {
        for folder in folders
            .into_iter()
            .filter(|it| self.folders.insert(it.clone()))
        {
            for format in &FORMATS {
                let file = folder.join(format.file);
                if file.is_file() && cx.may_read(&file) {
                    let text = match (format.ecosystem, text_of(&file).unwrap_or_default()) {
                        (Ecosystem::Go, text) => go_with_checksums(&text, || {
                            text_of(&folder.join("go.sum")).unwrap_or_default()
                        }),
                        (_, text) => text,
                    };
                    self.records.insert(
                        file,
                        Record {
                            folder: folder.clone(),
                            format: Some(format),
                            text,
                        },
                    );
                }
            }
            let tools = toolchain(Ecosystem::Python, &folder, Duration::ZERO, cx);
            if let Some(python) = PythonEnvironment::find(&tools)
                && let Some(installed) = python.site_packages()
            {
                let list = |it: &PathBuf| Record {
                    folder,
                    format: None,
                    text: Metadata::folders(it).join("\n"),
                };
                self.records.entry(installed).or_insert_with_key(list);
            }
        }
    }

    /// Also gives back the records of what is gone.
    fn changes(
        mut self,
        named: &[installs::Package],
        cx: &Context,
    ) -> (Changes, BTreeMap<PathBuf, Record>) {
        let (mut now, mut found) = (Self::default(), Changes::default());
        now.extend(self.folders.clone(), cx);
        for (file, record) in &now.records {
            if self
                .records
                .get(file)
                .is_none_or(|old| old.text != record.text)
            {
                match self.change(file, &now, cx) {
                    Ok(change) => found.changes.push(change),
                    Err(error) => found.unreadable.push(error),
                }
            }
        }
        for ecosystem in BTreeSet::from_iter(named.iter().map(|it| it.ecosystem)) {
            let known = now
                .packages(|it| it.ecosystem() == ecosystem, cx)
                .map(|it| ecosystem.normalise(&it.name));
            let known = BTreeSet::from_iter(known);
            let is_known = |name: &str| match ecosystem {
                // It takes a package within a module, and words such as `all`.
                Ecosystem::Go => !name.contains('/') || known.iter().any(|it| name.starts_with(it)),
                _ => known.contains(name),
            };
            let unknown = named
                .iter()
                .filter(|it| it.ecosystem == ecosystem && !is_known(&it.name));
            found.unrecorded.extend(
                unknown
                    .filter(|_| found.unreadable.is_empty())
                    .map(|it| it.name.clone()),
            );
        }
        self.records
            .retain(|file, _| !now.records.contains_key(file));
        (found, self.records)
    }

    fn change(&self, file: &Path, now: &Self, cx: &Context) -> Result<Change> {
        let (record, old) = (&now.records[file], self.records.get(file));
        let (ecosystem, after) = (record.ecosystem(), record.read(file, cx)?);
        let before = old.map(|it| it.read(file, cx)).transpose().map_err(|_| {
            Error::invalid(format!(
                "`{}` could not be read before this call, so what is new is not known",
                cx.resolve(file)
            ))
            .hint("look over its diff, and call `audit`")
        })?;
        let mut known = Vec::from_iter(before.iter().flat_map(|it| it.packages.clone()));
        if old.is_none() {
            // The project may have moved from another package manager.
            known.extend(self.packages(
                |it| it.folder == record.folder && it.ecosystem() == ecosystem,
                cx,
            ));
        }
        if record.format.is_none() {
            known.extend(now.packages(|it| it.format.is_some() && it.ecosystem() == ecosystem, cx));
        }
        let identity = |it: &Package| (ecosystem.normalise(&it.name), it.version.clone());
        let mut known = BTreeSet::from_iter(known.iter().map(identity));
        let is_seed =
            |it: &Package| old.is_none() && record.format.is_none() && SEEDS.contains(&&*it.name);
        let added = after
            .dependencies()
            .filter(|(_, it)| !is_seed(it) && known.insert(identity(it)));
        let (added, before) = (
            added.map(|(at, _)| at).collect(),
            before.unwrap_or_default(),
        );
        Ok(Change {
            file: cx.resolve(file),
            folder: record.folder.clone(),
            ecosystem,
            before,
            after,
            added,
        })
    }

    fn packages(
        &self,
        is_wanted: impl Fn(&Record) -> bool,
        cx: &Context,
    ) -> impl Iterator<Item = Package> {
        let wanted = self
            .records
            .iter()
            .filter(move |(_, record)| is_wanted(record));
        wanted.flat_map(move |(file, record)| record.read(file, cx).unwrap_or_default().packages)
    }
}

impl Record {
    fn ecosystem(&self) -> Ecosystem {
        self.format.map_or(Ecosystem::Python, |it| it.ecosystem)
    }

    fn read(&self, file: &Path, cx: &Context) -> Result<Lockfile> {
        match self.format {
            None => Ok(Lockfile::of_environment(file, self.text.lines())),
            Some(_) if self.text.trim().is_empty() => Ok(Lockfile::default()),
            Some(format) => (format.read)(&self.text).map_err(|reason| {
                Error::invalid(format!("`{}` cannot be read: {reason}", cx.resolve(file)))
                    .hint("restore it, or have the package manager write it again")
            }),
        }
    }
}

fn may_install(effects: &Effects) -> bool {
    let mut commands = effects
        .scripts()
        .filter(|it| !it.is_read_only())
        .flat_map(|it| &it.commands);
    commands.any(|it| !it.is_read_only() && !is_git(it))
}

/// What git does to a lockfile installs nothing, and is no choice of the model's.
fn is_git(command: &Command) -> bool {
    command.program() == Some("git")
}

fn places_of(command: &Command) -> impl Iterator<Item = PathBuf> {
    let named = options::value_of(command.arguments(), &FOLDER_OPTIONS);
    named
        .and_then(|it| it.path_from(command.directory.as_deref()))
        .into_iter()
        .chain(command.directory.clone())
}

/// From each place up to the root, and the root's own folders, which a script may enter unseen.
pub fn folders_around(places: &[PathBuf], cx: &Context) -> BTreeSet<PathBuf> {
    let root = &cx.workspace().root;
    let is_source = |it: &fs::DirEntry| {
        let name = it.file_name();
        it.file_type().is_ok_and(|it| it.is_dir())
            && !name.to_string_lossy().starts_with('.')
            && name != "node_modules"
    };
    let mut folders: BTreeSet<_> = root
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(is_source)
        .map(|it| it.path())
        .collect();
    for place in places.iter().map(|it| cx.resolve(it)) {
        folders.extend(
            place
                .absolute()
                .ancestors()
                .filter(|it| it.starts_with(root))
                .map(Path::to_owned),
        );
    }
    folders
}
