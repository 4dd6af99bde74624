use std::sync::{Arc, Mutex, OnceLock, Weak};

use wstack_api::protocol::Outcome;
use wstack_api::{BoxFuture, CancellationToken, Error, Result, contain, lock};

/// A withdrawn one leaves a gap, so that the others keep their places.
type Cleanups = Mutex<Vec<Option<BoxFuture<'static, ()>>>>;

/// Stops a turn or a call from outside. Clones act on the same one; the first reason given holds.
#[derive(Clone, Default)]
pub struct Control {
    pub(crate) stopped: CancellationToken,
    pub(crate) suspending: CancellationToken,
    reason: Arc<OnceLock<(Outcome, Error)>>,
    cleanups: Arc<Cleanups>,
}

/// A clean-up that has been registered. Dropping this leaves it so.
pub struct Cleanup(Weak<Cleanups>, usize);

impl Cleanup {
    pub fn withdraw(self) {
        let withdrawn = self.0.upgrade().and_then(|all| lock(&all)[self.1].take());
        drop(withdrawn);
    }
}

/// For a run whose future is dropped.
pub(crate) struct CleanUpOnDrop<'a>(pub &'a Control);

impl Drop for CleanUpOnDrop<'_> {
    fn drop(&mut self) {
        let (control, is_due) = (
            self.0.clone(),
            lock(&self.0.cleanups).iter().any(Option::is_some),
        );
        if let Some(runtime) = tokio::runtime::Handle::try_current()
            .ok()
            .filter(|_| is_due)
        {
            runtime.spawn(async move { control.clean_up().await });
        }
    }
}

impl Control {
    pub fn cancel(&self) {
        self.stop(Outcome::Cancelled, Error::cancelled("cancelled"));
    }

    pub fn stop(&self, outcome: Outcome, error: Error) {
        _ = self.reason.set((outcome, error));
        self.stopped.cancel();
    }

    /// Lets the running step finish, then leaves the turn open to be resumed.
    pub fn suspend(&self) {
        self.suspending.cancel();
    }

    pub fn reason(&self) -> Option<(Outcome, Error)> {
        self.reason.get().cloned()
    }

    /// Registers work for when the run ends, whether it finished, failed or was cancelled.
    pub fn on_end(&self, cleanup: impl Future<Output = ()> + Send + 'static) -> Cleanup {
        let mut all = lock(&self.cleanups);
        all.push(Some(Box::pin(cleanup)));
        Cleanup(Arc::downgrade(&self.cleanups), all.len() - 1)
    }

    /// Runs `work` until it ends or is stopped, and then the clean-ups. A turn does the same by
    /// itself.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _if_dropped = CleanUpOnDrop(self);
        let outcome = self.unless_stopped(contain(work)).await.flatten();
        self.clean_up().await;
        outcome
    }

    /// The newest first, each once. One that panics does not keep the others from running.
    pub(crate) async fn clean_up(&self) {
        let newest = || lock(&self.cleanups).iter_mut().rev().find_map(Option::take);
        while let Some(cleanup) = newest() {
            if let Err(error) = contain(futures_util::FutureExt::map(cleanup, Ok)).await {
                tracing::warn!("a clean-up failed: {}", error.message);
            }
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.reason().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Drops `work` as soon as the turn is stopped.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.check()?;
        let done = self.stopped.run_until_cancelled(work).await;
        done.ok_or_else(|| {
            self.check()
                .err()
                .unwrap_or_else(|| Error::cancelled("cancelled"))
        })
    }
}
