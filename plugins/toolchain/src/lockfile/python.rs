//! What is installed in a Python environment, for projects without a lockfile.

use std::path::{Path, PathBuf};

use super::{Ecosystem, Entry, Lockfile, Origin, Package};
use crate::manifest::python_requirement;

/// A distribution's `METADATA`: mail headers, then its description.
pub struct Metadata {
    /// The distribution's `.dist-info` folder.
    pub folder: PathBuf,
    headers: Vec<(String, String)>,
}

impl Metadata {
    /// Returns the names of the `.dist-info` folders, which change whenever something is installed.
    pub fn folders(site_packages: &Path) -> Vec<String> {
        let entries = site_packages.read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| name.ends_with(".dist-info")).collect();
        names.sort();
        names
    }

    /// Returns the name and the version in a folder's name.
    pub fn identity(folder: &str) -> (&str, &str) {
        folder
            .trim_end_matches(".dist-info")
            .rsplit_once('-')
            .unwrap_or((folder, ""))
    }

    /// Reads the metadata in a folder. It has no headers if it cannot be read.
    pub fn read(folder: PathBuf) -> Self {
        let text = wstack_text::read(folder.join("METADATA")).unwrap_or_default();
        let mut headers = Vec::<(String, String)>::new();
        for line in text.lines().take_while(|line| !line.is_empty()) {
            match headers.last_mut() {
                Some((_, value)) if line.starts_with([' ', '\t']) => {
                    value.extend(["\n", line.trim_start_matches([' ', '\t', '|'])])
                }
                _ => headers.extend(
                    line.split_once(':')
                        .map(|(name, value)| (name.into(), value.trim().into())),
                ),
            }
        }
        Self { folder, headers }
    }

    /// Returns the values of every header with this name.
    pub fn all<'a>(&'a self, header: &'a str) -> impl Iterator<Item = &'a str> {
        self.headers
            .iter()
            .filter(move |(name, _)| name.eq_ignore_ascii_case(header))
            .map(|(_, value)| value.as_str())
    }
}

impl Lockfile {
    /// Returns what is installed in an environment. `folders` is as [`Metadata::folders`] gave it,
    /// now or earlier.
    pub fn of_environment<'a>(
        site_packages: &Path,
        folders: impl Iterator<Item = &'a str>,
    ) -> Self {
        let entry = |folder| {
            let (name, version) = Metadata::identity(folder);
            let metadata = Metadata::read(site_packages.join(folder));
            let source =
                wstack_text::read(metadata.folder.join("direct_url.json")).unwrap_or_default();
            let source: serde_json::Value = serde_json::from_str(&source).unwrap_or_default();
            let origin = match source.get("dir_info") {
                Some(folder) if folder["editable"] == true => Origin::Own,
                Some(_) => Origin::Local(None),
                None => Origin::Fetched,
            };
            // Most extras are not what brought a package in.
            let needs = metadata
                .all("Requires-Dist")
                .filter(|requirement| !requirement.contains("extra =="));
            let name = Ecosystem::Python.normalise(name);
            Entry {
                package: Package::new(&name, version, origin),
                needs: needs
                    .filter_map(python_requirement)
                    .map(|(name, _)| name)
                    .collect(),
                keys: vec![name],
            }
        };
        Self::linked(folders.map(entry).collect())
    }
}
