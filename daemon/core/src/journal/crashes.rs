//! Counts the crashes that a turn may have caused, so that a loop of them can be ended.
//!
//! Two things count against a turn: being taken up again and again without getting further, and
//! making the same call again and again while the daemon dies in it each time.

use std::collections::HashMap;

/// How strongly the journal suggests that a turn takes the daemon down.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Suspicion {
    /// How many crashes in a row came at the same point of the turn.
    pub crashes: u32,
    /// The call that was open in all of them, if there was one.
    pub call: Option<String>,
}

/// The crashes of a session's first open turn.
#[derive(Default)]
pub(crate) struct Crashes {
    /// How often the turn has been taken up since it last got further.
    attempts: u32,
    /// By call, how many crashes it has been in since it last finished.
    by_call: HashMap<String, u32>,
    /// The calls that were open in the latest crash.
    latest: Vec<String>,
}

impl Crashes {
    pub fn note_attempt(&mut self) {
        self.attempts += 1;
    }

    pub fn note_progress(&mut self) {
        self.attempts = 0;
    }

    pub fn note_crash(&mut self, mut open_calls: Vec<String>) {
        open_calls.sort();
        open_calls.dedup();
        for call in &open_calls {
            *self.by_call.entry(call.clone()).or_default() += 1;
        }
        self.latest = open_calls;
    }

    /// Notes that the turn was suspended in good order.
    pub fn note_suspension(&mut self) {
        self.note_progress();
        self.latest.clear();
    }

    /// Clears a call that has run to its end.
    pub fn note_finished(&mut self, call: &str) {
        self.note_progress();
        self.by_call.remove(call);
    }

    pub fn suspicion(&self) -> Suspicion {
        let mut worst = Suspicion {
            crashes: self.attempts,
            call: None,
        };
        for call in &self.latest {
            let crashes = self.by_call.get(call).copied().unwrap_or_default();
            if crashes > worst.crashes {
                worst.crashes = crashes;
                worst.call = Some(call.clone());
            }
        }
        worst
    }
}
