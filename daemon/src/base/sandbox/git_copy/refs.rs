//! Keeps the copy's refs in step with the repository's, and decides which changes to them count.
//!
//! A worktree owns the branch that its `HEAD` was put on from outside, and the branches, tags and
//! notes that its commands have created. Only those change in the repository.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};
use wstack_api::resolved;

use super::listing::{Stamp, Watch};
use super::places::Places;
use super::staged::{Lock, Staged, branch_in, is_object_name, read_ref};
use super::stash::STASH;
use crate::base::sandbox::git_folder::{OUR_BRANCHES, is_our_branch, other_checkouts, packed_ref};

/// How the names start of the refs, other than branches, that a command can give the repository. A
/// change to any other kind, such as a remote branch, stays in the copy.
const SHARED_KINDS: [&str; 2] = ["refs/tags/", "refs/notes/"];

/// What is known of the refs from earlier syncs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Refs {
    /// What each ref said when both sides last agreed. The copy has a file for each owned ref. Of
    /// the others it has only the loose ones, since git there reads the real `packed-refs`.
    agreed: BTreeMap<String, String>,
    owned: BTreeSet<String>,
    /// The branch that the worktree was made on, which no command can delete.
    first: Option<String>,
}

/// Finds the refs that may have changed.
#[derive(Default)]
pub struct RefWatch {
    inside: Watch,
    outside: Watch,
    packed: Option<Stamp>,
    /// Those that could not be brought into the copy last time.
    postponed: BTreeSet<String>,
    has_looked: bool,
}

/// The refs that one sync deals with.
#[derive(Default)]
pub struct Changes {
    refs: Vec<Change>,
    /// The branch that the copy's `HEAD` is on.
    current: Option<String>,
    /// Whether the copy has lost its `HEAD`. Whatever else it has lost was then no wish of git's.
    is_wiped: bool,
}

/// One ref that is not the same on both sides.
struct Change {
    name: String,
    inside: Option<String>,
    outside: Option<String>,
    /// What must lead only to objects that exist, if the repository may get the new value.
    tip: Option<String>,
}

impl Changes {
    /// Returns the objects that the repository's refs are about to name.
    pub fn tips(&self) -> Vec<String> {
        let tips = self.refs.iter().filter_map(|change| change.tip.clone());
        tips.collect()
    }

    /// Keeps each value from the repository that leads to a missing object.
    pub fn mark_broken(&mut self, places: &Places) -> io::Result<()> {
        for change in &mut self.refs {
            if !places.has_all(change.tip.as_slice(), None)? {
                change.tip = None;
            }
        }
        Ok(())
    }
}

impl Refs {
    /// Whether the worktree's commands may move a ref.
    pub fn owns(&self, name: &str) -> bool {
        self.owned.contains(name)
    }

    /// Reads the refs that differ between the two sides.
    pub fn changes(&mut self, watch: &mut RefWatch, places: &Places) -> io::Result<Changes> {
        if !places.has_loose_refs() {
            return Ok(Changes::default());
        }
        let mut changes = Changes {
            refs: Vec::new(),
            current: branch_in(&places.own_copy)?,
            is_wiped: !places.own_copy.join("HEAD").is_file(),
        };
        let mut names = self.candidates(watch, places)?;
        // A script may write into a file, which leaves no mark on its folder.
        if let Some(name) = changes.current.as_ref().filter(|name| self.owns(name))
            && read_ref(&places.copy.join(name))?.as_ref() != self.agreed.get(name)
        {
            names.insert(name.clone());
        }
        for name in names {
            let inside = read_ref(&places.copy.join(&name))?;
            let outside = self.outside_value(&name, places)?;
            if inside == outside {
                self.agree(&name, inside);
                continue;
            }
            let is_new = inside.as_ref() != self.agreed.get(&name);
            let value = inside.as_deref().filter(|value| is_object_name(value));
            let peeling = if is_our_branch(&name) {
                "^{commit}"
            } else {
                ""
            };
            let tip = value.filter(|_| is_new && is_shared(&name));
            changes.refs.push(Change {
                tip: tip.map(|value| format!("{value}{peeling}")),
                name,
                inside,
                outside,
            });
        }
        // A ref may take the name of a folder, or the other way round, so new names come last.
        let is_new = |change: &Change| !self.agreed.contains_key(&change.name);
        changes.refs.sort_by_key(is_new);
        Ok(changes)
    }

    /// Returns the names of the refs that may have changed on either side.
    fn candidates(
        &mut self,
        watch: &mut RefWatch,
        places: &Places,
    ) -> io::Result<BTreeSet<String>> {
        let tops = ["refs", OUR_BRANCHES];
        let mut names = std::mem::take(&mut watch.postponed);
        names.extend(watch.inside.changes(&places.copy, &tops, "refs/heads")?);
        names.extend(watch.outside.changes(&places.common, &tops, "refs/heads")?);
        names.remove(STASH);
        if !std::mem::replace(&mut watch.has_looked, true) {
            names.extend(self.agreed.keys().cloned());
        }
        let packed = Stamp::of(&places.common.join("packed-refs"));
        if std::mem::replace(&mut watch.packed, packed) != packed {
            names.extend(self.owned.iter().cloned());
        }
        // No command can put the real `HEAD` on a branch that the worktree does not own already.
        if let Some(name) = branch_in(&places.own)?
            && is_our_branch(&name)
            && self.owned.insert(name.clone())
        {
            self.first.get_or_insert_with(|| name.clone());
            names.insert(name);
        }
        Ok(names)
    }

    /// Makes each change on the side that lacks it, or undoes it in the copy.
    pub fn settle(
        &mut self,
        changes: Changes,
        watch: &mut RefWatch,
        places: &Places,
        news: &mut Vec<String>,
    ) -> io::Result<()> {
        for change in &changes.refs {
            let name = &change.name;
            let agreed = self.agreed.get(name);
            if change.inside.as_ref() != agreed && is_shared(name) {
                let is_current = changes.current.as_ref() == Some(name);
                let may_delete =
                    !is_current && !changes.is_wiped && self.first.as_ref() != Some(name);
                match self.carry_out(change, may_delete, places) {
                    Ok(None) => continue,
                    Ok(Some(refusal)) => news.push(refusal),
                    Err(cause) if is_current || self.owns(name) => return Err(cause),
                    Err(cause) => {
                        news.push(format!("`{name}` exists only in the sandbox: {cause}"));
                        continue;
                    }
                }
            } else if change.inside.is_some() && change.outside.as_ref() == agreed {
                continue;
            }
            if self.bring_in(change, places).is_err() {
                watch.postponed.insert(name.clone());
            }
        }
        Ok(())
    }

    /// Makes a command's change in the repository, or returns the sentence that refuses it.
    fn carry_out(
        &mut self,
        change: &Change,
        may_delete: bool,
        places: &Places,
    ) -> io::Result<Option<String>> {
        let name = &change.name;
        let old = self.agreed.get(name).cloned();
        let present = value_in_repository(name, places)?;
        if change.inside.is_some() && change.inside == present {
            self.agree(name, present);
            return Ok(None);
        }
        if !self.owns(name) && (old.is_some() || present.is_some()) {
            return Ok(Some(format!(
                "the sandbox protects `{name}`, which this worktree did not make, and has put it \
                 back"
            )));
        }
        if change.inside.is_some() && change.tip.is_none() {
            return Ok(Some(format!(
                "the sandbox has put `{name}` back, since it led to an object that is missing or \
                 damaged"
            )));
        }
        let is_contested = present != old || is_checked_out_elsewhere(name, places);
        let old = old.unwrap_or_default();
        match &change.inside {
            None if is_contested || !may_delete => {
                return Ok(Some(format!(
                    "the sandbox has put `{name}` back, since it is still in use"
                )));
            }
            None => {
                _ = places.run(
                    &places.common,
                    &["update-ref", "--no-deref", "-d", name, &old],
                )?
            }
            Some(new) if is_contested => {
                let aside = format!("{name}-{}", &new[..8]);
                let present = value_in_repository(&aside, places)?;
                if present.as_ref() != Some(new) {
                    update(&aside, new, "", places)?;
                }
                return Ok(Some(format!(
                    "`{name}` was moved or checked out outside the sandbox, and stays as it is \
                     there. What the command made of it is kept as `{aside}`"
                )));
            }
            Some(new) => {
                if let Err(cause) = update(name, new, &old, places) {
                    // It may have moved since it was read.
                    if value_in_repository(name, places)? != present {
                        return self.carry_out(change, may_delete, places);
                    }
                    return Err(cause);
                }
                self.owned.insert(name.clone());
            }
        }
        self.agree(name, change.inside.clone());
        Ok(None)
    }

    /// Gives the copy the repository's value. It fails if git in the sandbox is changing the ref.
    fn bring_in(&mut self, change: &Change, places: &Places) -> io::Result<()> {
        let file = places.copy.join(&change.name);
        let value = self.outside_value(&change.name, places)?;
        if value.is_some() || change.inside.is_some() {
            let stage = |value| Staged::with_bytes(&file, format!("{value}\n").as_bytes());
            let staged = value.as_ref().map(stage).transpose()?;
            let _lock = Lock::take(&file)?;
            if read_ref(&file)? != change.inside {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            match staged {
                Some(staged) => _ = staged.commit()?,
                None => resolved::remove_file(&file)?,
            }
        }
        self.agree(&change.name, value);
        Ok(())
    }

    fn outside_value(&self, name: &str, places: &Places) -> io::Result<Option<String>> {
        if self.owns(name) {
            value_in_repository(name, places)
        } else {
            read_ref(&places.common.join(name))
        }
    }

    fn agree(&mut self, name: &str, value: Option<String>) {
        if let Some(value) = value {
            self.agreed.insert(name.into(), value);
        } else {
            self.agreed.remove(name);
            self.owned.remove(name);
        }
    }
}

/// Returns what a ref says in the repository, whether it is loose or packed.
pub fn value_in_repository(name: &str, places: &Places) -> io::Result<Option<String>> {
    match read_ref(&places.common.join(name))? {
        None => packed_ref(&places.common, name),
        loose => Ok(loose),
    }
}

fn is_shared(name: &str) -> bool {
    is_our_branch(name) || SHARED_KINDS.iter().any(|kind| name.starts_with(kind))
}

fn is_checked_out_elsewhere(name: &str, places: &Places) -> bool {
    let holds = |folder: &std::path::PathBuf| {
        branch_in(folder).is_ok_and(|branch| branch.as_deref() == Some(name))
    };
    is_our_branch(name)
        && other_checkouts(&places.common, &places.own)
            .iter()
            .any(holds)
}

/// Moves a ref of the repository if it still says `old`. An empty `old` creates it.
fn update(name: &str, new: &str, old: &str, places: &Places) -> io::Result<()> {
    let reason = "wstack: changed in the sandbox";
    let arguments = ["update-ref", "--no-deref", "-m", reason, name, new, old];
    places.run(&places.common, &arguments).map(drop)
}
