//! `package-lock.json`, which lists packages by the folder that they are installed in.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};
use wstack_text::glob::GlobMatcher;

use super::{Entry, Lockfile, Origin, Package, split_at_sign, unknown_version};

/// The longest folder that is taken, since each need is looked for in every folder above its
/// package.
const MAX_FOLDER_BYTES: usize = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    lockfile_version: u32,
    #[serde(default)]
    packages: BTreeMap<String, Record>,
    /// The tree of packages that version 1 has instead.
    #[serde(default)]
    dependencies: BTreeMap<String, Nested>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    name: Option<String>,
    version: String,
    license: Value,
    link: bool,
    resolved: Value,
    workspaces: Value,
    dependencies: Map<String, Value>,
    dev_dependencies: Map<String, Value>,
    optional_dependencies: Map<String, Value>,
    peer_dependencies: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Nested {
    version: String,
    requires: Map<String, Value>,
    dependencies: BTreeMap<String, Nested>,
}

/// Reads a `package-lock.json` of version 1, 2 or 3.
pub fn read(text: &str) -> Result<Lockfile, String> {
    let Document {
        lockfile_version,
        mut packages,
        dependencies,
    } = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    match lockfile_version {
        1 => flatten("", dependencies, &mut packages),
        2 | 3 => {}
        other => return Err(unknown_version(other)),
    }
    if packages
        .keys()
        .any(|folder| folder.len() > MAX_FOLDER_BYTES)
    {
        return Err(format!(
            "a folder's path is longer than {MAX_FOLDER_BYTES} bytes"
        ));
    }
    let members = packages.get("").map(workspace_members).unwrap_or_default();
    let mut entries = Vec::new();
    for (folder, record) in packages.iter().filter(|(_, record)| !record.link) {
        let sections = [
            &record.dependencies,
            &record.dev_dependencies,
            &record.optional_dependencies,
            &record.peer_dependencies,
        ];
        let names = sections.into_iter().flat_map(Map::keys);
        entries.push(Entry {
            package: package_in(folder, record, &members),
            keys: vec![folder.clone()],
            needs: names
                .filter_map(|name| resolve(name, folder, &packages))
                .collect(),
        });
    }
    Ok(Lockfile::linked(entries))
}

/// Returns the globs for the folders of the workspace's members.
fn workspace_members(root: &Record) -> Vec<GlobMatcher> {
    let patterns = root.workspaces.get("packages").unwrap_or(&root.workspaces);
    let matcher = |pattern: &Value| {
        let pattern = pattern.as_str()?.trim_start_matches("./");
        let mut builder = wstack_text::glob::builder(pattern.trim_end_matches('/')).ok()?;
        let glob = builder.literal_separator(true).build().ok()?;
        Some(glob.compile_matcher())
    };
    patterns
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(matcher)
        .collect()
}

fn package_in(folder: &str, record: &Record, members: &[GlobMatcher]) -> Package {
    let is_own = || folder.is_empty() || members.iter().any(|member| member.is_match(folder));
    let (origin, folder_name) = match folder.rsplit_once("node_modules/") {
        Some((_, name)) => (Origin::Fetched, name),
        None if is_own() => (Origin::Own, ""),
        None => (
            Origin::Local(Some(folder.into())),
            folder.rsplit('/').next().unwrap_or_default(),
        ),
    };
    let name = record.name.as_deref().unwrap_or(folder_name);
    Package {
        license: record.license.as_str().map(Into::into),
        ..Package::new(name, &record.version, origin)
    }
}

/// Lists the tree of version 1 by folder, as later versions do.
fn flatten(parent: &str, tree: BTreeMap<String, Nested>, packages: &mut BTreeMap<String, Record>) {
    for (name, nested) in tree {
        let folder = format!("{parent}node_modules/{name}");
        flatten(&format!("{folder}/"), nested.dependencies, packages);
        let aliased = nested.version.strip_prefix("npm:").and_then(split_at_sign);
        let (name, version) = aliased.unwrap_or((&name, &nested.version));
        let record = Record {
            name: Some(name.into()),
            version: version.into(),
            dependencies: nested.requires,
            ..Record::default()
        };
        packages.insert(folder, record);
    }
}

/// Returns the folder in which Node finds a package: the nearest `node_modules` that has the name.
fn resolve(name: &str, from: &str, packages: &BTreeMap<String, Record>) -> Option<String> {
    let around = std::iter::successors(Some(from), |folder| Some(folder.rsplit_once('/')?.0));
    let mut candidates = around
        .map(|folder| format!("{folder}/node_modules/{name}"))
        .chain([format!("node_modules/{name}")]);
    let (folder, record) = candidates.find_map(|folder| packages.get_key_value(&folder))?;
    let link_target = record.resolved.as_str().filter(|_| record.link);
    Some(link_target.unwrap_or(folder).into())
}
