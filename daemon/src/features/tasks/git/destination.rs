//! The checkout that has a branch, and what would be lost there if the branch moved.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use wstack_api::git::{Git, GitFolders};
use wstack_protocol::{Error, Result};

use super::{History, fields_of, name_files, nul_terminated};
use crate::base::project::{BRANCHES, linked_worktrees};

/// The files in a git folder that show an unfinished command, each with that command's name.
const UNFINISHED: [(&str, &str); 6] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("BISECT_START", "bisect"),
];
/// The files that name the branch which a checkout has left for the length of a command.
const BRANCH_KEEPERS: [&str; 3] = [
    "rebase-merge/head-name",
    "rebase-apply/head-name",
    "BISECT_START",
];

/// The checkout whose files must follow a branch.
pub struct Destination {
    /// Its root.
    pub root: PathBuf,
    /// Git in that checkout. It runs filters, as the person's own git would, but no hooks.
    pub git: History,
    /// The repository's own filters, which do not run until a person trusts it.
    untrusted_filters: Vec<String>,
}

impl Destination {
    /// Finds the checkout that is on a branch, or is rebasing it. `own_worktrees` is the folder of
    /// wstack's worktrees, in which an agent could claim to be on any branch.
    pub fn find(history: &History, branch: &str, own_worktrees: &Path) -> Option<Self> {
        let mut checkouts = linked_worktrees(&history.main);
        checkouts.retain(|root| !root.starts_with(own_worktrees) || branch.starts_with(BRANCHES));
        checkouts.insert(0, history.main.clone());
        checkouts.retain(|root| root.join(".git").exists());
        let root = checkouts
            .into_iter()
            .find(|root| is_on(root, branch, history))?;
        Some(Self::at(root, history))
    }

    /// Returns the checkout with this root.
    pub fn at(root: PathBuf, history: &History) -> Self {
        let mut filters = history.settings.clone();
        filters.retain(|setting| {
            setting.section() == "filter" && setting.is_the_repositorys() && !history.is_trusted
        });
        let keys = Vec::from_iter(filters.iter().map(|setting| setting.key.as_str()));
        let git = Git::for_looking(&root, &history.env, false)
            .with_work_tree(&root)
            .with_blank_settings(&keys)
            .with_variable("GIT_LITERAL_PATHSPECS", "1");
        let names = keys
            .iter()
            .filter_map(|key| key.strip_prefix("filter.")?.rsplit_once('.'));
        Self {
            git: history.with(|_| git),
            untrusted_filters: names.map(|(name, _)| name.into()).collect(),
            root,
        }
    }

    /// Says what keeps these files from being changed here, if anything does.
    pub fn obstacle(&self, paths: &[String]) -> Result<Option<Error>> {
        let root = self.root.display();
        let folder = GitFolders::of(&self.root).private;
        let mut unfinished = UNFINISHED.iter();
        if let Some((_, command)) = unfinished.find(|(file, _)| folder.join(file).exists()) {
            let error = Error::conflict(format!("a `git {command}` is under way in `{root}`"));
            return Ok(Some(
                error.hint("finish or abort it, and the landing goes on by itself"),
            ));
        }
        let in_the_way = self.uncommitted_among(paths)?;
        if !in_the_way.is_empty() {
            let files = name_files(&in_the_way);
            let message = format!("your uncommitted changes to {files} are in the way in `{root}`");
            let hint = "commit, stash or move them, and the landing goes on by itself";
            return Ok(Some(Error::conflict(message).hint(hint)));
        }
        if let Some(path) = self.needing_untrusted_filter(paths)? {
            let message = format!("`{path}` needs a git filter that the repository itself names");
            let hint = "run `wstack trust` to let it run, and the landing goes on by itself";
            return Ok(Some(Error::denied(message).hint(hint)));
        }
        Ok(None)
    }

    /// Returns the files that changing `paths` would overwrite, and that no commit has as they are.
    /// Git itself would overwrite one that it ignores.
    fn uncommitted_among(&self, paths: &[String]) -> Result<Vec<String>> {
        let listing = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "-uno",
            "--ignore-submodules=dirty",
        ];
        let changed = fields_of(&self.git.bytes(&listing, b"")?);
        let changed = BTreeSet::from_iter(changed.iter().filter_map(|line| line.get(3..)));
        let tracked = fields_of(&self.git.bytes(&["ls-files", "-z"], b"")?);
        let tracked = BTreeSet::from_iter(tracked.iter().map(String::as_str));

        let mut found = BTreeSet::new();
        for path in paths {
            if changed.contains(path.as_str()) {
                found.insert(path.clone());
            } else if !tracked.contains(path.as_str()) {
                let others = self.files_displaced_by(path).into_iter();
                found.extend(others.filter(|file| !tracked.contains(file.as_str())));
            }
        }
        Ok(found.into_iter().collect())
    }

    /// Returns the files that are where a new file would go, or where its folders would.
    fn files_displaced_by(&self, path: &str) -> Vec<String> {
        for (end, _) in path.match_indices('/') {
            match self.root.join(&path[..end]).symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) => return vec![path[..end].into()],
                Err(_) => return Vec::new(),
            }
        }
        let inside = walkdir::WalkDir::new(self.root.join(path)).follow_root_links(false);
        let mut files = Vec::new();
        for entry in inside.into_iter().flatten() {
            if !entry.file_type().is_dir()
                && let Ok(name) = entry.path().strip_prefix(&self.root)
            {
                files.push(wstack_api::with_slashes(name));
            }
        }
        files
    }

    fn needing_untrusted_filter(&self, paths: &[String]) -> Result<Option<String>> {
        if self.untrusted_filters.is_empty() {
            return Ok(None);
        }
        let mut filters = self.git.filters_of(paths)?.into_iter();
        let found = filters.find(|(_, filter)| self.untrusted_filters.contains(filter));
        Ok(found.map(|(path, _)| path))
    }

    /// Takes back a change from `old` to `new` that was cut short. A file is put back only if it is
    /// as `new` has it, empty or missing, so nothing that the person has written since is lost.
    pub fn take_back(&self, old: &str, new: &str) -> Result<()> {
        let mut unlike_new = Vec::new();
        self.git.build_tree(new, |index| {
            index.output(&["update-index", "-q", "--refresh"], b"")?;
            let listing = ["diff-files", "-z", "--name-only", "--ignore-submodules"];
            unlike_new = fields_of(&index.bytes(&listing, b"")?);
            Ok(())
        })?;
        let is_blank = |path: &String| {
            let found = self.root.join(path).symlink_metadata();
            !found.is_ok_and(|found| found.len() > 0)
        };
        let is_ours = |path: &String| !unlike_new.contains(path) || is_blank(path);

        let added = self.git.changed_paths(old, new, "A")?;
        let removing = ["update-index", "--force-remove", "-z", "--stdin"];
        self.git.bytes(&removing, &nul_terminated(&added))?;
        for path in added.iter().filter(|path| is_ours(path)) {
            _ = wstack_api::resolved::remove_file(&self.root.join(path));
        }
        let mut earlier = self.git.changed_paths(old, new, "MT")?;
        earlier.retain(is_ours);
        let deleted = self.git.changed_paths(old, new, "D")?;
        earlier.extend(deleted.into_iter().filter(is_blank));
        if !earlier.is_empty() {
            let restoring = [
                "checkout",
                old,
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ];
            self.git.bytes(&restoring, &nul_terminated(&earlier))?;
        }
        Ok(())
    }
}

fn is_on(checkout: &Path, branch: &str, history: &History) -> bool {
    if let Some(current) = history.branch_in(checkout) {
        return current == branch;
    }
    let folder = GitFolders::of(checkout).private;
    let files = BRANCH_KEEPERS.iter().map(|name| folder.join(name));
    let mut texts = files
        .filter(|file| file.is_file())
        .flat_map(fs::read_to_string);
    texts.any(|text| text.trim().trim_start_matches("refs/heads/") == branch)
}
