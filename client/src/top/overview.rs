//! What `top` knows, from the daemon.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;
use wstack_protocol::methods::{
    Activity, GetActivity, GetCost, GetHealth, JobInfo, ListJobs, ListLeases, ListMail,
    ListSessions,
};
use wstack_protocol::{Lease, Mail, MailQuery, Origin, PluginHealth, Result, Spend, Status, USER};

use crate::link::Link;

const MOST_SESSIONS: usize = 500;
/// How often all sessions are listed and the day is added up, which takes longer the more there
/// are.
const SLOW_TIME: Duration = Duration::from_secs(5);

/// All that `top` shows.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// Those that need a person first, then those at work, then the latest.
    pub sessions: Vec<Activity>,
    pub spent_today: Spend,
    /// Soonest first.
    pub jobs: Vec<JobInfo>,
    pub project: Project,
    #[serde(skip)]
    listed_at: Option<Instant>,
}

/// What `top` shows of the selected session's project.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub root: PathBuf,
    pub leases: Vec<Lease>,
    /// How many messages the person has not read.
    pub unread_mail: usize,
    pub latest_mail: Option<Mail>,
    pub plugins: Vec<PluginHealth>,
    /// Why the above may be missing, such as a broken config.
    pub problem: Option<String>,
}

impl Overview {
    /// Returns the overview as it is now, with the details of the project at `project`.
    pub async fn renewed(mut self, link: &Link, project: PathBuf) -> Result<Self> {
        let current = link.call_if_running(GetActivity {}).await?;
        let is_current = |known: &Activity| {
            let id = &known.session.id;
            current.iter().any(|activity| activity.session.id == *id)
        };
        let has_finished = |known: &Activity| is_busy(known) && !is_current(known);
        let is_due = self.listed_at.is_none_or(|at| at.elapsed() > SLOW_TIME)
            || self.sessions.iter().any(has_finished);
        if is_due {
            self.list_all(link).await?;
        }
        self.sessions.retain(|known| !is_current(known));
        self.sessions.extend(current);
        self.sessions
            .retain(|activity| activity.session.origin != Origin::Tools || is_busy(activity));
        self.sessions.sort_by_key(rank);

        self.jobs = link.call_if_running(ListJobs { cwd: None }).await?;
        self.jobs
            .sort_by_key(|job| (job.next_at.is_none(), job.next_at));

        let is_other_project = self.project.root != project;
        if is_other_project {
            self.project = Project {
                root: project,
                ..Project::default()
            };
        }
        let checks_health = is_due || is_other_project;
        if checks_health || self.project.problem.is_none() {
            let renewed = self.project.renew(link, checks_health).await;
            self.project.problem = renewed.err().map(|error| error.message);
        }
        Ok(self)
    }

    async fn list_all(&mut self, link: &Link) -> Result<()> {
        let list = ListSessions {
            cwd: None,
            limit: Some(MOST_SESSIONS),
        };
        let idle = |session| Activity {
            session,
            ..Activity::default()
        };
        let sessions = link.call_if_running(list).await?;
        self.sessions = sessions.into_iter().map(idle).collect();
        let today = GetCost {
            days: Some(1),
            ..GetCost::default()
        };
        self.spent_today = link.call_if_running(today).await?.total;
        self.listed_at = Some(Instant::now());
        Ok(())
    }
}

impl Project {
    async fn renew(&mut self, link: &Link, checks_health: bool) -> Result<()> {
        let cwd = self.root.clone();
        let list_leases = ListLeases { cwd: cwd.clone() };
        self.leases = link.call_if_running(list_leases).await?;

        let list_mail = |query| ListMail {
            cwd: cwd.clone(),
            query,
        };
        let mut latest = MailQuery::default();
        latest.limit = Some(1);
        self.latest_mail = link.call_if_running(list_mail(latest)).await?.pop();
        let mut unread = MailQuery::default();
        unread.unread_by = Some(USER.into());
        self.unread_mail = link.call_if_running(list_mail(unread)).await?.len();

        if checks_health {
            self.plugins = link.call_if_running(GetHealth { cwd, env: None }).await?;
        }
        Ok(())
    }
}

/// Returns the key that orders the sessions.
fn rank(activity: &Activity) -> impl Ord + use<> {
    let session = &activity.session;
    // Busy sessions go by a time that stands still, or their rows would jump about.
    let time = if is_busy(activity) {
        session.created_at
    } else {
        session.updated_at
    };
    (
        session.status != Status::Waiting,
        !is_busy(activity),
        Reverse(time),
    )
}

fn is_busy(activity: &Activity) -> bool {
    activity.session.status.is_active() || !activity.background.is_empty()
}
