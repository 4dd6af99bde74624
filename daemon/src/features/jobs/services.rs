//! What a turn's plugins may do with schedules and watches.

use std::sync::{Arc, Weak};
use std::time::Duration;

use wstack_api::BoxFuture;
use wstack_api::jobs::{NewSchedule, NewWatch, Schedules, WatchInfo, Watches};
use wstack_protocol::methods::{AddJob, JobAdded, JobInfo, Trigger, TurnOptions};
use wstack_protocol::{Error, Result};

use super::Jobs;
use super::check::ByAgent;
use crate::sessions::TurnHandle;

/// The [`Schedules`] and [`Watches`] of one turn or direct call.
pub(super) struct JobServices {
    /// Weak, because a plugin may keep its services for as long as its project lasts.
    pub jobs: Weak<Jobs>,
    pub turn: TurnHandle,
}

impl JobServices {
    fn jobs(&self) -> Result<Arc<Jobs>> {
        self.jobs
            .upgrade()
            .ok_or_else(|| Error::unavailable("the daemon is stopping"))
    }
}

impl Schedules for JobServices {
    fn may_add(&self) -> Result<()> {
        let session = self.turn.session()?;
        // The job would outlive the parent's cap, or the folder.
        if session.agent.summary().parent.is_some() || session.project.is_own_worktree {
            let message =
                "neither a subagent nor a session with a worktree of its own can schedule a job";
            return Err(Error::denied(message).hint("describe the job in your answer"));
        }
        if self.turn.rights().read_only
            && let Some(mode) = &self.turn.options().mode
        {
            let message = format!("{mode} mode is read-only, so no job can be scheduled in it");
            return Err(Error::denied(message)
                .hint("describe the job instead; the user can add it with `wstack cron add`"));
        }
        Ok(())
    }

    fn add(&self, new: NewSchedule) -> BoxFuture<'_, Result<JobAdded>> {
        Box::pin(async move {
            self.may_add()?;
            let mut options = TurnOptions::clone(&self.turn.options());
            // Only a call that a person typed has no mode. Typing approves that call, and not all
            // of the job's.
            if options.mode.is_none() {
                options.yolo = None;
                options.auto = None;
                options.no_prompts = false;
            }
            let job = AddJob {
                name: Some(new.name),
                prompt: new.prompt,
                trigger: Trigger::EveryMs(new.every_ms),
                time_zone: Some(new.time_zone),
                worktree: false,
                options,
            };
            let agent = ByAgent {
                address: self.turn.session()?.agent.summary().address(),
                enabled: new.enabled,
                survives_restarts: new.survives_restarts,
                at_most: new.at_most,
            };
            self.jobs()?.add_for(job, Some(agent)).await
        })
    }

    fn list(&self) -> Result<Vec<JobInfo>> {
        let session = self.turn.session()?;
        let jobs = self.jobs()?.list.of(Some(&session.project.root));
        let schedules = jobs.iter().filter(|job| job.revision().schedule.is_some());
        Ok(schedules.map(|job| job.info()).collect())
    }

    fn cancel<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let session = self.turn.session()?;
            let jobs = self.jobs()?;
            let job = jobs.list.find(&session.project.root, name)?;
            if job.spec.agent.is_none() {
                return Err(Error::denied(format!("`{name}` is the user's job"))
                    .hint("only they can remove it, with `wstack cron rm`"));
            }
            jobs.remove(job, Some(session.id())).await?;
            Ok(())
        })
    }
}

impl Watches for JobServices {
    fn start(&self, watch: NewWatch) -> BoxFuture<'_, Result<WatchInfo>> {
        Box::pin(async move {
            let session = self.turn.session()?;
            let options = self.turn.options();
            let cwd = options.cwd.as_ref().unwrap_or(&session.project.root);
            self.jobs()?.watches.start(&session, cwd, watch).await
        })
    }

    fn list(&self) -> Result<Vec<WatchInfo>> {
        let session = self.turn.session()?;
        Ok(self.jobs()?.watches.list(session.id()))
    }

    fn stop(&self, id: &str) -> Result<()> {
        let session = self.turn.session()?;
        self.jobs()?.watches.stop(session.id(), id)
    }

    fn report_manifests(&self, to: String, debounce: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let project = self.turn.session()?.project.clone();
            // Our worktrees come and go, and their changes show when they are merged.
            if project.is_own_worktree {
                return Ok(());
            }
            let watches = self.jobs()?.watches.clone();
            watches.report_manifests(project, to, debounce).await
        })
    }
}
