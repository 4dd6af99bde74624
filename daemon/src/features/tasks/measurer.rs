//! Finds out what a task's last turn has left in its worktree, and notices later changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::Instant;
use wstack_api::blocking;
use wstack_protocol::Result;

use super::Services;
use super::book::Entry;
use super::open_task::OpenTask;
use super::retirement::branch_of;
use super::task::{Rest, Task, Work};
use crate::base::git::Git;
use crate::base::project::private_git_folder;

/// How long a list may spend on looking for changes that were made between turns.
const LOOKING_TIME: Duration = Duration::from_millis(40);
/// How long a worktree that was too large for that goes without a look.
const UNSEEN_FOR: Duration = Duration::from_secs(60);
const MAX_KEPT_PATHS: usize = 1000;
const AT_ONCE: usize = 4;

/// Keeps each task's [`Rest`] up to date.
#[derive(Clone)]
pub struct Measurer {
    services: Arc<Services>,
}

impl Measurer {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self { services }
    }

    /// Measures a task, unless it has a turn or nothing has changed. A task whose worktree and
    /// branch have both been removed is forgotten.
    pub async fn measure(&self, entry: &Arc<Entry>) -> Result<()> {
        let mut seen_at = entry.measuring.lock().await;
        *seen_at = Some(Instant::now());
        let task = entry.task();
        let Some(root) = task.worktree.clone().filter(|_| is_resting(&task)) else {
            return Ok(());
        };
        if !root.exists() && self.forget_if_cleared_away(&task, &root).await? {
            return Ok(());
        }
        let open = OpenTask::open(entry, &self.services).await?;
        let summary = open.session.agent.summary();
        let report = open.session.agent.last_report();
        if summary.status.is_active() {
            return Ok(());
        }
        let work = open.blocking(measure_work).await;
        let fork = open.blocking(|open| Ok(fork_of(open))).await?;
        let tree = work.as_ref().ok().map(|work| work.tree.clone());
        let last_turn = &open.settings.last_turn;
        let mut rest = Rest {
            seq: summary.last_seq,
            verified_tree: tree.filter(|_| report.as_ref().is_some_and(|report| report.verified)),
            unattended: last_turn.unattended,
            verify: last_turn.verify.clone(),
            report,
            work,
        };
        let storing = self.services.book.update(&task.id, move |task| {
            if let Some(earlier) = task
                .rest
                .as_ref()
                .filter(|earlier| earlier.report == rest.report)
            {
                rest.verified_tree.clone_from(&earlier.verified_tree);
            }
            if task.title.is_empty() {
                task.title = summary.title;
            }
            task.bases
                .extend(fork.filter(|fork| !task.bases.contains(fork)));
            task.rest = Some(rest);
        });
        storing.await.map(drop)
    }

    /// Forgets a task whose worktree has gone, if its own branch has too. Returns whether it has.
    async fn forget_if_cleared_away(&self, task: &Arc<Task>, root: &Path) -> Result<bool> {
        let branch = branch_of(root);
        let gone = task.clone();
        let services = self.services.clone();
        let was_dropped = blocking(move || {
            let history = services.history_of(&gone)?;
            if history.tip(&branch)?.is_some() {
                return Ok(None);
            }
            let Some(work) = gone.work().filter(|work| work.files > 0) else {
                return Ok(Some(false));
            };
            let onto = format!("refs/heads/{}", gone.onto.as_deref().unwrap_or_default());
            Ok(Some(!history.holds(&onto, &work.commit)?))
        });
        let Some(was_dropped) = was_dropped.await? else {
            return Ok(false);
        };
        self.services.book.remove(&task.id, was_dropped).await?;
        Ok(true)
    }

    /// Measures several tasks. One that cannot be measured stays as it was.
    pub async fn measure_all(&self, entries: Vec<Arc<Entry>>) {
        let measure = async |entry: Arc<Entry>| {
            if let Err(error) = self.measure(&entry).await {
                tracing::debug!("{}", error.message);
            }
        };
        futures_util::stream::iter(entries)
            .for_each_concurrent(AT_ONCE, measure)
            .await;
    }

    /// Measures those tasks again whose files have changed since their last turn, as by a person's
    /// hand. With `is_hurried`, what cannot be looked at quickly is left to the background.
    pub async fn notice_changes(&self, entries: &[Arc<Entry>], is_hurried: bool) {
        let mut waiting = Vec::new();
        for entry in entries {
            let task = entry.task();
            if task.rest.is_some()
                && is_resting(&task)
                && let Ok(seen_at) = entry.measuring.try_lock()
            {
                waiting.push((*seen_at, entry.clone()));
            }
        }
        waiting.sort_by_key(|(seen_at, _)| *seen_at);
        let waiting = Vec::from_iter(waiting.into_iter().map(|(_, entry)| entry));
        let deadline = is_hurried.then(|| Instant::now() + LOOKING_TIME);
        let look = blocking(move || Ok(Findings::in_worktrees(waiting, deadline))).await;
        let Findings { changed, unseen } = look.unwrap_or_default();
        self.measure_all(changed).await;
        if !unseen.is_empty() {
            let measurer = self.clone();
            tokio::spawn(async move {
                let look = blocking(move || Ok(Findings::in_worktrees(unseen, None))).await;
                measurer.measure_all(look.unwrap_or_default().changed).await;
            });
        }
    }
}

/// What a look at several worktrees has found.
#[derive(Default)]
struct Findings {
    changed: Vec<Arc<Entry>>,
    /// Those that there was no time for, and that have not been looked at for a while.
    unseen: Vec<Arc<Entry>>,
}

impl Findings {
    fn in_worktrees(entries: Vec<Arc<Entry>>, deadline: Option<Instant>) -> Self {
        let mut look = Self::default();
        for entry in entries {
            let task = entry.task();
            let root = task.worktree.clone().unwrap_or_default();
            let found = fingerprint(&root, deadline);
            let Ok(mut seen_at) = entry.measuring.try_lock() else {
                continue;
            };
            if found.is_none() && seen_at.is_some_and(|at| at.elapsed() < UNSEEN_FOR) {
                continue;
            }
            *seen_at = Some(Instant::now());
            if found.is_none() {
                look.unseen.push(entry.clone());
            } else if found != task.work().map(|work| work.fingerprint) {
                look.changed.push(entry.clone());
            }
        }
        look
    }
}

/// Returns whether a task has a worktree whose work is still its own.
fn is_resting(task: &Task) -> bool {
    task.worktree.is_some() && task.order.is_none() && task.landed.is_none() && !task.is_released
}

/// Returns the last commit of its branch that a task has. That is not its own work, even once the
/// branch has been rewritten or the task lands on another.
fn fork_of(open: &OpenTask) -> Option<String> {
    let head = Git::at(open.root(), &open.history.env)?.head()?;
    let branch = format!("refs/heads/{}", open.task.onto.as_ref()?);
    open.history.text(&["merge-base", &head, &branch]).ok()
}

fn measure_work(open: &OpenTask) -> Result<Work> {
    // It is taken first, so that a change during the measuring shows up in the next look.
    let fingerprint = fingerprint(open.root(), None).unwrap_or_default();
    let snapshot = open.snapshot()?;
    let start = open.start_of(&snapshot.head)?;
    let changes = open.history.changes(&start, &snapshot.commit)?;
    let paths = changes.iter().map(|change| change.path.clone());
    Ok(Work {
        commit: snapshot.commit,
        tree: snapshot.tree,
        added: changes.iter().map(|change| change.added).sum(),
        removed: changes.iter().map(|change| change.removed).sum(),
        files: changes.len() as u64,
        paths: (changes.len() <= MAX_KEPT_PATHS).then(|| paths.collect()),
        fingerprint,
    })
}

/// Returns a number that changes with a worktree's files and its commit, or `None` if the deadline
/// passes first. Asking git would cost several times as much.
fn fingerprint(root: &Path, deadline: Option<Instant>) -> Option<u64> {
    let is_late = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
    if is_late() {
        return None;
    }
    let mut sum = 0_u64;
    let mut add = |path: &Path| {
        let mut hasher = DefaultHasher::new();
        path.hash(&mut hasher);
        if let Ok(found) = path.symlink_metadata() {
            found.len().hash(&mut hasher);
            found.modified().ok().hash(&mut hasher);
            #[cfg(unix)]
            std::os::unix::fs::MetadataExt::mode(&found).hash(&mut hasher);
        }
        sum = sum.wrapping_add(hasher.finish());
    };
    if let Some(folder) = private_git_folder(root) {
        for name in ["HEAD", "logs/HEAD", "index"] {
            add(&folder.join(name));
        }
    }
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false)
        .git_ignore(true)
        .require_git(false);
    for entry in walk.build().flatten() {
        if is_late() {
            return None;
        }
        if entry.file_type().is_some_and(|kind| !kind.is_dir()) {
            add(entry.path());
        }
    }
    Some(sum)
}
