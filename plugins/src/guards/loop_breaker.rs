use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterRun, AfterTool, BeforeIteration, BeforeTool, UserPrompt};
use wstack_api::{
    Block, Context, Effects, Hook, Host, Message, Plugin, Registry, Result, Verdict, lock,
};

use super::{Mode, Objections};

/// A model that is blocked in this many steps in a row is not going to stop by itself.
const MAX_BLOCKED_STEPS: u32 = 5;
const ADVICE: &str = "Try something else, or say what is in the way. To wait for something, put `sleep` in the command";

pub struct LoopBreaker {
    config: Config,
    objections: Objections,
    /// `None` between turns: a person who repeats `wstack tool call` is not looping.
    turn: Mutex<Option<History>>,
}

/// Stops a model that repeats calls which tell it nothing new. A limit of 0 turns its check off.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `block` a call that loops, or only `warn` the model.
    mode: Mode,
    /// Which identical call in a row to object to, when the earlier ones gave the same result.
    #[default(3)]
    repeat_threshold: usize,
    /// How many identical rounds of several calls, such as A-B-A-B, are let through.
    #[default(2)]
    oscillation_threshold: usize,
    /// How many calls back the rounds of `oscillationThreshold` are looked for.
    #[default(8)]
    oscillation_window: usize,
    /// Tools that are never counted.
    ignore_tools: Vec<String>,
    /// The most tool calls in one turn; 0 is no limit.
    max_steps: usize,
    /// Warn after this many writes in a row that changed nothing.
    #[default(6)]
    no_diff_warn_after: usize,
    /// Object to another write after this many in a row that changed nothing.
    #[default(10)]
    no_diff_block_after: usize,
    /// Warn after this many calls in a row with the same error.
    #[default(2)]
    repeated_error_warn_after: usize,
    /// After this many calls in a row with the same error, object to a retry of one of them. Other
    /// calls pass.
    #[default(3)]
    repeated_error_block_after: usize,
}

#[derive(Default)]
struct History {
    recent: VecDeque<Done>,
    calls: usize,
    idle_writes: usize,
    /// The latest calls, as long as they all failed with one error.
    failures: Vec<Done>,
    step: u32,
    blocked_steps: Vec<u32>,
    /// The last step in which a call ran.
    ran_in: u32,
    /// The steps since then, each as one, if all their calls were refused.
    refusals: Vec<Done>,
}

#[derive(Clone, Copy, PartialEq)]
struct Done {
    call: u64,
    result: u64,
}

impl Plugin for LoopBreaker {
    const NAME: &str = "loop-breaker";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            objections: Objections::new(host),
            turn: Mutex::default(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<UserPrompt>()
            .hook::<BeforeIteration>()
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .hook::<AfterRun>();
        plugin.status_tool("loop_breaker_status");
    }
}

/// After a person has spoken, the same call may have a new point.
impl Hook<UserPrompt> for LoopBreaker {
    async fn on(&self, _: &UserPrompt, _: &Context) -> Result<Verdict<String>> {
        lock(&self.turn).iter_mut().for_each(History::forget);
        Ok(Verdict::Continue)
    }
}

impl Hook<BeforeIteration> for LoopBreaker {
    async fn on(&self, iteration: &BeforeIteration, cx: &Context) -> Result<Verdict> {
        let mut turn = lock(&self.turn);
        let history = turn.get_or_insert_default();
        let last = std::mem::replace(&mut history.step, iteration.step);
        // A call with wrong input, or without its approval, never reaches `AfterTool`.
        let is_unseen = history.ran_in < last
            && last < iteration.step
            && !history.blocked_steps.contains(&last);
        let Some(refused) = is_unseen
            .then(|| self.refused_step(&cx.messages()))
            .flatten()
        else {
            return Ok(Verdict::Continue);
        };
        history.refusals.push(refused);
        let times = history.refusals.iter().filter(|it| **it == refused).count();
        let finding = format!("the same call was refused {times} times, and none has run since");
        let ends = reached(
            times.saturating_sub(MAX_BLOCKED_STEPS as usize),
            self.config.repeated_error_block_after,
        );
        Ok(if ends && self.config.mode == Mode::Block {
            Verdict::EndTurn(finding)
        } else if reached(times, self.config.repeated_error_warn_after) {
            Verdict::Note(format!(
                "Warning: {finding}. Try something else, or say what is in the way."
            ))
        } else {
            Verdict::Continue
        })
    }
}

impl Hook<AfterRun> for LoopBreaker {
    async fn on(&self, _: &AfterRun, _: &Context) -> Result<()> {
        *lock(&self.turn) = None;
        Ok(())
    }
}

impl Hook<BeforeTool> for LoopBreaker {
    async fn on(&self, call: &BeforeTool, _: &Context) -> Result<Verdict<Value>> {
        let mut turn = lock(&self.turn);
        let Some(history) = turn
            .as_mut()
            .filter(|_| !self.config.ignore_tools.contains(&call.tool))
        else {
            return Ok(Verdict::Continue);
        };
        if reached(history.calls, self.config.max_steps) {
            let reason = format!(
                "the turn has made {} calls, which is `extensions.loop-breaker.maxSteps`",
                history.calls
            );
            return Ok(if self.config.mode == Mode::Block {
                Verdict::EndTurn(reason)
            } else {
                self.objections.raise(Mode::Warn, reason)
            });
        }
        let Some(finding) = self.finding(history, call) else {
            return Ok(Verdict::Continue);
        };
        if self.config.mode == Mode::Block && history.blocked_steps.last() != Some(&history.step) {
            history.blocked_steps.push(history.step);
        }
        if history.blocked_steps.len() as u32 >= MAX_BLOCKED_STEPS {
            return Ok(Verdict::EndTurn(format!(
                "{finding}, and the model kept trying"
            )));
        }
        Ok(self
            .objections
            .raise(self.config.mode, format!("{finding}. {ADVICE}")))
    }
}

impl Hook<AfterTool> for LoopBreaker {
    async fn on(&self, call: &AfterTool, _: &Context) -> Result<Verdict<String>> {
        let mut turn = lock(&self.turn);
        let Some(history) = turn
            .as_mut()
            .filter(|_| !self.config.ignore_tools.contains(&call.tool))
        else {
            return Ok(Verdict::Continue);
        };
        history.calls += 1;
        history.ran_in = history.step;
        history.blocked_steps.clear();
        history.refusals.clear();
        if waits(&call.effects) {
            history.forget();
            return Ok(Verdict::Continue);
        }
        let done = Done {
            call: hash((&call.tool, &call.input)),
            result: hash(&call.output),
        };
        history.recent.push_front(done);
        history.recent.truncate(
            self.config
                .oscillation_window
                .max(self.config.repeat_threshold),
        );
        // A search that finds nothing fails with only its exit status, which says nothing about
        // being stuck.
        let failed = call.is_error && !call.output.starts_with("[exit status");
        history
            .failures
            .retain(|earlier| failed && earlier.result == done.result);
        history.failures.extend(failed.then_some(done));
        let is_idle = is_idle_write(&call.effects);
        if is_idle || call.effects.may_change_files() {
            history.idle_writes = if is_idle { history.idle_writes + 1 } else { 0 };
        }
        Ok(
            if failed
                && reached(
                    history.failures.len(),
                    self.config.repeated_error_warn_after,
                )
            {
                Verdict::Note(format!(
                    "The last {} calls failed in the same way. Find the cause before trying again.",
                    history.failures.len()
                ))
            } else if is_idle && reached(history.idle_writes, self.config.no_diff_warn_after) {
                Verdict::Note(format!(
                    "The last {} writes changed nothing.",
                    history.idle_writes
                ))
            } else {
                Verdict::Continue
            },
        )
    }
}

impl LoopBreaker {
    /// The last reply's calls and their errors, if it had calls and all failed.
    fn refused_step(&self, messages: &[Arc<Message>]) -> Option<Done> {
        let mut errors = Vec::new();
        for message in messages.iter().rev() {
            match &**message {
                Message::ToolResult {
                    content, is_error, ..
                } => errors.push(is_error.then_some(content)?),
                Message::Assistant { content, .. } => {
                    let calls = content.iter().filter_map(Block::as_call);
                    let counted =
                        calls.filter(|call| !self.config.ignore_tools.contains(&call.name));
                    let calls: Vec<_> = counted.map(|call| (&call.name, &call.input)).collect();
                    return (!calls.is_empty()).then(|| Done {
                        call: hash(calls),
                        result: hash(errors),
                    });
                }
                _ => {}
            }
        }
        None
    }

    fn finding(&self, history: &History, call: &BeforeTool) -> Option<String> {
        let (config, next) = (&self.config, hash((&call.tool, &call.input)));
        // The last `rounds` runs of `length` calls were the same, and `next` would begin another.
        let repeats = |length: usize, rounds: usize| {
            let seen = || history.recent.iter().take(length * rounds);
            rounds > 0
                && seen().len() == length * rounds
                && history.recent[length - 1].call == next
                && seen()
                    .zip(seen().skip(length))
                    .all(|(later, earlier)| later == earlier)
        };
        let longest_round = config.oscillation_window.min(history.recent.len())
            / config.oscillation_threshold.max(1);
        let is_mixed = |length: usize| {
            history
                .recent
                .iter()
                .take(length)
                .any(|done| done.call != next)
        };
        if repeats(
            1,
            config
                .repeat_threshold
                .saturating_sub(1)
                .max(config.repeat_threshold.min(1)),
        ) {
            Some("this call was just made, with the same result each time".into())
        } else if let Some(length) = (2..=longest_round)
            .find(|length| is_mixed(*length) && repeats(*length, config.oscillation_threshold))
        {
            Some(format!(
                "the last calls go round in a circle of {length}, with the same results"
            ))
        } else if reached(history.failures.len(), config.repeated_error_block_after)
            && history.failures.iter().any(|it| it.call == next)
        {
            Some(format!(
                "this call is among the last {} that all failed in the same way",
                history.failures.len()
            ))
        } else if reached(history.idle_writes, config.no_diff_block_after)
            && is_idle_write(&call.effects)
        {
            Some(format!(
                "this write, like the last {}, changes nothing",
                history.idle_writes
            ))
        } else {
            None
        }
    }
}

impl History {
    fn forget(&mut self) {
        *self = Self {
            calls: self.calls,
            step: self.step,
            ran_in: self.step,
            ..Self::default()
        };
    }
}

fn reached(count: usize, limit: usize) -> bool {
    limit > 0 && count >= limit
}

fn waits(effects: &Effects) -> bool {
    effects
        .commands()
        .any(|command| matches!(command.program(), Some("sleep" | "wait")))
}

fn is_idle_write(effects: &Effects) -> bool {
    effects.writes().next().is_some() && effects.writes().all(|write| write.before == write.after)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
