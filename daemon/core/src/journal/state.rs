//! What a session's events add up to. Live sessions and loaded ones are built by the same fold.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use wstack_api::protocol::methods::RunningCall;
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::protocol::{
    Compacted, Ending, Outcome, PermissionRequest, Section, SessionHeader, SessionSummary, Status,
    Timestamp, ToolResult, TurnReport,
};
use wstack_api::{Block, Error, Event, EventKind, Profile, Spend, Usage, parse_command};

use super::conversation::Conversation;
use super::knowledge::Knowledge;
use crate::permission::SessionRules;

/// The source of the prompt that a slash command stands for.
pub(crate) const COMMAND: &str = "command";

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

/// A turn that has started and has not ended.
#[derive(Clone, Default)]
pub(crate) struct OpenTurn {
    pub id: String,
    pub steps: u32,
    pub tool_calls: u32,
    pub spend: Spend,
    /// The US dollars that it has set aside for tasks.
    pub set_aside_usd: f64,
    /// False for a command that has nothing for the model.
    pub has_task: bool,
    pub suspended: bool,
    /// The error that the turn must end with once it has been resumed.
    pub unapproved: Option<Error>,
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

    /// Returns how long ago this turn started, if it is the open one, as it is after a restart.
    pub fn time_in(&self, turn_id: &str) -> Duration {
        match (&self.turn, self.spans.last()) {
            (Some(turn), Some(span)) if turn.id == turn_id => {
                let elapsed = Timestamp::now().duration_since(span.start);
                elapsed.try_into().unwrap_or_default()
            }
            _ => Duration::ZERO,
        }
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
        let requests = self
            .requests
            .iter()
            .map(|request| EventKind::PermissionResolved {
                request_id: request.request_id.clone(),
                decision: None,
            });
        let results = self.conversation.missing_results();
        requests.chain(results.map(EventKind::ToolResult)).collect()
    }

    /// Returns the events that close what a daemon's end left open.
    pub fn interruptions(&self) -> Vec<EventKind> {
        let error = Error::failed("the daemon stopped before the turn ended").hint(format!(
            "carry on with `wstack run --session {} \"continue\"`",
            self.summary.id
        ));
        let interrupted = |id: &str| TurnReport::new(id, Outcome::Interrupted, Some(error.clone()));
        let mut events = self.loose_ends();
        if let Some(turn) = &self.turn {
            let mut report = interrupted(&turn.id);
            report.started = true;
            report.spend = turn.spend;
            events.push(EventKind::TurnCompleted(report));
        }
        for turn in &self.queued {
            events.push(EventKind::TurnCompleted(interrupted(&turn.id)));
        }
        events
    }

    /// Takes in the next event.
    pub fn apply(&mut self, event: &Event) {
        self.summary.last_seq = event.seq.unwrap_or(self.summary.last_seq);
        if is_activity(&event.kind) {
            self.summary.updated_at = event.at;
        }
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
            EventKind::TurnSuspended { unapproved, .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.suspended = true;
                    turn.unapproved.clone_from(unapproved);
                }
            }
            EventKind::TurnResumed { .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.suspended = false;
                }
            }
            EventKind::TurnCompleted(report) => self.complete_turn(report, event.at),
            EventKind::MailDelivered { text, through } => {
                self.mail_cursor = *through;
                self.conversation.say(text);
            }
            EventKind::ContextCompacted(compacted) => self.compact(compacted),
            EventKind::ContextAdded { source, text } if source == COMMAND => self.assign(text),
            EventKind::ContextAdded { source, text } => {
                if source == EventKind::STEERING_SOURCE {
                    self.steering.pop_front();
                }
                self.conversation.say(text);
            }
            EventKind::ProviderResponse {
                model,
                content,
                usage,
                cost_usd,
                ..
            } => {
                self.charge(model, Spend::of_call(*usage, *cost_usd));
                self.add_reply(model, content, usage);
            }
            EventKind::ProviderUsage {
                model,
                usage,
                cost_usd,
            } => self.charge(model, Spend::of_call(*usage, *cost_usd)),
            EventKind::PermissionRequested(request) => self.requests.push(request.clone()),
            EventKind::PermissionResolved { request_id, .. } => {
                self.requests
                    .retain(|request| request.request_id != *request_id);
            }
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
        if let Some(position) = self
            .queued
            .iter()
            .position(|turn| turn.id == report.turn_id)
        {
            let prompt = self.queued.remove(position).prompt;
            if report.outcome == Outcome::Interrupted && parse_command(&prompt).is_none() {
                self.conversation.say(&prompt);
            }
        } else if let Some(turn) = self.turn.take_if(|turn| turn.id == report.turn_id) {
            self.running.clear();
            self.task_is_done |= turn.has_task && report.outcome == Outcome::Completed;
            self.conversation.close_calls();
            for text in self.steering.drain(..) {
                self.conversation.say(&text);
            }
        }
        if self.turn.is_none()
            && let Some(span) = self.spans.last_mut()
        {
            span.end = span.end.min(at);
        }
    }

    fn charge(&mut self, model: &str, call: Spend) {
        *self.summary.spend.entry(model.into()).or_default() += call;
        if let Some(turn) = &mut self.turn {
            turn.spend += call;
        }
    }

    fn add_reply(&mut self, model: &str, content: &[Block], usage: &Usage) {
        if let Some(turn) = &mut self.turn {
            turn.steps += 1;
            turn.tool_calls += content.iter().filter_map(Block::as_call).count() as u32;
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
