//! The copy of git's data that the sandbox of one of wstack's own worktrees works on.
//!
//! The real repository is read-only in that sandbox. Git there writes its objects, refs, index and
//! `HEAD` into a copy, and the daemon carries over what is the worktree's own. Objects go first, so
//! git outside never meets a name for something that it lacks, wherever the daemon is killed. The
//! copy lies in the worktree's git folder, and so lasts exactly as long as the worktree.
//!
//! | Module | Job |
//! |---|---|
//! | `objects` | Checks new objects, and adds them to the repository |
//! | `refs` | Decides which changes to refs count, and makes them |
//! | `own_files` | Keeps the index, `HEAD` and the state of a merge or rebase in step |
//! | `stash` | Gives the worktree a stash of its own |
//! | `listing`, `staged` | Find the files that have changed, and replace them as git would |
//! | `places` | Knows where everything is, and runs git there |

mod listing;
mod objects;
mod own_files;
mod places;
mod refs;
mod staged;
mod stash;

use std::fs;
use std::io;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wstack_api::{Environment, lock, resolved};
use wstack_protocol::{Error, Result};
use wstack_sandbox::{Layout, Mirror};

use self::listing::Stamp;
use self::objects::Imported;
use self::own_files::OwnFiles;
use self::places::Places;
use self::refs::{RefWatch, Refs};
use self::staged::Staged;
use self::stash::Stash;
use crate::base::project::Project;

/// One turn's handle to a worktree's copy.
pub struct GitCopy {
    places: Places,
    /// All the sandboxes of one worktree share this, so that only one syncs at a time.
    memory: Arc<Mutex<Option<Memory>>>,
    news: Mutex<Vec<String>>,
}

/// How both sides were after the last sync. It tells which side has changed since, and is stored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    files: OwnFiles,
    refs: Refs,
    stash: Stash,
}

/// What makes a sync quick when little has changed.
struct Memory {
    record: Record,
    /// The stamp of the record's file. A new worktree in the same place has another.
    stored: Option<Stamp>,
    watch: RefWatch,
}

impl GitCopy {
    /// Returns a handle to a project's copy, if it is a worktree that wstack made. May block.
    pub fn of(project: &Project, env: &Environment) -> Option<Self> {
        let copy = Self {
            places: Places::of(project, env)?,
            memory: project.attached(Mutex::default),
            news: Mutex::default(),
        };
        // Comparing everything finds what a killed daemon has left, and what a script has spoilt
        // without leaving a mark on a folder.
        *lock(&copy.memory) = None;
        if copy.places.copy.is_dir()
            && let Err(error) = copy.sync()
        {
            tracing::warn!("{error}");
        }
        Some(copy)
    }

    /// Returns the commits that the worktree's sandbox had in its stash at the last sync.
    pub fn stashed(&self) -> Vec<String> {
        let memory = lock(&self.memory);
        let stash = memory.as_ref().map(|memory| &memory.record.stash);
        stash
            .map(|stash| stash.own_entries(&self.places))
            .unwrap_or_default()
    }

    fn sync_and_store(&self) -> io::Result<()> {
        let mut slot = lock(&self.memory);
        // A worktree that is being removed must not get new files.
        if !self.places.root.join(".git").is_file() {
            return Ok(());
        }
        let file = self.places.copy.join("record.json");
        let stored = Stamp::of(&file);
        let mut memory = match slot.take() {
            Some(memory) if memory.stored == stored => memory,
            _ => {
                self.places.create_copy()?;
                let bytes = fs::read(&file).unwrap_or_default();
                Memory {
                    record: serde_json::from_slice(&bytes).unwrap_or_default(),
                    stored,
                    watch: RefWatch::default(),
                }
            }
        };

        let before = memory.record.clone();
        let mut news = Vec::new();
        let outcome = self.exchange(&mut memory, &mut news);
        self.add_news(news);
        if memory.record != before {
            let json = serde_json::to_vec(&memory.record)?;
            memory.stored = Some(Staged::with_bytes(&file, &json)?.commit()?);
        }
        // After a failure the memory is dropped, so that the next sync compares everything.
        outcome?;
        *slot = Some(memory);
        Ok(())
    }

    /// Carries the changes of each side over to the other.
    fn exchange(&self, memory: &mut Memory, news: &mut Vec<String>) -> io::Result<()> {
        let places = &self.places;
        let Record { files, refs, stash } = &mut memory.record;
        self.link_objects()?;

        // Programs may still be running. Git writes an object before it names it, so the names are
        // read first, and the objects after them.
        let mut changed_files = files.changes(places, news)?;
        let mut changed_refs = refs.changes(&mut memory.watch, places)?;
        let stashed = stash.new_entries(places);
        let imported = Imported::all_in(places)?;

        let mut tips = changed_refs.tips();
        tips.extend(changed_files.tips());
        let mut is_whole = places.has_all(&tips, changed_files.index())?;
        if !is_whole {
            // A `git gc --prune=now` may have taken the new objects for garbage.
            if let Some(cause) = Imported::all_in(places)?.failure {
                return Err(cause);
            }
            is_whole = places.has_all(&tips, changed_files.index())?;
        }
        if !is_whole {
            changed_refs.mark_broken(places)?;
            changed_files.take_out_broken(places, news)?;
        }

        refs.settle(changed_refs, &mut memory.watch, places, news)?;
        files.settle(changed_files, refs, places)?;
        stash.settle(stashed, places)?;
        imported.remove_from_copy();
        Ok(())
    }

    /// Lets git in the sandbox read the repository's objects. A command may have removed the link.
    fn link_objects(&self) -> io::Result<()> {
        let file = self.places.copy.join("objects/info/alternates");
        let wanted = self.places.alternates.as_bytes();
        if resolved::read(&file).ok().as_deref() != Some(wanted) {
            Staged::with_bytes(&file, wanted)?.commit()?;
            resolved::create_dir_all(&self.places.copy.join("objects/pack"))?;
        }
        Ok(())
    }

    fn add_news(&self, sentences: Vec<String>) {
        const MAX_NEWS: usize = 5;
        let mut news = lock(&self.news);
        for sentence in sentences {
            if news.len() < MAX_NEWS && !news.contains(&sentence) {
                tracing::warn!("{sentence}");
                news.push(sentence);
            }
        }
    }

    /// Adds the copy's places to a layout in which the repository is read-only.
    pub fn lay_out(&self, layout: &mut Layout) {
        self.places.lay_out(layout);
    }
}

impl Mirror for GitCopy {
    fn sync(&self) -> Result<()> {
        self.sync_and_store().map_err(|cause| {
            Error::io(
                "carry git's changes from the sandbox to the repository",
                cause,
            )
            .hint("they are kept, and the worktree's next sandboxed command tries again")
        })
    }

    fn take_news(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.news))
    }
}
