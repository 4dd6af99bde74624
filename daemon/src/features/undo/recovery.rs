//! Tidies up after a daemon that died while files were being changed.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use wstack_api::{Environment, remove_leftovers};
use wstack_protocol::{ErrorKind, Result};

use super::clock::FileClock;
use super::history::History;
use super::ledger::{Ledger, Owner};
use super::record::{Change, Finding};
use super::restore::Restorer;
use super::unfinished::{Marked, Unfinished, Work};
use super::version::{Disk, Version};
use crate::base::project::Projects;
use crate::sessions::Settings;

/// Rolls back changes to several files that were half done, and finishes the records of the turns
/// that were running. It blocks, and is called before the daemon takes any work.
pub fn recover(projects: &Projects) {
    let mut markers = Unfinished::of(projects.home()).all();
    // A turn's last look must see the files as they are after the rollback.
    markers.sort_by_key(|(_, marked)| {
        matches!(
            marked,
            Ok(Some(Marked {
                work: Work::Turn { .. },
                ..
            }))
        )
    });
    let mut rolled_back = HashMap::new();
    let mut ledgers = Vec::new();
    for (marker, marked) in markers {
        let Marked { root, work } = match marked {
            Ok(Some(marked)) if marked.root.is_dir() => marked,
            // A damaged one was cut short, so its work had not begun.
            Err(error) if error.kind != ErrorKind::Config => {
                tracing::warn!("{}", error.message);
                continue;
            }
            // If the project comes back, a turn's record is finished when its session is next used.
            _ => {
                marker.remove();
                continue;
            }
        };
        let ledger = Ledger::of(&projects.at(root));
        let recovered = match work {
            Work::Writes {
                session,
                began,
                changes,
            } => {
                if roll_back(&ledger, projects.home().path(), began, &changes) {
                    rolled_back.insert(session, changes.len());
                }
                Ok(())
            }
            Work::Turn { session, directory } => {
                let files = rolled_back.get(&session).copied();
                finish_turn(&ledger, &Owner { session, directory }, files)
            }
        };
        if let Err(error) = recovered {
            tracing::warn!("a turn's changes are not recorded yet: {}", error.message);
        }
        marker.remove();
        ledgers.push(ledger);
    }
    for ledger in ledgers {
        ledger.forget_earlier_calls();
    }
}

/// Takes back the files that had been written, if others had not. Returns whether that was so.
fn roll_back(
    ledger: &Ledger,
    spare: &Path,
    began: SystemTime,
    changes: &[(String, Change)],
) -> bool {
    let root = ledger.root();
    remove_leftovers(changes.iter().map(|(name, _)| root.join(name)));
    let mut disk = Disk::new(root);
    let mut written = Vec::new();
    let mut is_half_done = false;
    for (name, change) in changes {
        let now = disk.version(name);
        if has_same_contents(&now, &change.after) {
            written.push((name, change));
        } else {
            is_half_done |= has_same_contents(&now, &change.before);
        }
    }
    if !is_half_done || written.is_empty() {
        return false;
    }
    // Removals come first, since a file may stand where a folder was.
    written.sort_by_key(|(_, change)| change.before != Version::Absent);
    let restorer = Restorer {
        root,
        copies: &ledger.copies,
        clock: FileClock::measure(root, spare),
        began,
    };
    for (name, change) in written {
        if let Err(cause) = restorer.take_back(name, change) {
            tracing::warn!(
                "`{}` could not be rolled back: {cause}",
                root.join(name).display()
            );
        }
    }
    true
}

/// A new file's mode is not known before it is written.
fn has_same_contents(one: &Version, other: &Version) -> bool {
    one == other || one.digest().is_some() && one.digest() == other.digest()
}

fn finish_turn(ledger: &Ledger, owner: &Owner, rolled_back_files: Option<usize>) -> Result<()> {
    let variables = Settings::load(&owner.directory)?
        .map(|settings| settings.env)
        .unwrap_or_default();
    let was_open = ledger.settle(owner, &Environment::new(variables))?;
    let Some(files) = rolled_back_files.filter(|_| was_open) else {
        return Ok(());
    };
    let mut history = History::load(&owner.directory)?;
    if let Some(record) = history.turns.last_mut() {
        record.learn(Finding::Gap(format!(
            "its change to {files} files was half done, and was rolled back"
        )));
    }
    history.save(&owner.directory)
}
