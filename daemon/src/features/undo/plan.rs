//! Works out what taking a record's changes back would do to each file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use wstack_protocol::{UndoAction, UndoFile};

use super::copies::Copies;
use super::folders::database_of;
use super::list_names;
use super::record::{Aside, Change, Record};
use super::version::{Disk, Version, ancestors, is_within};

/// What is to become of one file.
pub struct Step {
    pub file: UndoFile,
    pub change: Change,
    /// What the file holds now.
    pub now: Version,
    /// The change had been set aside.
    was_aside: bool,
    objection: Option<String>,
}

impl Step {
    /// Leaves the file as it is, for this reason.
    pub fn refuse(&mut self, action: UndoAction, reason: impl Into<String>) {
        self.file.action = action;
        self.file.reason = Some(reason.into());
    }

    /// Returns whether carrying this out changes the file.
    pub fn changes_file(&self) -> bool {
        self.file.action.changes_file()
    }

    /// Returns the change that carrying out this step makes.
    pub fn effect(&self) -> Change {
        Change::new(
            self.now.clone(),
            self.change.before.clone(),
            self.change.relinked,
        )
    }
}

/// The changes that one undo or redo is about. They have been taken out of their record.
pub struct Plan {
    pub steps: Vec<Step>,
    /// The folders that go or come back with the files, and their modes.
    pub folders: BTreeMap<String, u32>,
    /// The files of which no change could be recorded, and why.
    left: BTreeMap<String, String>,
}

impl Plan {
    /// Takes the changes to `paths` out of a record, or with no paths all that are not set aside.
    pub fn take(
        record: &mut Record,
        paths: &[String],
        root: &Path,
        copies: &Copies,
        force: bool,
    ) -> Self {
        let is_chosen =
            |name: &str| paths.is_empty() || paths.iter().any(|path| is_within(name, path));
        let mut chosen = BTreeMap::new();
        for (path, change) in record.files.extract_if(.., |name, _| is_chosen(name)) {
            chosen.insert(
                path.clone(),
                (
                    false,
                    Aside {
                        path,
                        change,
                        objection: None,
                    },
                ),
            );
        }
        // A folder stands for the changes that were set aside in it only if it has no others.
        let bare: Vec<_> = paths
            .iter()
            .filter(|path| !chosen.keys().any(|name| is_within(name, path)))
            .collect();
        for index in (0..record.aside.len()).rev() {
            let name = &record.aside[index].path;
            // A database and its journals are one thing, which a part of another version would
            // corrupt.
            let is_named = bare.iter().any(|path| is_within(name, path))
                || database_of(name)
                    .is_some_and(|database| paths.iter().any(|path| path == database));
            if is_named && !chosen.contains_key(name) {
                chosen.insert(name.clone(), (true, record.aside.remove(index)));
            }
        }
        let mut left: BTreeMap<_, _> = record
            .left
            .extract_if(.., |name, _| is_chosen(name))
            .collect();
        left.retain(|name, _| !chosen.contains_key(name));

        let mut disk = Disk::new(root);
        let mut steps = Vec::new();
        for (
            was_aside,
            Aside {
                path,
                change,
                objection,
            },
        ) in chosen.into_values()
        {
            let now = if change.before.is_unsaved() {
                change.after.clone()
            } else {
                disk.version(&path)
            };
            if now == change.before && !now.is_unsaved() {
                continue;
            }
            let (action, reason) = judge(&change, &now, objection.as_deref(), copies, force);
            steps.push(Step {
                file: UndoFile {
                    path,
                    action,
                    reason,
                },
                change,
                now,
                was_aside,
                objection,
            });
        }
        let on_the_way: BTreeSet<_> = steps
            .iter()
            .flat_map(|step| ancestors(&step.file.path))
            .collect();
        let mut folders = record.folders.clone();
        folders.retain(|name, _| is_chosen(name) || on_the_way.contains(name.as_str()));
        let mut plan = Self {
            steps,
            folders,
            left,
        };
        if !force {
            plan.spare_possible_copies(root, copies);
        }
        plan.check_folders(&mut disk);
        plan
    }

    /// Returns what would happen to each file, as a client is told it.
    pub fn files(&self) -> Vec<UndoFile> {
        let left = self.left.iter().map(|(path, why)| UndoFile {
            path: path.clone(),
            action: UndoAction::Unrecoverable,
            reason: Some(why.clone()),
        });
        self.steps
            .iter()
            .map(|step| step.file.clone())
            .chain(left)
            .collect()
    }

    /// Gives a record back the changes that were not taken back, so that they can be tried again.
    pub fn return_rest(self, record: &mut Record, keep_conflicts: bool) {
        for Step {
            file,
            change,
            was_aside,
            objection,
            ..
        } in self.steps
        {
            let stays_in_line = match file.action {
                UndoAction::Restore | UndoAction::Remove => continue,
                UndoAction::Conflict => !keep_conflicts,
                action => action == UndoAction::Failed,
            };
            if was_aside {
                record.aside.push(Aside {
                    path: file.path,
                    change,
                    objection,
                });
            } else if stays_in_line {
                record.files.insert(file.path, change);
            } else {
                record.set_aside(
                    file.path,
                    change,
                    "it was left as it is when the rest was taken back",
                );
            }
        }
    }

    /// Keeps the new files, if an old one cannot be brought back. `gzip` leaves its input in a file
    /// of another name.
    fn spare_possible_copies(&mut self, root: &Path, copies: &Copies) {
        let has_no_copy = |before: &Version| {
            before.is_unsaved()
                || before
                    .digest()
                    .is_some_and(|digest| !copies.is_intact(digest))
        };
        let unrecoverable = self
            .steps
            .iter()
            .filter(|step| step.file.action == UndoAction::Unrecoverable);
        let lost = unrecoverable
            .filter(|step| has_no_copy(&step.change.before))
            .map(|step| &step.file.path);
        let vanished = self
            .left
            .keys()
            .filter(|name| root.join(name).symlink_metadata().is_err());
        let lost: Vec<_> = lost.chain(vanished).collect();
        if lost.is_empty() {
            return;
        }
        let reason = format!(
            "it may hold the only copy of {}",
            list_names(lost.into_iter())
        );
        for step in &mut self.steps {
            if step.file.action == UndoAction::Remove && step.now.digest().is_some() {
                step.refuse(UndoAction::Unrecoverable, &reason);
            }
        }
    }

    /// Refuses to restore a file where a link or another file stands in place of its folder, and is
    /// to stay.
    fn check_folders(&mut self, disk: &mut Disk) {
        let removals = self
            .steps
            .iter()
            .filter(|step| step.file.action == UndoAction::Remove);
        let removed: BTreeSet<_> = removals.map(|step| step.file.path.clone()).collect();
        for step in self
            .steps
            .iter_mut()
            .filter(|step| step.file.action == UndoAction::Restore)
        {
            let folders = ancestors(&step.file.path)
                .skip(1)
                .filter(|folder| !folder.is_empty());
            let obstacle = folders
                .filter(|folder| !removed.contains(*folder))
                .find_map(|folder| disk.stamp(folder));
            if let Some(obstacle) = obstacle {
                let kind = if obstacle.is_link { "link" } else { "file" };
                step.refuse(
                    UndoAction::Conflict,
                    format!("its folder has become a {kind}"),
                );
            }
        }
    }
}

fn judge(
    change: &Change,
    now: &Version,
    objection: Option<&str>,
    copies: &Copies,
    force: bool,
) -> (UndoAction, Option<String>) {
    let (action, reason) = match (&change.before, now) {
        (Version::Unsaved { why }, _) => (UndoAction::Unrecoverable, Some(why.as_str())),
        (_, Version::Unsaved { why }) => {
            return (
                UndoAction::Unrecoverable,
                Some(format!("what it holds now cannot be saved: {why}")),
            );
        }
        (Version::File { digest, .. }, _) if !copies.is_intact(digest) => (
            UndoAction::Unrecoverable,
            Some("its copy has expired or is damaged"),
        ),
        _ if !force && objection.is_some() => (UndoAction::Conflict, objection),
        _ if !force && *now != change.after => {
            (UndoAction::Conflict, Some("someone has changed it since"))
        }
        (before, _) => {
            let action = if *before == Version::Absent {
                UndoAction::Remove
            } else {
                UndoAction::Restore
            };
            let partly = "only back to an edit that someone else made during the turn";
            (action, change.interleaved.then_some(partly))
        }
    };
    (action, reason.map(Into::into))
}
