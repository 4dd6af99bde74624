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

#[derive(Default)]
pub struct Outcome {
    /// The fields of the payload that came back different.
    pub changed: Map<String, Value>,
    pub block: Option<String>,
    pub end_turn: Option<String>,
    pub keep_working: Option<String>,
    /// For the model.
    pub context: Option<String>,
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
struct Said {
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
        answer
            .get_mut("modifiedInput")
            .into_iter()
            .for_each(|it| restore_numbers(it, &payload["input"]));
        if !answer.is_object() {
            return Ok(Self {
                context: answer.as_str().map(String::from),
                ..Self::default()
            });
        }
        let said: Said = schema::deserialize(&answer)
            .map_err(|it| Error::failed(format!("its answer is wrong: {it}")))?;
        let Value::Object(mut changed) = answer else {
            return Ok(Self::default());
        };
        changed.retain(|key, value| payload[key] != *value);
        let input = said
            .modified_input
            .map(Value::Object)
            .or_else(|| changed.remove("toolInput"));
        changed.extend(input.map(|input| ("input".into(), input)));
        Ok(Self {
            changed,
            block: (said.decision == Some(Decision::Block))
                .then(|| said.reason.unwrap_or_default()),
            end_turn: said.end_turn,
            keep_working: said.keep_working,
            context: said.additional_context,
            approval: None,
        })
    }
}

/// JavaScript and jq round a large integer that they only pass on.
pub fn restore_numbers(returned: &mut Value, given: &Value) {
    match (returned, given) {
        (Value::Object(fields), _) => fields
            .iter_mut()
            .for_each(|(key, it)| restore_numbers(it, &given[key])),
        (Value::Array(items), _) => items
            .iter_mut()
            .enumerate()
            .for_each(|(at, it)| restore_numbers(it, &given[at])),
        (Value::Number(number), Value::Number(exact)) if number.as_f64() == exact.as_f64() => {
            *number = exact.clone()
        }
        _ => {}
    }
}

/// A rewritten call comes round again. A hook is then not asked about an input that it has passed
/// or made, and gets no second rewrite, since it may add to any input.
#[derive(Default)]
pub struct Rewrites(Mutex<VecDeque<(String, Seen)>>);

/// For each hook, the input that it was content with, and whether it has rewritten the call.
type Seen = HashMap<u64, (Value, bool)>;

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
            seen: earlier.unwrap_or_default().1,
            hook: 0,
        }
    }

    /// False if this hook need not be asked.
    pub fn turn_to(&mut self, hook: u64) -> bool {
        self.hook = hook;
        let known = as_call(self.event()).zip(self.seen.get(&hook));
        !self.is_over() && known.is_none_or(|(call, (input, _))| call.input != *input)
    }

    pub fn event(&self) -> &E {
        &self.event
    }

    /// Whether later hooks have nothing left to decide.
    pub fn is_over(&self) -> bool {
        E::Verdict::CAN_BLOCK && (self.sum.block.is_some() || self.sum.end_turn.is_some())
    }

    /// Fails, and takes nothing, if a change is not one that the point can make.
    pub fn add(&mut self, mut outcome: Outcome) -> Result<()> {
        let has_rewritten = self.seen.get(&self.hook).is_some_and(|it| it.1);
        if has_rewritten && outcome.changed.remove("input").is_some() {
            outcome.approval.take_if(|it| *it == Approval::Given);
        }
        let changed = self
            .event
            .changed(&outcome.changed)
            .map_err(|it| Error::failed(format!("its change is wrong: {it}")))?;
        if let Some(call) = as_call(changed.as_ref().unwrap_or(self.event())) {
            self.seen.insert(
                self.hook,
                (call.input.clone(), has_rewritten || changed.is_some()),
            );
        }
        if let Some(event) = changed {
            self.event = Cow::Owned(event);
            self.sum.approval.take_if(|it| *it == Approval::Given);
        }
        let reason = |text: String| match text.trim() {
            "" => "it gave no reason".into(),
            text => keep_ends(text.into(), MAX_REASON_BYTES),
        };
        let append = |sum: &mut Option<String>, text: Option<String>| {
            let text = text
                .filter(|it| !it.trim().is_empty())
                .map(|it| keep_ends(it.trim().into(), MAX_CONTEXT_BYTES));
            *sum = sum
                .take()
                .into_iter()
                .chain(text)
                .reduce(|earlier, later| format!("{earlier}\n{later}"));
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

    pub fn verdict(self) -> E::Verdict {
        if let Some(call) = as_call(&*self.event).filter(|_| self.seen.values().any(|it| it.1)) {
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

/// A point's kind of answer.
pub trait Conclusion {
    type Change;
    const CAN_BLOCK: bool = false;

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
