//! The changes that a transcript reports, and the items that they are about.

use std::fmt;

use wstack_protocol::{
    BufferRequest, Error, Level, PermissionRequest, StopReason, Timestamp, TurnReport,
};

use super::{Call, FinishedCall};

/// One change to a transcript. Each view draws those that it has a place for.
#[derive(Debug)]
pub enum Update {
    /// A prompt waits for a turn of its own.
    PromptQueued(Prompt),
    /// A prompt was accepted for the running turn.
    SteeringSent(Prompt),
    /// The running turn has read that prompt.
    SteeringRead(Prompt),
    TurnStarted(Turn),
    /// The turn has paused while the daemon restarts.
    TurnSuspended,
    TurnResumed,
    TurnEnded(TurnEnd),
    /// A person has put the session in this mode, or in the default one.
    ModeChanged(Option<String>),

    /// The provider is doing slow work ahead of its reply.
    Progress {
        progress: Progress,
        /// The report before this one, if nothing else has happened since.
        earlier: Option<Progress>,
    },
    /// More of the reply's reasoning, as it is streamed.
    Thinking {
        text: String,
        is_first: bool,
    },
    /// Reasoning of a finished reply that was not streamed to this client.
    StoredThinking(String),
    /// More of the reply's text. No part of it comes twice, and it is never empty.
    Text(String),
    /// The reply is complete, and all of its text has been reported.
    ReplyEnded(Reply),
    /// The model call has failed and will be made again, so the reply so far is void.
    Retrying(Retry),
    /// The meter has a new figure for the size of the context.
    ContextMeasured,

    /// A call needs a person's approval.
    ApprovalRequested {
        request: PermissionRequest,
        call: Call,
    },
    /// Someone has answered the request, or it has been withdrawn.
    ApprovalResolved {
        request_id: String,
    },
    /// A subagent's call or a program's connection has had its answer, which is the last that this
    /// session hears of it.
    CallDecided {
        call: Call,
        is_allowed: bool,
    },
    CallStarted(Call),
    /// A call has its result. A call that was refused has one without having started.
    CallFinished(FinishedCall),
    /// The daemon asks an editor about a buffer. Only editors get this.
    BufferRequested(BufferRequest),

    /// What a slash command shows the person.
    CommandOutput(String),
    Notice(Notice),
}

/// A prompt that the daemon has accepted, with its secrets removed.
#[derive(Debug, Clone)]
pub struct Prompt {
    pub turn_id: String,
    pub text: String,
    /// The idempotency key that it was sent with, by which a client knows its own prompts.
    pub key: Option<String>,
}

/// A turn that has started.
#[derive(Debug, Clone)]
pub struct Turn {
    pub id: String,
    pub session_id: String,
    pub prompt: String,
    /// `None` for a slash command that needs no model.
    pub model: Option<String>,
    /// `None` for the default mode.
    pub mode: Option<String>,
    pub started_at: Timestamp,
}

/// How a turn ended, and what it left undone.
#[derive(Debug)]
pub struct TurnEnd {
    pub report: TurnReport,
    /// How the last reply ended.
    pub stop_reason: StopReason,
    /// The turn's prompt, if the turn ended while it was still queued.
    pub unstarted: Option<Prompt>,
    /// Steering that the turn never read. The model gets it with the next prompt.
    pub unread_steering: Vec<Prompt>,
    /// Calls that had been reported and will get no result.
    pub abandoned_calls: Vec<Call>,
}

/// Slow work that comes before a reply, such as the starter model's download.
#[derive(Debug, Clone)]
pub struct Progress {
    pub doing: String,
    pub percent: u8,
}

/// A model's complete reply.
#[derive(Debug)]
pub struct Reply {
    pub text: String,
    /// Whether it calls tools, and so is not the turn's answer.
    pub has_calls: bool,
}

/// A model call that will be made again. It displays as a sentence without its full stop.
#[derive(Debug)]
pub struct Retry {
    pub error: Error,
    pub delay_ms: u64,
}

impl fmt::Display for Retry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = &self.error.message;
        let seconds = self.delay_ms as f64 / 1000.0;
        write!(formatter, "{cause}; trying again in {seconds:.1} s")
    }
}

/// Something that wstack itself has to say.
#[derive(Debug)]
pub enum Notice {
    /// The context was made smaller, by a summary or else by cutting tools' output.
    Compacted {
        is_summarised: bool,
        tokens_before: u64,
        tokens_after: u64,
    },
    /// Text has joined the conversation, such as a plugin's note.
    Context(String),
    /// Mail has joined the conversation.
    Mail(String),
    /// The model sees this marker in place of a secret.
    SecretHidden { marker: String },
    /// A message from the daemon or a plugin.
    Message { level: Level, message: String },
}
