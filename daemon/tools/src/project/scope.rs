//! Which packages and files a call is about.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use wstack_api::{Context, Effect, Error, Plan, ProjectPath, Result};
use wstack_toolchain::{Language, Package};

use crate::input::{self, List};
use crate::walk::{self, NameFilter};

const MAX_PACKAGES: usize = 50;
const MAX_NAMED_FILES: usize = 1000;
/// Code in these folders is not the project's to check.
const FOREIGN_FOLDERS: [&str; 7] = [
    "target",
    "vendor",
    "third_party",
    "testdata",
    "fixtures",
    "venv",
    "dist",
];

pub struct Target {
    pub package: Package,
    /// Files and directories in it; none for all of it.
    pub paths: Vec<PathBuf>,
}

/// A call's `cwd` and `files`. Its methods block.
pub struct Scope<'a> {
    pub directory: ProjectPath,
    /// They exist, inside the project. Globs are expanded.
    pub named: Vec<ProjectPath>,
    /// Files that only a glob named, which are passed over if no program takes them.
    matched: BTreeSet<PathBuf>,
    cx: &'a Context,
}

impl<'a> Scope<'a> {
    pub fn new(cwd: Option<&str>, files: Option<List>, cx: &'a Context) -> Result<Self> {
        let mut scope = Self {
            directory: input::directory(cwd, cx)?,
            named: Vec::new(),
            matched: BTreeSet::new(),
            cx,
        };
        let mut entries = List::entries(files);
        let exclusions = NameFilter::take_exclusions(&mut entries)?;
        entries
            .iter()
            .try_for_each(|entry| scope.add("files", entry))?;
        exclusions
            .iter()
            .try_for_each(|exclusions| scope.narrow(exclusions))?;
        Ok(scope)
    }

    /// A program would take all of a directory, so its files are named instead.
    fn narrow(&mut self, exclusions: &NameFilter) -> Result<()> {
        let mut kept = BTreeSet::new();
        for path in std::mem::take(&mut self.named) {
            let files = own_files(&path, self.cx)?;
            self.matched.extend(
                files
                    .iter()
                    .filter(|file| *file != path.absolute())
                    .cloned(),
            );
            kept.extend(
                files
                    .into_iter()
                    .filter(|file| exclusions.admits(file, self.directory.absolute(), self.cx)),
            );
        }
        self.named = kept
            .iter()
            .filter(|file| self.cx.may_read(file))
            .map(|file| self.cx.resolve(file))
            .collect();
        match self.named.len() {
            0 => {
                Err(Error::not_found("the globs with `!` leave no file")
                    .hint("try them with `glob`"))
            }
            1..=MAX_NAMED_FILES => Ok(()),
            _ => Err(Error::limit(format!(
                "the globs with `!` leave more than {MAX_NAMED_FILES} files"
            ))
            .hint("name directories instead")),
        }
    }

    pub fn add(&mut self, field: &str, entry: &str) -> Result<()> {
        let path = self.cx.resolve(
            self.directory
                .absolute()
                .join(input::operand(field, entry)?),
        );
        if !path.is_in_project() {
            return Err(
                Error::denied(format!("`{path}` is outside the project")).hint("name a path in it")
            );
        }
        if path.absolute().exists() {
            self.named.push(path);
            return Ok(());
        }
        if !entry.contains(['*', '?', '[', '{']) {
            return Err(Error::not_found(format!("`{path}` does not exist"))
                .hint("look for it with `glob`"));
        }
        let filter = NameFilter::new(entry)?;
        let found =
            walk::files(&self.directory, Some(&filter), self.cx)?.filter(|it| self.cx.may_read(it));
        let found: Vec<_> = found.take(MAX_NAMED_FILES + 1).collect();
        match found.len() {
            0 => {
                return Err(Error::not_found(format!("no file matches `{entry}`"))
                    .hint("try it with `glob`"));
            }
            1..=MAX_NAMED_FILES => {}
            _ => {
                return Err(Error::limit(format!(
                    "`{entry}` matches more than {MAX_NAMED_FILES} files"
                ))
                .hint("name their directory instead"));
            }
        }
        self.named
            .extend(found.iter().map(|file| self.cx.resolve(file)));
        self.matched.extend(found);
        Ok(())
    }

    /// A plan that reads what was named and, with `changes`, may rewrite it.
    pub fn plan(&self, changes: bool) -> Plan<'static> {
        let reads = self.named.iter().cloned().map(Effect::Read);
        let files = self
            .named
            .iter()
            .filter(|it| changes && it.absolute().is_file());
        reads
            .chain(files.cloned().map(Effect::Modify))
            .fold(Plan::new(), Plan::and)
    }

    /// The named paths by package, or else every package. `only` is the language of a program that
    /// was named.
    pub fn targets(
        &self,
        only: Option<Language>,
        language_of: fn(&Path) -> Option<Language>,
    ) -> Result<Vec<Target>> {
        let (root, mut chosen) = (
            &self.cx.workspace().root,
            BTreeMap::<Package, Vec<PathBuf>>::new(),
        );
        let is_wanted = |language: Language| only.is_none_or(|only| only == language);
        for path in &self.named {
            let (absolute, mut packages) = (path.absolute(), Vec::new());
            if absolute.is_dir() {
                let present: BTreeSet<_> = own_files(path, self.cx)?
                    .iter()
                    .filter_map(|it| language_of(it))
                    .collect();
                packages = self.packages_at(path, false)?;
                packages.retain(|it| present.contains(&it.language));
            } else {
                packages
                    .extend(language_of(absolute).map(|it| Package::around(absolute, it, root)));
            }
            packages.retain(|it| is_wanted(it.language));
            if packages.is_empty() && !self.matched.contains(absolute) {
                return Err(no_code(&format!("`{path}`"), only));
            }
            packages
                .into_iter()
                .for_each(|it| chosen.entry(it).or_default().push(absolute.into()));
        }
        if self.named.is_empty() {
            let packages = self.packages_at(&self.directory, false)?.into_iter();
            chosen.extend(
                packages
                    .filter(|it| is_wanted(it.language))
                    .map(|it| (it, Vec::new())),
            );
        }
        if chosen.is_empty() {
            let place = if self.named.is_empty() {
                format!("`{}`", self.directory)
            } else {
                "`files`".into()
            };
            return Err(no_code(&place, only));
        }
        let target = |(package, mut paths): (Package, Vec<PathBuf>)| {
            paths.sort();
            paths.dedup_by(|inner, outer| inner.starts_with(outer));
            paths.retain(|it| !package.directory.starts_with(it));
            Target { package, paths }
        };
        Ok(chosen.into_iter().map(target).collect())
    }

    /// For each language the package around `directory`, or else the outermost ones below it. With
    /// `nested`, also those within others. Where there is no manifest at all, loose scripts count
    /// as a package.
    pub fn packages_at(&self, directory: &ProjectPath, nested: bool) -> Result<Vec<Package>> {
        let (root, files) = (&self.cx.workspace().root, own_files(directory, self.cx)?);
        let mut packages = Vec::new();
        for language in Language::ALL {
            let is_manifest = |file: &&PathBuf| {
                language
                    .manifests()
                    .iter()
                    .copied()
                    .chain(language.lesser_manifest())
                    .any(|name| file.ends_with(name))
            };
            let places = files
                .iter()
                .filter(is_manifest)
                .map(PathBuf::as_path)
                .chain([directory.absolute()]);
            let found: BTreeSet<_> = places
                .filter_map(|it| Package::find(it, language, root))
                .collect();
            // Go's programs never enter a nested module, and Cargo's do only from a workspace.
            let covers = |outer: &Package, inner: &Package| {
                outer != inner
                    && inner.directory.starts_with(&outer.directory)
                    && match language {
                        Language::Go => false,
                        Language::Rust => {
                            outer.is_cargo_workspace() && !(nested && inner.is_cargo_workspace())
                        }
                        Language::JavaScript | Language::Python => !nested,
                    }
            };
            packages.extend(
                found
                    .iter()
                    .filter(|it| !found.iter().any(|outer| covers(outer, it)))
                    .cloned(),
            );
        }
        if packages.is_empty() {
            let is_present =
                |it: &Language| files.iter().any(|file| Language::of(file) == Some(*it));
            let loose = [Language::JavaScript, Language::Python]
                .into_iter()
                .filter(is_present);
            packages.extend(loose.map(|it| Package::at(directory.absolute(), it, root)));
        }
        if packages.len() > MAX_PACKAGES {
            return Err(Error::limit(format!(
                "`{directory}` holds {} packages; the limit is {MAX_PACKAGES}",
                packages.len()
            ))
            .hint("name some of them with `cwd`"));
        }
        Ok(packages)
    }

    /// Every package as a whole.
    pub fn whole_packages(&self) -> Result<Vec<Target>> {
        self.targets(None, Language::of)
    }
}

/// The files under a path, less those that are ignored, hidden or someone else's.
pub fn own_files(under: &ProjectPath, cx: &Context) -> Result<Vec<PathBuf>> {
    let is_foreign = |name: &std::ffi::OsStr| {
        name.as_encoded_bytes().starts_with(b".") || FOREIGN_FOLDERS.iter().any(|it| name == *it)
    };
    let is_own = |file: &PathBuf| {
        let folders = file
            .strip_prefix(under.absolute())
            .ok()
            .and_then(Path::parent);
        !folders.into_iter().flatten().any(is_foreign)
    };
    Ok(walk::files(under, None, cx)?.filter(is_own).collect())
}

pub fn no_code(place: &str, only: Option<Language>) -> Error {
    let languages = only.map_or("JavaScript, TypeScript, Python, Rust or Go", Language::name);
    Error::not_found(format!("found no {languages} code in {place}"))
        .hint("name a source file, or a directory with a package.json, pyproject.toml, Cargo.toml or go.mod")
}
