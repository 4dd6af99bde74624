//! `folders.json`: which folder each project's state belongs to, and how to know that folder under
//! another name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_protocol::{Home, Result, SessionSummary, Timestamp, path_digest};

use super::document;

/// Every checkout that the daemon has met, by its root.
pub struct Folders {
    home: Home,
    known: Mutex<Known>,
}

struct Known {
    by_root: BTreeMap<PathBuf, Folder>,
    is_saved: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// The wstack home's own identity. A home that was copied, as to a new machine, knows none of
    /// its folders.
    home: Option<Identity>,
    folders: Vec<Folder>,
}

/// The record of one checkout.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    /// Where the checkout is at present.
    pub root: PathBuf,
    /// The path whose digest names its state. That is its first root, unless another project had
    /// that before.
    pub origin: PathBuf,
    /// What tells its folder from any other. It is `None` until the folder has been seen, and on a
    /// file system that does not say when a folder was made.
    pub identity: Option<Identity>,
    /// For a linked worktree, its main checkout. Git's own pointer breaks when that is renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub main: Option<PathBuf>,
    /// The roots that it has had, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<Former<PathBuf>>,
    /// The folders that were at this root before and have not turned up since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predecessors: Vec<Former<Identity>>,
}

/// Something that held until a certain time.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Former<T> {
    /// What held.
    pub was: T,
    /// When it was found to have changed.
    pub until: Timestamp,
}

/// What a folder keeps when it is renamed, and no copy has.
///
/// The inode's number alone would not do, since the next new folder often gets that of a deleted
/// one. The device's number is left out because it may change with a reboot.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// The folder's number in its file system.
    pub inode: u64,
    /// When the folder was made, in nanoseconds since 1970.
    pub created: u64,
}

impl Identity {
    /// Returns a folder's identity, or `None` for anything but a folder, a link to one included.
    pub fn of(folder: &Path) -> Option<Self> {
        let metadata = folder
            .symlink_metadata()
            .ok()
            .filter(|metadata| metadata.is_dir())?;
        let created = metadata
            .created()
            .ok()?
            .duration_since(UNIX_EPOCH)
            .ok()
            .filter(|time| !time.is_zero())?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(windows)]
        let inode =
            winapi_util::file::information(winapi_util::Handle::from_path_any(folder).ok()?)
                .ok()?
                .file_index();
        Some(Self {
            inode,
            created: created.as_nanos().try_into().ok()?,
        })
    }
}

impl Folder {
    /// Returns the name of its folders under `projects` and `worktrees`.
    pub fn key(&self) -> String {
        path_digest(&self.origin)
    }

    /// Returns the folder that holds its state.
    pub fn state(&self, home: &Home) -> PathBuf {
        home.path().join("projects").join(self.key())
    }

    /// Puts the present places in the summary of one of its sessions, whose journal has those of
    /// its first day.
    pub fn locate(&self, session: &mut SessionSummary) {
        session.project.clone_from(&self.root);
        if session.main_checkout.is_some() && self.main.is_some() {
            session.main_checkout.clone_from(&self.main);
        }
    }
}

impl Folders {
    /// Reads the records of a home.
    pub fn open(home: &Home) -> Result<Self> {
        let stored: Stored = document::read(&file(home))?.unwrap_or_default();
        let was_copied = stored.home != home_identity(home);
        let mut by_root = BTreeMap::new();
        for mut folder in stored.folders {
            if was_copied {
                folder.identity = None;
            }
            by_root.insert(folder.root.clone(), folder);
        }
        Ok(Self {
            home: home.clone(),
            known: Mutex::new(Known {
                by_root,
                is_saved: true,
            }),
        })
    }

    /// Returns whether the file exists. It does not in a home in which only versions without it
    /// have run.
    pub fn is_stored(&self) -> bool {
        file(&self.home).exists()
    }

    /// Returns the record of this root.
    pub fn get(&self, root: &Path) -> Option<Folder> {
        lock(&self.known).by_root.get(root).cloned()
    }

    /// Returns the record of this root, or the one that it would be given.
    pub fn get_or_new(&self, root: &Path) -> Folder {
        let known = lock(&self.known);
        if let Some(folder) = known.by_root.get(root) {
            return folder.clone();
        }
        let mut origin = root.to_owned();
        // Only a project that has moved can have this path's digest.
        while known
            .by_root
            .values()
            .any(|folder| !folder.former.is_empty() && folder.origin == origin)
        {
            origin.push("+");
        }
        Folder {
            root: root.into(),
            origin,
            identity: None,
            main: None,
            former: Vec::new(),
            predecessors: Vec::new(),
        }
    }

    /// Returns the records that are wanted.
    pub fn matching(&self, is_wanted: impl Fn(&Folder) -> bool) -> Vec<Folder> {
        lock(&self.known)
            .by_root
            .values()
            .filter(|folder| is_wanted(folder))
            .cloned()
            .collect()
    }

    /// Returns every record by its [`key`](Folder::key).
    pub fn by_key(&self) -> HashMap<String, Folder> {
        lock(&self.known)
            .by_root
            .values()
            .map(|folder| (folder.key(), folder.clone()))
            .collect()
    }

    /// Adds or replaces a record, in memory.
    pub fn put(&self, folder: Folder) {
        let mut known = lock(&self.known);
        if known.by_root.get(&folder.root) != Some(&folder) {
            known.by_root.insert(folder.root.clone(), folder);
            known.is_saved = false;
        }
    }

    /// Gives a folder its new root, also in the records of its worktrees.
    pub fn rename(&self, from: &Path, to: &Path) {
        let mut known = lock(&self.known);
        let Some(mut folder) = known.by_root.remove(from) else {
            return;
        };
        folder.root = to.into();
        folder.former.push(Former {
            was: from.into(),
            until: Timestamp::now(),
        });
        known.by_root.insert(to.into(), folder);
        for worktree in known
            .by_root
            .values_mut()
            .filter(|folder| folder.main.as_deref() == Some(from))
        {
            worktree.main = Some(to.into());
        }
        known.is_saved = false;
    }

    /// Forgets the folders in which a command was run and nothing was stored.
    pub fn forget_unused(&self, has_jobs: impl Fn(&Path) -> bool) {
        let used =
            self.matching(|folder| folder.state(&self.home).exists() || has_jobs(&folder.root));
        let kept: HashSet<_> = used
            .into_iter()
            .flat_map(|folder| folder.main.into_iter().chain([folder.root]))
            .collect();
        lock(&self.known)
            .by_root
            .retain(|root, _| kept.contains(root));
    }

    /// Writes the records if they have changed. After a failure they hold in memory, and the next
    /// call tries again.
    pub fn save(&self) {
        let stored = {
            let mut known = lock(&self.known);
            if std::mem::replace(&mut known.is_saved, true) {
                return;
            }
            // JSON cannot hold any other path, and so no session can either.
            let folders = known
                .by_root
                .values()
                .filter(|folder| folder.root.to_str().is_some());
            Stored {
                home: home_identity(&self.home),
                folders: folders.cloned().collect(),
            }
        };
        if let Err(error) = document::write(&file(&self.home), &stored) {
            tracing::warn!("{}", error.message);
            lock(&self.known).is_saved = false;
        }
    }
}

fn file(home: &Home) -> PathBuf {
    home.path().join("folders.json")
}

fn home_identity(home: &Home) -> Option<Identity> {
    Identity::of(&wstack_api::follow_links(home.path()))
}
