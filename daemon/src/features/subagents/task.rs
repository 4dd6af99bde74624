//! One turn of a subagent, from its parent's side.

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::hooks::{SubtaskComplete, SubtaskCreate};
use wstack_api::{Context, Moment, blocking};
use wstack_protocol::methods::{StartTurn, TurnOptions};
use wstack_protocol::text::{headline, keep_ends};
use wstack_protocol::{Amount, Error, EventKind, Outcome, Result, TurnReport};

use crate::daemon::Daemon;
use crate::sessions::{Handle, Live};

const USUAL_TIMEOUT_MS: u64 = 30 * 60 * 1000;
const MAX_ANSWER_BYTES: usize = 24_000;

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

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// Also the id of its turn.
    pub id: String,
    pub session_id: String,
    pub agent: String,
    pub description: String,
    after_seq: u64,
    /// Whether the parent has had its result.
    pub collected: bool,
}

impl Task {
    /// The turn gets its parent's approvals, sandbox and mode, and nothing that could add to them.
    pub async fn start(
        child: &Arc<Live>,
        description: String,
        limits: Limits,
        cx: &Context,
    ) -> Result<Self> {
        let handle = cx.service::<Handle>()?;
        let (daemon, parent) = handle.get()?;
        let config = daemon.configs.load(&parent.project)?.config;
        let description = cx
            .run_hooks(Moment::SubtaskCreate(SubtaskCreate { task: description }))
            .await?;
        let caps = [
            limits.max_cost_usd,
            config.section::<super::SubagentConfig>().max_cost_usd,
        ]
        .into_iter()
        .flatten();
        let options = TurnOptions {
            cwd: None,
            model: None,
            for_parent: true,
            timeout_ms: Some(limits.timeout_ms.map_or(USUAL_TIMEOUT_MS, u64::from)),
            max_steps: limits
                .max_iterations
                .map(|steps| steps.min(config.tools.max_iterations).get()),
            max_tool_calls: limits.max_tool_calls.map(u32::from),
            max_tokens: limits.max_tokens.map(u64::from),
            max_cost_usd: caps.min_by(|a, b| a.0.total_cmp(&b.0)),
            ..TurnOptions::clone(&handle.options)
        };
        let prompt = format!(
            "{description}\n\n[A task from the agent {}, which gets only your last answer.]",
            cx.summary().address()
        );
        // A task is never a slash command, which could change the mode.
        let prompt = if prompt.starts_with('/') {
            format!(" {prompt}")
        } else {
            prompt
        };
        let turn = child
            .start_turn(
                &daemon,
                StartTurn {
                    prompt,
                    options,
                    ..StartTurn::default()
                },
            )
            .await?;
        Ok(Self {
            id: turn.turn_id,
            session_id: child.agent.id().into(),
            agent: child.agent.summary().address(),
            description: keep_ends(cx.scrub(description).await, 2000),
            after_seq: turn.after_seq,
            collected: false,
        })
    }

    pub async fn cancel(&self, daemon: &Daemon) -> Result<()> {
        daemon
            .session(&self.session_id)
            .await?
            .cancel(daemon, Some(&self.id))
            .await
            .map(drop)
    }

    /// Waits for its end, and says how it went. `None` if the daemon is restarting.
    pub async fn result(&self, cx: &Context) -> Result<Option<(String, bool)>> {
        let (daemon, _) = cx.service::<Handle>()?.get()?;
        let child = daemon.session(&self.session_id).await?;
        let report = tokio::select! {
            biased;
            report = child.end_of(&self.id, self.after_seq) => report?,
            () = daemon.sessions.winding_down.cancelled() => return Ok(None),
            () = child.removed.cancelled() => return Err(Error::not_found(format!("{} has been removed", self.agent))),
        };
        let (directory, id) = (child.directory.clone(), self.id.clone());
        let files =
            blocking(move || Ok(crate::features::undo::files_changed(&directory, &id))).await?;
        let (todos, whereabouts) = self.remains(&child).await?;
        let (text, failed) = (
            self.describe(&report, &files, &todos, whereabouts),
            report.outcome != Outcome::Completed,
        );
        if !self.collected {
            let Self {
                id,
                session_id,
                agent,
                description,
                ..
            } = self.clone();
            let event = SubtaskComplete {
                task_id: id,
                session_id,
                agent,
                task: description,
                report,
                files_changed: files,
                open_todos: todos,
            };
            cx.notify(event).await;
        }
        Ok(Some((text, failed)))
    }

    /// The todos that were left open, and where a worktree's changes are.
    async fn remains(&self, child: &Live) -> Result<(Vec<String>, Option<String>)> {
        let (mut seq, last, mut todos, mut whereabouts) = (
            self.after_seq,
            child.agent.summary().last_seq,
            Vec::new(),
            None,
        );
        while seq < last {
            for event in child.events_after(seq, last).await? {
                seq += 1;
                match event.kind {
                    EventKind::ToolStarted { name, input, .. }
                        if name == "todo" && input["todos"].is_array() =>
                    {
                        let open = input["todos"]
                            .as_array()
                            .into_iter()
                            .flatten()
                            .filter(|it| it["status"] != "completed");
                        todos = open
                            .filter_map(|it| Some(it["content"].as_str()?.to_owned()))
                            .collect();
                    }
                    EventKind::Notice { message, .. }
                        if message.starts_with(crate::features::worktrees::SIGNPOST) =>
                    {
                        whereabouts = Some(message)
                    }
                    EventKind::TurnCompleted(report) if report.turn_id == self.id => {
                        return Ok((todos, whereabouts));
                    }
                    _ => {}
                }
            }
        }
        Ok((todos, whereabouts))
    }

    fn describe(
        &self,
        report: &TurnReport,
        files: &[String],
        todos: &[String],
        whereabouts: Option<String>,
    ) -> String {
        let ending = report.error.as_ref().map_or("completed".into(), |error| {
            format!("did not complete ({})", error.message)
        });
        let mut lines = vec![format!(
            "Task {} of {} {ending}; cost {}.",
            self.id,
            self.agent,
            report.spend.cost_text()
        )];
        for (label, items) in [("Files changed", files), ("Left open", todos)] {
            lines.extend(
                (!items.is_empty())
                    .then(|| format!("{label}: {}", headline(&items.join(", "), 2000))),
            );
        }
        lines.extend(whereabouts);
        lines.extend(
            keep_ends(report.answer.clone(), MAX_ANSWER_BYTES)
                .lines()
                .map(|line| format!("> {line}")),
        );
        lines.join("\n")
    }
}
