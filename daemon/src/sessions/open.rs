//! A session in memory, which takes in prompts and runs their turns one after another.

mod recovery;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::MutexGuard;
use tokio_util::sync::CancellationToken;
use wstack_api::{ModeStore, Shared, blocking, contain, lock};
use wstack_core::commands::{Overrides, overrides};
use wstack_core::{Accepted, Author, CallSetup, Control, Session};
use wstack_protocol::framing::MAX_PROMPT_BYTES;
use wstack_protocol::methods::{ResumeTurn, StartTurn, TurnAccepted, TurnOptions};
use wstack_protocol::{Approvals, Error, Event, EventKind, Result, ToolCall, ToolResult};

pub(super) use self::recovery::RESUME_WITHIN;
use super::admission::Admitted;
use super::queue::{QueuedTurn, TurnQueue};
use super::setup::{PreparedTurn, TurnRequest};
use super::store::{StoredSession, directory_in};
use super::{Admission, Features, Initiator, Resumables, Settings, SetupBuilder, Switch};
use crate::base::project::Project;
use crate::base::storage::Journal;

const MAX_QUEUED_TURNS: usize = 100;

/// A session in memory.
pub struct OpenSession {
    /// The conversation, its events and its plugins.
    pub agent: Arc<Session>,
    /// The project as it was when the session was opened. See [`Self::move_to`].
    pub project: Arc<Project>,
    /// The folder that holds its files.
    pub directory: PathBuf,
    /// Fires when the session is removed.
    pub removed: CancellationToken,
    journal: Arc<Journal>,
    queue: TurnQueue,
    /// Held while a prompt is taken in, so that the queue has the journal's order. So whoever holds
    /// it also keeps new turns out.
    settings: tokio::sync::Mutex<Settings>,
    /// The notice of a repair, until a turn has shown it to someone.
    untold_repair: Mutex<Option<String>>,
    /// Who took over when the project moved. It must stay in memory as long as a subscriber holds
    /// this one.
    successor: OnceLock<Arc<Self>>,
    attachments: Shared,
    services: SessionServices,
}

/// What every open session needs in order to take turns.
#[derive(Clone)]
pub struct SessionServices {
    /// The gate that its work passes.
    pub admission: Arc<Admission>,
    /// Sets its turns up.
    pub setups: Arc<SetupBuilder>,
    /// Those who hear of its life.
    pub features: Arc<Features>,
    /// The records of the turns that a later daemon would resume.
    pub resumables: Arc<Resumables>,
}

/// Keeps a session without a turn, and the daemon from stopping, for as long as it is held.
pub struct HeldIdle<'a> {
    /// The session's settings.
    pub settings: MutexGuard<'a, Settings>,
    _admitted: Admitted<'a>,
}

impl OpenSession {
    pub(super) fn new(
        stored: StoredSession,
        project: Arc<Project>,
        services: SessionServices,
    ) -> Arc<Self> {
        let mut settings = stored.settings;
        settings.cwd = project.present_place(settings.cwd);
        Arc::new(Self {
            directory: directory_in(&project.state, stored.agent.id()),
            agent: stored.agent,
            project,
            removed: stored.removed,
            journal: stored.journal,
            queue: TurnQueue::default(),
            settings: settings.into(),
            untold_repair: stored.untold_repair.into(),
            successor: OnceLock::new(),
            attachments: Shared::default(),
            services,
        })
    }

    /// Returns the session's id.
    pub fn id(&self) -> &str {
        self.agent.id()
    }

    /// Returns whether a turn is running, waiting or suspended here.
    pub fn has_turns(&self) -> bool {
        !self.queue.is_empty() || self.has_pending_turns()
    }

    /// Returns the token that fires when the daemon begins to stop.
    pub(super) fn winding_down(&self) -> &CancellationToken {
        self.services.admission.winding_down()
    }

    /// Returns the turn that is running.
    pub fn running_turn(&self) -> Option<QueuedTurn> {
        self.queue.first()
    }

    /// Returns the one `T` that a feature keeps for as long as the session stays in memory.
    pub fn attached<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.attachments.get()
    }

    /// Returns the settings, once no prompt is being taken in.
    pub async fn settings(&self) -> Settings {
        self.settings.lock().await.clone()
    }

    /// Changes the settings, and stores them.
    pub async fn change_settings(&self, change: impl FnOnce(&mut Settings)) -> Result<()> {
        let mut settings = self.settings.lock().await;
        let mut next = settings.clone();
        change(&mut next);
        settings.replace(next, &self.directory).await
    }

    /// Returns the next few stored events after `seq`, up to `last`.
    pub async fn events_after(&self, seq: u64, last: u64) -> Result<Vec<Event>> {
        let journal = self.journal.clone();
        blocking(move || journal.page(seq, last)).await
    }

    /// Returns whether the journal still has the event that a client knows by this number.
    pub fn has_event(&self, seq: u64) -> bool {
        seq <= self.agent.summary().last_seq && !self.journal.was_reused(seq)
    }

    /// Takes in a prompt. It joins the running turn if it asks to and can, and otherwise gets a
    /// turn of its own behind the others.
    pub async fn start_turn(
        self: &Arc<Self>,
        turn: StartTurn,
        initiator: Initiator,
    ) -> Result<TurnAccepted> {
        check_prompt(&turn.prompt)?;
        let _admitted = self.services.admission.admit().await?;
        if let Some(earlier) = self.agent.accepted_with(turn.idempotency_key.as_deref()) {
            // The earlier request may still be waiting for the disk.
            self.agent.note([]).await?;
            return Ok(acknowledgement(earlier));
        }
        if initiator == Initiator::Caller {
            self.take_up_before(&turn.options).await?;
        }
        if turn.steer {
            self.check_steering(&turn.options)?;
            let key = turn.idempotency_key.clone();
            if let Some(accepted) = self.agent.steer(&turn.prompt, key).await? {
                return Ok(acknowledgement(accepted));
            }
        }

        let mut settings = self.settings.lock().await;
        self.check_room(initiator)?;
        self.close_abandoned_turns().await?;
        self.check_none_pending()?;
        let overrides = overrides(&turn.prompt);
        let mut prepared = self
            .prepare_turn(&mut settings, turn.options, overrides, initiator)
            .await?;
        let repair = lock(&self.untold_repair).take();
        prepared.setup.warnings.extend(repair);

        let turn_id = wstack_core::new_id();
        let resumables = &self.services.resumables;
        if let Some(record) = self.record_for(&turn_id, &prepared, &settings) {
            resumables.save(record).await?;
        }
        let key = turn.idempotency_key;
        let setup = prepared.setup.clone();
        let accepting = self
            .agent
            .accept_as(turn_id.clone(), &turn.prompt, key, setup);
        let accepted = accepting.await;
        match &accepted {
            Ok(accepted) if accepted.needs_running => self.enqueue(turn_id, prepared),
            _ => resumables.remove(&turn_id),
        }
        let accepted = accepted?;
        Ok(acknowledgement(accepted))
    }

    /// Refuses steering that asks for less than the running turn may do, since it would get more.
    fn check_steering(&self, options: &TurnOptions) -> Result<()> {
        let Some(running) = self.running_turn() else {
            return Ok(());
        };
        let rights = running.handle.rights();
        if options.sandbox == Some(true) && (!rights.sandbox || rights.network) {
            let message = if rights.network {
                "the running turn's sandbox has a network, which cannot be closed"
            } else {
                "the running turn has no sandbox, and cannot be given one"
            };
            return Err(Error::conflict(message)
                .hint("leave out `--steer`, to queue a sandboxed turn behind it"));
        }
        if options.auto == Some(true) && rights.approvals == Approvals::Yolo {
            let message = "the running turn has `--yolo`, which allows more than `--auto`";
            return Err(Error::conflict(message)
                .hint("leave out `--steer`, to queue such a turn behind it"));
        }
        if !rights.read_only
            && let Some(id) = &options.mode
            && let Some(mode) = self.services.setups.modes.find(id)?
            && mode.read_only
        {
            let message = format!("the running turn cannot be put in {} mode", mode.id);
            return Err(Error::conflict(message)
                .hint("leave out `--steer`, to queue such a turn behind it"));
        }
        Ok(())
    }

    /// Changes the approvals or the mode of the running and the queued turns, at once.
    pub async fn switch(self: &Arc<Self>, switch: &Switch) -> Result<()> {
        let _admitted = self.services.admission.admit().await?;
        let mut settings = self.settings.lock().await;
        let setups = &self.services.setups;
        let mode = switch.mode.as_ref().map(|id| setups.modes.find(id));
        let mode_id = mode.transpose()?.map(|mode| mode.map(|mode| mode.id));
        // The turns are listed first, since one that ends meanwhile leaves the journal first.
        let mut turns = self.queue.all();
        if self.agent.open_turns().len() > turns.len() {
            let error = Error::unavailable("the session's turn is yet to be resumed");
            return Err(error.hint("try again in a moment"));
        }
        if switch.is_from_parent {
            turns.retain(|turn| turn.options.for_parent);
            if turns.is_empty() {
                return Ok(());
            }
        }

        let mut approvals = switch.approvals;
        let mut warning = None;
        for turn in &turns {
            let next = switch.prepare(turn, self, setups).await?;
            approvals = approvals.and(Some(next.standing.options.approvals()));
            warning = warning.or(next.warning.clone());
            self.queue.switch(&turn.id, next);
        }
        let mut events = Vec::from_iter(warning.map(EventKind::warning));
        if let Some(mode) = mode_id
            && mode != self.agent.summary().mode
        {
            events.push(EventKind::ModeChanged { mode });
        }
        let mut stored = self.record_switch().await;
        stored = stored.and(self.agent.note(events).await);
        if let Some(approvals) = approvals {
            let mut next = settings.clone();
            next.last_turn.set_approvals(approvals);
            stored = stored.and(settings.replace(next, &self.directory).await);
        }
        stored
    }

    /// Fails if the session cannot take another turn.
    fn check_room(&self, initiator: Initiator) -> Result<()> {
        if self.removed.is_cancelled() {
            return Err(Error::not_found("the session has just been removed"));
        }
        let open_turns = self.agent.open_turns().len();
        if open_turns > MAX_QUEUED_TURNS {
            let message = format!("{MAX_QUEUED_TURNS} turns are already queued");
            return Err(Error::limit(message).hint("wait for them, or cancel them"));
        }
        if initiator != Initiator::Caller && open_turns > 0 {
            return Err(Error::conflict("it has just started another turn"));
        }
        Ok(())
    }

    async fn prepare_turn(
        self: &Arc<Self>,
        settings: &mut Settings,
        options: TurnOptions,
        overrides: Overrides<'_>,
        initiator: Initiator,
    ) -> Result<PreparedTurn> {
        // The mode comes from the turns themselves, so that a turn that never starts does not take
        // the session out of a read-only mode.
        let usual_mode = match self.queue.last() {
            Some(turn) => turn.options.mode,
            None => self.agent.summary().mode,
        };
        let request = TurnRequest {
            options,
            overrides,
            initiator,
            usual_mode,
            is_settled: false,
        };
        self.services.setups.for_turn(self, settings, request).await
    }

    fn enqueue(self: &Arc<Self>, id: String, prepared: PreparedTurn) {
        let turn = QueuedTurn {
            id,
            setup: prepared.setup,
            handle: prepared.handle,
            rules: prepared.rules,
            options: prepared.options,
            control: Control::default(),
        };
        if self.queue.push(turn.clone()) {
            let work = self.services.admission.work();
            work.spawn(self.clone().run_turns(turn));
        }
    }

    /// Runs `turn`, which is the first in the queue, and then the rest. This is the session's one
    /// task.
    async fn run_turns(self: Arc<Self>, mut turn: QueuedTurn) {
        loop {
            let running = self
                .agent
                .run_turn(&turn.id, turn.setup.clone(), turn.control.clone());
            let Some(report) = running.await else {
                if self.queue.park() {
                    return;
                }
                continue;
            };
            // The log outlives the session, and an error's message may quote the conversation.
            let error = report.error.map(|error| format!("{:?}", error.kind));
            let outcome = report.outcome;
            tracing::info!(
                session = self.id(),
                turn = turn.id,
                ?outcome,
                error,
                "turn ended"
            );
            let next = self.queue.advance();
            self.services.resumables.remove(&turn.id);
            match next {
                Some(next) => turn = next,
                None => return self.announce_idleness(),
            }
        }
    }

    /// Tells the features on another task, so that the daemon does not count as busy meanwhile.
    fn announce_idleness(self: Arc<Self>) {
        if self.has_pending_turns() {
            return;
        }
        // A daemon that is stopping must stay until they have heard.
        let admission = &self.services.admission;
        let is_stopping = admission.winding_down().is_cancelled();
        let working = is_stopping.then(|| admission.work().token());
        tokio::spawn(async move {
            for feature in self.services.features.all() {
                feature.went_idle(&self).await;
            }
            drop(working);
        });
    }

    /// Cancels one turn, or all of them. Returns the ids of those that it reached.
    pub async fn cancel(self: &Arc<Self>, turn_id: Option<&str>) -> Result<Vec<String>> {
        let _no_new_turn = self.settings.lock().await;
        self.close_abandoned_turns().await?;
        let mut cancelled = self.queue.cancel(turn_id);
        for turn in cancelled.never_started {
            // Running a cancelled turn only records its end.
            self.agent
                .run_turn(&turn.id, turn.setup, turn.control)
                .await;
            self.services.resumables.remove(&turn.id);
        }
        self.end_parked_turn_if_stopped();
        let pending = self.cancel_pending(turn_id).await?;
        if !pending.is_empty() && self.queue.is_empty() {
            self.clone().announce_idleness();
        }
        cancelled.ids.extend(pending);
        if turn_id.is_none() {
            for feature in self.services.features.all() {
                feature.cancelled(self).await;
            }
        }
        Ok(cancelled.ids)
    }

    /// Runs one tool call outside the conversation.
    pub async fn call_tool(
        &self,
        call: ToolCall,
        author: Author,
        setup: CallSetup,
    ) -> Result<ToolResult> {
        let running = self.services.admission.begin_call(&call.id).await?;
        let control = running.control.clone();
        contain(self.agent.call_tool(call, author, setup, control)).await
    }

    /// Keeps turns from starting, for work such as undo. Fails if the session has a turn.
    pub async fn hold_idle(&self) -> Result<HeldIdle<'_>> {
        let admitted = self.services.admission.admit().await?;
        let settings = self.settings.lock().await;
        self.close_abandoned_turns().await?;
        if !self.agent.open_turns().is_empty() {
            let id = self.id();
            return Err(Error::conflict(format!("session {id} is running"))
                .hint(format!("`wstack wait {id}` or `wstack cancel {id}` first")));
        }
        Ok(HeldIdle {
            settings,
            _admitted: admitted,
        })
    }

    /// Returns the same session in `project`, which is its project's present place. One that has a
    /// turn is left as it is.
    pub(super) async fn move_to(self: Arc<Self>, project: Arc<Project>) -> Arc<Self> {
        if Arc::ptr_eq(&project, &self.project) {
            return self;
        }
        let settings = self.settings.lock().await;
        if self.has_turns() {
            return self.clone();
        }
        let successor = self.successor.get_or_init(|| {
            self.agent.change_project(project.scope.clone());
            let stored = StoredSession {
                agent: self.agent.clone(),
                journal: self.journal.clone(),
                settings: settings.clone(),
                removed: self.removed.clone(),
                untold_repair: None,
            };
            Self::new(stored, project, self.services.clone())
        });
        successor.clone()
    }

    pub(super) fn turns(&self) -> Vec<QueuedTurn> {
        self.queue.all()
    }

    /// Gives a turn that was stopped while it was suspended a task again, to record its end.
    pub(super) fn end_parked_turn_if_stopped(self: &Arc<Self>) {
        let work = self.services.admission.work();
        // A stop must not find the turn neither parked nor counted as work.
        let _working = work.token();
        if let Some(turn) = self.queue.unpark_if_stopped() {
            work.spawn(self.clone().run_turns(turn));
        }
    }

    /// Gives up the suspended turn and those behind it, for the next daemon to resume.
    pub(super) fn hand_over(&self) -> Vec<ResumeTurn> {
        let resume = |turn: QueuedTurn| ResumeTurn {
            session_id: self.id().into(),
            turn_id: turn.id,
            options: turn.options,
        };
        self.queue.drain().into_iter().map(resume).collect()
    }

    /// Marks an idle session as removed, which ends its subscriptions.
    pub(super) async fn retire(&self) -> Result<()> {
        let _no_new_turn = self.settings.lock().await;
        self.check_idle()?;
        self.removed.cancel();
        Ok(())
    }

    pub(super) fn check_idle(&self) -> Result<()> {
        if self.has_turns() && self.agent.summary().status.is_active() {
            let id = self.id();
            return Err(Error::conflict(format!("session {id} is running"))
                .hint(format!("stop it with `wstack cancel {id}` first")));
        }
        Ok(())
    }
}

fn acknowledgement(accepted: Accepted) -> TurnAccepted {
    TurnAccepted {
        turn_id: accepted.turn_id,
        after_seq: accepted.after_seq,
    }
}

fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty").hint("say what the agent should do"));
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        let message = format!("the prompt is longer than {} MiB", MAX_PROMPT_BYTES >> 20);
        return Err(Error::invalid(message)
            .hint("save the text in a file, and name the file in the prompt"));
    }
    Ok(())
}
