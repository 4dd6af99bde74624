//! The tools' inputs, and what each call asks permission for.

pub mod interaction;
pub mod lifecycle;
pub mod observation;

use std::fmt::Display;
use std::ops::RangeInclusive;

use url::Url;
use wstack_api::{Context, Error, Plan, Result};

use super::Browser;
use super::action::{Action, Interaction};
use super::monitor::Monitor;
use crate::web::own_servers::OwnServers;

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
        mut plan: Plan<'a>,
        session_id: &str,
        what: String,
        action: Action,
        cx: &Context,
    ) -> Result<Plan<'a>> {
        let slot = self.sessions.find(session_id)?;
        // The page runs on between calls, and must not keep the rules of a turn that had no
        // sandbox.
        slot.monitor.traffic.guard.adopt_rules(cx);
        if !cx.is_read_only() && stays_in_sandbox(&action, &slot.monitor, cx) {
            plan = plan.unasked();
        }
        let subject = match action {
            Action::Navigate(_) => what.clone(),
            _ => format!("{what} on {}", slot.monitor.address()),
        };
        Ok(plan
            .about(subject)
            .then(move |cx| async move { slot.perform(action, &what, &cx).await }))
    }
}

/// Whether an action concerns only a server in the session's sandbox, and so needs no approval.
fn stays_in_sandbox(action: &Action, monitor: &Monitor, cx: &Context) -> bool {
    let guard = &monitor.traffic.guard;
    let is_own = |address: &str| {
        let url = Url::parse(address);
        url.is_ok_and(|url| OwnServers::of(cx).covers(&url))
    };
    match action {
        Action::Navigate(address) => is_own(address) && !guard.is_outside(),
        // The server would get a secret that the agent's commands are not given.
        Action::Interact(Interaction::TypeSecret { .. }) => false,
        _ => {
            let origin = monitor.read(|state| state.tabs.last().map(|tab| tab.origin()));
            origin.is_some_and(|origin| is_own(&origin) && guard.is_confined(&origin))
        }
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
