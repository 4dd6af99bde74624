//! The gate that work passes before it begins, and the count of the work that is under way.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

use tokio::sync::{RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use wstack_api::lock;
use wstack_core::Control;
use wstack_protocol::methods::StopMode;
use wstack_protocol::{Error, Result};

/// Lets turns and direct tool calls begin until the daemon stops, and lets a stop wait for them.
#[derive(Default)]
pub struct Admission {
    is_closed: RwLock<bool>,
    work: TaskTracker,
    /// The direct tool calls that are running, by call id.
    calls: Mutex<HashMap<String, Control>>,
    winding_down: CancellationToken,
}

/// Permission to start work. A stop either came before it, or waits for it and sees the work.
pub struct Admitted<'a> {
    _guard: RwLockReadGuard<'a, bool>,
}

/// A direct tool call, which counts as running until this is dropped.
pub(super) struct DirectCall<'a> {
    pub control: Control,
    id: String,
    admission: &'a Admission,
    _working: TaskTrackerToken,
}

impl Admission {
    /// Returns permission to start work, unless the daemon is stopping.
    ///
    /// Take it before a session's settings lock, and never while holding another permission.
    pub async fn admit(&self) -> Result<Admitted<'_>> {
        let is_closed = self.is_closed.read().await;
        if *is_closed {
            return Err(Error::unavailable("the daemon is stopping")
                .hint("try again once it has; the next command starts a new one"));
        }
        Ok(Admitted { _guard: is_closed })
    }

    /// Returns whether a stop has been accepted, so that no more work is admitted.
    pub async fn is_closed(&self) -> bool {
        *self.is_closed.read().await
    }

    /// Returns whether a turn or a direct call is running.
    pub fn is_busy(&self) -> bool {
        !self.work.is_empty()
    }

    /// Returns the token that fires when a stop begins. Work that waits for another session must
    /// then give up, or the stop would wait for it.
    pub fn winding_down(&self) -> &CancellationToken {
        &self.winding_down
    }

    /// Cancels the direct call with this id. Returns false if none is running.
    pub fn cancel_call(&self, id: &str) -> bool {
        let control = lock(&self.calls).get(id).cloned();
        control.inspect(Control::cancel).is_some()
    }

    pub(super) async fn begin_call(&self, id: &str) -> Result<DirectCall<'_>> {
        let _admitted = self.admit().await?;
        let control = Control::default();
        match lock(&self.calls).entry(id.into()) {
            Entry::Vacant(free) => free.insert(control.clone()),
            Entry::Occupied(_) => {
                return Err(Error::conflict(format!("a call `{id}` is already running"))
                    .hint("choose another `callId`"));
            }
        };
        Ok(DirectCall {
            control,
            id: id.into(),
            admission: self,
            _working: self.work.token(),
        })
    }

    /// Returns the tracker of the tasks that a stop waits for.
    pub(super) fn work(&self) -> &TaskTracker {
        &self.work
    }

    /// Admits nothing more. With [`StopMode::IfIdle`] it fails, and stays open, if there is work.
    pub(super) async fn close(&self, mode: StopMode) -> Result<()> {
        let mut is_closed = self.is_closed.write().await;
        if mode == StopMode::IfIdle && self.is_busy() {
            return Err(Error::conflict("the daemon is busy")
                .hint("`wstack daemon restart` lets running steps finish"));
        }
        *is_closed = true;
        Ok(())
    }

    pub(super) fn direct_calls(&self) -> Vec<Control> {
        lock(&self.calls).values().cloned().collect()
    }

    /// Waits until all work has ended.
    pub(super) async fn drained(&self) {
        self.work.close();
        self.work.wait().await;
    }
}

impl Drop for DirectCall<'_> {
    fn drop(&mut self) {
        lock(&self.admission.calls).remove(&self.id);
    }
}
