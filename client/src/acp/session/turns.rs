//! The editor's own prompts. Each is answered when its turn ends.

use std::time::Duration;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{ContentBlock, PromptResponse, StopReason};
use tokio::time::Instant;
use wstack_protocol::methods::{CancelTurn, OfferSecrets, StartTurn};
use wstack_protocol::{
    Error, ErrorKind, Level, Outcome, Result, StopReason as ReplyEnd, TurnReport,
};

use super::{Session, follow};
use crate::acp::{prompt, translate};

const RESUME_PATIENCE: Duration = Duration::from_secs(10);

pub struct Prompt {
    responder: Responder<PromptResponse>,
    /// The mode that it asked for.
    mode: Option<String>,
    /// The protocol wants this said, however the turn then ends.
    is_cancelled: bool,
}

impl Prompt {
    fn end(self, outcome: Result<StopReason>) {
        let outcome = if self.is_cancelled {
            Ok(StopReason::Cancelled)
        } else {
            outcome
        };
        _ = self
            .responder
            .respond_with_result(outcome.map(PromptResponse::new).map_err(translate));
    }
}

impl Session {
    pub(super) async fn prompt(
        &mut self,
        blocks: &[ContentBlock],
        responder: Responder<PromptResponse>,
    ) {
        let prompt = Prompt {
            responder,
            mode: self.options.mode.clone(),
            is_cancelled: false,
        };
        match self.start_turn(blocks).await {
            Ok(turn_id) => _ = self.prompts.insert(turn_id, prompt),
            Err(error) => prompt.end(Err(error)),
        }
    }

    async fn start_turn(&mut self, blocks: &[ContentBlock]) -> Result<String> {
        let turn = StartTurn {
            session_id: self.id.clone(),
            prompt: prompt::text_of(blocks)?,
            idempotency_key: Some(format!("acp-{:016x}", fastrand::u64(..))),
            steer: false,
            options: self.options.clone(),
        };
        // An older daemon lacks this. Whatever else is wrong, starting the turn will say.
        _ = self
            .link
            .insist(OfferSecrets {
                session_id: self.id.clone(),
                env: self.env.clone(),
            })
            .await;
        // The old feed would come back by itself, but perhaps after the turn's first `read`.
        if self.is_lost
            && let Ok(feed) = follow(&self.link, &self.id, self.seen.0).await
        {
            (self.feed, self.is_lost) = (feed, false);
        }
        let turn_id = self.link.insist(turn).await?.turn_id;
        self.resume_by = None;
        self.options.model = None;
        Ok(turn_id)
    }

    /// Stops what the editor shows as running, whoever started it.
    pub(super) async fn cancel(&mut self) {
        self.prompts
            .values_mut()
            .for_each(|prompt| prompt.is_cancelled = true);
        if let Err(error) = self
            .link
            .insist(CancelTurn {
                session_id: self.id.clone(),
                turn_id: None,
            })
            .await
        {
            self.editor.notice(Level::Warning, &error.to_string());
            self.fail_prompts(&error);
        }
    }

    /// The session has the mode from here on, unless the person has chosen yet another.
    pub(super) fn turn_started(&mut self, turn_id: &str) {
        if self
            .prompts
            .get(turn_id)
            .is_some_and(|prompt| prompt.mode == self.options.mode)
        {
            self.options.mode = None;
        }
    }

    pub(super) fn turn_completed(&mut self, report: TurnReport) {
        let Some(prompt) = self.prompts.remove(&report.turn_id) else {
            return;
        };
        prompt.end(
            match (report.outcome, report.error, self.narrator.stop_reason) {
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
            },
        );
    }

    /// A suspended turn goes on in the next daemon. Any other has died with this one.
    pub(super) fn lose_daemon(&mut self) {
        self.is_lost = true;
        self.approvals.clear();
        if self.is_suspended {
            self.resume_by = Some(Instant::now() + RESUME_PATIENCE);
        } else {
            self.fail_prompts(&interrupted());
        }
    }

    pub(super) fn stop_awaiting_resumption(&mut self) {
        (self.is_suspended, self.resume_by) = (false, None);
        self.fail_prompts(&interrupted());
    }

    pub(super) fn fail_prompts(&mut self, error: &Error) {
        self.prompts
            .drain()
            .for_each(|(_, prompt)| prompt.end(Err(error.clone())));
    }
}

fn interrupted() -> Error {
    Error::unavailable("the daemon stopped before the turn ended")
        .hint("send a prompt such as \"continue\" to carry on")
}
