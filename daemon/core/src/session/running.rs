//! What can be reached of a running turn from outside it: by a steering prompt, or by a subagent.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use wstack_api::{BoxFuture, Error, Result, lock};

use crate::tool_pipeline::Connections;

/// A turn that will still take another step.
pub(crate) trait RunningTurn: Send + Sync {
    fn id(&self) -> &str;

    /// Returns the turn's refusals, which those of its subagents count towards.
    fn refusals(&self) -> &Refusals;

    /// Returns what asks about the connections of the turn's programs.
    fn connections(&self) -> &Connections;

    /// Makes a prompt fit to be stored as steering. Returns `None` for a command, which needs a
    /// turn of its own.
    fn prepare_steering<'a>(&'a self, prompt: &'a str) -> BoxFuture<'a, Result<Option<String>>>;
}

/// Holds a session's running turn, for as long as that will read steering.
///
/// Its lock is taken inside the recorder's, and never the other way round.
#[derive(Default)]
pub(crate) struct TurnSlot(Mutex<Option<Occupant>>);

struct Occupant {
    id: String,
    turn: Weak<dyn RunningTurn>,
}

impl TurnSlot {
    pub fn set(&self, turn: Arc<dyn RunningTurn>) {
        *lock(&self.0) = Some(Occupant {
            id: turn.id().into(),
            turn: Arc::downgrade(&turn),
        });
    }

    pub fn get(&self) -> Option<Arc<dyn RunningTurn>> {
        lock(&self.0).as_ref()?.turn.upgrade()
    }

    pub fn holds(&self, turn_id: &str) -> bool {
        lock(&self.0)
            .as_ref()
            .is_some_and(|occupant| occupant.id == turn_id)
    }

    /// Empties the slot if this turn is in it. A queued turn that is cancelled also ends, while
    /// another is still running.
    pub fn clear(&self, turn_id: &str) {
        lock(&self.0).take_if(|occupant| occupant.id == turn_id);
    }
}

/// The approvals that a piece of work did not get, which decide how it goes on and how it ends.
#[derive(Default)]
pub(crate) struct Refusals {
    unapproved: Mutex<Option<Error>>,
    withdrawn: AtomicBool,
    reply_refused: AtomicBool,
}

impl Refusals {
    /// Notes that a call needed an approval that nobody could give. The first such error is kept.
    pub fn note_unapproved(&self, error: Error) {
        lock(&self.unapproved).get_or_insert(error);
    }

    /// Takes the error that the turn should end with, if a call went unapproved.
    pub fn take_unapproved(&self) -> Option<Error> {
        lock(&self.unapproved).take()
    }

    /// Notes that a restart took a request away before anyone had answered it.
    pub fn note_withdrawn(&self) {
        self.withdrawn.store(true, Ordering::Relaxed);
    }

    pub fn was_withdrawn(&self) -> bool {
        self.withdrawn.load(Ordering::Relaxed)
    }

    /// Keeps the later calls of the present reply from running, because a person has refused one.
    /// The model made them before it knew of the refusal.
    pub fn refuse_reply(&self) {
        self.reply_refused.store(true, Ordering::Relaxed);
    }

    /// Lets calls run again, between one reply and the next.
    pub fn forget_reply(&self) {
        self.reply_refused.store(false, Ordering::Relaxed);
    }

    pub fn is_reply_refused(&self) -> bool {
        self.reply_refused.load(Ordering::Relaxed)
    }

    /// Fails if a person has refused an earlier call of the present reply.
    pub fn check_reply(&self) -> Result<()> {
        if self.is_reply_refused() {
            let error =
                Error::denied("this call did not run, because the user refused an earlier one");
            return Err(error.hint("make it again only if it still fits what the user wants"));
        }
        Ok(())
    }
}
