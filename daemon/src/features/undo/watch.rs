//! Follows one turn: saves files before its calls, and records how they have changed since.
//!
//! The files that a call names are looked at around that call. The whole project is listed twice:
//! before the turn's first command that may change files, and at the turn's end. Before the
//! commands in between, the lookout finds what others have saved.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use wstack_protocol::{Error, Result};

use super::activity::{Author, Spans};
use super::attribution::Attribution;
use super::baseline::{Baseline, Content, Seen};
use super::clock::{FileClock, FileTime};
use super::copies::{Copies, Hold};
use super::exposure::Exposure;
use super::folders::write_ahead_log_of;
use super::interim::Interim;
use super::lookout::Lookout;
use super::record::{Aside, Change, Finding, Record};
use super::survey::{Coverage, Found, Survey, Unseen};
use super::targets::Targets;
use super::trail::{Entry, Trail};
use super::version::{Disk, MAX_FILE_BYTES, Stamp, Version, ancestors, is_within, mode_of};
use super::{Site, list_names};

/// How much is copied in case it changes, by the survey and before each call. The smallest files
/// come first.
const PRECAUTION_BYTES: u64 = 128 << 20;
/// How much is copied because a command destroys it. Beyond that the command is blocked.
const RESCUE_BYTES: u64 = MAX_FILE_BYTES;
const RESCUE_FILES: usize = 20_000;
/// Between calls, a larger file that has changed is copied only once a call names it again.
const ROUTINE_BYTES: u64 = 16 << 20;

pub struct Watch {
    record: Record,
    site: Arc<Site>,
    session: String,
    clock: FileClock,
    spans: Arc<Spans>,
    copies: Arc<Copies>,
    hold: Arc<Hold>,
    baseline: Baseline,
    coverage: Coverage,
    /// The folders that were there before the turn, and their modes.
    folders: BTreeMap<String, u32>,
    /// `None` until the project has been surveyed.
    lookout: Option<Lookout>,
    interim: Interim,
    /// How many more bytes are copied of the ignored files that others make during the turn.
    for_new_ignored: u64,
    /// The files that a command was to destroy. If it runs in the background, it may do so after
    /// the turn.
    condemned: Vec<(String, Version)>,
    /// `None` once the turn is over. What is seen from then on never has to be put back.
    trail: Option<Trail>,
}

/// Whose turn is watched, and where.
pub struct Subject {
    pub site: Arc<Site>,
    pub session: String,
    pub spans: Arc<Spans>,
    pub copies: Arc<Copies>,
}

/// The files that were saved for one call.
#[derive(Default)]
pub struct Approached {
    names: Vec<String>,
    /// The turn's own work that the call may destroy. Undoing the whole turn would not bring it
    /// back.
    own_work: Vec<(String, Version)>,
}

impl Watch {
    pub fn begin(subject: Subject, record: Record, clock: FileClock, mut trail: Trail) -> Self {
        trail.append(&Entry::Began {
            record: Box::new(record.clone()),
            clock,
        });
        Self {
            trail: Some(trail),
            ..Self::new(subject, record, clock)
        }
    }

    /// Returns the watch of a turn whose daemon died, ready to be finished.
    pub fn replay(subject: Subject, entries: Vec<Entry>) -> Option<Self> {
        let mut entries = entries.into_iter();
        let Some(Entry::Began { record, clock }) = entries.next() else {
            return None;
        };
        let mut watch = Self::new(subject, *record, clock);
        watch.record.unfinished = true;
        for entry in entries {
            watch.note(entry);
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
        for digest in record
            .files
            .values()
            .filter_map(|change| change.before.digest())
        {
            hold.keep(digest);
        }
        Self {
            record,
            site,
            session,
            clock,
            spans,
            copies,
            baseline: Baseline::new(hold.clone(), clock),
            hold,
            coverage: Coverage::default(),
            folders: BTreeMap::new(),
            lookout: None,
            interim: Interim::default(),
            for_new_ignored: PRECAUTION_BYTES,
            condemned: Vec::new(),
            trail: None,
        }
    }

    pub fn turn_id(&self) -> &str {
        &self.record.turn_id
    }

    /// Saves what a call is about to change. If this fails, a call that destroys files must not
    /// run.
    pub fn before_call(&mut self, targets: &Targets) -> Result<Approached> {
        if targets.is_command {
            self.before_command(targets)?;
        }
        let exposure = Exposure::of(targets, &self.site, &self.coverage)?;
        let names = exposure.names();
        self.compare(&names, false)?;
        let rescued = self.rescue(&exposure)?;
        self.save_touched(&exposure, targets)?;
        for folder in &exposure.removed_folders {
            self.note_folder(folder);
        }

        let at = SystemTime::now();
        for (folder, skipped) in &exposure.folders {
            self.coverage.add_named(folder, at, skipped);
        }
        if !exposure.folders.is_empty() {
            self.note(Entry::Covered(self.coverage.clone()));
        }
        for folder in &exposure.dropped {
            self.note_unsaved_folder(folder, Unseen::Disposable);
        }
        self.commit(!rescued.is_empty())?;
        if targets.discards.is_empty() {
            self.condemned.extend(rescued);
        }

        let mut own_work = Vec::new();
        for name in exposure
            .doomed
            .keys()
            .filter(|_| !targets.discards.is_empty())
        {
            own_work.extend(
                self.record
                    .files
                    .get(name)
                    .map(|change| (name.clone(), change.after.clone())),
            );
        }
        Ok(Approached { names, own_work })
    }

    /// Records what a call did to the files that were saved for it, and returns those that it
    /// changed.
    ///
    /// `is_certain` says that a tool has just written them, so nobody else can have.
    pub fn after_call(
        &mut self,
        approached: &mut Approached,
        is_certain: bool,
    ) -> Result<Vec<String>> {
        let changed = self.compare(&approached.names, is_certain)?;
        for (path, before) in std::mem::take(&mut approached.own_work) {
            let after = self
                .baseline
                .get(&path)
                .and_then(|seen| seen.content.version());
            if let Some(after) = after.filter(|after| **after != before && !before.is_unsaved()) {
                let change = Change::new(before, after.clone(), true);
                self.learn(Finding::Aside(Aside {
                    path,
                    change,
                    objection: None,
                }));
            }
        }
        self.commit(is_certain && !changed.is_empty())?;
        Ok(changed)
    }

    /// Notes that changes may be missing from the record.
    pub fn note_failure(&mut self, error: &Error) {
        self.learn(Finding::Gap(format!(
            "some changes were not recorded: {}",
            error.message
        )));
    }

    /// Takes the last look. The copies that the record names are held as long as the watch is.
    pub fn finish(&mut self) -> Record {
        self.trail = None;
        if let Err(error) = self.compare_all() {
            self.note_failure(&error);
        }
        self.interim
            .drop_present(&mut self.record.aside, &self.site.root);
        for (path, version) in std::mem::take(&mut self.condemned) {
            if self
                .baseline
                .get(&path)
                .and_then(|seen| seen.content.version())
                == Some(&version)
            {
                let change = Change::new(version, Version::Absent, true);
                self.record
                    .set_aside(path, change, "it was still there when the turn ended");
            }
        }
        let mut disk = Disk::new(&self.site.root);
        self.record.folders.extend(
            self.folders
                .extract_if(.., |name, _| !disk.has_folder(name)),
        );
        self.record.clone()
    }

    /// Saves what a command could change without naming it.
    fn before_command(&mut self, targets: &Targets) -> Result<()> {
        if self.lookout.is_some() {
            self.save_others_work()?;
        } else {
            self.lookout = Some(Lookout::new(self.clock));
            self.learn(Finding::RanCommands);
            // Others may have changed what earlier calls named.
            let known: Vec<_> = self.baseline.names().cloned().collect();
            self.survey(Coverage::survey, &known)?;
        }
        for name in &targets.visited {
            if let Some(repository) = self.coverage.unseen_repository(&self.site, name) {
                self.survey(
                    |coverage, site| coverage.survey_repository(site, repository),
                    &[],
                )?;
            }
        }
        Ok(())
    }

    /// Saves the files that `find` returns, after comparing the `known` ones.
    fn survey(
        &mut self,
        find: impl FnOnce(&mut Coverage, &Site) -> Survey,
        known: &[String],
    ) -> Result<()> {
        let at = SystemTime::now();
        let mut coverage = self.coverage.clone();
        let mut survey = find(&mut coverage, &self.site);
        if let Some(cause) = survey.gap {
            let gap = format!(
                "of what commands changed, only the files that they name are known: {cause}"
            );
            self.learn(Finding::Gap(gap));
        }
        self.compare(known, false)?;
        let mut folders: BTreeSet<_> = survey.folders.iter().map(String::as_str).collect();
        for found in &survey.files {
            folders.extend(ancestors(&found.name).skip(1));
        }
        for folder in folders {
            self.note_folder(folder);
            if let Some(lookout) = &mut self.lookout {
                lookout.add_folder(folder);
            }
        }
        survey
            .files
            .retain(|found| self.baseline.get(&found.name).is_none());
        survey
            .files
            .sort_by_key(|found| found.stamp.map(|stamp| stamp.size));

        // Ignored data must not crowd out uncommitted work, nor the other way round.
        let mut for_ignored = PRECAUTION_BYTES;
        let mut for_others = PRECAUTION_BYTES;
        for Found {
            name,
            stamp,
            blob,
            is_ignored,
        } in survey.files
        {
            let budget = if is_ignored {
                &mut for_ignored
            } else {
                &mut for_others
            };
            let content = match blob.filter(|_| stamp.is_some_and(|stamp| !stamp.is_link)) {
                Some(blob) => Content::InGit(blob),
                None => self.save_within(budget, &name, stamp)?,
            };
            if is_ignored {
                self.expect_log_of(&name, at);
            }
            self.note(Entry::Seen(
                name,
                Seen {
                    stamp,
                    at,
                    content,
                    is_ignored,
                },
            ));
        }
        // Only now, or after a failure the files that were not reached would pass for new ones.
        self.note(Entry::Covered(coverage));
        Ok(())
    }

    /// Has a database's log compared too. A change may stay in the log, which is new and ignored.
    fn expect_log_of(&mut self, database: &str, at: SystemTime) {
        if let Some(log) =
            write_ahead_log_of(database).filter(|log| !self.site.root.join(log).exists())
        {
            let content = Content::Known(Version::Absent);
            self.note(Entry::Seen(
                log,
                Seen {
                    stamp: None,
                    at,
                    content,
                    is_ignored: true,
                },
            ));
        }
    }

    /// Saves the files that others have written since the turn last looked, so that undo goes back
    /// no further.
    fn save_others_work(&mut self) -> Result<()> {
        let lookout = self.lookout.as_mut();
        let written = lookout
            .and_then(|lookout| lookout.look(&self.site.root, &self.baseline, &self.coverage));
        let Some(mut written) = written else {
            return Ok(());
        };
        let may_be_ours = |(name, stamp): &mut (String, Stamp)| {
            self.attribution().author(name, Some(*stamp)) != Author::Others
        };
        let mut during_commands: Vec<_> = written.known.extract_if(.., may_be_ours).collect();
        during_commands.extend(written.new.extract_if(.., may_be_ours));
        for aside in self
            .interim
            .save(during_commands, &self.site.root, &self.hold, self.clock)?
        {
            self.learn(Finding::Aside(aside));
        }

        let mut names: Vec<_> = written.known.into_iter().map(|(name, _)| name).collect();
        if !written.new.is_empty() {
            let at = SystemTime::now();
            let not_ignored = self.coverage.names_now(&self.site)?;
            let mut budget = self.for_new_ignored;
            for (name, stamp) in written.new {
                if not_ignored.contains(&name) {
                    names.push(name);
                } else {
                    let content = self.save_within(&mut budget, &name, Some(stamp))?;
                    self.note(Entry::Seen(
                        name,
                        Seen {
                            stamp: Some(stamp),
                            at,
                            content,
                            is_ignored: true,
                        },
                    ));
                }
            }
            self.for_new_ignored = budget;
        }
        self.compare(&names, false)?;
        Ok(())
    }

    /// Notes a folder's mode, unless the turn has made it.
    fn note_folder(&mut self, name: &str) {
        if name.is_empty() || self.folders.contains_key(name) {
            return;
        }
        let Ok(found) = self.site.root.join(name).symlink_metadata() else {
            return;
        };
        let is_old = FileTime::of_birth(&found)
            .is_none_or(|born| self.clock.is_before(born, self.record.began));
        if found.is_dir() && is_old {
            self.note(Entry::Folder(name.into(), mode_of(&found)));
        }
    }

    /// Saves the doomed files that git cannot give back, and returns them.
    fn rescue(&mut self, exposure: &Exposure) -> Result<Vec<(String, Version)>> {
        let doomed = exposure.doomed.iter();
        let at_risk: Vec<_> = doomed
            .filter(|(name, stamp)| self.needs_rescue(name, **stamp))
            .collect();
        let bytes: u64 = at_risk.iter().map(|(_, stamp)| stamp.size).sum();
        if bytes > RESCUE_BYTES || at_risk.len() > RESCUE_FILES {
            let mut largest = at_risk.clone();
            largest.sort_by_key(|(_, stamp)| std::cmp::Reverse(stamp.size));
            return Err(Error::limit(format!(
                "git has no copy of {} ({} MiB in all), and undo saves at most {} MiB in {RESCUE_FILES} files",
                list_names(largest.iter().map(|(name, _)| name)),
                bytes >> 20,
                RESCUE_BYTES >> 20,
            )));
        }
        let mut rescued = Vec::new();
        for (name, stamp) in &at_risk {
            let at = SystemTime::now();
            let version = self
                .hold
                .rescue_file(&self.site.root.join(name), Some(**stamp))?;
            if let Version::Unsaved { why } = version {
                return Err(Error::failed(format!("`{name}` cannot be saved: {why}")));
            }
            rescued.push(((*name).clone(), version.clone()));
            self.remember(name, Some(**stamp), at, Content::Known(version));
        }
        self.copies
            .sync(rescued.iter().filter_map(|(_, version)| version.digest()))?;
        Ok(rescued)
    }

    /// What the turn has made itself, it may also remove, however large it is.
    fn needs_rescue(&self, name: &str, stamp: Stamp) -> bool {
        let is_new = match stamp.born {
            Some(born) => !self.clock.is_before(born, self.record.began),
            None => self
                .record
                .files
                .get(name)
                .is_some_and(|change| change.before == Version::Absent),
        };
        !is_new && !self.baseline.is_in_git(name)
    }

    /// Saves the rest of what a call may change, as far as the budget goes.
    fn save_touched(&mut self, exposure: &Exposure, targets: &Targets) -> Result<()> {
        let doomed = exposure
            .doomed
            .iter()
            .filter(|(name, stamp)| !self.needs_rescue(name, **stamp));
        let touched = exposure
            .touched
            .iter()
            .filter(|(name, _)| !exposure.doomed.contains_key(*name));
        let mut files: Vec<_> = doomed.map(|(name, stamp)| (name, Some(*stamp))).collect();
        files.extend(touched.map(|(name, stamp)| (name, *stamp)));
        // Copying a few files is quicker than asking git for them, and works under a filter too.
        files.retain(|(name, _)| targets.files.contains(*name) || !self.baseline.is_in_git(name));
        files.sort_by_key(|(_, stamp)| stamp.map(|stamp| stamp.size));

        let mut budget = PRECAUTION_BYTES;
        for (name, stamp) in files {
            let at = SystemTime::now();
            let content = self.save_within(&mut budget, name, stamp)?;
            let is_unsaved = content.version().is_some_and(Version::is_unsaved);
            let is_better_known = self.baseline.get(name).is_some_and(|seen| !seen.is_ignored);
            if !(is_unsaved && is_better_known) {
                self.remember(name, stamp, at, content);
            }
        }
        Ok(())
    }

    fn save_within(&self, budget: &mut u64, name: &str, stamp: Option<Stamp>) -> Result<Content> {
        let Some(rest) = budget.checked_sub(stamp.map_or(0, |stamp| stamp.size)) else {
            let why = format!(
                "the files that git does not have exceeded {} MiB",
                PRECAUTION_BYTES >> 20
            );
            return Ok(Content::Known(Version::unsaved(why)));
        };
        *budget = rest;
        self.baseline.save(&self.site.root, name, stamp)
    }

    fn compare_all(&mut self) -> Result<()> {
        for (folder, why) in self.coverage.vanished(&self.site) {
            self.note_unsaved_folder(&folder, why);
        }
        if let Some(head) = self.coverage.former_head(&self.site) {
            self.learn(Finding::Gap(format!(
                "HEAD has moved from {head}, and undo does not move it back"
            )));
        }
        let unseen = self.coverage.unseen_repositories();
        if !unseen.is_empty() {
            self.learn(Finding::NotLookedInto(unseen));
        }
        // The known files are compared even if the new ones cannot be listed.
        let mut names: BTreeSet<_> = self.baseline.names().cloned().collect();
        match self.coverage.names_now(&self.site) {
            Ok(now) => names.extend(now),
            Err(error) => self.note_failure(&error),
        }
        let names = Vec::from_iter(names);
        self.compare(&names, false)?;
        self.spare_new_repositories(&names);
        Ok(())
    }

    /// Leaves whole the repositories that the turn has cloned or begun, of which only a few files
    /// are known.
    fn spare_new_repositories(&mut self, names: &[String]) {
        // Git lists another repository as a name with a slash at its end.
        let listed = names.iter().filter(|name| name.ends_with('/'));
        let candidates = self.record.files.keys().chain(listed);
        let folders: BTreeSet<_> = candidates
            .flat_map(|name| ancestors(name.trim_end_matches('/')))
            .collect();
        let is_new_repository = |folder: &&str| {
            let found = self
                .site
                .root
                .join(folder)
                .join(".git")
                .symlink_metadata()
                .ok();
            let born = found.and_then(|found| FileTime::of_birth(&found));
            let is_new = born.is_some_and(|born| !self.clock.is_before(born, self.record.began));
            is_new && !folder.is_empty() && !self.folders.contains_key(*folder)
        };
        let repositories: Vec<_> = folders
            .into_iter()
            .filter(is_new_repository)
            .map(String::from)
            .collect();
        for repository in repositories {
            let inside: Vec<_> = self
                .record
                .files
                .extract_if(.., |name, _| is_within(name, &repository))
                .collect();
            for (path, change) in inside {
                self.record
                    .set_aside(path, change, "it is a part of a new repository");
            }
            self.learn(Finding::Gap(format!(
                "`{repository}` is a new repository, which undo leaves as it is"
            )));
        }
    }

    fn note_unsaved_folder(&mut self, folder: &str, why: Unseen) {
        let left = |why: &str| Finding::Left {
            path: folder.into(),
            why: why.into(),
        };
        self.learn(match why {
            Unseen::Disposable => Finding::Gap(format!(
                "`{folder}` held build output or packages, which undo does not bring back"
            )),
            Unseen::Repository => left("it was another repository, and no command named it"),
            Unseen::TooLarge => left("it had too many files, and no command named it"),
        });
    }

    /// Records how these files have changed since they were seen, and returns those that have.
    fn compare(&mut self, names: &[String], is_certain: bool) -> Result<Vec<String>> {
        let site = self.site.clone();
        let at = SystemTime::now();
        let mut disk = Disk::new(&site.root);
        let mut suspects = Vec::new();
        for name in names {
            let stamp = disk.stamp(name);
            let is_suspect = match self.baseline.get(name) {
                Some(seen) => self.baseline.may_have_changed(seen, stamp),
                None => stamp.is_some() && self.coverage.absent_since(name).is_some(),
            };
            suspects.extend(is_suspect.then_some((name, stamp)));
        }
        if let Err(error) = self
            .baseline
            .fetch(site.git.as_ref(), suspects.iter().map(|(name, _)| *name))
        {
            self.note_failure(&error);
            self.baseline
                .fetch(None, suspects.iter().map(|(name, _)| *name))?;
        }
        let mut changed = Vec::new();
        for (name, stamp) in suspects {
            if self.compare_one(name, stamp, at, is_certain)? {
                changed.push(name.clone());
            }
        }
        Ok(changed)
    }

    fn compare_one(
        &mut self,
        name: &str,
        stamp: Option<Stamp>,
        at: SystemTime,
        is_certain: bool,
    ) -> Result<bool> {
        let seen = self.baseline.get(name);
        let is_ignored = seen.is_some_and(|seen| seen.is_ignored);
        let earlier_stamp = seen.and_then(|seen| seen.stamp);
        let before = seen
            .and_then(|seen| seen.content.version())
            .cloned()
            .unwrap_or(Version::Absent);

        let is_small = stamp.is_none_or(|stamp| stamp.size <= ROUTINE_BYTES);
        let content = if self.trail.is_some() && is_small {
            self.baseline.save(&self.site.root, name, stamp)?
        } else if before.is_unsaved() && stamp.is_some() {
            // Reading it would tell nothing.
            Content::Known(before.clone())
        } else {
            Content::Known(Version::identify(&self.site.root.join(name), stamp))
        };
        let after = content.version().cloned().unwrap_or(Version::Absent);
        let has_changed = before != after || after.is_unsaved() && stamp != earlier_stamp;
        if has_changed {
            let author = if is_certain {
                Author::Us
            } else {
                self.attribution().author(name, stamp)
            };
            let relinked = stamp.map(|stamp| stamp.inode) != earlier_stamp.map(|stamp| stamp.inode);
            self.baseline.keep_earlier(name)?;
            let change = Change::new(before, after, relinked);
            let findings = if is_ignored {
                self.attribution()
                    .findings_for_ignored(name, author, change)
            } else {
                self.attribution().findings(name, author, change, stamp)
            };
            for finding in findings {
                self.learn(finding);
            }
        }
        self.note(Entry::Seen(
            name.into(),
            Seen {
                stamp,
                at,
                content,
                is_ignored,
            },
        ));
        Ok(has_changed)
    }

    fn attribution(&self) -> Attribution<'_> {
        Attribution {
            root: &self.site.root,
            session: &self.session,
            began: self.record.began,
            is_running: self.trail.is_some(),
            clock: self.clock,
            spans: &self.spans,
            baseline: &self.baseline,
            coverage: &self.coverage,
        }
    }

    fn remember(&mut self, name: &str, stamp: Option<Stamp>, at: SystemTime, content: Content) {
        self.note(Entry::Seen(
            name.into(),
            Seen {
                stamp,
                at,
                content,
                is_ignored: false,
            },
        ));
    }

    fn learn(&mut self, finding: Finding) {
        self.note(Entry::Found(finding));
    }

    /// Every change to the watch passes here, so that replaying the trail gives the same watch.
    fn note(&mut self, entry: Entry) {
        if let Some(trail) = &mut self.trail {
            trail.append(&entry);
        }
        match entry {
            Entry::Covered(coverage) => self.coverage = coverage,
            Entry::Seen(name, seen) => self.baseline.insert(name, seen),
            Entry::Folder(name, mode) => _ = self.folders.insert(name, mode),
            Entry::Found(finding) => self.record.learn(finding),
            Entry::Began { .. } | Entry::Committed => {}
        }
    }

    fn commit(&mut self, sync: bool) -> Result<()> {
        self.trail
            .as_mut()
            .map_or(Ok(()), |trail| trail.commit(sync))
    }
}
