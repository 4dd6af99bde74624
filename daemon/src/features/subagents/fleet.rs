//! One session's subagents and their tasks.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wstack_api::hooks::{AfterRun, Stop, StopVerdict};
use wstack_api::{Context, Hook, Host, Nothing, Output, Plugin, Registry, Store};
use wstack_protocol::{Error, Outcome, Result};

use super::Subagents;
use super::task::{Limits, Task};
use super::tools::Who;
use crate::sessions::OpenSession;

const DOCUMENT: &str = "fleet";
/// How many subagents, and how many collected tasks, are remembered.
const KEPT: usize = 200;
const RESTARTING: &str =
    "wstack is restarting, and the work goes on afterwards; then call `await_tasks` with";

/// The built-in plugin that keeps a session's subagents, and sees that no task outlives the turn
/// that gave it.
pub struct Fleet {
    store: Store,
    /// Held from counting the open tasks to recording a new one.
    assigning: tokio::sync::Mutex<()>,
}

/// The stored lists, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Records {
    pub agents: Vec<Member>,
    pub tasks: Vec<Task>,
}

/// A subagent, with the limits that its tasks get by default.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Member {
    pub session_id: String,
    pub address: String,
    pub limits: Limits,
}

impl Plugin for Fleet {
    const NAME: &str = "subagents";
    type Config = Nothing;

    fn start(_: Nothing, host: &Host) -> Result<Self> {
        Ok(Self {
            store: host.session_store(),
            assigning: Default::default(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<Stop>().hook::<AfterRun>();
        super::tools::register(plugin);
    }

    /// Each task has a time limit of its own.
    fn hook_time_limit(&self) -> Duration {
        Duration::MAX
    }
}

impl Hook<Stop> for Fleet {
    async fn on(&self, _: &Stop, cx: &Context) -> Result<StopVerdict> {
        let open = self.open_tasks().await?;
        if open.is_empty() {
            return Ok(StopVerdict::Finish);
        }
        cx.inform("waiting for subagents");
        let results = self.collect(&open, cx).await?.text;
        let message = format!("Results that you had not awaited:\n{results}");
        Ok(StopVerdict::KeepWorking(message))
    }
}

impl Hook<AfterRun> for Fleet {
    async fn on(&self, _: &AfterRun, cx: &Context) -> Result<()> {
        self.terminate(None, cx).await?;
        Ok(())
    }
}

impl Fleet {
    pub(super) async fn records(&self) -> Result<Records> {
        Ok(self.store.get(DOCUMENT).await?.unwrap_or_default())
    }

    /// Returns the tasks whose results the parent has not had.
    pub(super) async fn open_tasks(&self) -> Result<Vec<Task>> {
        let mut tasks = self.records().await?.tasks;
        tasks.retain(|task| !task.collected);
        Ok(tasks)
    }

    /// Returns the latest subagent with this session id, address or name.
    pub(super) async fn member(&self, id: &str) -> Result<Member> {
        let address_start = format!("{id}@");
        let is_meant = |member: &Member| {
            member.session_id == id
                || member.address == id
                || member.address.starts_with(&address_start)
        };
        let found = self.records().await?.agents.into_iter().rfind(is_meant);
        found.ok_or_else(|| {
            Error::not_found(format!("you have no subagent `{id}`")).hint("`fleet` lists yours")
        })
    }

    /// Makes a subagent, and records it.
    pub(super) async fn spawn(&self, who: Who, cx: &Context) -> Result<Arc<OpenSession>> {
        let subagents = Subagents::of(cx)?;
        subagents.check_room(self.open_tasks().await?.len(), cx)?;
        let limits = who.limits;
        let child = subagents.create(who, cx).await?;
        let member = Member {
            session_id: child.id().into(),
            address: child.agent.summary().address(),
            limits,
        };
        self.change(|records| records.agents.push(member)).await?;
        Ok(child)
    }

    /// Gives a subagent a task, and records it. A task that cannot be recorded is cancelled.
    pub(super) async fn assign(
        &self,
        child: &Arc<OpenSession>,
        description: String,
        limits: Limits,
        cx: &Context,
    ) -> Result<Task> {
        let subagents = Subagents::of(cx)?;
        let _alone = self.assigning.lock().await;
        subagents.check_room(self.open_tasks().await?.len(), cx)?;
        let task = subagents.start_task(child, description, limits, cx).await?;
        cx.inform(format!(
            "{} has a task; `wstack attach {}` shows it",
            task.agent, task.run.session_id
        ));
        let added = task.clone();
        if let Err(error) = self.change(|records| records.tasks.push(added)).await {
            subagents.runs.cancel(&task.run).await?;
            return Err(error);
        }
        Ok(task)
    }

    /// Waits for the tasks' results. It gives way at once when the turn is cancelled, whose end
    /// then cancels the tasks.
    pub(super) async fn wait_for(&self, tasks: &[Task], cx: &Context) -> Result<Output> {
        let collecting = self.collect(tasks, cx);
        match cx.cancellation().run_until_cancelled(collecting).await {
            Some(collected) => collected,
            None => Err(Error::cancelled(
                "cancelled, along with the subagents, which may have had effects",
            )),
        }
    }

    /// Cancels the open tasks of one subagent or of all, and returns what they had done.
    pub(super) async fn terminate(&self, session_id: Option<&str>, cx: &Context) -> Result<Output> {
        let mut open = self.open_tasks().await?;
        open.retain(|task| session_id.is_none_or(|id| id == task.run.session_id));
        if open.is_empty() {
            return Ok("No task was open.".into());
        }
        let subagents = Subagents::of(cx)?;
        for task in &open {
            // One that cannot be loaded is not running, and collecting it says why.
            _ = subagents.runs.cancel(&task.run).await;
        }
        Ok(self.collect(&open, cx).await?.failed_if(false))
    }

    /// Waits for each task in turn, tells the hooks, and marks it as collected.
    async fn collect(&self, tasks: &[Task], cx: &Context) -> Result<Output> {
        let subagents = Subagents::of(cx)?;
        let mut texts = Vec::new();
        let mut has_failed = false;
        for task in tasks {
            match subagents.result(task, cx).await {
                Ok(None) => {
                    texts.push(format!("{RESTARTING} {}.", task.id()));
                    continue;
                }
                Ok(Some(result)) => {
                    texts.push(task.describe(&result));
                    has_failed |= result.report.outcome != Outcome::Completed;
                    if !task.collected {
                        cx.notify(task.completion(result)).await;
                    }
                }
                Err(error) => {
                    texts.push(format!("Task {}: {}", task.id(), error.message));
                    has_failed = true;
                }
            }
            self.mark_collected(task.id().into()).await?;
        }
        Ok(Output::from(texts.join("\n\n")).failed_if(has_failed))
    }

    async fn mark_collected(&self, id: String) -> Result<()> {
        self.change(move |records| {
            for task in &mut records.tasks {
                task.collected |= task.id() == id;
            }
        })
        .await
    }

    async fn change(&self, change: impl FnOnce(&mut Records) + Send + 'static) -> Result<()> {
        let change_and_trim = |records: &mut Records| {
            change(records);
            records.forget_oldest();
            Ok(())
        };
        self.store.update(DOCUMENT, change_and_trim).await
    }
}

impl Records {
    fn forget_oldest(&mut self) {
        let recent = self.tasks.split_off(self.tasks.len().saturating_sub(KEPT));
        self.tasks.retain(|task| !task.collected);
        self.tasks.extend(recent);
        self.agents.drain(..self.agents.len().saturating_sub(KEPT));
    }
}
