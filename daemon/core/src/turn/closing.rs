//! Writes a turn's end to the journal, and tells the hooks that wait for it.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::hooks::{AfterRun, Metrics, SessionEnd};
use wstack_api::protocol::{Outcome, TurnReport};
use wstack_api::{Error, EventKind, Spend, blocking, lock};

use crate::basics::Basics;
use crate::hooks::Hooks;
use crate::runtime::Runtime;
use crate::session::Session;
use crate::setup::CallSetup;

/// The last steps of a turn whose work has ended.
pub(super) struct Closing<'a> {
    session: &'a Arc<Session>,
    hooks: &'a Hooks,
    setup: &'a CallSetup,
}

/// What a turn that started has used.
struct Totals {
    steps: u32,
    spend: Spend,
}

impl<'a> Closing<'a> {
    pub fn new(basics: &'a Basics, setup: &'a CallSetup) -> Self {
        Self {
            session: &basics.session,
            hooks: &basics.hooks,
            setup,
        }
    }

    /// Leaves the turn open, with the error that it must still end with, if any.
    pub async fn suspend(self, turn_id: &str, unapproved: Option<Error>) {
        let recorder = &self.session.recorder;
        recorder.record_with(|state, batch| {
            // A turn that has not started simply stays queued.
            if state.turn.as_ref().is_some_and(|turn| turn.id == turn_id) {
                batch.extend(state.loose_ends_of_suspension());
                batch.push(EventKind::TurnSuspended {
                    turn_id: turn_id.into(),
                    unapproved,
                    crashed: false,
                });
            }
        });
        _ = recorder.commit().await;
    }

    /// Completes the report and stores it. If that fails, so has the turn.
    pub async fn complete(self, mut report: TurnReport, duration: Duration) -> TurnReport {
        let recorder = &self.session.recorder;
        if let Some(totals) = self.tie_loose_ends(&report.turn_id) {
            report.started = true;
            report.spend = totals.spend;
            self.notify_metrics(totals, duration).await;
            self.hooks
                .notify(&AfterRun {
                    report: report.clone(),
                })
                .await;
        }
        recorder.record(EventKind::TurnCompleted(report.clone()));

        let ledger = self.setup.parts.ledger.clone();
        let (stored, charged) = tokio::join!(recorder.commit(), blocking(move || ledger.sync()));
        if let Err(error) = charged {
            tracing::warn!("{}", error.message);
        }
        if let Err(error) = stored {
            report.outcome = Outcome::Failed;
            report.error = Some(error);
            recorder.announce(EventKind::TurnCompleted(report.clone()));
        }
        if report.started {
            self.watch_for_session_end(&report.turn_id);
        }
        report
    }

    /// Gives each open call a result and each request an answer. Returns `None`, and does nothing,
    /// for a turn that never started.
    fn tie_loose_ends(&self, turn_id: &str) -> Option<Totals> {
        self.session.recorder.record_with(|state, batch| {
            let turn = state.turn.as_ref().filter(|turn| turn.id == turn_id)?;
            batch.extend(state.loose_ends());
            Some(Totals {
                steps: turn.steps,
                spend: turn.spend,
            })
        })
    }

    async fn notify_metrics(&self, totals: Totals, duration: Duration) {
        if !self.hooks.is_hooked::<Metrics>() {
            return;
        }
        let plugins = self
            .session
            .plugins()
            .iter()
            .map(|plugin| plugin.health().report(plugin.name()))
            .collect();
        let counters = *lock(&self.session.counters);
        let metrics = Metrics {
            steps: totals.steps,
            duration,
            spend: totals.spend,
            plugins,
            counters,
        };
        self.hooks.notify(&metrics).await;
    }

    /// Has the `SessionEnd` hooks told once nobody follows the session, unless another turn has
    /// come by then.
    fn watch_for_session_end(&self, turn_id: &str) {
        if !self.hooks.is_hooked::<SessionEnd>() {
            return;
        }
        let session = self.session.clone();
        let setup = self.setup.detached();
        let this_turn = Some(turn_id.to_owned());
        lock(&session.last_turn).clone_from(&this_turn);
        tokio::spawn(async move {
            session.followers.closed().await;
            if session.open_turns().is_empty() && *lock(&session.last_turn) == this_turn {
                let runtime = Runtime::for_upkeep(&session, setup);
                runtime.basics.hooks.notify(&SessionEnd {}).await;
            }
        });
    }
}
