//! Cancels or suspends running work, and cleans up after it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use wstack_api::protocol::Outcome;
use wstack_api::{BoxFuture, CancellationToken, Error, Result, contain, lock};

/// The registered clean-ups. A withdrawn one leaves a gap, so that the others keep their places.
type Cleanups = Mutex<Vec<Option<BoxFuture<'static, ()>>>>;

/// Stops a turn or a call from outside. Clones act on the same one; the first reason given holds.
#[derive(Clone, Default)]
pub struct Control {
    pub(crate) stopped: CancellationToken,
    pub(crate) suspending: CancellationToken,
    reason: Arc<OnceLock<(Outcome, Error)>>,
    is_set_aside: Arc<AtomicBool>,
    cleanups: Arc<Cleanups>,
}

/// A clean-up that has been registered. Dropping this leaves it so.
pub struct Cleanup {
    all: Weak<Cleanups>,
    position: usize,
}

impl Cleanup {
    /// Takes the clean-up back, so that it never runs.
    pub fn withdraw(self) {
        let Some(all) = self.all.upgrade() else {
            return;
        };
        // The future is dropped only once the lock has been released.
        let withdrawn = lock(&all)[self.position].take();
        drop(withdrawn);
    }
}

/// Runs the clean-ups of a run whose future is dropped.
pub(crate) struct CleanUpOnDrop<'a>(pub &'a Control);

impl Drop for CleanUpOnDrop<'_> {
    fn drop(&mut self) {
        let is_due = lock(&self.0.cleanups).iter().any(Option::is_some);
        if is_due && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let control = self.0.clone();
            runtime.spawn(async move { control.clean_up().await });
        }
    }
}

impl Control {
    /// Stops the work as cancelled.
    pub fn cancel(&self) {
        self.stop(Outcome::Cancelled, Error::cancelled("cancelled"));
    }

    /// Stops the work with this outcome and error.
    pub fn stop(&self, outcome: Outcome, error: Error) {
        _ = self.reason.set((outcome, error));
        self.is_set_aside.store(false, Ordering::SeqCst);
        self.stopped.cancel();
    }

    /// Stops a turn in the middle of its step, and leaves it open to be resumed. Any other stop,
    /// earlier or later, ends the turn instead.
    pub fn set_aside(&self, error: Error) {
        // The flag goes up first, so that nobody sees the reason without it.
        self.reason.get_or_init(|| {
            self.is_set_aside.store(true, Ordering::SeqCst);
            (Outcome::Interrupted, error)
        });
        self.stopped.cancel();
    }

    /// Whether the turn has been stopped only to be resumed later.
    pub fn is_set_aside(&self) -> bool {
        self.is_set_aside.load(Ordering::SeqCst)
    }

    /// Lets the running step finish, then leaves the turn open to be resumed.
    pub fn suspend(&self) {
        self.suspending.cancel();
    }

    /// Returns why the work was stopped, if it was.
    pub fn reason(&self) -> Option<(Outcome, Error)> {
        self.reason.get().cloned()
    }

    /// Registers work for when the run ends, whether it finished, failed or was cancelled.
    pub fn on_end(&self, cleanup: impl Future<Output = ()> + Send + 'static) -> Cleanup {
        let mut all = lock(&self.cleanups);
        all.push(Some(Box::pin(cleanup)));
        Cleanup {
            all: Arc::downgrade(&self.cleanups),
            position: all.len() - 1,
        }
    }

    /// Runs `work` until it ends or is stopped, and then the clean-ups. A turn does the same by
    /// itself.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _if_dropped = CleanUpOnDrop(self);
        let outcome = self.unless_stopped(contain(work)).await.flatten();
        self.clean_up().await;
        outcome
    }

    /// Runs the clean-ups, the newest first and each once. One that panics does not keep the others
    /// from running.
    pub(crate) async fn clean_up(&self) {
        let newest = || lock(&self.cleanups).iter_mut().rev().find_map(Option::take);
        while let Some(cleanup) = newest() {
            if let Err(error) = contain(futures_util::FutureExt::map(cleanup, Ok)).await {
                tracing::warn!("a clean-up failed: {}", error.message);
            }
        }
    }

    /// Fails if the work has been stopped.
    pub(crate) fn check(&self) -> Result<()> {
        self.reason().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Drops `work` as soon as the turn is stopped.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.check()?;
        if let Some(done) = self.stopped.run_until_cancelled(work).await {
            return Ok(done);
        }
        self.check()?;
        Err(Error::cancelled("cancelled"))
    }
}
