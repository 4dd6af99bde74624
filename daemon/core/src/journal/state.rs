//! What a session's events add up to. Live sessions and loaded ones are built by the same fold.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use wstack_api::protocol::methods::{Pause, RunningCall};
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::protocol::{
    Compacted, Decision, Ending, Outcome, PermissionRequest, Section, SessionHeader,
    SessionSummary, Status, Timestamp, ToolResult, TurnReport,
};
use wstack_api::{
    Block, Error, Event, EventKind, Profile, Spend, StopReason, Usage, parse_command,
};

use super::conversation::Conversation;
use super::crashes::Crashes;
use super::knowledge::Knowledge;
use super::open_turn::OpenTurn;
use crate::permission::SessionRules;

/// The source of the prompt that a slash command stands for.
pub(crate) const COMMAND: &str = "command";
/// The source of the agent's own remarks.
pub(crate) const AGENT: &str = "wstack";
/// The name that the verification goes by in hooks and notes.
pub(crate) const VERIFY: &str = "verify";

/// How much of the tasks that were cut short is kept before a new one.
const EARLIER_TASK_BYTES: usize = 16 << 10;

/// Everything that is known of a session from its events.
#[derive(Default)]
pub(crate) struct State {
    summary: SessionSummary,
    pub conversation: Conversation,
    /// The last message that has been delivered.
    pub mail_cursor: u64,
    /// The prompts that the running turn has yet to read.
    pub steering: VecDeque<String>,
    pub queued: Vec<QueuedTurn>,
    pub turn: Option<OpenTurn>,
    /// The prompts of queued turns that were interrupted, until the open turn has ended. That turn
    /// must not act on them, since it may have more rights.
    left_prompts: Vec<String>,
    /// By turn, what it waits for. A subagent's turn is here too.
    pub pauses: BTreeMap<String, Pause>,
    pub crashes: Crashes,
    /// When the process that wrote the latest event is last known to have run.
    last_alive: Timestamp,
    /// How the last turn ended, apart from commands that had nothing for the model.
    pub last_report: Option<TurnReport>,
    /// When each turn began, and when it ended.
    spans: Vec<Range<Timestamp>>,
    /// The latest turn's prompt, after those of the turns before it that were cut short.
    pub task: String,
    task_is_done: bool,
    /// Where the latest prompt is in the conversation, or 0 once a summary stands for it.
    task_at: usize,
    pub measured: Measured,
    /// The permission requests that have no answer yet.
    pub requests: Vec<PermissionRequest>,
    /// The rules that people have allowed for this session.
    pub rules: SessionRules,
    pub running: Vec<RunningCall>,
    pub frozen: Option<Frozen>,
    /// The text that the model last got for each prompt section.
    pub sections: BTreeMap<String, String>,
    /// By path, the digest of a file when the session last read or wrote it.
    pub seen: HashMap<String, String>,
    pub knowledge: Knowledge,
    /// The digests of the addresses that the model did not compose.
    pub given_addresses: HashSet<String>,
    pub approved_hosts: HashSet<String>,
    /// How many tasks the agent has handed out, and the US dollars that it has set aside for them.
    pub tasks_handed_out: usize,
    pub set_aside_usd: f64,
    /// The redaction markers that stand for real secrets in this session.
    pub markers: Vec<String>,
    /// The prompts that came with an idempotency key, by that key.
    accepted: HashMap<String, Accepted>,
}

/// The receipt for a prompt that is stored.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Accepted {
    /// The turn that will read the prompt.
    pub turn_id: String,
    /// The last event before the prompt.
    pub after_seq: u64,
    /// False if the prompt joined a running turn or had been sent before.
    pub needs_running: bool,
}

/// A turn that has been accepted and has not started.
pub(crate) struct QueuedTurn {
    pub id: String,
    prompt: String,
}

/// The provider's count of the last request. Both figures are 0 if there is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Measured {
    pub messages: usize,
    pub tokens: u64,
}

/// The system prompt and the tool list, as they were fixed.
#[derive(Clone, Default)]
pub(crate) struct Frozen {
    pub profile: Profile,
    pub sections: Vec<Section>,
    pub tools: Vec<String>,
}

/// Describes a session that is not running from its journal.
pub fn summarize(events: &[Event]) -> SessionSummary {
    State::of(events).summary()
}

impl State {
    pub fn of(events: &[Event]) -> Self {
        let mut state = Self::default();
        for event in events {
            state.apply(event);
        }
        state
    }

    pub fn set_place(&mut self, project: PathBuf, main_checkout: Option<PathBuf>) {
        self.summary.project = project;
        self.summary.main_checkout = main_checkout;
    }

    pub fn last_seq(&self) -> u64 {
        self.summary.last_seq
    }

    pub fn spend(&self) -> &BTreeMap<String, Spend> {
        &self.summary.spend
    }

    /// Returns the US dollars that count against the session's cap.
    pub fn used_in_session(&self) -> f64 {
        let spent = Spend::total(self.spend().values()).cost_usd;
        spent.unwrap_or_default() + self.set_aside_usd
    }

    /// Returns the US dollars that count against the open turn's cap.
    pub fn used_in_turn(&self) -> f64 {
        let used = |turn: &OpenTurn| turn.spend.cost_usd.unwrap_or_default() + turn.set_aside_usd;
        self.turn.as_ref().map_or(0.0, used)
    }

    pub fn summary(&self) -> SessionSummary {
        let status = match self.summary.outcome.unwrap_or_default() {
            _ if !self.requests.is_empty() => Status::Waiting,
            _ if self.pauses.values().any(|pause| pause.until.is_none()) => Status::Waiting,
            _ if self.turn.is_some() || !self.queued.is_empty() => Status::Running,
            Outcome::Interrupted => Status::Interrupted,
            Outcome::Failed => Status::Failed,
            _ => Status::Idle,
        };
        SessionSummary {
            status,
            ..self.summary.clone()
        }
    }

    /// Whether a turn was running at this time.
    pub fn was_running(&self, at: Timestamp) -> bool {
        self.spans.iter().any(|span| span.contains(&at))
    }

    /// Returns how long this turn has run, if it is the open one, as it is after a restart.
    pub fn time_in(&self, turn_id: &str) -> Duration {
        match &self.turn {
            Some(turn) if turn.id == turn_id => turn.clock.reading(Timestamp::now()),
            _ => Duration::ZERO,
        }
    }

    /// Returns the pause that will last longest. One that needs a person has no end.
    pub fn longest_pause(&self) -> Option<&Pause> {
        let pauses = self.pauses.values();
        pauses.max_by_key(|pause| pause.until.unwrap_or(Timestamp::MAX))
    }

    /// Returns a turn's prompt, if that turn has not started.
    pub fn queued_prompt(&self, turn_id: &str) -> Option<String> {
        let turn = self.queued.iter().find(|turn| turn.id == turn_id)?;
        Some(turn.prompt.clone())
    }

    /// Returns the receipt of the earlier prompt that came with this idempotency key.
    pub fn accepted_with(&self, key: Option<&str>) -> Option<Accepted> {
        self.accepted.get(key?).cloned()
    }

    /// Returns where the messages begin that hold a prompt which the model has not seen.
    pub fn unread_from(&self) -> usize {
        match &self.turn {
            Some(turn) if turn.steps == 0 && turn.has_task => self.task_at,
            _ => self.conversation.messages.len(),
        }
    }

    /// Returns the events that leave no call without a result and no request without an answer.
    pub fn loose_ends(&self) -> Vec<EventKind> {
        let mut events = self.withdrawals();
        let results = self.conversation.missing_results();
        events.extend(results.map(EventKind::ToolResult));
        events
    }

    /// Returns the same for a turn that will go on. Calls that only waited for an approval stay
    /// open, to be asked about again.
    pub fn loose_ends_of_suspension(&self) -> Vec<EventKind> {
        if self.conversation.calls_awaiting_approval().is_empty() {
            self.loose_ends()
        } else {
            self.withdrawals()
        }
    }

    fn withdrawals(&self) -> Vec<EventKind> {
        let withdraw = |request: &PermissionRequest| EventKind::PermissionResolved {
            request_id: request.request_id.clone(),
            decision: None,
        };
        self.requests.iter().map(withdraw).collect()
    }

    /// Returns the events that end these turns, which nothing is running.
    pub fn endings(&self, turn_ids: &[String], outcome: Outcome, error: &Error) -> Vec<EventKind> {
        let report_for = |id: &str| TurnReport::new(id, outcome, Some(error.clone()));
        let mut events = Vec::new();
        match &self.turn {
            Some(turn) if turn_ids.contains(&turn.id) => {
                events = self.loose_ends();
                let mut report = report_for(&turn.id);
                report.started = true;
                report.spend = turn.spend;
                events.push(EventKind::TurnCompleted(report));
            }
            Some(_) => {}
            None => events = self.loose_ends(),
        }
        for turn in &self.queued {
            if turn_ids.contains(&turn.id) {
                events.push(EventKind::TurnCompleted(report_for(&turn.id)));
            }
        }
        events
    }

    /// Takes in the next event.
    pub fn apply(&mut self, event: &Event) {
        self.summary.last_seq = event.seq.unwrap_or(self.summary.last_seq);
        if is_activity(&event.kind) {
            self.summary.updated_at = event.at;
        }
        self.count_crashes(&event.kind);
        match &event.kind {
            EventKind::SessionCreated(header) => self.create(header, event),
            EventKind::PromptFrozen {
                profile,
                sections,
                tools,
            } => {
                self.frozen = Some(Frozen {
                    profile: *profile,
                    sections: sections.clone(),
                    tools: tools.clone(),
                });
                self.reset_sections();
            }
            EventKind::SectionChanged(section) => self.change_section(section),
            EventKind::TurnQueued {
                turn_id,
                prompt,
                idempotency_key,
            } => {
                self.queued.push(QueuedTurn {
                    id: turn_id.clone(),
                    prompt: prompt.clone(),
                });
                if self.summary.title.is_empty() {
                    self.summary.title = headline(prompt, 72);
                }
                self.remember(idempotency_key.as_deref(), turn_id);
            }
            EventKind::TurnSteered {
                turn_id,
                prompt,
                idempotency_key,
            } => {
                self.steering.push_back(prompt.clone());
                self.remember(idempotency_key.as_deref(), turn_id);
            }
            EventKind::TurnStarted {
                turn_id,
                prompt,
                model,
                command,
                mode,
            } => {
                self.start_turn(turn_id, event.at);
                if !model.is_empty() {
                    self.summary.model = Some(model.clone());
                }
                self.summary.mode.clone_from(mode);
                if !command {
                    self.assign(prompt);
                }
            }
            EventKind::ModeChanged { mode } => self.summary.mode.clone_from(mode),
            EventKind::TurnSuspended {
                turn_id,
                unapproved,
                crashed,
            } => {
                // A subagent that goes on shows its pause again.
                self.pauses.retain(|id, _| id == turn_id);
                self.running.clear();
                if let Some(turn) = &mut self.turn {
                    turn.suspended = true;
                    turn.unapproved = unapproved.clone().or(turn.unapproved.take());
                }
                self.set_clock(if *crashed { self.last_alive } else { event.at });
            }
            EventKind::TurnRecovering { .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.was_recovered = true;
                }
            }
            EventKind::TurnResumed { .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.suspended = false;
                }
                self.set_clock(event.at);
            }
            EventKind::TurnPaused { turn_id, pause } => {
                self.pauses.insert(turn_id.clone(), pause.clone());
                self.set_clock(event.at);
            }
            EventKind::TurnUnpaused { turn_id } => {
                self.pauses.remove(turn_id);
                self.set_clock(event.at);
            }
            EventKind::PermissionMissed { error } => {
                if let Some(turn) = &mut self.turn {
                    turn.unapproved.get_or_insert_with(|| error.clone());
                }
            }
            EventKind::TurnCompleted(report) => self.complete_turn(report, event.at),
            EventKind::MailDelivered { text, through } => {
                self.mail_cursor = *through;
                self.add_context("mail", text);
            }
            EventKind::ContextCompacted(compacted) => self.compact(compacted),
            EventKind::ContextAdded { source, text } if source == COMMAND => self.assign(text),
            EventKind::ContextAdded { source, text } => self.add_context(source, text),
            EventKind::ProviderResponse {
                model,
                content,
                stop_reason,
                usage,
                cost_usd,
            } => {
                self.charge(model, Spend::of_call(*usage, *cost_usd));
                self.add_reply(model, content, *stop_reason, usage);
            }
            EventKind::ProviderUsage {
                model,
                usage,
                cost_usd,
            } => self.charge(model, Spend::of_call(*usage, *cost_usd)),
            EventKind::PermissionRequested(request) => {
                self.conversation.mark_asked_about(&request.call_id, true);
                self.requests.push(request.clone());
            }
            EventKind::PermissionResolved {
                request_id,
                decision,
            } => self.resolve(request_id, *decision),
            EventKind::RulesAllowed { rules } => self.rules.add(rules),
            EventKind::SecretRedacted { marker } => self.markers.push(marker.clone()),
            EventKind::AddressesGiven { digests } => {
                self.given_addresses.extend(digests.iter().cloned());
            }
            EventKind::TasksHandedOut { names, budget_usd } => {
                let budget = budget_usd.unwrap_or_default();
                self.tasks_handed_out += names.len();
                self.set_aside_usd += budget;
                if let Some(turn) = &mut self.turn {
                    turn.set_aside_usd += budget;
                }
            }
            EventKind::HostApproved { host } => {
                self.approved_hosts.insert(host.clone());
            }
            EventKind::ToolStarted {
                call_id,
                name,
                subject,
                ..
            } => {
                if self.turn.is_some() {
                    self.running.push(RunningCall {
                        call_id: call_id.clone(),
                        name: name.clone(),
                        subject: headline(subject, 200),
                        started_at: event.at,
                    });
                }
                self.conversation.mark_started(call_id);
            }
            EventKind::ToolResult(result) => self.add_result(result),
            _ => {}
        }
        // The next process writes these two when it repairs the journal.
        if !matches!(
            event.kind,
            EventKind::JournalRepaired { .. } | EventKind::Notice { .. }
        ) {
            self.last_alive = event.at;
        }
    }

    /// Notes what an event says about crashes, before it changes the rest of the state.
    fn count_crashes(&mut self, kind: &EventKind) {
        let is_at_work = self.turn.as_ref().is_some_and(|turn| !turn.suspended);
        match kind {
            EventKind::TurnRecovering { excused, .. } => {
                if *excused {
                    self.crashes = Crashes::default();
                }
                self.crashes.note_attempt();
            }
            EventKind::TurnSuspended { crashed: true, .. } => {
                self.crashes.note_crash(self.calls_at_work());
            }
            EventKind::TurnSuspended { .. } => self.crashes.note_suspension(),
            EventKind::TurnCompleted(report) if self.is_first(&report.turn_id) => {
                self.crashes = Crashes::default();
            }
            EventKind::ToolResult(result) if is_at_work => {
                self.crashes.note_finished(&result.name);
                let mut running = self.running.iter();
                if let Some(call) = running.find(|call| call.call_id == result.call_id) {
                    self.crashes.note_finished(&describe(call));
                }
            }
            // The turn is waiting for a subagent, which has got a step further.
            EventKind::ProviderUsage { .. } if self.is_waiting_on_work() => {
                self.crashes = Crashes::default();
            }
            EventKind::ProviderResponse { .. }
            | EventKind::ProviderRetry { .. }
            | EventKind::PermissionRequested(_)
            | EventKind::TurnPaused { .. }
                if is_at_work =>
            {
                self.crashes.note_progress();
            }
            _ => {}
        }
    }

    /// Describes the calls that could bring a process down now: those that run, or else the one
    /// that is being prepared.
    fn calls_at_work(&self) -> Vec<String> {
        if !self.requests.is_empty() || !self.pauses.is_empty() {
            return Vec::new();
        }
        if self.running.is_empty() {
            return Vec::from_iter(self.conversation.next_tool().map(String::from));
        }
        self.running.iter().map(describe).collect()
    }

    fn is_waiting_on_work(&self) -> bool {
        !self.running.is_empty() || self.turn.as_ref().is_some_and(|turn| turn.has_answered)
    }

    /// Whether this is the oldest of the turns that have not ended.
    fn is_first(&self, turn_id: &str) -> bool {
        match &self.turn {
            Some(turn) => turn.id == turn_id,
            None => self.queued.first().is_some_and(|turn| turn.id == turn_id),
        }
    }

    /// Has the open turn's clock run or stand from this moment on, as its state calls for.
    fn set_clock(&mut self, at: Timestamp) {
        if let Some(turn) = &mut self.turn {
            let is_paused = !self.pauses.is_empty();
            turn.has_paused |= is_paused;
            turn.clock.set(!turn.suspended && !is_paused, at);
        }
    }

    fn add_context(&mut self, source: &str, text: &str) {
        if source == EventKind::STEERING_SOURCE {
            self.steering.pop_front();
        }
        if let Some(turn) = &mut self.turn {
            turn.has_answered &= source == AGENT;
            turn.failed_verifications += u32::from(source == VERIFY);
        }
        self.conversation.say(text);
    }

    fn resolve(&mut self, request_id: &str, decision: Option<Decision>) {
        let is_meant = |request: &mut PermissionRequest| request.request_id == request_id;
        for request in self.requests.extract_if(.., is_meant) {
            if decision == Some(Decision::Deny) {
                self.conversation.mark_asked_about(&request.call_id, false);
            }
        }
    }

    fn create(&mut self, header: &SessionHeader, event: &Event) {
        let summary = &mut self.summary;
        summary.id.clone_from(&event.session_id);
        summary.name.clone_from(&header.name);
        summary.project.clone_from(&header.project);
        summary.main_checkout.clone_from(&header.main_checkout);
        summary.branch.clone_from(&header.branch);
        summary.parent.clone_from(&header.parent);
        summary.origin = header.origin;
        summary.created_at = event.at;
    }

    /// Takes the model to know the sections as they were frozen.
    fn reset_sections(&mut self) {
        let frozen = self.frozen.iter().flat_map(|frozen| &frozen.sections);
        self.sections = frozen
            .map(|section| (section.name.clone(), section.text.clone()))
            .collect();
    }

    fn change_section(&mut self, Section { name, text }: &Section) {
        self.sections.insert(name.clone(), text.clone());
        let news = if text.is_empty() {
            format!("[The \"{name}\" part of your instructions no longer applies.]")
        } else {
            format!("[The \"{name}\" part of your instructions is now:]\n{text}")
        };
        self.conversation.say(&news);
    }

    /// Keeps the receipt for a prompt, so that sending it again changes nothing.
    fn remember(&mut self, key: Option<&str>, turn_id: &str) {
        if let Some(key) = key {
            let accepted = Accepted {
                turn_id: turn_id.into(),
                after_seq: self.last_seq() - 1,
                needs_running: false,
            };
            self.accepted.insert(key.into(), accepted);
        }
    }

    fn start_turn(&mut self, turn_id: &str, at: Timestamp) {
        self.queued.retain(|turn| turn.id != turn_id);
        self.conversation.close_calls();
        self.spans.push(at..Timestamp::MAX);
        self.turn = Some(OpenTurn {
            id: turn_id.into(),
            ..OpenTurn::default()
        });
        self.set_clock(at);
    }

    /// Gives the model a task. One that was cut short stays before it, or "continue" would take the
    /// real request's place.
    fn assign(&mut self, task: &str) {
        let earlier = std::mem::take(&mut self.task);
        self.task = if self.task_is_done || earlier.is_empty() {
            task.into()
        } else {
            let earlier = keep_ends(earlier, EARLIER_TASK_BYTES);
            format!("{earlier}\n\n[And then:]\n{task}")
        };
        self.task_is_done = false;
        self.task_at = self.conversation.messages.len();
        if let Some(turn) = &mut self.turn {
            turn.has_task = true;
        }
        self.conversation.say(task);
    }

    /// Ends a turn. Words that were acknowledged but never reached the model stay for the next one.
    fn complete_turn(&mut self, report: &TurnReport, at: Timestamp) {
        // Looking at a stopped session with a command must not make it one that mail wakes.
        let only_showed = self
            .turn
            .as_ref()
            .is_some_and(|turn| turn.id == report.turn_id && !turn.has_task);
        if !only_showed {
            self.summary.outcome = Some(report.outcome);
            self.summary.ending = Some(Ending::of(report));
            self.last_report = Some(report.clone());
        }
        self.pauses.remove(&report.turn_id);
        if let Some(position) = self
            .queued
            .iter()
            .position(|turn| turn.id == report.turn_id)
        {
            let prompt = self.queued.remove(position).prompt;
            if report.outcome == Outcome::Interrupted && parse_command(&prompt).is_none() {
                self.left_prompts.push(prompt);
            }
        } else if let Some(turn) = self.turn.take_if(|turn| turn.id == report.turn_id) {
            self.running.clear();
            self.pauses.clear();
            self.task_is_done |= turn.has_task && report.outcome == Outcome::Completed;
            self.conversation.close_calls();
            for text in self.steering.drain(..) {
                self.conversation.say(&text);
            }
        }
        if self.turn.is_some() {
            return;
        }
        for prompt in self.left_prompts.drain(..) {
            self.conversation.say(&prompt);
        }
        if let Some(span) = self.spans.last_mut() {
            span.end = span.end.min(at);
        }
    }

    fn charge(&mut self, model: &str, call: Spend) {
        *self.summary.spend.entry(model.into()).or_default() += call;
        if let Some(turn) = &mut self.turn {
            turn.spend += call;
        }
    }

    fn add_reply(
        &mut self,
        model: &str,
        content: &[Block],
        stop_reason: StopReason,
        usage: &Usage,
    ) {
        if let Some(turn) = &mut self.turn {
            turn.steps += 1;
            let calls = content.iter().filter_map(Block::as_call).count() as u32;
            turn.tool_calls += calls;
            turn.has_answered = calls == 0
                && stop_reason == StopReason::Finished
                && !Block::text_of(content).trim().is_empty();
        }
        self.conversation.close_calls();
        if usage.context_tokens() > 0 {
            self.measured = Measured {
                messages: self.conversation.messages.len(),
                tokens: usage.context_tokens(),
            };
        }
        self.knowledge.count_reply();
        self.conversation.add_reply(model, content);
    }

    fn add_result(&mut self, result: &ToolResult) {
        self.running.retain(|call| call.call_id != result.call_id);
        self.seen.extend(result.files.clone());
        let is_the_models = self.conversation.add_result(result);
        if is_the_models {
            for sighting in &result.sightings {
                self.knowledge.learn(&result.call_id, sighting);
            }
        }
    }

    fn compact(&mut self, compacted: &Compacted) {
        self.measured = Measured::default();
        self.conversation.elide(&compacted.elided);
        self.knowledge
            .keep_calls(|call| !compacted.elided.contains_key(call));
        let Some(summary) = &compacted.summary else {
            return;
        };
        let cut = self
            .conversation
            .summarise(summary, compacted.kept_messages);
        let kept = self.conversation.answered_calls();
        self.knowledge.keep_calls(|call| kept.contains(call));
        self.task_at = (self.task_at + 1).saturating_sub(cut);
        // The messages that told of changes to the prompt may have gone.
        self.reset_sections();
    }
}

fn describe(call: &RunningCall) -> String {
    format!("{} {}", call.name, call.subject).trim_end().into()
}

/// Whether an event counts as work in the session. Recovery also writes events, and looking at a
/// crashed session must not make it the latest.
fn is_activity(kind: &EventKind) -> bool {
    match kind {
        EventKind::TurnCompleted(report) => report.outcome != Outcome::Interrupted,
        EventKind::ToolResult(_) | EventKind::PermissionResolved { .. } => false,
        EventKind::Notice { .. } | EventKind::JournalRepaired { .. } => false,
        _ => true,
    }
}
