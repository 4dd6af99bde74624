//! What the journal says of the turn that has started and has not ended.

use std::time::Duration;

use wstack_api::protocol::Timestamp;
use wstack_api::{Error, Spend};

/// A turn that has started and has not ended.
#[derive(Clone, Default)]
pub(crate) struct OpenTurn {
    pub id: String,
    pub steps: u32,
    pub tool_calls: u32,
    pub spend: Spend,
    /// The US dollars that it has set aside for tasks.
    pub set_aside_usd: f64,
    /// False for a command that has nothing for the model.
    pub has_task: bool,
    pub suspended: bool,
    /// Whether a daemon has taken the turn up by itself, after a crash or a shutdown.
    pub was_recovered: bool,
    pub has_paused: bool,
    /// The error that the turn must end with once it has been resumed.
    pub unapproved: Option<Error>,
    /// Whether the last reply was an answer, and nothing has been said to the model since.
    pub has_answered: bool,
    pub failed_verifications: u32,
    pub clock: Clock,
}

/// Adds up the time for which a turn has run. It stands while the turn is suspended or paused.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    used: Duration,
    running_since: Option<Timestamp>,
}

impl Clock {
    /// Lets the clock run from this moment on, or stops it there.
    pub fn set(&mut self, is_running: bool, at: Timestamp) {
        self.used = self.reading(at);
        self.running_since = is_running.then_some(at);
    }

    /// Returns the time used up to this moment.
    pub fn reading(&self, at: Timestamp) -> Duration {
        let Some(since) = self.running_since else {
            return self.used;
        };
        let stretch = at.duration_since(since).try_into().unwrap_or_default();
        self.used.saturating_add(stretch)
    }
}
