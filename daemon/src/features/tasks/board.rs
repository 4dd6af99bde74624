//! Lists tasks and waits for them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::SignedDuration;
use wstack_api::blocking;
use wstack_protocol::methods::{ListTasks, WaitForTasks};
use wstack_protocol::{Error, Origin, Result, Spend, TaskInfo, TaskReason, TaskState, Timestamp};

use super::Services;
use super::book::Entry;
use super::conflicts::Conflicts;
use super::measurer::Measurer;
use super::others::Others;
use super::roll::{Found, Roll};
use super::standing::{Standings, Step};

/// How long a task is listed after it has landed.
const LANDED_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(24);

/// Answers the questions about tasks.
pub struct Board {
    services: Arc<Services>,
    roll: Roll,
    measurer: Measurer,
    pub(super) others: Others,
    conflicts: Arc<Conflicts>,
}

impl Board {
    pub(super) fn new(services: Arc<Services>, roll: Roll, measurer: Measurer) -> Self {
        Self {
            others: Others::new(services.clone()),
            conflicts: Arc::default(),
            services,
            roll,
            measurer,
        }
    }

    /// Lists tasks and other sessions, as `task/list` says.
    pub async fn list(&self, request: ListTasks) -> Result<Vec<TaskInfo>> {
        let main = self.roll.main_of(&request.cwd)?;
        if !request.names.is_empty() {
            let found = self.find_all(&request.names, &main).await?;
            return self.describe_all(&found).await;
        }
        self.roll.adopt_all_in(&main).await?;
        let mut entries = self.services.book.all();
        entries.retain(|entry| request.all || is_current_in(entry, &main));
        let mut all = self.describe_tasks(&entries, true).await;
        self.leave_out_noise(&mut all);
        all.extend(self.others.list((!request.all).then_some(&main)).await?);
        all.sort_by_key(|info| info.state);
        Ok(all)
    }

    /// Waits until none of these tasks or sessions will get further by itself.
    pub async fn wait(&self, request: WaitForTasks) -> Result<Vec<TaskInfo>> {
        let Services { book, sessions, .. } = &*self.services;
        let mut task_changes = book.subscribe();
        let mut session_changes = sessions.registry().subscribe();
        let main = self.roll.main_of(&request.cwd)?;
        let found = self.find_all(&request.names, &main).await?;
        // What held a task may just have been dealt with.
        for entry in book.with_dependencies(&tasks_among(&found)) {
            book.hurry(&entry);
        }
        let began = tokio::time::Instant::now();
        loop {
            if self.are_settled(&found, began).await? {
                let all = self.describe_all(&found).await?;
                if all.iter().all(TaskInfo::is_settled) {
                    return Ok(all);
                }
            }
            tokio::select! {
                _ = task_changes.changed() => {}
                _ = session_changes.recv() => {}
                () = sessions.admission().winding_down().cancelled() => {
                    return Err(Error::unavailable("the daemon is stopping").hint("try again"));
                }
            }
        }
    }

    /// Describes one task as it is known, without looking at its worktree.
    pub(super) fn describe(&self, entry: &Entry) -> TaskInfo {
        describe(entry, &mut Standings::new(&self.services), &self.services)
    }

    /// Fails if a new session with this name would hide a task, or work that has not landed.
    pub async fn check_name_is_free(&self, name: &str, cwd: &Path) -> Result<()> {
        let main = self.roll.main_of(cwd)?;
        self.roll.adopt_all_in(&main).await?;
        let mut entries = self.services.book.all();
        entries.retain(|entry| {
            let task = entry.task();
            task.name == name && task.main == main && task.landed.is_none()
        });
        self.refresh(&entries, false).await;
        let mut standings = Standings::new(&self.services);
        for entry in entries {
            let task = entry.task();
            let has_work = task.work().is_none_or(|work| work.files > 0);
            let is_going = !standings.of(&entry).is_settled();
            if (task.is_handed_out || has_work || is_going)
                && self.services.book.get(&task.id).is_some()
            {
                let name = task.reference();
                let message = format!("{} is the name of work that has not landed", task.name);
                return Err(Error::conflict(message).hint(format!(
                    "choose another name, go on with `wstack tell {name} TEXT`, or end it with \
                     `wstack land {name}` or `wstack drop {name}`"
                )));
            }
        }
        Ok(())
    }

    async fn find_all(&self, names: &[String], main: &Path) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        for name in names {
            found.push(self.roll.find(name, main).await?);
        }
        Ok(found)
    }

    /// Returns whether all are settled, and each hold has been looked at since `began`.
    async fn are_settled(&self, found: &[Found], began: tokio::time::Instant) -> Result<bool> {
        for one in found {
            if let Found::Session(session) = one {
                let session = self.services.sessions.registry().find(&session.id, None)?;
                if !self.others.describe(session).await?.is_settled() {
                    return Ok(false);
                }
            }
        }
        let mut standings = Standings::new(&self.services);
        let entries = tasks_among(found);
        for entry in &entries {
            let task = entry.task();
            if self.services.book.get(&task.id).is_none() {
                return Err(Error::not_found(format!("{} has been dropped", task.name)));
            }
        }
        let is_unchecked =
            |entry: &Arc<Entry>| entry.hold().is_some_and(|hold| hold.retry_at <= began);
        let are_settled = entries.iter().all(|entry| standings.of(entry).is_settled());
        Ok(are_settled
            && !self
                .services
                .book
                .with_dependencies(&entries)
                .iter()
                .any(is_unchecked))
    }

    async fn describe_all(&self, found: &[Found]) -> Result<Vec<TaskInfo>> {
        let mut tasks = self
            .describe_tasks(&tasks_among(found), false)
            .await
            .into_iter();
        let mut all = Vec::new();
        for one in found {
            match one {
                Found::Task(_) => all.extend(tasks.next()),
                Found::Session(session) => {
                    let session = self.services.sessions.registry().find(&session.id, None)?;
                    all.push(self.others.describe(session).await?);
                }
            }
        }
        Ok(all)
    }

    /// Brings the measures of these tasks up to date.
    pub(super) async fn refresh(&self, entries: &[Arc<Entry>], is_hurried: bool) {
        let mut stale = entries.to_vec();
        let mut standings = Standings::new(&self.services);
        stale.retain(|entry| standings.of(entry).step == Some(Step::Measure));
        self.measurer.measure_all(stale).await;
        self.measurer.notice_changes(entries, is_hurried).await;
    }

    async fn describe_tasks(&self, entries: &[Arc<Entry>], is_hurried: bool) -> Vec<TaskInfo> {
        self.refresh(entries, is_hurried).await;
        let mut standings = Standings::new(&self.services);
        let described = entries
            .iter()
            .map(|entry| describe(entry, &mut standings, &self.services));
        let mut all = Vec::from_iter(described);

        let mut open = Vec::from_iter(self.services.book.all().iter().map(|entry| entry.task()));
        open.retain(|task| task.landed.is_none());
        self.conflicts.keep_only(&open);
        for main in BTreeSet::<PathBuf>::from_iter(all.iter().map(|info| info.project.clone())) {
            let tasks = Vec::from_iter(open.iter().filter(|task| task.main == main).cloned());
            let conflicts = self.conflicts.clone();
            let services = self.services.clone();
            let found = blocking(move || conflicts.among(&tasks, &services)).await;
            for info in all.iter_mut().filter(|info| info.project == main) {
                match &found {
                    Ok(found) => {
                        info.conflicts_with =
                            found.get(&info.session_id).cloned().unwrap_or_default()
                    }
                    Err(error) if info.state == TaskState::Ready => {
                        info.notes
                            .push(format!("Its conflicts are not known: {}.", error.message));
                    }
                    Err(_) => {}
                }
            }
        }
        all
    }

    /// Leaves out the sessions that nobody handed out and that need nobody: those with nothing to
    /// land, a job's earlier runs, and subagents whose parents are still looking after them.
    fn leave_out_noise(&self, all: &mut Vec<TaskInfo>) {
        let Services { book, sessions, .. } = &*self.services;
        let has_working_parent = |id: &str| {
            let parent = sessions
                .registry()
                .summary_of(id)
                .and_then(|session| session.parent);
            let parent = parent.and_then(|parent| sessions.registry().summary_of(&parent));
            parent.is_some_and(|parent| parent.status.is_active())
        };
        let mut jobs = HashSet::new();
        all.reverse();
        all.retain(|info| {
            let Some(entry) = book.get(&info.session_id) else {
                return false;
            };
            let has_news = info.files > 0 || !info.is_settled();
            match info.origin {
                Origin::Job => jobs.insert((info.project.clone(), info.name.clone())) || has_news,
                Origin::Subagent => has_news && !has_working_parent(&info.session_id),
                _ => has_news || entry.task().is_handed_out || info.outcome.is_some(),
            }
        });
        all.reverse();
    }
}

/// Describes a task, but for its conflicts.
pub(super) fn describe(
    entry: &Entry,
    standings: &mut Standings<'_>,
    services: &Services,
) -> TaskInfo {
    let standing = standings.of(entry);
    let task = entry.task();
    let mut info = standing.describe();
    info.name.clone_from(&task.name);
    info.session_id.clone_from(&task.id);
    info.title.clone_from(&task.title);
    info.project.clone_from(&task.main);
    info.origin = task.origin;
    info.worktree.clone_from(&task.worktree);
    info.onto.clone_from(&task.onto);
    info.after = task
        .after
        .iter()
        .map(|before| before.name.clone())
        .collect();
    info.is_task = task.is_handed_out;
    info.lands = task.lands;
    info.unattended = task
        .rest
        .as_ref()
        .map_or(task.is_handed_out, |rest| rest.unattended);
    info.updated_at = task.created_at;
    if let Some(session) = services.sessions.registry().summary_of(&task.id) {
        info.branch = session.branch;
        info.spend = Spend::total(session.spend.values());
        info.updated_at = session.updated_at;
    }
    if let Some(report) = task.report() {
        info.outcome = Some(report.outcome);
        info.answer.clone_from(&report.answer);
    }
    let checks = standings.checks_of(&task);
    if let Some(work) = task.work() {
        info.added = work.added;
        info.removed = work.removed;
        info.files = work.files;
        let verified_tree = task
            .rest
            .as_ref()
            .and_then(|rest| rest.verified_tree.as_ref());
        info.verified = standing.activity.is_none()
            && standing.step != Some(Step::Measure)
            && standing.state != TaskState::Failed
            && verified_tree == Some(&work.tree);
    }
    info.pull_request = task
        .published
        .as_ref()
        .map(|published| published.address.clone());
    if let Some(published) = task.current_publication()
        && standing.state == TaskState::Ready
    {
        info.verified = !published.checks.is_empty();
        info.commit = Some(published.commit.clone());
        info.notes.clone_from(&published.notes);
    }
    if let Some(landed) = &task.landed {
        info.verified = !landed.checks.is_empty();
        info.commit.clone_from(&landed.commit);
        info.notes.clone_from(&landed.notes);
        info.updated_at = landed.at;
    }
    if info.state == TaskState::Running && info.reason == Some(TaskReason::Landing) {
        info.doing = task
            .onto
            .as_ref()
            .map(|branch| format!("landing on {branch}"));
        if task.is_for_review() {
            info.doing = Some("preparing its pull request".into());
        }
    }
    if info.detail.is_none()
        && matches!(info.state, TaskState::Running | TaskState::Queued)
        && info.reason.is_none()
        && let Some(rejection) = task.open_rejection()
    {
        let reason = rejection.reason.lines().next().unwrap_or_default();
        info.detail = Some(Error::conflict(format!(
            "it was sent back because {reason}"
        )));
    }
    info.verify = (!checks.is_empty()).then(|| checks.join(" && "));
    info
}

/// Returns whether a task belongs to this project, and has not landed long ago.
fn is_current_in(entry: &Entry, main: &Path) -> bool {
    let task = entry.task();
    let is_recent = |at| Timestamp::now().duration_since(at) < LANDED_SHOWN_FOR;
    task.main == main
        && task
            .landed
            .as_ref()
            .is_none_or(|landed| is_recent(landed.at))
}

fn tasks_among(found: &[Found]) -> Vec<Arc<Entry>> {
    let tasks = found.iter().filter_map(|one| match one {
        Found::Task(entry) => Some(entry.clone()),
        Found::Session(_) => None,
    });
    tasks.collect()
}
