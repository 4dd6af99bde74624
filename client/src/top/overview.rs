//! What `top` knows, from the daemon.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;
use wstack_protocol::methods::{
    Activity, GetActivity, GetCost, GetHealth, JobInfo, ListJobs, ListLeases, ListMail,
    ListSessions, ListTasks,
};
use wstack_protocol::{
    Lease, Mail, MailQuery, Origin, PluginHealth, Result, Spend, TaskInfo, TaskState, USER,
};

use super::row::{Row, is_busy};
use crate::link::Link;

const MOST_SESSIONS: usize = 500;
/// How often all sessions are listed and the day is added up, which takes longer the more there
/// are.
const SLOW_TIME: Duration = Duration::from_secs(5);
/// How often the tasks are listed while no session ends a turn.
const TASKS_TIME: Duration = Duration::from_millis(900);

/// All that `top` shows.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// In the order of their rows.
    pub sessions: Vec<Activity>,
    /// What `wstack status --all` shows.
    pub tasks: Vec<TaskInfo>,
    /// The sessions and the tasks together. Those that need a person come first, then those at
    /// work, then the latest.
    #[serde(skip)]
    pub rows: Vec<Row>,
    pub spent_today: Spend,
    /// Soonest first.
    pub jobs: Vec<JobInfo>,
    pub project: Project,
    #[serde(skip)]
    listed_at: Option<Instant>,
    #[serde(skip)]
    tasks_listed_at: Option<Instant>,
    /// Where `top` was started.
    #[serde(skip)]
    pub cwd: PathBuf,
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
    /// Returns the first overview, for a command that was started in `cwd`.
    pub async fn first(link: &Link, cwd: PathBuf) -> Result<Self> {
        let empty = Self {
            cwd: cwd.clone(),
            ..Self::default()
        };
        empty.renewed(link, cwd).await
    }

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
        let are_tasks_due = self
            .tasks_listed_at
            .is_none_or(|at| at.elapsed() > TASKS_TIME);
        if is_due || are_tasks_due {
            self.list_tasks(link).await;
        }
        self.arrange();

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

    /// Lists the tasks. The sessions are worth showing even if that fails.
    async fn list_tasks(&mut self, link: &Link) {
        let list = ListTasks {
            cwd: self.cwd.clone(),
            names: Vec::new(),
            all: true,
        };
        self.tasks = link.call_if_running(list).await.unwrap_or_default();
        self.tasks_listed_at = Some(Instant::now());
    }

    /// Pairs the sessions with their tasks, and puts both in order.
    fn arrange(&mut self) {
        let mut tasks = HashMap::new();
        for task in &self.tasks {
            if task.is_task || task.onto.is_some() || task.worktree.is_some() {
                tasks.insert(&task.session_id, task);
            }
        }
        self.rows.clear();
        for activity in self.sessions.drain(..) {
            let task = tasks.remove(&activity.session.id).cloned();
            self.rows.push(Row { activity, task });
        }
        for task in &self.tasks {
            if tasks.contains_key(&task.session_id) && task.state != TaskState::Landed {
                self.rows.push(Row::of_task(task.clone()));
            }
        }
        self.rows.sort_by_key(Row::rank);
        let started = self.rows.iter().filter(|row| row.has_session());
        self.sessions = started.map(|row| row.activity.clone()).collect();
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
        let is_here = |lease: &Lease| lease.checkout.as_ref().is_none_or(|root| *root == cwd);
        self.leases.retain(is_here);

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
