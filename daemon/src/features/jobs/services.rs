//! What a turn's plugins may do with schedules and watches.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::jobs::{NewSchedule, NewWatch, Schedules, WatchInfo, Watches};
use wstack_api::{BoxFuture, ModeStore, Services};
use wstack_protocol::methods::{AddJob, JobAdded, JobInfo, Trigger, TurnOptions};
use wstack_protocol::{Error, Result};

use super::add::{ByAgent, add};
use super::watches;
use crate::sessions::Handle;

pub fn lend(services: &mut Services, handle: &Handle) {
    let handle = Arc::new(handle.clone());
    services.add::<Arc<dyn Schedules>>(handle.clone());
    services.add::<Arc<dyn Watches>>(handle);
}

impl Schedules for Handle {
    fn may_add(&self) -> Result<()> {
        let (daemon, live) = self.get()?;
        // The job would outlive the parent's cap, or the folder.
        if live.agent.summary().parent.is_some() || live.project.is_own_worktree {
            return Err(Error::denied(
                "neither a subagent nor a session with a worktree of its own can schedule a job",
            )
            .hint("describe the job in your answer"));
        }
        match self
            .options
            .mode
            .as_deref()
            .map(|id| daemon.modes.find(id))
            .transpose()?
            .flatten()
        {
            Some(mode) if mode.read_only => Err(Error::denied(format!(
                "{} mode is read-only, so no job can be scheduled in it",
                mode.id
            ))
            .hint("describe the job instead; the user can add it with `wstack cron add`")),
            _ => Ok(()),
        }
    }

    fn add(&self, new: NewSchedule) -> BoxFuture<'_, Result<JobAdded>> {
        Box::pin(async move {
            self.may_add()?;
            let ((daemon, live), mut options) = (self.get()?, TurnOptions::clone(&self.options));
            // Only a call that a person typed has no mode. Typing approves that call, and not all
            // of the job's.
            if options.mode.is_none() {
                (options.yolo, options.no_prompts) = (None, false);
            }
            let NewSchedule {
                name,
                prompt,
                every_ms,
                time_zone,
                enabled,
                survives_restarts,
                at_most,
            } = new;
            let (name, trigger, time_zone) =
                (Some(name), Trigger::EveryMs(every_ms), Some(time_zone));
            let agent = ByAgent {
                address: live.agent.summary().address(),
                enabled,
                survives_restarts,
                at_most,
            };
            add(
                &daemon,
                AddJob {
                    name,
                    prompt,
                    trigger,
                    time_zone,
                    worktree: false,
                    options,
                },
                Some(agent),
            )
            .await
        })
    }

    fn list(&self) -> Result<Vec<JobInfo>> {
        let (daemon, live) = self.get()?;
        let jobs = daemon.jobs.of(Some(&live.project.root));
        Ok(jobs
            .iter()
            .filter(|job| job.schedule.is_some())
            .map(|job| job.info())
            .collect())
    }

    fn cancel<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (daemon, live) = self.get()?;
            let job = daemon.jobs.find(&live.project.root, name)?;
            if job.spec.agent.is_none() {
                return Err(Error::denied(format!("`{name}` is the user's job"))
                    .hint("only they can remove it, with `wstack cron rm`"));
            }
            daemon
                .jobs
                .remove(&daemon, job, Some(live.agent.id()))
                .await
                .map(drop)
        })
    }
}

impl Watches for Handle {
    fn start(&self, watch: NewWatch) -> BoxFuture<'_, Result<WatchInfo>> {
        Box::pin(async move {
            let (daemon, live) = self.get()?;
            watches::start(
                daemon,
                &live,
                self.options.cwd.as_ref().unwrap_or(&live.project.root),
                watch,
            )
            .await
        })
    }

    fn list(&self) -> Result<Vec<WatchInfo>> {
        self.get()
            .map(|(daemon, live)| daemon.jobs.watches.list(live.agent.id()))
    }

    fn stop(&self, id: &str) -> Result<()> {
        self.get()
            .and_then(|(daemon, live)| daemon.jobs.watches.stop(live.agent.id(), id))
    }

    fn report_manifests(&self, to: String, debounce: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (daemon, live) = self.get()?;
            // Our worktrees come and go, and their changes show when they are merged.
            if live.project.is_own_worktree {
                return Ok(());
            }
            watches::report_manifests(daemon, live.project.clone(), to, debounce).await
        })
    }
}
