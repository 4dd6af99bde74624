//! What the agent and its plugins tell the person and the model, beside the conversation itself.

use std::sync::{Arc, Mutex};

use wstack_api::protocol::{Level, NoticeTopic};
use wstack_api::{EventKind, lock};

use crate::hooks::Note;
use crate::journal::{AGENT, Recorder};
use crate::scope::Redactor;

/// Puts notices for the person and notes for the model in the journal, without their secrets.
pub(crate) struct Notices {
    recorder: Arc<Recorder>,
    redactor: Arc<Redactor>,
    /// The notices so far. Each is given once in a turn or a call.
    given: Mutex<Vec<String>>,
}

impl Notices {
    pub fn new(recorder: Arc<Recorder>, redactor: Arc<Redactor>) -> Self {
        Self {
            recorder,
            redactor,
            given: Mutex::default(),
        }
    }

    /// Tells the person of something that is no problem.
    pub fn inform(&self, message: String) {
        self.give_once(Level::Info, None, message);
    }

    /// Tells the person of a problem.
    pub fn warn(&self, message: String) {
        self.warn_of(None, message);
    }

    /// Tells the person of a problem, which programs can know by its topic if it has one.
    pub fn warn_of(&self, topic: Option<NoticeTopic>, message: String) {
        self.give_once(Level::Warning, topic, message);
    }

    /// Adds plugins' notes to the conversation.
    pub async fn add_notes(&self, notes: Vec<Note>) {
        for note in notes {
            let text = self.redactor.scrub(note.labelled()).await;
            self.recorder.record(EventKind::ContextAdded {
                source: note.plugin,
                text,
            });
        }
    }

    /// Adds one of the agent's own fixed sentences to the conversation.
    pub fn tell_model(&self, text: &'static str) {
        self.recorder.record(EventKind::ContextAdded {
            source: AGENT.into(),
            text: text.into(),
        });
    }

    fn give_once(&self, level: Level, topic: Option<NoticeTopic>, message: String) {
        let mut given = lock(&self.given);
        if given.contains(&message) {
            return;
        }
        given.push(message.clone());
        let message = self.redactor.project_scrubber().scrub(message);
        self.recorder.record(EventKind::Notice {
            level,
            message,
            topic,
        });
    }
}
