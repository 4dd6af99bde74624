//! The tools' inputs, and what each call asks permission for.

pub mod interaction;
pub mod lifecycle;
pub mod observation;

use std::fmt::Display;
use std::ops::RangeInclusive;

use wstack_api::{Context, Error, Plan, Result};

use super::action::Action;
use super::{Browser, installation};

const TAGS: &[&str] = &[
    "web",
    "page",
    "chrome",
    "chromium",
    "playwright",
    "frontend",
    "ui",
];

impl Browser {
    /// Plans an action that has no effect outside the browser.
    fn plan(
        &self,
        session_id: &str,
        what: String,
        action: Action,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        self.extend_plan(Plan::new(), session_id, what, action, cx)
    }

    /// Adds an action in a session to a plan. A person who is asked sees `what`, and the page that
    /// it is done to.
    fn extend_plan<'a>(
        &self,
        plan: Plan<'a>,
        session_id: &str,
        what: String,
        action: Action,
        cx: &Context,
    ) -> Result<Plan<'a>> {
        let slot = self.sessions.find(session_id)?;
        // The page runs on between calls, and must not keep the rules of a turn that had no
        // sandbox.
        slot.monitor.traffic.guard.adopt_rules(cx);
        installation::refuse_if_sandboxed(cx)?;
        let subject = match action {
            Action::Navigate(_) => what.clone(),
            _ => format!("{what} on {}", slot.monitor.address()),
        };
        Ok(plan
            .about(subject)
            .then(move |cx| async move { slot.perform(action, &what, &cx).await }))
    }
}

/// Returns the value of an input's `field`, if it is in `range`.
fn within<T: PartialOrd + Display>(field: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    let message = format!(
        "{field} is {value}, and must be {} to {}",
        range.start(),
        range.end()
    );
    Err(Error::invalid(message))
}
