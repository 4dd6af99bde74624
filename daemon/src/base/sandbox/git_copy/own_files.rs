//! Keeps the worktree's own git folder and its copy in step: the index, `HEAD` and its log, and the
//! state of a merge, a rebase or a bisection.
//!
//! `git gc`, `git fetch` and `git log --all` read these in every worktree, so they too must name
//! only objects that the repository has. If both sides have changed a file, the copy's version
//! holds, since a mere `git status` outside rewrites the index.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wstack_api::resolved;

use super::listing::{Stamp, files_under, is_absent};
use super::places::{COPY, Places};
use super::refs::{Refs, value_in_repository};
use super::staged::{Lock, Staged, is_object_name, read_ref};
use crate::base::sandbox::git_folder::SETTINGS;

/// The folders that are not copied.
const SKIPPED: [&str; 2] = [COPY, "modules"];
/// What only changes outside, besides git's settings.
const INCOMING_ONLY: [&str; 2] = ["locked", "reftable"];
/// How often a lock that git holds outside is tried, and the pause between the tries.
const LOCK_TRIES: u32 = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// The stamps that each file had when both sides last agreed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnFiles(BTreeMap<String, Stamps>);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Stamps {
    inside: Option<Stamp>,
    outside: Option<Stamp>,
}

/// The files that one sync deals with.
#[derive(Default)]
pub struct Changes {
    /// The next versions of the real files.
    outgoing: BTreeMap<String, Outgoing>,
    /// The real files that are to go.
    removed: Vec<String>,
    /// The files of the copy that are to become as the real ones, with their present stamps.
    incoming: BTreeMap<String, Option<Stamp>>,
}

struct Outgoing {
    staged: Staged,
    /// The stamp of the file that it is a copy of.
    source: Stamp,
    /// What it says, if it is a ref.
    value: Option<String>,
}

impl Changes {
    /// Returns the objects that `HEAD` and the worktree's own refs are about to name.
    pub fn tips(&self) -> Vec<String> {
        self.outgoing.values().filter_map(Outgoing::tip).collect()
    }

    /// Returns where the next index waits, if there is one.
    pub fn index(&self) -> Option<&Path> {
        Some(self.outgoing.get("index")?.staged.path())
    }

    /// Has each file put back that leads to a missing object, and the logs, which would too.
    pub fn take_out_broken(&mut self, places: &Places, news: &mut Vec<String>) -> io::Result<()> {
        for (name, file) in std::mem::take(&mut self.outgoing) {
            let index = (name == "index").then(|| file.staged.path());
            if name.starts_with("logs/") {
                self.incoming.insert(name, Some(file.source));
            } else if places.has_all(file.tip().as_slice(), index)? {
                self.outgoing.insert(name, file);
            } else {
                news.push(format!(
                    "the sandbox has put git's `{name}` back, since it was damaged or led to a \
                     missing object"
                ));
                self.incoming.insert(name, Some(file.source));
            }
        }
        Ok(())
    }
}

impl Outgoing {
    /// Returns what must lead only to objects that exist. For a ref that is spoilt, that is a name
    /// which git never finds.
    fn tip(&self) -> Option<String> {
        let value = self.value.as_ref()?;
        if value.starts_with("ref: refs/") {
            None
        } else if is_object_name(value) {
            Some(format!("{value}^{{commit}}"))
        } else {
            Some("refs/.spoilt".into())
        }
    }
}

impl OwnFiles {
    /// Finds the files that have changed, and takes those that go out beyond the sandbox's reach.
    pub fn changes(&self, places: &Places, news: &mut Vec<String>) -> io::Result<Changes> {
        let inside = files_under(&places.own_copy, &SKIPPED)?;
        let outside = files_under(&places.own, &SKIPPED)?;
        // Git never removes `HEAD`, so whatever has gone with it was not removed by git either.
        let is_wiped = !inside.contains_key("HEAD");
        let mut changes = Changes::default();
        for name in BTreeSet::from_iter(inside.keys().chain(outside.keys()).chain(self.0.keys())) {
            let known = self.0.get(name).copied().unwrap_or_default();
            let present = inside.get(name).copied();
            if present == known.inside {
                if outside.get(name).copied() != known.outside {
                    changes.incoming.insert(name.clone(), present);
                }
            } else if is_incoming_only(name) {
                if !is_wiped && !self.0.is_empty() {
                    news.push(format!(
                        "the sandbox protects git's `{name}`, and has put it back"
                    ));
                }
                changes.incoming.insert(name.clone(), present);
            } else if present.is_some() {
                let staged = stage_outgoing(name, places)?;
                changes
                    .outgoing
                    .extend(staged.map(|file| (name.clone(), file)));
            } else if is_wiped {
                changes.incoming.insert(name.clone(), None);
            } else {
                changes.removed.push(name.clone());
            }
        }
        // A split index is checked together with the part that it shares, which nothing reads yet.
        for (name, file) in &changes.outgoing {
            if name.starts_with("sharedindex.") && !outside.contains_key(name) {
                std::fs::copy(file.staged.path(), places.own.join(name))?;
            }
        }
        Ok(changes)
    }

    /// Makes each change on the side that lacks it.
    pub fn settle(&mut self, changes: Changes, refs: &Refs, places: &Places) -> io::Result<()> {
        for (name, file) in changes.outgoing {
            let target = places.own.join(&name);
            let inside = Some(file.source);
            let staged = match file
                .value
                .as_ref()
                .and_then(|text| text.strip_prefix("ref: "))
            {
                Some(branch) if !refs.owns(branch) => {
                    drop(file.staged);
                    stage_detached(&target, branch, places)?
                }
                _ => Some(file.staged),
            };
            let _lock = wait_for_lock(&places.own.join(locked_for(&name)))?;
            let outside = match staged {
                Some(staged) => Some(staged.commit()?),
                None => Stamp::of(&target),
            };
            self.0.insert(name, Stamps { inside, outside });
        }
        for name in changes.removed {
            remove(&places.own, &name)?;
            self.0.remove(&name);
        }
        for (name, present) in changes.incoming {
            // A file that git in the sandbox is changing is left to the next sync.
            if let Err(cause) = self.bring_in(&name, present, places) {
                tracing::debug!("cannot bring `{name}` into the sandbox: {cause}");
            }
        }
        Ok(())
    }

    /// Makes a file of the copy the same as the real one, if it still has the stamp `present`.
    fn bring_in(&mut self, name: &str, present: Option<Stamp>, places: &Places) -> io::Result<()> {
        let target = places.own_copy.join(name);
        let mut source = match resolved::open(&places.own.join(name)) {
            Err(cause) if is_absent(&cause) => {
                remove(&places.own_copy, name)?;
                self.0.remove(name);
                return Ok(());
            }
            opened => opened?,
        };
        let outside = Some(Stamp::from(&source.metadata()?));
        let staged = Staged::with_copy(&target, &mut source)?;
        let _lock = Lock::take(&places.own_copy.join(locked_for(name)))?;
        if present.is_none() || Stamp::of(&target) == present {
            let inside = Some(staged.commit()?);
            self.0.insert(name.into(), Stamps { inside, outside });
        }
        Ok(())
    }
}

fn is_incoming_only(name: &str) -> bool {
    let top = name.split('/').next().unwrap_or(name);
    SETTINGS.contains(&top) || INCOMING_ONLY.contains(&top) || SKIPPED.contains(&top)
}

/// Copies a file from the copy to beside the real one, unless it has gone.
fn stage_outgoing(name: &str, places: &Places) -> io::Result<Option<Outgoing>> {
    let mut file = match resolved::open(&places.own_copy.join(name)) {
        Err(cause) if is_absent(&cause) => return Ok(None),
        opened => opened?,
    };
    let source = Stamp::from(&file.metadata()?);
    let staged = Staged::with_copy(&places.own.join(name), &mut file)?;
    let mut value = None;
    if name == "HEAD" || name.starts_with("refs/") {
        value = read_ref(staged.path())?;
    }
    Ok(Some(Outgoing {
        staged,
        source,
        value,
    }))
}

/// Prepares a `HEAD` that is at a branch's commit, if it has one, but is not on the branch. The
/// daemon lands and deletes the branch that a worktree is on, so that must be the worktree's own.
fn stage_detached(head: &Path, branch: &str, places: &Places) -> io::Result<Option<Staged>> {
    if !branch.starts_with("refs/heads/") || branch.contains("..") {
        return Ok(None);
    }
    let commit = value_in_repository(branch, places)?.filter(|value| is_object_name(value));
    let stage = |commit| Staged::with_bytes(head, format!("{commit}\n").as_bytes());
    commit.map(stage).transpose()
}

/// Returns the file whose lock guards this one. `git gc` waits for the lock of `HEAD`, but fails at
/// once if it meets one on the log.
fn locked_for(name: &str) -> &str {
    if name == "logs/HEAD" { "HEAD" } else { name }
}

/// Takes git's lock on a real file. A `git status` outside holds that of the index for a moment.
fn wait_for_lock(file: &Path) -> io::Result<Lock> {
    for _ in 1..LOCK_TRIES {
        match Lock::take(file) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                std::thread::sleep(LOCK_PAUSE);
            }
            taken => return taken,
        }
    }
    Lock::take(file)
}

/// Removes a file, and the folders that this leaves empty. Git takes such a folder for a rebase.
fn remove(root: &Path, name: &str) -> io::Result<()> {
    let file = root.join(name);
    match resolved::remove_file(&file) {
        Err(cause) if is_absent(&cause) => {}
        removed => removed?,
    }
    for folder in file
        .ancestors()
        .skip(1)
        .take_while(|folder| *folder != root)
    {
        _ = resolved::remove_dir(folder);
    }
    Ok(())
}
