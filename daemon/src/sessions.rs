//! Every session: finding, loading and listing them, and stopping their work.

mod create;
mod handle;
mod inbox;
mod live;
mod remove;
pub mod rights;
mod settings;
mod setup;
mod store;
mod terms;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{RwLock, RwLockReadGuard, broadcast};
use tokio_util::task::TaskTracker;
use wstack_api::lock;
use wstack_core::Control;
use wstack_protocol::methods::{DaemonEvent, ResumeTurn, StopMode};
use wstack_protocol::{Error, Home, Origin, Outcome, Result, SessionSummary, Status};

pub use self::create::NewSession;
pub use self::handle::Handle;
pub use self::live::{Live, Starter};
pub use self::settings::{Secrets, Settings};
pub use self::setup::{selection, setup_for};
use crate::base::project::main_of;
use crate::base::storage::Index;
use crate::daemon::Daemon;

/// Idle sessions leave memory, except for these last few, which are likely to be used again.
const KEPT_WARM: usize = 4;

pub struct Sessions {
    pub index: Arc<Index>,
    pub changes: broadcast::Sender<DaemonEvent>,
    /// Direct tool calls that are running, by call id.
    pub calls: Mutex<HashMap<String, Control>>,
    /// Running turns and direct tool calls.
    pub work: TaskTracker,
    /// A session lives as long as a turn, a subscriber or `warm` holds it.
    loaded: Mutex<HashMap<String, Weak<Live>>>,
    warm: Mutex<VecDeque<Arc<Live>>>,
    pub loading: tokio::sync::Mutex<()>,
    /// Fires when a stop begins. Whatever waits for another session must then give up, or the stop
    /// would wait for it.
    pub winding_down: tokio_util::sync::CancellationToken,
    stopping: RwLock<bool>,
}

impl Sessions {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Self {
            index: Arc::new(Index::open(home)?),
            changes: broadcast::Sender::new(256),
            calls: Mutex::default(),
            work: TaskTracker::new(),
            loaded: Mutex::default(),
            warm: Mutex::default(),
            loading: Default::default(),
            winding_down: Default::default(),
            stopping: RwLock::new(false),
        })
    }

    /// Hold this while starting work, so that a stop either comes first or sees the work.
    pub async fn admit(&self) -> Result<RwLockReadGuard<'_, bool>> {
        Some(self.stopping.read().await)
            .filter(|stopping| !**stopping)
            .ok_or_else(|| {
                Error::unavailable("the daemon is stopping")
                    .hint("try again once it has; the next command starts a new one")
            })
    }

    pub fn loaded(&self) -> Vec<Arc<Live>> {
        lock(&self.loaded)
            .values()
            .filter_map(Weak::upgrade)
            .collect()
    }

    pub fn in_memory(&self, id: &str) -> Option<Arc<Live>> {
        lock(&self.loaded).get(id)?.upgrade()
    }

    pub fn keep(&self, live: &Arc<Live>) {
        let mut warm = lock(&self.warm);
        warm.retain(|other| other.agent.id() != live.agent.id());
        warm.push_front(live.clone());
        warm.truncate(KEPT_WARM);
        let mut loaded = lock(&self.loaded);
        loaded.retain(|_, live| live.strong_count() > 0);
        loaded.insert(live.agent.id().into(), Arc::downgrade(live));
    }

    /// `reference` is an id, a name or the start of an id. Names in `project` come first.
    pub fn find(&self, reference: &str, project: Option<&Path>) -> Result<SessionSummary> {
        let is_named = |it: &Result<SessionSummary>| {
            it.as_ref()
                .map_or(true, |it| it.name.as_deref() == Some(reference))
        };
        let exact = self
            .in_memory(reference)
            .map(|live| Ok(live.agent.summary()))
            .or_else(|| self.index.get(reference).transpose());
        let in_team = || {
            let main = main_of(project?);
            let mut named = self.index.recent(Some(&main)).filter(is_named);
            // A guest's name comes from its program, and does not take over one that a person
            // chose.
            let is_guest = |it: &Result<SessionSummary>| {
                it.as_ref().is_ok_and(|it| it.origin == Origin::Guest)
            };
            let first = named.next()?;
            Some(if is_guest(&first) {
                named.find(|it| !is_guest(it)).unwrap_or(first)
            } else {
                first
            })
        };
        if let Some(found) = exact.or_else(in_team) {
            return found.map(|summary| self.with_title(self.current(summary)));
        }
        let by_start = self
            .index
            .with_prefix(reference)
            .filter(|_| !reference.is_empty());
        let mut found: Vec<_> = self
            .index
            .with_prefix("")
            .filter(is_named)
            .take(5)
            .collect::<Result<_>>()?;
        if found.is_empty() {
            found = by_start.take(5).collect::<Result<_>>()?;
        }
        match &found[..] {
            [only] => Ok(self.with_title(self.current(only.clone()))),
            [] => Err(
                Error::not_found(format!("there is no session `{reference}`"))
                    .hint("`wstack sessions list --all` lists them"),
            ),
            several => Err(
                Error::invalid(format!("`{reference}` could be several sessions")).hint(format!(
                    "use one of {}",
                    several
                        .iter()
                        .map(|it| &*it.id)
                        .collect::<Vec<_>>()
                        .join(", ")
                )),
            ),
        }
    }

    /// Every session of a main checkout and its worktrees, newest first. See [`Self::with_title`].
    pub fn of_team(&self, main: &Path) -> impl Iterator<Item = Result<SessionSummary>> {
        self.index
            .recent(Some(main))
            .map(|stored| stored.map(|it| self.current(it)))
    }

    /// Newest first. Within a project, only the sessions that people started there, `--worktree`
    /// included.
    pub fn list(&self, project: Option<&Path>, limit: usize) -> Result<Vec<SessionSummary>> {
        let main = project.map(main_of);
        let is_listed = |it: &SessionSummary| {
            project.zip(main.as_deref()).is_none_or(|(root, main)| {
                let is_its_worktree = || {
                    root == main
                        && it.branch.is_some()
                        && it.main_checkout.as_deref() == Some(main)
                        && it.project.exists()
                };
                it.origin == Origin::Person && (it.project == root || is_its_worktree())
            })
        };
        // The index does not follow a turn step by step, so it may have a running session far down.
        let mut all: Vec<_> = self
            .loaded()
            .iter()
            .map(|live| live.agent.summary())
            .filter(is_listed)
            .collect();
        let loaded: HashSet<_> = all.iter().map(|it| it.id.clone()).collect();
        let is_wanted = |it: &SessionSummary| is_listed(it) && !loaded.contains(&it.id);
        for stored in self
            .index
            .recent(main.as_deref())
            .filter(|it| it.as_ref().map_or(true, is_wanted))
            .take(limit)
        {
            all.push(self.current(stored?));
        }
        all.sort_by_key(|summary| std::cmp::Reverse(summary.updated_at));
        all.truncate(limit);
        Ok(all
            .into_iter()
            .map(|summary| self.with_title(summary))
            .collect())
    }

    /// Adds the title to a summary that came from the index, which has none.
    pub fn with_title(&self, mut summary: SessionSummary) -> SessionSummary {
        if summary.title.is_empty() {
            summary.title = self.index.title(&summary.id);
        }
        summary
    }

    /// Tells the sessions of a checkout and of its worktrees that it has a new root. A turn in it
    /// cannot go on.
    pub fn relocate(&self, from: &Path, to: &Path) -> Result<()> {
        let relocate = |session: &mut SessionSummary| {
            for place in [&mut session.project]
                .into_iter()
                .chain(&mut session.main_checkout)
            {
                if place == from {
                    *place = to.into();
                }
            }
        };
        for live in self.loaded() {
            let mut summary = live.agent.summary();
            if summary.project == from {
                let renamed =
                    Error::failed(format!("the project's folder is now `{}`", to.display()))
                        .hint("continue the session there");
                for control in live.inbox.controls() {
                    control.stop(Outcome::Interrupted, renamed.clone());
                }
            }
            relocate(&mut summary);
            live.agent.set_place(summary.project, summary.main_checkout);
        }
        for session in self.index.with_prefix("") {
            let session = session?;
            if session.project == from || session.main_checkout.as_deref() == Some(from) {
                self.index.amend(&session.id, relocate)?;
            }
        }
        Ok(())
    }

    /// A session that the index calls active but that is not in memory was running when a daemon
    /// died.
    fn current(&self, stored: SessionSummary) -> SessionSummary {
        match self.in_memory(&stored.id) {
            Some(live) => live.agent.summary(),
            None if stored.status.is_active() => SessionSummary {
                status: Status::Interrupted,
                ..stored
            },
            None => stored,
        }
    }

    /// Returns once nothing is running, with the turns that the next daemon should resume.
    pub async fn stop(&self, mode: StopMode) -> Result<Vec<ResumeTurn>> {
        let mut stopping = self.stopping.write().await;
        if mode == StopMode::IfIdle && !self.work.is_empty() {
            return Err(Error::conflict("the daemon is busy")
                .hint("`wstack daemon restart` lets running steps finish"));
        }
        *stopping = true;
        drop(stopping);
        let sessions = self.loaded();
        let stop = |control: &Control| match mode {
            StopMode::Suspend => control.suspend(),
            _ => control.stop(
                Outcome::Interrupted,
                Error::failed("the daemon was stopped").hint("the session can be continued"),
            ),
        };
        sessions
            .iter()
            .flat_map(|live| live.inbox.controls())
            .for_each(|control| stop(&control));
        lock(&self.calls).values().for_each(stop);
        self.winding_down.cancel();
        sessions
            .iter()
            .for_each(|live| live.end_if_stopped(&self.work));
        self.work.close();
        self.work.wait().await;
        Ok(sessions
            .iter()
            .flat_map(|live| live.inbox.hand_over(live.agent.id()))
            .collect())
    }
}

impl Daemon {
    /// Loads the session if it is not in memory.
    pub async fn session(&self, reference: &str) -> Result<Arc<Live>> {
        let stored = self.sessions.find(reference, None)?;
        self.projects.check_folder(&stored.project)?;
        let summary = self.sessions.find(&stored.id, None)?;
        let live = match self.sessions.in_memory(&summary.id) {
            Some(live) => live.follow_project(self).await,
            None => {
                let _one_at_a_time = self.sessions.loading.lock().await;
                match self.sessions.in_memory(&summary.id) {
                    Some(live) => live,
                    None => Live::load(self, summary.id, self.projects.at(summary.project)).await?,
                }
            }
        };
        self.sessions.keep(&live);
        Ok(live)
    }
}
