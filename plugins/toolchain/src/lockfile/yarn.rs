//! `yarn.lock`. The first Yarn has a notation of its own, and later ones write YAML.

use super::{
    Entry, Lockfile, Origin, Package, split_at_sign, unknown_version, yaml, yaml_entries, yaml_text,
};

/// Reads a `yarn.lock` of any Yarn.
pub fn read(text: &str) -> Result<Lockfile, String> {
    let entries = if text.lines().any(|line| line.starts_with("__metadata:")) {
        berry(text)
    } else {
        classic(text)
    }?;
    match entries
        .iter()
        .find(|entry| entry.package.version.is_empty())
    {
        Some(entry) => Err(format!("`{}` has no version", entry.package.name)),
        None => Ok(Lockfile::linked(entries)),
    }
}

fn classic(text: &str) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::<Entry>::new();
    let mut section = "";
    for (number, line) in (1..).zip(text.lines().map(str::trim_end)) {
        let words = line.trim_start();
        let (key, value) = words.split_once(' ').unwrap_or((words, ""));
        let key = key.trim_matches('"');
        let value = value.trim_matches('"');
        if let Some(version) = words
            .strip_prefix("# yarn lockfile v")
            .filter(|version| *version != "1")
        {
            return Err(unknown_version(version));
        }
        match (line.len() - words.len(), entries.last_mut()) {
            _ if words.is_empty() || words.starts_with('#') => {}
            _ if words.matches('"').count() % 2 == 1 => {
                return Err(format!("line {number} breaks off"));
            }
            (0, _) if words.ends_with(':') => {
                let specs = words.trim_end_matches(':').split(", ");
                let keys: Vec<String> = specs.map(|spec| spec.trim_matches('"').into()).collect();
                let (name, range) = split_at_sign(&keys[0]).unwrap_or((&keys[0], ""));
                let aliased = range
                    .strip_prefix("npm:")
                    .map(|spec| split_at_sign(spec).map_or(spec, |(name, _)| name));
                let package = Package::new(aliased.unwrap_or(name), "", origin(range));
                entries.push(Entry {
                    package,
                    keys,
                    needs: Vec::new(),
                });
            }
            (2, Some(entry)) if key == "version" => entry.package.version = value.into(),
            (2, Some(_)) => section = key,
            (4, Some(entry)) if section.ends_with("ependencies:") => {
                entry.needs.push(format!("{key}@{value}"))
            }
            (4, Some(_)) => {}
            _ => return Err(format!("line {number} is not in Yarn's notation")),
        }
    }
    Ok(entries)
}

fn berry(text: &str) -> Result<Vec<Entry>, String> {
    let document = yaml(text)?;
    let mut entries = Vec::new();
    // Its number changes with most releases and its layout does not, so the layout is what is
    // checked.
    for (specs, record) in yaml_entries(&document).filter(|(key, _)| key != "__metadata") {
        let resolution = record["resolution"].as_str().and_then(split_at_sign);
        let (name, source) = resolution.ok_or_else(|| format!("`{specs}` has no resolution"))?;
        let needs =
            yaml_entries(&record["dependencies"]).map(|(name, range)| (name, yaml_text(range)));
        let key = |spec: &str| spec.split("::").next().unwrap_or(spec).to_owned();
        entries.push(Entry {
            package: Package::new(name, &yaml_text(&record["version"]), origin(source)),
            keys: specs.split(", ").map(key).collect(),
            needs: needs
                .flat_map(|(name, range)| {
                    [format!("{name}@{range}"), format!("{name}@npm:{range}")]
                })
                .collect(),
        });
    }
    Ok(entries)
}

fn origin(source: &str) -> Origin {
    match source.split_once(':') {
        Some(("workspace", _)) => Origin::Own,
        Some(("file" | "link" | "portal", path)) if !path.contains(".tgz") => {
            Origin::Local(path.split(['#', ':']).next().map(Into::into))
        }
        _ => Origin::Fetched,
    }
}
