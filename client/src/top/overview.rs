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
/// Listing all sessions and adding up the day take time that grows with their number.
const SLOW_TIME: Duration = Duration::from_secs(5);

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

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub root: PathBuf,
    pub leases: Vec<Lease>,
    /// The person's.
    pub unread_mail: usize,
    pub latest_mail: Option<Mail>,
    pub plugins: Vec<PluginHealth>,
    /// Why the above may be missing, such as a broken config.
    pub problem: Option<String>,
}

impl Overview {
    pub async fn renewed(mut self, link: &Link, project: PathBuf) -> Result<Self> {
        let current = link.look(GetActivity {}).await?;
        let is_current = |it: &Activity| {
            current
                .iter()
                .any(|other| other.session.id == it.session.id)
        };
        let has_left = |it: &Activity| is_busy(it) && !is_current(it);
        let is_due = self.listed_at.is_none_or(|at| at.elapsed() > SLOW_TIME)
            || self.sessions.iter().any(has_left);
        if is_due {
            let all = link
                .look(ListSessions {
                    cwd: None,
                    limit: Some(MOST_SESSIONS),
                })
                .await?;
            self.sessions = all
                .into_iter()
                .map(|session| Activity {
                    session,
                    ..Activity::default()
                })
                .collect();
            self.spent_today = link
                .look(GetCost {
                    days: Some(1),
                    ..GetCost::default()
                })
                .await?
                .total;
            self.listed_at = Some(Instant::now());
        }
        self.sessions.retain(|it| !is_current(it));
        self.sessions.extend(current);
        self.sessions
            .retain(|it| it.session.origin != Origin::Tools || is_busy(it));
        // Among those at work, by a time that stands still, or the rows would jump about.
        self.sessions.sort_by_key(|it| {
            let time = if is_busy(it) {
                it.session.created_at
            } else {
                it.session.updated_at
            };
            (
                it.session.status != Status::Waiting,
                !is_busy(it),
                Reverse(time),
            )
        });
        self.jobs = link.look(ListJobs { cwd: None }).await?;
        self.jobs
            .sort_by_key(|job| (job.next_at.is_none(), job.next_at));

        let checks_health = is_due || self.project.root != project;
        if self.project.root != project {
            self.project = Project {
                root: project,
                ..Project::default()
            };
        }
        if checks_health || self.project.problem.is_none() {
            self.project.problem = self
                .project
                .renew(link, checks_health)
                .await
                .err()
                .map(|error| error.message);
        }
        Ok(self)
    }
}

impl Project {
    async fn renew(&mut self, link: &Link, checks_health: bool) -> Result<()> {
        let (cwd, mut latest, mut unread) = (
            || self.root.clone(),
            MailQuery::default(),
            MailQuery::default(),
        );
        (latest.limit, unread.unread_by) = (Some(1), Some(USER.into()));
        self.leases = link.look(ListLeases { cwd: cwd() }).await?;
        self.latest_mail = link
            .look(ListMail {
                cwd: cwd(),
                query: latest,
            })
            .await?
            .pop();
        self.unread_mail = link
            .look(ListMail {
                cwd: cwd(),
                query: unread,
            })
            .await?
            .len();
        if checks_health {
            self.plugins = link
                .look(GetHealth {
                    cwd: cwd(),
                    env: None,
                })
                .await?;
        }
        Ok(())
    }
}

fn is_busy(activity: &Activity) -> bool {
    activity.session.status.is_active() || !activity.background.is_empty()
}
