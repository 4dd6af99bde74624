//! Follows one turn: saves files before its calls, and records how they have changed since.
//!
//! The files that a call names are looked at around that call. The whole project is listed twice:
//! before the turn's first command that may change files, and at the turn's end. Before the
//! commands in between, the lookout finds what others have saved.
//!
//! A [`Watch`] decides when each of its parts acts. The [`Surveyor`] saves what a command could
//! change without naming it, the [`Rescuer`] saves what a call names, and the [`Comparer`] finds
//! what has changed. All three write what they learn to the turn's [`Notes`].

mod budget;
mod comparer;
mod notes;
mod rescuer;
mod surveyor;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use wstack_protocol::{Error, Result};

use self::comparer::{Comparer, Writer};
use self::notes::Notes;
use self::rescuer::Rescuer;
use self::surveyor::Surveyor;
use super::Site;
use super::activity::Spans;
use super::clock::{FileClock, FileTime};
use super::copies::Copies;
use super::exposure::Exposure;
use super::record::{Aside, Change, Finding, Record};
use super::survey::Unseen;
use super::targets::Targets;
use super::trail::{Entry, Trail};
use super::version::{Disk, Version, ancestors, is_within};

/// Builds the record of one turn's changes, call by call.
pub struct Watch {
    site: Arc<Site>,
    notes: Notes,
    surveyor: Surveyor,
    rescuer: Rescuer,
    comparer: Comparer,
    /// The files that a command was to destroy. If it runs in the background, it may do so after
    /// the turn.
    condemned: Vec<(String, Version)>,
}

/// Whose turn is watched, and where.
pub struct Subject {
    /// The checkout.
    pub site: Arc<Site>,
    /// The id of the turn's session.
    pub session: String,
    /// The calls of all sessions that run in the checkout during the turn.
    pub spans: Arc<Spans>,
    /// The checkout's store of saved files.
    pub copies: Arc<Copies>,
}

/// The files that were saved for one call.
#[derive(Default)]
pub struct SavedForCall {
    names: Vec<String>,
    /// The turn's own work that the call may destroy. Undoing the whole turn would not bring it
    /// back.
    own_work: Vec<(String, Version)>,
}

impl Watch {
    /// Starts to watch a turn. Everything that the watch learns is written to `trail`.
    pub fn begin(subject: Subject, record: Record, clock: FileClock, trail: Trail) -> Self {
        let mut watch = Self::new(subject, record, clock);
        watch.notes.start_trail(trail);
        watch
    }

    /// Returns the watch of a turn whose daemon died, ready to be finished.
    pub fn replay(subject: Subject, entries: Vec<Entry>) -> Option<Self> {
        let mut entries = entries.into_iter();
        let Some(Entry::Began { record, clock }) = entries.next() else {
            return None;
        };
        let mut watch = Self::new(subject, *record, clock);
        watch.notes.record.unfinished = true;
        for entry in entries {
            watch.notes.add(entry);
        }
        Some(watch)
    }

    fn new(subject: Subject, record: Record, clock: FileClock) -> Self {
        let Subject {
            site,
            session,
            spans,
            copies,
        } = subject;
        let hold = copies.hold();
        // A turn that goes on after a restart is still building on these.
        for change in record.files.values() {
            if let Some(digest) = change.before.digest() {
                hold.keep(digest);
            }
        }
        Self {
            notes: Notes::new(record, clock, hold.clone()),
            surveyor: Surveyor::new(site.clone(), hold.clone()),
            rescuer: Rescuer::new(site.clone(), copies, hold),
            comparer: Comparer::new(site.clone(), session, spans),
            site,
            condemned: Vec::new(),
        }
    }

    /// Returns the id of the turn.
    pub fn turn_id(&self) -> &str {
        &self.notes.record.turn_id
    }

    /// Saves what a call is about to change. If this fails, a call that destroys files must not
    /// run.
    pub fn before_call(&mut self, targets: &Targets) -> Result<SavedForCall> {
        let notes = &mut self.notes;
        if targets.is_command {
            self.surveyor
                .before_command(notes, &self.comparer, targets)?;
        }
        let exposure = Exposure::of(targets, &self.site, &notes.coverage)?;
        let names = exposure.names();
        self.comparer.compare(notes, &names, Writer::Unknown)?;
        let rescued = self.rescuer.rescue_doomed(notes, &exposure)?;
        self.rescuer.save_touched(notes, &exposure, targets)?;
        self.note_folders(&exposure);
        self.notes.commit(!rescued.is_empty())?;

        let mut own_work = Vec::new();
        if targets.discards.is_empty() {
            self.condemned.extend(rescued);
        } else {
            for name in exposure.doomed.keys() {
                if let Some(change) = self.notes.record.files.get(name) {
                    own_work.push((name.clone(), change.after.clone()));
                }
            }
        }
        Ok(SavedForCall { names, own_work })
    }

    /// Records what a call did to the files that were saved for it, and returns those that it
    /// changed.
    ///
    /// `is_certain` says that a tool has just written them, so nobody else can have.
    pub fn after_call(
        &mut self,
        saved: &mut SavedForCall,
        is_certain: bool,
    ) -> Result<Vec<String>> {
        let notes = &mut self.notes;
        let writer = if is_certain {
            Writer::OwnTool
        } else {
            Writer::Unknown
        };
        let changed = self.comparer.compare(notes, &saved.names, writer)?;
        for (path, before) in std::mem::take(&mut saved.own_work) {
            if let Some(after) = notes.last_version(&path)
                && *after != before
                && !before.is_unsaved()
            {
                let aside = Aside {
                    change: Change::new(before, after.clone(), true),
                    path,
                    objection: None,
                };
                notes.learn(Finding::Aside(aside));
            }
        }
        notes.commit(is_certain && !changed.is_empty())?;
        Ok(changed)
    }

    /// Notes that changes may be missing from the record.
    pub fn note_failure(&mut self, error: &Error) {
        self.notes.add_failure(error);
    }

    /// Takes the last look. The copies that the record names are held as long as the watch is.
    pub fn finish(&mut self) -> Record {
        self.notes.end_trail();
        if let Err(error) = self.compare_all() {
            self.notes.add_failure(&error);
        }
        let notes = &mut self.notes;
        self.surveyor.drop_unreplaced(&mut notes.record.aside);
        for (path, version) in std::mem::take(&mut self.condemned) {
            if notes.last_version(&path) == Some(&version) {
                let change = Change::new(version, Version::Absent, true);
                let why = "it was still there when the turn ended";
                notes.record.set_aside(path, change, why);
            }
        }
        let mut disk = Disk::new(&self.site.root);
        let removed = notes
            .folders
            .extract_if(.., |name, _| !disk.has_folder(name));
        notes.record.folders.extend(removed);
        notes.record.clone()
    }

    /// Notes the folders that a call names, and those that it removes.
    fn note_folders(&mut self, exposure: &Exposure) {
        let notes = &mut self.notes;
        for folder in &exposure.removed_folders {
            notes.add_folder(&self.site.root, folder);
        }
        let at = SystemTime::now();
        for (folder, skipped) in &exposure.folders {
            notes.coverage.add_named(folder, at, skipped);
        }
        if !exposure.folders.is_empty() {
            notes.add(Entry::Covered(notes.coverage.clone()));
        }
        for folder in &exposure.dropped {
            notes.add_unsaved_folder(folder, Unseen::Disposable);
        }
    }

    /// Compares every file that is known or can be listed.
    fn compare_all(&mut self) -> Result<()> {
        let notes = &mut self.notes;
        for (folder, why) in notes.coverage.vanished(&self.site) {
            notes.add_unsaved_folder(&folder, why);
        }
        if let Some(head) = notes.coverage.former_head(&self.site) {
            let gap = format!("HEAD has moved from {head}, and undo does not move it back");
            notes.learn(Finding::Gap(gap));
        }
        let unseen = notes.coverage.unseen_repositories();
        if !unseen.is_empty() {
            notes.learn(Finding::NotLookedInto(unseen));
        }
        // The known files are compared even if the new ones cannot be listed.
        let mut names: BTreeSet<_> = notes.baseline.names().cloned().collect();
        match notes.coverage.names_now(&self.site) {
            Ok(now) => names.extend(now),
            Err(error) => notes.add_failure(&error),
        }
        let names = Vec::from_iter(names);
        self.comparer.compare(notes, &names, Writer::Unknown)?;
        self.spare_new_repositories(&names);
        Ok(())
    }

    /// Leaves whole the repositories that the turn has cloned or begun, of which only a few files
    /// are known.
    fn spare_new_repositories(&mut self, names: &[String]) {
        // Git lists another repository as a name with a slash at its end.
        let listed = names.iter().filter(|name| name.ends_with('/'));
        let candidates = self.notes.record.files.keys().chain(listed);
        let folders: BTreeSet<_> = candidates
            .flat_map(|name| ancestors(name.trim_end_matches('/')))
            .collect();
        let repositories: Vec<_> = folders
            .into_iter()
            .filter(|folder| self.is_new_repository(folder))
            .map(String::from)
            .collect();
        for repository in repositories {
            let record = &mut self.notes.record;
            let inside: Vec<_> = record
                .files
                .extract_if(.., |name, _| is_within(name, &repository))
                .collect();
            for (path, change) in inside {
                record.set_aside(path, change, "it is a part of a new repository");
            }
            let gap = format!("`{repository}` is a new repository, which undo leaves as it is");
            self.notes.learn(Finding::Gap(gap));
        }
    }

    fn is_new_repository(&self, folder: &str) -> bool {
        let git = self.site.root.join(folder).join(".git");
        let Ok(found) = git.symlink_metadata() else {
            return false;
        };
        let is_new =
            FileTime::of_birth(&found).is_some_and(|born| !self.notes.is_before_turn(born));
        is_new && !folder.is_empty() && !self.notes.folders.contains_key(folder)
    }
}
