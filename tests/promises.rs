//! What a release offered and stored still works. Each has a folder in `promises`, which is never
//! changed.
//!
//! `cargo e2e record_this_release -- --ignored` adds the folder of this version.

mod home;
mod interface;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/promises");

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(FOLDER).unwrap().map(|it| it.unwrap().path());
    entries.filter(|it| it.is_dir()).collect()
}

fn load(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn save(path: &Path, text: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn this_version_is_recorded() {
    assert!(releases().contains(&Path::new(FOLDER).join(env!("CARGO_PKG_VERSION"))));
}

#[test]
#[ignore = "it writes into the repository"]
fn record_this_release() {
    let release = Path::new(FOLDER).join(env!("CARGO_PKG_VERSION"));
    assert!(!release.exists(), "this version is recorded already");
    interface::record(&release);
    home::record(&release);
}
