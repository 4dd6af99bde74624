//! Notices that a project's folder was renamed or replaced, and makes the project's state follow.
//!
//! No stored file moves: a project keeps the state folder that its first root named. The record of
//! a move is saved last, and each step before it can be repeated, so after a crash the move is
//! simply noticed again.

use std::fs;
use std::path::{Path, PathBuf};

use wstack_protocol::{Home, Result, Timestamp};

use super::layout::{checkout_around, main_checkout, relink};
use super::{Projects, worktrees_folder};
use crate::base::storage::{Folder, Folders, Former, Identity};

/// How many neighbours are looked at for a folder that has gone.
const MAX_NEIGHBOURS: usize = 2000;
const MAX_PREDECESSORS: usize = 8;

/// One comparison of a folder's records with the disk. Only one runs at a time.
pub(super) struct FolderCheck<'a> {
    projects: &'a Projects,
    folders: &'a Folders,
    home: &'a Home,
}

impl<'a> FolderCheck<'a> {
    /// Starts a check. The caller holds the lock that keeps out any other.
    pub fn new(projects: &'a Projects) -> Self {
        Self {
            projects,
            folders: projects.folders(),
            home: projects.home(),
        }
    }

    /// Brings the records of this root, and of its main checkout, in line with the disk.
    pub fn check(&self, root: &Path) -> Result<()> {
        self.recognize(root)?;
        let Some(folder) = self.folders.get(root).filter(|_| root.is_dir()) else {
            return Ok(());
        };
        let is_linked = root.join(".git").is_file();
        if let Some(main) = main_checkout(root).or(folder.main).filter(|_| is_linked) {
            self.recognize(&main)?;
        }
        if let Some(mut folder) = self.folders.get(root) {
            // While git's pointer is broken, the main checkout's rules must still hold.
            folder.main = main_checkout(root).or(folder.main).filter(|_| is_linked);
            self.folders.put(folder);
        }
        Ok(())
    }

    /// Finds out whether the folder at `root` is the one that its record names, and acts if it is
    /// not.
    fn recognize(&self, root: &Path) -> Result<()> {
        let present = Identity::of(root);
        let expected = self.folders.get(root).and_then(|folder| folder.identity);
        if expected.is_some() && expected == present {
            return Ok(());
        }
        // Nobody renames a worktree of ours, and many of them have gone.
        let is_ours = || root.starts_with(worktrees_folder(self.home));
        if let Some(expected) = expected
            && !is_ours()
            && let Some(found) = search_near(root, expected)
        {
            self.move_project(root, &found)?;
        }
        match present {
            Some(present) => self.admit(root, present),
            None if root.is_dir() => {
                self.folders.put(self.folders.get_or_new(root));
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// Decides whose state the folder that is now at `root` gets.
    fn admit(&self, root: &Path, identity: Identity) -> Result<()> {
        // A folder that is still at its own root has a twin here: a snapshot, or a second mount.
        let is_at = |place: &Path| {
            Identity::of(place) == Some(identity) && wstack_api::follow_links(place) == place
        };
        let has_left = |folder: &Folder| folder.identity == Some(identity) && !is_at(&folder.root);
        if let Some(moved) = self.folders.matching(has_left).pop() {
            return self.move_project(&moved.root, root);
        }
        let replaced_it = |folder: &Folder| {
            folder
                .predecessors
                .iter()
                .any(|earlier| earlier.was == identity)
        };
        if let Some(successor) = self.folders.matching(replaced_it).pop() {
            return self.take_back(successor, root, identity);
        }
        self.settle_in(root, identity)
    }

    /// Records a folder that has not been seen before. One that stands where a lost one stood is
    /// usually a new clone of it, and gets the history and the deny rules, but nothing that was
    /// granted.
    fn settle_in(&self, root: &Path, identity: Identity) -> Result<()> {
        let around = checkout_around(root);
        // A folder that its repository leaves out must not be a way round that repository's deny
        // rules.
        if around != root && self.folders.get(root).is_none() {
            self.projects
                .at(root.into())
                .copy_deny_rules(&self.projects.at(around))?;
        }
        let mut folder = self.folders.get_or_new(root);
        if let Some(lost) = folder.identity.replace(identity) {
            if folder.main.take().is_none() {
                self.projects.at(root.into()).withhold_grants(lost)?;
            }
            let predecessor = Former {
                was: lost,
                until: Timestamp::now(),
            };
            folder.predecessors.insert(0, predecessor);
            folder.predecessors.truncate(MAX_PREDECESSORS);
        }
        self.folders.put(folder);
        Ok(())
    }

    /// Gives a lost folder that has turned up at `root` its history back, unless its successor has
    /// carried that on.
    fn take_back(&self, mut successor: Folder, root: &Path, identity: Identity) -> Result<()> {
        let old_root = successor.root.clone();
        let old_state = successor.state(self.home);
        let lost = successor
            .predecessors
            .iter()
            .find(|earlier| earlier.was == identity);
        let lost_at = lost.map_or(Timestamp::MIN, |earlier| earlier.until);
        successor
            .predecessors
            .retain(|earlier| earlier.was != identity);
        let is_still_there = Identity::of(&old_root) == successor.identity;
        let listeners = self.projects.listeners();
        let has_worked = listeners
            .iter()
            .any(|listener| listener.has_work_since(&old_root, lost_at));

        if is_still_there && has_worked {
            self.folders.put(successor);
            self.settle_in(root, identity)?;
        } else {
            if let Some(its_own) = successor.identity.replace(identity) {
                self.projects
                    .at(old_root.clone())
                    .withhold_grants(its_own)?;
            }
            self.folders.put(successor);
            if old_root != root {
                self.move_project(&old_root, root)?;
            }
        }
        let project = self.projects.at(root.into());
        if is_still_there {
            let other = self.projects.at(old_root.clone());
            project.copy_deny_rules(&other)?;
            other.copy_deny_rules(&project)?;
            self.folders.put(Folder {
                identity: Identity::of(&old_root),
                ..self.folders.get_or_new(&old_root)
            });
        }
        project.restore_grants(identity, &old_state)
    }

    /// Makes a project's records, and those of every listener, follow it to a new root.
    fn move_project(&self, from: &Path, to: &Path) -> Result<()> {
        if self.folders.get(to).is_some() {
            // The project that was there is known again when its own folder turns up.
            let mut aside = to.to_owned();
            while self.folders.get(&aside).is_some() {
                aside.as_mut_os_string().push(" (replaced)");
            }
            self.move_project(to, &aside)?;
        }
        tracing::info!("the project `{}` is now `{}`", from.display(), to.display());
        let project = self.projects.at(from.into());
        if project.main == project.root {
            for worktree in project.own_worktrees() {
                relink(&worktree, to)?;
            }
            // A damaged file of rules is reported by whatever needs them.
            _ = project.repeat_deny_rules(from, to);
        }
        for listener in self.projects.listeners() {
            listener.project_moved(from, to)?;
        }
        self.folders.rename(from, to);
        self.projects.forget(from);
        self.folders.save();
        Ok(())
    }
}

/// Looks where a rename usually leaves a folder: beside its old place, one level up or down, or in
/// a renamed parent.
fn search_near(root: &Path, identity: Identity) -> Option<PathBuf> {
    let start = root.ancestors().skip(1).find(|folder| folder.is_dir())?;
    let name = root.file_name()?;
    let below_renamed: PathBuf = root
        .strip_prefix(start)
        .ok()?
        .components()
        .skip(1)
        .collect();
    let mut candidates = Vec::from_iter(start.parent().map(|above| above.join(name)));
    let entries = fs::read_dir(start).ok()?.flatten();
    for entry in entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .take(MAX_NEIGHBOURS)
    {
        // A project in the trash has not moved, and its jobs must not run there.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        candidates.extend([entry.path(), entry.path().join(name)]);
        if !below_renamed.as_os_str().is_empty() {
            candidates.push(entry.path().join(&below_renamed));
        }
    }
    let found = candidates
        .into_iter()
        .find(|candidate| Identity::of(candidate) == Some(identity))?;
    // A link that was left under a parent's old name leads here too.
    Some(wstack_api::follow_links(&found)).filter(|found| found != root)
}
