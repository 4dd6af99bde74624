//! Resumes the unattended turns that the last daemon left open, with no client asking.
//!
//! A turn that keeps taking the daemon down must end, but one that is merely there when something
//! else kills the daemon must not. The journal cannot tell them apart, so the resumer finds out.
//! Once a turn has met a few crashes at one point, the next daemon holds every turn back for a
//! while. If that daemon dies too, no turn was the cause, and all counts start again. Otherwise the
//! suspects go on one after another, so that the culprit is alone when the next crash comes.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use wstack_protocol::{ErrorKind, Result};

use super::open::RESUME_WITHIN;
use super::resumables::{Marker, Resumables};
use super::{OnStop, OpenSession, Run, RunEnd, Runs, Sessions};

/// How many crashes at one point make a turn a suspect.
const SUSPECT_AFTER: u32 = 3;
/// How long a daemon holds all turns back when one of them is a suspect.
const QUIET_TIME: Duration = Duration::from_secs(5);
/// How long each suspect runs before the next one joins it.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long to wait after a failure to store that a turn goes on, as on a full disk.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Takes up each session's pending turns as soon as they can go on.
#[derive(Clone)]
pub struct Resumer {
    sessions: Arc<Sessions>,
    resumables: Arc<Resumables>,
}

impl Resumer {
    /// Starts the work in the background. With nothing to resume, it loads no session.
    pub fn start(sessions: &Arc<Sessions>) {
        let resumer = Self {
            sessions: sessions.clone(),
            resumables: sessions.services.resumables.clone(),
        };
        tokio::spawn(async move {
            let winding_down = resumer.sessions.admission().winding_down();
            let resuming = winding_down.run_until_cancelled(resumer.resume_all());
            if resuming.await.is_none() {
                resumer.resumables.unmark(Marker::Quiet);
                resumer.sessions.secrets.settle();
            }
        });
    }

    async fn resume_all(&self) {
        let is_excused = self.resumables.unmark(Marker::Quiet);
        let mut pending = self.open_pending().await;
        if self.resumables.is_marked(Marker::Restarting) {
            _ = timeout(RESUME_WITHIN, self.sessions.secrets.settled()).await;
            self.resumables.unmark(Marker::Restarting);
        }
        self.sessions.secrets.settle();

        let crashes = |session: &Arc<OpenSession>| session.agent.suspicion().crashes;
        let is_suspect =
            |session: &mut Arc<OpenSession>| !is_excused && crashes(session) >= SUSPECT_AFTER;
        let mut suspects: Vec<_> = pending.extract_if(.., is_suspect).collect();
        if let Some(most) = suspects.iter().map(crashes).max() {
            self.resumables.mark(Marker::Quiet);
            sleep(QUIET_TIME).await;
            self.resumables.unmark(Marker::Quiet);
            // Suspects with the same count take turns at going first.
            if most.is_multiple_of(2) {
                suspects.reverse();
            }
            suspects.sort_by_cached_key(|session| Reverse(crashes(session)));
        }
        for session in pending {
            tokio::spawn(self.clone().resume(session, is_excused));
        }
        for session in suspects {
            tokio::spawn(self.clone().resume(session, false));
            sleep(HEAD_START).await;
        }
    }

    /// Loads the sessions that have a record, and returns those with a turn to resume.
    async fn open_pending(&self) -> Vec<Arc<OpenSession>> {
        let mut pending = Vec::new();
        for id in self.resumables.session_ids() {
            match self.sessions.open(&id).await {
                Ok(session) => {
                    self.tie_to_parents(&session);
                    pending.push(session);
                }
                Err(error) => {
                    tracing::warn!("cannot resume session {id}: {}", error.message);
                    // A journal that cannot be written now may be resumed by a later daemon.
                    if error.kind != ErrorKind::Failed {
                        self.resumables
                            .remove_where(|record| record.session_id == id);
                    }
                }
            }
        }
        pending
    }

    /// Has each of a subagent's turns cancelled once the turn that it works for has ended. The
    /// parent does that itself, unless it died before it had noted the task or never runs again.
    fn tie_to_parents(&self, session: &Arc<OpenSession>) {
        for turn_id in session.agent.open_turns() {
            let record = self.resumables.get(&turn_id);
            let Some(parent) = record.and_then(|record| record.parent) else {
                continue;
            };
            let own = Run {
                turn_id,
                session_id: session.id().into(),
                after_seq: 0,
            };
            let runs = Runs::new(self.sessions.clone());
            tokio::spawn(async move {
                let end = runs.wait(&parent, OnStop::GiveUp).await;
                if !matches!(end, Ok(RunEnd::Restarting)) {
                    _ = runs.cancel(&own).await;
                }
            });
        }
    }

    /// Tries to take up a session's turns, and again after each change that might let them go on.
    async fn resume(self, session: Arc<OpenSession>, is_excused: bool) {
        let mut offers = self.sessions.secrets.changes();
        let mut other_turns = self.resumables.changes();
        while session.has_pending_turns() {
            let attempt = self.attempt(&session, is_excused).await;
            if let Err(error) = &attempt {
                tracing::warn!("cannot resume session {}: {}", session.id(), error.message);
            }
            if !session.has_pending_turns() {
                return;
            }
            tokio::select! {
                _ = offers.changed() => {}
                _ = other_turns.changed() => {}
                () = sleep(RETRY_AFTER), if attempt.is_err() => {}
                () = self.sessions.admission().winding_down().cancelled() => return,
            }
        }
    }

    /// Takes up a session's turns. A subagent waits until its parent runs, since it gets its
    /// parent's secrets and caps.
    async fn attempt(&self, session: &Arc<OpenSession>, is_excused: bool) -> Result<()> {
        if let Some(awaited) = session.awaited_parent() {
            let parent = self.sessions.open(&awaited.session_id).await?;
            let running = parent.running_turn();
            if running.is_none_or(|turn| turn.id != awaited.turn_id) {
                return Ok(());
            }
        }
        session.take_up(is_excused).await
    }
}
