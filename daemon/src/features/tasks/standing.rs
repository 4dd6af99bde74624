//! Works out a task's state and its next step, which must always agree.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use wstack_protocol::methods::Activity;
use wstack_protocol::{
    Error, Outcome, SessionSummary, TaskInfo, TaskReason, TaskState, Timestamp, TurnReport,
};

use super::book::{Entry, Until};
use super::open_task;
use super::task::Task;
use super::{Services, TasksConfig};
use crate::base::config::Config;

/// Where a task stands at one moment.
#[derive(Clone)]
pub struct Standing {
    pub state: TaskState,
    pub reason: Option<TaskReason>,
    pub detail: Option<Error>,
    /// What the daemon should do about it.
    pub step: Option<Step>,
    /// What its session is doing, if that has a turn.
    pub activity: Option<Box<Activity>>,
}

/// Something that the daemon does for a task.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// Find out what its last turn has left.
    Measure,
    /// Give its agent the next message.
    Start,
    Land,
    /// Remove its worktree.
    Retire,
}

/// The standings of tasks, each worked out when it is first asked for.
pub struct Standings<'a> {
    services: &'a Services,
    known: HashMap<String, Standing>,
    configs: HashMap<PathBuf, Option<Arc<Config>>>,
}

impl<'a> Standings<'a> {
    /// Begins a look at the tasks.
    pub(super) fn new(services: &'a Services) -> Self {
        Self {
            services,
            known: HashMap::new(),
            configs: HashMap::new(),
        }
    }

    /// Returns where a task stands.
    pub fn of(&mut self, entry: &Entry) -> Standing {
        let task = entry.task();
        if let Some(standing) = self.known.get(&task.id) {
            return standing.clone();
        }
        let mut standing = self.work_out(&task);
        if standing.step.is_some()
            && let Some(hold) = entry.hold()
        {
            standing.state = match hold.reason {
                TaskReason::Landing => TaskState::Running,
                TaskReason::DependencyStuck => TaskState::Queued,
                _ => TaskState::Waiting,
            };
            standing.reason = Some(hold.reason);
            standing.detail = Some(hold.detail);
        } else if standing.step == Some(Step::Start) && *wstack_api::lock(&entry.is_starting) {
            standing.state = TaskState::Running;
        }
        self.known.insert(task.id.clone(), standing.clone());
        standing
    }

    /// Returns whether a task has been sent back, and is on its way to landing with no one's help.
    pub fn is_resolving(&mut self, entry: &Entry) -> bool {
        let standing = self.of(entry);
        let is_behind_another = entry
            .hold()
            .is_some_and(|hold| matches!(hold.until, Until::Resolved(_)));
        entry.task().open_rejection().is_some()
            && matches!(standing.state, TaskState::Running | TaskState::Queued)
            && matches!(standing.reason, None | Some(TaskReason::Landing))
            && !is_behind_another
    }

    /// Returns the `tasks` key of a project's config. Broken config stops a task when it starts or
    /// lands, and until then the defaults serve.
    pub fn limits_in(&mut self, main: &Path) -> TasksConfig {
        let config = self.config_in(main);
        config.map_or_else(TasksConfig::default, |config| {
            config.section::<TasksConfig>().clone()
        })
    }

    fn config_in(&mut self, main: &Path) -> Option<Arc<Config>> {
        let Services {
            configs, projects, ..
        } = self.services;
        let load = || Some(configs.load(&projects.at(main.into())).ok()?.config);
        self.configs.entry(main.into()).or_insert_with(load).clone()
    }

    /// Returns the commands that must pass before a task lands.
    pub fn checks_of(&mut self, task: &Task) -> Vec<String> {
        if let Some(landed) = &task.landed {
            return landed.checks.clone();
        }
        let own = match &task.rest {
            Some(rest) => rest.verify.as_deref(),
            None => task.first_verify.as_deref(),
        };
        let config = self.config_in(&task.main);
        let checks = config.map(|config| open_task::checks(&config, own, task));
        checks
            .into_iter()
            .flatten()
            .map(|check| check.command)
            .collect()
    }

    fn work_out(&mut self, task: &Task) -> Standing {
        if task.landed.is_some() && task.worktree.is_none() {
            return Standing::new(TaskState::Landed);
        }
        if task.is_released {
            return Standing::landing().then(Step::Retire);
        }
        let summary = self.services.sessions.registry().summary_of(&task.id);
        if let Some(summary) = &summary
            && summary.status.is_active()
        {
            return self.of_active(summary, &task.main);
        }
        if task.landed.is_some() {
            return Standing::landing().then(Step::Retire);
        }
        let name = task.reference();
        if task.is_halted {
            let error = Error::cancelled("it has not been dropped completely");
            return Standing::failed(error.hint(format!("`wstack drop {name}` finishes that")));
        }
        if task.order.is_none() {
            let Some(summary) = summary else {
                let error = Error::not_found("its session has gone");
                return Standing::failed(error.hint(format!("`wstack drop {name}` forgets it")));
            };
            if task
                .rest
                .as_ref()
                .is_none_or(|rest| rest.seq != summary.last_seq)
            {
                return Standing::new(TaskState::Running).then(Step::Measure);
            }
        }
        if let Some(problem) = &task.problem
            && problem.turn == task.last_turn()
        {
            return Standing::failed(problem.error.clone());
        }
        if task.order.is_some() {
            return self.of_unstarted(task);
        }
        if !task.messages.is_empty() {
            return Standing::new(TaskState::Queued).then(Step::Start);
        }
        self.of_resting(task)
    }

    /// Returns the standing of a session that has a turn.
    pub fn of_active(&mut self, summary: &SessionSummary, main: &Path) -> Standing {
        let session = self.services.sessions.registry().in_memory(&summary.id);
        let activity = session
            .map(|session| session.agent.activity())
            .unwrap_or_default();
        let quiet_for = Timestamp::now()
            .duration_since(summary.updated_at)
            .unsigned_abs();
        let patience = Duration::from_millis(self.limits_in(main).silent_after_ms.get());
        let id = &summary.id;

        let mut standing = Standing::new(TaskState::Running);
        if let Some(request) = activity.requests.first() {
            let message = format!("`{} {}` needs approval", request.tool, request.subject);
            let detail = Error::denied(message).hint(format!("`wstack approve {id}` allows it"));
            standing = Standing::new(TaskState::Waiting).because(TaskReason::Approval, detail);
        } else if let Some(pause) = &activity.pause {
            let mut detail = Error::unavailable(&pause.message);
            detail.hint.clone_from(&pause.hint);
            standing = match pause.until {
                Some(_) => Standing::new(TaskState::Queued).because(TaskReason::Paused, detail),
                None => Standing::new(TaskState::Waiting).because(TaskReason::Key, detail),
            };
        } else if quiet_for >= patience {
            let quiet_for = jiff::SignedDuration::from_secs(quiet_for.as_secs().cast_signed());
            let detail = Error::unavailable(format!("nothing has happened for {quiet_for:#}"));
            let hint = format!("`wstack attach {id}` shows it, and `wstack cancel {id}` stops it");
            standing = standing.because(TaskReason::Silent, detail.hint(hint));
        }
        standing.activity = Some(activity.into());
        standing
    }

    fn of_unstarted(&mut self, task: &Task) -> Standing {
        let queued = Standing::new(TaskState::Queued);
        let mut unfinished = None;
        for dependency in task.after.iter().filter(|_| task.worktree.is_none()) {
            let before = &dependency.name;
            if dependency.was_dropped {
                let name = task.reference();
                let hint = format!("`wstack tell {name} TEXT` starts it without that work");
                let detail = Error::conflict(format!("it comes after {before}, which was dropped"));
                return queued.because(TaskReason::DependencyStuck, detail.hint(hint));
            }
            let Some(entry) = self.services.book.get(&dependency.id) else {
                continue;
            };
            let standing = self.of(&entry);
            let is_done = matches!(standing.state, TaskState::Ready | TaskState::Landed);
            if is_done || standing.reason == Some(TaskReason::LandingHeld) {
                continue;
            }
            if standing.is_settled() {
                let message = format!("it comes after {before}, which {}", standing.as_clause());
                return queued.because(TaskReason::DependencyStuck, Error::conflict(message));
            }
            unfinished.get_or_insert(format!("it comes after {before}"));
        }
        match unfinished {
            Some(message) => queued.because(TaskReason::Dependency, Error::unavailable(message)),
            None => queued.then(Step::Start),
        }
    }

    /// Returns the standing of a task that has neither a turn nor a message.
    fn of_resting(&mut self, task: &Task) -> Standing {
        if let Some(Err(error)) = task.rest.as_ref().map(|rest| &rest.work) {
            return Standing::failed(error.clone());
        }
        let mut standing = Standing::after(task.report(), &task.reference());
        if let Some(detail) = &mut standing.detail
            && let Some(rejection) = task
                .open_rejection()
                .filter(|_| standing.state == TaskState::Failed)
        {
            detail.message = format!(
                "it was sent back because {}\nThen {}",
                rejection.reason, detail.message
            );
        }
        let request = task.valid_request();
        let is_accepted = request.is_some_and(|request| request.is_accepted);
        let is_wanted = task.lands || request.is_some();
        if is_accepted || is_wanted && standing.state == TaskState::Ready {
            return self.of_landing(task);
        }
        standing
    }

    /// Returns the standing of a task that is to land. It does so only after those before it, whose
    /// work its own may need.
    fn of_landing(&mut self, task: &Task) -> Standing {
        let mut landing = Standing::landing().then(Step::Land);
        for dependency in &task.after {
            if dependency.was_dropped {
                let name = task.reference();
                let message = format!("it builds on {}, which was dropped", dependency.name);
                let hint = format!("`wstack land {name}` lands its own work without that");
                let detail = Error::conflict(message).hint(hint);
                return Standing::new(TaskState::Waiting).because(TaskReason::LandingHeld, detail);
            }
            let Some(entry) = self.services.book.get(&dependency.id) else {
                continue;
            };
            let standing = self.of(&entry);
            let is_next = standing.step == Some(Step::Land)
                && entry.hold().is_none()
                && entry.task().onto == task.onto;
            let is_out = task.is_for_review() && entry.task().current_publication().is_some();
            if is_next || is_out || entry.task().landed.is_some() {
                continue;
            }
            if standing.is_settled() {
                let before = entry.task().reference();
                let message = format!("it lands after {before}, which {}", standing.as_clause());
                let mut detail = Error::conflict(message);
                if standing.state == TaskState::Ready {
                    detail = detail.hint(format!("`wstack land {before}` lands both"));
                }
                return Standing::new(TaskState::Waiting).because(TaskReason::LandingHeld, detail);
            }
            landing.step = None;
        }
        landing
    }
}

impl Standing {
    fn new(state: TaskState) -> Self {
        Self {
            state,
            reason: None,
            detail: None,
            step: None,
            activity: None,
        }
    }

    /// Returns the standing of a session whose last turn has ended like this. `name` stands for the
    /// session in a command.
    pub fn after(report: Option<&TurnReport>, name: &str) -> Self {
        let Some(report) = report else {
            return Self::new(TaskState::Ready);
        };
        if report.ends_on_question() {
            let question = report.answer.trim_end().lines().last().unwrap_or_default();
            let detail = Error::unavailable(format!("it asks: {}", question.trim()));
            let detail = detail.hint(format!("answer with `wstack tell {name} TEXT`"));
            return Self::new(TaskState::Waiting).because(TaskReason::Question, detail);
        }
        if report.outcome == Outcome::Completed {
            return Self::new(TaskState::Ready);
        }
        let error = report.error.clone();
        let error = error.unwrap_or_else(|| Error::failed("its turn did not complete"));
        Self::failed(error.hint(format!("`wstack tell {name} TEXT` has it go on")))
    }

    fn failed(error: Error) -> Self {
        Self {
            detail: Some(error),
            ..Self::new(TaskState::Failed)
        }
    }

    fn landing() -> Self {
        Self {
            reason: Some(TaskReason::Landing),
            ..Self::new(TaskState::Running)
        }
    }

    fn because(self, reason: TaskReason, detail: Error) -> Self {
        Self {
            reason: Some(reason),
            detail: Some(detail),
            ..self
        }
    }

    fn then(self, step: Step) -> Self {
        Self {
            step: Some(step),
            ..self
        }
    }

    /// Returns whether the task will get no further until a person does more than approve a call.
    pub fn is_settled(&self) -> bool {
        self.state.is_settled(self.reason)
    }

    /// Returns the part of a description that comes from the standing.
    pub fn describe(&self) -> TaskInfo {
        let mut info = TaskInfo::default();
        info.state = self.state;
        info.reason = self.reason;
        info.detail.clone_from(&self.detail);
        let Some(activity) = &self.activity else {
            let is_starting = self.state == TaskState::Running && self.step == Some(Step::Start);
            info.doing = is_starting.then(|| "getting its worktree ready".into());
            return info;
        };
        info.request = activity.requests.first().cloned();
        if self.state == TaskState::Running {
            info.doing = Some(match (&activity.verifying, activity.calls.first()) {
                (Some(command), _) => format!("verifying with `{command}`"),
                (None, Some(call)) => format!("{} {}", call.name, call.subject),
                (None, None) => "waiting for the model".into(),
            });
        }
        info
    }

    /// Says how a settled task stands, as the end of a sentence about another.
    fn as_clause(&self) -> &'static str {
        match self.state {
            TaskState::Failed => "has failed",
            TaskState::Ready => "has not landed",
            TaskState::Queued => "cannot start",
            _ => "is waiting for you",
        }
    }
}
