//! What lasts from turn to turn: the journal, the plugins, and who is attached.
//!
//! The methods that do work in a session, such as running a turn, are in `entry_points`.

mod family;
mod plugins;
mod recovery;
mod requests;
mod running;
mod windows;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once};

use tokio::sync::{mpsc, watch};
use wstack_api::protocol::methods::Activity;
use wstack_api::protocol::{
    Counters, Decision, PermissionRequest, SessionHeader, SessionSummary, TurnReport,
};
use wstack_api::{BoxFuture, Error, Event, EventKind, Instance, ProjectScope, Result, Store, lock};

pub(crate) use self::family::Family;
pub use self::family::Sponsor;
pub use self::plugins::Selected;
pub(crate) use self::plugins::{FoundTool, Plugins};
pub(crate) use self::requests::Answer;
use self::requests::Requests;
use self::running::TurnSlot;
pub(crate) use self::running::{Refusals, RunningTurn};
pub(crate) use self::windows::KnownWindows;
use crate::editors::{EditorSeat, Editors};
use crate::journal::{Accepted, Feed, Recorder, SessionStore};
use crate::permission::SessionRules;
use crate::process::Processes;
use crate::retry::backoff::Backoff;
use crate::spending::Caps;
use crate::tool_pipeline::{HostAnswer, HostQuestion};
use crate::writes::PathLocks;

/// One conversation with its plugins. The caller runs one turn at a time.
pub struct Session {
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) plugins: Arc<Plugins>,
    pub(crate) processes: Processes,
    pub(crate) locks: Arc<PathLocks>,
    pub(crate) backoff: Arc<Backoff>,
    pub(crate) counters: Arc<Mutex<Counters>>,
    pub(crate) requests: Requests,
    pub(crate) editors: Editors,
    pub(crate) running: TurnSlot,
    pub(crate) windows: Arc<KnownWindows>,
    /// Each person who is attached holds a receiver.
    pub(crate) audience: watch::Sender<()>,
    /// Each client that waits for the session's events holds a receiver.
    pub(crate) followers: watch::Sender<()>,
    /// The closed origins that a person has opened for the session.
    pub(crate) opened_origins: Arc<Mutex<BTreeSet<String>>>,
    /// The id of the turn that ended last, if a plugin waits for the session's end.
    pub(crate) last_turn: Mutex<Option<String>>,
    /// Done once the scrubber knows the passwords that the model made up in an earlier process.
    pub(crate) recalled_passwords: Arc<Once>,
    /// The `verify` command, while it runs.
    verifying: Mutex<Option<String>>,
}

/// Shows a session as verifying until it is dropped.
pub(crate) struct Verifying<'a>(&'a Session);

impl Drop for Verifying<'_> {
    fn drop(&mut self) {
        *lock(&self.0.verifying) = None;
    }
}

/// What a session needs from the program around it.
#[non_exhaustive]
pub struct Resources {
    /// Keeps the events.
    pub journal: Arc<dyn SessionStore>,
    /// Keeps the plugins' documents for this session.
    pub plugin_store: Store,
    /// What the plugins of one project's sessions share.
    pub project: Arc<ProjectScope>,
    /// Runs programs.
    pub processes: Processes,
    /// Orders writes. Sessions that may write the same files must share these.
    pub locks: Arc<PathLocks>,
    /// Shares waits for a rate limit. Sessions that may use the same key should share this.
    pub backoff: Arc<Backoff>,
    /// Counts turns, calls and tokens. Sessions that share these are counted together.
    pub counters: Arc<Mutex<Counters>>,
    /// Gets every event, however far behind its reader is.
    pub(crate) tap: Option<mpsc::UnboundedSender<Arc<Event>>>,
}

impl Resources {
    /// Returns resources that keep everything in memory and share nothing.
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

impl Session {
    /// Starts a new session, and waits until its first event is stored.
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
            plugins: Arc::new(Plugins::new(resources.plugin_store, resources.project)),
            processes: resources.processes,
            locks: resources.locks,
            backoff: resources.backoff,
            counters: resources.counters,
            requests: Requests::default(),
            editors: Editors::default(),
            running: TurnSlot::default(),
            windows: Arc::default(),
            audience: watch::Sender::default(),
            followers: watch::Sender::default(),
            opened_origins: Arc::default(),
            last_turn: Mutex::default(),
            recalled_passwords: Arc::new(Once::new()),
            verifying: Mutex::default(),
        })
    }

    /// Returns the session's id.
    pub fn id(&self) -> &str {
        &self.recorder.session_id
    }

    /// Returns what the session is doing, without its background commands, which plugins own.
    pub fn activity(&self) -> Activity {
        let (calls, requests) = self
            .recorder
            .read(|state| (state.running.clone(), state.requests.clone()));
        Activity {
            session: self.summary(),
            calls,
            requests,
            verifying: lock(&self.verifying).clone(),
            pause: self.recorder.read(|state| state.longest_pause().cloned()),
            ..Activity::default()
        }
    }

    /// Puts the `verify` command in the session's activity, for as long as the value is held.
    pub(crate) fn begin_verifying(&self, command: String) -> Verifying<'_> {
        *lock(&self.verifying) = Some(command);
        Verifying(self)
    }

    /// Returns how the last turn ended that had work for the model, as `/compact` has not.
    pub fn last_report(&self) -> Option<TurnReport> {
        self.recorder.read(|state| state.last_report.clone())
    }

    /// Returns the summary. Its last event is the last one that is stored.
    pub fn summary(&self) -> SessionSummary {
        let last_seq = self.recorder.stored_seq();
        SessionSummary {
            last_seq,
            ..self.recorder.read(|state| state.summary())
        }
    }

    /// Makes the summary name the folders where they are. The journal has those of the session's
    /// first day.
    pub fn set_place(&self, project: PathBuf, main_checkout: Option<PathBuf>) {
        self.recorder.set_place(project, main_checkout);
    }

    /// Returns a place from which to follow the session's events.
    pub fn feed(&self) -> Feed {
        self.recorder.feed()
    }

    /// Stores events that the program around the session has to tell.
    pub async fn note(&self, events: impl IntoIterator<Item = EventKind>) -> Result<()> {
        self.recorder.record_with(|_, batch| batch.extend(events));
        self.recorder.commit().await
    }

    /// Returns the rules that people have allowed for this session, which its policy should follow.
    pub fn rules(&self) -> SessionRules {
        self.recorder.read(|state| state.rules.clone())
    }

    /// Returns how many tasks the agent has handed out.
    pub fn tasks_handed_out(&self) -> usize {
        self.recorder.read(|state| state.tasks_handed_out)
    }

    /// Returns the US dollars that the open turn has left, if its cap or the session's is set.
    pub fn budget_left(&self, caps: Caps) -> Option<f64> {
        self.recorder.read(|state| {
            let in_turn = caps.per_turn.map(|cap| cap.0 - state.used_in_turn());
            let in_session = caps.per_session.map(|cap| cap.0 - state.used_in_session());
            in_turn.into_iter().chain(in_session).reduce(f64::min)
        })
    }

    /// Returns the last message that has been delivered. No earlier one will be.
    pub fn mail_cursor(&self) -> u64 {
        self.recorder.read(|state| state.mail_cursor)
    }

    /// Whether a turn waits to be resumed.
    pub fn is_suspended(&self) -> bool {
        self.recorder
            .read(|state| state.turn.as_ref().is_some_and(|turn| turn.suspended))
    }

    /// Returns the receipt of the earlier prompt that came with this idempotency key.
    pub fn accepted_with(&self, key: Option<&str>) -> Option<Accepted> {
        self.recorder.read(|state| state.accepted_with(key))
    }

    /// Returns the turns that were accepted and have not ended, oldest first.
    pub fn open_turns(&self) -> Vec<String> {
        self.recorder.read(|state| {
            let started = state.turn.iter().map(|turn| turn.id.clone());
            let queued = state.queued.iter().map(|turn| turn.id.clone());
            started.chain(queued).collect()
        })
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

    /// Returns the running plugins, in hook order.
    pub fn plugins(&self) -> Arc<[Arc<Instance>]> {
        self.plugins.all()
    }

    /// Stops the plugins. The next [`use_plugins`](Self::use_plugins) starts them in this project.
    pub fn change_project(&self, project: Arc<ProjectScope>) {
        self.plugins.change_project(project);
    }

    /// Attaches a person. While the value is held, they are asked before a guard's block stands.
    pub fn attend(&self) -> impl Send + use<> {
        self.audience.subscribe()
    }

    /// Marks that someone is waiting. While the value is held, a provider's outage ends a turn
    /// after the usual retries.
    pub fn follow(&self) -> impl Send + use<> {
        self.followers.subscribe()
    }

    /// Returns whether a person is attached.
    pub fn is_attended(&self) -> bool {
        !self.audience.is_closed()
    }

    /// Returns whether any client waits for the session's events.
    pub fn is_followed(&self) -> bool {
        !self.followers.is_closed()
    }

    /// Attaches an editor. While the value is held, file tools ask it for its unsaved buffers.
    pub fn seat_editor(&self) -> EditorSeat {
        self.editors.seat()
    }

    /// Answers a `buffer.requested`. Returns false if nothing waits for that answer any more.
    pub fn answer_for_buffer(&self, request_id: &str, text: Option<String>) -> bool {
        self.editors.answer(request_id, text)
    }

    /// Has the running turn ask its people about a host. Returns `None` if no turn runs. The answer
    /// can be awaited without holding the session.
    pub fn ask_about_host(&self, question: HostQuestion) -> Option<BoxFuture<'static, HostAnswer>> {
        Some(self.running.get()?.connections().ask(question))
    }

    /// Answers the permission request that is named, or else the oldest one.
    pub async fn respond(
        &self,
        id: Option<&str>,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<PermissionRequest> {
        let answered = self.requests.respond(id, decision, reason).await?;
        answered.ok_or_else(|| {
            let message = format!("session {} is not waiting for that answer", self.id());
            Error::conflict(message).hint(
                "someone may have answered first; `wstack sessions list` shows who is waiting",
            )
        })
    }
}
