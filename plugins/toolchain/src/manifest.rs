//! The dependencies that a manifest asks for.

use std::collections::BTreeMap;

use toml::{Table, Value};

use crate::lockfile::{Ecosystem, FORMATS};

/// Returns the ecosystem of the manifest with this file name. `go.mod` is a lockfile too.
pub fn ecosystem_of(file: &str) -> Option<Ecosystem> {
    match file {
        "package.json" => Some(Ecosystem::Npm),
        "Cargo.toml" => Some(Ecosystem::Cargo),
        "go.mod" => Some(Ecosystem::Go),
        "pyproject.toml" => Some(Ecosystem::Python),
        _ => (file.starts_with("requirements") && file.ends_with(".txt"))
            .then_some(Ecosystem::Python),
    }
}

/// Returns each dependency with the versions that it allows, as they are written. A lockfile gives
/// its direct dependencies.
pub fn requirements(file: &str, text: &str) -> Result<BTreeMap<String, String>, String> {
    if let Some(format) = FORMATS.iter().find(|format| format.file == file) {
        return Ok((format.read)(text)?.direct_versions());
    }
    Ok(match file {
        "package.json" => npm(&serde_json::from_str(text).map_err(|cause| cause.to_string())?),
        "Cargo.toml" => cargo(&toml(text)?.into()),
        "pyproject.toml" => python(&toml(text)?.into()),
        _ => text.lines().filter_map(python_requirement).collect(),
    })
}

fn npm(manifest: &serde_json::Value) -> BTreeMap<String, String> {
    let sections = [
        "peerDependencies",
        "optionalDependencies",
        "devDependencies",
        "dependencies",
    ];
    let mut found = BTreeMap::new();
    for section in sections {
        for (name, range) in manifest[section].as_object().into_iter().flatten() {
            if let Some(range) = range.as_str() {
                found.insert(name.clone(), range.into());
            }
        }
    }
    found
}

fn cargo(manifest: &Value) -> BTreeMap<String, String> {
    let mut holders = Vec::from_iter(values(manifest.get("target")));
    holders.extend(manifest.get("workspace"));
    holders.push(manifest);
    let mut found = BTreeMap::new();
    for holder in holders {
        for section in ["build-dependencies", "dev-dependencies", "dependencies"] {
            found.extend(holder.get(section).into_iter().flat_map(versions));
        }
    }
    found
}

fn python(manifest: &Value) -> BTreeMap<String, String> {
    let at = |path: &str| {
        path.split('.')
            .try_fold(manifest, |value, key| value.get(key))
    };
    let mut found = BTreeMap::new();

    let mut lists = Vec::from_iter(values(at("project.optional-dependencies")));
    lists.extend(values(at("dependency-groups")));
    lists.extend(at("project.dependencies"));
    for line in lists.into_iter().filter_map(Value::as_array).flatten() {
        found.extend(line.as_str().and_then(python_requirement));
    }

    let groups = values(at("tool.poetry.group"));
    let mut tables: Vec<_> = groups
        .filter_map(|group| group.get("dependencies"))
        .collect();
    tables.extend(at("tool.poetry.dependencies"));
    for (name, range) in tables.into_iter().flat_map(versions) {
        if name != "python" {
            found.insert(Ecosystem::Python.normalise(&name), range);
        }
    }
    found
}

/// Returns the names and versions in a table of `name = "1"` and `name = { version = "1", package =
/// "real" }`.
fn versions(table: &Value) -> impl Iterator<Item = (String, String)> {
    let entries = table.as_table().into_iter().flatten();
    entries.filter_map(|(key, entry)| {
        let name = entry.get("package").and_then(Value::as_str).unwrap_or(key);
        let range = entry.get("version").unwrap_or(entry).as_str()?;
        Some((name.into(), range.into()))
    })
}

fn values(table: Option<&Value>) -> impl Iterator<Item = &Value> {
    table
        .and_then(Value::as_table)
        .into_iter()
        .flat_map(Table::values)
}

/// Returns the name and the versions in a line such as `Name[extra] >=1 ; marker`.
pub(crate) fn python_requirement(line: &str) -> Option<(String, String)> {
    let line = line.split([';', '#']).next()?.trim();
    let end = line
        .find(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter))
        .unwrap_or(line.len());
    let versions = line[end..]
        .rsplit(']')
        .next()?
        .trim_matches([' ', '(', ')', '\\']);
    line.starts_with(char::is_alphanumeric)
        .then(|| (Ecosystem::Python.normalise(&line[..end]), versions.into()))
}

/// Parses TOML, or says at which line it is wrong.
pub(crate) fn toml(text: &str) -> Result<Table, String> {
    text.parse().map_err(|cause: toml::de::Error| {
        let start = cause.span().map_or(0, |span| span.start);
        let line = text.get(..start).unwrap_or_default().matches('\n').count() + 1;
        format!("{} at line {line}", cause.message())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_requirement_reads_the_same_once_it_is_written_out() {
        crate::mutation::each_mutant(
            &[
                "My_Pkg[a,b] (>=1.0,<2) ; python_version < '3' # why",
                "é==1 \\",
            ],
            |line| {
                if let Some((name, _)) =
                    python_requirement(line).filter(|(name, _)| name.is_ascii())
                {
                    assert!(!name.is_empty());
                    assert_eq!(
                        python_requirement(&format!("{name}==1")),
                        Some((name, "==1".into()))
                    );
                }
            },
        );
    }
}
