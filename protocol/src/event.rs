//! The events of a session, which journals store and clients follow.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::methods::Pause;
use crate::{Block, BufferRequest, Error, PlannedFile, Presentation, Spend, StopReason, Usage};

/// Something that happened in a session. A journal holds these, one to a line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[serde(flatten)]
    pub kind: EventKind,
    pub session_id: String,
    /// Counts from 1 without gaps. Absent on events that are not journalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum EventKind {
    #[serde(rename = "session.created")]
    SessionCreated(SessionHeader),
    /// The start of every later request, fixed so that provider caches keep hitting.
    #[serde(rename = "prompt.frozen")]
    PromptFrozen {
        profile: Profile,
        sections: Vec<Section>,
        tools: Vec<String>,
    },
    /// A section is no longer as it was frozen; the model is told at the conversation's end.
    #[serde(rename = "prompt.changed")]
    SectionChanged(Section),
    /// A prompt was accepted. Its turn starts when those before it have ended.
    #[serde(rename = "turn.queued")]
    TurnQueued {
        turn_id: String,
        prompt: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency_key: Option<String>,
    },
    /// A prompt was accepted for the running turn, which reads it at its next step.
    #[serde(rename = "turn.steered")]
    TurnSteered {
        turn_id: String,
        prompt: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency_key: Option<String>,
    },
    #[serde(rename = "turn.started")]
    TurnStarted {
        turn_id: String,
        prompt: String,
        model: String,
        /// The prompt is a slash command, which the model does not see.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        command: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mode: Option<String>,
    },
    /// A person has changed the session's mode with `turn/switch`. The default one is null.
    #[serde(rename = "mode.changed")]
    ModeChanged { mode: Option<String> },
    /// What a slash command shows the person. It is also the turn's answer.
    #[serde(rename = "command.output")]
    CommandOutput { text: String },
    /// The turn has stopped with its daemon, and the next daemon can resume it.
    #[serde(rename = "turn.suspended")]
    TurnSuspended {
        turn_id: String,
        /// A call so far needed an approval that nobody could give.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unapproved: Option<Error>,
        /// The daemon died in the turn, and the next one has written this event.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        crashed: bool,
    },
    /// A daemon has begun to take up an unattended turn that an earlier one left open.
    #[serde(rename = "turn.recovering")]
    TurnRecovering {
        turn_id: String,
        /// The last daemon died without this turn running, so the turn's crashes count from zero.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        excused: bool,
    },
    #[serde(rename = "turn.resumed")]
    TurnResumed { turn_id: String },
    /// A turn waits for a key or for the end of a usage limit. It may be a subagent's turn.
    #[serde(rename = "turn.paused")]
    TurnPaused { turn_id: String, pause: Pause },
    /// That wait is over.
    #[serde(rename = "turn.unpaused")]
    TurnUnpaused { turn_id: String },
    /// A call of an unattended turn needed an approval that nobody gave. The turn will end with
    /// this error.
    #[serde(rename = "permission.missed")]
    PermissionMissed { error: Error },
    #[serde(rename = "turn.completed")]
    TurnCompleted(TurnReport),
    /// Text joined the conversation, such as steering or a plugin's note.
    #[serde(rename = "context.added")]
    ContextAdded { source: String, text: String },
    /// Mail joined the conversation. No message up to `through` will join it later.
    #[serde(rename = "mail.delivered")]
    MailDelivered { text: String, through: u64 },
    /// The model gets less of the conversation from here on. The journal keeps all of it.
    #[serde(rename = "context.compacted")]
    ContextCompacted(Compacted),
    /// More of the reply's text, starting `offset` bytes into it. Not journalled.
    #[serde(rename = "text.delta")]
    TextDelta { text: String, offset: usize },
    /// More of the reply's reasoning. Not journalled.
    #[serde(rename = "thinking.delta")]
    ThinkingDelta { text: String },
    /// Slow work that comes before a reply, such as the starter model's download. Not journalled.
    #[serde(rename = "provider.progress")]
    ProviderProgress { doing: String, percent: u8 },
    #[serde(rename = "provider.response")]
    ProviderResponse {
        model: String,
        content: Vec<Block>,
        stop_reason: StopReason,
        usage: Usage,
        /// Null when the model's price is not known.
        cost_usd: Option<f64>,
    },
    /// A model call whose reply is not part of the conversation, such as a plugin's own.
    #[serde(rename = "provider.usage")]
    ProviderUsage {
        model: String,
        usage: Usage,
        cost_usd: Option<f64>,
    },
    /// A model call failed and will be made again. Text streamed from it is void.
    #[serde(rename = "provider.retry")]
    ProviderRetry {
        attempt: u32,
        delay_ms: u64,
        error: Error,
    },
    #[serde(rename = "permission.requested")]
    PermissionRequested(PermissionRequest),
    /// `decision` is null when the turn ended before anyone answered.
    #[serde(rename = "permission.resolved")]
    PermissionResolved {
        request_id: String,
        decision: Option<Decision>,
    },
    /// A person has allowed these rules for this session and its subagents.
    #[serde(rename = "rules.allowed")]
    RulesAllowed { rules: Vec<String> },
    /// A person's prompt, a search or a page has named addresses, which may thus be fetched
    /// unasked.
    #[serde(rename = "addresses.given")]
    AddressesGiven { digests: Vec<String> },
    /// A person has let the session fetch any address on this host.
    #[serde(rename = "host.approved")]
    HostApproved { host: String },
    /// The agent has handed out these tasks. What they may spend together counts against the caps
    /// of its turn and its session.
    #[serde(rename = "tasks.handedOut")]
    TasksHandedOut {
        names: Vec<String>,
        budget_usd: Option<f64>,
    },
    #[serde(rename = "tool.started")]
    ToolStarted {
        call_id: String,
        name: String,
        subject: String,
        input: Value,
        /// How to show the call. Journals of earlier versions lack it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        presentation: Option<Presentation>,
    },
    /// Every call gets one, also a call that never started.
    #[serde(rename = "tool.result")]
    ToolResult(ToolResult),
    /// The files that a call is about to read or change. Only for editors, and not journalled. A
    /// file that holds a secret comes without its texts.
    #[serde(rename = "tool.planned")]
    ToolPlanned {
        call_id: String,
        files: Vec<PlannedFile>,
    },
    /// The editor is to say what its buffer holds, with `buffer/respond`. Not journalled.
    #[serde(rename = "buffer.requested")]
    BufferRequested(BufferRequest),
    /// The agent of another program has connected as this session.
    #[serde(rename = "guest.joined")]
    GuestJoined,
    /// A secret was replaced by this marker for the first time in the session.
    #[serde(rename = "secret.redacted")]
    SecretRedacted { marker: String },
    /// There is something to show to the person.
    #[serde(rename = "notice")]
    Notice {
        level: Level,
        message: String,
        /// Set on a notice that a program may want to act on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        topic: Option<NoticeTopic>,
    },
    /// The journal was damaged. Events from `firstLostSeq` on may differ from what clients saw.
    #[serde(rename = "journal.repaired")]
    JournalRepaired { first_lost_seq: u64 },
    /// A kind of event from a later version.
    #[serde(other, rename = "unknown")]
    Unknown,
}

impl EventKind {
    /// The `source` of the context that is added when a turn reads a steering prompt.
    pub const STEERING_SOURCE: &str = "steering";

    /// Whether the next `text.delta` belongs to a new reply.
    pub fn ends_reply(&self) -> bool {
        matches!(
            self,
            Self::ProviderResponse { .. }
                | Self::ProviderRetry { .. }
                | Self::TurnStarted { .. }
                | Self::TurnSuspended { .. }
        ) || matches!(self, Self::TurnCompleted(report) if report.started)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::Notice {
            level: Level::Warning,
            message: message.into(),
            topic: None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionHeader {
    /// The journal's format version.
    pub format: u32,
    /// The project's root.
    pub project: PathBuf,
    pub name: Option<String>,
    pub origin: Origin,
    /// Set when the project is a linked worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub main_checkout: Option<PathBuf>,
    /// Set when wstack made that worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The session that started this one as a subagent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

/// Who a session was made for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Origin {
    #[default]
    Person,
    /// The project's standing session for `tool/call`.
    Tools,
    Subagent,
    /// A run of a schedule or a watcher.
    Job,
    /// The agent of another program, which takes no turns here.
    Guest,
    #[serde(other)]
    Other,
}

/// How much prompt a model gets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Profile {
    #[default]
    Full,
    /// Four tools and a few sentences, for small models.
    Compact,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Compacted {
    /// By call, how many bytes of its result stay.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub elided: BTreeMap<String, usize>,
    /// Stands for all messages but the last `keptMessages`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    pub kept_messages: usize,
    /// Estimates of the request's size.
    pub tokens_before: u64,
    pub tokens_after: u64,
}

/// A named part of the system prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Section {
    pub name: String,
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TurnReport {
    pub turn_id: String,
    pub outcome: Outcome,
    /// False if the turn ended while it was still queued.
    #[serde(default)]
    pub started: bool,
    /// The text of the turn's last reply.
    pub answer: String,
    /// Why the outcome is not `completed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    pub spend: Spend,
    /// Whether `verify` ran at the turn's end, and passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verified: bool,
}

impl TurnReport {
    /// Returns whether the turn completed with a reply whose last line is a question.
    pub fn ends_on_question(&self) -> bool {
        let is_decoration = |letter: char| letter.is_whitespace() || "*_)\"".contains(letter);
        let words = self.answer.trim_end_matches(is_decoration);
        self.outcome == Outcome::Completed && words.ends_with(['?', '？', '؟'])
    }

    pub fn new(turn_id: impl Into<String>, outcome: Outcome, error: Option<Error>) -> Self {
        Self {
            turn_id: turn_id.into(),
            outcome,
            error,
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Outcome {
    #[default]
    Completed,
    /// A limit was reached, or an approval was needed that nobody could give.
    Stopped,
    Cancelled,
    /// The daemon stopped or died.
    Interrupted,
    #[serde(other)]
    Failed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    pub call_id: String,
    pub name: String,
    pub content: String,
    pub is_error: bool,
    pub duration_ms: u64,
    /// The SHA-256 of each file as the call read or left it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// How much of those files the model now knows, which decides whether it may replace them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sightings: Vec<crate::Sighting>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<crate::Image>,
    /// How to show the call. Absent for an unknown tool, and for a call that its turn never reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub presentation: Option<Presentation>,
}

impl ToolResult {
    pub fn new(call_id: &str, name: &str, content: impl Into<String>, is_error: bool) -> Self {
        Self {
            call_id: call_id.into(),
            name: name.into(),
            content: content.into(),
            is_error,
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PermissionRequest {
    pub request_id: String,
    pub call_id: String,
    pub tool: String,
    /// The command, paths or address concerned.
    pub subject: String,
    /// Set when the call is a subagent's, to its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Set when a guard has blocked the call, to its reason. Approving lifts the block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked: Option<String>,
    /// Set when the call is asked about for more than what it does. A client must show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<RequestReason>,
    /// What the call would change, as a unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The rules that the answers `session`, `always` and `everywhere` keep. Empty when no rule
    /// could cover the call.
    pub always: Vec<String>,
    /// Whether `everywhere` is among the answers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offers_everywhere: bool,
    /// Whether the call would run unasked if the turn were switched to `auto`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_allows: bool,
    /// How to show the call. Journals of earlier versions lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub presentation: Option<Presentation>,
}

impl PermissionRequest {
    /// Returns whether it is about a running program's connection, and not about a call.
    pub fn is_for_connection(&self) -> bool {
        let reason = self.reason.as_ref();
        reason.is_some_and(|reason| reason.kind == ReasonKind::Connection)
    }

    /// Returns whether a client should offer this answer.
    pub fn offers(&self, decision: Decision) -> bool {
        match decision {
            Decision::Once | Decision::Deny => true,
            Decision::Session | Decision::Always => !self.always.is_empty(),
            Decision::Everywhere => self.offers_everywhere && !self.always.is_empty(),
        }
    }
}

/// Why a call needs approval, where its command or its diff does not show that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RequestReason {
    /// The kind of reason, so that no program has to go by the wording.
    pub kind: ReasonKind,
    /// The reason in words, for the person who is asked.
    pub message: String,
}

impl RequestReason {
    /// Pairs a kind of reason with its words.
    pub fn new(kind: ReasonKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }
}

/// The kinds of reason for a request. Only a person can approve `outsideSandbox`, `protectedFile`
/// and `hook`, and for one call at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ReasonKind {
    /// The command would run outside the sandbox.
    OutsideSandbox,
    /// The call would change a file that the sandbox protects, or read one that it hides.
    ProtectedFile,
    /// A hook wants a person to answer.
    Hook,
    /// The call would read or change a file outside the project.
    OutsideProject,
    /// The call would reach a host that nobody has approved.
    Host,
    /// A running program wants to connect to a host. The request has no call of its own, and
    /// `once` counts as `session`.
    Connection,
    /// A reason from a later version.
    #[serde(other)]
    Other,
}

impl ReasonKind {
    /// Returns whether no mode, rule or hook can answer in a person's place.
    pub fn needs_person(self) -> bool {
        matches!(
            self,
            Self::OutsideSandbox | Self::ProtectedFile | Self::Hook
        )
    }
}

/// An answer to a request. `session` allows the request's rules in this session and its subagents,
/// `always` saves them for the project, and `everywhere` saves them in the user's config.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Decision {
    #[serde(alias = "allow")]
    Once,
    Session,
    Always,
    Everywhere,
    Deny,
}

impl Decision {
    /// Returns whether the call may run.
    pub fn approves(self) -> bool {
        self != Self::Deny
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Level {
    Info,
    #[serde(other)]
    Warning,
}

/// What a notice is about, so that no program has to go by its wording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum NoticeTopic {
    /// The session's spending has passed the warning threshold of its budget.
    CostBudget,
    /// A topic from a later version.
    #[serde(other)]
    Other,
}
