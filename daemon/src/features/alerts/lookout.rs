//! Decides which changes of state a person should hear of.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_protocol::methods::{Activity, DaemonEvent};
use wstack_protocol::{
    Alert, AlertKind, Origin, Outcome, SessionSummary, TaskInfo, TaskReason, TaskState, Timestamp,
    TurnReport,
};

use super::wording::Subject;
use crate::sessions::{OpenSession, Sessions};

/// An alert, with what is needed to tell when it has been dealt with.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Concern {
    pub alert: Alert,
    /// The request that waits for approval. A session has at most one concern without any.
    #[serde(skip)]
    pub request_id: Option<String>,
    #[serde(skip)]
    pub is_of_job: bool,
    /// Whether it comes from a task's state, and so ends with that task's record.
    pub is_of_task: bool,
}

/// What one change of state means for the person.
pub struct Findings {
    pub obsolete: Obsolete,
    pub new: Vec<Concern>,
}

/// The concerns of one session that have been dealt with.
pub struct Obsolete {
    session_id: String,
    /// The requests that have been answered.
    requests: Vec<String>,
    /// Whether a turn that lacked a key or was silent has gone on.
    has_woken: bool,
    /// Whether the session has left whatever state it was in.
    has_moved_on: bool,
}

/// Who waits for a turn's end.
#[derive(Clone, Copy, PartialEq)]
pub enum TurnKind {
    /// A client started the turn and follows it.
    Attended,
    /// Mail started the turn, and its answer is for the sender.
    Woken,
    /// The turn was left to run by itself.
    Detached,
}

/// The kind of each session's latest turn. It outlasts the turn, because the next may be set up
/// before the end of this one has been looked at.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, TurnKind>>);

/// Reads changes of state, and remembers enough of them to raise each alert once.
pub struct Lookout {
    sessions: Arc<Sessions>,
    turns: Arc<Turns>,
    started: Timestamp,
    /// What has been seen of each session that has a turn.
    active: HashMap<String, Seen>,
    /// The sessions with a worktree whose turn ended before a person's eyes.
    watched_endings: HashSet<String>,
}

/// What a session was waiting for when it was last looked at.
#[derive(Default)]
struct Seen {
    requests: Vec<String>,
    lacks_key: bool,
}

impl Lookout {
    pub fn new(sessions: Arc<Sessions>, turns: Arc<Turns>) -> Self {
        Self {
            sessions,
            turns,
            started: Timestamp::now(),
            active: HashMap::new(),
            watched_endings: HashSet::new(),
        }
    }

    /// Returns what a change means, unless it is of a kind that means nothing.
    pub async fn inspect(&mut self, change: DaemonEvent) -> Option<Findings> {
        match change {
            DaemonEvent::SessionState { session, .. } if session.status.is_active() => {
                Some(self.inspect_active(&session))
            }
            DaemonEvent::SessionState { session, .. } => Some(self.inspect_idle(&session).await),
            DaemonEvent::TaskState { task } => Some(self.inspect_task(&task)),
            _ => None,
        }
    }

    /// Forgets a session that is gone.
    pub fn forget(&mut self, session_id: &str) {
        self.active.remove(session_id);
        self.watched_endings.remove(session_id);
        lock(&self.turns.0).remove(session_id);
    }

    /// Looks for requests and for a missing key in a session that has a turn.
    fn inspect_active(&mut self, summary: &SessionSummary) -> Findings {
        let session = self.sessions.registry().in_memory(&summary.id);
        let activity = session.map(|session| session.agent.activity());
        let Activity {
            mut requests,
            pause,
            ..
        } = activity.unwrap_or_default();
        // A subagent's request is also put to its parents, and is told of only as its own.
        requests.retain(|request| request.agent.is_none());
        // `task.state` speaks for a session with a worktree, and a parent lacks the same key.
        let speaks_for_itself = summary.branch.is_none() && summary.parent.is_none();
        let missing_key = pause.filter(|pause| pause.until.is_none() && speaks_for_itself);

        let now = Seen {
            requests: Vec::from_iter(requests.iter().map(|request| request.request_id.clone())),
            lacks_key: missing_key.is_some(),
        };
        let before = self.active.remove(&summary.id);
        let is_new_turn = before.is_none();
        let before = before.unwrap_or_default();
        if is_new_turn {
            self.watched_endings.remove(&summary.id);
        }
        requests.retain(|request| !before.requests.contains(&request.request_id));
        let missing_key = missing_key.filter(|_| !before.lacks_key);

        let mut new = Vec::new();
        if (!requests.is_empty() || missing_key.is_some()) && !self.is_followed(summary) {
            let subject = Subject::of_session(summary, self.sessions.registry());
            for request in requests {
                let mut concern = Concern::new(subject.needs_approval(&request), summary.origin);
                concern.request_id = Some(request.request_id);
                new.push(concern);
            }
            if let Some(pause) = missing_key {
                let alert = subject.lacks_key(&pause.message, pause.hint.as_deref());
                new.push(Concern::new(alert, summary.origin));
            }
        }

        let mut answered = before.requests;
        answered.retain(|id| !now.requests.contains(id));
        let obsolete = Obsolete {
            session_id: summary.id.clone(),
            requests: answered,
            has_woken: before.lacks_key && !now.lacks_key,
            has_moved_on: is_new_turn,
        };
        self.active.insert(summary.id.clone(), now);
        Findings { obsolete, new }
    }

    /// Looks at how the last turn ended in a session that has none left.
    async fn inspect_idle(&mut self, summary: &SessionSummary) -> Findings {
        let before = self.active.remove(&summary.id);
        let mut kind = None;
        if before.is_some() {
            kind = self.turns.get(&summary.id);
        }
        let before = before.unwrap_or_default();
        let obsolete = Obsolete {
            session_id: summary.id.clone(),
            requests: before.requests,
            has_woken: true,
            has_moved_on: false,
        };

        let session = self.sessions.registry().in_memory(&summary.id);
        let is_watched = session.is_some_and(|session| session.agent.is_attended());
        let mut new = Vec::new();
        if summary.branch.is_some() {
            if is_watched {
                self.watched_endings.insert(summary.id.clone());
            }
        } else if !is_watched && summary.origin != Origin::Subagent && !self.is_stopping() {
            new.extend(self.ending(summary, kind).await);
        }
        Findings { obsolete, new }
    }

    /// Returns the concern about the end of a turn in a session without a worktree. `kind` is
    /// missing if this daemon did not run the turn.
    async fn ending(&self, summary: &SessionSummary, kind: Option<TurnKind>) -> Option<Concern> {
        let was_given_up =
            summary.outcome == Some(Outcome::Interrupted) && summary.updated_at >= self.started;
        if kind == Some(TurnKind::Attended) || kind.is_none() && !was_given_up {
            return None;
        }
        let session = self.sessions.open(&summary.id).await.ok()?;
        if kind.is_none() && !session.settings().await.last_turn.unattended {
            return None;
        }
        let report = session.agent.last_report()?;
        if !is_worth_telling(&report, kind, summary.origin) {
            return None;
        }
        let subject = Subject::of_session(summary, self.sessions.registry());
        Some(Concern::new(subject.turn_ended(&report), summary.origin))
    }

    fn inspect_task(&mut self, task: &TaskInfo) -> Findings {
        // A task also counts as running while it is measured, and then returns to its state
        // without an event. A new turn shows in its session's own state.
        let has_moved_on = task.state != TaskState::Running || task.reason.is_some();
        let obsolete = Obsolete {
            session_id: task.session_id.clone(),
            requests: Vec::new(),
            has_woken: true,
            has_moved_on,
        };
        let is_unattended = match self.turns.get(&task.session_id) {
            Some(kind) => kind != TurnKind::Attended,
            None => task.unattended,
        };
        let was_watched = has_moved_on && self.watched_endings.remove(&task.session_id);
        let mut new = Vec::new();
        if let Some(kind) = alert_kind(task, is_unattended)
            && !was_watched
            && !(task.outcome == Some(Outcome::Interrupted) && self.is_stopping())
        {
            let subject = Subject::of_task(task, self.sessions.registry());
            let mut concern = Concern::new(subject.task_changed(kind, task), task.origin);
            concern.is_of_task = true;
            new.push(concern);
        }
        Findings { obsolete, new }
    }

    /// Returns whether someone will see a request of this session without an alert. A subagent's
    /// request is also put to those who follow its parents.
    fn is_followed(&self, summary: &SessionSummary) -> bool {
        let registry = self.sessions.registry();
        let lineage = registry.lineage(summary);
        let mut family = lineage.filter_map(|member| registry.in_memory(&member.id));
        family.any(|session| self.has_audience(&session))
    }

    /// Returns whether a person is attached, or the client that started the turn is still there.
    /// One that only waits for a detached turn answers nothing.
    fn has_audience(&self, session: &OpenSession) -> bool {
        let is_attended_turn = self.turns.get(session.id()) == Some(TurnKind::Attended);
        session.agent.is_attended() || is_attended_turn && session.agent.is_followed()
    }

    /// Returns whether the daemon is stopping. Whoever stops it knows that turns are cut short.
    fn is_stopping(&self) -> bool {
        self.sessions.admission().winding_down().is_cancelled()
    }
}

/// Returns whether a person wants to hear of this end of an unattended turn.
fn is_worth_telling(report: &TurnReport, kind: Option<TurnKind>, origin: Origin) -> bool {
    match report.outcome {
        Outcome::Cancelled => false,
        Outcome::Completed if kind == Some(TurnKind::Woken) => false,
        // A job may run every minute, and is expected to go well.
        Outcome::Completed if origin == Origin::Job => report.ends_on_question(),
        _ => true,
    }
}

/// Returns the kind of alert that a task's new state calls for, if any.
fn alert_kind(task: &TaskInfo, is_unattended: bool) -> Option<AlertKind> {
    let kind = match (task.state, task.reason) {
        (TaskState::Waiting, Some(TaskReason::LandingHeld | TaskReason::Other)) => AlertKind::Held,
        // A subagent answers to its parent.
        _ if !is_unattended || task.origin == Origin::Subagent => return None,
        (TaskState::Waiting, Some(TaskReason::Question)) => AlertKind::Question,
        (TaskState::Waiting, Some(TaskReason::Key)) => AlertKind::Key,
        (TaskState::Running, Some(TaskReason::Silent)) => AlertKind::Silent,
        (TaskState::Failed, _) if task.outcome != Some(Outcome::Cancelled) => AlertKind::Failed,
        (TaskState::Ready, _) if task.origin == Origin::Job && task.files == 0 => return None,
        // Its work has just become a pull request, which a person asked for.
        (TaskState::Ready, _) if task.commit.is_some() => return None,
        (TaskState::Ready, _) if !task.lands => AlertKind::Ready,
        (TaskState::Landed, _) if task.lands => AlertKind::Landed,
        _ => return None,
    };
    Some(kind)
}

impl Concern {
    fn new(alert: Alert, origin: Origin) -> Self {
        Self {
            alert,
            request_id: None,
            is_of_job: origin == Origin::Job,
            is_of_task: false,
        }
    }

    /// Returns the concern about a job's run that has no session.
    pub fn of_job(alert: Alert) -> Self {
        Self::new(alert, Origin::Job)
    }

    /// Returns whether it is about something that a running turn waits for.
    pub fn is_of_running_turn(&self) -> bool {
        matches!(
            self.alert.kind,
            AlertKind::Approval | AlertKind::Key | AlertKind::Silent
        )
    }

    /// Returns whether it is about this session.
    pub fn is_about(&self, session_id: &str) -> bool {
        self.alert.session_id.as_deref() == Some(session_id)
    }
}

impl Obsolete {
    /// Returns whether this concern has been dealt with.
    pub fn covers(&self, concern: &Concern) -> bool {
        if !concern.is_about(&self.session_id) {
            return false;
        }
        match &concern.request_id {
            Some(id) => self.requests.contains(id),
            None => self.has_moved_on || self.has_woken && concern.is_of_running_turn(),
        }
    }
}

impl Turns {
    /// Notes the kind of a turn that is being set up.
    pub fn note(&self, session_id: &str, kind: TurnKind) {
        lock(&self.0).insert(session_id.into(), kind);
    }

    fn get(&self, session_id: &str) -> Option<TurnKind> {
        lock(&self.0).get(session_id).copied()
    }
}
