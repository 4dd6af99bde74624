//! What a script's or a shell hook's answer means, and how several at one point add up.

use std::any::Any;
use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::{Map, Value};
use wstack_api::hooks::{Approval, BeforeTool, Recovery, StopVerdict};
use wstack_api::protocol::text::keep_ends;
use wstack_api::{Error, Result, Verdict, lock, schema};

use super::payloads::Shown;

const MAX_REASON_BYTES: usize = 2000;
const MAX_CONTEXT_BYTES: usize = 64 << 10;

/// What one hook asks for, or several together.
#[derive(Default)]
pub struct Outcome {
    /// The fields of the payload that came back different.
    pub changed: Map<String, Value>,
    /// Why the call or the prompt must not go ahead.
    pub block: Option<String>,
    /// Why the turn must end.
    pub end_turn: Option<String>,
    /// Why a model that is about to finish must go on.
    pub keep_working: Option<String>,
    /// Text for the model.
    pub context: Option<String>,
    /// Whether the hook approves a call, or wants a person asked.
    pub approval: Option<Approval>,
}

/// Whether a hook that fails at a point that guards blocks.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FailurePolicy {
    Open,
    Closed,
}

/// WrongStack's `HookOutcome`, in its first form and its later one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenOutcome {
    #[serde(alias = "action")]
    decision: Option<Decision>,
    reason: Option<String>,
    modified_input: Option<Map<String, Value>>,
    additional_context: Option<String>,
    end_turn: Option<String>,
    keep_working: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[serde(alias = "deny")]
    Block,
    /// No objection, which is not an approval.
    #[serde(alias = "approve", alias = "mutate")]
    Allow,
}

impl Outcome {
    /// Returns an outcome that only blocks.
    pub fn blocking(reason: impl Into<String>) -> Self {
        Self {
            block: Some(reason.into()),
            ..Self::default()
        }
    }

    /// Reads an answer to `payload`. A text is context, and any other value that is not an object
    /// says nothing.
    pub fn read(mut answer: Value, payload: &Value) -> Result<Self> {
        restore_numbers(&mut answer, payload);
        if let Some(input) = answer.get_mut("modifiedInput") {
            restore_numbers(input, &payload["input"]);
        }
        if !answer.is_object() {
            return Ok(Self {
                context: answer.as_str().map(String::from),
                ..Self::default()
            });
        }
        let written: WrittenOutcome = schema::deserialize(&answer)
            .map_err(|problem| Error::failed(format!("its answer is wrong: {problem}")))?;
        let Value::Object(mut changed) = answer else {
            return Ok(Self::default());
        };
        changed.retain(|key, value| payload[key] != *value);
        let input = written
            .modified_input
            .map(Value::Object)
            .or_else(|| changed.remove("toolInput"));
        changed.extend(input.map(|input| ("input".into(), input)));
        Ok(Self {
            changed,
            block: (written.decision == Some(Decision::Block))
                .then(|| written.reason.unwrap_or_default()),
            end_turn: written.end_turn,
            keep_working: written.keep_working,
            context: written.additional_context,
            approval: None,
        })
    }
}

/// Puts back the exact numbers of `given`, since JavaScript and jq round a large integer that they
/// only pass on.
pub fn restore_numbers(returned: &mut Value, given: &Value) {
    match (returned, given) {
        (Value::Object(fields), _) => {
            for (key, field) in fields {
                restore_numbers(field, &given[key]);
            }
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter_mut().enumerate() {
                restore_numbers(item, &given[index]);
            }
        }
        (Value::Number(number), Value::Number(exact)) if number.as_f64() == exact.as_f64() => {
            *number = exact.clone()
        }
        _ => {}
    }
}

/// What hooks have made of the last few calls that they rewrote, by call id.
///
/// A rewritten call comes round again. A hook is then not asked about an input that it has passed
/// or made, and gets no second rewrite, since it may add to any input.
#[derive(Default)]
pub struct Rewrites(Mutex<VecDeque<(String, Seen)>>);

/// What each hook has made of one call, by the hook's number.
type Seen = HashMap<u64, Passed>;

struct Passed {
    /// The input that the hook was content with.
    input: Value,
    has_rewritten: bool,
}

const MAX_REMEMBERED_CALLS: usize = 16;

fn as_call(event: &dyn Any) -> Option<&BeforeTool> {
    event.downcast_ref()
}

/// One event on its way through a plugin's hooks. Each sees the changes of those before it.
pub struct Chain<'a, E: Shown> {
    event: Cow<'a, E>,
    sum: Outcome,
    rewrites: &'a Rewrites,
    seen: Seen,
    hook: u64,
}

impl<'a, E: Shown> Chain<'a, E> {
    /// Starts a chain. A call that comes round again goes on from what `rewrites` remembers.
    pub fn new(event: &'a E, rewrites: &'a Rewrites) -> Self {
        let earlier = as_call(event).and_then(|call| {
            let mut all = lock(&rewrites.0);
            let at = all.iter().position(|(id, _)| *id == call.call_id)?;
            all.remove(at).filter(|_| call.is_rewritten)
        });
        Self {
            event: Cow::Borrowed(event),
            sum: Outcome::default(),
            rewrites,
            seen: earlier.map(|(_, seen)| seen).unwrap_or_default(),
            hook: 0,
        }
    }

    /// Makes this hook the current one, and returns whether it needs to be asked.
    pub fn turn_to(&mut self, hook: u64) -> bool {
        self.hook = hook;
        let known = as_call(self.event()).zip(self.seen.get(&hook));
        !self.is_over() && known.is_none_or(|(call, passed)| call.input != passed.input)
    }

    /// Returns the event with the changes so far.
    pub fn event(&self) -> &E {
        &self.event
    }

    /// Returns whether later hooks have nothing left to decide.
    pub fn is_over(&self) -> bool {
        E::Verdict::CAN_BLOCK && (self.sum.block.is_some() || self.sum.end_turn.is_some())
    }

    /// Adds the current hook's outcome. It fails, and takes nothing, if a change is not one that
    /// the point can make.
    pub fn add(&mut self, mut outcome: Outcome) -> Result<()> {
        let has_rewritten = self
            .seen
            .get(&self.hook)
            .is_some_and(|passed| passed.has_rewritten);
        if has_rewritten && outcome.changed.remove("input").is_some() {
            outcome
                .approval
                .take_if(|approval| *approval == Approval::Given);
        }
        let changed = self
            .event
            .changed(&outcome.changed)
            .map_err(|problem| Error::failed(format!("its change is wrong: {problem}")))?;
        if let Some(call) = as_call(changed.as_ref().unwrap_or(self.event())) {
            let passed = Passed {
                input: call.input.clone(),
                has_rewritten: has_rewritten || changed.is_some(),
            };
            self.seen.insert(self.hook, passed);
        }
        if let Some(event) = changed {
            self.event = Cow::Owned(event);
            self.sum
                .approval
                .take_if(|approval| *approval == Approval::Given);
        }
        let reason = |text: String| match text.trim() {
            "" => "it gave no reason".into(),
            text => keep_ends(text.into(), MAX_REASON_BYTES),
        };
        append(&mut self.sum.block, outcome.block.map(reason));
        append(&mut self.sum.end_turn, outcome.end_turn.map(reason));
        append(&mut self.sum.keep_working, outcome.keep_working);
        append(&mut self.sum.context, outcome.context);
        if !matches!(self.sum.approval, Some(Approval::Needed(_))) {
            self.sum.approval = outcome.approval.or(self.sum.approval.take());
        }
        Ok(())
    }

    /// Returns what the outcomes add up to.
    pub fn verdict(self) -> E::Verdict {
        if let Some(call) = as_call(&*self.event)
            && self.seen.values().any(|passed| passed.has_rewritten)
        {
            let mut all = lock(&self.rewrites.0);
            all.push_front((call.call_id.clone(), self.seen));
            all.truncate(MAX_REMEMBERED_CALLS);
        }
        let change = if let Cow::Owned(event) = self.event {
            event.into_change()
        } else {
            None
        };
        E::Verdict::of(self.sum, change)
    }
}

/// Adds a hook's text to those of the hooks before it, on a line of its own.
fn append(sum: &mut Option<String>, text: Option<String>) {
    let text = text.as_deref().unwrap_or_default().trim();
    if text.is_empty() {
        return;
    }
    let text = keep_ends(text.into(), MAX_CONTEXT_BYTES);
    *sum = match sum.take() {
        Some(earlier) => Some(format!("{earlier}\n{text}")),
        None => Some(text),
    };
}

/// A point's kind of answer.
pub trait Conclusion {
    /// What a hook can replace at the point.
    type Change;
    /// Whether a hook can block at the point.
    const CAN_BLOCK: bool = false;

    /// Builds the answer from the hooks' outcomes and their change.
    fn of(sum: Outcome, change: Option<Self::Change>) -> Self;
}

impl<C> Conclusion for Verdict<C> {
    type Change = C;
    const CAN_BLOCK: bool = true;

    fn of(sum: Outcome, change: Option<C>) -> Self {
        let verdict = match (sum.end_turn, sum.block, change) {
            (Some(reason), ..) => return Self::EndTurn(reason),
            (_, Some(reason), _) => return Self::Block(reason),
            (.., Some(change)) => Self::Change(change, sum.context),
            _ => sum.context.map_or(Self::Continue, Self::Note),
        };
        match sum.approval {
            Some(approval) => Self::WithApproval(approval, Box::new(verdict)),
            None => verdict,
        }
    }
}

/// WrongStack's block stops the agent. Claude Code's means the opposite, and arrives here as
/// `keep_working`.
impl Conclusion for StopVerdict {
    type Change = ();

    fn of(sum: Outcome, _: Option<()>) -> Self {
        sum.end_turn
            .or(sum.block)
            .map(Self::EndTurn)
            .or(sum.keep_working.map(Self::KeepWorking))
            .unwrap_or_default()
    }
}

impl Conclusion for Recovery {
    type Change = String;

    fn of(_: Outcome, model: Option<String>) -> Self {
        model.map(Self::SwitchModel).unwrap_or_default()
    }
}

impl Conclusion for Option<String> {
    type Change = ();

    fn of(sum: Outcome, _: Option<()>) -> Self {
        sum.context
    }
}

impl Conclusion for () {
    type Change = ();

    fn of(_: Outcome, _: Option<()>) {}
}
