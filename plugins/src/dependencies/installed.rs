//! Where package managers keep the files of what they installed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use wstack_api::{Context, ProjectPath, follow_links};
use wstack_toolchain::Inventory;
use wstack_toolchain::lockfile::Ecosystem;

use super::toolchain;

/// Every package under a folder's `node_modules`: nested ones, linked ones and those in pnpm's
/// store.
pub fn node_packages(folder: &Path) -> Vec<(PathBuf, Value)> {
    let store = children(&folder.join("node_modules/.pnpm"));
    let mut unread = Vec::from_iter(store.into_iter().chain([folder.to_owned()]));
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some(parent) = unread.pop() {
        let unscoped = |it: PathBuf| {
            if name_of(&it).starts_with('@') {
                children(&it)
            } else {
                vec![it]
            }
        };
        for package in children(&parent.join("node_modules"))
            .into_iter()
            .flat_map(unscoped)
        {
            let package = if package.is_symlink() {
                follow_links(&package)
            } else {
                package
            };
            if let Some(manifest) = seen
                .insert(package.clone())
                .then(|| node_manifest(&package))
                .flatten()
            {
                found.push((package.clone(), manifest));
                unread.push(package);
            }
        }
    }
    found
}

pub fn node_manifest(package: &Path) -> Option<Value> {
    serde_json::from_str(&text_of(&package.join("package.json"))?).ok()
}

/// Go is asked first, since `go env -w` can move it.
pub async fn go_module_cache(cx: &Context) -> PathBuf {
    let (workspace, variable) = (cx.workspace(), |name| {
        cx.env().get(name).filter(|it| !it.is_empty())
    });
    let tools = toolchain(Ecosystem::Go, &workspace.root, Duration::from_secs(30), cx);
    let told = Inventory::new(&tools).go_module_cache().await;
    told.ok()
        .or_else(|| variable("GOMODCACHE").map(Into::into))
        .unwrap_or_else(|| {
            let first = variable("GOPATH").and_then(|it| std::env::split_paths(it).next());
            first.unwrap_or_else(|| in_home("go", cx)).join("pkg/mod")
        })
}

/// One for each registry, with a `name-version` folder for each crate.
pub fn cargo_sources(cx: &Context) -> Vec<PathBuf> {
    let home = cx
        .env()
        .get("CARGO_HOME")
        .map_or_else(|| in_home(".cargo", cx), PathBuf::from);
    children(&home.join("registry/src"))
}

fn in_home(name: &str, cx: &Context) -> PathBuf {
    cx.workspace()
        .user_home
        .as_ref()
        .unwrap_or(&cx.workspace().root)
        .join(name)
}

/// In the order of their names.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
        .collect();
    all.sort();
    all
}

pub fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|it| it.to_str())
        .unwrap_or_default()
}

/// Returns the text of a regular file, however damaged it is.
pub fn text_of(file: &Path) -> Option<String> {
    wstack_text::read(file).ok()
}

/// Does as [`text_of`] for a file that has been judged, and whose text the model may be shown.
pub fn text_of_judged(file: &ProjectPath) -> Option<String> {
    let bytes = wstack_api::resolved::read(file.absolute()).ok()?;
    Some(wstack_text::decode(&bytes).text)
}
