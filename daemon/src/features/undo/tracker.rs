//! Hears of a turn's calls, and has each one watched for its session and for those that it works
//! for.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use wstack_api::{Effects, Environment, lock};
use wstack_core::Session;
use wstack_protocol::{Error, Result};

use super::activity::Span;
use super::ledger::{Ledger, Owner, Slot};
use super::targets::Targets;
use super::unfinished::Marker;
use super::version::ancestors;
use super::watch::SavedForCall;
use super::{MAX_NAMES, Site, list_names};

/// Follows the calls of one turn, or one direct call.
pub struct Tracker {
    ledger: Arc<Ledger>,
    env: Environment,
    owner: Owner,
    /// The sessions in the same checkout that this one is a subagent of, each with its folder.
    sponsors: Vec<(Arc<Session>, PathBuf)>,
    calls: Mutex<HashMap<String, Call>>,
}

struct Call {
    span: Arc<Span>,
    /// The session's own watch, and then its sponsors'.
    watches: Vec<(Arc<Slot>, SavedForCall)>,
    /// Stands while a tool writes.
    writing: Option<Marker>,
    /// The uncommitted files and folders that its git commands may throw away.
    at_stake: Vec<String>,
}

impl Tracker {
    /// Creates the tracker for work of `owner` in the ledger's checkout.
    pub fn new(
        ledger: &Arc<Ledger>,
        env: &Environment,
        owner: Owner,
        sponsors: Vec<(Arc<Session>, PathBuf)>,
    ) -> Self {
        Self {
            ledger: ledger.clone(),
            env: env.clone(),
            owner,
            sponsors,
            calls: Mutex::default(),
        }
    }

    /// Returns the turns that a call of `turn_id` counts for.
    fn turns(&self, turn_id: &str) -> Vec<(Owner, String)> {
        let mut turns = vec![(self.owner.clone(), turn_id.to_owned())];
        for (session, directory) in &self.sponsors {
            let owner = Owner {
                session: session.id().into(),
                directory: directory.clone(),
            };
            turns.extend(
                session
                    .open_turns()
                    .into_iter()
                    .next()
                    .map(|turn_id| (owner, turn_id)),
            );
        }
        turns
    }

    /// Has each watch save what the call will change, and returns the names that its git commands
    /// put at stake.
    fn prepare(
        &self,
        turn_id: &str,
        targets: &mut Targets,
        watches: &mut Vec<(Arc<Slot>, SavedForCall)>,
    ) -> Result<Vec<String>> {
        let site = self.ledger.site(&self.env);
        let at_stake = at_stake(targets, &site)?;
        targets.doomed.extend(at_stake.iter().cloned());
        for (owner, turn_id) in self.turns(turn_id) {
            let slot = self.ledger.slot(&owner.session);
            let saved = self
                .ledger
                .with_watch(&slot, &owner, &turn_id, &site, |watch| {
                    // A call that is blocked changes nothing, so the record misses nothing.
                    watch.before_call(targets).inspect_err(|error| {
                        if !targets.destroys() {
                            watch.note_failure(error);
                        }
                    })
                })?;
            watches.push((slot, saved));
        }
        Ok(at_stake)
    }

    /// Says which of the names that a git command could reach it has changed, and how to get them
    /// back.
    fn discard_notice(&self, at_stake: &[String], changed: &[String]) -> Option<String> {
        let changed: BTreeSet<_> = changed.iter().flat_map(|file| ancestors(file)).collect();
        let lost: Vec<_> = at_stake
            .iter()
            .filter(|name| changed.contains(name.as_str()))
            .collect();
        if lost.is_empty() {
            return None;
        }
        let mut words = vec!["wstack", "undo", &self.owner.session];
        if lost.len() <= MAX_NAMES {
            words.extend(
                lost.iter()
                    .any(|name| name.starts_with('-'))
                    .then_some("--"),
            );
            words.extend(lost.iter().map(|name| name.as_str()));
        }
        Some(format!(
            "git threw away uncommitted work in {}. It was saved first: once this turn has \
             ended, the user gets it back by running `{}` at the top of the project, and once \
             more for each later change to it",
            list_names(lost.iter()),
            shlex::try_join(words).ok()?,
        ))
    }

    /// Saves what a call is about to change. An error of the kind `Denied` must stop the call.
    pub fn before(&self, turn_id: Option<&str>, call_id: &str, effects: &Effects) -> Result<()> {
        let mut targets = Targets::of(effects, self.ledger.root(), &self.env);
        let mut watches = Vec::new();
        // A call outside a turn is not undone, but others must know that it is at work.
        let prepared = match turn_id {
            Some(turn_id) => self.prepare(turn_id, &mut targets, &mut watches),
            None => Ok(Vec::new()),
        };
        if let Err(error) = &prepared
            && targets.destroys()
        {
            return Err(blocked(error));
        }
        let (writing, writing_failure) = match self.ledger.mark_writes(&self.owner.session, effects)
        {
            Ok(marker) => (marker, None),
            Err(error) => (None, Some(error)),
        };
        let at_stake = prepared.as_ref().ok().cloned().unwrap_or_default();

        let sponsors = self
            .sponsors
            .iter()
            .map(|(session, _)| session.id().into())
            .collect();
        let named = targets.files.into_iter().chain(targets.doomed).collect();
        let span = self.ledger.begin(Span::new(
            &self.owner.session,
            sponsors,
            named,
            targets.is_command,
        ));
        lock(&self.calls).insert(
            call_id.into(),
            Call {
                span,
                watches,
                writing,
                at_stake,
            },
        );
        prepared.err().or(writing_failure).map_or(Ok(()), Err)
    }

    /// Records what a call has changed, and returns what the person and the model should be told.
    /// It is called again after the hooks, which may format what the call wrote.
    pub fn after(&self, call_id: &str, was_cancelled: bool) -> Result<Option<String>> {
        let mut calls = lock(&self.calls);
        let Some(call) = calls.get_mut(call_id) else {
            return Ok(None);
        };
        // The second time, after hooks that may be slow, another session could have written too.
        let is_certain = lock(&call.span.end).is_none() && !call.span.is_command;
        self.ledger.end(&call.span, was_cancelled);
        if let Some(marker) = call.writing.take() {
            marker.remove();
        }
        let mut changed = None;
        for (slot, saved) in &mut call.watches {
            if let Some(open) = lock(slot).as_mut() {
                let compared = open.watch.after_call(saved, is_certain);
                changed
                    .get_or_insert(compared.inspect_err(|error| open.watch.note_failure(error))?);
            }
        }
        let at_stake = std::mem::take(&mut call.at_stake);
        Ok(self.discard_notice(&at_stake, &changed.unwrap_or_default()))
    }

    /// Completes the record of a turn that has ended or is suspended.
    pub fn close(&self, turn_id: &str) -> Result<()> {
        for (_, call) in lock(&self.calls).drain() {
            if lock(&call.span.end).is_none() {
                self.ledger.end(&call.span, true);
            }
        }
        self.ledger.end_turn(&self.owner, turn_id, &self.env)
    }
}

fn at_stake(targets: &Targets, site: &Site) -> Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for discard in &targets.discards {
        names.extend(discard.at_stake(site)?);
    }
    Ok(names.into_iter().collect())
}

fn blocked(cause: &Error) -> Error {
    Error::denied(format!(
        "this command would destroy files that could not be saved first: {}",
        cause.message
    ))
    .hint("nothing was run; leave those files out, move them aside, or ask the user to remove them")
}
