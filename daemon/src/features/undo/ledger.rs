//! What the sessions of one checkout share: its store, its calls, and the watches of its running
//! turns.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use wstack_api::{Effects, Environment, FileCopies, follow_links, lock};
use wstack_protocol::{Result, digest};

use super::activity::{Activity, Span, Spans};
use super::call_log::CallLog;
use super::clock::FileClock;
use super::copies::{Copies, ForPlugins};
use super::history::History;
use super::record::{Change, Record};
use super::trail::Trail;
use super::unfinished::{Marker, Unfinished, Work};
use super::version::{Disk, Version};
use super::watch::{Subject, Watch};
use super::{Site, retention};
use crate::base::project::Project;

/// Undo's state for one checkout.
pub struct Ledger {
    root: PathBuf,
    own_files: PathBuf,
    pub(super) copies: Arc<Copies>,
    pub(super) unfinished: Unfinished,
    activity: Activity,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
}

/// A session, and the folder in which its records are kept.
#[derive(Clone)]
pub struct Owner {
    pub session: String,
    pub directory: PathBuf,
}

/// Holds the watch of a session's turn, from its first change on. Its subagents' calls use it too.
pub(super) type Slot = Mutex<Option<OpenTurn>>;

/// The watch of a running turn, and the marker by which the next daemon would find it.
pub(super) struct OpenTurn {
    pub watch: Watch,
    marker: Marker,
}

impl Ledger {
    /// Returns the ledger of a checkout.
    pub fn of(project: &Project) -> Arc<Self> {
        project.attached(|| Self {
            root: project.root.clone(),
            own_files: project.home.path().into(),
            copies: Copies::open(&project.state, &project.shared),
            unfinished: Unfinished::of(&project.home),
            activity: Activity::new(&project.state),
            slots: Mutex::default(),
        })
    }

    /// Returns the checkout's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the calls of the turns that are running, and all that begin while the value is held.
    pub fn calls(&self) -> Arc<Spans> {
        self.activity.watch()
    }

    /// Writes the calls that begin and end to `log`, for as long as someone holds that.
    pub fn log_calls_to(&self, log: &Arc<CallLog>) {
        self.activity.log_to(log);
    }

    /// Returns the store as plugins use it.
    pub fn file_copies(&self) -> Arc<dyn FileCopies> {
        Arc::new(ForPlugins(self.copies.clone()))
    }

    /// Removes the copies that no session names any more. May block.
    pub fn remove_unneeded_copies(&self) -> Result<()> {
        retention::remove_unneeded(&self.copies)
    }

    /// Returns the means to look at the checkout with this environment.
    pub(super) fn site(&self, env: &Environment) -> Arc<Site> {
        Arc::new(Site::new(&self.root, follow_links(&self.own_files), env))
    }

    /// Notes that a call has started.
    pub(super) fn begin(&self, span: Span) -> Arc<Span> {
        self.activity.begin(span, self.is_watching())
    }

    /// Notes that a call has ended.
    pub(super) fn end(&self, span: &Span, was_cancelled: bool) {
        self.activity.end(span, was_cancelled, self.is_watching());
    }

    /// Returns the place for the watch of a session's turn.
    pub(super) fn slot(&self, session: &str) -> Arc<Slot> {
        lock(&self.slots).entry(session.into()).or_default().clone()
    }

    /// Calls `act` with a turn's watch, which is begun if this is the turn's first change.
    pub(super) fn with_watch<T>(
        &self,
        slot: &Slot,
        owner: &Owner,
        turn_id: &str,
        site: &Arc<Site>,
        act: impl FnOnce(&mut Watch) -> Result<T>,
    ) -> Result<T> {
        let mut slot = lock(slot);
        if let Some(open) = slot.as_mut().filter(|open| open.watch.turn_id() == turn_id) {
            return act(&mut open.watch);
        }
        self.finish(&mut slot, owner, || site.clone())?;
        // A turn that a restart suspended goes on with its record.
        let resumed = History::load(&owner.directory)?.turn(turn_id).cloned();
        let record = resumed.unwrap_or_else(|| Record::new(turn_id, SystemTime::now()));
        let work = Work::Turn {
            session: owner.session.clone(),
            directory: owner.directory.clone(),
        };
        let trail = Trail::open(&owner.directory)?;
        let marker = self.unfinished.add(&self.root, work, false)?;
        let subject = self.subject(owner, site.clone(), self.activity.watch());
        let watch = Watch::begin(
            subject,
            record,
            FileClock::measure(&self.root, &owner.directory),
            trail,
        );
        act(&mut slot.insert(OpenTurn { watch, marker }).watch)
    }

    /// Stores the record of a turn that has ended or is suspended.
    pub(super) fn end_turn(&self, owner: &Owner, turn_id: &str, env: &Environment) -> Result<()> {
        if self.settle(owner, env)? {
            retention::sweep_when_due(&self.copies);
        }
        // A turn that changed nothing is noted too, if there is one before it that undo could pass
        // on to.
        let mut history = History::load(&owner.directory)?;
        if history.turn(turn_id).is_none() && history.turns.iter().any(Record::is_pending) {
            history.add_turn(Record::new(turn_id, SystemTime::now()));
            history.save(&owner.directory)?;
        }
        Ok(())
    }

    /// Finishes the record of a session's last turn, if that is still to do, and returns whether it
    /// was.
    pub(super) fn settle(&self, owner: &Owner, env: &Environment) -> Result<bool> {
        let slot = self.slot(&owner.session);
        let mut open = lock(&slot);
        let was_open = open.is_some();
        let finished = self.finish(&mut open, owner, || self.site(env));
        drop(open);
        drop(slot);

        let mut slots = lock(&self.slots);
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || lock(slot).is_some());
        if was_open && slots.is_empty() {
            self.activity.clear_log();
        }
        finished
    }

    /// Forgets the calls that an earlier daemon logged, once all its turns have been settled.
    pub(super) fn forget_earlier_calls(&self) {
        self.activity.clear_log();
    }

    /// Notes that a tool is about to write, so that the next daemon can tidy up if this one dies
    /// meanwhile.
    pub(super) fn mark_writes(&self, session: &str, effects: &Effects) -> Result<Option<Marker>> {
        // One file is replaced whole or not at all, so only several can need rolling back.
        let are_several = effects.writes().nth(1).is_some();
        let hold = self.copies.hold();
        let mut disk = Disk::new(&self.root);
        let mut changes = Vec::new();
        for write in effects.writes() {
            let name = write.path.relative();
            let mode = disk.stamp(name).map_or(0o600, |stamp| stamp.mode);
            let version = |bytes: Option<&[u8]>| {
                bytes.map_or(Version::Absent, |bytes| Version::File {
                    digest: digest(bytes),
                    mode,
                })
            };
            if let Some(bytes) = write.before.as_deref().filter(|_| are_several) {
                hold.save_bytes(bytes)?;
            }
            let change = Change::new(
                version(write.before.as_deref()),
                version(write.after.as_deref()),
                false,
            );
            changes.push((name.to_owned(), change));
        }
        if changes.is_empty() {
            return Ok(None);
        }
        if are_several {
            self.copies.sync(
                changes
                    .iter()
                    .filter_map(|(_, change)| change.before.digest()),
            )?;
        }
        let work = Work::Writes {
            session: session.into(),
            began: SystemTime::now(),
            changes,
        };
        Ok(Some(
            self.unfinished
                .add(&self.root, work, are_several)?
                .holding(hold),
        ))
    }

    /// Takes the last look for the turn in `slot`, or for one that left its trail when a daemon
    /// died.
    fn finish(
        &self,
        slot: &mut Option<OpenTurn>,
        owner: &Owner,
        site: impl FnOnce() -> Arc<Site>,
    ) -> Result<bool> {
        let (watch, marker) = match slot.take() {
            Some(OpenTurn { watch, marker }) => (Some(watch), Some(marker)),
            None => {
                let Some(entries) = Trail::read(&owner.directory)? else {
                    return Ok(false);
                };
                let spans = self.activity.logged(self.unfinished.last_beat());
                (
                    Watch::replay(self.subject(owner, site(), spans), entries),
                    None,
                )
            }
        };
        if let Some(mut watch) = watch {
            let mut history = History::load(&owner.directory)?;
            history.add_turn(watch.finish());
            history.save(&owner.directory)?;
        }
        Trail::remove(&owner.directory)?;
        if let Some(marker) = marker {
            marker.remove();
        }
        Ok(true)
    }

    fn subject(&self, owner: &Owner, site: Arc<Site>, spans: Arc<Spans>) -> Subject {
        Subject {
            site,
            session: owner.session.clone(),
            spans,
            copies: self.copies.clone(),
        }
    }

    fn is_watching(&self) -> bool {
        !lock(&self.slots).is_empty()
    }
}
