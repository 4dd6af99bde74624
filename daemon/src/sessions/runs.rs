//! Turns that one part of the daemon starts and later wants the result of.
//!
//! The session's journal is the only record of how a run went. So whoever stores a [`Run`] can ask
//! for its result at any time, and of any later daemon.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wstack_protocol::methods::{StartTurn, TurnOptions};
use wstack_protocol::{Event, EventKind, Result, TurnReport};

use super::{Initiator, OpenSession, Sessions};

/// Starts runs, waits for them and cancels them.
#[derive(Clone)]
pub struct Runs {
    sessions: Arc<Sessions>,
}

/// The handle of a run, which stays valid across restarts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The id of its turn.
    #[serde(rename = "id")]
    pub turn_id: String,
    /// The session that takes the turn.
    pub session_id: String,
    /// An event from before the turn was accepted. Its end is looked for from there on.
    pub after_seq: u64,
}

/// How a wait for a run ended.
pub enum RunEnd {
    /// The turn has ended, well or not.
    Finished(Box<TurnReport>),
    /// The daemon is stopping. The next one can be asked.
    Restarting,
    /// The run's session was removed.
    SessionRemoved,
}

/// What a wait does when the daemon begins to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum OnStop {
    /// It ends with [`RunEnd::Restarting`]. A turn must choose this, since the stop waits for it.
    GiveUp,
    /// It goes on while the daemon lasts, and so learns of an end that the stop itself brings.
    KeepWaiting,
}

impl Runs {
    /// Creates the service. It has no state of its own.
    pub fn new(sessions: Arc<Sessions>) -> Self {
        Self { sessions }
    }

    /// Queues a turn in `session`, and returns once its prompt is on disk.
    pub async fn start(
        &self,
        session: &Arc<OpenSession>,
        prompt: String,
        options: TurnOptions,
        initiator: Initiator,
    ) -> Result<Run> {
        let turn = StartTurn {
            prompt,
            options,
            ..StartTurn::default()
        };
        let accepted = session.start_turn(turn, initiator).await?;
        Ok(Run {
            turn_id: accepted.turn_id,
            session_id: session.id().into(),
            after_seq: accepted.after_seq,
        })
    }

    /// Waits for a run's end. A turn that is suspended has not ended, and one whose daemon died
    /// ends as interrupted. It fails if the session cannot be loaded.
    pub async fn wait(&self, run: &Run, on_stop: OnStop) -> Result<RunEnd> {
        let session = self.sessions.open(&run.session_id).await?;
        let winding_down = self.sessions.admission().winding_down();
        tokio::select! {
            biased;
            report = run.report(&session) => Ok(RunEnd::Finished(Box::new(report?))),
            () = winding_down.cancelled(), if on_stop == OnStop::GiveUp => Ok(RunEnd::Restarting),
            () = session.removed.cancelled() => Ok(RunEnd::SessionRemoved),
        }
    }

    /// Shows `visit` the session's stored events, from the run's acceptance to its end.
    pub async fn replay(&self, run: &Run, mut visit: impl FnMut(&EventKind)) -> Result<()> {
        let session = self.sessions.open(&run.session_id).await?;
        let last = session.agent.summary().last_seq;
        let mut seq = run.after_seq;
        while seq < last {
            for event in session.events_after(seq, last).await? {
                seq += 1;
                if run.report_in(&event).is_some() {
                    return Ok(());
                }
                visit(&event.kind);
            }
        }
        Ok(())
    }

    /// Cancels a run, and leaves its session's other turns alone.
    pub async fn cancel(&self, run: &Run) -> Result<()> {
        let session = self.sessions.open(&run.session_id).await?;
        session.cancel(Some(&run.turn_id)).await?;
        Ok(())
    }

    /// Cancels all that a run's session is doing, for a run that has the session to itself.
    pub async fn cancel_session(&self, run: &Run) -> Result<()> {
        if let Some(session) = self.sessions.registry().in_memory(&run.session_id) {
            session.cancel(None).await?;
        }
        Ok(())
    }

    /// Returns whether a run's session is in memory and has a turn that has not ended.
    pub fn is_session_working(&self, run: &Run) -> bool {
        let session = self.sessions.registry().in_memory(&run.session_id);
        session.is_some_and(|session| !session.agent.open_turns().is_empty())
    }
}

impl Run {
    /// Looks for the turn's end in the journal, and then among new events.
    async fn report(&self, session: &OpenSession) -> Result<TurnReport> {
        let mut seq = self.after_seq;
        loop {
            let mut feed = session.agent.feed();
            while seq < feed.stored_seq {
                let page = session.events_after(seq, feed.stored_seq).await?;
                if let Some(report) = page.iter().find_map(|event| self.report_in(event)) {
                    return Ok(report.clone());
                }
                seq += page.len() as u64;
            }
            // A reader that falls behind gets an error, and catches up from the journal.
            while let Ok(event) = feed.events.recv().await {
                if let Some(report) = self.report_in(&event) {
                    return Ok(report.clone());
                }
            }
        }
    }

    fn report_in<'a>(&self, event: &'a Event) -> Option<&'a TurnReport> {
        match &event.kind {
            EventKind::TurnCompleted(report) if report.turn_id == self.turn_id => Some(report),
            _ => None,
        }
    }
}
