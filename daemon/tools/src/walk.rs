//! The files under a path, as a developer thinks of them.

mod filter;

use std::path::{Path, PathBuf, is_separator};
use std::sync::{Arc, mpsc};

use ignore::{DirEntry, WalkBuilder, WalkState};
use wstack_api::git::Overlooked;
use wstack_api::{Context, Error, ProjectPath, Result, cannot_read, follow_links, with_slashes};

pub use self::filter::NameFilter;

const NEVER_SEARCHED: &[&str] = &[".git", ".hg", ".jj", "node_modules", "__pycache__", ".venv"];

/// Leaves out what is ignored or not wanted, and follows no link.
///
/// Afterwards, the second value gives the ignored files that git tracks. They have not been through
/// `is_wanted`.
pub fn builder(
    start: &Path,
    cx: &Context,
    is_wanted: impl Fn(&DirEntry) -> bool + Send + Sync + 'static,
) -> (WalkBuilder, Arc<Overlooked>) {
    let mut walk = WalkBuilder::new(start);
    // In a repository, as for git, no `.gitignore` above it counts: that of a home directory often
    // holds `*`.
    let root = &cx.workspace().root;
    walk.hidden(false)
        .require_git(root.join(".git").exists())
        .current_dir(root);
    walk.parents(start != root || root.join(".git").exists());
    let overlooked = Arc::new(Overlooked::default());
    let follower = overlooked.clone();
    walk.filter_entry(move |entry| {
        follower.meet(entry.path());
        !NEVER_SEARCHED
            .iter()
            .any(|never| entry.file_name() == *never)
            && is_wanted(entry)
    });
    (walk, overlooked)
}

fn is_file(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_file())
}

/// Shows each regular file to one of several threads' visitors, and returns what they keep, in no
/// order.
pub fn gather<T: Send, V: FnMut(&Path) -> Option<T> + Send>(
    under: &ProjectPath,
    filter: Option<&NameFilter>,
    cx: &Context,
    mut visitor: impl FnMut() -> V,
) -> Result<Vec<(PathBuf, T)>> {
    let root = under.absolute();
    root.metadata().map_err(|cause| cannot_read(under, cause))?;
    // Starting at a directory that the pattern names is quicker, and also reaches one that is
    // ignored.
    let named = filter
        .map(|filter| follow_links(&root.join(filter.fixed_start())))
        .filter(|it| it.starts_with(root) && it.is_dir());
    let start = named.as_deref().unwrap_or(root);
    let (own_filter, own_root, own_cx) = (filter.cloned(), root.to_owned(), cx.clone());
    // A file that is turned down here is never queued for a thread.
    let (walk, overlooked) = builder(start, cx, move |entry| {
        let admits = |filter: &NameFilter| filter.admits(entry.path(), &own_root, &own_cx);
        !is_file(entry) || own_filter.as_ref().is_none_or(admits)
    });
    let (keep, kept) = mpsc::channel();
    walk.build_parallel().run(|| {
        let (keep, mut visit) = (keep.clone(), visitor());
        Box::new(move |entry| {
            // The start itself has not been through the filter.
            if let Some(entry) = entry.ok().filter(is_file)
                && (entry.depth() > 0
                    || filter.is_none_or(|filter| filter.admits(entry.path(), root, cx)))
                && let Some(found) = visit(entry.path())
            {
                _ = keep.send((entry.into_path(), found));
            }
            if cx.cancellation().is_cancelled() {
                WalkState::Quit
            } else {
                WalkState::Continue
            }
        })
    });
    let mut kept: Vec<_> = kept.try_iter().collect();
    let mut visit = visitor();
    let is_running = || !cx.cancellation().is_cancelled();
    let tracked = if is_running() {
        overlooked.files(start, cx)
    } else {
        Vec::new()
    };
    for file in tracked.into_iter().take_while(|_| is_running()) {
        if filter.is_none_or(|filter| filter.admits(&file, root, cx))
            && let Some(found) = visit(&file)
        {
            kept.push((file, found));
        }
    }
    if is_running() {
        Ok(kept)
    } else {
        Err(Error::failed("interrupted"))
    }
}

/// All of them, in name order.
pub fn files(
    under: &ProjectPath,
    filter: Option<&NameFilter>,
    cx: &Context,
) -> Result<impl Iterator<Item = PathBuf> + use<>> {
    let mut files = gather(under, filter, cx, || |_: &Path| Some(()))?;
    sort_first(&mut files, usize::MAX);
    Ok(files.into_iter().map(|(file, ())| file))
}

/// Moves the first `count` files by name to the front, in order. The rest are only ever counted.
pub fn sort_first<T>(files: &mut [(PathBuf, T)], count: usize) {
    let order = |(a, _): &(PathBuf, T), (b, _): &(PathBuf, T)| {
        let (a, b) = (
            a.as_os_str().as_encoded_bytes(),
            b.as_os_str().as_encoded_bytes(),
        );
        let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        // As `Path` orders them, at a fraction of the cost.
        let rank = |name: &[u8]| {
            name.get(same).map(|it| {
                if is_separator(char::from(*it)) {
                    0
                } else {
                    *it
                }
            })
        };
        rank(a).cmp(&rank(b))
    };
    let count = count.min(files.len());
    if count < files.len() {
        files.select_nth_unstable_by(count, order);
    }
    files[..count].sort_unstable_by(order);
}

/// As the model can use it again.
pub fn shown(file: &Path, cx: &Context) -> String {
    with_slashes(file.strip_prefix(&cx.workspace().cwd).unwrap_or(file))
}

/// What a `path` input names; the project's root by default.
pub fn start(path: Option<&str>, cx: &Context) -> ProjectPath {
    path.map_or_else(|| cx.resolve(&cx.workspace().root), |path| cx.resolve(path))
}

/// Lines up to a count and a size; the rest are only counted.
pub struct Listing {
    pub text: String,
    room: usize,
    pub left_out: usize,
}

impl Listing {
    const MAX_BYTES: usize = 60_000;

    pub fn new(room: usize) -> Self {
        Self {
            text: String::new(),
            room,
            left_out: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.room == 0 || self.text.len() >= Self::MAX_BYTES
    }

    pub fn add(&mut self, line: impl FnOnce() -> String) {
        if self.is_full() {
            self.left_out += 1;
        } else {
            self.room -= 1;
            self.add_uncounted(&line());
        }
    }

    pub fn add_uncounted(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }
}
