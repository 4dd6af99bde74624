//! Picks the part of Cargo's `target` that is right in any checkout: the artefacts of the packages
//! that come from a registry or from git.
//!
//! Cargo judges the project's own artefacts by the times of files, and they have the checkout's
//! path compiled in. They are never copied, and they are most of what makes a `target` large.

use std::collections::HashSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use wstack_api::resolved;

use crate::base::storage;

/// The folder with one entry, named `<package>-<hash>`, for each unit that was built.
const FINGERPRINTS: &str = ".fingerprint";
/// The folders of a profile whose entries have a unit's hash in their names.
const UNIT_FOLDERS: [&str; 3] = [FINGERPRINTS, "build", "deps"];

/// The artefacts to copy from one `target`.
pub struct Artefacts {
    /// The folders like `debug` and `wasm32-wasip1/release`, from `target`.
    profiles: Vec<PathBuf>,
    /// The hashes of the units to copy.
    hashes: HashSet<String>,
}

/// Returns whether Cargo builds in this folder.
pub fn is_target(folder: &Path) -> bool {
    folder.join(".rustc_info.json").exists()
        || folder.ends_with("target") && !profiles(folder).is_empty()
}

impl Artefacts {
    /// Looks at the `target` of the checkout at `root`.
    pub fn of(target: &Path, root: &Path) -> Self {
        let packages = foreign_packages(target, root);
        let profiles = profiles(target);
        let mut hashes = HashSet::new();
        for profile in &profiles {
            let profile = target.join(profile);
            for unit in storage::entries(&profile.join(FINGERPRINTS)) {
                let unit = unit.file_name().to_string_lossy().into_owned();
                if let Some((package, hash)) = unit.rsplit_once('-')
                    && packages.contains(package)
                    && !reads_sources(&profile.join("build").join(&unit), target, root)
                {
                    hashes.insert(hash.to_owned());
                }
            }
        }
        Self { profiles, hashes }
    }

    /// Returns whether the file or folder with this path from `target` is copied.
    pub fn includes(&self, name: &Path) -> bool {
        if name == Path::new("CACHEDIR.TAG") || name == Path::new(".gitignore") {
            return true;
        }
        self.profiles.iter().any(|profile| {
            let Ok(inside) = name.strip_prefix(profile) else {
                return profile.starts_with(name);
            };
            let mut parts = inside.iter().map(|part| part.to_string_lossy());
            let is_unit_folder = parts
                .next()
                .is_none_or(|part| UNIT_FOLDERS.contains(&&*part));
            is_unit_folder && parts.next().is_none_or(|entry| self.has_hash_of(&entry))
        })
    }

    /// Whether a name like `libserde-1f3a9c20.rlib` is that of a unit to copy.
    fn has_hash_of(&self, entry: &str) -> bool {
        let stem = entry.split('.').next().unwrap_or(entry);
        let hash = stem.rsplit('-').next().unwrap_or(stem);
        self.hashes.contains(hash)
    }
}

fn profiles(target: &Path) -> Vec<PathBuf> {
    let is_folder = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    let mut found = Vec::new();
    for entry in storage::entries(target).filter(is_folder) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().join(FINGERPRINTS).is_dir() {
            found.push(name);
            continue;
        }
        for inner in storage::entries(&entry.path()).filter(is_folder) {
            if inner.path().join(FINGERPRINTS).is_dir() {
                found.push(name.join(inner.file_name()));
            }
        }
    }
    found
}

/// Returns the names that the nearest lockfile has only for packages from elsewhere.
fn foreign_packages(target: &Path, root: &Path) -> HashSet<String> {
    let mut folders = target.ancestors().take_while(|step| step.starts_with(root));
    let bytes = folders.find_map(|folder| resolved::read(&folder.join("Cargo.lock")).ok());
    let text = String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default();
    let lockfile = text.parse::<toml::Table>().unwrap_or_default();
    let packages = lockfile.get("package").and_then(toml::Value::as_array);
    let mut foreign = HashSet::new();
    let mut own = HashSet::new();
    for package in packages.into_iter().flatten() {
        let name = package.get("name").and_then(toml::Value::as_str);
        if package.get("source").is_some() {
            foreign.extend(name.map(String::from));
        } else {
            own.extend(name.map(String::from));
        }
    }
    &foreign - &own
}

/// Whether what a unit's build script printed names a part of the checkout. Cargo itself moves the
/// paths into `target` that it finds there.
fn reads_sources(unit: &Path, target: &Path, root: &Path) -> bool {
    let printed = resolved::read(&unit.join("output")).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed).replace(&*target.to_string_lossy(), "");
    printed.contains(&*root.to_string_lossy())
}
