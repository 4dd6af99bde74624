//! The turns that the editor has asked for. Each of its prompts is answered when its turn ends.

use std::collections::HashMap;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{PromptResponse, StopReason};
use wstack_protocol::{Error, ErrorKind, Outcome, Result, StopReason as ReplyEnd};

use super::translate;
use crate::transcript::TurnEnd;

/// The editor's prompts that wait for an answer, by the ids of their turns.
#[derive(Default)]
pub struct OwnTurns {
    prompts: HashMap<String, OpenPrompt>,
}

struct OpenPrompt {
    responder: Responder<PromptResponse>,
    /// The mode that it asked for.
    mode: Option<String>,
    /// The protocol wants a cancelled prompt answered as such, however its turn then ends.
    is_cancelled: bool,
}

impl OwnTurns {
    /// Keeps a prompt's responder until the turn ends.
    pub fn add(
        &mut self,
        turn_id: String,
        mode: Option<String>,
        responder: Responder<PromptResponse>,
    ) {
        let prompt = OpenPrompt {
            responder,
            mode,
            is_cancelled: false,
        };
        self.prompts.insert(turn_id, prompt);
    }

    /// Returns whether the editor is waiting for this turn.
    pub fn contains(&self, turn_id: &str) -> bool {
        self.prompts.contains_key(turn_id)
    }

    /// Returns the mode that the editor asked for with this turn, if it asked for one.
    pub fn mode_of(&self, turn_id: &str) -> Option<&String> {
        self.prompts.get(turn_id)?.mode.as_ref()
    }

    /// Has every open prompt be answered as cancelled.
    pub fn mark_cancelled(&mut self) {
        for prompt in self.prompts.values_mut() {
            prompt.is_cancelled = true;
        }
    }

    /// Answers the prompt of a turn that has ended, if it is the editor's.
    pub fn end(&mut self, end: TurnEnd) {
        if let Some(prompt) = self.prompts.remove(&end.report.turn_id) {
            prompt.answer(stop_reason(end));
        }
    }

    /// Answers every open prompt with the error.
    pub fn fail_all(&mut self, error: &Error) {
        for (_, prompt) in self.prompts.drain() {
            prompt.answer(Err(error.clone()));
        }
    }
}

impl OpenPrompt {
    fn answer(self, mut outcome: Result<StopReason>) {
        if self.is_cancelled {
            outcome = Ok(StopReason::Cancelled);
        }
        let response = outcome.map(PromptResponse::new).map_err(translate);
        _ = self.responder.respond_with_result(response);
    }
}

fn stop_reason(end: TurnEnd) -> Result<StopReason> {
    match (end.report.outcome, end.report.error, end.stop_reason) {
        (Outcome::Cancelled, ..) => Ok(StopReason::Cancelled),
        (.., ReplyEnd::Refused) => Ok(StopReason::Refusal),
        (Outcome::Completed | Outcome::Stopped, _, ReplyEnd::OutputLimit) => {
            Ok(StopReason::MaxTokens)
        }
        (Outcome::Stopped, Some(error), _) if error.kind == ErrorKind::Overflow => {
            Ok(StopReason::MaxTokens)
        }
        (Outcome::Stopped, ..) => Ok(StopReason::MaxTurnRequests),
        (Outcome::Interrupted, ..) => Err(interrupted()),
        (_, Some(error), _) => Err(error),
        (_, None, _) => Ok(StopReason::EndTurn),
    }
}

/// Returns the error for a turn that has died with its daemon.
pub fn interrupted() -> Error {
    Error::unavailable("the daemon stopped before the turn ended")
        .hint("send a prompt such as \"continue\" to carry on")
}
