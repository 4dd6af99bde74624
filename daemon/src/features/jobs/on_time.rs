//! The task of a job that has a schedule.

use std::sync::Arc;
use std::time::Duration;

use wstack_protocol::Timestamp;

use super::definition::Revision;
use super::job::ScheduledJob;
use super::log_failure;
use super::runner::{Cause, Runner};

/// Timers stand still while the machine sleeps, so a long wait is made of naps with a look at the
/// time between.
const LONGEST_NAP: Duration = Duration::from_secs(20);

/// Runs the job whenever it is due, until this revision of it ends.
pub(super) async fn keep(runner: Arc<Runner>, job: Arc<ScheduledJob>, revision: Arc<Revision>) {
    let Some(schedule) = &revision.schedule else {
        return;
    };
    let health = runner.project_of(&job).scope.health("cron");
    while let Some(due) = job.state().next_at {
        let now = Timestamp::now();
        let sooner = schedule.corrected(due, now);
        if sooner < due {
            job.change_under(&revision, |state| state.next_at = Some(sooner));
            log_failure(job.save().await);
        }
        if now < due {
            tokio::select! {
                () = tokio::time::sleep(nap_before(sooner)) => continue,
                () = revision.ended.cancelled() => return,
            }
        }
        let _running = job.run_lock.lock().await;
        if runner.must_stop(&job, &revision).await {
            return;
        }
        // The time came during a run that another task concluded, and was skipped.
        if job.state().next_at != Some(due) {
            continue;
        }
        let (times, next) = schedule.passed(due, Timestamp::now());
        health.counter("job_due").add(times);
        let cause = Cause::Due { times, next };
        if runner.begin(&job, &revision, cause).await.is_ok() {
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
