//! Undo and redo. Each takes back the changes in one list of a session's history, after saving what
//! it will remove or overwrite, and adds its own changes to the other list.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use wstack_core::PathLocks;
use wstack_protocol::methods::UndoTurn;
use wstack_protocol::{Error, Result, Timestamp, UndoAction, UndoReport};

use super::clock::FileClock;
use super::copies::Hold;
use super::folders::{database_of, name_of};
use super::history::{History, MAX_DAYS, MAX_RECORDS};
use super::ledger::{Ledger, Owner};
use super::list_names;
use super::plan::{Plan, Step};
use super::record::Record;
use super::restore::Restorer;
use super::unfinished::Work;
use super::version::{Disk, is_within};

/// Whether a turn is taken back, or an undo is.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Direction {
    fn source(self, history: &mut History) -> &mut Vec<Record> {
        match self {
            Self::Undo => &mut history.turns,
            Self::Redo => &mut history.undos,
        }
    }

    /// Adds what these steps do to the other list.
    fn record(self, history: &mut History, turn_id: &str, began: SystemTime, plan: &Plan) {
        let record = match self {
            Self::Undo => history.undos.push_mut(Record::new(turn_id, began)),
            Self::Redo => history.turn_or_new(turn_id, began),
        };
        record.renewed = Some(SystemTime::now());
        record.told = true;
        record.folders.extend(plan.folders.clone());
        for step in plan.steps.iter().filter(|step| step.changes_file()) {
            record.add(step.file.path.clone(), step.effect());
        }
    }
}

/// One request to undo or redo.
pub struct Reversal<'a> {
    pub ledger: &'a Ledger,
    pub owner: &'a Owner,
    pub locks: &'a PathLocks,
    pub direction: Direction,
    pub request: &'a UndoTurn,
}

impl Reversal<'_> {
    /// Plans, and unless this is a dry run carries the plan out. `objection` says why a file must
    /// be left alone.
    pub fn run(&self, objection: impl Fn(&str) -> Result<Option<String>>) -> Result<UndoReport> {
        let root = self.ledger.root();
        let paths = self
            .request
            .paths
            .iter()
            .map(|path| name_in(root, path))
            .collect::<Result<Vec<_>>>()?;
        let stored = History::load(&self.owner.directory)?;
        let mut history = stored.clone();
        let records = self.direction.source(&mut history);
        let index = self.choose(records, &paths)?;
        let mut notes = self.notes(records, index, &paths);

        let record = &mut records[index];
        let mut plan = Plan::take(
            record,
            &paths,
            root,
            &self.ledger.copies,
            self.request.force,
        );
        for step in plan.steps.iter_mut().filter(|step| step.changes_file()) {
            if let Some(objection) = objection(&step.file.path)? {
                step.refuse(UndoAction::Conflict, objection);
            }
        }
        if paths.is_empty() {
            notes.extend(remarks(record, &plan));
        }
        let turn_id = record.turn_id.clone();
        let began = record.began;
        let has_more = |path: &&String| records[..=index].iter().any(|record| offers(record, path));
        let with_more: Vec<_> = paths.iter().filter(has_more).collect();
        if !with_more.is_empty() && self.direction == Direction::Undo {
            let names = list_names(with_more.into_iter());
            notes.push(format!(
                "undo has still earlier versions of {names}; run it again to go further back"
            ));
        }
        let at = Timestamp::try_from(began).unwrap_or_default();
        let mut report = UndoReport {
            turn_id,
            at,
            applied: false,
            files: plan.files(),
            notes,
        };
        if self.request.dry_run {
            return Ok(report);
        }

        let hold = self.ledger.copies.hold();
        self.save_present(&mut plan.steps, &hold)?;
        // If the daemon dies halfway, the stored history must lead to the files' versions on both
        // sides.
        let mut provisional = stored;
        self.direction
            .record(&mut provisional, &report.turn_id, began, &plan);
        provisional.save(&self.owner.directory)?;
        self.apply(&mut plan, began)?;

        report.applied = true;
        report.files = plan.files();
        self.direction
            .record(&mut history, &report.turn_id, began, &plan);
        let records = self.direction.source(&mut history);
        plan.return_rest(&mut records[index], self.request.keep_conflicts);
        if paths.is_empty() {
            for record in &mut records[index..] {
                record.forget_remarks();
            }
        }
        history.save(&self.owner.directory)?;
        Ok(report)
    }

    /// Returns the index of the newest record that has something to take back or to tell.
    fn choose(&self, records: &[Record], paths: &[String]) -> Result<usize> {
        let is_meant = |record: &Record| {
            if paths.is_empty() {
                record.is_pending()
            } else {
                paths.iter().any(|path| mentions(record, path))
            }
        };
        let verb = if self.direction == Direction::Undo {
            "undo"
        } else {
            "redo"
        };
        // A version that needs `--force` must not bar the way to earlier turns.
        let is_unforced =
            |record: &Record| !self.request.force && paths.iter().any(|path| offers(record, path));
        let index = records
            .iter()
            .rposition(is_unforced)
            .or_else(|| records.iter().rposition(is_meant));
        let Some(index) = index else {
            let subject = if paths.is_empty() {
                "file changes".into()
            } else {
                format!("changes to {}", list_names(paths.iter()))
            };
            let message = format!("the session has no {subject} left to {verb}");
            return Err(Error::not_found(message).hint(format!(
                "changes are kept for {MAX_DAYS} days, for the last {MAX_RECORDS} turns that \
                     made any"
            )));
        };
        if self
            .request
            .turn_id
            .as_ref()
            .is_some_and(|shown| *shown != records[index].turn_id)
        {
            return Err(Error::conflict(format!(
                "that is not the last turn that has changes to {verb}"
            ))
            .hint(format!(
                "nothing was changed; run `wstack {verb}` again to see the last one"
            )));
        }
        Ok(index)
    }

    /// Says what was passed over on the way to a record.
    fn notes(&self, records: &[Record], index: usize, paths: &[String]) -> Vec<String> {
        let mut notes = Vec::new();
        let later = records[index + 1..]
            .iter()
            .filter(|record| !record.told || record.is_pending())
            .count();
        if later > 0 && self.direction == Direction::Undo {
            let turns = if later == 1 {
                "1 later turn".into()
            } else {
                format!("{later} later turns")
            };
            let why = if paths.is_empty() {
                "which changed no file that undo follows"
            } else {
                "with nothing to undo in these paths"
            };
            notes.push(format!(
                "this is not the last turn; undo passed over {turns}, {why}"
            ));
        }
        let missed: Vec<_> = paths
            .iter()
            .filter(|path| !mentions(&records[index], path))
            .collect();
        if !missed.is_empty() {
            notes.push(format!(
                "this turn has no change to {}",
                list_names(missed.into_iter())
            ));
        }
        notes
    }

    /// Saves what each step will remove or overwrite.
    fn save_present(&self, steps: &mut [Step], hold: &Hold) -> Result<()> {
        let root = self.ledger.root();
        let mut disk = Disk::new(root);
        for step in steps.iter_mut().filter(|step| step.changes_file()) {
            let saved = hold.rescue_file(&root.join(&step.file.path), disk.stamp(&step.file.path));
            if saved.map_err(|error| error.hint("nothing was changed"))? != step.now {
                step.refuse(UndoAction::Conflict, "it changed just now");
            }
        }
        let saved = steps.iter().filter(|step| step.changes_file());
        self.ledger
            .copies
            .sync(saved.filter_map(|step| step.now.digest()))
    }

    /// Carries out the steps. A file that fails does not stop the others; its step says so.
    fn apply(&self, plan: &mut Plan, began: SystemTime) -> Result<()> {
        let Plan { steps, folders, .. } = plan;
        let root = self.ledger.root();
        let planned = steps.iter().filter(|step| step.changes_file());
        let changes = planned
            .map(|step| (step.file.path.clone(), step.effect()))
            .collect();
        let work = Work::Writes {
            session: self.owner.session.clone(),
            began: SystemTime::now(),
            changes,
        };
        let marker = self.ledger.unfinished.add(root, work, true)?;

        let clock = FileClock::measure(root, &self.owner.directory);
        let restorer = Restorer {
            root,
            copies: &self.ledger.copies,
            clock,
            began,
        };
        // Removals come first, since a file may stand where a folder was, or the other way round.
        for action in [UndoAction::Remove, UndoAction::Restore] {
            if action == UndoAction::Restore {
                self.prepare_folders(folders, &restorer);
            }
            for step in steps.iter_mut().filter(|step| step.file.action == action) {
                let _alone = self.locks.hold(&root.join(&step.file.path));
                let now = Disk::new(root).version(&step.file.path);
                // An earlier step has restored it, if that was another name of the same file.
                if now == step.change.before {
                    continue;
                }
                // What has changed since may be another file by now.
                let mut change = step.change.clone();
                change.relinked |= now != change.after;
                if now != step.now {
                    step.refuse(UndoAction::Conflict, "it changed just now");
                } else if let Err(cause) = restorer.take_back(&step.file.path, &change) {
                    step.refuse(UndoAction::Failed, cause.to_string());
                }
            }
        }
        marker.remove();
        Ok(())
    }

    /// Makes the folders that the turn removed, or for a redo removes them again.
    fn prepare_folders(&self, folders: &BTreeMap<String, u32>, restorer: &Restorer<'_>) {
        if self.direction == Direction::Undo {
            for (name, mode) in folders {
                restorer.make_folder(name, *mode);
            }
        } else {
            for name in folders.keys().rev() {
                restorer.remove_folder(name);
            }
        }
    }
}

/// Whether a record has anything for a path.
fn mentions(record: &Record, path: &str) -> bool {
    offers(record, path)
        || record
            .aside
            .iter()
            .any(|aside| belongs_to(&aside.path, path))
}

/// The same, but for the versions that only `--force` brings back.
fn offers(record: &Record, path: &str) -> bool {
    let on_request = record
        .aside
        .iter()
        .filter(|aside| aside.objection.is_none())
        .map(|aside| &aside.path);
    record
        .files
        .keys()
        .chain(record.left.keys())
        .chain(on_request)
        .any(|name| belongs_to(name, path))
}

fn belongs_to(name: &str, path: &str) -> bool {
    is_within(name, path) || database_of(name) == Some(path)
}

/// Says what of a turn stays, beside the files in its plan.
fn remarks(record: &Record, plan: &Plan) -> Vec<String> {
    let mut notes = Vec::from_iter(record.gaps.iter().cloned());
    if record.unfinished {
        notes.push("the daemon died during the turn".into());
    }
    if record.ran_commands {
        notes.push(
            "commands ran; what they did to git or outside the project stays, as do new \
             ignored files"
                .into(),
        );
    }
    if !record.not_looked_into.is_empty() {
        let names = list_names(record.not_looked_into.iter());
        notes.push(format!(
            "undo did not look into these repositories, which no command named: {names}"
        ));
    }
    let on_request = record.on_request();
    if !on_request.is_empty() {
        let names = list_names(on_request.into_iter());
        notes.push(format!(
            "undo has earlier versions of {names}, and puts them back if you name them"
        ));
    }
    let is_planned = |name: &String| plan.steps.iter().any(|step| step.file.path == *name);
    let by_others: Vec<_> = record
        .by_others
        .iter()
        .filter(|name| !is_planned(name))
        .collect();
    if !by_others.is_empty() {
        notes.push(format!(
            "changed meanwhile, but not by the turn's calls: {}",
            list_names(by_others.into_iter())
        ));
    }
    notes
}

/// Returns the name that records use for a path, which is absolute or from the root. No link is
/// followed, since the path may be one that a turn has replaced by a link.
fn name_in(root: &Path, path: &Path) -> Result<String> {
    let mut resolved = PathBuf::new();
    for component in root.join(path).components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            other => resolved.push(other),
        }
    }
    name_of(resolved.strip_prefix(root).unwrap_or(&resolved))
        .ok_or_else(|| Error::invalid(format!("the path `{}` is not UTF-8", path.display())))
}
