//! The prompts that the daemon has not confirmed yet.

use std::collections::VecDeque;

use wstack_protocol::methods::{StartTurn, TurnOptions};

use crate::transcript::Prompt;

/// A queue of prompts. They go one at a time, so that they arrive in order and make only one
/// session.
pub struct Outbox {
    /// What the next prompt is sent with.
    pub options: TurnOptions,
    /// The name for the session that the next prompt makes, if it makes one.
    session_name: Option<String>,
    /// The prompts, oldest first.
    prompts: VecDeque<String>,
    /// The options of the prompt that is on its way, if one is.
    sent_with: Option<TurnOptions>,
    /// What this chat's idempotency keys start with.
    tag: String,
    is_withdrawn: bool,
}

/// A prompt that is ready to be sent.
pub struct Outgoing {
    /// The request, without the session's id.
    pub turn: StartTurn,
    /// The name for a session, if one has to be made.
    pub session_name: Option<String>,
}

impl Outbox {
    /// Returns an empty outbox.
    pub fn new(options: TurnOptions, session_name: Option<String>) -> Self {
        Self {
            options,
            session_name,
            prompts: VecDeque::new(),
            sent_with: None,
            tag: format!("chat-{:016x}", fastrand::u64(..)),
            is_withdrawn: false,
        }
    }

    /// Adds a prompt behind the others.
    pub fn push(&mut self, prompt: String) {
        self.prompts.push_back(prompt);
    }

    /// Returns the oldest prompt, which stays here until it is confirmed.
    pub fn next(&mut self) -> Option<Outgoing> {
        let prompt = self.prompts.front()?;
        self.sent_with = Some(self.options.clone());
        let turn = StartTurn {
            session_id: String::new(),
            prompt: prompt.clone(),
            steer: !prompt.starts_with('/'),
            idempotency_key: Some(format!("{}-{:08x}", self.tag, fastrand::u32(..))),
            options: self.options.clone(),
        };
        Some(Outgoing {
            turn,
            session_name: self.session_name.clone(),
        })
    }

    /// Removes the oldest prompt, which the daemon has accepted, and returns the mode that it set.
    ///
    /// The session keeps its name, model and mode, and a command may change them there, so later
    /// prompts do not repeat them.
    pub fn confirm(&mut self) -> Option<String> {
        self.prompts.pop_front();
        self.session_name = None;
        self.options.model = None;
        let sent_mode = self.sent_with.take()?.mode;
        self.mode_arrived(&sent_mode);
        sent_mode
    }

    /// Stops repeating a mode that the session has, unless another has been chosen since.
    pub fn mode_arrived(&mut self, mode: &Option<String>) {
        if self.options.mode == *mode {
            self.options.mode = None;
        }
    }

    /// Removes all prompts and returns them, after the daemon has refused the oldest.
    pub fn take_all(&mut self) -> Vec<String> {
        self.sent_with = None;
        self.prompts.drain(..).collect()
    }

    /// Notes that the person has interrupted, which also goes for any prompts that are still here.
    pub fn withdraw(&mut self) {
        self.is_withdrawn = self.is_sending();
    }

    /// Returns whether the person interrupted before the daemon had all prompts.
    pub fn is_withdrawn(&self) -> bool {
        self.is_withdrawn
    }

    /// Returns whether a prompt has gone to the daemon, which is yet to answer.
    pub fn awaits_answer(&self) -> bool {
        self.sent_with.is_some()
    }

    /// Returns whether a prompt is on its way, or waits to go.
    pub fn is_sending(&self) -> bool {
        !self.prompts.is_empty()
    }

    /// Returns the prompts, oldest first.
    pub fn prompts(&self) -> impl Iterator<Item = &str> {
        self.prompts.iter().map(String::as_str)
    }

    /// Returns whether a prompt in the session's transcript came from this chat.
    pub fn has_sent(&self, prompt: &Prompt) -> bool {
        prompt
            .key
            .as_ref()
            .is_some_and(|key| key.starts_with(&self.tag))
    }
}
