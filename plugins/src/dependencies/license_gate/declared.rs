//! The licence that a package gives, wherever its ecosystem keeps that.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use spdx::Expression;
use wstack_analysis::off_thread;
use wstack_api::{Context, Result, blocking};
use wstack_toolchain::lockfile::{Ecosystem, Metadata, Origin, Package, escaped_go_path};
use wstack_toolchain::{Inventory, Manager, Toolchain};

use super::{naming, texts};
use crate::dependencies::installed::{children, go_module_cache, name_of, node_packages, text_of};
use crate::dependencies::toolchain;
use crate::dependencies::watch::Change;

pub enum License {
    Known(Box<Expression>),
    /// Words that name no known licence.
    Unclear(String),
    /// The file or the text that is no known licence.
    Unrecognised(String),
    Missing,
    NotInstalled,
    /// It is the project's own code.
    Own,
}

#[derive(Default)]
struct Evidence {
    /// The most exact first.
    claims: Vec<String>,
    /// Where licence files may be.
    folders: Vec<PathBuf>,
    is_own: bool,
}

/// One for each package that was added, in their order.
pub async fn read(change: &Change, timeout: Duration, cx: &Context) -> Result<Vec<License>> {
    let tools = toolchain(change.ecosystem, &change.folder, timeout, cx);
    let (added, folder) = (
        Vec::from_iter(change.added().map(|(_, it)| it.clone())),
        change.folder.clone(),
    );
    let evidence = match change.ecosystem {
        // Yarn keeps packages in archives.
        Ecosystem::Npm
            if Manager::of(&tools) == Manager::YarnBerry
                && !folder.join("node_modules").is_dir() =>
        {
            from_manager(&added, &tools).await?
        }
        Ecosystem::Cargo => from_manager(&added, &tools).await?,
        Ecosystem::Npm => {
            let added = added.clone();
            blocking(move || Ok(from_node_modules(&added, &folder))).await?
        }
        Ecosystem::Python => {
            let added = added.clone();
            let python = Inventory::new(&tools).python_environment().await;
            let installed = python.and_then(|python| python.site_packages());
            blocking(move || Ok(from_environment(&added, installed.as_deref()))).await?
        }
        Ecosystem::Go => {
            let cache = go_module_cache(cx).await;
            added
                .iter()
                .map(|it| from_go_module(it, &folder, &cache))
                .collect()
        }
    };
    let judge = |(package, evidence): (Package, Option<Evidence>)| match evidence.map(weigh) {
        // A folder of the user's needs no licence.
        None | Some(License::Missing) if package.origin != Origin::Fetched => License::Own,
        license => license.unwrap_or(License::NotInstalled),
    };
    off_thread(move || Ok(added.into_iter().zip(evidence).map(judge).collect())).await
}

async fn from_manager(added: &[Package], tools: &Toolchain<'_>) -> Result<Vec<Option<Evidence>>> {
    let all = Inventory::new(tools).descriptions().await?;
    let evidence = |package: &Package| {
        let it = all
            .iter()
            .find(|it| it.name == package.name && it.version == package.version)?;
        let (claims, folders) = (
            Vec::from_iter(it.license.clone()),
            Vec::from_iter(it.folder.clone()),
        );
        Some(Evidence {
            claims,
            folders,
            is_own: it.is_member,
        })
    };
    Ok(added.iter().map(evidence).collect())
}

fn from_node_modules(added: &[Package], folder: &Path) -> Vec<Option<Evidence>> {
    let installed = node_packages(folder);
    let evidence = |package: &Package| {
        let is_it = |manifest: &Value| {
            let version = manifest["version"]
                .as_str()
                .unwrap_or_default()
                .trim_start_matches('v');
            manifest["name"] == *package.name
                && (version == package.version || package.origin != Origin::Fetched)
        };
        let Some((folder, manifest)) = installed.iter().find(|(_, it)| is_it(it)) else {
            return package.license.clone().map(|it| Evidence {
                claims: vec![it],
                ..Evidence::default()
            });
        };
        // Old packages have `{ type }`, or a list of such, from which the user may choose.
        let given = manifest.get("license").unwrap_or(&manifest["licenses"]);
        let listed = given
            .as_array()
            .map_or(std::slice::from_ref(given), Vec::as_slice);
        let names = listed
            .iter()
            .filter_map(|it| it.get("type").unwrap_or(it).as_str());
        Some(Evidence {
            claims: vec![naming::any_of(names)],
            folders: vec![folder.clone()],
            is_own: false,
        })
    };
    added.iter().map(evidence).collect()
}

fn from_environment(added: &[Package], site_packages: Option<&Path>) -> Vec<Option<Evidence>> {
    let (installed, normal) = (site_packages.map(Metadata::folders), |it: &str| {
        Ecosystem::Python.normalise(it)
    });
    let evidence = |package: &Package| {
        let is_it = |(name, version): (&str, &str)| {
            normal(name) == normal(&package.name) && version == package.version
        };
        let folder = installed
            .as_ref()?
            .iter()
            .find(|it| is_it(Metadata::identity(it)))?;
        let metadata = Metadata::read(site_packages?.join(folder));
        let classifiers = metadata
            .all("Classifier")
            .filter_map(|it| it.strip_prefix("License :: "));
        let classified = naming::any_of(
            classifiers
                .filter_map(|it| it.rsplit(" :: ").next())
                .filter(|it| *it != "OSI Approved"),
        );
        let claims = match metadata.all("License-Expression").next() {
            Some(expression) => vec![expression.into()],
            None => metadata
                .all("License")
                .map(Into::into)
                .chain([classified])
                .collect(),
        };
        Some(Evidence {
            claims,
            folders: vec![metadata.folder.join("licenses"), metadata.folder],
            is_own: false,
        })
    };
    added.iter().map(evidence).collect()
}

fn from_go_module(module: &Package, folder: &Path, cache: &Path) -> Option<Evidence> {
    let places = match &module.origin {
        Origin::Local(Some(path)) => vec![folder.join(path)],
        _ => vec![
            cache.join(escaped_go_path(&format!(
                "{}@{}",
                module.name, module.version
            ))),
            folder.join("vendor").join(&module.name),
        ],
    };
    Some(Evidence {
        folders: vec![places.into_iter().find(|it| it.is_dir())?],
        ..Evidence::default()
    })
}

fn weigh(
    Evidence {
        claims,
        folders,
        is_own,
    }: Evidence,
) -> License {
    if is_own {
        return License::Own;
    }
    let claims = claims
        .iter()
        .map(|it| it.trim())
        .filter(|it| !["", "UNKNOWN"].contains(it));
    let (pasted, named): (Vec<_>, Vec<_>) = claims.partition(|it| it.contains('\n'));
    if let Some(terms) = named.iter().find_map(|it| naming::expression(it)) {
        return License::Known(terms.into());
    }
    // A file cannot overrule words such as `UNLICENSED`.
    let points_to_file =
        |it: &str| it.to_uppercase().starts_with("SEE ") || it.split('.').next() == Some("LICENSE");
    if let Some(words) = named.iter().find(|it| !points_to_file(it)) {
        return License::Unclear((*words).into());
    }
    let mut files = Vec::from_iter(folders.iter().flat_map(|it| children(it)));
    files.retain(|it| is_license_file(name_of(it)) && it.is_file() && !it.is_symlink());
    // Beside a plain `LICENSE`, those with longer names are about documents or borrowed parts.
    if files.iter().any(|it| is_plain(name_of(it))) {
        files.retain(|it| is_plain(name_of(it)));
    }
    let all = files
        .iter()
        .filter_map(|it| text_of(it))
        .chain(pasted.iter().map(|it| (*it).into()));
    let words = || {
        files
            .first()
            .map(|it| name_of(it))
            .or(named.first().or(pasted.first()).copied())
    };
    match texts::recognise(all) {
        Some(terms) => License::Known(terms.into()),
        None => words().map_or(License::Missing, |it| License::Unrecognised(it.into())),
    }
}

fn is_license_file(name: &str) -> bool {
    let name = name.to_lowercase();
    ["license", "licence", "copying", "unlicense", "mit-license"]
        .iter()
        .any(|it| name.starts_with(it))
        && ![".go", ".js", ".py", ".rs"]
            .iter()
            .any(|it| name.ends_with(it))
}

fn is_plain(name: &str) -> bool {
    let (stem, ending) = name.split_once('.').unwrap_or((name, ""));
    !stem.contains(['-', '_'])
        && ["", "md", "txt", "rst", "lesser"].contains(&&*ending.to_lowercase())
}
