//! The tools with which an agent splits a goal into tasks, and looks at them.
//!
//! Such a task gets the options of the agent's turn, and so no more rights. It cannot hand out
//! tasks itself, and it is paid for from what the agent's own caps have left.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::shell::Script;
use wstack_api::{
    Access, Context, Effect, Host, Nothing, Output, Plan, Plugin, Registry, Tool, blocking,
};
use wstack_protocol::methods::{CreateTasks, ListTasks, NewTask, TurnOptions};
use wstack_protocol::text::{counted, headline};
use wstack_protocol::{Amount, Approvals, Error, EventKind, Origin, Result, TaskInfo};

use super::git::History;
use super::task::Task;
use super::{Services, Tasks, TasksConfig};
use crate::base::config::Config;
use crate::base::project::BRANCHES;
use crate::features::worktrees::WorktreeConfig;
use crate::sessions::{OpenSession, TurnHandle};

/// How much of a prompt or an answer is quoted.
const QUOTED_CHARS: usize = 300;

/// The built-in plugin that has the tools.
pub struct TaskTools {
    /// Held from counting agents' tasks to queueing more, in all sessions.
    counting: Arc<Counting>,
}

#[derive(Default)]
struct Counting(tokio::sync::Mutex<()>);

impl Plugin for TaskTools {
    const NAME: &str = "tasks";
    type Config = Nothing;

    fn start(_: Nothing, host: &Host) -> Result<Self> {
        Ok(Self {
            counting: host.daemon_shared(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<HandOut>().tool::<Check>();
    }
}

/// Splits a goal into tasks, each for a new agent in a git worktree of its own, and returns at
/// once. They start from the branch's last commit, outlive your turn, and wait for the user's
/// review.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct HandOut {
    tasks: Vec<Part>,
    /// Have each land on the branch by itself, which must not be a protected one.
    #[serde(default)]
    land: bool,
    /// The most that each may spend. It is taken out of your own cap, if you have one.
    max_cost_usd: Option<Amount>,
}

// One task. A doc comment here would become part of the tool's schema.
#[derive(Deserialize, JsonSchema)]
struct Part {
    /// A short word, such as `fix-login`.
    name: String,
    /// All that its agent needs to know. It sees none of this conversation.
    prompt: String,
    /// Tasks of yours whose work it starts from.
    #[serde(default)]
    after: Vec<String>,
}

/// The agent that calls, with the terms of its turn at this moment.
struct Principal {
    tasks: Arc<Tasks>,
    session: Arc<OpenSession>,
    address: String,
    options: Arc<TurnOptions>,
    config: Arc<Config>,
    /// Its own record, if it works in a worktree.
    own: Option<Arc<Task>>,
}

impl Tool<HandOut> for TaskTools {
    const NAME: &str = "hand_out_tasks";
    const ACCESS: Access = Access::BOOKKEEPING;
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, input: HandOut, cx: &Context) -> Result<Plan<'_>> {
        let principal = Principal::of(cx)?;
        let onto = principal.check(&input, cx).await?;
        let mut subject = counted(input.tasks.len(), "task");
        if let Some(branch) = onto.as_ref().filter(|_| input.land) {
            subject += &format!(" to land on {branch}");
        }
        for part in &input.tasks {
            let words = Vec::from_iter(part.prompt.split_whitespace()).join(" ");
            subject += &format!("\n{}: {}", part.name, headline(&words, QUOTED_CHARS));
        }

        let mut plan = Plan::new().confirm_if(!principal.runs_commands());
        let setup = &principal.config.section::<WorktreeConfig>().setup;
        // It may run what the agent has written, and these tasks have no sandbox to run it in.
        if let Some(command) = setup
            && !principal.runs_commands()
            && principal.options.sandbox != Some(true)
        {
            subject += &format!("\n(each after `{command}` in a new worktree)");
            plan = plan.and(Effect::Unknown(format!("`{command}` runs")));
        }
        Ok(plan.about(subject).then(async move |cx| {
            let _only_counter = self.counting.0.lock().await;
            // A person may have switched the turn while the call waited for approval.
            Principal::of(&cx)?.hand_out(input, &cx).await
        }))
    }
}

/// Shows how the tasks stand that you have handed out. Do not wait for them; the user is told.
#[derive(Deserialize, JsonSchema)]
struct Check {}

impl Tool<Check> for TaskTools {
    const NAME: &str = "check_tasks";
    const TAGS: &[&str] = &["team"];

    async fn prepare(&self, _: Check, cx: &Context) -> Result<Plan<'_>> {
        let principal = Principal::of(cx)?;
        let handed_out = principal.handed_out();
        if handed_out.is_empty() {
            return Ok(Plan::new().say("You have no tasks."));
        }
        let list = ListTasks {
            cwd: principal.session.project.main.clone(),
            names: handed_out.iter().map(|task| task.id.clone()).collect(),
            all: false,
        };
        let all = principal.tasks.board.list(list).await?;
        Ok(Plan::new().say(Vec::from_iter(all.iter().map(describe)).join("\n")))
    }
}

impl Principal {
    fn of(cx: &Context) -> Result<Self> {
        let tasks = cx.service::<Arc<Tasks>>()?;
        let turn = cx.service::<TurnHandle>()?;
        let session = turn.session()?;
        let services = &tasks.services;
        Ok(Self {
            address: cx.summary().address(),
            options: turn.options(),
            config: services.configs.load(&session.project)?.config,
            own: services.book.get(session.id()).map(|entry| entry.task()),
            session,
            tasks,
        })
    }

    fn services(&self) -> &Services {
        &self.tasks.services
    }

    /// Returns whether it may run commands unasked, and so could commit by itself.
    fn runs_commands(&self) -> bool {
        matches!(self.options.approvals(), Approvals::Auto | Approvals::Yolo)
    }

    /// Returns the tasks that it has handed out and that still have a record.
    fn handed_out(&self) -> Vec<Arc<Task>> {
        let all = self.services().book.all();
        let mut tasks = Vec::from_iter(all.iter().map(|entry| entry.task()));
        tasks.retain(|task| task.agent.as_ref() == Some(&self.address));
        tasks
    }

    async fn hand_out(&self, input: HandOut, cx: &Context) -> Result<Output> {
        let onto = self.check(&input, cx).await?;
        let budget = self.budget(&input)?;
        let mut tasks = Vec::new();
        for part in &input.tasks {
            tasks.push(NewTask {
                name: part.name.clone(),
                prompt: cx.scrub(&part.prompt).await,
                after: self.dependencies(part, &input)?,
                ..NewTask::default()
            });
        }
        let project = &self.session.project;
        let mut options = TurnOptions::clone(&self.options);
        options.max_cost_usd = budget;
        // The tasks must not depend on a worktree that goes when its own work lands.
        if project.is_own_worktree {
            options.cwd = Some(project.main.clone());
        }
        let request = CreateTasks {
            tasks,
            onto,
            land: input.land,
            squash: false,
            options,
        };
        let agent = Some(self.address.clone());
        let queued = self.tasks.intake.create(request, agent).await?;

        let names = Vec::from_iter(queued.into_iter().map(|task| task.name));
        let mut answer = format!("Queued {}.", names.join(", "));
        if let Some(Amount(each)) = budget {
            answer += &format!(" Each may spend ${each:.4}.");
        }
        let budget_usd = budget.map(|each| each.0 * names.len() as f64);
        let event = EventKind::TasksHandedOut { names, budget_usd };
        self.session.agent.note([event]).await?;
        Ok(format!("{answer} The user sees them in `wstack status`.").into())
    }

    /// Fails unless it may hand out these tasks. Returns the branch that they are for.
    async fn check(&self, input: &HandOut, cx: &Context) -> Result<Option<String>> {
        let summary = cx.summary();
        let is_helper =
            summary.parent.is_some() || self.own.as_ref().is_some_and(|own| own.agent.is_some());
        if is_helper {
            let message = "neither a subagent nor a task from an agent can hand out tasks";
            return Err(Error::denied(message).hint("do the work yourself"));
        }
        // Only a turn has a mode, and rights that a task could inherit.
        let Some(mode) = self
            .options
            .mode
            .as_ref()
            .filter(|_| summary.origin != Origin::Guest)
        else {
            return Err(Error::denied("only an agent's turn can use this tool")
                .hint("`wstack task` hands out a task"));
        };
        if cx.is_read_only() {
            let message = format!("{mode} mode is read-only, so no task can be handed out in it");
            return Err(Error::denied(message).hint("list the tasks in your answer"));
        }
        self.check_count(input.tasks.len())?;
        self.budget(input)?;
        for part in &input.tasks {
            cx.refuse_secrets(&part.name).await?;
            self.dependencies(part, input)?;
        }

        let onto = self.branch(cx).await?;
        if input.land {
            self.check_landing(onto.as_deref(), cx).await?;
        }
        Ok(onto)
    }

    /// Returns the branch that its own work is for. That of a worktree of ours would say nothing,
    /// because the agent can choose it.
    async fn branch(&self, cx: &Context) -> Result<Option<String>> {
        if let Some(own) = &self.own {
            return Ok(own.onto.clone());
        }
        let project = self.session.project.clone();
        let env = cx.env().clone();
        blocking(move || {
            let history = History::open(&project.main, &env, false)?;
            if project.is_own_worktree {
                return Ok(history.branch_in(&project.main));
            }
            Ok(history.branch_in(&project.root))
        })
        .await
    }

    fn check_count(&self, count: usize) -> Result<()> {
        let most = self.config.section::<TasksConfig>().max_from_agents;
        let mut open = self.services().book.all();
        open.retain(|entry| {
            let task = entry.task();
            task.agent.is_some() && task.main == self.session.project.main && task.landed.is_none()
        });
        let room = most.saturating_sub(open.len().max(self.session.agent.tasks_handed_out()));
        if count > room {
            let room = counted(room, "more task");
            let message = format!("`tasks.maxFromAgents` is {most}, which leaves room for {room}");
            return Err(Error::limit(message).hint("make fewer tasks, or do the work yourself"));
        }
        Ok(())
    }

    /// Fails unless it could put commits on this branch itself, and the branch is not protected.
    async fn check_landing(&self, branch: Option<&str>, cx: &Context) -> Result<()> {
        let refusal = |why: String| {
            let hint = "leave out `land`; the user then lands the tasks with `wstack land`";
            Error::denied(format!(
                "your tasks cannot land by themselves, because {why}"
            ))
            .hint(hint)
        };
        let Some(branch) = branch.map(String::from) else {
            return Err(refusal("the head is detached".into()));
        };
        let tasks = self.tasks.clone();
        let probe = Task {
            id: self.session.id().into(),
            main: self.session.project.main.clone(),
            onto: Some(branch.clone()),
            ..Task::default()
        };
        if blocking(move || is_bound_for_protected(&probe, &tasks.services)).await? {
            return Err(refusal(format!("{branch} is a protected branch")));
        }
        if self.session.project.is_own_worktree && !self.own.as_ref().is_some_and(|own| own.lands) {
            return Err(refusal("your own work does not".into()));
        }
        if !self.runs_commands() {
            return Err(refusal("you need approval to commit".into()));
        }
        for verb in ["commit", "merge"] {
            let words = ["git", verb].map(String::from);
            cx.refuse_if_denied(Script::of_arguments(&words, cx.workspace()))
                .map_err(|error| refusal(error.message))?;
        }
        Ok(())
    }

    /// Returns what each task may spend in all. The agent keeps as large a share of its cap.
    fn budget(&self, input: &HandOut) -> Result<Option<Amount>> {
        let turn = self.session.running_turn();
        let caps = turn.map(|turn| turn.setup.call.limits.caps);
        let left = self.session.agent.budget_left(caps.unwrap_or_default());
        let share = left.map(|left| left / (input.tasks.len() + 1) as f64);
        if share.is_some_and(|share| share <= 0.0) {
            return Err(Error::limit("your spending cap has nothing left for tasks"));
        }
        let asked = input.max_cost_usd.map(|amount| amount.0);
        Ok(share.into_iter().chain(asked).reduce(f64::min).map(Amount))
    }

    /// Returns what a task comes after, with the ids of the tasks that were handed out earlier.
    fn dependencies(&self, part: &Part, input: &HandOut) -> Result<Vec<String>> {
        let earlier = self.handed_out();
        let mut references = Vec::new();
        for name in &part.after {
            if input.tasks.iter().any(|other| other.name == *name) {
                references.push(name.clone());
            } else if let Some(task) = earlier.iter().rfind(|task| task.name == *name) {
                references.push(task.id.clone());
            } else {
                return Err(Error::not_found(format!("you have no task `{name}`"))
                    .hint("`after` takes the names of tasks that you hand out"));
            }
        }
        Ok(references)
    }
}

/// Returns whether only a person may move a task's branch. May block.
pub(super) fn is_bound_for_protected(task: &Task, services: &Services) -> Result<bool> {
    let Some(branch) = &task.onto else {
        return Ok(true);
    };
    let loaded = services.config_of(task)?;
    let mut catalog = loaded.catalog.iter();
    let guard = catalog.find(|plugin| plugin.name() == "branch-guard");
    let options = guard.map(|guard| loaded.plugins.options(guard));
    let options = options.unwrap_or_default();
    // A branch may be another's alias, as a symbolic ref or where file names ignore case.
    let asking = ["symbolic-ref", "--quiet", &format!("refs/heads/{branch}")];
    let is_alias = services.history_of(task)?.text(&asking).is_ok();
    let is_protected = |name: &str| {
        name.starts_with(BRANCHES) || wstack_plugins::is_protected_branch(name, &options)
    };
    Ok(is_alias || is_protected(branch) || is_protected(&branch.to_lowercase()))
}

/// Returns what the model is told of one task. Its agent's words are quoted.
fn describe(task: &TaskInfo) -> String {
    let files = counted(task.files as usize, "file");
    let check = if task.verified {
        "verified"
    } else {
        "not verified"
    };
    let mut text = format!(
        "{}: {}; +{} -{} in {files}, {check}; cost {}",
        task.name,
        task.state.as_str(),
        task.added,
        task.removed,
        task.spend.cost_text()
    );
    let detail = task.detail.as_ref().map_or("", |detail| &detail.message);
    for words in [detail, &task.answer] {
        let words = Vec::from_iter(words.split_whitespace()).join(" ");
        if !words.is_empty() {
            text += &format!("\n> {}", headline(&words, QUOTED_CHARS));
        }
    }
    text
}
