use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once, Weak};

use tokio::sync::{mpsc, watch};

use wstack_api::protocol::methods::Activity;
use wstack_api::protocol::{
    Counters, Decision, Outcome, PermissionRequest, SessionHeader, SessionSummary, ToolResult,
    TurnReport,
};
use wstack_api::secrets::Scrubber;
use wstack_api::{
    Error, Event, EventKind, Instance, Occasion, ProjectScope, Result, Store, ToolCall, lock,
};

use crate::approval::Approvals;
use crate::editor::{EditorSeat, Editors};
use crate::plugins::Plugins;
use crate::process::Processes;
use crate::recorder::Recorder;
use crate::turn::Turn;
use crate::{
    Author, Backoff, CallSetup, Control, Feed, PathLocks, Selected, SessionStore, Setup, TurnSetup,
    new_id,
};

/// What a session needs from the program around it.
#[non_exhaustive]
pub struct Resources {
    pub journal: Arc<dyn SessionStore>,
    pub plugin_store: Store,
    pub project: Arc<ProjectScope>,
    pub processes: Processes,
    /// Sessions that may write the same files must share these.
    pub locks: Arc<PathLocks>,
    /// Sessions that may use the same key should share this.
    pub backoff: Arc<Backoff>,
    /// Sessions that share these are counted together.
    pub counters: Arc<Mutex<Counters>>,
    /// Gets every event, however far behind its reader is.
    pub(crate) tap: Option<mpsc::UnboundedSender<Arc<Event>>>,
}

impl Resources {
    /// Keeps everything in memory.
    pub fn new(project: Arc<ProjectScope>) -> Self {
        Self {
            journal: Arc::new(Mutex::new(Vec::new())),
            plugin_store: Store::in_memory(),
            project,
            processes: Processes::default(),
            locks: Arc::default(),
            backoff: Arc::default(),
            counters: Arc::default(),
            tap: None,
        }
    }
}

/// A prompt is stored.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Accepted {
    pub turn_id: String,
    /// The last event before the prompt.
    pub after_seq: u64,
    /// False if the prompt joined a running turn or had been sent before.
    pub needs_running: bool,
}

/// One conversation with its plugins. The caller runs one turn at a time.
pub struct Session {
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) plugins: Plugins,
    pub(crate) approvals: Approvals,
    pub(crate) editors: Editors,
    pub(crate) processes: Processes,
    pub(crate) locks: Arc<PathLocks>,
    pub(crate) backoff: Arc<Backoff>,
    pub(crate) counters: Arc<Mutex<Counters>>,
    /// The id of the turn that ended last, if a plugin waits for the session's end.
    pub(crate) last_turn: Mutex<String>,
    /// Each client that waits for the session's events holds a receiver.
    pub(crate) followers: watch::Sender<()>,
    /// The context window that a refusal has shown, by model and by the size that config gave then.
    pub(crate) windows: Mutex<HashMap<(String, Option<u64>), u64>>,
    /// The context window that each model's server last said it has.
    pub(crate) served_windows: Mutex<HashMap<String, u64>>,
    /// The running turn, while it will still read steering.
    pub(crate) steerable: Mutex<Weak<Turn>>,
    /// Tells the scrubber of the passwords that the model made up before this daemon started.
    pub(crate) recalled_passwords: Once,
}

impl Session {
    pub async fn create(
        id: String,
        header: SessionHeader,
        resources: Resources,
    ) -> Result<Arc<Self>> {
        let session = Self::open(id, &[], resources);
        session.note([EventKind::SessionCreated(header)]).await?;
        Ok(session)
    }

    /// Continues from stored events. Follow with [`close_interrupted`](Self::close_interrupted).
    pub fn open(id: String, past: &[Event], resources: Resources) -> Arc<Self> {
        Arc::new(Self {
            recorder: Recorder::new(id, past, resources.journal, resources.tap),
            plugins: Plugins::new(resources.plugin_store, resources.project),
            approvals: Approvals::default(),
            editors: Editors::default(),
            processes: resources.processes,
            locks: resources.locks,
            backoff: resources.backoff,
            counters: resources.counters,
            last_turn: Mutex::default(),
            followers: watch::Sender::default(),
            windows: Mutex::default(),
            served_windows: Mutex::default(),
            steerable: Mutex::default(),
            recalled_passwords: Once::new(),
        })
    }

    pub fn id(&self) -> &str {
        &self.recorder.session_id
    }

    pub(crate) fn scrubber(&self) -> Arc<Scrubber> {
        self.plugins.project().scrubber().clone()
    }

    /// Without background commands, which are not the agent's own.
    pub fn activity(&self) -> Activity {
        let (calls, requests) = self
            .recorder
            .read(|state| (state.running.clone(), state.requests.clone()));
        Activity {
            session: self.summary(),
            calls,
            requests,
            background: Vec::new(),
        }
    }

    pub fn summary(&self) -> SessionSummary {
        let last_seq = self.recorder.stored_seq();
        SessionSummary {
            last_seq,
            ..self.recorder.read(|state| state.summary())
        }
    }

    /// Makes the summary name the folders where they are now. The journal has those of the
    /// session's first day.
    pub fn set_place(
        &self,
        project: std::path::PathBuf,
        main_checkout: Option<std::path::PathBuf>,
    ) {
        self.recorder.set_place(project, main_checkout);
    }

    /// Stops the plugins. The next [`use_plugins`](Self::use_plugins) starts them in this project.
    pub fn change_project(&self, project: Arc<ProjectScope>) {
        self.plugins.change_project(project);
    }

    pub fn feed(&self) -> Feed {
        self.recorder.feed()
    }

    /// While the value is held, a person is asked before a guard's block stands.
    pub fn attend(&self) -> impl Send + use<> {
        self.approvals.audience.subscribe()
    }

    /// While the value is held, someone is waiting, and a provider's outage ends a turn after the
    /// usual retries.
    pub fn follow(&self) -> impl Send + use<> {
        self.followers.subscribe()
    }

    /// While the value is held, file tools ask this editor for its unsaved buffers.
    pub fn seat_editor(&self) -> EditorSeat {
        self.editors.seat()
    }

    /// Answers a `buffer.requested`. False if nothing waits for that answer any more.
    pub fn answer_for_buffer(&self, request_id: &str, text: Option<String>) -> bool {
        self.editors.answer(request_id, text)
    }

    /// Stores events that the program around the session has to tell.
    pub async fn note(&self, events: impl IntoIterator<Item = EventKind>) -> Result<()> {
        self.recorder.record_with(|_| (events, ()));
        self.recorder.commit().await
    }

    /// Starts, restarts and drops plugins until these are the ones running. A running turn sees
    /// them at its next hook. Fails, and changes nothing, if a guard does not start.
    pub fn use_plugins(
        &self,
        selection: &[Selected],
        restart: impl Fn(&str) -> bool,
    ) -> Result<()> {
        self.plugins.select(selection, restart)
    }

    /// The running plugins, in hook order.
    pub fn plugins(&self) -> Arc<[Arc<Instance>]> {
        self.plugins.all()
    }

    /// Has scripts and servers find out what they offer. What fails shows in their health.
    pub async fn wake_plugins(self: &Arc<Self>, occasion: Occasion<'_>, setup: CallSetup) {
        let turn = Turn::new(self, String::new(), setup.into(), Control::default());
        _ = turn.wake(Occasion::Look).await;
        turn.wake_together(occasion).await;
    }

    /// No message up to this one will be delivered.
    pub fn mail_cursor(&self) -> u64 {
        self.recorder.read(|state| state.mail_cursor)
    }

    /// Whether a turn waits to be resumed.
    pub fn is_suspended(&self) -> bool {
        self.recorder
            .read(|state| state.turn.as_ref().is_some_and(|turn| turn.suspended))
    }

    /// The turns that were accepted and have not ended, oldest first.
    pub fn open_turns(&self) -> Vec<String> {
        self.recorder.read(|state| {
            let queued = state.queued.iter().map(|(id, _)| id.clone());
            state
                .turn
                .iter()
                .map(|turn| turn.id.clone())
                .chain(queued)
                .collect()
        })
    }

    /// Ends the turns that an earlier process left open. Nothing runs again.
    pub async fn close_interrupted(&self) -> Result<()> {
        self.recorder
            .record_with(|state| (state.interruptions(), ()));
        self.recorder.commit().await
    }

    /// Stores a prompt for a later [`run_turn`](Self::run_turn).
    pub async fn accept(
        self: &Arc<Self>,
        prompt: &str,
        key: Option<String>,
        setup: TurnSetup,
    ) -> Result<Accepted> {
        let turn = Turn::new(self, String::new(), setup.into(), Control::default());
        turn.refresh_secrets().await?;
        let prompt = turn.scrub(prompt.into()).await;
        turn.command_in(&prompt).await?;
        if turn.setup.is_persons_prompt {
            turn.note_addresses_in_prompt(&prompt);
        }
        let accepted = self.recorder.record_with(|state| {
            if let Some(earlier) = key.as_ref().and_then(|key| state.accepted.get(key)) {
                return (None, earlier.clone());
            }
            let accepted = Accepted {
                turn_id: new_id(),
                after_seq: state.last_seq(),
                needs_running: true,
            };
            (
                Some(EventKind::TurnQueued {
                    turn_id: accepted.turn_id.clone(),
                    prompt,
                    idempotency_key: key,
                }),
                accepted,
            )
        });
        let stored = self.recorder.commit().await;
        if let (Err(error), true) = (&stored, accepted.needs_running) {
            let report = TurnReport::new(&accepted.turn_id, Outcome::Failed, Some(error.clone()));
            self.recorder.record(EventKind::TurnCompleted(report));
        }
        stored.map(|()| accepted)
    }

    /// Gives a prompt to the running turn. `None` if no turn will take another step, or the prompt
    /// is a command.
    pub async fn steer(&self, prompt: &str, key: Option<String>) -> Result<Option<Accepted>> {
        let Some(turn) = lock(&self.steerable).upgrade() else {
            return Ok(None);
        };
        turn.refresh_secrets().await?;
        let prompt = turn.scrub(prompt.into()).await;
        if turn.command_in(&prompt).await?.is_some() {
            return Ok(None);
        }
        turn.note_addresses_in_prompt(&prompt);
        let accepted = self.recorder.record_with(|state| {
            if let Some(earlier) = key.as_ref().and_then(|key| state.accepted.get(key)) {
                return (None, Some(earlier.clone()));
            }
            if !Weak::ptr_eq(&lock(&self.steerable), &Arc::downgrade(&turn)) {
                return (None, None);
            }
            let accepted = Accepted {
                turn_id: turn.id.clone(),
                after_seq: state.last_seq(),
                needs_running: false,
            };
            (
                Some(EventKind::TurnSteered {
                    turn_id: turn.id.clone(),
                    prompt,
                    idempotency_key: key,
                }),
                Some(accepted),
            )
        });
        self.recorder.commit().await.map(|()| accepted)
    }

    /// Runs an accepted turn, or resumes a suspended one. `None` if it was suspended.
    pub async fn run_turn(
        self: &Arc<Self>,
        turn_id: &str,
        setup: TurnSetup,
        control: Control,
    ) -> Option<TurnReport> {
        Turn::new(self, turn_id.into(), setup.into(), control)
            .run()
            .await
    }

    /// Runs one tool call outside the conversation, through the same pipeline as the model's.
    pub async fn call_tool(
        self: &Arc<Self>,
        call: ToolCall,
        author: Author,
        setup: CallSetup,
        control: Control,
    ) -> Result<ToolResult> {
        let turn = Turn::new(
            self,
            String::new(),
            Setup {
                called_by_agent: author == Author::Agent,
                ..setup.into()
            },
            control,
        );
        turn.refresh_secrets().await?;
        turn.wake(Occasion::Turn).await?;
        let result = turn.call_alone(&call).await;
        self.recorder.commit().await.map(|()| result)
    }

    /// What each plugin says of the things that it needs.
    pub async fn check_up(
        self: &Arc<Self>,
        setup: CallSetup,
    ) -> Vec<(String, Vec<Result<String>>)> {
        let turn = Turn::new(self, String::new(), setup.into(), Control::default());
        turn.poll(&wstack_api::hooks::Checkup {}).await
    }

    /// Answers the oldest waiting request, or the one named.
    pub async fn respond(
        &self,
        id: Option<&str>,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<PermissionRequest> {
        self.approvals
            .respond(id, decision, reason)
            .await?
            .ok_or_else(|| {
                Error::conflict(format!(
                    "session {} is not waiting for that answer",
                    self.id()
                ))
                .hint(
                    "someone may have answered first; `wstack sessions list` shows who is waiting",
                )
            })
    }
}
