//! Makes a commit of a worktree as it is, without changing the worktree or its index.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wstack_api::git::GitFolders;
use wstack_api::resolved;
use wstack_protocol::{Error, Result};

use super::{History, fields_of, nul_terminated};
use crate::base::git::Git;
use crate::base::rebuilt;

/// A worktree's commits and loose changes.
pub struct Snapshot {
    /// The commit that is checked out.
    pub head: String,
    /// A commit that has the loose changes too. It is `head` if there are none.
    pub commit: String,
    /// That commit's tree.
    pub tree: String,
    /// The changes that are not committed.
    pub loose: Vec<Loose>,
    /// The repositories that have been made in the worktree, whose files no commit can hold.
    pub repositories: Vec<String>,
}

/// A file that differs from the commit that is checked out.
pub struct Loose {
    /// Its path as git has it, which need not be UTF-8.
    pub path: Vec<u8>,
    /// The two letters that `git status` gives it.
    status: [u8; 2],
}

impl Snapshot {
    /// Looks at a worktree. Caches that git was not told to ignore are left out.
    pub fn of(worktree: &Path, history: &History) -> Result<Self> {
        let gone = || {
            Error::not_found(format!("its worktree `{}` has gone", worktree.display()))
                .hint("`wstack drop` keeps what it had committed in a ref")
        };
        let git = Git::at(worktree, &history.env).ok_or_else(gone)?;
        let head = git.head().ok_or_else(|| {
            Error::failed(format!(
                "no commit is checked out in `{}`",
                worktree.display()
            ))
        })?;
        let mut loose = Vec::new();
        let mut repositories = Vec::new();
        for line in git.status(&["-uall"])?.split(|byte| *byte == 0) {
            let [staged, unstaged, _, path @ ..] = line else {
                continue;
            };
            let file = Loose {
                path: path.into(),
                status: [*staged, *unstaged],
            };
            if *staged == b'?' && is_rebuilt(worktree, &file.name()) {
                continue;
            }
            if path.ends_with(b"/") {
                repositories.push(file.name());
            } else {
                loose.push(file);
            }
        }

        let here = history.with(|git| git.in_directory(worktree).with_work_tree(worktree));
        let unchanged = only_filtered(&loose, worktree, &here)?;
        loose.retain(|file| !unchanged.contains(&file.name()));

        let heads_tree = history.tree_of(&head)?;
        let mut tree = heads_tree.clone();
        if !loose.is_empty() {
            tree = here.build_tree(&head, |index| stage(&loose, index))?;
        }
        let commit = if tree == heads_tree {
            head.clone()
        } else {
            history.make_scratch_commit(&tree, &[&head], "Keep what was not committed")?
        };
        Ok(Self {
            head,
            commit,
            tree,
            loose,
            repositories,
        })
    }
}

impl Loose {
    /// Returns its path as text.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into()
    }

    /// Returns whether `git add` has anything to do for it.
    pub fn is_unstaged(&self) -> bool {
        self.status[1] != b' '
    }

    /// Returns whether git has it down as a conflict.
    pub fn is_unmerged(&self) -> bool {
        self.status.contains(&b'U') || [*b"AA", *b"DD"].contains(&self.status)
    }
}

/// Returns the files that only seem changed because no filter runs here, as those of Git LFS do.
/// Git compares the content of a file that was written in the same second as the index.
fn only_filtered(loose: &[Loose], worktree: &Path, here: &History) -> Result<Vec<String>> {
    let modified = |path: &Path| {
        path.symlink_metadata()
            .and_then(|found| found.modified())
            .ok()
    };
    let index = GitFolders::of(worktree).private.join("index");
    let mut suspects = Vec::from_iter(
        loose
            .iter()
            .filter(|file| file.status == *b" M")
            .map(Loose::name),
    );
    suspects.retain(|name| modified(&worktree.join(name)) <= modified(&index));
    if suspects.is_empty()
        || !here
            .settings
            .iter()
            .any(|setting| setting.section() == "filter")
    {
        return Ok(Vec::new());
    }
    // With a copy of the index that seems to be from tomorrow, git goes by sizes and times alone.
    let cannot_copy = |cause| Error::io("copy git's index", cause);
    let mut copy = tempfile::NamedTempFile::new().map_err(cannot_copy)?;
    std::io::copy(&mut resolved::open(&index).map_err(cannot_copy)?, &mut copy)
        .map_err(cannot_copy)?;
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    copy.as_file().set_modified(tomorrow).map_err(cannot_copy)?;
    let by_times =
        here.with(|git| git.with_variable("GIT_INDEX_FILE", &copy.path().to_string_lossy()));
    let changed = fields_of(&by_times.bytes(
        &["diff-files", "-z", "--name-only", "--ignore-submodules"],
        b"",
    )?);
    let filters = here.filters_of(&suspects)?;
    suspects.retain(|name| filters.contains_key(name) && !changed.contains(name));
    Ok(suspects)
}

/// Puts the loose changes into an index.
fn stage(loose: &[Loose], index: &History) -> Result<()> {
    // These go by name, since the file may still be there after `git rm --cached`, or lie beyond a
    // link. One that is to stay is listed again as new.
    let is_deleted = |file: &&Loose| [*b"D ", *b" D"].contains(&file.status);
    let (deleted, present): (Vec<_>, Vec<_>) = loose.iter().partition(is_deleted);
    let paths_of = |files: Vec<&Loose>| nul_terminated(files.iter().map(|file| &file.path));
    if !deleted.is_empty() {
        let removing = ["update-index", "--force-remove", "-z", "--stdin"];
        index.bytes(&removing, &paths_of(deleted))?;
    }
    let adding = [
        "update-index",
        "--add",
        "--remove",
        "--replace",
        "-z",
        "--stdin",
    ];
    index.bytes(&adding, &paths_of(present)).map(drop)
}

/// Returns whether a new file is one that a tool makes again, or lies in a folder of those.
fn is_rebuilt(worktree: &Path, name: &str) -> bool {
    let mut path = PathBuf::from(worktree);
    Path::new(name).components().any(|part| {
        path.push(part);
        rebuilt::is_cache(&path)
    })
}
