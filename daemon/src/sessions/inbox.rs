//! A session's turns, run one after another by one task.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio_util::task::TaskTracker;
use wstack_api::lock;
use wstack_core::{Control, TurnSetup};
use wstack_protocol::methods::{ResumeTurn, TurnOptions};

use super::Live;

#[derive(Clone)]
pub struct Job {
    pub turn_id: String,
    pub setup: TurnSetup,
    pub control: Control,
    /// What another daemon would need to set the turn up again.
    pub options: TurnOptions,
    /// It is suspended, and no task is running it.
    pub parked: bool,
}

/// The first job is the one that is running.
#[derive(Default)]
pub struct Inbox(Mutex<VecDeque<Job>>);

impl Inbox {
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn running(&self) -> Option<Job> {
        lock(&self.0).front().cloned()
    }

    pub fn last(&self) -> Option<Job> {
        lock(&self.0).back().cloned()
    }

    pub fn holds(&self, turn_id: &str) -> bool {
        lock(&self.0).iter().any(|job| job.turn_id == turn_id)
    }

    pub fn controls(&self) -> Vec<Control> {
        lock(&self.0)
            .iter()
            .map(|job| job.control.clone())
            .collect()
    }

    /// Cancels one turn or all. Returns their ids, and the jobs among them that now will never
    /// start.
    pub fn cancel(&self, turn_id: Option<&str>) -> (Vec<String>, Vec<Job>) {
        let mut jobs = lock(&self.0);
        let is_meant = |job: &Job| turn_id.is_none_or(|id| id == job.turn_id);
        let ids = jobs
            .iter()
            .filter(|job| is_meant(job))
            .inspect(|job| job.control.cancel())
            .map(|job| job.turn_id.clone())
            .collect();
        let running = jobs.len().min(1);
        let (dropped, kept): (Vec<_>, Vec<_>) =
            jobs.split_off(running).into_iter().partition(is_meant);
        jobs.extend(kept);
        (ids, dropped)
    }

    /// Empties the inbox of a session whose turn was suspended.
    pub fn hand_over(&self, session_id: &str) -> Vec<ResumeTurn> {
        let resume = |job: Job| ResumeTurn {
            session_id: session_id.into(),
            turn_id: job.turn_id,
            options: job.options,
        };
        lock(&self.0).drain(..).map(resume).collect()
    }
}

impl Live {
    pub(super) fn enqueue(self: &Arc<Self>, job: Job, work: &TaskTracker) {
        let mut jobs = lock(&self.inbox.0);
        jobs.push_back(job.clone());
        if jobs.len() == 1 {
            work.spawn(self.clone().work_through(job));
        }
    }

    /// A turn that is stopped while it is suspended needs a task again, to record its end.
    pub(super) fn end_if_stopped(self: &Arc<Self>, work: &TaskTracker) {
        if let Some(job) = lock(&self.inbox.0)
            .front_mut()
            .filter(|job| job.parked && job.control.reason().is_some())
        {
            job.parked = false;
            work.spawn(self.clone().work_through(job.clone()));
        }
    }

    /// A question that arrives during the last reply would otherwise wait for a person.
    fn wake_for_late_mail(self: &Arc<Self>) {
        let Some((daemon, live)) = self.daemon.upgrade().zip(Some(self.clone())) else {
            return;
        };
        // A daemon that is stopping wakes nobody, but must stay until it has told the person so.
        let working = daemon
            .sessions
            .winding_down
            .is_cancelled()
            .then(|| daemon.sessions.work.token());
        tokio::spawn(async move {
            crate::features::mail::wake_if_asked(&daemon, &live).await;
            drop(working);
        });
    }

    async fn work_through(self: Arc<Self>, mut job: Job) {
        loop {
            let Some(report) = self
                .agent
                .run_turn(&job.turn_id, job.setup.clone(), job.control.clone())
                .await
            else {
                let mut jobs = lock(&self.inbox.0);
                if job.control.reason().is_some() {
                    continue;
                }
                return jobs
                    .front_mut()
                    .into_iter()
                    .for_each(|job| job.parked = true);
            };
            // Only the kind: a message may quote the conversation, and the log outlives the
            // session.
            let error = report.error.map(|error| format!("{:?}", error.kind));
            tracing::info!(session = self.agent.id(), turn = job.turn_id, outcome = ?report.outcome, error, "turn ended");
            let mut jobs = lock(&self.inbox.0);
            jobs.pop_front();
            let Some(next) = jobs.front() else {
                return self.wake_for_late_mail();
            };
            job = next.clone();
        }
    }
}
