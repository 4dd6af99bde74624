//! A person's commands on tasks: diff, tell, land and drop.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use wstack_api::lock;
use wstack_protocol::framing::MAX_LINE_BYTES;
use wstack_protocol::methods::{
    DiffTask, DropTask, LandTasks, ListTasks, StartTurn, TaskDiff, TaskDropped, TellTask, Told,
    Variables,
};
use wstack_protocol::{Error, Result, SessionSummary, TaskInfo, TaskReason, TaskState, Timestamp};

use super::book::Entry;
use super::forge::Forge;
use super::intake::{check_prompt, no_such_branch};
use super::open_task::{OpenTask, unattended};
use super::roll::{Found, Roll};
use super::standing::Standings;
use super::task::{Message, Request, Sender, Task};
use super::{Board, Services, retirement};
use crate::features::guests;
use crate::sessions::Initiator;

/// Leaves room in a line of JSON for the escapes.
const MAX_PATCH_BYTES: usize = MAX_LINE_BYTES / 4;

/// Carries out those commands.
pub struct Desk {
    services: Arc<Services>,
    roll: Roll,
    board: Arc<Board>,
}

impl Desk {
    pub(super) fn new(services: Arc<Services>, roll: Roll, board: Arc<Board>) -> Self {
        Self {
            services,
            roll,
            board,
        }
    }

    /// Returns all that a task has changed, or what it has landed.
    pub async fn diff(&self, request: DiffTask) -> Result<TaskDiff> {
        let main = self.roll.main_of(&request.cwd)?;
        let entry = self.roll.find_task(&request.name, &main).await?;
        let task = entry.task();
        if task.worktree.is_none() && task.landed.is_none() {
            return Ok(TaskDiff::default());
        }
        let open = OpenTask::open(&entry, &self.services).await?;
        open.blocking(move |open| diff(open, request.stat)).await
    }

    /// Steers a session that has a turn, and otherwise gives it another.
    pub async fn tell(&self, request: TellTask) -> Result<Told> {
        check_prompt(&request.text)?;
        let main = self.roll.main_of(&request.cwd)?;
        let entry = match self.roll.find(&request.name, &main).await? {
            Found::Task(entry) => entry,
            Found::Session(session) => {
                let id = session.id.clone();
                let steered = self.tell_session(&session, request).await?;
                let session = self.services.sessions.registry().find(&id, None)?;
                let task = self.board.others.describe(session).await?;
                return Ok(Told { steered, task });
            }
        };
        let book = &self.services.book;
        let _deciding = book.decisions.lock().await;
        let task = self.services.up_to_date(&entry).await?;
        if task.landed.is_some() || task.is_released {
            let error = Error::conflict(format!("{} has landed, and has no worktree", task.name));
            return Err(error.hint("hand out the rest with `wstack task`"));
        }
        let session = self.services.sessions.registry().summary_of(&task.id);
        let active = session.filter(|session| session.status.is_active());
        // The request was scrubbed for the client's project, which may be another.
        let project = self.services.projects.at(task.main.clone());
        let text = project.scope.scrubber().scrub(request.text.clone());
        let message = active.is_none().then(|| Message::new(Sender::Person, text));
        self.offer_secrets(&task.id, &task.main, request.env.clone())?;
        book.update(&task.id, move |task| take_feedback(task, message))
            .await?;
        book.lift(&entry);
        let steered = match active {
            Some(session) => self.tell_session(&session, request).await?,
            None => false,
        };
        let task = self.board.describe(&entry);
        Ok(Told { steered, task })
    }

    /// Gives a session a prompt at once. Returns whether it joined a running turn.
    async fn tell_session(&self, summary: &SessionSummary, request: TellTask) -> Result<bool> {
        guests::refuse_turn(summary)?;
        let session = self.services.sessions.open(&summary.id).await?;
        self.offer_secrets(&summary.id, &session.project.root, request.env)?;
        let running = session.agent.open_turns();
        let mut options = unattended(session.settings().await.last_turn);
        options.durable = summary.branch.is_some();
        let turn = StartTurn {
            prompt: request.text,
            steer: true,
            options,
            ..StartTurn::default()
        };
        let accepted = session.start_turn(turn, Initiator::Caller).await?;
        Ok(running.contains(&accepted.turn_id))
    }

    fn offer_secrets(&self, id: &str, root: &Path, variables: Variables) -> Result<()> {
        let Services {
            configs,
            projects,
            setups,
            ..
        } = &*self.services;
        let config = configs.load(&projects.at(root.into()))?.config;
        setups.secrets.offer(id, &config.environment(variables));
        Ok(())
    }

    /// Puts tasks in the queues for their branches, all of them or none.
    pub async fn land(&self, request: LandTasks) -> Result<Vec<TaskInfo>> {
        let entries = self.chosen(&request).await?;
        self.board.refresh(&entries, false).await;
        let book = &self.services.book;
        let _deciding = book.decisions.lock().await;
        let mut landing = book.with_dependencies(&entries);
        landing.retain(|entry| entries.iter().any(|chosen| Arc::ptr_eq(chosen, entry)));
        landing.retain(|entry| entry.task().landed.is_none());
        for entry in &landing {
            self.check_can_land(entry, &landing, request.pr)?;
            if request.pr {
                self.check_forge(entry, &request).await?;
            }
            if let Some(branch) = request.onto.clone()
                && entry.task().worktree.is_some()
            {
                let open = OpenTask::open(entry, &self.services).await?;
                let looking = move |open: &OpenTask| {
                    open.history
                        .tip(&branch)?
                        .ok_or_else(|| no_such_branch(&branch))
                };
                open.blocking(looking).await?;
            }
        }

        // The queue takes them together, so that one run of `verify` serves them all.
        let now = Timestamp::now();
        for (entry, place) in landing.iter().zip(0..) {
            let task = entry.task();
            self.offer_secrets(&task.id, &task.main, request.env.clone())?;
            let is_resting = Standings::new(&self.services).of(entry).activity.is_none()
                && !task.has_unread_words();
            let LandTasks {
                squash,
                pr,
                onto,
                verify,
                ..
            } = request.clone();
            *lock(&entry.persons_variables) =
                Some(request.env.clone()).filter(|env| pr && !env.is_empty());
            let changing = book.update(&task.id, move |task| {
                task.lands &= !pr;
                task.squash |= squash;
                task.onto = onto.or(task.onto.take());
                task.added_check = verify.or(task.added_check.take());
                if is_resting {
                    task.forgive();
                    task.request = Some(Request {
                        at: now + SignedDuration::from_nanos(place),
                        turn: task.last_turn(),
                        is_accepted: true,
                        is_for_review: pr,
                    });
                }
            });
            changing.await?;
            book.lift(entry);
        }
        Ok(entries
            .iter()
            .map(|entry| self.board.describe(entry))
            .collect())
    }

    /// Returns the tasks that a request to land names.
    async fn chosen(&self, request: &LandTasks) -> Result<Vec<Arc<Entry>>> {
        if request.names.is_empty() && !request.ready {
            return Err(Error::invalid("no task is named").hint("name some, or pass `--ready`"));
        }
        let main = self.roll.main_of(&request.cwd)?;
        let mut entries = Vec::new();
        for name in &request.names {
            entries.push(self.roll.find_task(name, &main).await?);
        }
        if request.ready {
            let list = ListTasks {
                cwd: request.cwd.clone(),
                ..ListTasks::default()
            };
            let mut ready = self.board.list(list).await?;
            // Work that is under review is not taken along.
            ready.retain(|info| info.state == TaskState::Ready && info.commit.is_none());
            ready.retain(|info| request.pr || info.pull_request.is_none());
            let book = &self.services.book;
            entries.extend(ready.iter().filter_map(|info| book.get(&info.session_id)));
        }
        let mut ids = std::collections::HashSet::new();
        entries.retain(|entry| ids.insert(entry.task().id.clone()));
        Ok(entries)
    }

    /// Fails if there is no `gh` or no remote for a task's pull request.
    async fn check_forge(&self, entry: &Arc<Entry>, request: &LandTasks) -> Result<()> {
        let open = OpenTask::open(entry, &self.services).await?;
        let branch = request.onto.clone().or(open.task.onto.clone());
        let mut variables = request.env.clone();
        if variables.is_empty() {
            variables.clone_from(&open.settings.env);
        }
        let processes = self.services.processes.clone();
        let finding = move |open: &OpenTask| {
            Forge::find(open, &branch.unwrap_or_default(), variables, processes).map(drop)
        };
        open.blocking(finding).await
    }

    /// Fails if a task is still at work, or comes after one that nobody has asked to land.
    fn check_can_land(
        &self,
        entry: &Entry,
        with: &[Arc<Entry>],
        is_for_review: bool,
    ) -> Result<()> {
        let task = entry.task();
        let name = task.reference();
        let mut standings = Standings::new(&self.services);
        let standing = standings.of(entry);
        let is_on_its_way = match &task.request {
            Some(request) => request.is_for_review == is_for_review,
            None => task.lands && !is_for_review,
        };
        if !is_on_its_way && (standing.activity.is_some() || task.has_unread_words()) {
            let message = format!(
                "{} is {}, and has not finished",
                task.name,
                standing.state.as_str()
            );
            return Err(Error::conflict(message).hint(format!("`wstack wait {name}` waits for it")));
        }
        for dependency in &task.after {
            let Some(before) = self.services.book.get(&dependency.id) else {
                continue;
            };
            let reason = standings.of(&before).reason;
            let is_landing = matches!(reason, Some(TaskReason::Landing | TaskReason::LandingHeld));
            let is_chosen = with.iter().any(|other| Arc::ptr_eq(other, &before));
            let before = before.task();
            if !(is_chosen
                || is_for_review && before.published.is_some()
                || is_landing
                || before.lands
                || before.request.is_some()
                || before.landed.is_some())
            {
                let first = before.reference();
                let message = format!(
                    "{} comes after {}, which has not landed",
                    task.name, before.name
                );
                let flag = if is_for_review { " --pr" } else { "" };
                return Err(Error::conflict(message)
                    .hint(format!("`wstack land {first} {name}{flag}` lands both")));
            }
        }
        Ok(())
    }

    /// Ends a task, and removes its worktree once a ref keeps its work.
    pub async fn drop(&self, request: DropTask) -> Result<TaskDropped> {
        let main = self.roll.main_of(&request.cwd)?;
        let entry = self.roll.find_task(&request.name, &main).await?;
        retirement::drop_task(&entry, &self.services).await
    }
}

/// Changes a record for a person's feedback, which comes as `message` unless it steers a turn.
fn take_feedback(task: &mut Task, message: Option<Message>) {
    // What they asked to land is not what there will be.
    task.request = None;
    task.forgive();
    let Some(message) = message else { return };
    match task.messages.first_mut() {
        // Without a worktree, no turn can have been given this message.
        Some(first) if task.worktree.is_none() && first.sender == Sender::Person => {
            first.text = format!("{}\n\n{}", first.text, message.text);
        }
        _ => task.messages.push(message),
    }
}

fn diff(open: &OpenTask, is_stat: bool) -> Result<TaskDiff> {
    let [from, to] = match &open.task.landed {
        Some(landed) => [
            landed.after.clone(),
            landed
                .commit
                .clone()
                .unwrap_or_else(|| landed.after.clone()),
        ],
        None => {
            let snapshot = open.snapshot()?;
            [open.start_of(&snapshot.head)?, snapshot.commit]
        }
    };
    let mut diff = TaskDiff {
        files: open.history.changes(&from, &to)?,
        ..TaskDiff::default()
    };
    if is_stat {
        return Ok(diff);
    }
    let options = [
        "--patch",
        "--binary",
        "--find-renames",
        "--no-ext-diff",
        "--no-textconv",
    ];
    let patch = open
        .history
        .bytes(&[&["diff-tree", &from, &to], &options[..]].concat(), b"")?;
    if patch.len() > MAX_PATCH_BYTES {
        let error = Error::limit(format!(
            "the patch is larger than {} MiB",
            MAX_PATCH_BYTES >> 20
        ));
        return Err(error.hint(format!("use `--stat`, or `git diff {from} {to}`")));
    }
    diff.patch = String::from_utf8_lossy(&patch).into();
    if diff.patch.as_bytes() != patch {
        diff.patch_base64 = Some(BASE64_STANDARD.encode(patch));
    }
    Ok(diff)
}
