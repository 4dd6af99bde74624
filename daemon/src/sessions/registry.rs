//! Which sessions exist, and which of them are in memory.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::broadcast;
use wstack_api::lock;
use wstack_protocol::methods::DaemonEvent;
use wstack_protocol::{Error, Origin, Outcome, Result, SessionSummary, Status, Timestamp};

use super::queue::QueuedTurn;
use super::{OpenSession, Resumables};
use crate::base::children::Agent;
use crate::base::project::{ProjectListener, main_of};
use crate::base::storage::Index;

/// Idle sessions leave memory, except for these last few, which are likely to be used again.
const KEPT_WARM: usize = 4;
/// How many sessions an error names when a reference could mean several.
const MAX_CANDIDATES: usize = 5;

/// Finds and lists sessions without loading them.
///
/// A session in memory speaks for itself, and the index speaks for the rest.
pub struct SessionRegistry {
    pub(super) index: Arc<Index>,
    pub(super) changes: broadcast::Sender<DaemonEvent>,
    resumables: Arc<Resumables>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// A session stays as long as a turn, a subscriber or `warm` holds it.
    loaded: HashMap<String, Weak<OpenSession>>,
    warm: VecDeque<Arc<OpenSession>>,
}

impl SessionRegistry {
    /// Creates a registry with nothing in memory.
    pub fn new(index: Arc<Index>, resumables: Arc<Resumables>) -> Self {
        Self {
            index,
            resumables,
            changes: broadcast::Sender::new(256),
            memory: Mutex::default(),
        }
    }

    /// Returns a receiver of every session's changes of state, and of removals.
    pub fn subscribe(&self) -> broadcast::Receiver<DaemonEvent> {
        self.changes.subscribe()
    }

    /// Returns the sessions that are in memory.
    pub fn loaded(&self) -> Vec<Arc<OpenSession>> {
        let memory = lock(&self.memory);
        memory.loaded.values().filter_map(Weak::upgrade).collect()
    }

    /// Returns the session with exactly this id, if it is in memory.
    pub fn in_memory(&self, id: &str) -> Option<Arc<OpenSession>> {
        lock(&self.memory).loaded.get(id)?.upgrade()
    }

    /// Returns the session of an agent's process and its running turn, if it has one.
    pub fn turn_of(&self, agent: &Agent) -> Option<(Arc<OpenSession>, QueuedTurn)> {
        let session = self.in_memory(agent.session_id()?)?;
        let turn = session.running_turn()?;
        Some((session, turn))
    }

    /// Returns whether a session with exactly this id is stored.
    pub fn has(&self, id: &str) -> bool {
        matches!(self.index.get(id), Ok(Some(_)))
    }

    /// Returns the summary of the session with exactly this id, which may lack its title.
    pub fn summary_of(&self, id: &str) -> Option<SessionSummary> {
        match self.in_memory(id) {
            Some(session) => Some(session.agent.summary()),
            None => Some(self.current(self.index.get(id).ok()??)),
        }
    }

    /// Sends an event to the daemon's subscribers.
    pub fn publish(&self, event: DaemonEvent) {
        _ = self.changes.send(event);
    }

    /// Finds a session by its id, its name or the start of its id. Names in `project` come first.
    pub fn find(&self, reference: &str, project: Option<&Path>) -> Result<SessionSummary> {
        if let Some(session) = self.in_memory(reference) {
            return Ok(self.with_title(session.agent.summary()));
        }
        let mut found = self.index.get(reference)?;
        if found.is_none()
            && let Some(project) = project
        {
            found = self.named_in_team(reference, project)?;
        }
        let found = match found {
            Some(found) => found,
            None => self.only_candidate(reference)?,
        };
        Ok(self.with_title(self.current(found)))
    }

    /// Returns the newest session with this name in a project's checkouts. A guest's name comes
    /// from its program, and so does not take over one that a person chose.
    fn named_in_team(&self, name: &str, project: &Path) -> Result<Option<SessionSummary>> {
        let mut guest = None;
        for session in self.index.recent(Some(&main_of(project))) {
            let session = session?;
            if session.name.as_deref() != Some(name) {
                continue;
            }
            if session.origin != Origin::Guest {
                return Ok(Some(session));
            }
            guest.get_or_insert(session);
        }
        Ok(guest)
    }

    /// Returns the one session of any project that has this name, or else whose id starts so.
    fn only_candidate(&self, reference: &str) -> Result<SessionSummary> {
        let all = self.index.with_prefix("");
        let named = keeping(all, |session| session.name.as_deref() == Some(reference));
        let mut found: Vec<_> = named.take(MAX_CANDIDATES).collect::<Result<_>>()?;
        if found.is_empty() && !reference.is_empty() {
            let by_start = self.index.with_prefix(reference);
            found = by_start.take(MAX_CANDIDATES).collect::<Result<_>>()?;
        }
        if found.len() > 1 {
            let ids: Vec<_> = found.iter().map(|session| session.id.as_str()).collect();
            let message = format!("`{reference}` could be several sessions");
            return Err(Error::invalid(message).hint(format!("use one of {}", ids.join(", "))));
        }
        found.pop().ok_or_else(|| {
            Error::not_found(format!("there is no session `{reference}`"))
                .hint("`wstack sessions list --all` lists them")
        })
    }

    /// Returns a session, then its parent, then that one's parent.
    pub fn lineage(&self, session: &SessionSummary) -> impl Iterator<Item = SessionSummary> {
        std::iter::successors(Some(session.clone()), |child| {
            self.find(child.parent.as_ref()?, None).ok()
        })
    }

    /// Returns whether a session has started any subagent.
    pub fn has_subagents(&self, id: &str) -> bool {
        self.index.children(id).next().is_some()
    }

    /// Returns a session and all that descend from it, each before its own subagents.
    pub(super) fn family(&self, session: SessionSummary) -> Result<Vec<SessionSummary>> {
        let mut family = vec![session];
        let mut visited = 0;
        while let Some(parent) = family.get(visited) {
            for child in self.index.children(&parent.id) {
                family.push(child?);
            }
            visited += 1;
        }
        Ok(family)
    }

    /// Returns every session of a main checkout and its worktrees, newest first, without titles.
    pub fn of_team(&self, main: &Path) -> impl Iterator<Item = Result<SessionSummary>> {
        self.recent(Some(main))
    }

    /// Does as [`Self::of_team`], or without `main` for every project.
    pub fn recent(&self, main: Option<&Path>) -> impl Iterator<Item = Result<SessionSummary>> {
        let stored = self.index.recent(main);
        stored.map(|stored| Ok(self.current(stored?)))
    }

    /// Lists sessions, newest first. Within a project it lists only those that people started
    /// there, `--worktree` included.
    pub fn list(&self, project: Option<&Path>, limit: usize) -> Result<Vec<SessionSummary>> {
        let main = project.map(main_of);
        let is_listed = |session: &SessionSummary| {
            let place = project.zip(main.as_deref());
            place.is_none_or(|(root, main)| was_started_in(session, root, main))
        };
        // The index does not follow a turn step by step, so it may have a running session far down.
        let loaded = self.loaded();
        let summaries = loaded.iter().map(|session| session.agent.summary());
        let mut all: Vec<_> = summaries.filter(is_listed).collect();
        let listed: HashSet<_> = all.iter().map(|session| session.id.clone()).collect();
        let others = keeping(self.index.recent(main.as_deref()), |session| {
            is_listed(session) && !listed.contains(&session.id)
        });
        for stored in others.take(limit) {
            all.push(self.current(stored?));
        }
        all.sort_by_key(|summary| Reverse(summary.updated_at));
        all.truncate(limit);
        let titled = all.into_iter().map(|summary| self.with_title(summary));
        Ok(titled.collect())
    }

    /// Adds the title and the ending to a summary that came from the index, which has neither.
    pub fn with_title(&self, mut summary: SessionSummary) -> SessionSummary {
        if summary.title.is_empty() {
            self.index.add_title(&mut summary);
        }
        summary
    }

    /// Lets go of the idle sessions, so that their plugins stop, and closes the index.
    pub fn close(&self) {
        self.index.close();
        let memory = std::mem::take(&mut *lock(&self.memory));
        drop(memory);
    }

    /// Notes that a session is in memory and has just been used.
    pub(super) fn keep(&self, session: &Arc<OpenSession>) {
        let id = session.agent.id();
        let mut memory = lock(&self.memory);
        // Its removal may have overtaken whoever was opening it.
        if session.removed.is_cancelled() {
            return;
        }
        memory.loaded.retain(|_, other| other.strong_count() > 0);
        memory.loaded.insert(id.into(), Arc::downgrade(session));
        let superseded = memory.take_warm(id);
        memory.warm.push_front(session.clone());
        let kept = memory.warm.len().min(KEPT_WARM);
        let cooled = memory.warm.split_off(kept);
        // Dropping a session stops its plugins, which must not happen under the lock.
        drop(memory);
        drop((superseded, cooled));
    }

    /// Takes a session out of memory.
    pub(super) fn evict(&self, id: &str) {
        let mut memory = lock(&self.memory);
        memory.loaded.remove(id);
        let session = memory.take_warm(id);
        drop(memory);
        drop(session);
    }

    /// Takes a removed session out of the index, and tells the subscribers.
    pub(super) fn forget(&self, id: &str) -> Result<()> {
        self.index.remove(id)?;
        let session_id = id.into();
        _ = self
            .changes
            .send(DaemonEvent::SessionRemoved { session_id });
        Ok(())
    }

    /// Brings a summary from the index up to date. A session that the index calls active but that
    /// is not in memory was running when a daemon died, and is interrupted unless it will be
    /// resumed.
    fn current(&self, stored: SessionSummary) -> SessionSummary {
        match self.in_memory(&stored.id) {
            Some(session) => session.agent.summary(),
            None if self.resumables.has_turn_of(&stored.id) => stored,
            None if stored.status.is_active() => SessionSummary {
                status: Status::Interrupted,
                ..stored
            },
            None => stored,
        }
    }
}

impl ProjectListener for SessionRegistry {
    /// Tells the sessions of a checkout and of its worktrees that it has a new root. A turn in that
    /// checkout cannot go on.
    fn project_moved(&self, from: &Path, to: &Path) -> Result<()> {
        let relocate = |session: &mut SessionSummary| {
            if session.project == from {
                session.project = to.into();
            }
            if session.main_checkout.as_deref() == Some(from) {
                session.main_checkout = Some(to.into());
            }
        };
        let renamed = Error::failed(format!("the project's folder is now `{}`", to.display()))
            .hint("continue the session there");
        for session in self.loaded() {
            let mut summary = session.agent.summary();
            if summary.project == from {
                for turn in session.turns() {
                    turn.control.stop(Outcome::Interrupted, renamed.clone());
                }
            }
            relocate(&mut summary);
            session
                .agent
                .set_place(summary.project, summary.main_checkout);
        }
        for session in self.index.with_prefix("") {
            let session = session?;
            if session.project == from || session.main_checkout.as_deref() == Some(from) {
                self.index.amend(&session.id, relocate)?;
            }
        }
        Ok(())
    }

    fn has_work_since(&self, main: &Path, time: Timestamp) -> bool {
        self.of_team(main)
            .flatten()
            .any(|session| session.origin == Origin::Person && session.updated_at > time)
    }
}

impl Memory {
    fn take_warm(&mut self, id: &str) -> Option<Arc<OpenSession>> {
        let position = self.warm.iter().position(|other| other.agent.id() == id)?;
        self.warm.remove(position)
    }
}

/// Returns whether a person started the session in the checkout at `root`, whose main checkout is
/// `main`. A session with a worktree of its own counts for the main checkout.
fn was_started_in(session: &SessionSummary, root: &Path, main: &Path) -> bool {
    let is_in_its_worktree = || {
        root == main
            && session.branch.is_some()
            && session.main_checkout.as_deref() == Some(main)
            && session.project.exists()
    };
    session.origin == Origin::Person && (session.project == root || is_in_its_worktree())
}

/// Filters summaries, and lets every error through.
fn keeping(
    summaries: impl Iterator<Item = Result<SessionSummary>>,
    is_wanted: impl Fn(&SessionSummary) -> bool,
) -> impl Iterator<Item = Result<SessionSummary>> {
    summaries.filter(move |summary| summary.as_ref().map_or(true, &is_wanted))
}
