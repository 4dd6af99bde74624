//! The task of a job that has a schedule.

use std::sync::Arc;
use std::time::Duration;

use wstack_protocol::Timestamp;

use super::job::{RunLock, ScheduledJob};
use super::log_failure;
use super::runner::{Cause, Runner};

/// Timers stand still while the machine sleeps, so a long wait is made of naps with a look at the
/// time between.
const LONGEST_NAP: Duration = Duration::from_secs(20);

/// Runs the job whenever it is due. `open` is the lock of a run that the last daemon left open.
pub(super) async fn keep(runner: Arc<Runner>, job: Arc<ScheduledJob>, open: Option<RunLock>) {
    if let Some(_running) = open {
        runner.conclude(&job).await;
    }
    let Some(schedule) = &job.schedule else {
        return;
    };
    let health = runner.project_of(&job).scope.health("cron");
    while let Some(due) = job.state().next_at {
        let now = Timestamp::now();
        let sooner = schedule.corrected(due, now);
        if sooner < due {
            log_failure(job.update(move |state| state.next_at = Some(sooner)).await);
        }
        if now < due {
            tokio::select! {
                () = tokio::time::sleep(nap_before(sooner)) => continue,
                () = job.removed.cancelled() => return,
            }
        }
        let _running = job.run_lock.lock().await;
        if runner.has_ended(&job) || runner.sessions.admission().is_closed().await {
            return;
        }
        let (times, next) = schedule.passed(due, Timestamp::now());
        health.counter("job_due").add(times);
        if runner.begin(&job, Cause::Due { times, next }).await.is_ok() {
            health.counter("job_fired").increment();
            runner.conclude(&job).await;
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
