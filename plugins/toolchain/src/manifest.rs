//! The dependencies that a manifest asks for.

use std::collections::BTreeMap;

use toml::{Table, Value};

use crate::lockfile::{Ecosystem, FORMATS};

/// By the file's name. `go.mod` is a lockfile too.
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

/// Each name with the versions that it allows, as they are written. A lockfile gives its direct
/// dependencies.
pub fn requirements(file: &str, text: &str) -> Result<BTreeMap<String, String>, String> {
    if let Some(format) = FORMATS.iter().find(|it| it.file == file) {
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
    let all = sections
        .iter()
        .filter_map(|it| manifest[it].as_object())
        .flatten();
    all.filter_map(|(name, range)| Some((name.clone(), range.as_str()?.into())))
        .collect()
}

fn cargo(manifest: &Value) -> BTreeMap<String, String> {
    let holders = values(manifest.get("target"))
        .chain(manifest.get("workspace"))
        .chain([manifest]);
    let sections = ["build-dependencies", "dev-dependencies", "dependencies"];
    let tables =
        holders.flat_map(|holder| sections.into_iter().filter_map(move |it| holder.get(it)));
    tables.flat_map(versions).collect()
}

fn python(manifest: &Value) -> BTreeMap<String, String> {
    let at = |path: &str| {
        path.split('.')
            .try_fold(manifest, |value, key| value.get(key))
    };
    let groups = values(at("project.optional-dependencies")).chain(values(at("dependency-groups")));
    let lists = groups
        .chain(at("project.dependencies"))
        .filter_map(Value::as_array);
    let listed = lists
        .flatten()
        .filter_map(|it| python_requirement(it.as_str()?));
    let groups = values(at("tool.poetry.group")).filter_map(|it| it.get("dependencies"));
    let poetry = groups
        .chain(at("tool.poetry.dependencies"))
        .flat_map(versions)
        .filter(|it| it.0 != "python");
    listed
        .chain(poetry.map(|(name, range)| (Ecosystem::Python.normalise(&name), range)))
        .collect()
}

/// Of `name = "1"` and `name = { version = "1", package = "real" }`.
fn versions(table: &Value) -> impl Iterator<Item = (String, String)> {
    table
        .as_table()
        .into_iter()
        .flatten()
        .filter_map(|(name, it)| {
            let name = it.get("package").and_then(Value::as_str).unwrap_or(name);
            Some((
                name.into(),
                it.get("version").unwrap_or(it).as_str()?.into(),
            ))
        })
}

fn values(table: Option<&Value>) -> impl Iterator<Item = &Value> {
    table
        .and_then(Value::as_table)
        .into_iter()
        .flat_map(Table::values)
}

/// `Name[extra] >=1 ; marker` as its name and its versions.
pub(crate) fn python_requirement(line: &str) -> Option<(String, String)> {
    let line = line.split([';', '#']).next()?.trim();
    let end = line
        .find(|it: char| !it.is_alphanumeric() && !"-_.".contains(it))
        .unwrap_or(line.len());
    let versions = line[end..]
        .rsplit(']')
        .next()?
        .trim_matches([' ', '(', ')', '\\']);
    line.starts_with(char::is_alphanumeric)
        .then(|| (Ecosystem::Python.normalise(&line[..end]), versions.into()))
}

pub(crate) fn toml(text: &str) -> Result<Table, String> {
    text.parse().map_err(|cause: toml::de::Error| {
        let before = text
            .get(..cause.span().map_or(0, |it| it.start))
            .unwrap_or_default();
        format!(
            "{} at line {}",
            cause.message(),
            before.matches('\n').count() + 1
        )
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
