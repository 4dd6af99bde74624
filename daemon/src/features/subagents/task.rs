//! One turn of a subagent, from its parent's side.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::hooks::SubtaskComplete;
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::text::{headline, keep_ends};
use wstack_protocol::{Amount, TurnReport};

use super::SubagentConfig;
use crate::base::config::Config;
use crate::sessions::Run;

const USUAL_TIMEOUT_MS: u64 = 30 * 60 * 1000;
const MAX_ANSWER_BYTES: usize = 24_000;
const MAX_LIST_CHARS: usize = 2000;

// The limits of one task. A doc comment here would become part of the tools' schemas.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// 30 minutes by default.
    pub timeout_ms: Option<NonZeroU64>,
    pub max_iterations: Option<NonZeroU32>,
    pub max_tool_calls: Option<NonZeroU32>,
    pub max_tokens: Option<NonZeroU64>,
    pub max_cost_usd: Option<Amount>,
}

/// A task, as its parent stores it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    /// The subagent's turn, whose id is also the task's.
    #[serde(flatten)]
    pub run: Run,
    /// The subagent's address.
    pub agent: String,
    /// What it was asked to do, shortened and without secrets.
    pub description: String,
    /// Whether the parent has had its result.
    pub collected: bool,
}

/// How a task went, and what it left behind.
pub struct TaskResult {
    /// How its turn ended.
    pub report: TurnReport,
    /// The files that it is known to have changed.
    pub files_changed: Vec<String>,
    /// The unfinished items of the last task list that it made.
    pub open_todos: Vec<String>,
    /// What the subagent's worktree holds and how to merge it, if it has one.
    pub worktree_directions: Option<String>,
}

impl Limits {
    /// Returns the options of a task with these limits, given those of its parent's turn.
    pub fn apply_to(self, parent: &TurnOptions, config: &Config) -> TurnOptions {
        let most_steps = config.tools.max_iterations;
        let configured_cap = config.section::<SubagentConfig>().max_cost_usd;
        let caps = self.max_cost_usd.into_iter().chain(configured_cap);
        TurnOptions {
            cwd: None,
            model: None,
            for_parent: true,
            timeout_ms: Some(self.timeout_ms.map_or(USUAL_TIMEOUT_MS, u64::from)),
            max_steps: self.max_iterations.map(|steps| steps.min(most_steps).get()),
            max_tool_calls: self.max_tool_calls.map(u32::from),
            max_tokens: self.max_tokens.map(u64::from),
            max_cost_usd: caps.min_by(|a, b| a.0.total_cmp(&b.0)),
            ..parent.clone()
        }
    }
}

impl Task {
    /// Returns the id by which the model names the task.
    pub fn id(&self) -> &str {
        &self.run.turn_id
    }

    /// Returns what the parent's model is told of the task's end.
    pub fn describe(&self, result: &TaskResult) -> String {
        let report = &result.report;
        let ending = match &report.error {
            Some(error) => format!("did not complete ({})", error.message),
            None => "completed".into(),
        };
        let cost = report.spend.cost_text();
        let mut lines = vec![format!(
            "Task {} of {} {ending}; cost {cost}.",
            self.id(),
            self.agent
        )];
        let lists = [
            ("Files changed", &result.files_changed),
            ("Left open", &result.open_todos),
        ];
        for (label, items) in lists {
            if !items.is_empty() {
                let list = headline(&items.join(", "), MAX_LIST_CHARS);
                lines.push(format!("{label}: {list}"));
            }
        }
        lines.extend(result.worktree_directions.clone());
        let answer = keep_ends(report.answer.clone(), MAX_ANSWER_BYTES);
        lines.extend(answer.lines().map(|line| format!("> {line}")));
        lines.join("\n")
    }

    /// Returns what the parent's hooks are told of the task's end.
    pub fn completion(&self, result: TaskResult) -> SubtaskComplete {
        SubtaskComplete {
            task_id: self.run.turn_id.clone(),
            session_id: self.run.session_id.clone(),
            agent: self.agent.clone(),
            task: self.description.clone(),
            report: result.report,
            files_changed: result.files_changed,
            open_todos: result.open_todos,
        }
    }
}
