//! The task of a job that has a schedule.

use std::sync::Arc;

use super::job::{Job, Turn};
use super::run::{self, Cause};
use crate::daemon::Daemon;

/// `open` is the turn of a run that the last daemon left open.
pub async fn keep(daemon: Arc<Daemon>, job: Arc<Job>, open: Option<Turn>) {
    if let Some(_turn) = open {
        run::conclude(&daemon, &job).await;
    }
    let (Some(schedule), clock) = (&job.schedule, &daemon.jobs.clock) else {
        return;
    };
    let health = daemon
        .projects
        .at(job.spec.project.clone())
        .scope
        .health("cron");
    while let Some(due) = job.state().next_at {
        let now = clock.now();
        let sooner = schedule.corrected(due, now);
        if sooner < due {
            run::log(job.update(move |state| state.next_at = Some(sooner)).await);
        }
        if now < due {
            match job
                .removed
                .run_until_cancelled(tokio::time::sleep(clock.nap_before(sooner)))
                .await
            {
                Some(()) => continue,
                None => return,
            }
        }
        let _turn = job.turn.lock().await;
        run::log(daemon.projects.check_folder(&job.spec.project));
        if job.removed.is_cancelled() || daemon.sessions.admit().await.is_err() {
            return;
        }
        let (times, next) = schedule.passed(due, clock.now());
        health.counter("job_due").add(times);
        if run::begin(&daemon, &job, Cause::Due { times, next })
            .await
            .is_ok()
        {
            health.counter("job_fired").increment();
            run::conclude(&daemon, &job).await;
        }
    }
}
