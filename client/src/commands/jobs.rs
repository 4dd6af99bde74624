//! What `wstack cron` and `wstack watch` have in common: adding, listing, pausing, editing and
//! removing jobs.

use std::path::PathBuf;

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::{
    AddJob, EditJob, JobChanges, JobInfo, ListJobs, PauseJob, RemoveJob, ResumeJob, Trigger,
};
use wstack_protocol::text::headline;

use super::Context;
use super::turn_flags::TurnFlags;
use crate::{output, service};

/// Which jobs a command is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Schedule,
    Watcher,
}

#[derive(Args)]
pub struct Task {
    /// What each run should do
    #[arg(required = true)]
    prompt: Vec<String>,
    #[command(flatten)]
    flags: TurnFlags,
}

#[derive(Args, Default)]
pub struct List {
    /// Those of every project
    #[arg(long)]
    all: bool,
}

/// The job that a command acts on, whichever kind it is.
#[derive(Args)]
pub struct Target {
    name: String,
    /// The job's project, if that is not this one or has gone
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

/// What can be changed of a job of either kind.
#[derive(Args)]
pub struct Edit {
    #[command(flatten)]
    target: Target,
    /// What each run should do
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    #[command(flatten)]
    flags: TurnFlags,
    /// Drop the job's --yolo
    #[arg(long, conflicts_with = "yolo")]
    no_yolo: bool,
    /// Drop the job's --accept-edits
    #[arg(long, conflicts_with = "accept_edits")]
    no_accept_edits: bool,
    /// Drop the job's --allow rules
    #[arg(long, conflicts_with = "allow")]
    no_allow: bool,
    /// Drop the job's --worktree
    #[arg(long, conflicts_with = "worktree")]
    no_worktree: bool,
}

impl Task {
    /// Adds a job that does this task. The daemon names a job that has no name.
    pub async fn add(
        self,
        name: Option<String>,
        trigger: Trigger,
        time_zone: Option<String>,
        cx: &Context,
    ) -> Result<()> {
        let job = AddJob {
            name,
            prompt: self.prompt.join(" "),
            trigger,
            time_zone,
            worktree: self.flags.worktree,
            options: self.flags.options(cx)?,
        };
        let connection = cx.connect().await?;
        self.flags.check_daemon(&connection, cx).await?;
        let mut added = connection.call(job).await?;
        if !service::starts_at_login(&cx.home) {
            let warning = "after a reboot no job runs until a command starts the daemon; \
                           `wstack daemon install` starts it at login";
            added.warnings.push(warning.into());
        }
        output::warnings(&added.warnings);
        let name = &added.job.name;
        let said = match &added.job.next_local {
            Some(time) => format!(
                "Added {name}; it first runs at {time}. `wstack cron run {name}` rehearses it."
            ),
            None => format!("Added {name}; it runs when {} changes.", added.job.trigger),
        };
        cx.report(&added, |_| output::note(said))
    }
}

impl List {
    /// Lists the jobs of one kind, and warns about those that cannot run.
    pub async fn run(self, kind: Kind, cx: &Context) -> Result<()> {
        let cwd = if self.all { None } else { Some(cx.cwd()?) };
        let mut jobs = cx.call(ListJobs { cwd }).await?;
        jobs.retain(|job| job.trigger.is_watcher() == (kind == Kind::Watcher));
        cx.report(&jobs, |jobs| {
            match kind {
                Kind::Schedule => self.print_schedules(jobs),
                Kind::Watcher => self.print_watchers(jobs),
            }
            for job in jobs {
                if let Some(problem) = &job.problem {
                    output::warning(format!("{}: {problem}", job.name));
                }
            }
        })
    }

    fn print_schedules(&self, jobs: &[JobInfo]) {
        if jobs.is_empty() {
            output::note("No schedules.");
            return;
        }
        let row = |job: &JobInfo| {
            [
                self.name(job),
                job.trigger.to_string(),
                job.next_local.clone().unwrap_or("paused".into()),
                last_run(job),
                job.agent.clone().unwrap_or("you".into()),
                headline(&job.prompt, 50),
            ]
        };
        let header = ["NAME", "WHEN", "NEXT", "LAST RUN", "BY", "PROMPT"];
        output::table(header, jobs.iter().map(row));
    }

    fn print_watchers(&self, jobs: &[JobInfo]) {
        if jobs.is_empty() {
            output::note("No watchers.");
            return;
        }
        let row = |job: &JobInfo| {
            [
                self.name(job),
                job.trigger.to_string(),
                if job.enabled { "watching" } else { "paused" }.into(),
                last_run(job),
                headline(&job.prompt, 50),
            ]
        };
        output::table(
            ["NAME", "FILES", "STATE", "LAST RUN", "PROMPT"],
            jobs.iter().map(row),
        );
    }

    fn name(&self, job: &JobInfo) -> String {
        if self.all {
            return format!("{} in {}", job.name, job.project.display());
        }
        job.name.clone()
    }
}

fn last_run(job: &JobInfo) -> String {
    match &job.last_run {
        Some(run) => format!("{}, {}", run.state(), output::age(run.started_at)),
        None => "-".into(),
    }
}

/// Says when a job runs, as a sentence without its full stop.
fn outlook(job: &JobInfo) -> String {
    if !job.enabled {
        return format!("it is paused until `wstack {} resume`", command_of(job));
    }
    match &job.next_local {
        Some(time) => format!("it next runs at {time}"),
        None => format!("it runs when {} changes", job.trigger),
    }
}

fn command_of(job: &JobInfo) -> &'static str {
    if job.trigger.is_watcher() {
        "watch"
    } else {
        "cron"
    }
}

fn is_running(job: &JobInfo) -> bool {
    let last_run = job.last_run.as_ref();
    last_run.is_some_and(|run| run.outcome.is_none())
}

impl Target {
    /// Removes the job.
    pub async fn remove(self, cx: &Context) -> Result<()> {
        let remove = RemoveJob {
            cwd: self.directory(cx)?,
            name: self.name,
        };
        let job = cx.call(remove).await?;
        cx.report(&job, |job| output::note(format!("Removed {}.", job.name)))
    }

    /// Pauses the job.
    pub async fn pause(self, cx: &Context) -> Result<()> {
        let pause = PauseJob {
            cwd: self.directory(cx)?,
            name: self.name,
        };
        let job = cx.call(pause).await?;
        let command = command_of(&job);
        let mut said = format!("Paused {} until `wstack {command} resume`.", job.name);
        if is_running(&job) {
            said += " The run that is under way goes on.";
        }
        cx.report(&job, |_| output::note(said))
    }

    /// Resumes the job.
    pub async fn resume(self, cx: &Context) -> Result<()> {
        let resume = ResumeJob {
            cwd: self.directory(cx)?,
            name: self.name,
        };
        let job = cx.call(resume).await?;
        let said = format!("Resumed {}; {}.", job.name, outlook(&job));
        cx.report(&job, |_| output::note(said))
    }

    fn directory(&self, cx: &Context) -> Result<PathBuf> {
        let cwd = cx.cwd()?;
        Ok(match &self.project {
            Some(project) => cwd.join(project),
            None => cwd,
        })
    }
}

impl Edit {
    /// Changes what the flags name, and the trigger and the time zone if they are given.
    pub async fn run(
        self,
        trigger: Option<Trigger>,
        time_zone: Option<String>,
        cx: &Context,
    ) -> Result<()> {
        let given = self.flags.options(cx)?;
        let replaces_rules = self.no_allow || !given.allow.is_empty();
        let changes = JobChanges {
            prompt: self.prompt,
            trigger,
            time_zone,
            worktree: switch(self.flags.worktree, self.no_worktree),
            model: given.model,
            mode: given.mode,
            yolo: switch(self.flags.yolo, self.no_yolo),
            auto: given.auto,
            accept_edits: switch(given.accept_edits, self.no_accept_edits),
            allow: replaces_rules.then_some(given.allow),
            sandbox: given.sandbox,
            verify: given.verify,
            no_limits: given.no_limits,
            max_cost_usd: given.max_cost_usd,
            timeout_ms: given.timeout_ms,
            ..JobChanges::default()
        };
        let edit = EditJob {
            cwd: self.target.directory(cx)?,
            name: self.target.name,
            env: given.env,
            changes,
        };
        let edited = cx.call(edit).await?;
        output::warnings(&edited.warnings);
        let mut said = format!("Changed {}; {}.", edited.job.name, outlook(&edited.job));
        if is_running(&edited.job) {
            said += " The run that is under way is not changed.";
        }
        cx.report(&edited, |_| output::note(said))
    }
}

/// Returns what a flag and its opposite ask for, which is nothing if neither is given.
fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}
