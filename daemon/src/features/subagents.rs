//! Sessions that work for another. Their tasks end before that session's turn does.
//!
//! [`Subagents`] makes the sessions and runs their tasks. Each parent keeps the list of its own in
//! its [`Fleet`] plugin, which also has the tools.

mod fleet;
mod task;
mod tools;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::SubtaskCreate;
use wstack_api::{BoxFuture, Context, Moment, blocking};
use wstack_core::{Caps, Sponsor};
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Amount, Error, EventKind, Origin, Result, TurnReport};
use wstack_tools::TodoList;

pub use self::fleet::Fleet;
use self::task::{Limits, Task, TaskResult};
use self::tools::Who;
use super::undo;
use super::worktrees::{self, Worktrees};
use crate::base::config::{Config, ConfigLoader, ConfigSection};
use crate::sessions::{
    Additions, CheckoutMaker, Feature, Initiator, NewSession, OnStop, OpenSession, RunEnd, Runs,
    Sessions, Switch, TurnHandle, Work,
};

const MAX_DESCRIPTION_BYTES: usize = 2000;

/// The `subagents` key of a config file.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubagentConfig {
    /// How many generations there may be; 0 allows none.
    #[default(2)]
    max_depth: usize,
    /// Tasks that one session may have open.
    #[default(8)]
    max_tasks: usize,
    /// For one task, whatever its parent asks for.
    max_cost_usd: Option<Amount>,
}

impl ConfigSection for SubagentConfig {
    const KEY: &'static str = "subagents";
}

/// Makes subagents and runs their tasks. Wherever a method takes a context, it is the parent's.
pub struct Subagents {
    /// Makes and loads the subagents' sessions.
    pub sessions: Arc<Sessions>,
    /// Runs their tasks.
    pub runs: Runs,
    /// Loads the parent's config.
    pub configs: Arc<ConfigLoader>,
    /// Makes a worktree for one that is to have its own.
    pub worktrees: Arc<Worktrees>,
}

impl Subagents {
    fn of(cx: &Context) -> Result<Arc<Self>> {
        cx.service()
    }

    fn config(&self, cx: &Context) -> Result<Arc<Config>> {
        let parent = cx.service::<TurnHandle>()?.session()?;
        Ok(self.configs.load(&parent.project)?.config)
    }

    /// Fails if the parent is too deep to have subagents, or has too many tasks open.
    fn check_room(&self, open_tasks: usize, cx: &Context) -> Result<()> {
        let config = self.config(cx)?;
        let config = config.section::<SubagentConfig>();
        let generation = self.sessions.registry().lineage(&cx.summary()).count();
        if generation > config.max_depth {
            let message = "you may not start subagents, because of `subagents.maxDepth`";
            return Err(Error::limit(message).hint("do the work yourself"));
        }
        let most = config.max_tasks;
        if open_tasks >= most {
            let message = format!("{most} tasks are open, which is `subagents.maxTasks`");
            return Err(Error::limit(message).hint("`await_tasks` first"));
        }
        Ok(())
    }

    async fn create(&self, who: Who, cx: &Context) -> Result<Arc<OpenSession>> {
        let options = cx.service::<TurnHandle>()?.options();
        let stored_texts = [&who.name, &who.role, &who.system_prompt_override];
        for text in stored_texts.into_iter().flatten() {
            cx.refuse_secrets(text).await?;
        }
        let worktrees: Arc<dyn CheckoutMaker> = self.worktrees.clone();
        let new = NewSession {
            cwd: cx.workspace().cwd.clone(),
            env: options.env.clone().unwrap_or_default(),
            model: who.model_beside(options.model.as_deref()),
            name: who.name.or(who.role),
            origin: Origin::Subagent,
            parent: Some(cx.session_id().into()),
            checkout: (who.worktree == Some(true)).then_some(worktrees),
            role: who.system_prompt_override,
            ..NewSession::default()
        };
        self.sessions.create(new).await
    }

    /// Gives a subagent a turn, which gets its parent's approvals, sandbox and mode, and nothing
    /// that could add to them.
    async fn start_task(
        &self,
        child: &Arc<OpenSession>,
        description: String,
        limits: Limits,
        cx: &Context,
    ) -> Result<Task> {
        let parent = cx.service::<TurnHandle>()?;
        let creation = SubtaskCreate { task: description };
        let description = cx.run_hooks(Moment::SubtaskCreate(creation)).await?;

        let address = cx.summary().address();
        let mut prompt = format!(
            "{description}\n\n[A task from the agent {address}, which gets only your last answer.]"
        );
        // A task is never a slash command, which could change the mode.
        if prompt.starts_with('/') {
            prompt.insert(0, ' ');
        }
        let inherited = parent.options();
        let options = limits.apply_to(&inherited, &*self.config(cx)?);
        let starting = self.runs.start(child, prompt, options, Initiator::Caller);
        let run = starting.await?;
        // A switch of the parent's turn may have passed the subagent before it had this task.
        let switch = Switch::to_parents(&parent.options());
        if switch != Switch::to_parents(&inherited)
            && let Err(error) = child.switch(&switch).await
        {
            self.runs.cancel(&run).await?;
            return Err(error);
        }
        Ok(Task {
            run,
            agent: child.agent.summary().address(),
            description: keep_ends(cx.scrub(description).await, MAX_DESCRIPTION_BYTES),
            collected: false,
        })
    }

    /// Waits for a task's end. Returns `None` if the daemon is restarting.
    async fn result(&self, task: &Task, cx: &Context) -> Result<Option<TaskResult>> {
        match self.runs.wait(&task.run, OnStop::GiveUp).await? {
            RunEnd::Finished(report) => Ok(Some(self.survey(task, *report, cx).await?)),
            RunEnd::Restarting => Ok(None),
            RunEnd::SessionRemoved => {
                let message = format!("{} has been removed", task.agent);
                Err(Error::not_found(message))
            }
        }
    }

    /// Finds out what a finished task has left behind.
    async fn survey(&self, task: &Task, report: TurnReport, cx: &Context) -> Result<TaskResult> {
        let child = self.sessions.open(&task.run.session_id).await?;
        let mut open_todos = Vec::new();
        let note_todos = |event: &EventKind| {
            if let Some(list) = TodoList::set_by(event) {
                open_todos = list.unfinished();
            }
        };
        self.runs.replay(&task.run, note_todos).await?;

        let env = cx.env().clone();
        blocking(move || {
            let branch = child.agent.summary().branch;
            // A worktree that cannot be inspected has gone, and so has nothing to merge.
            let directions = |branch: String| {
                worktrees::directions(&child.project.root, &branch, &report, &env).ok()
            };
            Ok(TaskResult {
                files_changed: undo::files_changed(&child.directory, &report.turn_id),
                worktree_directions: branch.filter(|_| report.started).and_then(directions),
                open_todos,
                report,
            })
        })
        .await
    }

    /// Returns the caps of a session's latest turn.
    async fn caps_of(&self, session: &OpenSession) -> Result<Caps> {
        if let Some(turn) = session.running_turn() {
            return Ok(turn.setup.call.limits.caps);
        }
        // After a restart a subagent may be resumed before its parent.
        let mut caps = self.configs.load(&session.project)?.config.limits().caps;
        let last_turn = session.settings().await.last_turn;
        caps.per_turn = last_turn.max_cost_usd.or(caps.per_turn);
        Ok(caps)
    }
}

impl Feature for Subagents {
    fn sponsors<'a>(&'a self, session: &'a OpenSession) -> BoxFuture<'a, Result<Vec<Sponsor>>> {
        Box::pin(async move {
            let mut sponsors = Vec::new();
            let mut next = session.agent.summary().parent;
            while let Some(id) = next {
                let parent = self.sessions.open(&id).await?;
                sponsors.push(Sponsor {
                    session: parent.agent.clone(),
                    caps: self.caps_of(&parent).await?,
                });
                next = parent.agent.summary().parent;
            }
            Ok(sponsors)
        })
    }

    fn equip(self: Arc<Self>, _: &Work<'_>, additions: &mut Additions) {
        additions.services.add(self);
    }

    /// The call that waited for a task was interrupted, but the task was not.
    fn resuming(&self, session: &OpenSession) -> Option<&'static str> {
        let has_subagents = self.sessions.registry().has_subagents(session.id());
        has_subagents.then_some(
            "[Your subagents go on with their tasks. `await_tasks` returns the results, so do not \
             give a task again.]",
        )
    }
}
