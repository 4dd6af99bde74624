//! The task of a job that has a schedule.

use std::sync::Arc;
use std::time::Duration;

use wstack_protocol::Timestamp;

use super::job::{Job, Turn};
use super::run::{self, Cause};
use crate::daemon::Daemon;

/// Timers stand still while the machine sleeps, so a long wait is made of naps with a look at the
/// time between.
const LONGEST_NAP: Duration = Duration::from_secs(20);

/// `open` is the turn of a run that the last daemon left open.
pub async fn keep(daemon: Arc<Daemon>, job: Arc<Job>, open: Option<Turn>) {
    if let Some(_turn) = open {
        run::conclude(&daemon, &job).await;
    }
    let Some(schedule) = &job.schedule else {
        return;
    };
    let health = daemon
        .projects
        .at(job.spec.project.clone())
        .scope
        .health("cron");
    while let Some(due) = job.state().next_at {
        let now = Timestamp::now();
        let sooner = schedule.corrected(due, now);
        if sooner < due {
            run::log(job.update(move |state| state.next_at = Some(sooner)).await);
        }
        if now < due {
            match job
                .removed
                .run_until_cancelled(tokio::time::sleep(nap_before(sooner)))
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
        let (times, next) = schedule.passed(due, Timestamp::now());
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

/// Returns how long to wait before looking again whether `time` has come.
fn nap_before(time: Timestamp) -> Duration {
    let left = Duration::try_from(time.duration_since(Timestamp::now()));
    left.unwrap_or_default().min(LONGEST_NAP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_is_never_left_to_one_timer() {
        let day = Duration::from_hours(24);
        assert_eq!(nap_before(Timestamp::now() + day), LONGEST_NAP);
        assert_eq!(nap_before(Timestamp::now() - day), Duration::ZERO);
    }
}
