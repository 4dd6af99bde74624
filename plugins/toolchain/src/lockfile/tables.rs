//! The lockfiles that are TOML with a `[[package]]` table for each package: Cargo's, uv's and
//! Poetry's.

use std::collections::HashSet;

use toml::{Table, Value};

use super::{Ecosystem, Entry, Lockfile, Origin, Package, unknown_version};
use crate::manifest::toml;

pub fn cargo(text: &str) -> Result<Lockfile, String> {
    let document = toml(text)?;
    if let Some(version) = document
        .get("version")
        .and_then(Value::as_integer)
        .filter(|it| *it > 4)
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
                .map(|it| it.split(" (").next().unwrap_or(it).into())
                .collect(),
        }
    })?;
    // It does not say which folders are members. One that nothing needs must be.
    let needed = HashSet::<_>::from_iter(lockfile.packages.iter().flat_map(|it| it.needs.clone()));
    for at in 0..lockfile.packages.len() {
        if lockfile.packages[at].origin != Origin::Fetched {
            lockfile.packages[at]
                .needs
                .clone()
                .into_iter()
                .for_each(|it| lockfile.packages[it].is_direct = true);
            if !needed.contains(&at) {
                lockfile.packages[at].origin = Origin::Own;
            }
        }
    }
    Ok(lockfile)
}

pub fn uv(text: &str) -> Result<Lockfile, String> {
    let document = toml(text)?;
    match document.get("version").and_then(Value::as_integer) {
        Some(1) => {}
        other => return Err(other.map_or("it has no `version`".into(), unknown_version)),
    }
    let members = || items(document.get("manifest").and_then(|it| it.get("members")));
    read(&document, |record, name, version| {
        let source = record.get("source");
        let folder = ["virtual", "editable", "directory"]
            .iter()
            .find_map(|kind| source?.get(kind)?.as_str());
        let origin = match folder {
            Some(".") => Origin::Own,
            Some(_) if members().any(|it| it.as_str() == Some(name)) => Origin::Own,
            Some(folder) => Origin::Local(Some(folder.into())),
            None => Origin::Fetched,
        };
        let tables =
            ["optional-dependencies", "dev-dependencies"].map(|it| record.get(it)?.as_table());
        let groups = tables
            .into_iter()
            .flatten()
            .flat_map(Table::values)
            .chain(record.get("dependencies"));
        // A version is given only where the name has several.
        let key = |it: &Value| format!("{} {}", field(it, "name"), field(it, "version"));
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
            .filter(|it| field(it, "type") == "directory");
        let origin = folder.map_or(Origin::Fetched, |it| {
            Origin::Local(Some(field(it, "url").into()))
        });
        let needs = record
            .get("dependencies")
            .and_then(Value::as_table)
            .into_iter()
            .flat_map(Table::keys);
        Entry {
            package: Package::new(name, version, origin),
            keys: vec![Ecosystem::Python.normalise(name)],
            needs: needs.map(|it| Ecosystem::Python.normalise(it)).collect(),
        }
    })
}

fn read(document: &Table, entry: impl Fn(&Value, &str, &str) -> Entry) -> Result<Lockfile, String> {
    let read = |record| match entry(record, field(record, "name"), field(record, "version")) {
        Entry { package, .. }
            if package.origin == Origin::Fetched && package.version.is_empty() =>
        {
            Err(format!("`{}` has no version", package.name))
        }
        entry => Ok(entry),
    };
    items(document.get("package"))
        .map(read)
        .collect::<Result<_, _>>()
        .map(Lockfile::linked)
}

fn field<'a>(record: &'a Value, key: &str) -> &'a str {
    record.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
    list.and_then(Value::as_array).into_iter().flatten()
}
