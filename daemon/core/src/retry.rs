//! What happens when a model call fails.

pub(crate) mod backoff;

use std::time::Duration;

use jiff::Timestamp;
use wstack_api::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Failure<'a> {
    pub error: &'a Error,
    pub model: &'a str,
    /// Counts from 1. It is 0 for a wait that another session on the same key was asked for.
    pub attempt: u32,
    pub max_retries: u32,
    /// For a turn that nobody is waiting for: what is left of the time in which it outwaits an
    /// outage.
    pub patience: Duration,
}

/// Chooses the remedy, when no plugin has named another model.
pub trait ErrorHandler: Send + Sync {
    fn remedy(&self, failure: &Failure<'_>) -> Remedy;
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Remedy {
    /// As the [`RetryPolicy`] says.
    Retry,
    /// Try this `provider/model` at once. It counts as one of the retries.
    SwitchModel(String),
    /// Shorten the conversation and try again, once for each step.
    Compact,
    GiveUp,
}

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

pub trait RetryPolicy: Send + Sync {
    /// How long to wait, or the error that ends the turn.
    fn delay(&self, failure: &Failure<'_>) -> Result<Duration>;
}

pub struct ExponentialBackoff;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for more than this has run out of quota, and the person should know now.
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(600);

impl RetryPolicy for ExponentialBackoff {
    fn delay(
        &self,
        &Failure {
            error,
            attempt,
            max_retries,
            patience,
            ..
        }: &Failure<'_>,
    ) -> Result<Duration> {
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
        let hint = error.hint.as_deref();
        Err(
            Error::unavailable(format!("{} (attempts: {attempt})", error.message)).hint(
                hint.unwrap_or("continue the session later, or raise `modelRuntime.maxRetries`"),
            ),
        )
    }
}
