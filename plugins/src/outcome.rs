//! How a check's result reaches the model, the person and `wstack plugins health`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wstack_api::{Context, Counter, Error, ErrorKind, Health, Host, Result, Verdict, lock};
use wstack_toolchain::{Diagnostic, Language};

use crate::report::capped;

/// Keeps a check that could not run from looking like one that found nothing.
pub struct Outcomes {
    plugin: &'static str,
    health: Arc<Health>,
    failed: Counter,
    warned: Mutex<BTreeSet<String>>,
}

impl Outcomes {
    pub fn new(plugin: &'static str, host: &Host) -> Self {
        Self {
            plugin,
            health: host.health().clone(),
            failed: host.counter("failedToRun"),
            warned: Mutex::default(),
        }
    }

    /// The check's note for the model, or one that says that there was no check.
    pub fn note(
        &self,
        cx: &Context,
        language: Language,
        result: Result<Option<String>>,
    ) -> Option<String> {
        self.track(cx, &format!("{language:?}"), result)
            .unwrap_or_else(|error| Some(skipped(&error)))
    }

    /// Updates the health of `part`. The person hears of each problem once.
    pub fn track<T>(&self, cx: &Context, part: &str, result: Result<T>) -> Result<T> {
        match &result {
            Ok(_) => self.health.recovered(part),
            Err(error) if error.kind == ErrorKind::Cancelled => {}
            Err(error) => {
                let problem = with_hint(headline(error), error);
                self.failed.increment();
                self.health.failed(part, &problem);
                if lock(&self.warned).insert(problem.clone()) {
                    cx.warn(format!("{}: {problem}", self.plugin));
                }
            }
        }
        result
    }
}

pub fn skipped(error: &Error) -> String {
    format!("Skipped: {}.", with_hint(&error.message, error))
}

/// A program's own words may quote a secret, and health is not scrubbed, so they are kept out of
/// it.
fn headline(error: &Error) -> &str {
    match error.kind {
        ErrorKind::Failed => error.message.split(": ").next().unwrap_or_default(),
        _ => &error.message,
    }
}

fn with_hint(text: &str, error: &Error) -> String {
    error
        .hint
        .as_ref()
        .map_or_else(|| text.into(), |hint| format!("{text}; {hint}"))
}

pub fn verdict<T>(notes: Vec<String>) -> Verdict<T> {
    if notes.is_empty() {
        Verdict::Continue
    } else {
        Verdict::Note(notes.join("\n"))
    }
}

/// A heading, and at most `limit` lines under it.
pub fn list(heading: &str, lines: impl ExactSizeIterator<Item = String>, limit: usize) -> String {
    [vec![heading.to_owned()], capped(lines, limit, "… ")]
        .concat()
        .join("\n")
}

pub fn findings(heading: &str, found: &[Diagnostic], limit: usize, cx: &Context) -> Option<String> {
    (!found.is_empty()).then(|| {
        list(
            heading,
            found.iter().map(|it| it.describe(cx.workspace())),
            limit,
        )
    })
}

/// Each program has its own timeout, and one call can write many files.
pub fn hook_limit(timeout_ms: u64) -> Duration {
    Duration::from_millis(timeout_ms.saturating_mul(100)).max(Duration::from_secs(30))
}
