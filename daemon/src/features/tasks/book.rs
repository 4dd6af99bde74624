//! Keeps the tasks' records, and what the daemon is doing about each at this moment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use wstack_api::{blocking, lock};
use wstack_protocol::methods::Variables;
use wstack_protocol::{Error, Home, Result, TaskReason};

use super::task::Task;
use crate::base::storage::{self, document};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// Every task of every project. A change is on disk before anyone sees it.
pub struct Book {
    folder: PathBuf,
    entries: Mutex<HashMap<String, Arc<Entry>>>,
    changes: watch::Sender<()>,
    /// Held while a person's command changes tasks, and while a branch moves. So no work lands
    /// that a person has just taken back.
    pub decisions: tokio::sync::Mutex<()>,
}

/// One task's place in the book.
#[derive(Default)]
pub struct Entry {
    record: Mutex<Arc<Task>>,
    /// Held while the record is being replaced.
    writing: Mutex<()>,
    hold: Mutex<Option<Hold>>,
    /// Held by whatever makes, changes or removes the worktree.
    pub worktree: Arc<tokio::sync::Mutex<()>>,
    /// Held while the worktree is measured.
    pub measuring: tokio::sync::Mutex<Option<Instant>>,
    /// Set while it takes up a place among the running tasks, before its turn has begun.
    pub is_starting: Mutex<bool>,
    /// The variables of the person who has asked for a pull request, which hold their sign-in.
    pub persons_variables: Mutex<Option<Variables>>,
    /// Ends the programs that the daemon runs for it, when it is dropped.
    pub interruption: Mutex<CancellationToken>,
}

/// Something that keeps a task from going on, and may pass by itself. It is not stored, since the
/// next daemon finds it again.
#[derive(Clone)]
pub struct Hold {
    pub reason: TaskReason,
    pub detail: Error,
    pub until: Until,
    /// When to look again. A time that has passed means that the look is under way.
    pub retry_at: Instant,
    wait: Duration,
}

/// What ends a hold, if that is cheaper to look for than to try the work again.
#[derive(Clone)]
pub enum Until {
    /// Nothing is known.
    Retry,
    /// These files can be changed in the branch's checkout.
    WayIsClear(Vec<String>),
    /// The branch has left this commit.
    BranchMoves(String),
    /// The task with this id has settled its conflicts.
    Resolved(String),
}

impl Book {
    /// Reads the records. One that cannot be read is left on disk, and logged.
    pub fn load(home: &Home) -> Self {
        let folder = home.path().join("tasks");
        let mut entries = HashMap::new();
        for file in storage::entries(&folder).map(|entry| entry.path()) {
            if file.extension().is_none_or(|ending| ending != "json") {
                continue;
            }
            match document::read::<Task>(&file) {
                Ok(Some(task)) => _ = entries.insert(task.id.clone(), Entry::of(task)),
                Ok(None) => {}
                Err(error) => tracing::warn!("{}", error.message),
            }
        }
        Self {
            folder,
            entries: entries.into(),
            changes: watch::Sender::default(),
            decisions: tokio::sync::Mutex::default(),
        }
    }

    /// Returns the folder of the records, in which other parts keep subfolders.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns a receiver that hears of every change.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Tells the subscribers that something may have changed.
    pub fn touch(&self) {
        self.changes.send_replace(());
    }

    /// Returns the entry of the task with exactly this id.
    pub fn get(&self, id: &str) -> Option<Arc<Entry>> {
        lock(&self.entries).get(id).cloned()
    }

    /// Returns every entry, oldest first.
    pub fn all(&self) -> Vec<Arc<Entry>> {
        let mut all = Vec::from_iter(lock(&self.entries).values().cloned());
        all.sort_by_cached_key(|entry| entry.task().created_at);
        all
    }

    /// Returns these entries and all that they come after, each once and after its dependencies.
    pub fn with_dependencies(&self, entries: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
        let mut ordered = Vec::new();
        for entry in entries {
            self.add_with_dependencies(entry, &mut ordered);
        }
        ordered
    }

    fn add_with_dependencies(&self, entry: &Arc<Entry>, ordered: &mut Vec<Arc<Entry>>) {
        if ordered.iter().any(|other| Arc::ptr_eq(other, entry)) {
            return;
        }
        for dependency in &entry.task().after {
            if let Some(before) = self.get(&dependency.id) {
                self.add_with_dependencies(&before, ordered);
            }
        }
        ordered.push(entry.clone());
    }

    /// Stores new tasks, all of them or none. One whose id is known is left as it is.
    pub async fn add(self: &Arc<Self>, mut tasks: Vec<Task>) -> Result<()> {
        let book = self.clone();
        blocking(move || {
            static ADDING: Mutex<()> = Mutex::new(());
            let _only_adder = lock(&ADDING);
            tasks.retain(|task| book.get(&task.id).is_none());
            let write = |task: &Task| document::write(&book.file_of(&task.id), task);
            if let Err(error) = tasks.iter().try_for_each(write) {
                for task in &tasks {
                    _ = std::fs::remove_file(book.file_of(&task.id));
                }
                return Err(error);
            }
            let entries = tasks
                .into_iter()
                .map(|task| (task.id.clone(), Entry::of(task)));
            lock(&book.entries).extend(entries);
            book.touch();
            Ok(())
        })
        .await
    }

    /// Changes a task's record, and returns the new one.
    pub async fn update(
        self: &Arc<Self>,
        id: &str,
        change: impl FnOnce(&mut Task) + Send + 'static,
    ) -> Result<Arc<Task>> {
        let book = self.clone();
        let id = id.to_owned();
        blocking(move || book.update_blocking(&id, change)).await
    }

    /// Does as [`Self::update`], on a thread that may block.
    pub fn update_blocking(&self, id: &str, change: impl FnOnce(&mut Task)) -> Result<Arc<Task>> {
        let gone = || Error::not_found("the task has been dropped");
        let entry = self.get(id).ok_or_else(gone)?;
        let _only_writer = lock(&entry.writing);
        self.get(id).ok_or_else(gone)?;
        let before = entry.task();
        let mut next = Task::clone(&before);
        change(&mut next);
        if next != *before {
            document::write(&self.file_of(id), &next)?;
            *lock(&entry.record) = Arc::new(next);
            self.touch();
        }
        Ok(entry.task())
    }

    /// Forgets a task. Those that come after it learn first whether it `was_dropped`.
    pub async fn remove(self: &Arc<Self>, id: &str, was_dropped: bool) -> Result<()> {
        let book = self.clone();
        let id = id.to_owned();
        blocking(move || {
            let Some(entry) = book.get(&id) else {
                return Ok(());
            };
            for other in book.all().iter().filter(|_| was_dropped) {
                // One that has gone meanwhile needs no telling.
                let marked = book.update_blocking(&other.task().id, |task| {
                    for dependency in &mut task.after {
                        dependency.was_dropped |= dependency.id == id;
                    }
                });
                if book.get(&other.task().id).is_some() {
                    marked?;
                }
            }
            let _only_writer = lock(&entry.writing);
            let file = book.file_of(&id);
            if let Err(cause) = std::fs::remove_file(&file)
                && file.exists()
            {
                return Err(Error::io(format!("remove `{}`", file.display()), cause));
            }
            lock(&book.entries).remove(&id);
            book.touch();
            storage::sync_parent(&file)
        })
        .await
    }

    /// Holds a task up. Each look that finds it still held waits longer for the next.
    pub fn hold(&self, entry: &Entry, reason: TaskReason, detail: Error, until: Until) {
        let mut hold = lock(&entry.hold);
        let wait = hold.as_ref().map_or(FIRST_RETRY, |hold| hold.wait * 2);
        let wait = wait.min(LONGEST_RETRY);
        *hold = Some(Hold {
            reason,
            detail,
            until,
            retry_at: Instant::now() + wait,
            wait,
        });
        self.touch();
    }

    /// Ends a task's hold, if it has one.
    pub fn lift(&self, entry: &Entry) {
        if lock(&entry.hold).take().is_some() {
            self.touch();
        }
    }

    /// Has a task's hold looked at again at once.
    pub fn hurry(&self, entry: &Entry) {
        if let Some(hold) = &mut *lock(&entry.hold) {
            hold.retry_at = Instant::now();
            hold.wait = FIRST_RETRY;
            self.touch();
        }
    }

    fn file_of(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }
}

impl Entry {
    fn of(task: Task) -> Arc<Self> {
        Arc::new(Self {
            record: Arc::new(task).into(),
            ..Self::default()
        })
    }

    /// Returns the record as it is at this moment.
    pub fn task(&self) -> Arc<Task> {
        lock(&self.record).clone()
    }

    /// Returns what holds the task up, if anything does.
    pub fn hold(&self) -> Option<Hold> {
        lock(&self.hold).clone()
    }

    /// Returns whether nothing holds the task up, or it is time to look again. One that waits for
    /// another task needs no look, since the scheduler sees that task move on.
    pub fn is_due(&self) -> bool {
        let is_due = |hold: Hold| {
            hold.retry_at <= Instant::now() && !matches!(hold.until, Until::Resolved(_))
        };
        self.hold().is_none_or(is_due)
    }
}
