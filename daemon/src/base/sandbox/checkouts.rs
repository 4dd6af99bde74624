//! Finds the checkouts that git enters when it is run at the top of a project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wstack_api::git::GitFolders;
use wstack_api::{Environment, follow_links, lock, resolved};

use crate::base::git::Git;

/// The mode of a submodule, as an index stores it.
const SUBMODULE_MODE: [u8; 4] = 0o160_000_u32.to_be_bytes();
/// The name of the extension with which an index leaves its entries to another file.
const SPLIT_INDEX: [u8; 4] = *b"link";

/// A project's own checkout or else those directly in it, the repositories that their indexes list,
/// and so on inwards.
pub struct Checkouts {
    /// The project's root.
    pub root: PathBuf,
    /// The session's variables, without the project's own programs.
    pub env: Environment,
    listings: Mutex<HashMap<PathBuf, Listing>>,
    link: Mutex<Option<Link>>,
}

/// Where one version of a project's `.git` file leads, if that is beyond the project.
struct Link {
    version: String,
    private: PathBuf,
    common: PathBuf,
}

/// The submodules that one version of an index lists.
#[derive(Clone)]
struct Listing {
    version: String,
    submodules: Vec<PathBuf>,
}

impl Checkouts {
    /// Creates a finder that remembers nothing yet.
    pub fn new(root: &Path, env: &Environment) -> Self {
        let installed = wstack_api::InstalledPrograms::apart_from(root, env);
        Self {
            root: root.into(),
            env: env.clone().with_search_path(installed.search_path()),
            listings: Mutex::default(),
            link: Mutex::default(),
        }
    }

    /// Returns the folders that have a `.git`, each before those in it. This starts git only if an
    /// index has changed and may list a submodule.
    pub fn all(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut waiting = vec![self.root.clone()];
        // A project that is no repository is often a folder of them.
        if self.root.join(".git").symlink_metadata().is_err() {
            let entries = crate::base::storage::entries(&self.root);
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            waiting.extend(folders.map(|entry| entry.path()));
        }
        while let Some(folder) = waiting.pop() {
            let is_resolved = || folder == self.root || follow_links(&folder) == folder;
            if folder.join(".git").symlink_metadata().is_ok() && is_resolved() {
                waiting.extend(self.submodules_of(&folder).unwrap_or_default());
                found.push(folder);
            }
        }
        found
    }

    /// Returns the git folders of a checkout whose path is resolved. This is asked several times
    /// for each command, so the usual cases take two looks at most.
    pub fn git_folders_of(&self, checkout: &Path) -> GitFolders {
        let entry = checkout.join(".git");
        match entry.symlink_metadata() {
            Ok(found) if found.is_dir() && entry.join("commondir").symlink_metadata().is_err() => {
                GitFolders {
                    private: entry.clone(),
                    common: entry,
                }
            }
            Ok(found) if found.is_file() && checkout == self.root => {
                self.follow_link(version_of(&found))
            }
            _ => GitFolders::of(checkout),
        }
    }

    /// Returns where this version of the project's `.git` file leads.
    fn follow_link(&self, version: String) -> GitFolders {
        let mut link = lock(&self.link);
        if let Some(link) = link.as_ref().filter(|link| link.version == version) {
            return GitFolders {
                private: link.private.clone(),
                common: link.common.clone(),
            };
        }
        let folders = GitFolders::of(&self.root);
        // A command could change the way to a folder in the project.
        let is_beyond = |folder: &Path| !folder.starts_with(&self.root);
        if is_beyond(&folders.private) && is_beyond(&folders.common) {
            *link = Some(Link {
                version,
                private: folders.private.clone(),
                common: folders.common.clone(),
            });
        }
        folders
    }

    fn submodules_of(&self, checkout: &Path) -> Option<Vec<PathBuf>> {
        let index = follow_links(&self.git_folders_of(checkout).private.join("index"));
        let version = version_of(&index.metadata().ok()?);
        let known = lock(&self.listings).get(checkout).cloned();
        if let Some(known) = known.filter(|known| known.version == version) {
            return Some(known.submodules);
        }
        let bytes = resolved::read(&index).ok()?;
        let has = |mark: &[u8; 4]| memchr::memmem::find(&bytes, mark).is_some();
        let mut submodules = Vec::new();
        if has(&SUBMODULE_MODE) || has(&SPLIT_INDEX) && has_shared_index(&index) {
            let names = Git::at(checkout, &self.env)?.submodules().ok()?;
            submodules.extend(names.iter().map(|name| checkout.join(name)));
        }
        let listing = Listing {
            version,
            submodules: submodules.clone(),
        };
        lock(&self.listings).insert(checkout.into(), listing);
        Some(submodules)
    }
}

fn has_shared_index(index: &Path) -> bool {
    let mut beside = crate::base::storage::entries(index.parent().unwrap_or(index));
    beside.any(|entry| {
        let name = entry.file_name();
        name.as_encoded_bytes().starts_with(b"sharedindex.")
    })
}

/// Returns a text that changes whenever the file does. A command cannot set these values.
#[cfg(unix)]
fn version_of(file: &std::fs::Metadata) -> String {
    use std::os::unix::fs::MetadataExt;

    format!("{} {} {}", file.ino(), file.ctime(), file.ctime_nsec())
}

#[cfg(windows)]
fn version_of(file: &std::fs::Metadata) -> String {
    format!("{:?}", file.modified().ok())
}
