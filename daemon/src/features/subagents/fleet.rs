//! A session's subagents and their open tasks.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wstack_api::hooks::{AfterRun, Stop, StopVerdict};
use wstack_api::{Context, Hook, Host, Nothing, Output, Plugin, Registry, Store};
use wstack_protocol::{Error, Origin, Result};

use super::task::{Limits, Task};
use super::tools::Who;
use crate::features::leases::lineage;
use crate::sessions::{Handle, Live, NewSession};

const FLEET: &str = "fleet";
const KEPT: usize = 200;
const RESTARTING: &str =
    "wstack is restarting, and the work goes on afterwards; then call `await_tasks` with";

pub struct Subagents {
    store: Store,
    /// Held from counting the open tasks to recording a new one.
    assigning: tokio::sync::Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Fleet {
    pub agents: Vec<Member>,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub session_id: String,
    pub address: String,
    pub limits: Limits,
}

impl Plugin for Subagents {
    const NAME: &str = "subagents";
    type Config = Nothing;

    fn start(_: Nothing, host: &Host) -> Result<Self> {
        Ok(Self {
            store: host.session_store(),
            assigning: Default::default(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        super::tools::register(plugin.hook::<Stop>().hook::<AfterRun>());
    }

    /// Each task has a time limit of its own.
    fn hook_time_limit(&self) -> Duration {
        Duration::MAX
    }
}

impl Hook<Stop> for Subagents {
    async fn on(&self, _: &Stop, cx: &Context) -> Result<StopVerdict> {
        let open = self.open_tasks(None).await?;
        if open.is_empty() {
            return Ok(StopVerdict::Finish);
        }
        cx.inform("waiting for subagents");
        Ok(StopVerdict::KeepWorking(format!(
            "Results that you had not awaited:\n{}",
            self.collect(&open, cx).await?.text
        )))
    }
}

impl Hook<AfterRun> for Subagents {
    async fn on(&self, _: &AfterRun, cx: &Context) -> Result<()> {
        self.terminate(None, cx).await.map(drop)
    }
}

impl Subagents {
    pub async fn fleet(&self) -> Result<Fleet> {
        Ok(self.store.get(FLEET).await?.unwrap_or_default())
    }

    pub async fn open_tasks(&self, of: Option<&str>) -> Result<Vec<Task>> {
        let is_meant = |task: &Task| !task.collected && of.is_none_or(|id| id == task.session_id);
        Ok(self
            .fleet()
            .await?
            .tasks
            .into_iter()
            .filter(is_meant)
            .collect())
    }

    pub async fn member(&self, id: &str) -> Result<Member> {
        let is_meant = |it: &Member| {
            [&*it.session_id, &it.address].contains(&id)
                || it.address.starts_with(&format!("{id}@"))
        };
        let found = self.fleet().await?.agents.into_iter().rfind(is_meant);
        found.ok_or_else(|| {
            Error::not_found(format!("you have no subagent `{id}`")).hint("`fleet` lists yours")
        })
    }

    async fn check_room(&self, cx: &Context) -> Result<()> {
        let (daemon, live) = cx.service::<Handle>()?.get()?;
        let config = daemon.configs.load(&live.project)?.config;
        let config = config.section::<super::SubagentConfig>();
        if lineage(&daemon, &cx.summary()).len() > config.max_depth {
            return Err(Error::limit(
                "you may not start subagents, because of `subagents.maxDepth`",
            )
            .hint("do the work yourself"));
        }
        if self.open_tasks(None).await?.len() >= config.max_tasks {
            return Err(Error::limit(format!(
                "{} tasks are open, which is `subagents.maxTasks`",
                config.max_tasks
            ))
            .hint("`await_tasks` first"));
        }
        Ok(())
    }

    pub async fn spawn(&self, who: Who, cx: &Context) -> Result<(Arc<Live>, Member)> {
        self.check_room(cx).await?;
        let handle = cx.service::<Handle>()?;
        let ((daemon, _), options) = (handle.get()?, &handle.options);
        let own_provider = options
            .model
            .as_deref()
            .and_then(|model| model.split('/').next());
        let model = match (who.provider.as_deref(), who.model) {
            (None, None) => options.model.clone(),
            (None, Some(model)) if model.contains('/') => Some(model),
            (provider, model) => Some(
                provider
                    .or(own_provider)
                    .into_iter()
                    .chain(model.as_deref())
                    .collect::<Vec<_>>()
                    .join("/"),
            ),
        };
        for stored in [&who.name, &who.role, &who.system_prompt_override]
            .into_iter()
            .flatten()
        {
            cx.refuse_secrets(stored).await?;
        }
        let new = NewSession {
            cwd: cx.workspace().cwd.clone(),
            env: options.env.clone().unwrap_or_default(),
            name: who.name.or(who.role),
            origin: Origin::Subagent,
            parent: Some(cx.session_id().into()),
            worktree: who.worktree.unwrap_or_default(),
            role: who.system_prompt_override,
            model,
            yolo: false,
        };
        let child = daemon.create_session(new).await?;
        let member = Member {
            session_id: child.agent.id().into(),
            address: child.agent.summary().address(),
            limits: who.limits,
        };
        let added = member.clone();
        self.change(move |fleet| fleet.agents.push(added)).await?;
        Ok((child, member))
    }

    pub async fn assign(
        &self,
        child: &Arc<Live>,
        description: String,
        limits: Limits,
        cx: &Context,
    ) -> Result<Task> {
        let _alone = self.assigning.lock().await;
        self.check_room(cx).await?;
        let task = Task::start(child, description, limits, cx).await?;
        cx.inform(format!(
            "{} has a task; `wstack attach {}` shows it",
            task.agent, task.session_id
        ));
        let added = task.clone();
        if let Err(error) = self.change(move |fleet| fleet.tasks.push(added)).await {
            return task
                .cancel(&cx.service::<Handle>()?.get()?.0)
                .await
                .and(Err(error));
        }
        Ok(task)
    }

    async fn collect(&self, tasks: &[Task], cx: &Context) -> Result<Output> {
        let (mut texts, mut failed) = (Vec::new(), false);
        for task in tasks {
            let outcome = task.result(cx).await.unwrap_or_else(|error| {
                Some((format!("Task {}: {}", task.id, error.message), true))
            });
            let Some((text, has_failed)) = outcome else {
                texts.push(format!("{RESTARTING} {}.", task.id));
                continue;
            };
            let id = task.id.clone();
            self.change(move |fleet| {
                fleet
                    .tasks
                    .iter_mut()
                    .for_each(|it| it.collected |= it.id == id)
            })
            .await?;
            texts.push(text);
            failed |= has_failed;
        }
        Ok(Output::from(texts.join("\n\n")).failed_if(failed))
    }

    /// Gives way at once when the turn is cancelled, which then ends the tasks.
    pub async fn wait_for(&self, tasks: &[Task], cx: &Context) -> Result<Output> {
        let collected = cx
            .cancellation()
            .run_until_cancelled(self.collect(tasks, cx))
            .await;
        collected.unwrap_or_else(|| {
            Err(Error::cancelled(
                "cancelled, along with the subagents, which may have had effects",
            ))
        })
    }

    pub async fn terminate(&self, session_id: Option<&str>, cx: &Context) -> Result<Output> {
        let (open, (daemon, _)) = (
            self.open_tasks(session_id).await?,
            cx.service::<Handle>()?.get()?,
        );
        for task in &open {
            // One that cannot be loaded is not running, and collecting it says why.
            _ = task.cancel(&daemon).await;
        }
        Ok(if open.is_empty() {
            "No task was open.".into()
        } else {
            self.collect(&open, cx).await?.failed_if(false)
        })
    }

    async fn change(&self, change: impl FnOnce(&mut Fleet) + Send + 'static) -> Result<()> {
        let trimmed = |fleet: &mut Fleet| {
            change(fleet);
            let old = fleet.tasks.len().saturating_sub(KEPT);
            fleet
                .tasks
                .extract_if(..old, |task| task.collected)
                .for_each(drop);
            fleet
                .agents
                .drain(..fleet.agents.len().saturating_sub(KEPT));
            Ok(())
        };
        self.store.update(FLEET, trimmed).await
    }
}
