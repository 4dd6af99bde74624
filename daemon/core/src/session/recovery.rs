//! What a host does about the turns that an earlier process left open.

use wstack_api::protocol::methods::Pause;
use wstack_api::protocol::{Level, Outcome};
use wstack_api::{Error, EventKind, Result};

use super::Session;
use crate::journal::Suspicion;

impl Session {
    /// Ends the turns that an earlier process left open. Nothing runs again.
    pub async fn close_interrupted(&self) -> Result<()> {
        self.interrupt_turns(&self.open_turns()).await
    }

    /// Ends some of the turns that an earlier process left open, as interrupted.
    pub async fn interrupt_turns(&self, turn_ids: &[String]) -> Result<()> {
        let error = Error::failed("the daemon stopped before the turn ended").hint(format!(
            "carry on with `wstack run --session {} \"continue\"`",
            self.id()
        ));
        self.end_turns(turn_ids, Outcome::Interrupted, error).await
    }

    /// Ends open turns that nothing is running. No hook hears of it.
    pub async fn end_turns(
        &self,
        turn_ids: &[String],
        outcome: Outcome,
        error: Error,
    ) -> Result<()> {
        self.recorder
            .record_with(|state, batch| batch.extend(state.endings(turn_ids, outcome, &error)));
        self.recorder.commit().await
    }

    /// Whether a turn can be carried on. A slash command that was cut short cannot, since the
    /// journal does not say how far it got.
    pub fn can_resume(&self, turn_id: &str) -> bool {
        self.recorder.read(|state| match &state.turn {
            Some(turn) if turn.id == turn_id => turn.has_task,
            _ => state.queued_prompt(turn_id).is_some(),
        })
    }

    /// Suspends the turn that an earlier process died in, so that it can be resumed. A call that
    /// may have had effects gets its result, and never runs again.
    pub async fn suspend_crashed_turn(&self) -> Result<()> {
        self.recorder.record_with(|state, batch| {
            if let Some(turn) = state.turn.as_ref().filter(|turn| !turn.suspended) {
                batch.push(EventKind::TurnSuspended {
                    turn_id: turn.id.clone(),
                    unapproved: turn.unapproved.clone(),
                    crashed: true,
                });
            }
            batch.extend(state.loose_ends_of_suspension());
        });
        self.recorder.commit().await
    }

    /// Returns how strongly the journal suggests that the first open turn causes crashes.
    pub fn suspicion(&self) -> Suspicion {
        self.recorder.read(|state| state.crashes.suspicion())
    }

    /// Stores that a turn is about to be set up again, so that a crash in that counts too. With
    /// `excused`, its earlier crashes are forgotten.
    pub async fn begin_recovery(&self, turn_id: &str, excused: bool) -> Result<()> {
        self.recorder.record_with(|state, batch| {
            let turn_id = turn_id.to_owned();
            // A usage limit outlasts the process that met it.
            let pause = state.pauses.get(&turn_id);
            if pause.is_some_and(|pause| pause.until.is_none()) {
                batch.push(EventKind::TurnUnpaused {
                    turn_id: turn_id.clone(),
                });
            }
            batch.push(EventKind::TurnRecovering { turn_id, excused });
        });
        self.recorder.commit().await
    }

    /// Shows that an open turn cannot be taken up yet, unless the journal already says so.
    pub async fn pause_turn(&self, turn_id: &str, pause: Pause) -> Result<()> {
        self.recorder.record_with(|state, batch| {
            if state.pauses.get(turn_id) == Some(&pause) {
                return;
            }
            let mut message = pause.message.clone();
            if let Some(hint) = &pause.hint {
                message = format!("{message}; {hint}");
            }
            batch.push(EventKind::TurnPaused {
                turn_id: turn_id.into(),
                pause,
            });
            batch.push(EventKind::Notice {
                level: Level::Warning,
                message,
                topic: None,
            });
        });
        self.recorder.commit().await
    }
}
