//! What a session does about the turns that an earlier daemon left open.
//!
//! A turn that is open in the journal but not in the queue is *unclaimed*. If it has a record in
//! [`Resumables`](crate::sessions::Resumables) it is *pending*, and the daemon takes it up. Any
//! other waits for `turn/resume` after a restart, or ends as interrupted.

use std::sync::Arc;
use std::time::Duration;

use wstack_api::Environment;
use wstack_core::commands::Overrides;
use wstack_protocol::methods::{Pause, ResumeTurn, Supplied, TurnOptions, Variables};
use wstack_protocol::{Error, EventKind, Origin, Outcome, Result};

use super::OpenSession;
use crate::sessions::resumables::{Marker, Resumable};
use crate::sessions::setup::{PreparedTurn, TurnRequest};
use crate::sessions::{EarlierWork, Initiator, Run, Settings};

/// How long a suspended turn waits for the client that restarts the daemon.
pub const RESUME_WITHIN: Duration = Duration::from_secs(20);
/// How many crashes at one point of a turn end it.
const MAX_CRASHES: u32 = 5;

impl OpenSession {
    /// Returns whether a turn is waiting for the daemon to take it up.
    pub fn has_pending_turns(&self) -> bool {
        !self.pending_turns().is_empty()
    }

    /// Gives the session a terminal's secrets, and takes up its pending turns. Unless the session
    /// `is_named`, it does so only if they wait for a key, and otherwise returns `None`.
    pub async fn supply(
        self: &Arc<Self>,
        variables: Variables,
        is_named: bool,
    ) -> Result<Option<Supplied>> {
        if !is_named && !self.has_pending_turns() {
            return Ok(None);
        }
        let _admitted = self.services.admission.admit().await?;
        let mut settings = self.settings.lock().await;
        // A subagent that waits for its parent will get its parent's secrets.
        let waits_for_parent = self.awaited_parent().is_some() && self.key_pause().is_none();
        let was_waiting = match self.pending_turns().first() {
            Some(_) if self.key_pause().is_some() => true,
            Some(record) if !waits_for_parent => self.missing_key(record).await?.is_some(),
            _ => false,
        };
        if !was_waiting && !is_named {
            return Ok(None);
        }
        self.offer(variables)?;
        if !waits_for_parent {
            self.take_up_pending(&mut settings, false).await?;
        }
        Ok(Some(Supplied {
            session_id: self.id().into(),
            name: self.agent.summary().name,
            was_waiting,
            pause: self.agent.activity().pause,
        }))
    }

    /// Takes up a turn that an earlier daemon suspended, with the options that a client brings.
    pub async fn resume_turn(self: &Arc<Self>, turn: ResumeTurn) -> Result<()> {
        let _admitted = self.services.admission.admit().await?;
        let mut settings = self.settings.lock().await;
        let record = self.services.resumables.get(&turn.turn_id);
        if record.is_some() && self.queue.holds(&turn.turn_id) {
            return Ok(());
        }
        if self.unclaimed_turns().first() != Some(&turn.turn_id) {
            let id = turn.turn_id;
            let message = format!("turn {id} is not the next one waiting to be resumed");
            return Err(Error::conflict(message).hint("continue the session with a new prompt"));
        }
        let prepared = match record {
            Some(record) => {
                let variables = turn.options.env;
                let variables = variables.unwrap_or_else(|| self.variables_of(&record));
                self.prepare_again(&mut settings, &record, variables, false)
                    .await?
            }
            None => {
                let overrides = Overrides::default();
                self.prepare_turn(&mut settings, turn.options, overrides, Initiator::Restart)
                    .await?
            }
        };
        self.enqueue(turn.turn_id, prepared);
        self.services.resumables.announce_change();
        Ok(())
    }

    /// Brings a session that has just been loaded to a state in which each open turn is pending,
    /// or waits for a restart's `turn/resume`. All other turns end.
    pub(in crate::sessions) async fn recover(self: &Arc<Self>) -> Result<()> {
        let resumables = &self.services.resumables;
        resumables.remove_where(|record| {
            record.session_id == self.id() && !self.agent.can_resume(&record.turn_id)
        });
        if !self.agent.summary().status.is_active() {
            return Ok(());
        }
        let open_turns = self.agent.open_turns();
        let is_first_pending = open_turns.first().is_some_and(|id| resumables.holds(id));
        let is_restart = self.agent.is_suspended()
            && (!is_first_pending || resumables.is_marked(Marker::Restarting));
        if is_restart {
            if self.pending_turns().len() < open_turns.len() {
                tokio::spawn(self.clone().await_resumption());
            }
            return self.agent.suspend_crashed_turn().await;
        }

        if is_first_pending {
            self.agent.suspend_crashed_turn().await?;
            self.end_crash_loop(&open_turns[..1]).await?;
        }
        self.agent.interrupt_turns(&self.abandoned_turns()).await?;
        if !self.has_pending_turns() {
            for feature in self.services.features.all() {
                feature.interrupted(self).await;
            }
        }
        Ok(())
    }

    /// Gives a client time to resume the suspended turns, and then ends those that it has not.
    async fn await_resumption(self: Arc<Self>) -> Result<()> {
        tokio::time::sleep(RESUME_WITHIN).await;
        let _no_new_turn = self.settings.lock().await;
        self.interrupt_abandoned_turns().await
    }

    /// Ends the first turn as failed if the daemon keeps dying at one point of it.
    async fn end_crash_loop(&self, first: &[String]) -> Result<()> {
        let suspicion = self.agent.suspicion();
        let crashes = suspicion.crashes;
        if crashes < MAX_CRASHES {
            return Ok(());
        }
        let message = match suspicion.call {
            Some(call) => format!("the daemon died {crashes} times during the call `{call}`"),
            None => format!("the daemon died {crashes} times before the turn got a step further"),
        };
        let error = Error::failed(format!("{message}, so the turn was not resumed again"));
        let error = error.hint(format!(
            "look for the cause in `wstack daemon logs`, then carry on with `wstack run --session \
             {} \"continue\"`",
            self.id()
        ));
        self.end_pending(first, Outcome::Failed, error).await
    }

    /// Ends the turns that a restart left open and that nobody resumed, unless a client is in the
    /// middle of resuming them. The caller holds the settings.
    pub(super) async fn close_abandoned_turns(&self) -> Result<()> {
        if !self.queue.is_empty() {
            return Ok(());
        }
        self.interrupt_abandoned_turns().await
    }

    async fn interrupt_abandoned_turns(&self) -> Result<()> {
        let abandoned = self.abandoned_turns();
        if !abandoned.is_empty() {
            self.agent.interrupt_turns(&abandoned).await?;
            self.services.resumables.announce_change();
        }
        Ok(())
    }

    /// Ends the turns that were pending until a stop took their records away.
    pub(in crate::sessions) async fn close_for_stop(&self) -> Result<()> {
        let _no_new_turn = self.settings.lock().await;
        self.interrupt_abandoned_turns().await
    }

    /// Cancels one pending turn, or all of them, and returns their ids. The caller holds the
    /// settings.
    pub(super) async fn cancel_pending(&self, turn_id: Option<&str>) -> Result<Vec<String>> {
        let pending = self.pending_turns().into_iter();
        let mut ids: Vec<_> = pending.map(|record| record.turn_id).collect();
        ids.retain(|id| turn_id.is_none_or(|meant| meant == id));
        if !ids.is_empty() {
            let error = Error::cancelled("cancelled");
            self.end_pending(&ids, Outcome::Cancelled, error).await?;
        }
        Ok(ids)
    }

    async fn end_pending(&self, turn_ids: &[String], outcome: Outcome, error: Error) -> Result<()> {
        let stored = self.agent.end_turns(turn_ids, outcome, error).await;
        let resumables = &self.services.resumables;
        resumables.remove_where(|record| turn_ids.contains(&record.turn_id));
        stored
    }

    /// Queues the pending turns, as far as they can go on. With `is_excused`, the crashes that the
    /// first one has met are forgotten.
    pub(in crate::sessions) async fn take_up(self: &Arc<Self>, is_excused: bool) -> Result<()> {
        let _admitted = self.services.admission.admit().await?;
        let mut settings = self.settings.lock().await;
        self.take_up_pending(&mut settings, is_excused).await
    }

    /// Takes up the pending turns for the sake of a new prompt, which must come after them. The
    /// prompt's variables may have the key that they wait for.
    pub(super) async fn take_up_before(self: &Arc<Self>, options: &TurnOptions) -> Result<()> {
        if !self.has_pending_turns() {
            return Ok(());
        }
        let mut settings = self.settings.lock().await;
        self.close_abandoned_turns().await?;
        if let Some(variables) = &options.env {
            self.offer(variables.clone())?;
        }
        self.take_up_pending(&mut settings, false).await
    }

    /// Fails if a turn is still pending, since no other can be queued behind it.
    pub(super) fn check_none_pending(&self) -> Result<()> {
        if !self.has_pending_turns() {
            return Ok(());
        }
        Err(match self.key_pause() {
            Some(pause) => {
                let message = format!("the session has a turn that is {}", pause.message);
                Error::conflict(message).hint(pause.hint.unwrap_or_default())
            }
            None => Error::unavailable("the session has a turn that is yet to be resumed")
                .hint("try again in a moment"),
        })
    }

    async fn take_up_pending(
        self: &Arc<Self>,
        settings: &mut Settings,
        is_excused: bool,
    ) -> Result<()> {
        for turn_id in self.unclaimed_turns() {
            // An attended turn before it is still waiting for its client.
            let Some(record) = self.services.resumables.get(&turn_id) else {
                break;
            };
            // Whatever keeps it from finding out will also fail the set-up, which reports it.
            if let Ok(Some(pause)) = self.missing_key(&record).await {
                if self.queue.is_empty() {
                    self.agent.pause_turn(&turn_id, pause).await?;
                }
                break;
            }
            if self.queue.is_empty() {
                self.agent.begin_recovery(&turn_id, is_excused).await?;
            }
            let variables = self.variables_of(&record);
            match self.prepare_again(settings, &record, variables, true).await {
                Ok(prepared) => self.enqueue(turn_id, prepared),
                Err(mut error) => {
                    error.message = format!("the turn could not be resumed: {}", error.message);
                    self.end_pending(&[turn_id], Outcome::Failed, error).await?;
                    self.clone().announce_idleness();
                }
            }
            self.services.resumables.announce_change();
        }
        Ok(())
    }

    /// Sets a turn up as it was. If it is `by_daemon`, no client has seen to what the turn lost.
    async fn prepare_again(
        self: &Arc<Self>,
        settings: &mut Settings,
        record: &Resumable,
        variables: Variables,
        by_daemon: bool,
    ) -> Result<PreparedTurn> {
        let mut options = record.options.clone();
        options.env = Some(variables);
        let request = TurnRequest {
            options,
            overrides: Overrides::default(),
            initiator: Initiator::Restart,
            usual_mode: None,
            is_settled: true,
        };
        let setups = &self.services.setups;
        let mut prepared = setups.for_turn(self, settings, request).await?;
        if !by_daemon {
            if self.key_pause().is_some() {
                self.agent.begin_recovery(&record.turn_id, false).await?;
            }
            return Ok(prepared);
        }
        let warning = lost_to_commands(&prepared.setup.call.scope.env, &record.secret_names);
        prepared.setup.warnings.extend(warning);
        if self.queue.is_empty() && self.agent.is_suspended() {
            let features = self.services.features.all();
            let remarks = features.iter().filter_map(|feature| feature.resuming(self));
            let notes: Vec<_> = remarks.map(remark_to_model).collect();
            self.agent.note(notes).await?;
        }
        Ok(prepared)
    }

    /// Returns the pause of a turn that had a variable which its model needs, and has lost it.
    async fn missing_key(&self, record: &Resumable) -> Result<Option<Pause>> {
        let work = EarlierWork {
            project: &self.project,
            model: record.options.model.as_deref(),
            variables: self.variables_of(record),
            secret_names: &record.secret_names,
        };
        self.services.setups.missing_key(work).await
    }

    /// Returns a turn's variables, with the secrets that the daemon has for its session and for
    /// the one that it works for.
    fn variables_of(&self, record: &Resumable) -> Variables {
        let secrets = &self.services.setups.secrets;
        let public = record.options.env.clone().unwrap_or_default();
        let own = secrets.restore(self.id(), &public);
        match &record.parent {
            Some(parent) => secrets.restore(&parent.session_id, &own),
            None => own,
        }
    }

    fn offer(&self, variables: Variables) -> Result<()> {
        let setups = &self.services.setups;
        let config = setups.configs.load(&self.project)?.config;
        setups
            .secrets
            .offer(self.id(), &config.environment(variables));
        Ok(())
    }

    /// Returns the record for a turn that is about to be accepted, if that turn is to go on after
    /// a crash. A job's run is not, and a subagent's turn is only if its parent's is.
    pub(super) fn record_for(
        &self,
        turn_id: &str,
        prepared: &PreparedTurn,
        settings: &Settings,
    ) -> Option<Resumable> {
        let summary = self.agent.summary();
        let is_first_turn = summary.outcome.is_none() && !summary.status.is_active();
        if !prepared.options.unattended || summary.origin == Origin::Job && is_first_turn {
            return None;
        }
        let call = &prepared.setup.call;
        let mut parent = None;
        if let Some(sponsor) = call.attachments.sponsors.first() {
            let mut open_turns = sponsor.session.open_turns().into_iter();
            let running = open_turns.next();
            parent = Some(Run {
                turn_id: running.filter(|id| self.services.resumables.holds(id))?,
                session_id: sponsor.session.id().into(),
                after_seq: sponsor.session.summary().last_seq,
            });
        }
        Some(Resumable {
            session_id: self.id().into(),
            turn_id: turn_id.into(),
            options: TurnOptions {
                env: Some(settings.env.clone()),
                sandbox: prepared.handle.options().sandbox,
                ..prepared.options.clone()
            },
            secret_names: call.scope.env.secrets().keys().cloned().collect(),
            parent,
        })
    }

    /// Brings the queued turns' records in line with a switch of their approvals or their mode.
    pub(super) async fn record_switch(&self) -> Result<()> {
        let resumables = &self.services.resumables;
        for turn in self.queue.all() {
            if let Some(mut record) = resumables.get(&turn.id) {
                record.options.set_approvals(turn.options.approvals());
                record.options.mode = turn.options.mode;
                resumables.save(record).await?;
                // The turn may have ended while its record was being written.
                if !self.queue.holds(&turn.id) {
                    resumables.remove(&turn.id);
                }
            }
        }
        Ok(())
    }

    /// Returns the parent's turn that the first pending turn works for, if it is a subagent's.
    pub(in crate::sessions) fn awaited_parent(&self) -> Option<Run> {
        self.pending_turns().into_iter().next()?.parent
    }

    fn key_pause(&self) -> Option<Pause> {
        let pause = self.agent.activity().pause;
        pause.filter(|pause| pause.until.is_none())
    }

    fn unclaimed_turns(&self) -> Vec<String> {
        // The queue is read first, since a turn that ends meanwhile leaves the journal first.
        let claimed = self.queue.ids();
        let mut turns = self.agent.open_turns();
        turns.retain(|id| !claimed.contains(id));
        turns
    }

    fn pending_turns(&self) -> Vec<Resumable> {
        let unclaimed = self.unclaimed_turns().into_iter();
        let resumables = &self.services.resumables;
        unclaimed.filter_map(|id| resumables.get(&id)).collect()
    }

    fn abandoned_turns(&self) -> Vec<String> {
        let mut turns = self.unclaimed_turns();
        turns.retain(|id| !self.services.resumables.holds(id));
        turns
    }
}

/// Returns a warning about the secrets that `env.pass` gave a turn's commands, and that are gone.
fn lost_to_commands(env: &Environment, earlier: &[String]) -> Option<String> {
    let names = earlier.iter().map(String::as_str);
    let is_lost = |name: &&str| env.is_passed(name) && !env.secrets().contains_key(*name);
    let lost: Vec<_> = names.filter(is_lost).collect();
    if lost.is_empty() {
        return None;
    }
    Some(format!(
        "commands go on without {}, which was lost when the daemon stopped; `wstack auth set` \
         keeps a secret across restarts",
        lost.join(", ")
    ))
}

fn remark_to_model(text: &str) -> EventKind {
    EventKind::ContextAdded {
        source: "wstack".into(),
        text: text.into(),
    }
}
