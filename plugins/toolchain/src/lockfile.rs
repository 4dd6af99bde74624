//! The packages that a project has locked or installed, and which of them needs which.

mod go;
mod npm;
mod pnpm;
mod python;
mod tables;
#[cfg(test)]
mod tests;
mod yarn;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

pub use self::go::{escaped as escaped_go_path, with_checksums as go_with_checksums};
pub use self::python::Metadata;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ecosystem {
    Npm,
    Python,
    Cargo,
    Go,
}

impl Ecosystem {
    pub const ALL: [Self; 4] = [Self::Npm, Self::Python, Self::Cargo, Self::Go];

    /// Spellings that the registry treats as one.
    pub fn normalise(self, name: &str) -> String {
        match self {
            Self::Python => name.to_lowercase().replace(['_', '.'], "-"),
            Self::Cargo => name.to_lowercase().replace('_', "-"),
            Self::Npm | Self::Go => name.to_lowercase(),
        }
    }
}

pub struct Format {
    pub file: &'static str,
    pub ecosystem: Ecosystem,
    /// Fails with the reason.
    pub read: fn(&str) -> Result<Lockfile, String>,
}

pub const FORMATS: [Format; 8] = [
    Format {
        file: "package-lock.json",
        ecosystem: Ecosystem::Npm,
        read: npm::read,
    },
    Format {
        file: "npm-shrinkwrap.json",
        ecosystem: Ecosystem::Npm,
        read: npm::read,
    },
    Format {
        file: "pnpm-lock.yaml",
        ecosystem: Ecosystem::Npm,
        read: pnpm::read,
    },
    Format {
        file: "yarn.lock",
        ecosystem: Ecosystem::Npm,
        read: yarn::read,
    },
    Format {
        file: "uv.lock",
        ecosystem: Ecosystem::Python,
        read: tables::uv,
    },
    Format {
        file: "poetry.lock",
        ecosystem: Ecosystem::Python,
        read: tables::poetry,
    },
    Format {
        file: "Cargo.lock",
        ecosystem: Ecosystem::Cargo,
        read: tables::cargo,
    },
    Format {
        file: "go.mod",
        ecosystem: Ecosystem::Go,
        read: go::read,
    },
];

#[derive(Debug, Default)]
pub struct Lockfile {
    pub packages: Vec<Package>,
}

#[derive(Debug, Clone, Default)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub origin: Origin,
    /// The project itself asks for it.
    pub is_direct: bool,
    /// Only npm records it.
    pub license: Option<String>,
    /// Positions in the lockfile.
    pub needs: Vec<usize>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Origin {
    #[default]
    Fetched,
    /// A folder, with its path from the lockfile where that is recorded.
    Local(Option<String>),
    /// The project, or a member of its workspace.
    Own,
}

impl Lockfile {
    /// Joins packages by the keys that they go by and the keys that they need.
    fn linked(entries: Vec<Entry>) -> Self {
        let keyed = entries
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.keys.iter().map(move |key| (key, at)));
        let positions: HashMap<_, _> = keyed.collect();
        let link = |entry: &Entry| Package {
            needs: entry
                .needs
                .iter()
                .filter_map(|key| positions.get(key).copied())
                .collect(),
            ..entry.package.clone()
        };
        let mut packages: Vec<_> = entries.iter().map(link).collect();
        let own = packages.iter().filter(|it| it.origin == Origin::Own);
        for at in Vec::from_iter(own.flat_map(|it| it.needs.clone())) {
            packages[at].is_direct = true;
        }
        Self { packages }
    }

    /// All but the project's own, with their positions.
    pub fn dependencies(&self) -> impl Iterator<Item = (usize, &Package)> {
        self.packages
            .iter()
            .enumerate()
            .filter(|(_, it)| it.origin != Origin::Own)
    }

    /// Of the direct dependencies. Where the format does not tell, those are the ones that nothing
    /// needs.
    pub fn direct_versions(&self) -> BTreeMap<String, String> {
        let needed = BTreeSet::from_iter(self.packages.iter().flat_map(|it| &it.needs));
        let tells = self.packages.iter().any(|it| it.is_direct);
        let direct = self
            .dependencies()
            .filter(|(at, it)| it.is_direct || !tells && !needed.contains(at));
        direct
            .map(|(_, it)| (it.name.clone(), it.version.clone()))
            .collect()
    }

    /// The shortest way from a direct dependency to this package, both included.
    pub fn route(&self, to: usize) -> Vec<&Package> {
        let mut needed_by = vec![Vec::new(); self.packages.len()];
        self.dependencies()
            .for_each(|(at, it)| it.needs.iter().for_each(|need| needed_by[*need].push(at)));
        let (mut next, mut open, mut start) =
            (HashMap::from([(to, None)]), VecDeque::from([to]), to);
        while let Some(reached) = open.pop_front() {
            start = reached;
            if self.packages[start].is_direct {
                break;
            }
            for &at in &needed_by[start] {
                next.entry(at).or_insert_with(|| {
                    open.push_back(at);
                    Some(start)
                });
            }
        }
        std::iter::successors(Some(start), |at| next[at])
            .map(|at| &self.packages[at])
            .collect()
    }
}

/// A package whose needs are still names, in the lockfile's own notation.
#[derive(Default)]
struct Entry {
    package: Package,
    keys: Vec<String>,
    needs: Vec<String>,
}

impl Package {
    fn new(name: &str, version: &str, origin: Origin) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            origin,
            ..Self::default()
        }
    }
}

/// `@scope/name@rest` as its name and the rest.
fn split_at_sign(spec: &str) -> Option<(&str, &str)> {
    let (at, _) = spec.match_indices('@').find(|(at, _)| *at > 0)?;
    Some((&spec[..at], &spec[at + 1..]))
}

fn unknown_version(version: impl std::fmt::Display) -> String {
    format!("its format has version {version}, which is not known")
}

/// Of a stream of documents, the last.
fn yaml(text: &str) -> Result<yaml_rust2::Yaml, String> {
    wstack_text::yaml::load(text)?
        .into_iter()
        .next_back()
        .ok_or_else(|| "it is empty".into())
}

fn yaml_entries(map: &yaml_rust2::Yaml) -> impl Iterator<Item = (String, &yaml_rust2::Yaml)> {
    map.as_hash()
        .into_iter()
        .flatten()
        .map(|(key, value)| (yaml_text(key), value))
}

/// `1.0` and `2` are numbers to YAML.
fn yaml_text(value: &yaml_rust2::Yaml) -> String {
    match value {
        yaml_rust2::Yaml::String(text) | yaml_rust2::Yaml::Real(text) => text.clone(),
        yaml_rust2::Yaml::Integer(number) => number.to_string(),
        _ => String::new(),
    }
}
