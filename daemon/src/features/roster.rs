//! Who is in a project, and who a name stands for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use wstack_api::suggest;
use wstack_protocol::{
    EVERYONE, Error, Origin, Outcome, Result, SessionSummary, Status, Timestamp, USER,
};

use crate::base::project::Project;
use crate::sessions::SessionRegistry;

/// A name that several sessions have reaches only those at work this lately, or else the latest.
const SHARING_A_NAME: Duration = Duration::from_hours(1);
const LISTED: Duration = Duration::from_hours(24);
const MAX_LISTED: usize = 200;

/// The agents of each project. Its methods may block.
pub struct Roster {
    registry: Arc<SessionRegistry>,
}

/// What an agent is doing, as far as that matters to one who writes to it.
#[derive(Clone, Copy, PartialEq)]
pub enum AgentState {
    /// It has a turn.
    Running,
    /// Its turn waits for an approval.
    Waiting,
    /// It is a person's, and completed its last turn. Only such an agent is woken by mail.
    Idle,
    /// It has no turn, and gets none unless someone gives it a prompt.
    Stopped,
    /// It runs in another program.
    Guest,
}

impl Roster {
    /// Creates the roster of the sessions in `registry`.
    pub fn new(registry: Arc<SessionRegistry>) -> Self {
        Self { registry }
    }

    /// Returns the agents that were at work in the last day, the running ones first.
    pub fn recent(&self, project: &Project) -> Result<Vec<SessionSummary>> {
        let mut recent = Vec::new();
        for session in self.agents(project).take(MAX_LISTED) {
            let session = session?;
            if !is_within(&session, LISTED) {
                break;
            }
            recent.push(self.registry.with_title(session));
        }
        Ok(recent)
    }

    /// Returns the agents that an address, a name or a session's id stands for, which are one at
    /// least. A name leaves out the session `sender`.
    pub fn resolve(
        &self,
        project: &Project,
        name: &str,
        sender: Option<&str>,
    ) -> Result<Vec<SessionSummary>> {
        let base_name = name.replace(char::is_whitespace, "-");
        let mut found = Vec::new();
        let mut other_names = Vec::new();
        for session in self.agents(project) {
            let session = session?;
            if !found.is_empty() && !is_within(&session, SHARING_A_NAME) {
                break;
            }
            if session.id == name || session.address().eq_ignore_ascii_case(name) {
                return Ok(vec![session]);
            }
            let is_sender = sender == Some(session.id.as_str());
            if session.base_name().eq_ignore_ascii_case(&base_name) && !is_sender {
                found.push(session);
            } else if other_names.len() < MAX_LISTED {
                other_names.extend([session.base_name(), session.address()]);
            }
        }
        if found.is_empty() {
            other_names.retain(|other| !other.eq_ignore_ascii_case(name));
            let hint = suggest(
                name,
                other_names.iter().map(String::as_str),
                "`wstack mail who`, or the `mailbox` action `status`, lists them",
            );
            let message = format!("no other agent of this project is called `{name}`");
            return Err(Error::not_found(message).hint(hint));
        }
        Ok(found)
    }

    /// Returns the running agents, and then the rest from the newest on.
    fn agents(&self, project: &Project) -> impl Iterator<Item = Result<SessionSummary>> {
        let mut running = Vec::new();
        for session in self.registry.loaded() {
            let summary = session.agent.summary();
            if session.project.main == project.main && summary.status.is_active() {
                running.push(summary);
            }
        }
        running.sort_by_key(|session| session.created_at);
        let ids: Vec<_> = running.iter().map(|session| session.id.clone()).collect();
        let is_other = move |session: &SessionSummary| {
            session.origin != Origin::Tools && !ids.contains(&session.id)
        };
        let team = self.registry.of_team(&project.main);
        let others = team.filter(move |session| session.as_ref().map_or(true, &is_other));
        running.into_iter().map(Ok).chain(others)
    }
}

impl AgentState {
    /// Returns the state of a session.
    pub fn of(session: &SessionSummary) -> Self {
        let may_be_woken =
            session.origin == Origin::Person && session.outcome == Some(Outcome::Completed);
        match session.status {
            _ if session.origin == Origin::Guest => Self::Guest,
            Status::Running => Self::Running,
            Status::Waiting => Self::Waiting,
            Status::Idle if may_be_woken => Self::Idle,
            _ => Self::Stopped,
        }
    }
}

impl fmt::Display for AgentState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Idle => "idle",
            Self::Stopped => "stopped",
            Self::Guest => "guest",
        })
    }
}

/// Returns whether an agent is at work. A guest's work cannot be seen, so it counts for a while
/// after its last call.
pub fn is_at_work(session: &SessionSummary) -> bool {
    session.status.is_active()
        || session.origin == Origin::Guest && is_within(session, SHARING_A_NAME)
}

/// Returns the address that a reserved name stands for. `all` is another way to write `*`.
pub fn reserved(name: &str) -> Option<&'static str> {
    if name == EVERYONE || name.eq_ignore_ascii_case("all") {
        Some(EVERYONE)
    } else {
        name.eq_ignore_ascii_case(USER).then_some(USER)
    }
}

fn is_within(session: &SessionSummary, span: Duration) -> bool {
    let age = Timestamp::now().duration_since(session.updated_at);
    session.status.is_active() || age.unsigned_abs() < span
}
