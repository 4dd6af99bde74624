use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Plan, Registry, Tool};
use wstack_protocol::text::headline;
use wstack_protocol::{Error, Result};

use super::fleet::{Fleet, Member, Subagents};
use super::task::Limits;
use crate::features::roster;
use crate::sessions::Handle;

pub fn register(plugin: &mut Registry<Subagents>) {
    plugin
        .tool::<Delegate>()
        .tool::<Spawn>()
        .tool::<Assign>()
        .tool::<Await>();
    plugin
        .tool::<Terminate>()
        .tool::<TerminateAll>()
        .tool::<Overview>();
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Who {
    pub name: Option<String>,
    /// Its name, if it has no other.
    pub role: Option<String>,
    /// These two are yours by default.
    pub provider: Option<String>,
    pub model: Option<String>,
    /// Replaces the general part of its instructions.
    pub system_prompt_override: Option<String>,
    /// Give it a git worktree and a branch of its own, from the last commit.
    pub worktree: Option<bool>,
    #[serde(flatten)]
    pub limits: Limits,
}

impl Who {
    /// A worktree's set-up runs the project's own code, which the agent may have changed, and in no
    /// sandbox.
    fn plan<'a>(&self, task: &str, cx: &Context) -> Result<Plan<'a>> {
        let plan = Plan::new().about(headline(task, 200));
        if self.worktree != Some(true) {
            return Ok(plan);
        }
        let handle = cx.service::<Handle>()?;
        let (daemon, live) = handle.get()?;
        let refusal = |why: &str| Err(Error::denied(why).hint("leave out `worktree`"));
        match &daemon
            .configs
            .load(&live.project)?
            .config
            .section::<crate::features::worktrees::WorktreeConfig>()
            .setup
        {
            _ if task.is_empty() => refusal("a worktree is made only for a task"),
            _ if live
                .inbox
                .running()
                .is_some_and(|job| job.setup.call.scope.is_read_only()) =>
            {
                refusal("a read-only mode makes no worktree")
            }
            Some(_) if cx.is_sandboxed() => {
                refusal("`worktree.setup` would run outside the sandbox")
            }
            Some(command) if handle.options.yolo != Some(true) => {
                let what = format!(
                    "{} (after `{command}` in a new worktree)",
                    headline(task, 200)
                );
                Ok(plan
                    .about(what)
                    .and(wstack_api::Effect::Unknown(format!("`{command}` runs"))))
            }
            _ => Ok(plan),
        }
    }
}

/// Has a new subagent do a task, and waits for its answer. It sees none of this conversation.
/// Several calls in one reply run together.
#[derive(Deserialize, JsonSchema)]
struct Delegate {
    task: String,
    #[serde(flatten)]
    who: Who,
}

impl Tool<Delegate> for Subagents {
    const NAME: &str = "delegate";
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Delegate { task, who }: Delegate, cx: &Context) -> Result<Plan<'_>> {
        Ok(who.plan(has_text(&task)?, cx)?.then(async |cx| {
            let (child, member) = self.spawn(who, &cx).await?;
            self.wait_for(&[self.assign(&child, task, member.limits, &cx).await?], &cx)
                .await
        }))
    }
}

/// Starts a subagent that works beside you. `await_tasks` gets the result.
#[derive(Deserialize, JsonSchema)]
struct Spawn {
    /// Its first task. Without one it waits for `assign_task`.
    description: Option<String>,
    #[serde(flatten)]
    who: Who,
}

impl Tool<Spawn> for Subagents {
    const NAME: &str = "spawn_subagent";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Spawn { description, who }: Spawn, cx: &Context) -> Result<Plan<'_>> {
        let description = description.filter(|text| !text.trim().is_empty());
        Ok(who
            .plan(description.as_deref().unwrap_or_default(), cx)?
            .then(async |cx| {
                let (
                    child,
                    Member {
                        address, limits, ..
                    },
                ) = self.spawn(who, &cx).await?;
                let Some(description) = description else {
                    return Ok(format!("Started {address}.").into());
                };
                Ok(format!(
                    "Started {address} on task {}.",
                    self.assign(&child, description, limits, &cx).await?.id
                )
                .into())
            }))
    }
}

/// Gives a subagent of yours another task, after those it has. It remembers the earlier ones.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Assign {
    /// Its address or its name.
    subagent_id: String,
    description: String,
    max_tool_calls: Option<std::num::NonZeroU32>,
    timeout_ms: Option<std::num::NonZeroU64>,
}

impl Tool<Assign> for Subagents {
    const NAME: &str = "assign_task";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, input: Assign, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new()
            .about(headline(has_text(&input.description)?, 200))
            .then(async move |cx| {
                let Member {
                    session_id,
                    mut limits,
                    ..
                } = self.member(&input.subagent_id).await?;
                limits.max_tool_calls = input.max_tool_calls.or(limits.max_tool_calls);
                limits.timeout_ms = input.timeout_ms.or(limits.timeout_ms);
                let child = cx
                    .service::<Handle>()?
                    .get()?
                    .0
                    .session(&session_id)
                    .await?;
                Ok(format!(
                    "Assigned as task {}.",
                    self.assign(&child, input.description, limits, &cx)
                        .await?
                        .id
                )
                .into())
            }))
    }
}

/// Waits for subagents' tasks, and returns their results.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Await {
    /// All that are open by default.
    task_ids: Option<Vec<String>>,
}

impl Tool<Await> for Subagents {
    const NAME: &str = "await_tasks";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Await { task_ids }: Await, _: &Context) -> Result<Plan<'_>> {
        let all = self.fleet().await?.tasks;
        let find = |id: &String| {
            let missing =
                || Error::not_found(format!("you have no task `{id}`")).hint("`fleet` lists yours");
            all.iter()
                .find(|task| task.id == *id)
                .cloned()
                .ok_or_else(missing)
        };
        let tasks = match task_ids.filter(|ids| !ids.is_empty()) {
            Some(ids) => ids.iter().map(find).collect::<Result<_>>()?,
            None => self.open_tasks(None).await?,
        };
        if tasks.is_empty() {
            return Ok(Plan::new().say("No task is open."));
        }
        Ok(Plan::new().then(async move |cx| self.wait_for(&tasks, &cx).await))
    }
}

/// Cancels a subagent's tasks, and returns what it had done.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Terminate {
    /// Its address or its name.
    subagent_id: String,
}

impl Tool<Terminate> for Subagents {
    const NAME: &str = "terminate_subagent";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Terminate { subagent_id }: Terminate, _: &Context) -> Result<Plan<'_>> {
        let Member {
            session_id,
            address,
            ..
        } = self.member(&subagent_id).await?;
        Ok(Plan::new()
            .about(address)
            .then(async move |cx| self.terminate(Some(&session_id), &cx).await))
    }
}

/// Cancels the tasks of all your subagents.
#[derive(Deserialize, JsonSchema)]
struct TerminateAll {}

impl Tool<TerminateAll> for Subagents {
    const NAME: &str = "terminate_all";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, _: TerminateAll, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().then(async |cx| self.terminate(None, &cx).await))
    }
}

/// Lists your subagents with their state, cost and open tasks.
#[derive(Deserialize, JsonSchema)]
struct Overview {}

impl Tool<Overview> for Subagents {
    const NAME: &str = "fleet";
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, _: Overview, cx: &Context) -> Result<Plan<'_>> {
        let (Fleet { agents, tasks }, (daemon, _)) =
            (self.fleet().await?, cx.service::<Handle>()?.get()?);
        let mut lines = Vec::new();
        for session in agents
            .iter()
            .filter_map(|it| daemon.sessions.find(&it.session_id, None).ok())
        {
            let cost = wstack_protocol::Spend::total(session.spend.values()).cost_text();
            lines.push(format!(
                "{} ({}), cost {cost}",
                session.address(),
                roster::state(&session)
            ));
            let open = tasks
                .iter()
                .filter(|task| task.session_id == session.id && !task.collected);
            lines.extend(
                open.map(|task| format!("  task {}: {}", task.id, headline(&task.description, 80))),
            );
        }
        Ok(Plan::new().say(if lines.is_empty() {
            "You have no subagents.".into()
        } else {
            lines.join("\n")
        }))
    }
}

fn has_text(task: &str) -> Result<&str> {
    Some(task)
        .filter(|task| !task.trim().is_empty())
        .ok_or_else(|| Error::invalid("the task is empty"))
}
