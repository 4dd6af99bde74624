//! What `wstack cron` and `wstack watch` have in common: adding, listing and removing jobs.

use std::path::PathBuf;

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::{AddJob, JobInfo, ListJobs, RemoveJob, Trigger};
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

#[derive(Args)]
pub struct Remove {
    name: String,
    /// The job's project, if that is not this one or has gone
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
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
                job.next_local.clone().unwrap_or("not enabled".into()),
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
                last_run(job),
                headline(&job.prompt, 50),
            ]
        };
        output::table(
            ["NAME", "FILES", "LAST RUN", "PROMPT"],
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

impl Remove {
    /// Removes the job, whichever kind it is.
    pub async fn run(self, cx: &Context) -> Result<()> {
        let remove = RemoveJob {
            cwd: cx.cwd()?.join(self.project.unwrap_or_default()),
            name: self.name,
        };
        let job = cx.call(remove).await?;
        cx.report(&job, |job| output::note(format!("Removed {}.", job.name)))
    }
}
