//! The project's files that are tracked or not ignored. Only a changed folder, ignore file or git
//! index makes it walk again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wstack_api::git::{Overlooked, Tracked};
use wstack_api::{Context, Error, Result, with_slashes};

use crate::{Gap, Gaps};

const MAX_FILES: usize = 200_000;
const NEVER_ENTERED: [&str; 6] = [".git", ".hg", ".jj", "node_modules", "__pycache__", ".venv"];
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// What shows that a file or a folder has changed.
#[derive(Clone, Default)]
pub struct Stamp {
    /// `None` if it is missing.
    facts: Option<(u64, Option<SystemTime>, [i64; 3])>,
    is_too_large: bool,
    /// It changed so shortly before that a further change could bear the same time.
    is_recent: bool,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let Ok(found) = path.symlink_metadata() else {
            return Self::default();
        };
        #[cfg(unix)]
        let identity = {
            use std::os::unix::fs::MetadataExt;
            [found.ino() as i64, found.ctime(), found.ctime_nsec()]
        };
        #[cfg(not(unix))]
        let identity = [0; 3];
        let modified = found.modified().ok();
        let is_coarse = modified
            .and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok())
            .is_some_and(|it| it.subsec_nanos() == 0);
        let tick = Duration::from_millis(if is_coarse { 2000 } else { 20 });
        let is_recent = modified
            .and_then(|it| it.elapsed().ok())
            .is_some_and(|age| age < tick);
        Self {
            facts: Some((found.len(), modified, identity)),
            is_too_large: false,
            is_recent,
        }
    }

    /// So that a changed limit counts as a change to the files that it concerns.
    pub fn within(self, limit: u64) -> Self {
        Self {
            is_too_large: self.facts.is_some_and(|(size, ..)| size > limit),
            ..self
        }
    }

    pub fn still_holds(&self, now: &Self) -> bool {
        !self.is_recent && (self.facts, self.is_too_large) == (now.facts, now.is_too_large)
    }
}

#[derive(Default)]
pub struct Listing {
    /// In order.
    files: Arc<[Arc<str>]>,
    gaps: Gaps,
    witnesses: Vec<(PathBuf, Stamp)>,
}

impl Listing {
    pub fn current(&mut self, cx: &Context) -> Result<(Arc<[Arc<str>]>, Gaps)> {
        if self.witnesses.is_empty()
            || !self
                .witnesses
                .iter()
                .all(|(path, then)| then.still_holds(&Stamp::of(path)))
        {
            *self = Self::walk(cx)?;
        }
        Ok((self.last(), self.gaps.clone()))
    }

    pub fn last(&self) -> Arc<[Arc<str>]> {
        self.files.clone()
    }

    fn walk(cx: &Context) -> Result<Self> {
        let root = &cx.workspace().root;
        let relative = |path: &Path| with_slashes(path.strip_prefix(root).unwrap_or(path));
        let witness = |path: PathBuf| (Stamp::of(&path), path);
        let (mut files, mut gaps, mut witnesses) = (
            Vec::new(),
            Gaps::default(),
            vec![witness(root.join(".git/info/exclude"))],
        );
        witnesses.extend(Tracked::index_of(root).map(witness));
        let overlooked = Arc::new(Overlooked::default());
        let follower = overlooked.clone();
        let mut walk = ignore::WalkBuilder::new(root);
        walk.hidden(false)
            .require_git(false)
            .parents(false)
            .current_dir(root);
        // A folder with its own `.git` file or folder is another project, such as a worktree.
        walk.filter_entry(move |entry| {
            follower.meet(entry.path());
            let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
            !(NEVER_ENTERED.iter().any(|it| entry.file_name() == *it)
                || is_folder && entry.path().join(".git").exists())
        });
        for entry in walk.build() {
            if cx.cancellation().is_cancelled() {
                return Err(Error::cancelled("interrupted"));
            }
            match entry {
                Err(ignore::Error::WithPath { path, err }) if err.is_io() => {
                    gaps.add(relative(&path), Gap::Other("cannot be listed".into()))
                }
                Err(_) => {}
                Ok(entry) if entry.file_type().is_some_and(|it| it.is_dir()) => {
                    // An ignore file may ignore itself, so the walk need not show it.
                    let rules = IGNORE_FILES.map(|name| witness(entry.path().join(name)));
                    witnesses.extend(rules.into_iter().filter(|(stamp, _)| stamp.facts.is_some()));
                    witnesses.push(witness(entry.into_path()));
                }
                Ok(entry) if entry.file_type().is_some_and(|it| it.is_file()) => {
                    files.push(relative(entry.path()).into())
                }
                Ok(_) => {}
            }
            if files.len() > MAX_FILES {
                return Err(Error::limit(format!(
                    "the project has more than {MAX_FILES} files that are not ignored"
                ))
                .hint("list some folders in `.gitignore` or `.ignore`"));
            }
        }
        let tracked = overlooked.files(root, cx);
        let folders: BTreeSet<_> = tracked.iter().filter_map(|file| file.parent()).collect();
        witnesses.extend(folders.into_iter().map(|folder| witness(folder.into())));
        if files.len() + tracked.len() <= MAX_FILES {
            files.extend(tracked.iter().map(|file| relative(file).into()));
        } else {
            let why = format!(
                "has more than {MAX_FILES} files, so the tracked ones that are ignored are left out"
            );
            gaps.add(".".to_owned(), Gap::Other(why));
        }
        files.sort_unstable();
        Ok(Self {
            files: files.into(),
            gaps,
            witnesses: witnesses
                .into_iter()
                .map(|(stamp, path)| (path, stamp))
                .collect(),
        })
    }
}
