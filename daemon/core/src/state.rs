//! What a session's events add up to. Live sessions and loaded ones are built by the same fold.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use wstack_api::protocol::methods::RunningCall;
use wstack_api::protocol::text::{headline, keep_ends};
use wstack_api::protocol::{
    Compacted, Outcome, PermissionRequest, Section, SessionSummary, Status, Timestamp, ToolResult,
    TurnReport,
};
use wstack_api::{Block, Error, Event, EventKind, Message, Profile, Spend};

use crate::known_addresses::KnownAddresses;
use crate::sightings::Knowledge;
use crate::{Accepted, compaction};

pub(crate) const STEERING: &str = "steering";
/// The source of the prompt that a slash command stands for.
pub(crate) const COMMAND: &str = "command";

#[derive(Default)]
pub(crate) struct State {
    summary: SessionSummary,
    pub mail_cursor: u64,
    pub messages: Vec<Arc<Message>>,
    /// The last reply's calls, until all of them have results.
    open_calls: Vec<OpenCall>,
    /// Text that arrived between a call and its result, where no provider accepts it.
    held: Vec<Arc<Message>>,
    pub steering: VecDeque<String>,
    pub queued: Vec<(String, String)>,
    pub turn: Option<OpenTurn>,
    /// When each turn began, and when it ended.
    spans: Vec<std::ops::Range<Timestamp>>,
    /// The latest turn's prompt, after those of the turns before it that were cut short.
    pub task: String,
    task_is_done: bool,
    /// Where the latest prompt is in `messages`; 0 once a summary stands for it.
    pub task_at: usize,
    /// The provider's count of the last request, and how many messages that had.
    pub measured: Option<(usize, u64)>,
    pub requests: Vec<PermissionRequest>,
    pub running: Vec<RunningCall>,
    pub frozen: Option<Frozen>,
    /// The text that the model last got for each prompt section.
    pub sections: BTreeMap<String, String>,
    pub seen: HashMap<String, String>,
    pub addresses: KnownAddresses,
    pub knowledge: Knowledge,
    /// The redaction markers that stand for real secrets in this session.
    pub markers: Vec<String>,
    /// Hashes, since a long session has very many. A collision only gives a call another id.
    call_ids: HashSet<u64>,
    pub accepted: HashMap<String, Accepted>,
}

struct OpenCall {
    id: String,
    name: String,
    started: bool,
    result: Option<Message>,
}

#[derive(Default)]
pub(crate) struct OpenTurn {
    pub id: String,
    pub steps: u32,
    pub tool_calls: u32,
    pub spend: Spend,
    /// False for a command that has nothing for the model.
    pub has_task: bool,
    pub suspended: bool,
    pub unapproved: Option<Error>,
}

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
        events.iter().for_each(|event| state.apply(event));
        state
    }

    pub fn set_place(
        &mut self,
        project: std::path::PathBuf,
        main_checkout: Option<std::path::PathBuf>,
    ) {
        self.summary.project = project;
        self.summary.main_checkout = main_checkout;
    }

    pub fn last_seq(&self) -> u64 {
        self.summary.last_seq
    }

    pub fn spend(&self) -> &BTreeMap<String, Spend> {
        &self.summary.spend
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

    pub fn was_running(&self, at: Timestamp) -> bool {
        self.spans.iter().any(|span| span.contains(&at))
    }

    /// How long ago this turn started, if it is the open one, as it is after a restart.
    pub fn time_in(&self, turn_id: &str) -> std::time::Duration {
        let span = self
            .spans
            .last()
            .filter(|_| self.turn.as_ref().is_some_and(|turn| turn.id == turn_id));
        let elapsed = span.map(|span| Timestamp::now().duration_since(span.start));
        elapsed
            .and_then(|elapsed| elapsed.try_into().ok())
            .unwrap_or_default()
    }

    pub fn has_seen_call(&self, id: &str) -> bool {
        self.call_ids.contains(&self.call_ids.hasher().hash_one(id))
    }

    pub fn apply(&mut self, event: &Event) {
        self.summary.last_seq = event.seq.unwrap_or(self.summary.last_seq);
        if is_activity(&event.kind) {
            self.summary.updated_at = event.at;
        }
        match &event.kind {
            EventKind::SessionCreated(header) => {
                self.summary.id.clone_from(&event.session_id);
                self.summary.name.clone_from(&header.name);
                self.summary.project.clone_from(&header.project);
                self.summary.main_checkout.clone_from(&header.main_checkout);
                (self.summary.branch, self.summary.parent) =
                    (header.branch.clone(), header.parent.clone());
                (self.summary.origin, self.summary.created_at) = (header.origin, event.at);
            }
            EventKind::PromptFrozen {
                profile,
                sections,
                tools,
            } => {
                self.sections = sections
                    .iter()
                    .map(|it| (it.name.clone(), it.text.clone()))
                    .collect();
                self.frozen = Some(Frozen {
                    profile: *profile,
                    sections: sections.clone(),
                    tools: tools.clone(),
                });
            }
            EventKind::SectionChanged(Section { name, text }) => {
                self.sections.insert(name.clone(), text.clone());
                self.say(&match text.as_str() {
                    "" => format!("[The \"{name}\" part of your instructions no longer applies.]"),
                    text => format!("[The \"{name}\" part of your instructions is now:]\n{text}"),
                });
            }
            EventKind::TurnQueued {
                turn_id,
                prompt,
                idempotency_key,
            } => {
                self.queued.push((turn_id.clone(), prompt.clone()));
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
                self.queued.retain(|(id, _)| id != turn_id);
                self.close_calls();
                self.spans.push(event.at..Timestamp::MAX);
                self.turn = Some(OpenTurn {
                    id: turn_id.clone(),
                    ..OpenTurn::default()
                });
                self.summary.model = Some(model.clone())
                    .filter(|it| !it.is_empty())
                    .or(self.summary.model.take());
                self.summary.mode.clone_from(mode);
                if !command {
                    self.assign(prompt);
                }
            }
            EventKind::TurnSuspended { unapproved, .. } => {
                self.turn
                    .iter_mut()
                    .for_each(|it| (it.suspended, it.unapproved) = (true, unapproved.clone()));
            }
            EventKind::SecretRedacted { marker } => self.markers.push(marker.clone()),
            EventKind::TurnResumed { .. } => {
                self.turn.iter_mut().for_each(|it| it.suspended = false)
            }
            EventKind::TurnCompleted(report) => {
                self.complete(report);
                if let Some(span) = self.spans.last_mut().filter(|_| self.turn.is_none()) {
                    span.end = span.end.min(event.at);
                }
            }
            EventKind::MailDelivered { text, through } => {
                self.mail_cursor = *through;
                self.say(text);
            }
            EventKind::ContextCompacted(compacted) => self.compact(compacted),
            EventKind::ContextAdded { source, text } if source == COMMAND => self.assign(text),
            EventKind::ContextAdded { source, text } => {
                if source == STEERING {
                    self.steering.pop_front();
                }
                self.say(text);
            }
            EventKind::ProviderResponse {
                model,
                content,
                usage,
                cost_usd,
                ..
            } => {
                self.charge(model, Spend::of_call(*usage, *cost_usd));
                if let Some(turn) = &mut self.turn {
                    turn.steps += 1;
                    turn.tool_calls += content.iter().filter_map(Block::as_call).count() as u32;
                }
                self.close_calls();
                if usage.context_tokens() > 0 {
                    self.measured = Some((self.messages.len(), usage.context_tokens()));
                }
                self.knowledge.count_reply();
                self.reply(model, content);
            }
            EventKind::ProviderUsage {
                model,
                usage,
                cost_usd,
            } => self.charge(model, Spend::of_call(*usage, *cost_usd)),
            EventKind::PermissionRequested(request) => self.requests.push(request.clone()),
            EventKind::PermissionResolved { request_id, .. } => {
                self.requests.retain(|it| it.request_id != *request_id)
            }
            EventKind::AddressesGiven { digests } => {
                self.addresses.digests.extend(digests.iter().cloned())
            }
            EventKind::HostApproved { host } => {
                self.addresses.approved_hosts.insert(host.clone());
            }
            EventKind::ToolStarted {
                call_id,
                name,
                subject,
                ..
            } => {
                if self.turn.is_some() {
                    let (name, subject) = (name.clone(), headline(subject, 200));
                    self.running.push(RunningCall {
                        call_id: call_id.clone(),
                        name,
                        subject,
                        started_at: event.at,
                    });
                }
                self.open_calls
                    .iter_mut()
                    .filter(|call| call.id == *call_id)
                    .for_each(|call| call.started = true);
            }
            EventKind::ToolResult(result) => self.answer(result),
            _ => {}
        }
    }

    /// The events that leave no call without a result and no request without an answer.
    pub fn loose_ends(&self) -> Vec<EventKind> {
        let requests = self
            .requests
            .iter()
            .map(|it| EventKind::PermissionResolved {
                request_id: it.request_id.clone(),
                decision: None,
            });
        let calls = self.open_calls.iter().filter(|call| call.result.is_none());
        requests
            .chain(calls.map(|call| EventKind::ToolResult(call.unfinished())))
            .collect()
    }

    /// The events that close what a daemon's end left open.
    pub fn interruptions(&self) -> Vec<EventKind> {
        let error = Error::failed("the daemon stopped before the turn ended").hint(format!(
            "carry on with `wstack run --session {} \"continue\"`",
            self.summary.id
        ));
        let running = self.turn.iter().map(|turn| (&turn.id, Some(turn.spend)));
        let turns = running
            .chain(self.queued.iter().map(|(id, _)| (id, None)))
            .map(|(id, spend)| {
                let mut report = TurnReport::new(id, Outcome::Interrupted, Some(error.clone()));
                (report.started, report.spend) = (spend.is_some(), spend.unwrap_or_default());
                EventKind::TurnCompleted(report)
            });
        self.loose_ends().into_iter().chain(turns).collect()
    }

    fn remember(&mut self, key: Option<&str>, turn_id: &str) {
        let accepted = Accepted {
            turn_id: turn_id.into(),
            after_seq: self.last_seq() - 1,
            needs_running: false,
        };
        self.accepted
            .extend(key.map(|key| (key.to_owned(), accepted)));
    }

    fn charge(&mut self, model: &str, call: Spend) {
        *self.summary.spend.entry(model.into()).or_default() += call;
        self.turn.iter_mut().for_each(|turn| turn.spend += call);
    }

    fn say(&mut self, text: &str) {
        let place = if self.open_calls.is_empty() {
            &mut self.messages
        } else {
            &mut self.held
        };
        place.extend((!text.trim().is_empty()).then(|| Arc::new(Message::user(text))));
    }

    fn assign(&mut self, task: &str) {
        // Or "continue" would take the real request's place.
        self.task = match std::mem::take(&mut self.task_is_done) || self.task.is_empty() {
            true => task.into(),
            false => {
                format!(
                    "{}\n\n[And then:]\n{task}",
                    keep_ends(std::mem::take(&mut self.task), 16 << 10)
                )
            }
        };
        self.task_at = self.messages.len();
        self.turn.iter_mut().for_each(|turn| turn.has_task = true);
        self.say(task);
    }

    fn compact(
        &mut self,
        Compacted {
            elided,
            summary,
            kept_messages,
            ..
        }: &Compacted,
    ) {
        self.close_calls();
        self.measured = None;
        compaction::elide(&mut self.messages, elided);
        self.knowledge.keep_calls(|call| !elided.contains_key(call));
        let Some(summary) = summary else { return };
        let cut = compaction::boundary(
            &self.messages,
            self.messages.len().saturating_sub(*kept_messages),
        );
        self.messages
            .splice(..cut, [Arc::new(Message::user(summary))]);
        let kept: HashSet<_> = self
            .messages
            .iter()
            .filter_map(|message| answered_call(message))
            .collect();
        self.knowledge.keep_calls(|call| kept.contains(call));
        self.task_at = (self.task_at + 1).saturating_sub(cut);
        // The messages that told of changes to the prompt may have gone.
        let frozen = self.frozen.iter().flat_map(|frozen| &frozen.sections);
        self.sections = frozen
            .map(|it| (it.name.clone(), it.text.clone()))
            .collect();
    }

    fn reply(&mut self, model: &str, content: &[Block]) {
        for call in content.iter().filter_map(Block::as_call) {
            self.call_ids
                .insert(self.call_ids.hasher().hash_one(&call.id));
            self.open_calls.push(OpenCall {
                id: call.id.clone(),
                name: call.name.clone(),
                started: false,
                result: None,
            });
        }
        if !self.open_calls.is_empty() || !Block::text_of(content).trim().is_empty() {
            self.messages
                .push(Arc::new(Message::assistant(model, content.into())));
        }
    }

    fn answer(&mut self, result: &ToolResult) {
        self.running.retain(|call| call.call_id != result.call_id);
        self.seen.extend(result.files.clone());
        if let Some(call) = self
            .open_calls
            .iter_mut()
            .find(|call| call.id == result.call_id)
        {
            call.result = Some(message_of(result.clone()));
            for sighting in &result.sightings {
                self.knowledge.learn(&result.call_id, sighting);
            }
        }
        if self.open_calls.iter().all(|call| call.result.is_some()) {
            let answered = self.messages.len();
            self.close_calls();
            compaction::drop_old_images(&mut self.messages, answered);
        }
    }

    /// Puts results in the order of their calls. One is missing only where the journal was damaged.
    fn close_calls(&mut self) {
        for mut call in self.open_calls.drain(..) {
            self.messages.push(Arc::new(
                call.result
                    .take()
                    .unwrap_or_else(|| message_of(call.unfinished())),
            ));
        }
        self.messages.append(&mut self.held);
    }

    /// Words that were acknowledged but never reached the model stay for the next turn.
    fn complete(&mut self, report: &TurnReport) {
        // Looking at a stopped session with a command must not make it one that mail wakes.
        let only_showed = self
            .turn
            .as_ref()
            .is_some_and(|turn| turn.id == report.turn_id && !turn.has_task);
        if !only_showed {
            self.summary.outcome = Some(report.outcome);
        }
        if let Some(position) = self.queued.iter().position(|(id, _)| *id == report.turn_id) {
            let (_, prompt) = self.queued.remove(position);
            if report.outcome == Outcome::Interrupted
                && wstack_api::parse_command(&prompt).is_none()
            {
                self.say(&prompt);
            }
        } else if let Some(turn) = self.turn.take_if(|turn| turn.id == report.turn_id) {
            self.running.clear();
            self.task_is_done |= turn.has_task && report.outcome == Outcome::Completed;
            self.close_calls();
            std::mem::take(&mut self.steering)
                .iter()
                .for_each(|text| self.say(text));
        }
    }
}

impl OpenCall {
    fn unfinished(&self) -> ToolResult {
        let text = match self.started {
            true => {
                "This call was interrupted and may have had effects. Check before repeating it."
            }
            false => "This call did not run, because the work was interrupted before it.",
        };
        ToolResult::new(&self.id, &self.name, text, true)
    }
}

fn answered_call(message: &Message) -> Option<&str> {
    match message {
        Message::ToolResult { call_id, .. } => Some(call_id),
        _ => None,
    }
}

fn message_of(result: ToolResult) -> Message {
    Message::tool_result(result.call_id, result.content, result.is_error).with_images(result.images)
}

/// Recovery also writes events, and looking at a crashed session must not make it the latest.
fn is_activity(kind: &EventKind) -> bool {
    match kind {
        EventKind::TurnCompleted(report) => report.outcome != Outcome::Interrupted,
        EventKind::ToolResult(_) | EventKind::PermissionResolved { .. } => false,
        EventKind::Notice { .. } | EventKind::JournalRepaired { .. } => false,
        _ => true,
    }
}
