//! The turns that a session has accepted and not yet ended.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use wstack_api::lock;
use wstack_core::permission::RulePolicy;
use wstack_core::{Control, TurnSetup};
use wstack_protocol::methods::TurnOptions;

use super::TurnHandle;
use super::switch::Switched;

/// A turn that is running, or waits for those before it.
#[derive(Clone)]
pub struct QueuedTurn {
    /// The turn's id.
    pub id: String,
    /// What it runs with.
    pub setup: TurnSetup,
    /// Its rights, as its tools see them.
    pub handle: TurnHandle,
    /// The rules that its policy is made from.
    pub(super) rules: Arc<RulePolicy>,
    /// What another daemon would need to set it up again.
    pub(super) options: TurnOptions,
    pub(super) control: Control,
}

/// A session's turns, oldest first. The first is the one that is running.
#[derive(Default)]
pub struct TurnQueue(Mutex<State>);

#[derive(Default)]
struct State {
    turns: VecDeque<QueuedTurn>,
    /// The first turn is suspended, and no task is running it.
    is_parked: bool,
}

/// The turns that a cancel reached.
pub struct Cancelled {
    /// The ids of all of them.
    pub ids: Vec<String>,
    /// Those that were still waiting. They have left the queue, and their end is yet to be stored.
    pub never_started: Vec<QueuedTurn>,
}

impl TurnQueue {
    /// Returns whether no turn is running or waiting.
    pub fn is_empty(&self) -> bool {
        lock(&self.0).turns.is_empty()
    }

    /// Returns the turn that is running.
    pub fn first(&self) -> Option<QueuedTurn> {
        lock(&self.0).turns.front().cloned()
    }

    /// Returns the turn that was accepted last.
    pub fn last(&self) -> Option<QueuedTurn> {
        lock(&self.0).turns.back().cloned()
    }

    /// Returns all the turns, oldest first.
    pub fn all(&self) -> Vec<QueuedTurn> {
        lock(&self.0).turns.iter().cloned().collect()
    }

    /// Gives a turn new rights, unless it has ended. Only one that has not started can lose its
    /// sandbox, and the lock keeps it from starting meanwhile.
    pub(super) fn switch(&self, id: &str, next: Switched) {
        let turns = &mut lock(&self.0).turns;
        let Some(place) = turns.iter().position(|turn| turn.id == id) else {
            return;
        };
        let turn = &mut turns[place];
        let options = &next.standing.options;
        turn.options.set_approvals(options.approvals());
        turn.options.mode.clone_from(&options.mode);
        turn.handle.switch(next.standing);
        if place == 0 {
            turn.setup.call.scope.switch_to(&next.scope);
        } else {
            turn.setup.call.scope = next.scope;
        }
    }

    /// Returns whether the turn with this id is here.
    pub fn holds(&self, id: &str) -> bool {
        lock(&self.0).turns.iter().any(|turn| turn.id == id)
    }

    /// Returns the turns' ids, oldest first.
    pub fn ids(&self) -> Vec<String> {
        let state = lock(&self.0);
        state.turns.iter().map(|turn| turn.id.clone()).collect()
    }

    /// Adds a turn. Returns true if it is the only one, so that the caller must start a task.
    pub fn push(&self, turn: QueuedTurn) -> bool {
        let mut state = lock(&self.0);
        state.turns.push_back(turn);
        state.turns.len() == 1
    }

    /// Removes the turn that has ended, and returns the next.
    pub fn advance(&self) -> Option<QueuedTurn> {
        let mut state = lock(&self.0);
        state.turns.pop_front();
        state.turns.front().cloned()
    }

    /// Notes that the task leaves the first turn suspended. Returns false if the turn has been
    /// stopped meanwhile, so that the task must stay to end it.
    pub fn park(&self) -> bool {
        let mut state = lock(&self.0);
        state.is_parked = !state.first_is_stopped();
        state.is_parked
    }

    /// Returns the parked turn if it has been stopped. The caller must start a task to end it.
    pub fn unpark_if_stopped(&self) -> Option<QueuedTurn> {
        let mut state = lock(&self.0);
        if !state.is_parked || !state.first_is_stopped() {
            return None;
        }
        state.is_parked = false;
        state.turns.front().cloned()
    }

    /// Cancels one turn, or all of them.
    pub fn cancel(&self, id: Option<&str>) -> Cancelled {
        let is_meant = |turn: &QueuedTurn| id.is_none_or(|id| id == turn.id);
        let turns = &mut lock(&self.0).turns;
        let mut ids = Vec::new();
        for turn in turns.iter().filter(|turn| is_meant(turn)) {
            turn.control.cancel();
            ids.push(turn.id.clone());
        }
        let waiting = turns.split_off(turns.len().min(1));
        let (never_started, kept): (Vec<_>, Vec<_>) = waiting.into_iter().partition(is_meant);
        turns.extend(kept);
        Cancelled { ids, never_started }
    }

    /// Takes all the turns out.
    pub fn drain(&self) -> VecDeque<QueuedTurn> {
        std::mem::take(&mut *lock(&self.0)).turns
    }
}

impl State {
    /// Whether the first turn has to end. One that is set aside stays open.
    fn first_is_stopped(&self) -> bool {
        self.turns
            .front()
            .is_some_and(|turn| turn.control.reason().is_some() && !turn.control.is_set_aside())
    }
}
