//! Shares one wait for a rate limit among the sessions that it concerns.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use wstack_api::{Error, lock};

/// Lets the sessions on one key wait together, instead of each running into the same rate limit.
#[derive(Default)]
pub struct Backoff(Mutex<Vec<Weak<Pause>>>);

/// One session's wait. It holds the others back only as long as it lives, so a person who cancels a
/// wait can try again at once.
pub(crate) struct Pause {
    account: String,
    /// The model, if the wait is so long that it must be one model's quota.
    model: Option<String>,
    until: Instant,
    message: String,
}

impl Backoff {
    /// Has the account's other sessions wait too. Returns `None` for a failure that may be this
    /// request's own, such as a cut stream.
    pub(crate) fn share(
        &self,
        account: String,
        model: &str,
        error: &Error,
        delay: Duration,
    ) -> Option<Arc<Pause>> {
        if error.retry_after_ms.is_none() && !matches!(error.status, Some(429 | 503 | 529)) {
            return None;
        }
        let until = Instant::now().checked_add(delay)?;
        let pause = Arc::new(Pause {
            account,
            model: (delay.as_secs() > 60).then(|| model.into()),
            until,
            message: error.message.clone(),
        });
        lock(&self.0).push(Arc::downgrade(&pause));
        Some(pause)
    }

    /// Returns the longest wait that another session on the account is in, as the error that a call
    /// would get.
    pub(crate) fn pending(&self, account: impl Fn() -> String, model: &str) -> Option<Error> {
        let mut pauses = lock(&self.0);
        pauses.retain(|pause| pause.strong_count() > 0);
        let ours = pauses.iter().filter_map(Weak::upgrade).filter(|pause| {
            pause.model.as_ref().is_none_or(|paused| paused == model) && pause.account == account()
        });
        let pause = ours.max_by_key(|pause| pause.until)?;
        let left = pause.until.checked_duration_since(Instant::now())?;
        // The session that was refused goes first, and renews the pause if it is refused again.
        let behind = Duration::from_millis(fastrand::u64(100..500));
        let message = format!(
            "another session on this key is waiting, because {}",
            pause.message
        );
        Some(Error::unavailable(message).retry_after(Some(left + behind)))
    }
}
