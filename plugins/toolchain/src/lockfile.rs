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

use yaml_rust2::Yaml;

pub use self::go::{escaped as escaped_go_path, with_checksums as go_with_checksums};
pub use self::python::Metadata;

/// A registry of packages, with the tools around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ecosystem {
    Npm,
    Python,
    Cargo,
    Go,
}

impl Ecosystem {
    /// Every ecosystem.
    pub const ALL: [Self; 4] = [Self::Npm, Self::Python, Self::Cargo, Self::Go];

    /// Returns one spelling for all the names that the registry treats as the same.
    pub fn normalise(self, name: &str) -> String {
        match self {
            Self::Python => name.to_lowercase().replace(['_', '.'], "-"),
            Self::Cargo => name.to_lowercase().replace('_', "-"),
            Self::Npm | Self::Go => name.to_lowercase(),
        }
    }
}

/// A kind of lockfile.
pub struct Format {
    /// The name of the file.
    pub file: &'static str,
    pub ecosystem: Ecosystem,
    /// The parser, which fails with the reason.
    pub read: fn(&str) -> Result<Lockfile, String>,
}

/// Every kind of lockfile that can be read.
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

/// The packages of one lockfile or one installation.
#[derive(Debug, Default)]
pub struct Lockfile {
    pub packages: Vec<Package>,
}

/// One version of one package.
#[derive(Debug, Clone, Default)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub origin: Origin,
    /// Whether the project itself asks for it.
    pub is_direct: bool,
    /// The licence, which only npm records.
    pub license: Option<String>,
    /// The positions in the lockfile of the packages that it needs.
    pub needs: Vec<usize>,
}

/// Where a package comes from.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Origin {
    /// A registry or another server.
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
        let mut positions = HashMap::new();
        for (at, entry) in entries.iter().enumerate() {
            positions.extend(entry.keys.iter().map(|key| (key, at)));
        }
        let mut packages = Vec::new();
        let mut direct = Vec::<usize>::new();
        for entry in &entries {
            let needs = entry.needs.iter().filter_map(|key| positions.get(key));
            let package = Package {
                needs: needs.copied().collect(),
                ..entry.package.clone()
            };
            if package.origin == Origin::Own {
                direct.extend(&package.needs);
            }
            packages.push(package);
        }
        for at in direct {
            packages[at].is_direct = true;
        }
        Self { packages }
    }

    /// Returns all packages but the project's own, with their positions.
    pub fn dependencies(&self) -> impl Iterator<Item = (usize, &Package)> {
        self.packages
            .iter()
            .enumerate()
            .filter(|(_, package)| package.origin != Origin::Own)
    }

    /// Returns the versions of the direct dependencies. Where the format does not tell which those
    /// are, they are the ones that nothing needs.
    pub fn direct_versions(&self) -> BTreeMap<String, String> {
        let needed = BTreeSet::from_iter(self.packages.iter().flat_map(|package| &package.needs));
        let format_tells = self.packages.iter().any(|package| package.is_direct);
        let mut versions = BTreeMap::new();
        for (at, package) in self.dependencies() {
            if package.is_direct || (!format_tells && !needed.contains(&at)) {
                versions.insert(package.name.clone(), package.version.clone());
            }
        }
        versions
    }

    /// Returns the shortest way from a direct dependency to this package, both included.
    pub fn route(&self, to: usize) -> Vec<&Package> {
        let mut needed_by = vec![Vec::new(); self.packages.len()];
        for (at, package) in self.dependencies() {
            for &need in &package.needs {
                needed_by[need].push(at);
            }
        }
        // This searches backwards from `to`, and notes for each package the next one on the way.
        let mut next = HashMap::from([(to, None)]);
        let mut open = VecDeque::from([to]);
        let mut start = to;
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

/// Splits `@scope/name@rest` into its name and the rest.
fn split_at_sign(spec: &str) -> Option<(&str, &str)> {
    let (at, _) = spec.match_indices('@').find(|(at, _)| *at > 0)?;
    Some((&spec[..at], &spec[at + 1..]))
}

fn unknown_version(version: impl std::fmt::Display) -> String {
    format!("its format has version {version}, which is not known")
}

/// Returns the last document of a YAML stream.
fn yaml(text: &str) -> Result<Yaml, String> {
    wstack_text::yaml::load(text)?
        .into_iter()
        .next_back()
        .ok_or_else(|| "it is empty".into())
}

fn yaml_entries(map: &Yaml) -> impl Iterator<Item = (String, &Yaml)> {
    map.as_hash()
        .into_iter()
        .flatten()
        .map(|(key, value)| (yaml_text(key), value))
}

/// Returns a scalar as text, since versions such as `1.0` and `2` are numbers to YAML.
fn yaml_text(value: &Yaml) -> String {
    match value {
        Yaml::String(text) | Yaml::Real(text) => text.clone(),
        Yaml::Integer(number) => number.to_string(),
        _ => String::new(),
    }
}
