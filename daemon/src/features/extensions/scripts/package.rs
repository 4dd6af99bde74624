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

pub struct Package {
    pub name: String,
    /// Where the code is.
    pub folder: PathBuf,
    pub manifest: Result<Arc<Manifest>>,
    /// No turn may run without it.
    pub is_required: bool,
    code: OnceLock<Result<Code>>,
}

pub struct Code {
    pub main: String,
    /// By their path in the folder.
    pub files: BTreeMap<String, String>,
}

impl Package {
    pub fn new(name: &str, folder: PathBuf, manifest: Result<Manifest>) -> Self {
        // What a manifest that cannot be read would have said is not known.
        let is_required = manifest
            .as_ref()
            .ok()
            .is_none_or(|it| it.failure_policy == Some(FailurePolicy::Closed));
        Self {
            name: name.into(),
            folder,
            manifest: manifest.map(Arc::new),
            is_required,
            code: OnceLock::new(),
        }
    }

    pub fn manifest(&self) -> Result<&Arc<Manifest>> {
        self.manifest.as_ref().map_err(Error::clone)
    }

    pub fn info(&self) -> ScriptInfo {
        let manifest = self.manifest().ok();
        ScriptInfo {
            name: self.name.clone(),
            version: manifest.map(|it| it.version.clone()).unwrap_or_default(),
            folder: self.folder.clone(),
            permissions: manifest
                .map(|it| it.permissions.clone())
                .unwrap_or_default(),
        }
    }

    /// May block.
    pub fn code(&self) -> Result<&Code> {
        self.code
            .get_or_init(|| read_code(&self.folder, self.manifest()?))
            .as_ref()
            .map_err(Error::clone)
    }
}

fn read_code(folder: &Path, manifest: &Manifest) -> Result<Code> {
    let (mut files, mut bytes) = (BTreeMap::new(), 0);
    // A link could lead to any of the user's files, so none is followed.
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .hidden(true)
        .filter_entry(|it| it.file_name() != "node_modules");
    for entry in walk.build() {
        let entry = entry
            .map_err(|cause| Error::failed(format!("cannot read the plugin's folder: {cause}")))?;
        let is_code = |end: &std::ffi::OsStr| {
            ["js", "mjs", "ts", "mts", "json"]
                .iter()
                .any(|it| end == *it)
        };
        if !entry.file_type().is_some_and(|it| it.is_file())
            || !entry.path().extension().is_some_and(is_code)
        {
            continue;
        }
        bytes += entry.metadata().map_or(0, |it| it.len());
        if bytes > MAX_BYTES || files.len() == MAX_FILES {
            return Err(Error::invalid(format!(
                "a plugin may have {MAX_FILES} modules of {} MiB in all",
                MAX_BYTES >> 20
            ))
            .hint("keep it in a folder of its own"));
        }
        let name = with_slashes(entry.path().strip_prefix(folder).unwrap_or(entry.path()));
        let content = std::fs::read(entry.path())
            .map_err(|cause| Error::io(format!("read `{name}`"), cause))?;
        files.insert(name, wstack_text::decode(&content).text);
    }
    let named = manifest
        .main
        .as_deref()
        .map(|it| it.trim_start_matches("./"));
    let candidates = named.map_or(vec!["index.ts", "index.js", "index.mjs"], |it| vec![it]);
    let main = candidates
        .iter()
        .find(|it| files.contains_key(**it))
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
