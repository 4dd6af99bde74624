//! A session in memory.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use wstack_api::{Environment, ModeStore, Store, blocking, lock};
use wstack_core::commands::{Overrides, overrides};
use wstack_core::process::Processes;
use wstack_core::{Author, CallSetup, Control, Resources, Session};
use wstack_protocol::framing::MAX_PROMPT_BYTES;
use wstack_protocol::methods::{ResumeTurn, StartTurn, TurnAccepted, UndoTurn};
use wstack_protocol::{
    Error, Event, EventKind, Result, SessionHeader, ToolCall, ToolResult, TurnReport, UndoReport,
};

use super::Settings;
use super::inbox::{Inbox, Job};
use super::store::JournalStore;
use crate::base::project::Project;
use crate::base::storage::{self, Journal, PluginFiles};
use crate::daemon::Daemon;
use crate::features::leases::Leases;
use crate::features::undo::Direction;

/// How long a suspended turn waits for `turn/resume` once its session is in memory again.
const RESUME_WITHIN: Duration = Duration::from_secs(20);
const MAX_QUEUED_TURNS: usize = 100;

pub struct Live {
    pub agent: Arc<Session>,
    pub journal: Arc<Journal>,
    pub project: Arc<Project>,
    pub inbox: Inbox,
    pub removed: CancellationToken,
    pub directory: PathBuf,
    pub(super) daemon: Weak<Daemon>,
    /// The mail cursor when mail last started a turn.
    pub woken_at: Mutex<Option<u64>>,
    /// The notice of a repair, until a turn has shown it to someone.
    untold: Mutex<Option<String>>,
    /// Who took over when the project moved. It must stay in memory as long as a subscriber holds
    /// this one.
    successor: OnceLock<Arc<Live>>,
    /// Held while a prompt is taken in, so that the inbox has the journal's order.
    pub settings: tokio::sync::Mutex<Settings>,
}

/// Whose doing a turn is.
#[derive(Clone, Copy, PartialEq)]
pub enum Starter {
    /// A client, a parent or a person's job.
    Caller,
    /// A job that an agent scheduled.
    AgentsJob,
    /// Mail to an idle session. It starts nothing if the session has become busy meanwhile.
    Mail { from_agent: bool },
    /// A daemon that takes over a suspended turn.
    Restart,
}

pub(super) fn directory(project: &Project, id: &str) -> PathBuf {
    project.state.join("sessions").join(id)
}

impl Live {
    pub fn exists(project: &Project, id: &str) -> bool {
        Journal::path_in(&directory(project, id))
            .metadata()
            .is_ok_and(|journal| journal.len() > 0)
    }

    pub async fn create(
        daemon: &Daemon,
        id: String,
        project: Arc<Project>,
        header: SessionHeader,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let (directory, stored) = (directory(&project, &id), settings.clone());
        let (journal, _) = blocking(move || {
            stored
                .save(&directory)
                .and_then(|()| Journal::open(&directory))
        })
        .await?;
        let main_checkout = Some(project.main.clone()).filter(|main| *main != project.root);
        let header = SessionHeader {
            format: storage::FORMAT,
            project: project.root.clone(),
            main_checkout,
            ..header
        };
        let journal = Arc::new(journal);
        let removed = CancellationToken::new();
        let resources = resources(daemon, &project, &id, &journal, &removed);
        let agent = Session::create(id, header, resources).await?;
        Ok(Self::assemble(
            daemon, agent, journal, project, settings, removed,
        ))
    }

    pub(super) async fn load(
        daemon: &Daemon,
        id: String,
        project: Arc<Project>,
    ) -> Result<Arc<Self>> {
        let directory = directory(&project, &id);
        let ((journal, events), settings) =
            blocking(move || Ok((Journal::open(&directory)?, Settings::load(&directory)?))).await?;
        let journal = Arc::new(journal);
        let removed = CancellationToken::new();
        let agent = Session::open(
            id.clone(),
            &events,
            resources(daemon, &project, &id, &journal, &removed),
        );
        let mut summary = agent.summary();
        daemon
            .projects
            .folders()
            .get_or_new(&project.root)
            .locate(&mut summary);
        agent.set_place(summary.project, summary.main_checkout);
        if !agent.is_suspended() && agent.summary().status.is_active() {
            agent.close_interrupted().await?;
            if agent.summary().origin != wstack_protocol::Origin::Person {
                Leases::of(&project).end_with(&id).await;
            }
        }
        let settings = settings.unwrap_or_else(|| Settings {
            cwd: project.root.clone(),
            ..Settings::default()
        });
        let live = Self::assemble(daemon, agent, journal, project, settings, removed);
        *lock(&live.untold) = repair_since_last_prompt(&events);
        if live.agent.is_suspended() {
            let waiting = live.clone();
            tokio::spawn(async move {
                tokio::time::sleep(RESUME_WITHIN).await;
                let _no_new_turn = waiting.settings.lock().await;
                waiting.close_abandoned().await
            });
        }
        Ok(live)
    }

    /// The session as it is set up for its project's present place. One that has a turn is left as
    /// it is.
    pub(super) async fn follow_project(self: Arc<Self>, daemon: &Daemon) -> Arc<Self> {
        let project = daemon.projects.at(self.agent.summary().project);
        if Arc::ptr_eq(&project, &self.project) {
            return self;
        }
        let settings = self.settings.lock().await;
        if !self.inbox.is_empty() {
            return self.clone();
        }
        let successor = self.successor.get_or_init(|| {
            self.agent.change_project(project.scope.clone());
            Self::assemble(
                daemon,
                self.agent.clone(),
                self.journal.clone(),
                project,
                settings.clone(),
                self.removed.clone(),
            )
        });
        successor.clone()
    }

    fn assemble(
        daemon: &Daemon,
        agent: Arc<Session>,
        journal: Arc<Journal>,
        project: Arc<Project>,
        mut settings: Settings,
        removed: CancellationToken,
    ) -> Arc<Self> {
        settings.cwd = project.present_place(settings.cwd);
        let directory = directory(&project, agent.id());
        let live = Arc::new(Self {
            agent,
            journal,
            project,
            inbox: Inbox::default(),
            removed,
            directory,
            daemon: daemon.me.clone(),
            woken_at: Mutex::default(),
            untold: Mutex::default(),
            successor: OnceLock::new(),
            settings: settings.into(),
        });
        daemon.sessions.keep(&live);
        live
    }

    pub async fn start_turn(
        self: &Arc<Self>,
        daemon: &Daemon,
        turn: StartTurn,
    ) -> Result<TurnAccepted> {
        self.start_turn_for(daemon, turn, Starter::Caller).await
    }

    pub async fn start_turn_for(
        self: &Arc<Self>,
        daemon: &Daemon,
        turn: StartTurn,
        starter: Starter,
    ) -> Result<TurnAccepted> {
        check_prompt(&turn.prompt)?;
        let _admitted = daemon.sessions.admit().await?;
        let is_unconfined = self
            .inbox
            .running()
            .is_some_and(|job| job.setup.call.scope.sandbox.is_none());
        if turn.steer && turn.options.sandbox == Some(true) && is_unconfined {
            return Err(Error::conflict(
                "the running turn has no sandbox, and cannot be given one",
            )
            .hint("leave out `--steer`, to queue a sandboxed turn behind it"));
        }
        let is_writable = self
            .inbox
            .running()
            .is_some_and(|job| !job.setup.call.scope.is_read_only());
        let asked_mode = turn
            .options
            .mode
            .as_deref()
            .filter(|_| turn.steer && is_writable);
        if let Some(mode) = asked_mode
            .map(|id| daemon.modes.find(id))
            .transpose()?
            .flatten()
            .filter(|it| it.read_only)
        {
            return Err(Error::conflict(format!(
                "the running turn cannot be put in {} mode",
                mode.id
            ))
            .hint("leave out `--steer`, to queue such a turn behind it"));
        }
        if turn.steer
            && let Some(accepted) = self
                .agent
                .steer(&turn.prompt, turn.idempotency_key.clone())
                .await?
        {
            return Ok(TurnAccepted {
                turn_id: accepted.turn_id,
                after_seq: accepted.after_seq,
            });
        }
        let mut settings = self.settings.lock().await;
        if self.removed.is_cancelled() {
            return Err(Error::not_found("the session has just been removed"));
        }
        if self.agent.open_turns().len() > MAX_QUEUED_TURNS {
            return Err(
                Error::limit(format!("{MAX_QUEUED_TURNS} turns are already queued"))
                    .hint("wait for them, or cancel them"),
            );
        }
        if starter != Starter::Caller && !self.agent.open_turns().is_empty() {
            return Err(Error::conflict("it has just started another turn"));
        }
        self.close_abandoned().await?;
        let (mut setup, options) = self
            .set_up_turn(
                daemon,
                &mut settings,
                turn.options,
                overrides(&turn.prompt),
                starter,
            )
            .await?;
        setup.warnings.extend(lock(&self.untold).take());
        setup.author = if starter == Starter::Caller && !options.for_parent {
            Author::Person
        } else {
            Author::Agent
        };
        let accepted = self
            .agent
            .accept(&turn.prompt, turn.idempotency_key, setup.clone())
            .await?;
        if accepted.needs_running {
            let job = Job {
                turn_id: accepted.turn_id.clone(),
                setup,
                control: Control::default(),
                options,
                parked: false,
            };
            self.enqueue(job, &daemon.sessions.work);
        }
        Ok(TurnAccepted {
            turn_id: accepted.turn_id,
            after_seq: accepted.after_seq,
        })
    }

    pub async fn resume_turn(
        self: &Arc<Self>,
        daemon: &Daemon,
        ResumeTurn {
            turn_id, options, ..
        }: ResumeTurn,
    ) -> Result<()> {
        let _admitted = daemon.sessions.admit().await?;
        let mut settings = self.settings.lock().await;
        if self
            .agent
            .open_turns()
            .into_iter()
            .find(|id| !self.inbox.holds(id))
            != Some(turn_id.clone())
        {
            return Err(Error::conflict(format!(
                "turn {turn_id} is not the next one waiting to be resumed"
            ))
            .hint("continue the session with a new prompt"));
        }
        let (setup, options) = self
            .set_up_turn(
                daemon,
                &mut settings,
                options,
                Overrides::default(),
                Starter::Restart,
            )
            .await?;
        self.enqueue(
            Job {
                turn_id,
                setup,
                control: Control::default(),
                options,
                parked: false,
            },
            &daemon.sessions.work,
        );
        Ok(())
    }

    pub async fn cancel(
        self: &Arc<Self>,
        daemon: &Daemon,
        turn_id: Option<&str>,
    ) -> Result<Vec<String>> {
        let _no_new_turn = self.settings.lock().await;
        self.close_abandoned().await?;
        let (ids, never_started) = self.inbox.cancel(turn_id);
        for job in never_started {
            self.agent
                .run_turn(&job.turn_id, job.setup, job.control)
                .await;
        }
        self.end_if_stopped(&daemon.sessions.work);
        if turn_id.is_none() {
            Leases::of(&self.project).end_with(self.agent.id()).await;
        }
        Ok(ids)
    }

    pub async fn revert(
        &self,
        daemon: &Daemon,
        direction: Direction,
        request: UndoTurn,
    ) -> Result<UndoReport> {
        let _admitted = daemon.sessions.admit().await?;
        // Held to the end, so that no turn starts meanwhile.
        let settings = self.settings.lock().await;
        self.close_abandoned().await?;
        if !self.agent.open_turns().is_empty() {
            let id = self.agent.id();
            return Err(Error::conflict(format!("session {id} is running"))
                .hint(format!("`wstack wait {id}` or `wstack cancel {id}` first")));
        }
        crate::features::undo::revert(
            daemon,
            self,
            Environment::new(settings.env.clone()),
            direction,
            request,
        )
        .await
    }

    pub async fn call_tool(
        &self,
        daemon: &Daemon,
        call: ToolCall,
        author: Author,
        setup: CallSetup,
    ) -> Result<ToolResult> {
        let (id, control, sessions) = (call.id.clone(), Control::default(), &daemon.sessions);
        let admitted = sessions.admit().await?;
        let _working = sessions.work.token();
        match lock(&sessions.calls).entry(id.clone()) {
            std::collections::hash_map::Entry::Vacant(free) => _ = free.insert(control.clone()),
            _ => {
                return Err(Error::conflict(format!("a call `{id}` is already running"))
                    .hint("choose another `callId`"));
            }
        }
        drop(admitted);
        let result = wstack_api::contain(self.agent.call_tool(call, author, setup, control)).await;
        lock(&sessions.calls).remove(&id);
        result
    }

    pub async fn events_after(&self, seq: u64, last: u64) -> Result<Vec<Event>> {
        let journal = self.journal.clone();
        blocking(move || journal.page(seq, last)).await
    }

    /// Waits until a turn that was accepted after event `seq` has ended. A suspended turn has not:
    /// also watch `Sessions::winding_down`.
    pub async fn end_of(&self, turn_id: &str, mut seq: u64) -> Result<TurnReport> {
        let report_in = |event: &Event| match &event.kind {
            EventKind::TurnCompleted(report) if report.turn_id == turn_id => Some(report.clone()),
            _ => None,
        };
        loop {
            let mut feed = self.agent.feed();
            while seq < feed.stored_seq {
                let page = self.events_after(seq, feed.stored_seq).await?;
                if let Some(report) = page.iter().find_map(report_in) {
                    return Ok(report);
                }
                seq += page.len() as u64;
            }
            while let Ok(event) = feed.events.recv().await {
                if let Some(report) = report_in(&event) {
                    return Ok(report);
                }
            }
        }
    }

    /// Marks an idle session as removed, which ends its subscriptions.
    pub(super) async fn retire(&self) -> Result<()> {
        let _no_new_turn = self.settings.lock().await;
        self.check_idle()?;
        self.removed.cancel();
        Ok(())
    }

    pub(super) fn check_idle(&self) -> Result<()> {
        if !self.inbox.is_empty() && self.agent.summary().status.is_active() {
            let id = self.agent.id();
            return Err(Error::conflict(format!("session {id} is running"))
                .hint(format!("stop it with `wstack cancel {id}` first")));
        }
        Ok(())
    }

    /// Ends turns that a restart left open and that nobody resumed.
    async fn close_abandoned(&self) -> Result<()> {
        if self.inbox.is_empty() && !self.agent.open_turns().is_empty() {
            self.agent.close_interrupted().await
        } else {
            Ok(())
        }
    }
}

fn resources(
    daemon: &Daemon,
    project: &Project,
    id: &str,
    journal: &Arc<Journal>,
    removed: &CancellationToken,
) -> Resources {
    let (index, changes) = (
        daemon.sessions.index.clone(),
        daemon.sessions.changes.clone(),
    );
    let mut resources = Resources::new(project.scope.clone());
    resources.journal = Arc::new(JournalStore {
        journal: journal.clone(),
        index,
        changes,
        reported: Mutex::default(),
        removed: removed.clone(),
    });
    resources.plugin_store = Store::new(Arc::new(PluginFiles::new(&directory(project, id))));
    resources.processes = Processes::watched_by(daemon.children.clone());
    resources.counters = daemon.counters.clone();
    (resources.locks, resources.backoff) = (daemon.locks.clone(), daemon.backoff.clone());
    resources
}

fn repair_since_last_prompt(events: &[Event]) -> Option<String> {
    let recent = events
        .rsplit(|event| matches!(event.kind, EventKind::TurnQueued { .. }))
        .next()?;
    recent
        .windows(2)
        .find_map(|pair| match (&pair[0].kind, &pair[1].kind) {
            (EventKind::JournalRepaired { .. }, EventKind::Notice { message, .. }) => {
                Some(message.clone())
            }
            _ => None,
        })
}

fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty").hint("say what the agent should do"));
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        return Err(Error::invalid(format!(
            "the prompt is longer than {} MiB",
            MAX_PROMPT_BYTES >> 20
        ))
        .hint("save the text in a file, and name the file in the prompt"));
    }
    Ok(())
}
