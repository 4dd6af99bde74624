//! What happens when a model call fails.

pub(crate) mod backoff;

use std::time::Duration;

use jiff::Timestamp;
use wstack_api::{Error, ErrorKind, Result};

/// A model call that has failed.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Failure<'a> {
    /// What went wrong.
    pub error: &'a Error,
    /// The `provider/model` that the call went to.
    pub model: &'a str,
    /// Which attempt this was, from 1. It is 0 for a wait that another session on the same key was
    /// asked for.
    pub attempt: u32,
    /// How often config lets one call be retried.
    pub max_retries: u32,
    /// What is left of the time for outwaiting an outage. It is zero while someone waits for the
    /// turn.
    pub patience: Duration,
}

/// Chooses the remedy, when no plugin has named another model.
pub trait ErrorHandler: Send + Sync {
    /// Says what to do about a failure.
    fn remedy(&self, failure: &Failure<'_>) -> Remedy;
}

/// What to do about a failed model call.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Remedy {
    /// Try again when the [`RetryPolicy`] says.
    Retry,
    /// Try this `provider/model` at once. It counts as one of the retries.
    SwitchModel(String),
    /// Shorten the conversation and try again, once for each step.
    Compact,
    /// End the turn with the error.
    GiveUp,
}

/// Retries after an outage, compacts after an overflow, and gives up on anything else.
pub struct RetryOrCompact;

impl ErrorHandler for RetryOrCompact {
    fn remedy(&self, failure: &Failure<'_>) -> Remedy {
        match failure.error.kind {
            ErrorKind::Unavailable => Remedy::Retry,
            ErrorKind::Overflow => Remedy::Compact,
            _ => Remedy::GiveUp,
        }
    }
}

/// Chooses the wait before a retry.
pub trait RetryPolicy: Send + Sync {
    /// Returns how long to wait, or the error that ends the turn.
    fn delay(&self, failure: &Failure<'_>) -> Result<Duration>;
}

/// Waits as long as the provider asks, or else twice as long each time, up to 30 seconds.
pub struct ExponentialBackoff;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for more than this has run out of quota, and the person should know now.
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(600);

impl RetryPolicy for ExponentialBackoff {
    fn delay(&self, failure: &Failure<'_>) -> Result<Duration> {
        let Failure {
            error,
            attempt,
            max_retries,
            patience,
            ..
        } = *failure;
        let requested = error.retry_after_ms.map(Duration::from_millis);
        if let Some(wait) = requested.filter(|wait| *wait > LONGEST_REQUESTED_WAIT.max(patience)) {
            let reset = Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX);
            let reset = reset.strftime("%Y-%m-%d %H:%M UTC");
            return Err(
                Error::limit(format!("{}; the limit resets at {reset}", error.message))
                    .hint("continue the session then, or with another `--model`"),
            );
        }
        // Jitter keeps sessions that failed together from retrying together.
        let full = FIRST_DELAY
            .saturating_mul(1 << attempt.saturating_sub(1).min(16))
            .min(LONGEST_BACKOFF);
        let backoff = full.mul_f64(0.75 + fastrand::f64() / 4.0);
        if attempt <= max_retries {
            return Ok(requested.unwrap_or(backoff));
        }
        if !patience.is_zero() && requested.is_none_or(|wait| wait <= patience) {
            return Ok(requested.unwrap_or_default().max(backoff.min(patience)));
        }
        let usual_hint = "continue the session later, or raise `modelRuntime.maxRetries`";
        let message = format!("{} (attempts: {attempt})", error.message);
        Err(Error::unavailable(message).hint(error.hint.as_deref().unwrap_or(usual_hint)))
    }
}
