//! `pnpm-lock.yaml`, versions 6 and 9.

use std::collections::BTreeMap;

use yaml_rust2::Yaml;

use super::{
    Entry, Lockfile, Origin, Package, split_at_sign, unknown_version, yaml, yaml_entries, yaml_text,
};

/// Reads a `pnpm-lock.yaml`.
pub fn read(text: &str) -> Result<Lockfile, String> {
    let document = yaml(text)?;
    let version = yaml_text(&document["lockfileVersion"]);
    let graph = match version.split('.').next() {
        Some("9") => &document["snapshots"],
        Some("6") => &document["packages"],
        Some("") => return Err("it has no `lockfileVersion`".into()),
        _ => return Err(unknown_version(version)),
    };
    let records: BTreeMap<_, _> = yaml_entries(&document["packages"]).collect();
    let importers = yaml_entries(&document["importers"])
        .map(|(_, importer)| importer)
        .chain([&document]);
    let own = |importer| Entry {
        package: Package::new("", "", Origin::Own),
        keys: vec![],
        needs: needs(importer),
    };
    let mut entries: Vec<_> = importers.map(own).collect();
    for (key, node) in yaml_entries(graph) {
        // Its peers follow in brackets.
        let bare = key.split('(').next().unwrap_or_default();
        let record = records.get(bare).copied().unwrap_or(node);
        let (name, version) = split_at_sign(bare.trim_start_matches('/')).unwrap_or((bare, ""));
        let origin = record["resolution"]["directory"]
            .as_str()
            .map(|folder| Origin::Local(Some(folder.into())));
        let name = record["name"].as_str().unwrap_or(name);
        let version = record["version"].as_str().unwrap_or(version);
        let package = Package::new(name, version, origin.unwrap_or_default());
        entries.push(Entry {
            package,
            keys: vec![key.trim_start_matches('/').into()],
            needs: needs(node),
        });
    }
    // YAML that is cut off between two entries still parses.
    let described = entries
        .iter()
        .filter(|entry| !entry.keys.is_empty())
        .count();
    let needs_any = entries.iter().any(|entry| !entry.needs.is_empty());
    if (needs_any && described == 0) || described < records.len() {
        return Err("it ends before all of its packages are described".into());
    }
    Ok(Lockfile::linked(entries))
}

/// Returns the keys by which a node's dependencies may go. A reference is a version, or else a whole
/// key, as for an alias.
fn needs(node: &Yaml) -> Vec<String> {
    let mut keys = Vec::new();
    for section in ["dependencies", "devDependencies", "optionalDependencies"] {
        for (name, entry) in yaml_entries(&node[section]) {
            let reference = yaml_text(if entry.is_hash() {
                &entry["version"]
            } else {
                entry
            });
            if !reference.starts_with("link:") {
                keys.push(format!("{name}@{reference}"));
                keys.push(reference.trim_start_matches('/').into());
            }
        }
    }
    keys
}
