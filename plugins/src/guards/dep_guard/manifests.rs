//! The packages that a write adds to a manifest. The next install or build fetches them without
//! naming them.

use wstack_api::FileWrite;
use wstack_toolchain::manifest;

use super::installs::Package;

pub fn added_packages(write: &FileWrite) -> Vec<Package> {
    let file = write.path.relative().rsplit('/').next().unwrap_or_default();
    let Some(ecosystem) = manifest::ecosystem_of(file) else {
        return Vec::new();
    };
    let before = wstack_text::decode(write.before.as_deref().unwrap_or_default()).text;
    let after = wstack_text::decode(write.after.as_deref().unwrap_or_default()).text;
    let listed_before = manifest::requirements(file, &before);
    let is_new = |name: &String| match &listed_before {
        Ok(listed) => !listed.contains_key(name),
        Err(_) => !before.contains(name),
    };
    let names = manifest::requirements(file, &after)
        .unwrap_or_default()
        .into_keys()
        .filter(is_new);
    let as_package = |name: String| Package {
        ecosystem,
        name: ecosystem.normalise(&name),
        unpinned: false,
        foreign: false,
        only_runs: false,
    };
    names.map(as_package).collect()
}
