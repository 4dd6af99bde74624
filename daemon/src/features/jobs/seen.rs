//! The names of the files that a watcher has seen, kept in `files.json` beside its job.
//!
//! A file's time shows that it was written while no daemon ran. Only this list shows that one was
//! deleted or moved.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wstack_api::blocking;
use wstack_api::jobs::FileEvent;
use wstack_protocol::Result;

use super::changes::Change;
use super::job::ScheduledJob;

const FILE: &str = "files.json";

/// The watched files, by their names from the checkout's root, and when each was last written.
pub type Present = BTreeMap<String, Option<SystemTime>>;

#[derive(Serialize, Deserialize)]
struct Seen {
    names: BTreeSet<String>,
}

/// Starts the list anew from the files that are there.
pub async fn reset(job: &Arc<ScheduledJob>, present: Present) -> Result<()> {
    let job = job.clone();
    blocking(move || {
        job.write_beside(
            FILE,
            &Seen {
                names: present.into_keys().collect(),
            },
        )
    })
    .await
}

/// Returns what has happened to the files since the job last dealt with them, which was at `since`.
pub async fn missed(
    job: &Arc<ScheduledJob>,
    present: Present,
    since: SystemTime,
) -> Result<Vec<Change>> {
    let job = job.clone();
    blocking(move || {
        // With no list that can be read, the files' times are all that there is to go by.
        let seen = match job.read_beside(FILE) {
            Ok(Some(seen)) => seen,
            Ok(None) | Err(_) => {
                let seen = Seen {
                    names: present.keys().cloned().collect(),
                };
                job.write_beside(FILE, &seen)?;
                seen
            }
        };
        let now = SystemTime::now();
        let mut changes = Vec::new();
        for path in seen
            .names
            .iter()
            .filter(|name| !present.contains_key(*name))
        {
            // A file that is only ignored now has not been deleted.
            if job.spec.project.join(path).symlink_metadata().is_err() {
                changes.push(Change {
                    path: path.clone(),
                    event: FileEvent::Delete,
                    at: now,
                });
            }
        }
        for (path, written) in present {
            // A time in the future tells nothing.
            let written = written.filter(|at| *at > since && *at <= now);
            if !seen.names.contains(&path) {
                changes.push(Change {
                    path,
                    event: FileEvent::Add,
                    at: written.unwrap_or(now),
                });
            } else if let Some(at) = written {
                changes.push(Change {
                    path,
                    event: FileEvent::Change,
                    at,
                });
            }
        }
        Ok(changes)
    })
    .await
}

/// Enters the changes that the job has dealt with.
pub async fn note(job: &Arc<ScheduledJob>, changes: BTreeMap<String, FileEvent>) -> Result<()> {
    if changes.values().all(|event| *event == FileEvent::Change) {
        return Ok(());
    }
    let job = job.clone();
    blocking(move || {
        let Some(Seen { mut names }) = job.read_beside(FILE)? else {
            return Ok(());
        };
        for (name, event) in changes {
            if event == FileEvent::Delete {
                names.remove(&name);
            } else {
                names.insert(name);
            }
        }
        job.write_beside(FILE, &Seen { names })
    })
    .await
}
