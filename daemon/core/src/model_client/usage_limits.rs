//! Pauses an unattended turn until a provider's usage limit resets.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::protocol::Timestamp;
use wstack_api::protocol::methods::Pause;
use wstack_api::{Error, EventKind};

use super::retries::NoReply;
use crate::basics::Basics;
use crate::control::Control;
use crate::notices::Notices;
use crate::session::Family;

/// The furthest reset that a turn waits for. It covers a weekly limit, but not a monthly one.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(8 * 24 * 3600);
/// How often in a row a limit may fail to reset when the provider said that it would.
pub(super) const MAX_PAUSES: u32 = 20;
/// How often a pause reads the wall clock. A timer alone would stand still while a laptop sleeps.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Sits out the usage limits that a turn's steps meet.
pub(super) struct UsageLimits {
    unattended: bool,
    family: Family,
    notices: Arc<Notices>,
    control: Control,
}

/// Takes a pause out of the journals when it is dropped, however the wait has ended.
struct Paused<'a> {
    limits: &'a UsageLimits,
    turn_id: String,
    /// Whether the turn's own journal keeps the pause, for the daemon that resumes the turn.
    is_kept: bool,
}

impl UsageLimits {
    pub fn new(basics: &Basics, unattended: bool) -> Self {
        Self {
            unattended,
            family: basics.family.clone(),
            notices: basics.notices.clone(),
            control: basics.control.clone(),
        }
    }

    /// Returns the pause that an error calls for, if it does.
    pub fn pause_for(&self, error: &Error) -> Option<Pause> {
        let until = error.resets_at.filter(|_| self.unattended)?;
        if time_until(until) > LONGEST_PAUSE {
            return None;
        }
        let reset = until.strftime("%Y-%m-%d %H:%M UTC");
        Some(Pause {
            message: format!("paused until {reset} by a usage limit: {}", error.message),
            hint: Some(format!(
                "it goes on by itself, unless you run `wstack cancel {}`",
                self.family.own.id()
            )),
            until: Some(until),
        })
    }

    /// Tells the person of a new pause, and sits it out.
    pub async fn begin(&self, pause: Pause, error: Error) -> Result<(), NoReply> {
        let recorder = &self.family.own.recorder;
        if !recorder.streamed().is_empty() {
            // This event voids the part of the reply that clients have seen.
            let delay = pause.until.map(time_until).unwrap_or_default();
            recorder.record(EventKind::ProviderRetry {
                attempt: 1,
                delay_ms: delay.as_millis() as u64,
                error,
            });
        }
        self.notices.warn(pause.message.clone());
        self.sit_out(pause).await
    }

    /// Sits out the rest of a pause that an earlier process began, if the turn has one.
    pub async fn finish_earlier(&self) -> Result<(), NoReply> {
        let earlier = self.family.own.recorder.read(|state| {
            let turn = state.turn.as_ref()?;
            state.pauses.get(&turn.id).cloned()
        });
        match earlier {
            Some(pause) => self.sit_out(pause).await,
            None => Ok(()),
        }
    }

    /// Waits for a pause's end, unless the turn is stopped or suspended. The sessions that the turn
    /// works for show the pause too, and their time limits stand still with its own.
    async fn sit_out(&self, pause: Pause) -> Result<(), NoReply> {
        let recorder = &self.family.own.recorder;
        let turn_id = recorder.read(|state| Some(state.turn.as_ref()?.id.clone()));
        let mut paused = Paused {
            limits: self,
            turn_id: turn_id.unwrap_or_default(),
            is_kept: true,
        };
        for session in self.family.sessions() {
            session.recorder.record(EventKind::TurnPaused {
                turn_id: paused.turn_id.clone(),
                pause: pause.clone(),
            });
        }
        recorder.commit().await?;

        let sleeping = sleep_until(pause.until.unwrap_or_default());
        let waiting = self.control.suspending.run_until_cancelled(sleeping);
        if self.control.unless_stopped(waiting).await?.is_none() {
            return Err(NoReply::Suspended);
        }
        paused.is_kept = false;
        drop(paused);
        self.notices
            .inform("the usage limit has reset, and the turn goes on".into());
        Ok(recorder.commit().await?)
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        let sessions = self.limits.family.sessions();
        for session in sessions.skip(usize::from(self.is_kept)) {
            session.recorder.record(EventKind::TurnUnpaused {
                turn_id: self.turn_id.clone(),
            });
        }
    }
}

/// Returns how long it is until a moment, or zero if that has passed.
pub(super) fn time_until(moment: Timestamp) -> Duration {
    let left = moment.duration_since(Timestamp::now());
    left.try_into().unwrap_or_default()
}

async fn sleep_until(moment: Timestamp) {
    loop {
        let left = time_until(moment);
        if left.is_zero() {
            return;
        }
        tokio::time::sleep(left.min(LOOK_EVERY)).await;
    }
}
