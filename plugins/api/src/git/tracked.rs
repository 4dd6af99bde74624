//! The files that git tracks. No ignore rule hides one from git, so none may hide one from a walk
//! of the project.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::Git;
use crate::{Context, Environment, Error, Result, follow_links, lock, with_slashes};

/// For how many checkouts the list is kept, so that a walk starts git only after the index has
/// changed.
const KEPT_LISTS: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The last one was used last.
static RECENT: Mutex<VecDeque<Arc<Tracked>>> = Mutex::new(VecDeque::new());

/// The names in one checkout's index.
pub struct Tracked {
    root: PathBuf,
    /// The index's size and time when the names were read.
    stamp: (u64, Option<SystemTime>),
    /// Why git gave no names, and when. A watcher asks for every ignored file, and must not start
    /// git each time.
    failure: Option<(Error, Instant)>,
    /// Sorted, and from `root`.
    names: Vec<Box<str>>,
}

impl Tracked {
    /// Returns the tracked files of the checkout that `path` is in, or `None` if there is no
    /// checkout or it has no index yet. This blocks.
    pub fn around(path: &Path, env: &Environment) -> Result<Option<Arc<Self>>> {
        let Some((root, index)) = locate(path) else {
            return Ok(None);
        };
        let Some(index) = index.metadata().ok().filter(|found| found.is_file()) else {
            return Ok(None);
        };
        let stamp = (index.len(), index.modified().ok());
        let known = lock(&RECENT)
            .iter()
            .find(|known| known.root == root && known.stamp == stamp)
            .cloned();
        let is_due = |known: &Arc<Self>| {
            known
                .failure
                .as_ref()
                .is_some_and(|(_, at)| at.elapsed() > RETRY_AFTER)
        };
        let tracked = match known.filter(|known| !is_due(known)) {
            Some(tracked) => tracked,
            None => {
                let listed = list(root, env);
                let failure = listed
                    .as_ref()
                    .err()
                    .map(|error| (error.clone(), Instant::now()));
                Arc::new(Self {
                    root: root.into(),
                    stamp,
                    failure,
                    names: listed.unwrap_or_default(),
                })
            }
        };
        let mut recent = lock(&RECENT);
        recent.retain(|other| other.root != root);
        if recent.len() == KEPT_LISTS {
            recent.pop_front();
        }
        recent.push_back(tracked.clone());
        tracked
            .failure
            .clone()
            .map_or(Ok(Some(tracked)), |(error, _)| Err(error))
    }

    /// Returns the file that changes whenever the tracked files around `path` do.
    pub fn index_of(path: &Path) -> Option<PathBuf> {
        locate(path).map(|(_, index)| index)
    }

    /// Returns whether this is a tracked file, or a folder with one in it.
    pub fn covers(&self, path: &Path) -> bool {
        let name = with_slashes(path.strip_prefix(&self.root).unwrap_or(path));
        self.names.binary_search(&name.into()).is_ok() || !self.names_under(path).is_empty()
    }

    fn names_under(&self, folder: &Path) -> &[Box<str>] {
        let Ok(inner) = folder.strip_prefix(&self.root) else {
            return &[];
        };
        if inner.as_os_str().is_empty() {
            return &self.names;
        }
        let prefix = with_slashes(inner) + "/";
        let rest = &self.names[self.names.partition_point(|name| **name < *prefix)..];
        &rest[..rest.partition_point(|name| name.starts_with(&prefix))]
    }
}

/// The top of the checkout around `path`, and its index.
fn locate(path: &Path) -> Option<(&Path, PathBuf)> {
    let root = path
        .ancestors()
        .find(|folder| folder.join(".git").exists())?;
    let mut git_dir = root.join(".git");
    // In a linked worktree or a submodule, it is a short file that names the real folder.
    if git_dir
        .metadata()
        .is_ok_and(|found| found.is_file() && found.len() < 8 << 10)
    {
        let pointer = std::fs::read_to_string(&git_dir).ok()?;
        git_dir = root.join(pointer.trim().strip_prefix("gitdir: ")?);
    }
    Some((root, git_dir.join("index")))
}

fn list(root: &Path, env: &Environment) -> Result<Vec<Box<str>>> {
    let git = Git::for_looking(root, env, false).with_work_tree(root);
    let printed = git.run_blocking(&["ls-files", "-t", "-z"], "", env)?;
    let printed = String::from_utf8_lossy(&printed);
    // A sparse checkout does not have the files that are tagged `S`.
    let present = printed
        .split_terminator('\0')
        .filter(|entry| !entry.starts_with('S'));
    let mut names: Vec<Box<str>> = present
        .filter_map(|entry| entry.get(2..))
        .map(Box::from)
        .collect();
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// Follows a walk that leaves out what is ignored, and then gives the tracked files that it has
/// missed.
#[derive(Default)]
pub struct Overlooked {
    hasher: RandomState,
    /// A hash of each path that the walk has met.
    met: Mutex<HashSet<u64>>,
    /// Submodules and other checkouts inside the walked folder.
    checkouts: Mutex<Vec<PathBuf>>,
}

impl Overlooked {
    /// Notes an entry that no ignore rule has hidden. Call it before any filter of the walk's own.
    pub fn meet(&self, path: &Path) {
        let hash = self.hasher.hash_one(path);
        lock(&self.met).insert(hash);
        if path.file_name().is_some_and(|name| name == ".git") {
            lock(&self.checkouts).extend(path.parent().map(PathBuf::from));
        }
    }

    /// Returns the regular files under `start` that are tracked and were not met. No link leads to
    /// one. This blocks.
    ///
    /// If git cannot list a checkout, the person is warned and the walk's result stands.
    pub fn files(&self, start: &Path, cx: &Context) -> Vec<PathBuf> {
        let mut folders = lock(&self.checkouts).clone();
        folders.retain(|folder| folder != start);
        folders.push(start.into());
        let mut missed = Vec::new();
        for folder in folders {
            match Tracked::around(&folder, cx.env()) {
                Ok(Some(tracked)) => missed.extend(self.missed_of(&tracked, &folder)),
                Ok(None) => {}
                Err(error) => cx.warn(format!(
                    "tracked files that are ignored are left out: {}",
                    error.message
                )),
            }
        }
        missed.sort();
        missed.dedup();
        missed
    }

    fn missed_of(&self, tracked: &Tracked, folder: &Path) -> Vec<PathBuf> {
        let met = lock(&self.met);
        let paths = tracked
            .names_under(folder)
            .iter()
            .map(|name| tracked.root.join(&**name));
        paths
            .filter(|path| !met.contains(&self.hasher.hash_one(path)))
            .filter(|path| {
                path.is_file() && path.starts_with(folder) && follow_links(path) == *path
            })
            .collect()
    }
}
