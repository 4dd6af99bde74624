//! A plugin's files. They are read once, so that an edit applies at a reload and not at some
//! restart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use wstack_api::{Error, Result, with_slashes};
use wstack_protocol::ScriptInfo;

use super::manifest::Manifest;
use crate::features::extensions::outcome::FailurePolicy;

const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 8 << 20;

/// A plugin's manifest and code.
pub struct Package {
    /// The plugin's name.
    pub name: String,
    /// Where the code is.
    pub folder: PathBuf,
    /// Its manifest, or why that cannot be read.
    pub manifest: Result<Arc<Manifest>>,
    /// No turn may run without it.
    pub is_required: bool,
    code: OnceLock<Result<Code>>,
}

/// A plugin's modules.
pub struct Code {
    /// The module that is imported first.
    pub main: String,
    /// The text of each module, by its path in the folder.
    pub files: BTreeMap<String, String>,
}

impl Package {
    /// Creates a package whose code is read on first use.
    pub fn new(name: &str, folder: PathBuf, manifest: Result<Manifest>) -> Self {
        // What a manifest that cannot be read would have said is not known.
        let is_required = manifest
            .as_ref()
            .ok()
            .is_none_or(|manifest| manifest.failure_policy == Some(FailurePolicy::Closed));
        Self {
            name: name.into(),
            folder,
            manifest: manifest.map(Arc::new),
            is_required,
            code: OnceLock::new(),
        }
    }

    /// Returns the manifest, or why it cannot be read.
    pub fn manifest(&self) -> Result<&Arc<Manifest>> {
        self.manifest.as_ref().map_err(Error::clone)
    }

    /// Describes the plugin for a client.
    pub fn info(&self) -> ScriptInfo {
        let manifest = self.manifest().ok();
        ScriptInfo {
            name: self.name.clone(),
            version: manifest
                .map(|manifest| manifest.version.clone())
                .unwrap_or_default(),
            folder: self.folder.clone(),
            permissions: manifest
                .map(|manifest| manifest.permissions.clone())
                .unwrap_or_default(),
        }
    }

    /// Returns the code, which it reads the first time. May block.
    pub fn code(&self) -> Result<&Code> {
        self.code
            .get_or_init(|| read_code(&self.folder, self.manifest()?))
            .as_ref()
            .map_err(Error::clone)
    }
}

fn read_code(folder: &Path, manifest: &Manifest) -> Result<Code> {
    let mut files = BTreeMap::new();
    let mut bytes = 0;
    // A link could lead to any of the user's files, so none is followed.
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .hidden(true)
        .filter_entry(|entry| entry.file_name() != "node_modules");
    for entry in walk.build() {
        let entry = entry
            .map_err(|cause| Error::failed(format!("cannot read the plugin's folder: {cause}")))?;
        let is_code = |end: &std::ffi::OsStr| {
            ["js", "mjs", "ts", "mts", "json"]
                .iter()
                .any(|known| end == *known)
        };
        if !entry.file_type().is_some_and(|kind| kind.is_file())
            || !entry.path().extension().is_some_and(is_code)
        {
            continue;
        }
        bytes += entry.metadata().map_or(0, |found| found.len());
        if bytes > MAX_BYTES || files.len() == MAX_FILES {
            return Err(Error::invalid(format!(
                "a plugin may have {MAX_FILES} modules of {} MiB in all",
                MAX_BYTES >> 20
            ))
            .hint("keep it in a folder of its own"));
        }
        let name = with_slashes(entry.path().strip_prefix(folder).unwrap_or(entry.path()));
        let content = wstack_api::resolved::read(entry.path())
            .map_err(|cause| Error::io(format!("read `{name}`"), cause))?;
        files.insert(name, wstack_text::decode(&content).text);
    }
    let candidates = match &manifest.main {
        Some(main) => vec![main.trim_start_matches("./")],
        None => vec!["index.ts", "index.js", "index.mjs"],
    };
    let main = candidates
        .iter()
        .find(|name| files.contains_key(**name))
        .ok_or_else(|| {
            Error::invalid(format!(
                "`{}` has no module `{}`",
                folder.display(),
                candidates[0]
            ))
            .hint(
                "`main` in plugin.json must name a JavaScript or TypeScript file inside the folder",
            )
        })?;
    Ok(Code {
        main: (*main).into(),
        files,
    })
}
