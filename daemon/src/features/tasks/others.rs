//! Describes the sessions that have no worktree of their own, which `wstack status` shows too.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use jiff::SignedDuration;
use wstack_api::{blocking, lock};
use wstack_protocol::{
    Origin, Result, SessionSummary, Spend, TaskInfo, TaskState, Timestamp, TurnReport,
};

use super::Services;
use super::standing::{Standing, Standings};

/// How long one that nobody followed is shown if it needs a person, and if it does not.
const TROUBLE_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(72);
const SUCCESS_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(24);
/// How many of a project's latest sessions are looked at.
const MAX_SESSIONS: usize = 500;

/// Finds and describes those sessions.
pub struct Others {
    services: Arc<Services>,
    /// How each had ended when it was last loaded, by its id.
    endings: Mutex<HashMap<String, Ending>>,
}

#[derive(Clone)]
struct Ending {
    seq: u64,
    report: Option<TurnReport>,
}

impl Others {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self {
            services,
            endings: Mutex::default(),
        }
    }

    /// Lists those that have a turn, and those that have lately ended with nobody following. Of a
    /// job's runs, only the latest counts. Without `main`, it looks at every project.
    pub async fn list(&self, main: Option<&Path>) -> Result<Vec<TaskInfo>> {
        let services = self.services.clone();
        let main = main.map(Path::to_owned);
        let sessions = blocking(move || Ok(worth_showing(&services, main.as_deref()))).await?;
        if lock(&self.endings).len() > MAX_SESSIONS {
            lock(&self.endings).clear();
        }
        let mut all = Vec::new();
        for session in sessions {
            // One whose folder or journal has gone has nothing to show.
            let Ok(info) = self.describe(session).await else {
                continue;
            };
            let age = Timestamp::now().duration_since(info.updated_at);
            if info.state != TaskState::Ready || age < SUCCESS_SHOWN_FOR {
                all.push(info);
            }
        }
        Ok(all)
    }

    /// Describes one of them.
    pub async fn describe(&self, mut session: SessionSummary) -> Result<TaskInfo> {
        let mut report = None;
        if !session.status.is_active() {
            report = self.last_report(&mut session).await?;
        }
        let project = session
            .main_checkout
            .clone()
            .unwrap_or_else(|| session.project.clone());
        let standing = if session.status.is_active() {
            Standings::new(&self.services).of_active(&session, &project)
        } else {
            Standing::after(report.as_ref(), &session.id)
        };
        let mut info = standing.describe();
        info.unattended = was_unattended(&self.services, &session);
        let session = self.services.sessions.registry().with_title(session);
        info.name = session.name.unwrap_or_else(|| session.id.clone());
        info.session_id = session.id;
        info.title = session.title;
        info.project = project;
        info.origin = session.origin;
        info.spend = Spend::total(session.spend.values());
        info.updated_at = session.updated_at;
        if let Some(report) = report {
            info.outcome = Some(report.outcome);
            info.verified = report.verified;
            info.answer = report.answer;
        }
        Ok(info)
    }

    /// Returns how a session's last turn ended. Loading it may bring its summary up to date.
    async fn last_report(&self, summary: &mut SessionSummary) -> Result<Option<TurnReport>> {
        let known = lock(&self.endings).get(&summary.id).cloned();
        if let Some(ending) = known.filter(|ending| ending.seq == summary.last_seq) {
            return Ok(ending.report);
        }
        let session = self.services.sessions.open(&summary.id).await?;
        *summary = session.agent.summary();
        let report = session.agent.last_report();
        if !summary.status.is_active() {
            let ending = Ending {
                seq: summary.last_seq,
                report: report.clone(),
            };
            lock(&self.endings).insert(summary.id.clone(), ending);
        }
        Ok(report)
    }

    /// Forgets the last words of a session that is being removed.
    pub fn forget(&self, id: &str) {
        lock(&self.endings).remove(id);
    }
}

fn worth_showing(services: &Services, main: Option<&Path>) -> Vec<SessionSummary> {
    let registry = services.sessions.registry();
    let main_of = |session: &SessionSummary| {
        session
            .main_checkout
            .clone()
            .unwrap_or_else(|| session.project.clone())
    };
    // The index does not follow a turn step by step, so it may have a running session far down.
    let mut sessions = Vec::from_iter(
        registry
            .loaded()
            .iter()
            .map(|session| session.agent.summary()),
    );
    sessions.retain(|session| {
        session.status.is_active() && main.is_none_or(|main| main_of(session) == main)
    });
    let is_recent = |session: &SessionSummary| {
        Timestamp::now().duration_since(session.updated_at) < TROUBLE_SHOWN_FOR
    };
    sessions.extend(
        registry
            .recent(main)
            .flatten()
            .take(MAX_SESSIONS)
            .filter(is_recent),
    );

    let mut seen = HashSet::new();
    let mut seen_jobs = HashSet::new();
    sessions.retain(|session| {
        let is_shown_kind = match session.origin {
            Origin::Person => true,
            Origin::Job => seen_jobs.insert((main_of(session), session.name.clone())),
            _ => false,
        };
        is_shown_kind
            && session.branch.is_none()
            && seen.insert(session.id.clone())
            && (session.status.is_active() || was_unattended(services, session))
    });
    sessions
}

fn was_unattended(services: &Services, session: &SessionSummary) -> bool {
    let settings = services.settings_of(session);
    settings.is_some_and(|settings| settings.last_turn.unattended)
}
