//! Finds a dependency's own changelog.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::Version;
use wstack_api::{Context, Error, ProjectPath, Result, blocking, follow_links};
use wstack_toolchain::lockfile::{Ecosystem, Metadata, escaped_go_path};
use wstack_toolchain::{Inventory, Package, PythonEnvironment};

use crate::code::scope::Scope;
use crate::dependencies::installed::{
    cargo_sources, children, go_module_cache, name_of, node_manifest, text_of, text_of_judged,
};
use crate::dependencies::watch::folders_around;
use crate::dependencies::{language, toolchain, version};

const NAMES: [&str; 7] = [
    "changelog",
    "changes",
    "history",
    "news",
    "releases",
    "release-notes",
    "release_notes",
];
const ENDINGS: [&str; 5] = ["md", "markdown", "rst", "txt", ""];

pub struct Source {
    pub file: ProjectPath,
    pub text: String,
    /// `None` where the package is not installed, and the project keeps its changelog.
    pub ecosystem: Option<Ecosystem>,
    pub installed: Option<Version>,
    /// What code imports it by.
    pub modules: Vec<String>,
}

struct Installed {
    ecosystem: Ecosystem,
    version: Option<Version>,
    folders: Vec<PathBuf>,
    modules: Vec<String>,
}

pub async fn find(
    name: &str,
    to: &Version,
    paths: &[String],
    scope: &Scope,
    cx: &Context,
) -> Result<Source> {
    if name.split('/').any(|it| ["", ".", ".."].contains(&it)) || name.contains(['\\', ':']) {
        return Err(Error::invalid(format!("`{name}` is not a package's name")));
    }
    let mut copies = installed(name, scope, cx).await?;
    // The oldest that has all the notes, or else the newest.
    copies.sort_by(|a, b| a.version.cmp(&b.version));
    let is_enough = |it: &Installed| it.version.as_ref() >= Some(to);
    let chosen = copies
        .iter()
        .position(is_enough)
        .or(copies.len().checked_sub(1))
        .map(|at| copies.swap_remove(at));
    let source = |(file, text): (ProjectPath, String)| Source {
        file,
        text,
        ecosystem: chosen.as_ref().map(|it| it.ecosystem),
        installed: chosen.as_ref().and_then(|it| it.version.clone()),
        modules: chosen.as_ref().map_or_else(
            || vec![name.into(), name.replace('-', "_")],
            |it| it.modules.clone(),
        ),
    };
    for path in paths.iter().filter(|it| it.contains("<package>")) {
        let file = cx
            .load(cx.workspace().root.join(path.replace("<package>", name)))
            .await?;
        if let Some(bytes) = &file.bytes
            && let Some(changelog) = wstack_text::decode(bytes).unless_binary()
        {
            return Ok(source((file.path, changelog.text)));
        }
    }
    let Some(package) = &chosen else {
        return Err(Error::not_found(format!(
            "`{name}` is not installed, so there is no changelog to read"
        ))
        .hint("install the version to move to; in a monorepo, give its folder as `scope`"));
    };
    let own = package
        .folders
        .iter()
        .find_map(|folder| changelog_in(folder, name, paths, cx));
    own.or_else(|| description(package, name, cx)).map(source).ok_or_else(|| {
        let folder = cx.resolve(&package.folders[0]);
        Error::not_found(format!(
            "`{name}` comes without a changelog in `{folder}`, so what changed is not known"
        ))
        .hint(
            "read its release notes online, or save them where `changelogPaths` has a path with `<package>`",
        )
    })
}

fn changelog_in(
    folder: &Path,
    name: &str,
    paths: &[String],
    cx: &Context,
) -> Option<(ProjectPath, String)> {
    let (folder, mut usual) = (follow_links(folder), Vec::new());
    for file in [folder.clone(), folder.join("docs")]
        .iter()
        .flat_map(|it| children(it))
    {
        let lower = name_of(&file).to_lowercase();
        let (stem, ending) = lower.split_once('.').unwrap_or((&lower, ""));
        usual.extend((NAMES.contains(&stem) && ENDINGS.contains(&ending)).then_some(file));
    }
    let files = paths
        .iter()
        .map(|it| folder.join(it.replace("<package>", name)))
        .chain(usual);
    // Package caches lie outside the project, so a link must not lead on from there.
    let is_open = |it: &ProjectPath| {
        it.absolute().starts_with(&folder) && (!it.is_in_project() || cx.may_read(it.absolute()))
    };
    files
        .map(|it| cx.resolve(it))
        .filter(is_open)
        .find_map(|file| text_of_judged(&file).map(|text| (file, text)))
}

/// A wheel seldom has a changelog of its own, but its description may end in one.
fn description(package: &Installed, name: &str, cx: &Context) -> Option<(ProjectPath, String)> {
    let folder = package
        .folders
        .first()
        .filter(|_| package.ecosystem == Ecosystem::Python)?;
    changelog_in(folder, name, &["METADATA".into()], cx)
        .filter(|it| !super::changelog::releases(&it.1, name).is_empty())
}

async fn installed(name: &str, scope: &Scope, cx: &Context) -> Result<Vec<Installed>> {
    let (root, place) = (&cx.workspace().root, scope.path.absolute());
    let mut folders = folders_around(&[place.to_owned(), cx.workspace().cwd.clone()], cx);
    folders.retain(|it| it.starts_with(place) || place.starts_with(it));
    let is_used = |it: Ecosystem| {
        folders
            .iter()
            .any(|folder| Package::find(folder, language(it), root).is_some())
    };
    let (has_crates, go_cache) = match is_used(Ecosystem::Go) {
        true => (is_used(Ecosystem::Cargo), Some(go_module_cache(cx).await)),
        false => (is_used(Ecosystem::Cargo), None),
    };
    let mut environments = BTreeSet::new();
    for folder in &folders {
        let tools = toolchain(Ecosystem::Python, folder, Duration::from_secs(30), cx);
        let python = if folder.join("poetry.lock").is_file() {
            Inventory::new(&tools).python_environment().await
        } else {
            PythonEnvironment::find(&tools)
        };
        environments.extend(python.and_then(|python| python.site_packages()));
    }
    let (name, cx) = (name.to_owned(), cx.clone());
    blocking(move || {
        let mut found = Vec::from_iter(folders.iter().filter_map(|it| node_package(&name, it)));
        found.extend(environments.iter().filter_map(|it| distribution(&name, it)));
        // The caches hold what other projects use too, so they come last.
        if found.is_empty() && has_crates {
            let vendored = folders.iter().map(|it| it.join("vendor"));
            found.extend(
                cargo_sources(&cx)
                    .into_iter()
                    .chain(vendored)
                    .flat_map(|it| crates(&name, &it)),
            );
        }
        found.extend(go_cache.iter().flat_map(|it| go_modules(&name, it)));
        Ok(found)
    })
    .await
}

fn node_package(name: &str, folder: &Path) -> Option<Installed> {
    let folder = folder.join("node_modules").join(name);
    let version = node_manifest(&folder)?["version"]
        .as_str()
        .and_then(version::parse);
    Some(Installed {
        ecosystem: Ecosystem::Npm,
        version,
        folders: vec![folder],
        modules: vec![name.into()],
    })
}

fn distribution(name: &str, site_packages: &Path) -> Option<Installed> {
    let normal = |it: &str| Ecosystem::Python.normalise(it);
    let info = Metadata::folders(site_packages)
        .into_iter()
        .find(|it| normal(Metadata::identity(it).0) == normal(name))?;
    // PyYAML is imported as `yaml`.
    let record = text_of(&site_packages.join(&info).join("RECORD")).unwrap_or_default();
    let tops = record
        .lines()
        .filter_map(|it| it.split(['/', ',']).next())
        .map(|it| it.trim_end_matches(".py"));
    let mut modules = BTreeSet::from_iter(
        tops.filter(|it| !it.contains('.') && *it != "__pycache__")
            .map(String::from),
    );
    modules.insert(normal(name).replace('-', "_"));
    Some(Installed {
        ecosystem: Ecosystem::Python,
        version: version::parse(Metadata::identity(&info).1),
        folders: [&info]
            .into_iter()
            .chain(&modules)
            .map(|it| site_packages.join(it))
            .collect(),
        modules: modules.into_iter().collect(),
    })
}

fn crates(name: &str, sources: &Path) -> Vec<Installed> {
    let installed = |folder: PathBuf| {
        let (own, rest) = name_of(&folder).split_at_checked(name.len())?;
        let version = if rest.is_empty() {
            None
        } else {
            Some(Version::parse(rest.strip_prefix('-')?).ok()?)
        };
        let (ecosystem, modules) = (Ecosystem::Cargo, vec![name.replace('-', "_")]);
        let is_it = ecosystem.normalise(own) == ecosystem.normalise(name);
        is_it.then(|| Installed {
            ecosystem,
            version,
            folders: vec![folder],
            modules,
        })
    };
    children(sources)
        .into_iter()
        .filter_map(installed)
        .collect()
}

/// From version 2 on, a module's path ends in its major version.
fn go_modules(name: &str, cache: &Path) -> Vec<Installed> {
    let is_major = |it: &str| {
        it.strip_prefix('v')
            .is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let base = name
        .rsplit_once('/')
        .filter(|(_, it)| is_major(it))
        .map_or(name, |(base, _)| base);
    let path = cache.join(escaped_go_path(base));
    let siblings = children(path.parent().unwrap_or(cache)).into_iter();
    let first = siblings.filter(|it| name_of(it).split('@').next() == Some(name_of(&path)));
    let later = children(&path)
        .into_iter()
        .filter(|it| name_of(it).split('@').next().is_some_and(is_major));
    let installed = |folder: PathBuf| {
        let version = version::parse(name_of(&folder).split_once('@')?.1);
        Some(Installed {
            ecosystem: Ecosystem::Go,
            version,
            folders: vec![folder],
            modules: vec![base.into()],
        })
    };
    first.chain(later).filter_map(installed).collect()
}
