//! Saves files before turns change them, and takes the changes back on request.
//!
//! A [`Tracker`] hears of a turn's calls, and a watch turns them into a record in the session's
//! history. The contents are in one store for each checkout. Undo and redo save what they replace,
//! so neither destroys anything.

mod activity;
mod attribution;
mod baseline;
mod call_log;
mod clock;
mod copies;
mod discard;
mod exposure;
mod folders;
mod history;
mod interim;
mod ledger;
mod listing;
mod lookout;
mod observer;
mod plan;
mod record;
mod recovery;
mod restore;
mod retention;
mod revert;
mod survey;
mod targets;
mod tracker;
mod trail;
mod unfinished;
mod version;
mod watch;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use wstack_api::{
    BoxFuture, Environment, InstalledPrograms, Shared, Workspace, blocking, follow_links,
};
use wstack_core::PathLocks;
use wstack_protocol::methods::{Pile, UndoTurn};
use wstack_protocol::{EventKind, Result, UndoAction, UndoReport};

pub use self::activity::{Span, Spans};
pub use self::call_log::CallLog;
use self::copies::Copies;
use self::history::History;
pub use self::ledger::{Ledger, Owner};
use self::observer::UndoObserver;
pub use self::recovery::recover;
use self::retention::may_have_copies;
pub use self::revert::Direction;
use self::revert::Reversal;
use self::tracker::Tracker;
pub use self::unfinished::Unfinished;
use crate::base::git::Git;
use crate::features::leases::Leases;
use crate::sessions::{Additions, Feature, FollowUp, OpenSession, Removal, SessionRegistry, Work};

const MAX_FILES_TOLD: usize = 50;
/// How many names one sentence lists.
const MAX_NAMES: usize = 10;

/// The checkout that a turn works in, and the means to look at it.
pub(crate) struct Site {
    root: PathBuf,
    /// The wstack home, which is never looked into.
    own_files: PathBuf,
    /// The root holds the user's home or the temporary folder. Every program writes there, so it is
    /// not walked.
    is_home: bool,
    git: Option<Git>,
    env: Environment,
}

impl Site {
    fn new(root: &Path, own_files: PathBuf, env: &Environment) -> Self {
        let temporary = std::env::temp_dir();
        let mut shared_folders = env.user_home().into_iter().chain([temporary.as_path()]);
        let is_home = shared_folders.any(|folder| follow_links(folder).starts_with(root));
        // Git also runs in the repositories inside the project, which do not know of the root.
        let installed = InstalledPrograms::apart_from(root, env);
        Self {
            root: root.into(),
            own_files,
            is_home,
            git: Git::at(root, env),
            env: env.clone().with_search_path(installed.search_path()),
        }
    }

    fn git_at(&self, repository: &Path) -> Option<Git> {
        Git::at(repository, &self.env)
    }
}

/// Returns the files that a turn is known to have changed, from its project's root. May block.
pub fn files_changed(session: &Path, turn_id: &str) -> Vec<String> {
    let history = History::load(session).unwrap_or_default();
    let Some(record) = history.turn(turn_id) else {
        return Vec::new();
    };
    record
        .files
        .keys()
        .chain(record.left.keys())
        .cloned()
        .collect()
}

/// Adds the saved files in a checkout's state folder to `gc`'s pile, and with `apply` removes those
/// that can go.
pub fn trim(
    state: &Path,
    shared: &Shared,
    is_old: impl Fn(SystemTime) -> bool,
    apply: bool,
    pile: &mut Pile,
) {
    retention::trim(&Copies::open(state, shared), is_old, apply, pile);
}

/// Follows every turn's changes to files, and takes them back on request.
pub struct Undo {
    /// Says whose leases stand in the way of an undo.
    pub registry: Arc<SessionRegistry>,
    /// The locks that every writer of a file takes.
    pub locks: Arc<PathLocks>,
}

impl Feature for Undo {
    /// Changes are recorded for the session, and for the sponsors that work in the same checkout.
    fn equip(self: Arc<Self>, work: &Work<'_>, additions: &mut Additions) {
        let session = work.session;
        let root = session.agent.summary().project;
        let mut sponsors = Vec::new();
        for sponsor in work.sponsors {
            if sponsor.session.summary().project == root {
                let directory = session.directory.with_file_name(sponsor.session.id());
                sponsors.push((sponsor.session.clone(), directory));
            }
        }
        let ledger = Ledger::of(&session.project);
        let tracker = Tracker::new(&ledger, work.env, owner_of(session), sponsors);
        let observer = UndoObserver::new(tracker);
        additions.observers.push(Arc::new(observer));
        additions.services.add(ledger.file_copies());
    }

    fn removing<'a>(&'a self, removal: Removal<'a>) -> BoxFuture<'a, Result<Option<FollowUp>>> {
        let directory = removal.directory.to_owned();
        Box::pin(async move {
            if !blocking(move || Ok(may_have_copies(&directory))).await? {
                return Ok(None);
            }
            let ledger = Ledger::of(removal.project);
            let follow_up: FollowUp = Box::pin(blocking(move || ledger.remove_unneeded_copies()));
            Ok(Some(follow_up))
        })
    }
}

fn owner_of(session: &OpenSession) -> Owner {
    Owner {
        session: session.id().into(),
        directory: session.directory.clone(),
    }
}

impl Undo {
    /// Undoes a session's last turn, or redoes its last undo. No turn starts meanwhile.
    pub async fn revert(
        &self,
        session: &OpenSession,
        direction: Direction,
        request: UndoTurn,
    ) -> Result<UndoReport> {
        let idle = session.hold_idle().await?;
        let env = Environment::new(idle.settings.env.clone());
        let owner = owner_of(session);
        let project = session.project.clone();
        let summary = session.agent.summary();
        let locks = self.locks.clone();
        let registry = self.registry.clone();
        let report = blocking(move || {
            let ledger = &Ledger::of(&project);
            ledger.settle(&owner, &env)?;
            let workspace = Workspace::new(&project.root, &project.root, None);
            let is_excused = crate::features::leases::excuses(&registry, &summary);
            let reversal = Reversal {
                ledger,
                owner: &owner,
                locks: &locks,
                direction,
                request: &request,
            };
            reversal
                .run(|name| Leases::of(&project).objection(&workspace.resolve(name), &is_excused))
        })
        .await?;
        let told = for_the_model(&report, direction);
        session
            .agent
            .note(told.map(|text| EventKind::ContextAdded {
                source: "undo".into(),
                text,
            }))
            .await?;
        Ok(report)
    }
}

fn for_the_model(report: &UndoReport, direction: Direction) -> Option<String> {
    if !report.applied || !report.files.iter().any(|file| file.action.changes_file()) {
        return None;
    }
    let mut text = String::from(match direction {
        Direction::Undo => "[The user undid file changes of an earlier turn of yours.",
        Direction::Redo => "[The user put back file changes that they had undone.",
    });
    for file in report.files.iter().take(MAX_FILES_TOLD) {
        let outcome = match file.action {
            UndoAction::Restore => "restored",
            UndoAction::Remove => "removed",
            _ => "left as it is",
        };
        text += &format!("\n{outcome}: {}", file.path);
    }
    if let Some(more @ 1..) = report.files.len().checked_sub(MAX_FILES_TOLD) {
        text += &format!("\nand {more} more");
    }
    Some(text + "\nRead these files again before you rely on them.]")
}

/// Lists the first few names, and counts the rest.
fn list_names(names: impl ExactSizeIterator<Item = impl Display>) -> String {
    let more = names.len().saturating_sub(MAX_NAMES);
    let shown = names.take(MAX_NAMES).map(|name| name.to_string());
    // The root's name is empty.
    let shown: Vec<_> = shown
        .map(|name| {
            if name.is_empty() {
                "the project".into()
            } else {
                name
            }
        })
        .collect();
    if more == 0 {
        shown.join(", ")
    } else {
        format!("{} and {more} more", shown.join(", "))
    }
}
