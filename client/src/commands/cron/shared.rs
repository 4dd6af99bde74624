//! What `cron` and `watch` have in common.

use std::path::PathBuf;

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::{AddJob, JobInfo, ListJobs, RemoveJob, Trigger};
use wstack_protocol::text::headline;

use crate::commands::Context;
use crate::commands::turn_flags::TurnFlags;
use crate::output;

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
    pub async fn add(
        self,
        name: Option<String>,
        trigger: Trigger,
        zone: Option<String>,
        cx: &Context,
    ) -> Result<()> {
        let (prompt, worktree, options) = (
            self.prompt.join(" "),
            self.flags.worktree,
            self.flags.options(cx)?,
        );
        let job = AddJob {
            name,
            prompt,
            trigger,
            time_zone: zone,
            worktree,
            options,
        };
        let mut added = cx.connect().await?.call(job).await?;
        if !crate::service::starts_at_login(&cx.home) {
            let warning = "after a reboot no job runs until a command starts the daemon; \
                           `wstack daemon install` starts it at login";
            added.warnings.push(warning.into());
        }
        added.warnings.iter().for_each(output::warning);
        cx.report(&added, |added| {
            let JobInfo { name, trigger, next_local, .. } = &added.job;
            output::note(match next_local {
                Some(time) => {
                    format!("Added {name}; it first runs at {time}. `wstack cron run {name}` rehearses it.")
                }
                None => format!("Added {name}; it runs when {trigger} changes."),
            });
        })
    }
}

impl List {
    pub async fn run(self, watchers: bool, cx: &Context) -> Result<()> {
        let cwd = if self.all { None } else { Some(cx.cwd()?) };
        let mut jobs = cx.connect().await?.call(ListJobs { cwd }).await?;
        jobs.retain(|job| job.trigger.is_watcher() == watchers);
        cx.report(&jobs, |jobs| {
            if jobs.is_empty() {
                return output::note(if watchers {
                    "No watchers."
                } else {
                    "No schedules."
                });
            }
            let name = |job: &JobInfo| match self.all {
                true => format!("{} in {}", job.name, job.project.display()),
                false => job.name.clone(),
            };
            let last = |job: &JobInfo| {
                job.last_run.as_ref().map_or("-".into(), |it| {
                    format!("{}, {}", it.state(), output::age(it.started_at))
                })
            };
            let task = |job: &JobInfo| headline(&job.prompt, 50);
            if watchers {
                let rows = jobs
                    .iter()
                    .map(|job| [name(job), job.trigger.to_string(), last(job), task(job)]);
                output::table(["NAME", "FILES", "LAST RUN", "PROMPT"], rows);
            } else {
                let rows = jobs.iter().map(|job| {
                    let next = job.next_local.clone().unwrap_or("not enabled".into());
                    let maker = job.agent.clone().unwrap_or("you".into());
                    [
                        name(job),
                        job.trigger.to_string(),
                        next,
                        last(job),
                        maker,
                        task(job),
                    ]
                });
                output::table(["NAME", "WHEN", "NEXT", "LAST RUN", "BY", "PROMPT"], rows);
            }
            for job in jobs {
                job.problem
                    .iter()
                    .for_each(|problem| output::warning(format!("{}: {problem}", job.name)));
            }
        })
    }
}

impl Remove {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let cwd = cx.cwd()?.join(self.project.unwrap_or_default());
        let job = cx
            .connect()
            .await?
            .call(RemoveJob {
                cwd,
                name: self.name,
            })
            .await?;
        cx.report(&job, |job| output::note(format!("Removed {}.", job.name)))
    }
}
