//! The tools with which an agent directs its subagents.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Effect, Plan, Registry, Tool};
use wstack_protocol::text::headline;
use wstack_protocol::{Approvals, Error, Result, Spend};

use super::task::Limits;
use super::{Fleet, Subagents};
use crate::features::roster::AgentState;
use crate::features::worktrees::WorktreeConfig;
use crate::sessions::TurnHandle;

const MAX_SUBJECT_CHARS: usize = 200;

/// Adds the tools to the plugin.
pub fn register(plugin: &mut Registry<Fleet>) {
    plugin
        .tool::<Delegate>()
        .tool::<Spawn>()
        .tool::<Assign>()
        .tool::<Await>()
        .tool::<Terminate>()
        .tool::<TerminateAll>()
        .tool::<Overview>();
}

// The subagent to make. A doc comment here would become part of the tools' schemas.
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
    /// Returns the subagent's model, with what is not given taken from its parent's.
    pub fn model_beside(&self, parents: Option<&str>) -> Option<String> {
        let parents_provider = parents.and_then(|model| model.split('/').next());
        match (self.provider.as_deref(), self.model.as_deref()) {
            (None, None) => parents.map(String::from),
            (Some(provider), None) => Some(provider.into()),
            (Some(provider), Some(model)) => Some(format!("{provider}/{model}")),
            (None, Some(model)) => match parents_provider {
                Some(provider) if !model.contains('/') => Some(format!("{provider}/{model}")),
                _ => Some(model.into()),
            },
        }
    }

    /// Plans the making of the subagent. A worktree's set-up needs approval, because it runs the
    /// project's own code, which the agent may have changed, and in no sandbox.
    fn plan<'a>(&self, task: Option<&str>, cx: &Context) -> Result<Plan<'a>> {
        let subject = headline(task.unwrap_or_default(), MAX_SUBJECT_CHARS);
        if self.worktree != Some(true) {
            return Ok(Plan::new().about(subject));
        }
        let options = cx.service::<TurnHandle>()?.options();
        let config = Subagents::of(cx)?.config(cx)?;
        let refusal = |why: &str| Err(Error::denied(why).hint("leave out `worktree`"));
        if task.is_none() {
            return refusal("a worktree is made only for a task");
        }
        if cx.is_read_only() {
            return refusal("a read-only mode makes no worktree");
        }
        let Some(command) = &config.section::<WorktreeConfig>().setup else {
            return Ok(Plan::new().about(subject));
        };
        if options.sandbox == Some(true) {
            return refusal("`worktree.setup` would run outside the sandbox");
        }
        if options.approvals() == Approvals::Yolo {
            return Ok(Plan::new().about(subject));
        }
        Ok(Plan::new()
            .about(format!("{subject} (after `{command}` in a new worktree)"))
            .and(Effect::Unknown(format!("`{command}` runs")))
            .and(Effect::Unconfined))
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

impl Tool<Delegate> for Fleet {
    const NAME: &str = "delegate";
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Delegate { task, who }: Delegate, cx: &Context) -> Result<Plan<'_>> {
        check_task(&task)?;
        Ok(who.plan(Some(&task), cx)?.then(async |cx| {
            let limits = who.limits;
            let child = self.spawn(who, &cx).await?;
            let task = self.assign(&child, task, limits, &cx).await?;
            self.wait_for(&[task], &cx).await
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

impl Tool<Spawn> for Fleet {
    const NAME: &str = "spawn_subagent";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Spawn { description, who }: Spawn, cx: &Context) -> Result<Plan<'_>> {
        let description = description.filter(|text| !text.trim().is_empty());
        let plan = who.plan(description.as_deref(), cx)?;
        Ok(plan.then(async |cx| {
            let limits = who.limits;
            let child = self.spawn(who, &cx).await?;
            let address = child.agent.summary().address();
            let Some(description) = description else {
                return Ok(format!("Started {address}.").into());
            };
            let task = self.assign(&child, description, limits, &cx).await?;
            Ok(format!("Started {address} on task {}.", task.id()).into())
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
    max_tool_calls: Option<NonZeroU32>,
    timeout_ms: Option<NonZeroU64>,
}

impl Tool<Assign> for Fleet {
    const NAME: &str = "assign_task";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, input: Assign, _: &Context) -> Result<Plan<'_>> {
        check_task(&input.description)?;
        let plan = Plan::new().about(headline(&input.description, MAX_SUBJECT_CHARS));
        Ok(plan.then(async move |cx| {
            let member = self.member(&input.subagent_id).await?;
            let limits = Limits {
                max_tool_calls: input.max_tool_calls.or(member.limits.max_tool_calls),
                timeout_ms: input.timeout_ms.or(member.limits.timeout_ms),
                ..member.limits
            };
            let subagents = Subagents::of(&cx)?;
            let child = subagents.sessions.open(&member.session_id).await?;
            let task = self.assign(&child, input.description, limits, &cx).await?;
            Ok(format!("Assigned as task {}.", task.id()).into())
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

impl Tool<Await> for Fleet {
    const NAME: &str = "await_tasks";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Await { task_ids }: Await, _: &Context) -> Result<Plan<'_>> {
        let all = self.records().await?.tasks;
        let find = |id: &String| {
            let found = all.iter().find(|task| task.id() == id).cloned();
            found.ok_or_else(|| {
                Error::not_found(format!("you have no task `{id}`")).hint("`fleet` lists yours")
            })
        };
        let tasks = match task_ids.filter(|ids| !ids.is_empty()) {
            Some(ids) => ids.iter().map(find).collect::<Result<_>>()?,
            None => self.open_tasks().await?,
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

impl Tool<Terminate> for Fleet {
    const NAME: &str = "terminate_subagent";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, Terminate { subagent_id }: Terminate, _: &Context) -> Result<Plan<'_>> {
        let member = self.member(&subagent_id).await?;
        let session_id = member.session_id;
        Ok(Plan::new()
            .about(member.address)
            .then(async move |cx| self.terminate(Some(&session_id), &cx).await))
    }
}

/// Cancels the tasks of all your subagents.
#[derive(Deserialize, JsonSchema)]
struct TerminateAll {}

impl Tool<TerminateAll> for Fleet {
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

impl Tool<Overview> for Fleet {
    const NAME: &str = "fleet";
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, _: Overview, cx: &Context) -> Result<Plan<'_>> {
        let records = self.records().await?;
        let subagents = Subagents::of(cx)?;
        let mut lines = Vec::new();
        for member in &records.agents {
            let Ok(session) = subagents.sessions.registry().find(&member.session_id, None) else {
                continue;
            };
            let state = AgentState::of(&session);
            let cost = Spend::total(session.spend.values()).cost_text();
            lines.push(format!("{} ({state}), cost {cost}", session.address()));
            for task in &records.tasks {
                if task.run.session_id == session.id && !task.collected {
                    let description = headline(&task.description, 80);
                    lines.push(format!("  task {}: {description}", task.id()));
                }
            }
        }
        if lines.is_empty() {
            return Ok(Plan::new().say("You have no subagents."));
        }
        Ok(Plan::new().say(lines.join("\n")))
    }
}

fn check_task(task: &str) -> Result<()> {
    if task.trim().is_empty() {
        return Err(Error::invalid("the task is empty"));
    }
    Ok(())
}
