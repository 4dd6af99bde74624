//! The moments at which a plugin can observe, change or stop a session.
//!
//! Hooks run one after another, in catalog order. At a point that guards, a hook that fails blocks;
//! elsewhere its plugin turns unhealthy and the work goes on.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use wstack_protocol::{Counters, PluginHealth, TurnReport};

use crate::{
    Context, Effects, Error, Event, Provider, Reply, Request, Result, Spend, Stream, Usage,
};

/// A plugin's hook at the point `E`.
pub trait Hook<E: Point>: Send + Sync + 'static {
    /// Looks at an event, and gives a verdict on it.
    fn on(&self, event: &E, cx: &Context) -> impl Future<Output = Result<E::Verdict>> + Send;
}

/// Stands between the loop and the provider, to cache, route, delay or filter model calls.
pub trait WrapProvider: Send + Sync + 'static {
    /// Gets a reply, usually by passing the request to `next`.
    fn wrap(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        cx: &Context,
    ) -> impl Future<Output = Result<Reply>> + Send;
}

/// How the result of a call starts, or goes on after a guard's block, when a person has refused it.
pub const REFUSED_BY_USER: &str = "the user refused this call";

pub(crate) const PROVIDER_WRAPPER: &str = "ProviderWrapper";

/// A hook point. It is implemented by the event that a hook is shown there.
pub trait Point: Send + Sync + 'static {
    /// The point's name, in config and in scripts.
    const NAME: &'static str;
    /// Whether a hook that fails here blocks.
    const GUARDS: bool;
    /// What a hook answers. The default is "no objection".
    type Verdict: Default + Send;
}

/// A hook's answer at a point where it may change or block.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Verdict<Change = Infallible> {
    /// Go on, with no objection.
    #[default]
    Continue,
    /// Go on, and tell the model this.
    Note(String),
    /// Go on with another value, and perhaps tell the model why. Later hooks see the new value.
    Change(Change, Option<String>),
    /// Refuse, with a reason. At a tool call the model hears it and carries on; elsewhere the turn
    /// fails.
    Block(String),
    /// End the turn as stopped short. The session can be continued.
    EndTurn(String),
    /// The inner verdict, and the user's own word on whether the call needs asking. `BeforeTool`
    /// and `BeforePrompt` heed it.
    WithApproval(Approval, Box<Self>),
}

/// A hook's word on whether a call needs a person's approval.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Approval {
    /// No prompt is needed for exactly this input. Guards and deny rules still hold.
    Given,
    /// A person must answer, whatever the rules allow, for this reason.
    Needed(String),
}

/// A hook's answer once the model has answered.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum StopVerdict {
    /// Let the turn end.
    #[default]
    Finish,
    /// Send the model back to work with these words; at most eight times in a turn.
    KeepWorking(String),
    /// End the turn as stopped short, whatever later hooks want.
    EndTurn(String),
}

/// A hook's answer when a model call has failed.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Recovery {
    /// Leave it to the usual retries.
    #[default]
    AsUsual,
    /// Try again at once with this `provider/model`. It counts as one of the retries.
    SwitchModel(String),
}

/// Where a text that is about to be stored came from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum TextSource {
    /// The person, the model or a plugin.
    Conversation,
    /// A call of this tool, which had these effects.
    ToolOutput { tool: String, effects: Effects },
}

/// A hook point's name, and the other names that it goes by in config and in scripts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PointName {
    /// The usual name.
    pub name: &'static str,
    /// The other names.
    pub aliases: &'static [&'static str],
}

impl PointName {
    /// Finds a point by any of its names, in any case.
    pub fn find(spelling: &str) -> Option<Self> {
        let is = |name: &&str| name.eq_ignore_ascii_case(spelling);
        POINTS
            .iter()
            .copied()
            .find(|point| is(&point.name) || point.aliases.iter().any(is))
    }
}

macro_rules! points {
    (@guards guard) => { true };
    (@guards hook) => { false };
    ($(
        $(#[$doc:meta])*
        $role:ident $name:ident $([$($alias:literal),*])? { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? }
            -> $verdict:ty;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Debug, Clone)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type),* }

            impl Point for $name {
                const NAME: &'static str = stringify!($name);
                const GUARDS: bool = points!(@guards $role);
                type Verdict = $verdict;
            }
        )*

        /// Every hook point.
        pub const POINTS: &[PointName] = &[
            $(PointName { name: stringify!($name), aliases: &[$($($alias),*)?] },)*
            PointName { name: PROVIDER_WRAPPER, aliases: &[] },
        ];
    };
}

points! {
    /// A session's first turn begins. The text joins the system prompt for good.
    hook SessionStart {} -> Option<String>;

    /// A turn begins, or its conversation has been summarised. The text joins the system prompt; a
    /// change between summaries is appended to the conversation.
    hook SystemPrompt {
        /// The turn's prompt.
        task: String,
    } -> Option<String>;

    /// A prompt is about to join the conversation. `Change` replaces it.
    guard UserPrompt ["UserPromptSubmit"] { prompt: String } -> Verdict<String>;

    /// A turn's prompt was accepted.
    guard BeforeRun { turn_id: String, model: String } -> Verdict;

    /// The agent starts working on a prompt, or picks it up again after a restart.
    hook AgentStart ["onAgentStart"] { turn_id: String } -> ();

    /// A step begins: one model call and the tool calls that it asks for. `step` counts from 1.
    guard BeforeIteration { step: u32 } -> Verdict;

    /// The conversation's start is about to give way to a summary. The text follows that summary
    /// unchanged.
    hook Compaction ["PreCompact"] {
        /// A person asked for it.
        manual: bool,
    } -> Option<String>;

    /// Any model call, also a plugin's own. `Change` replaces this one request.
    guard BeforeModel ["beforeLLMCall"] { request: Request } -> Verdict<Request>;

    /// More of a reply arrived.
    hook StreamEvent ["onStreamEvent"] { text: String, thinking: bool } -> ();

    /// A model call failed.
    hook OnError { error: Error, model: String, attempt: u32 } -> Recovery;

    /// A model call will be made again after `delay`.
    hook OnRetry { error: Error, attempt: u32, delay: Duration } -> ();

    /// Asks what a call cost, in US dollars. The first answer counts; without one, the model's
    /// listed price.
    hook Price { model: String, usage: Usage } -> Option<f64>;

    /// A model answered. `Change` replaces the reply.
    guard AfterModel ["afterLLMCall"] { reply: Reply } -> Verdict<Reply>;

    /// A call was added to the session's spending.
    hook TokenUsage ["onTokenUsage"] { model: String, call: Spend, session: Spend } -> ();

    /// A tool has made its plan, and permissions come next. `Change` replaces the input, which is
    /// then planned and guarded again.
    guard BeforeTool ["PreToolUse", "beforeToolCall"] {
        call_id: String, tool: String, input: Value, effects: Effects,
        /// The hooks have been asked about this call before, with another input.
        is_rewritten: bool,
    } -> Verdict<Value>;

    /// A person is about to be asked for a call's approval. `Block` and [`Approval::Given`] answer
    /// for them.
    guard BeforePrompt { call_id: String, tool: String, input: Value, effects: Effects } -> Verdict;

    /// A tool has run. `Change` replaces its output, and `Block` withholds it.
    hook AfterTool ["PostToolUse", "afterToolCall"] {
        call_id: String, tool: String, input: Value, effects: Effects, output: String, is_error: bool,
        duration: Duration,
    } -> Verdict<String>;

    /// A text is about to reach the journal and the provider. Answer with a version without
    /// secrets.
    guard Scrub { text: String, source: TextSource } -> Option<String>;

    /// A step ended.
    hook AfterIteration { step: u32 } -> Verdict;

    /// A step is on disk, up to event `seq`.
    hook Checkpoint ["onCheckpoint"] { seq: u64 } -> ();

    /// The model has given its answer.
    hook Stop { answer: String, times_prolonged: u32 } -> StopVerdict;

    /// A quality gate is about to check the work.
    /// `Block` fails the check without running it.
    guard BeforeVerification { gate: String } -> Verdict;

    /// A quality gate has checked the work. `Block` fails a check that passed; nothing passes one
    /// that failed.
    hook AfterVerification { gate: String, passed: bool, report: String } -> Verdict;

    /// A subagent is about to get a task. `Change` replaces the task.
    guard SubtaskCreate ["onSubtaskCreate"] { task: String } -> Verdict<String>;

    /// A subagent's task ended. This fires in the session that gave it the task, and may fire again
    /// after a crash.
    hook SubtaskComplete ["onSubtaskComplete"] {
        task_id: String,
        session_id: String,
        /// The subagent's address.
        agent: String,
        task: String,
        report: TurnReport,
        /// From the root of the subagent's checkout.
        files_changed: Vec<String>,
        /// The items of its todo list that are not completed.
        open_todos: Vec<String>,
    } -> ();

    /// Work passes to another agent, by `assign` mail. `Change` replaces the message that goes with
    /// it.
    guard Handoff ["onHandoff"] { to: String, message: String } -> Verdict<String>;

    /// The agent has answered, and no hook sent it back.
    hook AgentComplete ["onAgentComplete"] { turn_id: String, answer: String } -> ();

    /// A turn's figures are in.
    hook Metrics ["onMetricsEmit"] {
        steps: u32, duration: Duration, spend: Spend, plugins: Vec<PluginHealth>,
        /// Of all sessions, since the daemon started.
        counters: Counters,
    } -> ();

    /// A turn is ending, for whatever reason.
    hook AfterRun { report: TurnReport } -> ();

    /// The last turn has ended and no client follows the session. A later prompt can still continue
    /// it.
    hook SessionEnd {} -> ();

    /// `wstack doctor` asks what the plugin needs. Answer with each thing that is there, or with
    /// how to get it.
    hook Checkup {} -> Vec<Result<String>>;

    /// An event reached the journal. These hooks run beside the turn and never hold it up.
    hook OnEvent { event: Arc<Event> } -> ();
}
