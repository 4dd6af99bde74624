//! Gives a task its next turn, and before the first its worktree and its session.

use std::sync::Arc;

use wstack_api::{blocking, lock};
use wstack_protocol::methods::StartTurn;
use wstack_protocol::{Error, Result, TaskReason};

use super::book::{Entry, Until};
use super::filters::Unfiltered;
use super::git::{History, name_files};
use super::open_task::OpenTask;
use super::retirement::branch_of;
use super::task::{Order, Request, Sender, Task};
use super::{Services, catch_up, keys};
use crate::base::git::Git;
use crate::features::worktrees::{Worktrees, ignored};
use crate::sessions::{CheckoutMaker, Initiator, NewSession};

const MAKING_ATTEMPTS: u32 = 3;

/// Starts the turn for a task's oldest message. The caller holds the lock on its worktree.
pub(super) async fn start(entry: &Arc<Entry>, services: &Services) -> Result<()> {
    let task = entry.task();
    if !has_key(entry, services).await? {
        return Ok(());
    }
    if let Some(order) = &task.order
        && !services.sessions.registry().has(&task.id)
    {
        let Some(commit) = first_commit(entry, order, services).await? else {
            return Ok(());
        };
        services.book.lift(entry);
        make_session(&task, order, &commit, services).await?;
    }
    services.book.lift(entry);
    let open = OpenTask::open(entry, services).await?;
    if task.worktree.is_none() {
        set_up(&open, services).await?;
    }
    catch_up::before_turn(&open, services).await?;
    send(&open, services).await
}

/// Returns whether a task's model can be reached. If not, the task is held.
async fn has_key(entry: &Entry, services: &Services) -> Result<bool> {
    let task = entry.task();
    if keys::lack_of(&task, services).await?.is_none() {
        return Ok(true);
    }
    services.setups.secrets.settled().await;
    let Some(pause) = keys::lack_of(&task, services).await? else {
        return Ok(true);
    };
    let mut detail = Error::config(pause.message);
    detail.hint = pause.hint;
    services
        .book
        .hold(entry, TaskReason::Key, detail, Until::Retry);
    Ok(false)
}

/// Returns the commit that a task starts from: its branch, with the work of the tasks before it
/// that have not landed. If that work conflicts, the task is held.
async fn first_commit(
    entry: &Arc<Entry>,
    order: &Order,
    services: &Services,
) -> Result<Option<String>> {
    let task = entry.task();
    let mut earlier = Vec::new();
    for before in services.book.with_dependencies(std::slice::from_ref(entry)) {
        if before.task().id != task.id && before.task().landed.is_none() {
            earlier.push(OpenTask::open(&before, services).await?);
        }
    }
    let env = services.environment_of(&task);
    let checkout = services.projects.root_of(&order.cwd)?;
    let found = blocking(move || {
        let history = History::open(&task.main, &env, false)?;
        let mut commit = match &task.onto {
            Some(branch) => history.tip(branch)?.ok_or_else(|| {
                let hint = "drop it, and hand it out again on another branch";
                Error::not_found(format!("its branch {branch} has been deleted or renamed"))
                    .hint(hint)
            })?,
            None => Git::at(&checkout, &env)
                .and_then(|git| git.head())
                .ok_or_else(|| {
                    Error::not_found(format!(
                        "`{}` has no commit checked out",
                        checkout.display()
                    ))
                })?,
        };
        for before in &earlier {
            match add_work(&history, &commit, before)? {
                Ok(next) => commit = next,
                Err(conflict) => return Ok(Err(conflict)),
            }
        }
        Ok(Ok(commit))
    });
    match found.await? {
        Ok(commit) => Ok(Some(commit)),
        Err(conflict) => {
            services
                .book
                .hold(entry, TaskReason::DependencyStuck, conflict, Until::Retry);
            Ok(None)
        }
    }
}

/// Returns a commit that adds an earlier task's work to `commit`, or says how the two conflict.
fn add_work(history: &History, commit: &str, before: &OpenTask) -> Result<Result<String, Error>> {
    let snapshot = before.snapshot()?;
    let start = before.start_of(&snapshot.head)?;
    if start == commit {
        return Ok(Ok(snapshot.commit));
    }
    let merged = history.merge(&start, &history.tree_of(commit)?, &snapshot.commit)?;
    let name = before.task.reference();
    if !merged.conflicts.is_empty() {
        let files = name_files(&merged.conflicts);
        let message = format!(
            "it comes after {name}, whose changes to {files} conflict with the rest of its base"
        );
        let hint = format!("`wstack land {name}` has the conflict resolved");
        return Ok(Err(Error::conflict(message).hint(hint)));
    }
    let why = format!("Start from the work of {name}");
    history
        .make_scratch_commit(&merged.tree, &[commit, &snapshot.commit], &why)
        .map(Ok)
}

/// Makes a task's worktree and session, in place of what a crash has left of an earlier try.
async fn make_session(
    task: &Arc<Task>,
    order: &Order,
    commit: &str,
    services: &Services,
) -> Result<()> {
    // The git of a daemon that has died may still be adding to what it has left.
    for _ in 1..MAKING_ATTEMPTS {
        let Err(error) = create(task, order, commit, services).await else {
            return Ok(());
        };
        let project = services.projects.at(task.main.clone());
        let folder = Worktrees::folder_for(&project, &task.name, &task.id);
        let worktrees = services.worktrees.clone();
        let env = services.environment_of(task);
        let clearing = blocking(move || {
            let history = History::open(&project.main, &env, false)?;
            if !folder.exists() && history.tip(&branch_of(&folder))?.is_none() {
                return Err(error);
            }
            worktrees.retire(&project.main, &folder, &env)
        });
        clearing.await?;
    }
    create(task, order, commit, services).await
}

async fn create(task: &Task, order: &Order, commit: &str, services: &Services) -> Result<()> {
    let project = services.projects.at(task.main.clone());
    let cwd = project.present_place(order.cwd.clone());
    let public = order.options.env.clone().unwrap_or_default();
    let worktrees: Arc<dyn CheckoutMaker> = services.worktrees.clone();
    let earlier = task.after.iter().rev();
    let mut earlier = earlier.filter_map(|before| services.book.get(&before.id));
    let new = NewSession {
        id: Some(task.id.clone()),
        cwd: if cwd.is_dir() { cwd } else { task.main.clone() },
        env: services.setups.secrets.restore(&task.id, &public),
        name: Some(task.name.clone()),
        model: order.options.model.clone(),
        checkout: Some(worktrees),
        start: Some(commit.into()),
        like: earlier
            .find_map(|before| before.task().worktree.clone().filter(|root| root.exists())),
        ..NewSession::default()
    };
    services.sessions.create(new).await.map(drop)
}

/// Runs git's filters and `worktree.setup` with the task's own rights, since they may run what an
/// agent has written.
async fn set_up(open: &Arc<OpenTask>, services: &Services) -> Result<()> {
    let base = open.settings.base.clone();
    if let Some(base) = &base
        && let Some(unfiltered) = Unfiltered::find(open, open.root(), &base.commit).await?
    {
        let workshop = open.workshop(None, services).await?;
        unfiltered.apply(open, &workshop).await?;
    }
    if let Some(process) = open.setup_command() {
        let workshop = open.workshop(None, services).await?;
        if let Some(report) = open.attempt(process, &workshop).await? {
            let name = open.task.reference();
            let hint = format!("mend it; `wstack tell {name} TEXT` then tries again");
            return Err(Error::failed(format!("`worktree.setup` {report}")).hint(hint));
        }
        open.blocking(|open| ignored::mark_prepared(open.root()))
            .await?;
    }
    let root = open.root().to_owned();
    let storing = services.book.update(&open.task.id, |task| {
        task.worktree = Some(root);
        task.bases.extend(base.map(|base| base.commit));
    });
    storing.await.map(drop)
}

async fn send(open: &OpenTask, services: &Services) -> Result<()> {
    let task = open.entry.task();
    let Some(message) = task.messages.first().cloned().filter(|_| !task.is_halted) else {
        return Ok(());
    };
    let initiator = match message.sender {
        Sender::Person => Initiator::Caller,
        Sender::Agent | Sender::Queue => Initiator::AgentsJob,
    };
    // An agent has paid for the task once, so its cap holds for all turns together.
    if message.sender == Sender::Agent {
        let budget = open.options().max_cost_usd;
        let limiting = open
            .session
            .change_settings(|settings| settings.budget_usd = budget);
        limiting.await?;
    }
    let turn = StartTurn {
        prompt: message.text,
        idempotency_key: Some(message.key.clone()),
        options: open.options(),
        ..StartTurn::default()
    };
    let accepted = open.session.start_turn(turn, initiator).await?;
    *lock(&open.entry.is_starting) = false;
    let storing = services.book.update(&task.id, move |task| {
        task.messages.retain(|other| other.key != message.key);
        task.order = None;
        if message.sender == Sender::Queue {
            task.request = task.valid_request().cloned().map(|request| Request {
                turn: Some(accepted.turn_id),
                is_accepted: false,
                ..request
            });
        }
    });
    storing.await.map(drop)
}
