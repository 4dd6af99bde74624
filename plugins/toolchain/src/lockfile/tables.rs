//! The lockfiles that are TOML with a `[[package]]` table for each package: Cargo's, uv's and
//! Poetry's.

use std::collections::HashSet;

use toml::{Table, Value};

use super::{Ecosystem, Entry, Lockfile, Origin, Package, unknown_version};
use crate::manifest::toml;

/// Reads a `Cargo.lock`.
pub fn cargo(text: &str) -> Result<Lockfile, String> {
    let document = toml(text)?;
    if let Some(version) = document
        .get("version")
        .and_then(Value::as_integer)
        .filter(|version| *version > 4)
    {
        return Err(unknown_version(version));
    }
    let mut lockfile = read(&document, |record, name, version| {
        let origin = if record.get("source").is_some() {
            Origin::Fetched
        } else {
            Origin::Local(None)
        };
        let needs = items(record.get("dependencies")).filter_map(Value::as_str);
        Entry {
            package: Package::new(name, version, origin),
            keys: vec![name.into(), format!("{name} {version}")],
            needs: needs
                .map(|need| need.split(" (").next().unwrap_or(need).into())
                .collect(),
        }
    })?;
    // It does not say which folders are members. One that nothing needs must be.
    let packages = &mut lockfile.packages;
    let needed: HashSet<_> = packages
        .iter()
        .flat_map(|package| package.needs.clone())
        .collect();
    for at in 0..packages.len() {
        if packages[at].origin == Origin::Fetched {
            continue;
        }
        for need in packages[at].needs.clone() {
            packages[need].is_direct = true;
        }
        if !needed.contains(&at) {
            packages[at].origin = Origin::Own;
        }
    }
    Ok(lockfile)
}

/// Reads a `uv.lock`.
pub fn uv(text: &str) -> Result<Lockfile, String> {
    let document = toml(text)?;
    match document.get("version").and_then(Value::as_integer) {
        Some(1) => {}
        other => return Err(other.map_or("it has no `version`".into(), unknown_version)),
    }
    let members = || {
        items(
            document
                .get("manifest")
                .and_then(|manifest| manifest.get("members")),
        )
    };
    read(&document, |record, name, version| {
        let source = record.get("source");
        let folder = ["virtual", "editable", "directory"]
            .iter()
            .find_map(|kind| source?.get(kind)?.as_str());
        let origin = match folder {
            Some(".") => Origin::Own,
            Some(_) if members().any(|member| member.as_str() == Some(name)) => Origin::Own,
            Some(folder) => Origin::Local(Some(folder.into())),
            None => Origin::Fetched,
        };
        let tables =
            ["optional-dependencies", "dev-dependencies"].map(|key| record.get(key)?.as_table());
        let groups = tables
            .into_iter()
            .flatten()
            .flat_map(Table::values)
            .chain(record.get("dependencies"));
        // A version is given only where the name has several.
        let key = |need: &Value| format!("{} {}", field(need, "name"), field(need, "version"));
        Entry {
            package: Package::new(name, version, origin),
            keys: vec![format!("{name} "), format!("{name} {version}")],
            needs: groups
                .flat_map(|group| items(Some(group)))
                .map(key)
                .collect(),
        }
    })
}

/// Reads a `poetry.lock`.
pub fn poetry(text: &str) -> Result<Lockfile, String> {
    let document = toml(text)?;
    let metadata = document
        .get("metadata")
        .ok_or("it ends before its `[metadata]`")?;
    let version = field(metadata, "lock-version");
    if !matches!(version.split('.').next(), Some("" | "1" | "2")) {
        return Err(unknown_version(version));
    }
    read(&document, |record, name, version| {
        let folder = record
            .get("source")
            .filter(|source| field(source, "type") == "directory");
        let origin = folder.map_or(Origin::Fetched, |source| {
            Origin::Local(Some(field(source, "url").into()))
        });
        let needs = record
            .get("dependencies")
            .and_then(Value::as_table)
            .into_iter()
            .flat_map(Table::keys);
        Entry {
            package: Package::new(name, version, origin),
            keys: vec![Ecosystem::Python.normalise(name)],
            needs: needs
                .map(|need| Ecosystem::Python.normalise(need))
                .collect(),
        }
    })
}

/// Links the `[[package]]` tables. `entry` is given each with its name and its version.
fn read(document: &Table, entry: impl Fn(&Value, &str, &str) -> Entry) -> Result<Lockfile, String> {
    let mut entries = Vec::new();
    for record in items(document.get("package")) {
        let entry = entry(record, field(record, "name"), field(record, "version"));
        let package = &entry.package;
        if package.origin == Origin::Fetched && package.version.is_empty() {
            return Err(format!("`{}` has no version", package.name));
        }
        entries.push(entry);
    }
    Ok(Lockfile::linked(entries))
}

fn field<'a>(record: &'a Value, key: &str) -> &'a str {
    record.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
    list.and_then(Value::as_array).into_iter().flatten()
}
