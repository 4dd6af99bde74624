//! Where a job stands: when it is next due, and how its latest run is going.

use serde::{Deserialize, Serialize};
use wstack_protocol::Timestamp;
use wstack_protocol::methods::JobRun;

/// The part of `job.json` that runs change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// When it is next due.
    pub next_at: Option<Timestamp>,
    /// How many of its times came during the last run.
    pub skipped: u64,
    /// The latest run, which has no outcome while it runs.
    pub last_run: Option<JobRun>,
    /// How many batches of changes have started a run.
    pub batches: u64,
    /// Set from the moment when a run is stored until it has a turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beginning: Option<Beginning>,
    /// How many daemons in a row have ended while a run was beginning.
    pub false_starts: u32,
}

/// What it takes to find out whether a run got its turn, and to take the run back if it did not.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Beginning {
    /// The id that the run's session gets.
    pub session_id: String,
    /// The state from before the run.
    pub before: Box<State>,
}

impl State {
    /// Returns the record of the run that has begun and not ended.
    pub fn running(&self) -> Option<&JobRun> {
        self.last_run.as_ref().filter(|run| run.outcome.is_none())
    }

    /// Stores how far the latest run has come, which is to its turn or to its end.
    pub fn set_run(&mut self, run: JobRun) {
        self.last_run = Some(run);
        self.beginning = None;
        self.false_starts = 0;
    }

    /// Forgets a run that never got its turn, so that the job is due as it was before.
    pub fn take_back_run(&mut self) {
        if let Some(beginning) = self.beginning.take() {
            *self = *beginning.before;
        }
    }

    /// Starts the job's times again from `next_at`. Taking a run back does not undo that.
    pub fn reschedule(&mut self, next_at: Option<Timestamp>) {
        self.next_at = next_at;
        self.skipped = 0;
        if let Some(beginning) = &mut self.beginning {
            beginning.before.reschedule(next_at);
        }
    }
}
