//! Finds tasks by name, and gives a record to each session that has a worktree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::blocking;
use wstack_protocol::{Error, Result, SessionSummary};

use super::Services;
use super::book::Entry;
use super::task::Task;
use crate::base::project::{current_branch, main_of};

/// Knows which sessions are tasks.
#[derive(Clone)]
pub struct Roll {
    services: Arc<Services>,
}

/// What a name stands for.
pub enum Found {
    /// A task, or another session that has a worktree.
    Task(Arc<Entry>),
    /// A session that has no worktree of its own.
    Session(Box<SessionSummary>),
}

impl Roll {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self { services }
    }

    /// Returns the main checkout of a client's directory, which a landing may just have removed.
    pub fn main_of(&self, cwd: &Path) -> Result<PathBuf> {
        let projects = &self.services.projects;
        Ok(main_of(&projects.root_of(cwd)?))
    }

    /// Finds a task or a session by its id, its name or the start of its id. Names in the project
    /// at `main` come first.
    pub async fn find(&self, reference: &str, main: &Path) -> Result<Found> {
        let book = &self.services.book;
        if let Some(entry) = book.get(reference) {
            return Ok(Found::Task(entry));
        }
        // These may have no session yet.
        let mut unstarted = book.all();
        unstarted.retain(|entry| entry.task().order.is_some());
        let is_named_here = |entry: &&Arc<Entry>| {
            let task = entry.task();
            task.name == reference && task.main == main
        };
        if let Some(entry) = unstarted.iter().find(is_named_here) {
            return Ok(Found::Task(entry.clone()));
        }
        let summary = match self
            .services
            .sessions
            .registry()
            .find(reference, Some(main))
        {
            Ok(summary) => summary,
            Err(error) => {
                unstarted.retain(|entry| {
                    let task = entry.task();
                    task.name == reference
                        || !reference.is_empty() && task.id.starts_with(reference)
                });
                return match &unstarted[..] {
                    [only] => Ok(Found::Task(only.clone())),
                    _ => Err(error),
                };
            }
        };
        self.adopt(vec![summary.clone()]).await?;
        Ok(match book.get(&summary.id) {
            Some(entry) => Found::Task(entry),
            None => Found::Session(summary.into()),
        })
    }

    /// Does as [`Self::find`], and fails for a session that has no worktree.
    pub async fn find_task(&self, reference: &str, main: &Path) -> Result<Arc<Entry>> {
        match self.find(reference, main).await? {
            Found::Task(entry) => Ok(entry),
            Found::Session(summary) if summary.branch.is_some() => {
                let error =
                    Error::not_found(format!("the worktree of {reference} has been removed"));
                Err(error.hint("`git for-each-ref refs/wstack` lists the work of dropped tasks"))
            }
            Found::Session(_) => {
                let error = Error::invalid(format!("{reference} has no worktree of its own"));
                Err(error.hint("its changes are in your checkout; `wstack task` makes a worktree"))
            }
        }
    }

    /// Gives a record to each session of a project that has a worktree and lacks one.
    pub async fn adopt_all_in(&self, main: &Path) -> Result<()> {
        let roll = self.clone();
        let main = main.to_owned();
        let sessions = blocking(move || Ok(roll.unknown_in(&main))).await?;
        self.adopt(sessions).await
    }

    fn unknown_in(&self, main: &Path) -> Vec<SessionSummary> {
        let project = self.services.projects.at(main.into());
        let mut unknown = HashSet::<PathBuf>::from_iter(project.own_worktrees());
        for entry in self.services.book.all() {
            if let Some(worktree) = &entry.task().worktree {
                unknown.remove(worktree);
            }
        }
        let mut found = Vec::new();
        let mut sessions = self.services.sessions.registry().of_team(main).flatten();
        while !unknown.is_empty()
            && let Some(session) = sessions.next()
        {
            if session.branch.is_some() && unknown.remove(&session.project) {
                found.push(session);
            }
        }
        found
    }

    /// Gives a record to each of these sessions that has a worktree and lacks one.
    pub async fn adopt(&self, mut sessions: Vec<SessionSummary>) -> Result<()> {
        let book = &self.services.book;
        sessions.retain(|session| {
            session.branch.is_some() && book.get(&session.id).is_none() && session.project.is_dir()
        });
        if sessions.is_empty() {
            return Ok(());
        }
        let roll = self.clone();
        let records = blocking(move || {
            Ok(sessions
                .into_iter()
                .map(|session| roll.record_of(session))
                .collect())
        });
        book.add(records.await?).await
    }

    fn record_of(&self, session: SessionSummary) -> Task {
        let session = self.services.sessions.registry().with_title(session);
        let project = self.services.projects.at(session.project.clone());
        let settings = self.services.settings_of(&session);
        let base = settings.and_then(|settings| settings.base);
        Task {
            name: session.name.unwrap_or_else(|| session.id.clone()),
            id: session.id,
            title: session.title,
            origin: session.origin,
            main: project.main.clone(),
            created_at: session.created_at,
            onto: match &base {
                Some(base) => base.branch.clone(),
                None => current_branch(&project.main),
            },
            bases: Vec::from_iter(base.map(|base| base.commit)),
            worktree: Some(session.project),
            ..Task::default()
        }
    }
}
