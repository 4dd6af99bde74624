//! What is installed in a Python environment, for projects without a lockfile.

use std::path::{Path, PathBuf};

use super::{Ecosystem, Entry, Lockfile, Origin, Package};
use crate::manifest::python_requirement;

/// A distribution's `METADATA`: mail headers, then its description.
pub struct Metadata {
    /// Its `.dist-info`.
    pub folder: PathBuf,
    headers: Vec<(String, String)>,
}

impl Metadata {
    /// The names of the folders, which change whenever something is installed.
    pub fn folders(site_packages: &Path) -> Vec<String> {
        let entries = site_packages.read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|it| it.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|it| it.ends_with(".dist-info")).collect();
        names.sort();
        names
    }

    /// The name and the version in a folder's name.
    pub fn identity(folder: &str) -> (&str, &str) {
        folder
            .trim_end_matches(".dist-info")
            .rsplit_once('-')
            .unwrap_or((folder, ""))
    }

    /// It has no headers if it cannot be read.
    pub fn read(folder: PathBuf) -> Self {
        let text = wstack_text::read(folder.join("METADATA")).unwrap_or_default();
        let mut headers = Vec::<(String, String)>::new();
        for line in text.lines().take_while(|it| !it.is_empty()) {
            match (line.starts_with([' ', '\t']), headers.last_mut()) {
                (true, Some((_, value))) => {
                    value.extend(["\n", line.trim_start_matches([' ', '\t', '|'])])
                }
                _ => headers.extend(
                    line.split_once(':')
                        .map(|(name, it)| (name.into(), it.trim().into())),
                ),
            }
        }
        Self { folder, headers }
    }

    pub fn all<'a>(&'a self, header: &'a str) -> impl Iterator<Item = &'a str> {
        self.headers
            .iter()
            .filter(move |(name, _)| name.eq_ignore_ascii_case(header))
            .map(|it| it.1.as_str())
    }
}

impl Lockfile {
    /// `folders` is as [`Metadata::folders`] gave it, now or earlier.
    pub fn of_environment<'a>(
        site_packages: &Path,
        folders: impl Iterator<Item = &'a str>,
    ) -> Self {
        let entry = |folder| {
            let ((name, version), metadata) = (
                Metadata::identity(folder),
                Metadata::read(site_packages.join(folder)),
            );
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
                .filter(|it| !it.contains("extra =="));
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
