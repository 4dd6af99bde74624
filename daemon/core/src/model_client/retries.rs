//! Decides whether, when and with which model a failed call is made again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wstack_api::hooks::{OnError, OnRetry, Recovery};
use wstack_api::protocol::Timestamp;
use wstack_api::{Error, EventKind, Provider, lock};

use super::usage_limits::{LONGEST_PAUSE, time_until};
use crate::basics::Basics;
use crate::control::Control;
use crate::hooks::Hooks;
use crate::retry::{ErrorHandler, Failure, Remedy, RetryPolicy};
use crate::session::Family;
use crate::setup::CallSetup;

/// An unattended turn treats a longer wait as a usage limit, and pauses instead of retrying.
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Why a call brought no reply.
pub(super) enum NoReply {
    Failed(Error),
    /// A shorter conversation might get one.
    Crowded(Error),
    /// The turn is to be suspended first.
    Suspended,
}

impl From<Error> for NoReply {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The rules for retrying, which hold for all of a client's calls.
pub(super) struct Retries {
    policy: Arc<dyn RetryPolicy>,
    errors: Arc<dyn ErrorHandler>,
    max_retries: u32,
    outage_wait: Duration,
    unattended: bool,
    family: Family,
    hooks: Arc<Hooks>,
    control: Control,
}

impl Retries {
    pub fn new(basics: &Basics, setup: &CallSetup) -> Self {
        Self {
            policy: setup.parts.retry.clone(),
            errors: setup.parts.errors.clone(),
            max_retries: setup.limits.max_retries,
            outage_wait: setup.limits.outage_wait,
            unattended: setup.audience.unattended,
            family: basics.family.clone(),
            hooks: basics.hooks.clone(),
            control: basics.control.clone(),
        }
    }

    /// Returns what is left of the time for outwaiting an outage. There is none while someone waits
    /// for the answer.
    fn patience(&self, waited: Duration) -> Duration {
        let mut sessions = self.family.sessions();
        if self.unattended || sessions.all(|session| session.followers.is_closed()) {
            self.outage_wait.saturating_sub(waited)
        } else {
            Duration::ZERO
        }
    }

    /// Returns the error with which an unattended turn stops retrying, if a usage limit will last.
    /// The turn pauses for an error that has its reset time.
    fn lasting_limit(&self, error: &Error) -> Option<Error> {
        let asked_for = || {
            let wait = error.retry_after_ms.filter(|_| error.status == Some(429))?;
            let reset = Timestamp::now().checked_add(Duration::from_millis(wait));
            Some(reset.unwrap_or(Timestamp::MAX))
        };
        let reset = error.resets_at.max(asked_for())?;
        let wait = time_until(reset);
        if !self.unattended || wait <= LONGEST_RETRY.min(self.outage_wait) {
            return None;
        }
        let mut message = error.message.clone();
        if wait > LONGEST_PAUSE {
            let reset = reset.strftime("%Y-%m-%d %H:%M UTC");
            message = format!("{message}; the limit resets at {reset}");
        }
        let mut limit =
            Error::limit(message).hint("continue the session later, or with another `--model`");
        limit.resets_at = Some(reset);
        Some(limit)
    }

    /// Chooses the remedy. A plugin that names another model comes before the error handler.
    async fn remedy(&self, failure: &Failure<'_>) -> Remedy {
        let event = OnError {
            error: failure.error.clone(),
            model: failure.model.into(),
            attempt: failure.attempt,
        };
        for answer in self.hooks.notify(&event).await {
            if let Recovery::SwitchModel(model) = answer.value
                && failure.attempt <= failure.max_retries
            {
                return Remedy::SwitchModel(model);
            }
        }
        self.errors.remedy(failure)
    }

    /// Records a wait and sits it out, unless the turn is stopped or suspended.
    async fn wait(&self, delay: Duration, attempt: u32, error: Error) -> Result<(), NoReply> {
        self.family.own.recorder.record(EventKind::ProviderRetry {
            attempt,
            delay_ms: delay.as_millis() as u64,
            error,
        });
        let sleeping = tokio::time::sleep(delay);
        let waiting = self.control.suspending.run_until_cancelled(sleeping);
        let waited = self.control.unless_stopped(waiting).await?;
        waited.ok_or(NoReply::Suspended)
    }
}

/// The attempts at one call.
pub(super) struct Attempts<'a> {
    retries: &'a Retries,
    /// Says which account a model is reached through.
    provider: &'a dyn Provider,
    began: Instant,
    count: u32,
    /// Whether the last failure led to another model, which is tried at once.
    has_switched: bool,
}

impl<'a> Attempts<'a> {
    pub fn new(retries: &'a Retries, provider: &'a dyn Provider) -> Self {
        Self {
            retries,
            provider,
            began: Instant::now(),
            count: 0,
            has_switched: false,
        }
    }

    /// Counts an attempt, once no other session on the same account is waiting out a rate limit.
    pub async fn begin(&mut self, model: &str) -> Result<(), NoReply> {
        let backoff = &self.retries.family.own.backoff;
        while !self.has_switched
            && let Some(error) = backoff.pending(|| self.account(model), model)
        {
            let delay = self.retries.policy.delay(&self.failure(&error, model, 0))?;
            self.retries.wait(delay, self.count, error).await?;
        }
        self.count += 1;
        Ok(())
    }

    /// Waits until the next attempt is due, and changes `model` if it goes to another. Fails if
    /// there will be none. A wrapper may have sent the call to a `failed_model` of its own choice.
    pub async fn recover(
        &mut self,
        error: Error,
        failed_model: &str,
        model: &mut String,
    ) -> Result<(), NoReply> {
        let retries = self.retries;
        let failure = self.failure(&error, failed_model, self.count);
        let other_model = match retries.remedy(&failure).await {
            Remedy::Retry => None,
            Remedy::SwitchModel(other) if self.count <= retries.max_retries => Some(other),
            Remedy::Compact => return Err(NoReply::Crowded(error)),
            _ => return Err(NoReply::Failed(error)),
        };
        if other_model.is_none()
            && let Some(limit) = retries.lasting_limit(&error)
        {
            return Err(NoReply::Failed(limit));
        }
        let delay = match other_model {
            Some(_) => Duration::ZERO,
            None => retries.policy.delay(&failure)?,
        };

        let session = &retries.family.own;
        let _others_wait_too =
            session
                .backoff
                .share(self.account(model), failed_model, &error, delay);
        lock(&session.counters).retries += 1;
        let event = OnRetry {
            error: error.clone(),
            attempt: self.count,
            delay,
        };
        retries.hooks.notify(&event).await;
        retries.wait(delay, self.count, error).await?;

        self.has_switched = other_model.is_some();
        if let Some(other) = other_model {
            *model = other;
        }
        Ok(())
    }

    fn account(&self, model: &str) -> String {
        self.provider.route(model).account
    }

    fn failure<'e>(&self, error: &'e Error, model: &'e str, attempt: u32) -> Failure<'e> {
        Failure {
            error,
            model,
            attempt,
            max_retries: self.retries.max_retries,
            patience: self.retries.patience(self.began.elapsed()),
        }
    }
}
