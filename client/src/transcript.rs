//! The one model of a conversation that every view draws.
//!
//! A [`Transcript`] folds a session's events into what is going on now, and yields an [`Update`]
//! for each thing that a view may want to show. It keeps only what is still open, because views
//! hand finished items to a scrollback or an editor. It knows nothing of terminals or editors, and
//! views know nothing of events or of tools' names.

mod call;
mod meter;
mod open_calls;
mod reply;
#[cfg(test)]
mod tests;
mod update;

use std::collections::BTreeMap;

use wstack_protocol::methods::Pause;
use wstack_protocol::{
    Block, Decision, Event, EventKind, PermissionRequest, StopReason, Timestamp, TurnReport,
};

pub use self::call::{Call, Change, FinishedCall, PlanItem, PlanStatus};
pub use self::meter::Meter;
use self::open_calls::{OpenCalls, Start};
use self::reply::OpenReply;
pub use self::update::{Notice, Progress, Prompt, Reply, Turn, TurnEnd, Update};

/// The id that takes a session out of its mode. Events name no mode for it.
pub const DEFAULT_MODE: &str = "default";

/// What is going on in a session, as far as its events have told.
#[derive(Default)]
pub struct Transcript {
    seq: u64,
    turn: Option<Turn>,
    queued: Vec<Prompt>,
    steering: Vec<Prompt>,
    reply: OpenReply,
    /// How the running turn's latest reply ended.
    stop_reason: StopReason,
    progress: Option<Progress>,
    calls: OpenCalls,
    approvals: Vec<PermissionRequest>,
    /// By turn, what it waits for. A subagent's turn is here too.
    pauses: BTreeMap<String, Pause>,
    /// The notices since the last call's result.
    recent_notices: Vec<String>,
    model: Option<String>,
    meter: Meter,
}

impl Transcript {
    /// Folds in the session's next event, and returns what has changed, in the order to show it.
    pub fn apply(&mut self, event: Event) -> Vec<Update> {
        self.seq = event.seq.unwrap_or(self.seq);
        let earlier_progress = self.progress.take();
        match event.kind {
            EventKind::TurnQueued {
                turn_id,
                prompt: text,
                idempotency_key: key,
            } => {
                let prompt = Prompt { turn_id, text, key };
                self.queued.push(prompt.clone());
                vec![Update::PromptQueued(prompt)]
            }
            EventKind::TurnSteered {
                turn_id,
                prompt: text,
                idempotency_key: key,
            } => {
                let prompt = Prompt { turn_id, text, key };
                self.steering.push(prompt.clone());
                vec![Update::SteeringSent(prompt)]
            }
            EventKind::ContextAdded { source, .. } if source == EventKind::STEERING_SOURCE => {
                self.read_steering()
            }
            EventKind::TurnStarted {
                turn_id,
                prompt,
                model,
                mode,
                ..
            } => self.start_turn(Turn {
                id: turn_id,
                session_id: event.session_id,
                prompt,
                model: Some(model).filter(|model| !model.is_empty()),
                mode,
                started_at: event.at,
            }),
            EventKind::ModeChanged { mode } => vec![Update::ModeChanged(mode)],
            EventKind::TurnSuspended { turn_id, .. } => {
                self.pauses.retain(|id, _| *id == turn_id);
                self.reply = OpenReply::default();
                vec![Update::TurnSuspended]
            }
            EventKind::TurnResumed { .. } => vec![Update::TurnResumed],
            EventKind::TurnPaused { turn_id, pause } => {
                self.pauses.insert(turn_id, pause);
                Vec::new()
            }
            EventKind::TurnUnpaused { turn_id } => {
                self.pauses.remove(&turn_id);
                Vec::new()
            }
            EventKind::TurnCompleted(report) => self.end_turn(report),

            EventKind::ProviderProgress { doing, percent } => {
                let progress = Progress { doing, percent };
                self.progress = Some(progress.clone()).filter(|_| percent < 100);
                vec![Update::Progress {
                    progress,
                    earlier: earlier_progress,
                }]
            }
            EventKind::ThinkingDelta { text } => self.reply.add_thinking(text),
            EventKind::TextDelta { text, offset } => self.reply.add_text(&text, offset),
            EventKind::ProviderResponse {
                content,
                stop_reason,
                usage,
                cost_usd,
                ..
            } => {
                self.stop_reason = stop_reason;
                self.meter.count_reply(usage, cost_usd);
                self.end_reply(&content)
            }
            EventKind::ProviderUsage {
                usage, cost_usd, ..
            } => {
                self.meter.count_call(usage, cost_usd);
                Vec::new()
            }
            EventKind::ProviderRetry {
                delay_ms, error, ..
            } => {
                self.reply = OpenReply::default();
                vec![Update::Retrying(update::Retry { error, delay_ms })]
            }

            EventKind::ToolPlanned { call_id, files } => {
                self.calls.plan(&call_id, files);
                Vec::new()
            }
            EventKind::PermissionRequested(request) => {
                let call = self.calls.await_approval(&request, self.seq);
                self.approvals.push(request.clone());
                vec![Update::ApprovalRequested { request, call }]
            }
            EventKind::PermissionResolved {
                request_id,
                decision,
            } => self.resolve_approval(request_id, decision),
            EventKind::ToolStarted {
                call_id,
                name,
                subject,
                input,
                presentation,
            } => {
                let start = Start {
                    call_id,
                    name,
                    subject,
                    input,
                    presentation,
                    at: event.at,
                };
                vec![Update::CallStarted(self.calls.start(start, self.seq))]
            }
            EventKind::ToolResult(mut result) => {
                // The model reads in a note what the person has just been told.
                for notice in self.recent_notices.drain(..) {
                    result.content = result.content.replace(&format!("\n[{notice}]"), "");
                }
                let finished = self.calls.finish(result, event.at, self.seq);
                vec![Update::CallFinished(finished)]
            }
            EventKind::BufferRequested(request) => vec![Update::BufferRequested(request)],

            EventKind::CommandOutput { text } => vec![Update::CommandOutput(text)],
            EventKind::ContextCompacted(compacted) => {
                self.meter.context_tokens = compacted.tokens_after;
                let notice = Notice::Compacted {
                    is_summarised: compacted.summary.is_some(),
                    tokens_before: compacted.tokens_before,
                    tokens_after: compacted.tokens_after,
                };
                vec![Update::Notice(notice), Update::ContextMeasured]
            }
            EventKind::ContextAdded { text, .. } => vec![Update::Notice(Notice::Context(text))],
            EventKind::MailDelivered { text, .. } => vec![Update::Notice(Notice::Mail(text))],
            EventKind::SecretRedacted { marker } => {
                vec![Update::Notice(Notice::SecretHidden { marker })]
            }
            EventKind::Notice { level, message, .. } => {
                self.recent_notices.push(message.clone());
                vec![Update::Notice(Notice::Message { level, message })]
            }
            _ => Vec::new(),
        }
    }

    fn start_turn(&mut self, turn: Turn) -> Vec<Update> {
        self.queued.retain(|prompt| prompt.turn_id != turn.id);
        self.reply = OpenReply::default();
        self.stop_reason = StopReason::Finished;
        if turn.model.is_some() {
            self.model.clone_from(&turn.model);
        }
        self.turn = Some(turn.clone());
        vec![Update::TurnStarted(turn)]
    }

    fn read_steering(&mut self) -> Vec<Update> {
        if self.steering.is_empty() {
            return Vec::new();
        }
        vec![Update::SteeringRead(self.steering.remove(0))]
    }

    fn end_reply(&mut self, content: &[Block]) -> Vec<Update> {
        for call in content.iter().filter_map(Block::as_call) {
            self.calls.expect(call);
        }
        let mut updates = std::mem::take(&mut self.reply).finish(content);
        updates.push(Update::ContextMeasured);
        updates
    }

    fn resolve_approval(&mut self, request_id: String, decision: Option<Decision>) -> Vec<Update> {
        let resolved = self
            .approvals
            .extract_if(.., |request| request.request_id == request_id);
        let mut updates = Vec::new();
        // A subagent's session has the rest of its call, and a connection has no call. So here the
        // answer ends those.
        for request in
            resolved.filter(|request| request.agent.is_some() || request.is_for_connection())
        {
            if let Some(call) = self.calls.remove_waiting(&request.call_id) {
                let is_allowed = decision.is_some_and(Decision::approves);
                updates.push(Update::CallDecided { call, is_allowed });
            }
        }
        updates.push(Update::ApprovalResolved { request_id });
        updates
    }

    fn end_turn(&mut self, report: TurnReport) -> Vec<Update> {
        let position = self
            .queued
            .iter()
            .position(|prompt| prompt.turn_id == report.turn_id);
        let mut end = TurnEnd {
            unstarted: position.map(|position| self.queued.remove(position)),
            unread_steering: Vec::new(),
            abandoned_calls: Vec::new(),
            stop_reason: self.stop_reason,
            report,
        };
        self.pauses.remove(&end.report.turn_id);
        // A turn that ends while it is queued leaves the running one as it is.
        let running_id = self.turn.as_ref().map(|turn| &turn.id);
        if end.report.started || running_id == Some(&end.report.turn_id) {
            self.turn = None;
            self.pauses.clear();
            self.reply = OpenReply::default();
            end.unread_steering = std::mem::take(&mut self.steering);
            end.abandoned_calls = self.calls.abandon();
        }
        vec![Update::TurnEnded(end)]
    }

    /// Returns the number of the last journalled event that has been folded in.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// Returns when the running turn started, if one is running.
    pub fn turn_started_at(&self) -> Option<Timestamp> {
        self.turn.as_ref().map(|turn| turn.started_at)
    }

    /// Returns whether a turn is running or queued.
    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.queued.is_empty()
    }

    /// Returns the prompts that wait for turns of their own, oldest first.
    pub fn queued(&self) -> &[Prompt] {
        &self.queued
    }

    /// Returns the steering prompts that the running turn has not read yet, oldest first.
    pub fn steering(&self) -> &[Prompt] {
        &self.steering
    }

    /// Returns the latest sentence of the reasoning that is being streamed.
    pub fn latest_thought(&self) -> Option<&str> {
        self.reply.latest_thought()
    }

    /// Returns the slow work that the provider is doing ahead of its reply.
    pub fn progress(&self) -> Option<&Progress> {
        self.progress.as_ref()
    }

    /// Returns the calls that have started and have no result yet, oldest first.
    pub fn running_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.running()
    }

    /// Returns the requests for approval that nobody has answered, oldest first.
    pub fn approvals(&self) -> &[PermissionRequest] {
        &self.approvals
    }

    /// Returns what the turn waits for, while it waits for a key or for a usage limit.
    pub fn pause(&self) -> Option<&Pause> {
        self.pauses.values().next()
    }

    /// Returns the model of the latest turn that used one.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Returns what the session has cost and how full its context is.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }
}
