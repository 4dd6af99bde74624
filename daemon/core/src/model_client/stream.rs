//! Shows a reply as it arrives, without its secrets.

use std::sync::Mutex;

use wstack_api::secrets::Valve;
use wstack_api::{Delta, lock};

use crate::journal::Recorder;
use crate::scope::Redactor;

/// Passes a reply's pieces on to clients, holding back what may be the start of a secret.
pub(super) struct ScrubbedStream<'a> {
    redactor: &'a Redactor,
    recorder: &'a Recorder,
    text: Mutex<Valve>,
    thinking: Mutex<Valve>,
}

impl<'a> ScrubbedStream<'a> {
    pub fn new(redactor: &'a Redactor, recorder: &'a Recorder) -> Self {
        Self {
            redactor,
            recorder,
            text: Mutex::default(),
            thinking: Mutex::default(),
        }
    }

    pub fn push(&self, delta: Delta<'_>) {
        match delta {
            Delta::Text(piece) => {
                self.finish_thinking();
                let safe = self.filter(&self.text, piece);
                self.recorder.stream(Delta::Text(&safe));
            }
            Delta::Thinking(piece) => {
                let safe = self.filter(&self.thinking, piece);
                self.recorder.stream(Delta::Thinking(&safe));
            }
            other => self.recorder.stream(other),
        }
    }

    /// Shows what was held back. After a failure it is not called, since that may be the first half
    /// of a secret.
    pub fn finish(&self) {
        self.finish_thinking();
        let rest = lock(&self.text).finish(|text| self.scrub(text));
        self.recorder.stream(Delta::Text(&rest));
    }

    fn finish_thinking(&self) {
        let rest = lock(&self.thinking).finish(|text| self.scrub(text));
        self.recorder.stream(Delta::Thinking(&rest));
    }

    fn filter(&self, valve: &Mutex<Valve>, piece: &str) -> String {
        let scrubber = self.redactor.project_scrubber();
        lock(valve).push(piece, &scrubber.known(), |text| self.scrub(text))
    }

    /// Drops a text that cannot be checked at once. The whole reply follows in its event.
    fn scrub(&self, text: &str) -> String {
        self.redactor.scrub_now(text).unwrap_or_default()
    }
}
