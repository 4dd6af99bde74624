//! The files in a worktree that git does not look at, and that nothing would bring back once it is
//! removed.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wstack_api::{resolved, with_slashes};
use wstack_protocol::{Error, Result};

use crate::base::git::{Git, stays_inside};
use crate::base::project::private_git_folder;
use crate::base::rebuilt;

/// How many files are named. One is enough to keep the worktree.
pub const MAX_NAMED: usize = 20;
const MAX_COMPARED_BYTES: u64 = 16 << 20;
/// An empty file in the worktree's git folder, made when the set-up ended.
const PREPARED: &str = "wstack-prepared";
/// A file beside it that lists the folders which were copied from another checkout, made when they
/// were.
const REUSED: &str = "wstack-reused";

/// The ignored files and folders of a worktree that are no caches, by their names from its root.
#[derive(Default)]
pub struct Ignored {
    /// The first few files that exist nowhere else.
    pub irreplaceable: Vec<String>,
    /// What seems to be build output and logs.
    pub output: Vec<String>,
}

/// The same, with every file and by paths, which need not be UTF-8.
#[derive(Default)]
struct Found {
    irreplaceable: Vec<PathBuf>,
    output: Vec<PathBuf>,
}

/// Notes that all that the worktree holds now came from git, `worktree.copy` or `worktree.setup`.
pub fn mark_prepared(worktree: &Path) -> Result<()> {
    write_mark(worktree, PREPARED, b"")
}

/// Notes that all that these folders hold now was copied from another checkout.
pub fn mark_reused(worktree: &Path, folders: &[PathBuf]) -> Result<()> {
    let names = Vec::from_iter(folders.iter().map(|name| with_slashes(name)));
    write_mark(worktree, REUSED, names.join("\0").as_bytes())
}

/// Writes a file in the worktree's git folder, where a sandboxed command may have laid a link.
fn write_mark(worktree: &Path, name: &str, contents: &[u8]) -> Result<()> {
    let Some(folder) = private_git_folder(worktree) else {
        return Ok(());
    };
    let mark = folder.join(name);
    _ = resolved::remove_file(&mark);
    let written = resolved::create_new(&mark, 0o666).and_then(|mut file| file.write_all(contents));
    written.map_err(|cause| Error::io(format!("write `{}`", mark.display()), cause))
}

/// Returns the files and folders of a checkout that git ignores. May block.
pub fn list(git: &Git) -> Result<Vec<PathBuf>> {
    let arguments = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ];
    Ok(names_in(&git.run_with_input(&arguments, "")?))
}

/// Returns the names in what `git ls-files -z` has printed, without the slash after a folder's.
pub fn names_in(printed: &[u8]) -> Vec<PathBuf> {
    let names = printed
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty());
    names
        .map(|name| as_path(name.strip_suffix(b"/").unwrap_or(name)))
        .collect()
}

/// Sorts out what git does not look at in a worktree. May block.
pub fn find(git: &Git, worktree: &Path, main: &Path) -> Result<Ignored> {
    let found = search(git, worktree, main, MAX_NAMED)?;
    let as_text = |names: &[PathBuf]| Vec::from_iter(names.iter().map(|name| with_slashes(name)));
    Ok(Ignored {
        irreplaceable: as_text(&found.irreplaceable),
        output: as_text(&found.output),
    })
}

/// Returns every irreplaceable file of a worktree, and its output. May block.
pub fn find_all(git: &Git, worktree: &Path, main: &Path) -> Result<Vec<PathBuf>> {
    let found = search(git, worktree, main, usize::MAX)?;
    Ok([found.irreplaceable, found.output].concat())
}

fn search(git: &Git, worktree: &Path, main: &Path, limit: usize) -> Result<Found> {
    let mut pending = list(git)?;
    // Git does not look for changes in a file that is `--skip-worktree` or `--assume-unchanged`.
    let tracked = git.run_with_input(&["ls-files", "-z", "-v"], "")?;
    let unwatched = tracked
        .split(|byte| *byte == 0)
        .filter(|line| !line.starts_with(b"H "));
    let unwatched: BTreeSet<_> = unwatched
        .filter_map(|line| line.get(2..))
        .map(as_path)
        .filter(|name| stays_inside(name) && is_reached_directly(&worktree.join(name)))
        .collect();
    pending.extend(unwatched.iter().cloned());
    // Git also lists what lies in a folder that has only ignored files.
    pending.sort();
    pending.dedup_by(|name, folder| name.starts_with(folder));
    pending.reverse();

    let marks = Marks::of(worktree);
    let mut found = Found::default();
    while let Some(name) = pending.pop().filter(|_| found.irreplaceable.len() < limit) {
        let path = worktree.join(&name);
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        if metadata.is_symlink() || rebuilt::is_cache(&path) {
            continue;
        }
        // A tracked file is no output, whatever its name.
        if rebuilt::is_output(&path) && !unwatched.contains(&name) {
            if !marks.is_untouched_copy(&name, &path) {
                found.output.push(name);
            }
            continue;
        }
        if metadata.is_dir() {
            let entries = path
                .read_dir()
                .map_err(|cause| Error::io(format!("read `{}`", path.display()), cause))?;
            pending.extend(entries.flatten().map(|entry| name.join(entry.file_name())));
            continue;
        }
        let holds_something = metadata.is_file() && metadata.len() > 0;
        if holds_something
            && !marks.is_from_set_up(&name, &metadata)
            && !is_copy(&path, &metadata, &main.join(&name))
        {
            found.irreplaceable.push(name);
        }
    }
    found.irreplaceable.sort();
    Ok(found)
}

/// When the parts of a worktree's set-up ended.
struct Marks {
    prepared_at: Option<SystemTime>,
    reused_at: Option<SystemTime>,
    reused: Vec<PathBuf>,
}

impl Marks {
    fn of(worktree: &Path) -> Self {
        let folder = private_git_folder(worktree).unwrap_or_else(|| worktree.join(".git"));
        let time_of = |name| folder.join(name).symlink_metadata().ok()?.modified().ok();
        Self {
            prepared_at: time_of(PREPARED),
            reused_at: time_of(REUSED),
            reused: names_in(&resolved::read(&folder.join(REUSED)).unwrap_or_default()),
        }
    }

    /// Whether a folder was copied from another checkout, and nothing in it has changed since.
    fn is_untouched_copy(&self, name: &Path, folder: &Path) -> bool {
        let is_untouched = |entry: walkdir::Result<walkdir::DirEntry>| {
            let metadata = entry.and_then(|entry| entry.metadata());
            metadata.is_ok_and(|metadata| self.is_from_set_up(name, &metadata))
        };
        let mut entries = walkdir::WalkDir::new(folder).into_iter();
        self.reused.iter().any(|reused| reused == name) && entries.all(is_untouched)
    }

    fn is_from_set_up(&self, name: &Path, metadata: &Metadata) -> bool {
        let is_reused = self.reused.iter().any(|folder| name.starts_with(folder));
        let end = self.prepared_at.max(self.reused_at.filter(|_| is_reused));
        last_change(metadata).is_some_and(|changed| Some(changed) <= end)
    }
}

/// Whether no link lies on the way to a path. A command can put any name in the index.
fn is_reached_directly(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    wstack_api::follow_links(folder) == folder
}

fn is_copy(path: &Path, metadata: &Metadata, original: &Path) -> bool {
    metadata.len() <= MAX_COMPARED_BYTES
        && original
            .symlink_metadata()
            .is_ok_and(|other| other.is_file() && other.len() == metadata.len())
        && fs::read(path).is_ok_and(|bytes| fs::read(original).is_ok_and(|other| bytes == other))
}

/// Returns when a file last changed. Unlike the time of modification, this is new for a file that
/// was moved here or unpacked.
#[cfg(unix)]
pub fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;

    let since_epoch = std::time::Duration::new(
        metadata.ctime().try_into().ok()?,
        metadata.ctime_nsec().try_into().ok()?,
    );
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

/// Returns when a file was last changed or made.
#[cfg(not(unix))]
pub fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok().max(metadata.created().ok())
}

#[cfg(unix)]
fn as_path(name: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into()
}

#[cfg(not(unix))]
fn as_path(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).into_owned().into()
}
