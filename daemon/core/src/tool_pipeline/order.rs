//! Keeps calls that run together in the order in which the model made them, where that matters.

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use wstack_api::{CancellationToken, Effects};

/// Calls that were started together.
pub(crate) struct Group {
    /// One for each call, fired once that call has been let through or has ended.
    decided: Vec<CancellationToken>,
    /// Shared by calls that only read; any other runs alone.
    running: RwLock<()>,
}

/// One call's place in its group.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    group: &'a Group,
    index: usize,
}

/// Held while a call runs.
pub(crate) enum Running<'a> {
    Shared { _guard: RwLockReadGuard<'a, ()> },
    Alone { _guard: RwLockWriteGuard<'a, ()> },
}

impl Group {
    pub fn of(calls: usize) -> Self {
        Self {
            decided: (0..calls).map(|_| CancellationToken::new()).collect(),
            running: RwLock::new(()),
        }
    }

    pub fn place(&self, index: usize) -> Place<'_> {
        Place { group: self, index }
    }
}

impl<'a> Place<'a> {
    /// Waits until every earlier call has been let through or has ended. A person is thus asked one
    /// question at a time, and their "no" comes before a later call has started.
    pub async fn wait_for_earlier_calls(self) {
        for earlier in &self.group.decided[..self.index] {
            earlier.cancelled().await;
        }
    }

    pub fn mark_decided(self) {
        self.group.decided[self.index].cancel();
    }

    pub async fn wait_to_run(self, effects: &Effects) -> Running<'a> {
        if effects.is_read_only() {
            Running::Shared {
                _guard: self.group.running.read().await,
            }
        } else {
            Running::Alone {
                _guard: self.group.running.write().await,
            }
        }
    }
}
