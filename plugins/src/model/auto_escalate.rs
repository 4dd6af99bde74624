use std::collections::VecDeque;
use std::sync::Mutex;

use regex::{RegexSet, RegexSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::hooks::{OnError, Recovery};
use wstack_api::{
    Context, Counter, Error, ErrorKind, Hook, Host, Pattern, Plugin, Registry, Result, lock,
};

use super::ModelName;

const TRANSIENT: [&str; 8] = [
    r"\b(?:answered|status) (?:408|429|5[0-9][0-9])\b",
    "overload",
    "rate.?limit",
    "timed?.?out|sent nothing for",
    "connection (?:reset|refused)",
    "closed the connection",
    "cannot reach",
    "temporar(?:y|ily) unavailab",
];
/// Nothing says when a call has ended, so only the latest failing ones are remembered.
const MAX_CLIMBS: usize = 16;

pub struct AutoEscalate {
    ladder: Vec<ModelName>,
    retryable: RegexSet,
    climbs: Mutex<VecDeque<Climb>>,
    escalated: Counter,
    exhausted: Counter,
    not_retryable: Counter,
}

/// Tries the next model of a ladder when a call fails for a passing reason.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The models to try, in order. One without a provider belongs to the provider that was asked
    /// first.
    escalation: Vec<ModelName>,
    /// Regexes, blind to case, for the errors that call for another model. They are tried on the
    /// error's text and on `status NNN`, and replace the defaults.
    retryable_patterns: Patterns,
}

#[derive(Serialize, JsonSchema)]
struct Patterns(Vec<String>);

impl Default for Patterns {
    fn default() -> Self {
        Self(TRANSIENT.map(String::from).into())
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(
            Vec::<Pattern>::deserialize(deserializer)?
                .iter()
                .map(|it| it.as_str().into())
                .collect(),
        ))
    }
}

/// One call's way up the ladder. A session can have several under way, since plugins make calls
/// too.
struct Climb {
    /// The last is the one in use.
    tried: Vec<String>,
    failures: u32,
}

impl Plugin for AutoEscalate {
    const NAME: &str = "auto-escalate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let retryable = RegexSetBuilder::new(config.retryable_patterns.0)
            .case_insensitive(true)
            .build();
        Ok(Self {
            ladder: config.escalation,
            retryable: retryable
                .map_err(|cause| Error::config(format!("`retryablePatterns`: {cause}")))?,
            climbs: Mutex::default(),
            escalated: host.counter("escalated"),
            exhausted: host.counter("exhausted"),
            not_retryable: host.counter("notRetryable"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<OnError>().status_tool("auto_escalate_status");
    }
}

impl Hook<OnError> for AutoEscalate {
    async fn on(
        &self,
        OnError {
            error,
            model,
            attempt,
            ..
        }: &OnError,
        cx: &Context,
    ) -> Result<Recovery> {
        let mut climbs = lock(&self.climbs);
        let known = climbs
            .iter()
            .position(|it| it.failures + 1 == *attempt && it.tried.last() == Some(model));
        let mut tried = known
            .and_then(|at| climbs.remove(at))
            .map_or_else(|| vec![model.clone()], |it| it.tried);
        let untried = self
            .ladder
            .iter()
            .map(|name| name.beside(&tried[0]))
            .find(|it| !tried.contains(it));
        let recovery = match untried {
            _ if !self.is_retryable(error) => {
                self.not_retryable.increment();
                Recovery::AsUsual
            }
            None => {
                self.exhausted.increment();
                Recovery::AsUsual
            }
            Some(next) => {
                self.escalated.increment();
                cx.warn(format!(
                    "auto-escalate: the call failed, and {next} is next"
                ));
                tried.push(next.clone());
                Recovery::SwitchModel(next)
            }
        };
        climbs.push_front(Climb {
            tried,
            failures: *attempt,
        });
        climbs.truncate(MAX_CLIMBS);
        Ok(recovery)
    }
}

impl AutoEscalate {
    /// What a guard has refused is not offered to another model.
    fn is_retryable(&self, error: &Error) -> bool {
        !matches!(error.kind, ErrorKind::Denied | ErrorKind::Cancelled)
            && (self.retryable.is_match(&error.message)
                || error
                    .status
                    .is_some_and(|status| self.retryable.is_match(&format!("status {status}"))))
    }
}
