//! `package-lock.json`, which lists packages by the folder that they are installed in.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Entry, Lockfile, Origin, Package, split_at_sign, unknown_version};

/// Each need is looked for in every folder above its package.
const MAX_FOLDER_BYTES: usize = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    lockfile_version: u32,
    #[serde(default)]
    packages: BTreeMap<String, Record>,
    /// A tree, in version 1.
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
    let workspaces = packages
        .get("")
        .map_or(&Value::Null, |root| &root.workspaces);
    let patterns = workspaces
        .get("packages")
        .unwrap_or(workspaces)
        .as_array()
        .into_iter()
        .flatten();
    let glob = |it: &str| {
        wstack_text::glob::builder(it.trim_start_matches("./").trim_end_matches('/'))
            .ok()?
            .literal_separator(true)
            .build()
            .ok()
    };
    let members: Vec<_> = patterns
        .filter_map(|it| Some(glob(it.as_str()?)?.compile_matcher()))
        .collect();

    let entry = |(folder, it): (&String, &Record)| {
        let (origin, folder_name) = match folder.rsplit_once("node_modules/") {
            Some((_, name)) => (Origin::Fetched, name),
            None if folder.is_empty() || members.iter().any(|it| it.is_match(folder)) => {
                (Origin::Own, "")
            }
            None => (
                Origin::Local(Some(folder.clone())),
                folder.rsplit('/').next().unwrap_or_default(),
            ),
        };
        let needs = [
            &it.dependencies,
            &it.dev_dependencies,
            &it.optional_dependencies,
            &it.peer_dependencies,
        ];
        let package = Package::new(
            it.name.as_deref().unwrap_or(folder_name),
            &it.version,
            origin,
        );
        Entry {
            package: Package {
                license: it.license.as_str().map(Into::into),
                ..package
            },
            keys: vec![folder.clone()],
            needs: needs
                .into_iter()
                .flat_map(Map::keys)
                .filter_map(|name| resolve(name, folder, &packages))
                .collect(),
        }
    };
    Ok(Lockfile::linked(
        packages
            .iter()
            .filter(|(_, it)| !it.link)
            .map(entry)
            .collect(),
    ))
}

fn flatten(parent: &str, tree: BTreeMap<String, Nested>, packages: &mut BTreeMap<String, Record>) {
    for (
        name,
        Nested {
            version,
            requires,
            dependencies,
        },
    ) in tree
    {
        let folder = format!("{parent}node_modules/{name}");
        flatten(&format!("{folder}/"), dependencies, packages);
        let (name, version) = version
            .strip_prefix("npm:")
            .and_then(split_at_sign)
            .unwrap_or((&name, &version));
        let (name, version) = (Some(name.into()), version.into());
        packages.insert(
            folder,
            Record {
                name,
                version,
                dependencies: requires,
                ..Record::default()
            },
        );
    }
}

/// As Node does: the nearest `node_modules` that has the name.
fn resolve(name: &str, from: &str, packages: &BTreeMap<String, Record>) -> Option<String> {
    let around = std::iter::successors(Some(from), |it| it.rsplit_once('/').map(|it| it.0));
    let mut folders = around
        .map(|it| format!("{it}/node_modules/{name}"))
        .chain([format!("node_modules/{name}")]);
    let (folder, record) = folders.find_map(|it| packages.get_key_value(&it))?;
    Some(
        record
            .resolved
            .as_str()
            .filter(|_| record.link)
            .unwrap_or(folder)
            .into(),
    )
}
